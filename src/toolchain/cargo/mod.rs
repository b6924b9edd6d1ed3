//! Rust packages. Cargo's whole build is one action, which runs in the project's folder.

mod job;
mod package;

use std::time::Duration;

pub use job::build;

use super::kit::{self, Foreign, Offer};
use super::{Context, Toolchain, wasi};
use crate::engine::{Action, Arg, Command, Depfile, Dir, File, FilePath, Graph, Listed, Tool};
use crate::host::{CARGO_VARIABLES, Finder, Rust};
use crate::model::{Arch, Cell, Finding, Kind, Materials, Placeholder, Platform, Product, ToolchainSpec, for_shell};
use crate::unwind::Tables;
use job::Job;
use package::Chosen;

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "cargo",
    may_be_c: false,
    platforms: &[Platform::Wasm, Platform::Wasi, Platform::Native],
    nodes: &["package", "includes", "flags", "link-flags"],
    tools: &["cargo", "rustc"],
    ..ToolchainSpec::PLAIN
};

struct Cargo {
    foreign: Foreign,
    /// handheld, with the programs that it starts.
    tool: Tool,
    target: String,
    chosen: Chosen,
    out: FilePath,
}

/// Rust's name for what a cell runs on. `known` are all those of this rustc.
fn rust_target(cell: &Cell, known: &str) -> String {
    let mut names = match (cell.platform, cell.settings.triple(), cell.settings.arch()) {
        (Platform::Wasm, ..) => vec!["wasm32-unknown-unknown".into()],
        (Platform::Wasi, ..) => vec!["wasm32-wasip1".into(), "wasm32-wasi".into()],
        (_, triple, arch) => {
            let triple = triple.or(arch.map(Arch::triple)).unwrap_or_default();
            let (machine, system) = triple.split_once('-').unwrap_or_default();
            let machine = if arch == Some(Arch::Armv7) { "armv7" } else { machine };
            // Android's API level is the linker's business.
            let system = system.trim_end_matches(|c: char| c.is_ascii_digit());
            vec![format!("{machine}-{system}"), format!("{machine}-unknown-{system}")]
        }
    };
    names.swap_remove(names.iter().position(|name| known.lines().any(|line| line == name)).unwrap_or(0))
}

pub fn find(context: &Context, finder: &mut Finder) -> Option<Box<dyn Toolchain>> {
    let (cell, host) = (context.cell, finder.host);
    let package = cell.recipe.package.as_ref()?;
    let manifest = host.project().join(&package.manifest);
    let foreign = Foreign::find(context, cell.platform == Platform::Native, finder);
    let rust = Rust::find(finder, manifest.parent()?)?;
    let target = rust_target(cell, &rust.targets(host));
    rust.require_target(finder, &target)?;
    let chosen = package::choose(cell, package, rust.workspace(host, &manifest, &target), host.files);
    let (chosen, rustc) = (finder.accept(chosen)?, host.tool(&rust.rustc, &[]));
    let tool = kit::with_tools(&finder.handheld()?, [&rust.tool, &rustc].into_iter());
    Some(Box::new(Cargo { foreign: foreign?, tool, target, chosen, out: host.files.out().clone() }))
}

impl Cargo {
    /// For the last crate alone, so that devices share all the others.
    fn rustc_flags(&self, cell: &Cell, offer: &Offer) -> Vec<String> {
        let mut for_linker = match cell.platform {
            Platform::Native => super::native::link_flags(&cell.settings),
            // Rust's allocator never uses memory that it has not grown itself.
            _ => wasi::linker_flags(cell.limits(), None),
        };
        for_linker.extend(offer.cc.iter().flat_map(|cc| &cc.args).map(Arg::to_string));
        let for_linker = cell.recipe.link_flags.iter().chain(&for_linker).filter(|_| cell.kind != Kind::Library);
        let mut flags = cell.recipe.flags.clone();
        flags.extend(for_linker.map(|flag| format!("-Clink-arg={flag}")));
        flags.extend(cell.variant.keeps_names().then(|| "-Cstrip=none".into()));
        if cell.platform == Platform::Native {
            flags.extend(Tables::required(&cell.settings).map(|_| "-Cforce-unwind-tables".into()));
            flags.extend((cell.kind == Kind::Shared).then(|| format!("-Clink-arg=-Wl,-soname,{}", file_name(cell))));
        }
        flags
    }

