//! C# to assemblies, and each assembly to an ahead-of-time image for the device's architecture.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Assembly, CORE_LIBRARY, Managed, closure};
use crate::engine::{Action, Arg, Command, File, Graph, Tool};
use crate::host::{Finder, Mono, Qemu};
use crate::model::{
    Arch, Cell, Code, Cpu, Finding, Findings, Key, Kind, Named, POOLS, Placeholder, ToolchainSpec, managed_name,
};
use crate::platform::native::{self, Runnable, instruments};
use crate::platform::toolchain::{BuildEnv, Sdk, Toolchain};
use crate::platform::{Materials, Product, is_shared};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "mono",
    builds_for: |platform| platform.name == super::SPEC.name,
    extensions: &["cs"],
    nodes: &["sources", "defines", "flags", "deps", "references"],
    may_be_c: false,
    plugin: None,
    tools: &["mcs", "mono"],
    managed_flags: &[(r" --(full-)?aot\b", Key::AotOnly)],
};

const VARIABLES: &[(&str, Placeholder)] =
    &[("MCS", Placeholder::Cc), ("CSC", Placeholder::Cc), ("MCSFLAGS", Placeholder::Cflags)];

pub struct MonoToolchain {
    /// What the cell's own `references` come to.
    references: Result<BTreeMap<String, Assembly>, Findings>,
    mcs: Tool,
    /// The start of the AOT compiler's command line.
    aot: Command,
    /// For the watcher of a program.
    cc: Option<Command>,
    arch: Arch,
}

pub fn find(cell: &Cell, finder: &mut Finder) -> Result<MonoToolchain, Findings> {
    finder.turn_to(SPEC.name);
    let arch = super::arch(cell);
    let mcs = finder.chosen("mcs", "mcs");
    let mono = Mono::find(finder, arch);
    let is_armv7 = arch == Arch::Armv7;
    let qemu = if arch.is_host() {
        None
    } else {
        // The compiler targets the CPU that it runs on. The plainest one gives images that every device can share.
        Some(Qemu::find(finder, arch, &[Cpu::default_for(arch)], is_armv7, is_armv7))
    };
    let prefix = tool_prefix(arch);
    let assembler = finder.program(&format!("{prefix}as"));
    let linker = finder.program(&format!("{prefix}{}", if is_armv7 { "gcc" } else { "ld" }));
    let cc = if cell.kind == Kind::Program { Some(native::c_compiler(arch, finder)) } else { None };

    // All are looked for before the first error is returned, so that all that is missing is named at once.
    let mcs = mcs?;
    let mono = mono?;
    let helpers = [assembler?, linker?];
    let cc = cc.transpose()?;

    let mut aot = match qemu {
        Some(qemu) => mono.under(&qemu?, []),
        None => mono.directly(),
    };
    aot.tool = aot.tool.relying_on(&finder.host.tool(&helpers[0], &helpers[1..]));
    aot.tool.search = helpers.iter().filter_map(|helper| Some(helper.parent()?.to_owned())).collect();
    let mcs = finder.host.tool(&mcs, &[mono.framework.join("mcs.exe"), mono.on_host.path.to_path_buf()]);
    Ok(MonoToolchain { references: closure::of(cell, finder.host.files, &mono.framework), mcs, aot, cc, arch })
}

fn tool_prefix(arch: Arch) -> String {
    if arch.is_host() { String::new() } else { format!("{}-", arch.triple()) }
}

fn references(known: &BTreeMap<String, Assembly>) -> Vec<File> {
    known.values().map(|assembly| assembly.file.named(&format!("_references/{}", assembly.file.name))).collect()
}

/// The library that is loaded before Mono, and joins it as a profiler.
fn watcher(cell: &Cell, cc: &Command, graph: &mut Graph) -> File {
    let (name, sources) = if cell.variant.is_sampled() {
        ("the profiler of Mono", [instruments::PROFILER_CORE, include_str!("profiler.c")])
    } else {
        ("the watcher of Mono", [instruments::WATCHER_CORE, include_str!("watcher.c")])
    };
    instruments::Instrument::new(name, &sources, &[]).compile(cc, graph)
}

/// Like `ntrampolines=4096`.
pub fn pool_options(size: impl Fn(Key) -> u64) -> [String; 4] {
    POOLS.map(|pool| format!("{}={}", pool.option, size(pool.key)))
}

