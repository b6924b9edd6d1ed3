//! C# on Mono, compiled ahead of time: the platform `mono`.

mod closure;
mod emulator;
mod flags;
mod toolchain;
mod watched;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use serde::Serialize;

use super::emulator::Emulator;
use super::flags::Format;
use super::toolchain::{Context, Sdk};
use super::{Detail, Inspection, Platform, Product, Sizing, StackSight, inspection, is_shared, native};
use crate::binary::dotnet::{self, NeedsJit};
use crate::engine::{Builtin, Digest, File, FilePath, Graph};
use crate::host::Finder;
use crate::model::{
    Arch, Cell, Finding, Findings, Key, Kind, LEAST_MONO_HEAP, Limit, Patterns, PlatformSpec, ToolchainSpec, Variant,
};

static SPEC: PlatformSpec = PlatformSpec {
    name: "mono",
    toolchain: "mono",
    kinds: &[Kind::Program, Kind::Library],
    nodes: &["env", "references"],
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

struct Managed {
    /// The product's own assembly, and all that it refers to at any depth.
    assemblies: BTreeMap<String, Assembly>,
    /// The library that is loaded before Mono, for a program.
    watcher: Option<File>,
    /// That of the cross compiler, if a native library needs it. The runtime's system may lack it.
    cxx_runtime: Option<File>,
}

impl Detail for Managed {
    fn unpublished(&self) -> Vec<&File> {
        self.watcher.iter().collect()
    }
}

fn assemblies(product: &Product) -> impl Iterator<Item = (&String, &Assembly)> {
    product.detail::<Managed>().into_iter().flat_map(|detail| &detail.assemblies)
}

fn own_assemblies(product: &Product) -> Vec<File> {
    assemblies(product).filter(|(_, assembly)| assembly.is_own).map(|(_, own)| own.file.clone()).collect()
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
        toolchain::skipped_methods(output)
    }

    fn formats(&self) -> &'static [Format] {
        flags::FORMATS
    }

    fn read_back(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
        if cell.toolchain.compiles() {
            return None;
        }
        let known = References(assemblies(product).map(|(name, _)| name.clone()).collect());
        Some(inspection::read_back(known, &product.main, own_assemblies(product), graph))
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        let images = product.files().filter(|file| is_shared(file)).cloned().collect();
        let mut all = vec![(native::of_segments(&cell.settings), images)];
        if cell.settings.flag(Key::AotOnly) {
            let needs_jit = NeedsJit { has_interpreter: cell.settings.has_interpreter() };
            all.push((Inspection::new("the IL", needs_jit), own_assemblies(product)));
        }
        all
    }

    fn limits(&self, cell: &Cell) -> Vec<Limit> {
        let mut limits = native::process_limits(&cell.settings);
        if cell.settings.flag(Key::AotOnly) {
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
        Sizing { least_cap: LEAST_MONO_HEAP, stack: StackSight::Nothing, has_pools: cell.settings.flag(Key::AotOnly) }
    }
}

/// Makes sure that someone else's assemblies refer to none but these. It gives nothing.
#[derive(Serialize)]
struct References(Vec<String>);

impl Builtin for References {
    fn identity(&self) -> Digest {
        Digest::of_value(&(std::any::type_name::<Self>(), self))
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> anyhow::Result<Vec<u8>> {
        for (name, bytes) in inputs {
            let identity = dotnet::identify(bytes).with_context(|| format!("cannot read {name}"))?;
            if let Some(absent) = identity.refers_to.iter().find(|wanted| !self.0.contains(wanted)) {
                bail!("{name} refers to `{absent}`; add `references \"{absent}\"`, or name its file in `output`");
            }
        }
        Ok(Vec::new())
    }
}