    fn cargo_arguments(&self, cell: &Cell) -> Vec<String> {
        let package = cell.recipe.package.as_ref().expect("it was found");
        let mut args = vec![format!("--package={}", self.chosen.id), format!("--profile={}", package.profile)];
        args.extend(package.features.iter().map(|features| format!("--features={features}")));
        args.extend((!package.default_features).then(|| "--no-default-features".into()));
        args.extend(match &self.chosen.bin {
            Some(bin) => vec![format!("--bin={bin}")],
            None if cell.kind == Kind::Library => vec!["--lib".into(), "--crate-type=staticlib".into()],
            None => vec!["--lib".into(), "--crate-type=cdylib".into()],
        });
        args
    }
}

fn file_name(cell: &Cell) -> String {
    let name = &cell.target.value;
    match cell.kind {
        Kind::Library => format!("lib{name}.a"),
        Kind::Shared => format!("lib{name}.so"),
        Kind::Program if cell.platform.is_wasm() => format!("{name}.wasm"),
        Kind::Program => name.clone(),
    }
}

impl Toolchain for Cargo {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        _deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        let offer = self.foreign.offer(cell, &[], graph);
        let tool = kit::with_tools(&self.tool, offer.tools());
        let job = Job {
            manifest: cell.recipe.package.as_ref().expect("it was found").manifest.clone(),
            out: self.out.clone(),
            target: self.target.clone(),
            cargo: self.cargo_arguments(cell),
            rustc: self.rustc_flags(cell, &offer),
            extension: if cell.kind == Kind::Program && !cell.platform.is_wasm() {
                None
            } else {
                Some(FilePath::new(&file_name(cell)).extension().into())
            },
            linker: offer.cc.as_ref().map(|cc| cc.tool.identity.to_string()),
            inputs: materials
                .inputs
                .iter()
                .filter(|input| input.producer().is_none())
                .map(|input| input.name.clone())
                .collect(),
        };
        let mut command = (Command::new(&tool).inheriting(CARGO_VARIABLES))
            .args(["internal", "cargo", &serde_json::to_string(&job).expect("it is plain data")])
            .arg(Arg::in_scratch(""));
        if let Some(cc) = &offer.cc {
            let target = self.target.replace('-', "_");
            command = command.env(&format!("CARGO_TARGET_{}_LINKER", target.to_uppercase()), &*cc.tool.name);
            // For build scripts that compile C.
            for (name, placeholder) in [("CC", Placeholder::Cc), ("CXX", Placeholder::Cxx), ("AR", Placeholder::Ar)] {
                command = command.env(&format!("{name}_{target}"), for_shell(offer.values(placeholder)));
            }
        }
        let depfiles = vec![Depfile { name: FilePath::new(job::DEPFILE), lists: Listed::Paths }];
        let command = Command { dir: Dir::Project, shares_jobs: true, depfiles, ..command };
        let inputs = self.chosen.files.iter().map(File::source).chain(materials.inputs.iter().cloned()).collect();
        let label = format!("build {} with Cargo{}", file_name(cell), cell.variant.purpose());
        let action = Action::new(label, kit::each_once(inputs), &[job::OUTPUT], command.into());
        let file = graph.produce(Action { estimate: Duration::from_secs(4), ..action }).named(&file_name(cell));
        let mut product = self.foreign.adopt(cell, materials, &[file], &[], graph)?;
        let needs_system =
            cell.platform == Platform::Native && cell.kind == Kind::Library && cell.settings.triple().is_none();
        product.link_flags.extend(["-lpthread", "-ldl"].into_iter().filter(|_| needs_system).map(String::from));
        Ok(product)
    }

    fn explain(&self, output: &str, cell: &Cell) -> Option<Finding> {
        wasi::explain_linker(output, cell)
    }

    fn why_not_run(&self, cell: &Cell) -> Option<&'static str> {
        let has_own_runs = cell.recipe.runs.iter().any(|run| run.name.is_some());
        (self.chosen.bin.is_none() && !has_own_runs).then_some("the package is a library, and no `run` has a `driver`")
    }
}