impl MonoToolchain {
    /// The assemblies that a cell's own may refer to.
    fn known(&self, deps: &[&Product]) -> Result<BTreeMap<String, Assembly>, Findings> {
        let mut assemblies = self.references.clone()?;
        for (name, assembly) in deps.iter().filter_map(|dep| dep.detail::<Managed>()).flat_map(|dep| &dep.assemblies) {
            assemblies.entry(name.clone()).or_insert_with(|| assembly.clone());
        }
        Ok(assemblies)
    }

    /// `name` is that of the cell's own assembly, among `assemblies`.
    fn with_images(
        &self,
        cell: &Cell,
        name: &str,
        assemblies: BTreeMap<String, Assembly>,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Product {
        let main = assemblies[name].file.clone();
        let mut beside = vec![self.image(cell, name, &assemblies, graph)];
        if cell.kind == Kind::Program {
            for (other, assembly) in &assemblies {
                if other != name {
                    beside.push(assembly.file.clone());
                    beside.push(self.image(cell, other, &assemblies, graph));
                }
            }
            // The runtime looks for what `DllImport` names beside the assembly.
            beside.extend(deps.iter().map(|dep| &dep.main).filter(|file| is_shared(file)).cloned());
        }

        let detail = Managed {
            assemblies,
            watcher: self.cc.as_ref().map(|cc| watcher(cell, cc, graph)),
            cxx_runtime: deps.iter().find_map(|dep| dep.detail::<Runnable>()?.cxx_runtime.clone()),
        };
        Product { beside, ..Product::new(main) }.with_detail(detail)
    }

    /// With `-noconfig`, the assembly can refer to nothing but what the planner knows of.
    fn compile(
        &self,
        cell: &Cell,
        materials: &Materials,
        known: &BTreeMap<String, Assembly>,
        graph: &mut Graph,
    ) -> File {
        let recipe = &cell.recipe;
        let (kind, extension) = if cell.kind == Kind::Program { ("exe", "exe") } else { ("library", "dll") };
        let output = format!("{}.{extension}", cell.target.value);

        let mut inputs = references(known);
        let command = Command::new(&self.mcs)
            .args(["-noconfig", "-nostdlib", "-deterministic"])
            .args(inputs.iter().map(|reference| format!("-r:{}", reference.name)))
            .args(recipe.defines.iter().map(|define| format!("-define:{define}")))
            .args(&recipe.flags)
            .args([format!("-target:{kind}"), format!("-out:{output}")])
            .args(materials.sources.iter().map(|source| source.name.as_argument()));
        let others = materials.inputs.iter().filter(|input| !materials.sources.contains(input));
        inputs.extend(materials.sources.iter().chain(others).cloned());
        graph.produce(Action::new(format!("compile {output}"), inputs, &[&output], command.into()))
    }

    /// Its key holds only the assemblies that this one refers to, so targets share the class library's images.
    fn image(&self, cell: &Cell, name: &str, all: &BTreeMap<String, Assembly>, graph: &mut Graph) -> File {
        let file = &all[name].file.name;
        let output = format!("{file}.so");
        let is_full = cell.settings.flag(Key::AotOnly);
        let has_pools = is_full && name == CORE_LIBRARY;

        let mut options: Vec<String> = Vec::new();
        if is_full {
            options.push("full".into());
        }
        // Every image needs the wrappers through which it and the interpreter call each other.
        if cell.settings.has_interpreter() {
            options.push("interp".into());
        }
        if is_full && all[name].is_own {
            options.push("print-skipped".into());
        }
        options.extend(["nodebug", "deterministic", "temp-path=."].map(String::from));
        options.push(format!("outfile={output}"));
        if !self.arch.is_host() {
            options.push(format!("tool-prefix={}", tool_prefix(self.arch)));
        }
        // Aligned for the largest pages, so that one image serves all. An executable stack would break `aot-only`.
        options.push("ld-flags=-z;noexecstack;-z;max-page-size=65536".into());
        if has_pools {
            options.extend(pool_options(|key| cell.pool(key)));
        }

        let command =
            self.aot.clone().env("MONO_PATH", ".").args([format!("--aot={}", options.join(",")), file.as_argument()]);
        let inputs = closure::reachable(name, all).into_iter().map(|name| all[name].file.clone()).collect();
        let purpose = if has_pools { cell.variant.purpose } else { "" };
        let label = format!("AOT-compile {file} for {}{purpose}", self.arch.name());
        let action = Action::new(label, inputs, &[&output], command.into());

        let seconds = if name == CORE_LIBRARY { 6 } else { 1 };
        let slowness = if self.arch.is_host() { 1 } else { 10 };
        graph.produce(Action { estimate: Duration::from_secs(seconds * slowness), ..action })
    }
}

impl Toolchain for MonoToolchain {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let name = &cell.target.value;
        let mut assemblies = self.known(deps)?;
        if assemblies.contains_key(name) {
            let message = format!("target \"{name}\" has the name of an assembly that it refers to");
            return Err(Finding::error(Code::BadInput, message).fix("rename the target").at(&cell.target.place).into());
        }

