//! C#: the platform `mono`.
//!
//! `toolchain` compiles sources with Mono's compiler, and `project` a .csproj with the .NET SDK's. `images` then readies
//! the assemblies for `emulator`, which is Mono. A project that needs more than Mono's class library runs on `sdk_runtime`.

mod builtins;
mod closure;
mod drivers;
mod emulator;
mod flags;
mod images;
mod project;
mod reader;
mod references;
mod refusal;
mod sdk_runtime;
mod toolchain;
mod watched;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use reader::AssemblyFiles;

use self::drivers::Driver;
use super::emulator::Emulator;
use super::flags::Format;
use super::toolchain::{Context, Find, Sdk};
use super::{Detail, Inspection, Platform, Product, Sizing, StackSight, each_once, inspection, is_shared, native};
use crate::binary::dotnet::NeedsJit;
use crate::engine::{File, Graph};
use crate::host::Finder;
use crate::model::{
    Arch, Cell, Finding, Findings, Kind, LEAST_MONO_HEAP, Limit, Patterns, PlatformSpec, Run, ToolchainSpec, Variant,
    extend_unique,
};

static SPEC: PlatformSpec = PlatformSpec {
    name: "mono",
    toolchain: "mono",
    kinds: &[Kind::Program, Kind::Library],
    nodes: &["env", "references", "driver", "driver files"],
    links: &[],
    loads: &["native"],
    patterns: Patterns::Nowhere,
    needs_arch: true,
    os: None,
    has_linear_memory: false,
    builds_limits_in: true,
};

const CORE_LIBRARY: &str = "mscorlib";
const RUN_FAILURES: &str = include_str!("run-failures.kdl");

#[derive(Clone, Debug)]
struct Assembly {
    file: File,
    /// Simple names, such as `System.Core`.
    refers_to: Vec<String>,
    /// The project's or a third party's, and not of the class library.
    is_own: bool,
}

/// By their simple names.
type Assemblies = BTreeMap<String, Assembly>;

#[derive(Default)]
struct Managed {
    /// The product's own assembly, its drivers, and all that they refer to at any depth.
    assemblies: Assemblies,
    drivers: Vec<Driver>,
    /// A sentence for each finished assembly that uses what Mono's class library lacks.
    lacking: Vec<String>,
    /// Why it was compiled for the SDK's own runtime, if it was.
    needs_sdk: Option<String>,
    /// What the runtime loads before the program, to watch it.
    watcher: Option<File>,
    /// The other files that only runs need, such as the drivers.
    for_runs: Vec<File>,
}

impl Managed {
    /// The assemblies that are the project's or a third party's, without the drivers.
    fn shipped(&self) -> impl Iterator<Item = (&String, &Assembly)> {
        let is_driver = |name: &String| self.drivers.iter().any(|driver| driver.name == *name);
        self.assemblies.iter().filter(move |(name, assembly)| assembly.is_own && !is_driver(name))
    }

    fn program_of<'a>(&'a self, run: &Run, product: &'a Product) -> &'a File {
        let driver = self.drivers.iter().find(|driver| driver.serves(run));
        driver.map_or(&product.main, |driver| &self.assemblies[&driver.name].file)
    }

    /// All that a run needs, with the `files` that it gives the program.
    fn inputs(&self, product: &Product, files: &[File]) -> Vec<File> {
        let built = product.files().chain(self.unpublished()).chain(&product.read_back);
        each_once(files.iter().chain(built).cloned().collect())
    }
}

impl Detail for Managed {
    fn unpublished(&self) -> Vec<&File> {
        self.watcher.iter().chain(&self.for_runs).collect()
    }
}

fn assemblies(product: &Product) -> impl Iterator<Item = (&String, &Assembly)> {
    product.detail::<Managed>().into_iter().flat_map(|detail| &detail.assemblies)
}

fn own_assemblies(product: &Product) -> Vec<File> {
    product.detail::<Managed>().into_iter().flat_map(Managed::shipped).map(|(_, own)| own.file.clone()).collect()
}

/// A device with no `arch` never gets this far.
fn arch(cell: &Cell) -> Arch {
    cell.settings.arch().expect("the device has an arch")
}

pub struct Mono;

impl Platform for Mono {
    fn spec(&self) -> &'static PlatformSpec {
        &SPEC
    }

    fn toolchain(&self) -> &'static ToolchainSpec {
        &toolchain::SPEC
    }

    fn second_toolchain(&self) -> Option<(&'static ToolchainSpec, Find)> {
        Some((&project::SPEC, project::find))
    }

    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings> {
        Ok(Box::new(toolchain::find(context.cell, finder)?))
    }

    /// Each assembly needs its image.
    fn adopts_with_sdk(&self, _cell: &Cell) -> bool {
        true
    }

    fn build_failures(&self) -> &'static str {
        include_str!("build-failures.kdl")
    }

    fn build_warnings(&self, output: &str) -> Vec<Finding> {
        images::skipped_methods(output)
    }

    fn formats(&self) -> &'static [Format] {
        flags::FORMATS
    }

    fn read_back(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
        if cell.toolchain.compiles() || cell.recipe.project.is_some() {
            return None;
        }
        let known = builtins::References(assemblies(product).map(|(name, _)| name.clone()).collect());
        Some(inspection::read_back(known, &product.main, own_assemblies(product), graph))
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        let images = product.files().filter(|file| is_shared(file)).cloned().collect();
        let mut all = vec![(native::of_segments(&cell.settings), images)];
        let Some(managed) = product.detail::<Managed>() else { return all };
        if let Some(rules) = cell.settings.aot_rules() {
            let needs_jit = NeedsJit { rules, interprets_trees: managed.needs_sdk.is_some() };
            all.push((Inspection::new("the IL", needs_jit), own_assemblies(product)));
        }
        if !managed.lacking.is_empty() {
            let lacking = builtins::Lacking(managed.lacking.clone());
            all.push((Inspection::new("the references", lacking), vec![product.main.clone()]));
        }
        all
    }

    fn limits(&self, cell: &Cell) -> Vec<Limit> {
        let mut limits = native::process_limits(&cell.settings);
        if cell.settings.aot_rules().is_some() {
            extend_unique(&mut limits, [Limit::AotOnly]);
        }
        if cell.settings.is_full_aot() {
            limits.push(Limit::Trampolines);
        }
        limits
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        emulator::find(context.cell, finder)
    }

    fn run_failures(&self) -> &'static str {
        RUN_FAILURES
    }

    fn has_twin(&self, _cell: &Cell, variant: Variant) -> bool {
        variant.is_sampled()
    }

    fn sizing(&self, cell: &Cell) -> Sizing {
        Sizing { least_cap: LEAST_MONO_HEAP, stack: StackSight::Nothing, has_pools: cell.settings.is_full_aot() }
    }
}
