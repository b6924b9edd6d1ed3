//! Assemblies to a product that Mono runs: each with an ahead-of-time image for the device's architecture.

use std::collections::BTreeSet;
use std::time::Duration;

use super::builtins::{self, CompiledAhead};
use super::{Assemblies, CORE_LIBRARY, Managed, closure};
use crate::engine::{Action, Command, File, Graph};
use crate::host::{Finder, Mono, Qemu, QemuOptions};
use crate::model::{Arch, Cell, Code, Cpu, Finding, Findings, Key, Kind, Named, POOLS, Runtime, managed_name};
use crate::platform::native::{self, Runnable, instruments};
use crate::platform::{Product, is_shared};

pub struct AotCompiler {
    pub mono: Mono,
    /// The start of its command line.
    aot: Command,
    /// For the watcher of a program.
    cc: Option<Command>,
    arch: Arch,
}

fn tool_prefix(arch: Arch) -> String {
    if arch.is_host() { String::new() } else { format!("{}-", arch.triple()) }
}

/// The library that is loaded before Mono, and joins it as a profiler.
fn watcher(cell: &Cell, cc: &Command, graph: &mut Graph) -> File {
    let mut instrument = if cell.variant.is_sampled() {
        let sources = [instruments::PROFILER_CORE, include_str!("profiler.c")];
        instruments::Instrument::new("the profiler of Mono", &sources, &[])
    } else {
        let sources = [instruments::WATCHER_CORE, include_str!("watcher.c"), include_str!("rules.c")];
        instruments::Instrument::new("the watcher of Mono", &sources, &[])
    };
    instrument.inputs.push(File::embedded("mono.h", include_str!("mono.h")));
    instrument.compile(cc, graph)
}

/// Like `ntrampolines=4096`.
pub fn pool_options(size: impl Fn(Key) -> u64) -> [String; 4] {
    POOLS.map(|pool| format!("{}={}", pool.option, size(pool.key)))
}

/// What `DllImport` names. The runtime looks for it beside the assembly.
pub fn native_libraries(deps: &[&Product]) -> Vec<File> {
    deps.iter().map(|dep| &dep.main).filter(|file| is_shared(file)).cloned().collect()
}

impl AotCompiler {
    pub fn find(cell: &Cell, finder: &mut Finder) -> Result<Self, Findings> {
        let arch = super::arch(cell);
        let mono = Mono::find(finder, arch);
        let is_armv7 = arch == Arch::Armv7;
        let qemu = if arch.is_host() {
            None
        } else {
            // The compiler targets the CPU that it runs on. The plainest one gives images that every device can share.
            let options = QemuOptions { no_neon: is_armv7, no_d32: is_armv7, with_plugins: false };
            Some(Qemu::find(finder, arch, &[Cpu::default_for(arch)], options))
        };
        let prefix = tool_prefix(arch);
        let assembler = finder.program(&format!("{prefix}as"));
        let linker = finder.program(&format!("{prefix}{}", if is_armv7 { "gcc" } else { "ld" }));
        let cc = if cell.kind == Kind::Program { Some(native::c_compiler(arch, finder)) } else { None };

        // All are looked for before the first error is returned, so that all that is missing is named at once.
        let mono = mono?;
        let helpers = [assembler?, linker?];
        let cc = cc.transpose()?;

        let mut aot = match qemu {
            Some(qemu) => mono.under(&qemu?, []),
            None => mono.directly(),
        };
        aot.tool = aot.tool.relying_on(&finder.host.tool(&helpers[0], &helpers[1..]));
        aot.tool.search = helpers.iter().filter_map(|helper| Some(helper.parent()?.to_owned())).collect();
        Ok(Self { mono, aot, cc, arch })
    }

    /// `name` is that of the cell's own assembly. `managed` needs only its assemblies, its drivers and what they lack.
    pub fn finish(
        &self,
        cell: &Cell,
        name: &str,
        mut managed: Managed,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Product {
        let mut all = managed.assemblies.clone();
        if cell.settings.aot_rules().is_some_and(|rules| !rules.has_interpreter)
            && let Some(core) = all.get_mut(CORE_LIBRARY)
        {
            core.file = builtins::without_dynamic_code(&core.file, graph);
        }

        let mut shipped = BTreeSet::from([name.to_owned()]);
        for (own, _) in managed.shipped() {
            if cell.kind == Kind::Program {
                shipped.extend(closure::reachable(own, &all).into_iter().map(String::from));
            } else if cell.recipe.project.is_some() {
                // No other target stands for the projects and packages that it refers to.
                shipped.insert(own.clone());
            }
        }

        // Other runtimes are stood in for by Mono's JIT, which needs no image.
        let has_images = cell.settings.runtime() == Runtime::Mono;
        let (mut beside, mut for_runs) = (Vec::new(), Vec::new());
        for (each, assembly) in &all {
            let files = if shipped.contains(each) {
                &mut beside
            } else if cell.kind == Kind::Program {
                &mut for_runs
            } else {
                continue;
            };
            if each != name {
                files.push(assembly.file.clone());
            }
            if has_images {
                files.push(self.image(cell, each, &all, graph));
            }
        }

        if let Some(cc) = &self.cc {
            beside.extend(native_libraries(deps));
            for_runs.extend(CompiledAhead::plan(cell, &all, graph));
            managed.watcher = Some(watcher(cell, cc, graph));
        }
        for_runs.extend(deps.iter().find_map(|dep| dep.detail::<Runnable>()?.cxx_runtime.clone()));
        managed.for_runs = for_runs;
        Product { beside, ..Product::new(all[name].file.clone()) }.with_detail(managed)
    }

    /// Its key holds only the assemblies that this one refers to, so targets share the class library's images.
    fn image(&self, cell: &Cell, name: &str, all: &Assemblies, graph: &mut Graph) -> File {
        let file = &all[name].file.name;
        let output = format!("{file}.so");
        let is_full = cell.settings.is_full_aot();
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