        let own = Assembly {
            file: self.compile(cell, materials, &assemblies, graph),
            refers_to: assemblies.keys().cloned().collect(),
            is_own: true,
        };
        assemblies.insert(name.clone(), own);
        Ok(self.with_images(cell, name, assemblies, deps, graph))
    }
}

impl Sdk for MonoToolchain {
    fn build_env(&self, cell: &Cell, _graph: &mut Graph) -> BuildEnv {
        let defines = cell.recipe.defines.iter().map(|define| format!("-define:{define}").into());
        let mut env = BuildEnv { cc: Some(Command::new(&self.mcs)), variables: VARIABLES, ..BuildEnv::default() };
        env.cflags.extend(defines.chain(cell.recipe.flags.iter().map(Arg::from)));
        env
    }

    fn add_libraries(&self, env: &mut BuildEnv, deps: &[&Product]) {
        let mut known = self.known(deps).unwrap_or_default();
        known.remove(CORE_LIBRARY);
        let files = references(&known);
        env.cflags.extend(files.iter().map(|file| Arg::Scratch("-r:".into(), format!("/{}", file.name))));
        env.inputs.extend(files);
    }

    /// The files are assemblies, and what lies beside them.
    fn adopt(&self, cell: &Cell, product: Product, deps: &[&Product], graph: &mut Graph) -> Result<Product, Findings> {
        let mut assemblies = self.known(deps)?;
        let (own, others): (Vec<_>, Vec<_>) =
            product.files().cloned().partition(|file| closure::is_assembly(&file.name));
        if own.first() != Some(&product.main) || !own.iter().all(|file| closure::is_plain(&file.name)) {
            let finding = Finding::error(
                Code::BadInput,
                "the outputs must start with an assembly, and all those lie in one folder",
            );
            return Err(finding.fix("name them with letters, digits, `.`, `_` and `-`, ending in .exe or .dll").into());
        }

        // Prebuilt outputs were read as references only to learn what they refer to, so those entries go.
        assemblies.retain(|_, assembly| own.iter().all(|file| file.artifact != assembly.file.artifact));
        let names: Vec<String> = own.iter().map(|file| file.name.stem().into()).collect();
        let refers_to: Vec<_> = assemblies.keys().chain(&names).cloned().collect();
        for (name, file) in names.iter().zip(own) {
            assemblies.insert(name.clone(), Assembly { file, refers_to: refers_to.clone(), is_own: true });
        }

        let mut product = self.with_images(cell, &names[0], assemblies, deps, graph);
        product.beside.extend(others);
        Ok(product)
    }
}

/// The methods that the AOT compiler says it left out.
pub fn skipped_methods(output: &str) -> Vec<Finding> {
    let skipped = |line: &str| {
        let (why, rest) = line.strip_prefix("Skip (")?.split_once("): ")?;
        // Like `T Game.Box:Open<T> (T) (the reason)`.
        let method = rest.split(' ').find(|word| word.contains(':'))?;
        let symbol = managed_name(method);
        let message = format!("the AOT compiler left out `{symbol}` ({why}), so a call may need the JIT\n{rest}");
        let fix = "rewrite it without the construct that is named, or let a run call it with each of its types";
        Some(Finding::warning(Code::AotSkipped, message).symbol(symbol).setting(Key::AotOnly).fix(fix))
    };
    output.lines().filter_map(skipped).collect()
}
