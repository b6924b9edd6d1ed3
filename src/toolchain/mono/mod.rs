//! C# to assemblies, and each assembly to an ahead-of-time image for the device's architecture.

mod closure;

use std::collections::BTreeMap;
use std::time::Duration;

use super::watcher::Watcher;
use super::{Toolchain, native};
use crate::engine::{Action, Command, File, FilePath, Graph, Tool};
use crate::host::{Finder, Mono, Qemu};
use crate::model::{
    Arch, Assembly, Cell, Code, Cpu, Failures, Finding, Key, Kind, Materials, Named, POOLS, Platform, Product,
    ToolchainSpec, managed_name,
};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "mono",
    platform: Platform::Mono,
    kinds: &[Kind::Program, Kind::Library],
    extensions: &["cs"],
    unused_nodes: &["includes", "link-flags", "preload", "driver", "until frames"],
    tools: &["mcs", "mono"],
    managed_flags: &[(r" --(full-)?aot\b", Key::AotOnly)],
};

const CORE_LIBRARY: &str = "mscorlib";

struct MonoToolchain {
    /// What the cell's own `references` come to.
    references: Result<BTreeMap<String, Assembly>, Box<Finding>>,
    mcs: Tool,
    /// The start of the AOT compiler's command line.
    aot: Command,
    /// For the watcher of a program.
    cc: Option<Command>,
    arch: Arch,
}

pub fn find(cell: &Cell, _sources: &[&FilePath], finder: &mut Finder) -> Option<Box<dyn Toolchain>> {
    let arch = cell.settings.arch()?;
    let mcs = finder.chosen("mcs", "mcs");
    let mono = Mono::find(finder, arch);
    // The compiler targets the CPU that it runs on. The plainest one gives images that every device can share.
    let plainest = |finder: &mut Finder| Qemu::find(finder, arch, Cpu::default_for(arch), arch == Arch::Armv7, false);
    let qemu = (!arch.is_host()).then(|| plainest(finder));
    let linker = if arch == Arch::Armv7 { "gcc" } else { "ld" };
    let [assembler, linker] = ["as", linker].map(|name| finder.program(&format!("{}{name}", tool_prefix(arch))));
    let cc = (cell.kind == Kind::Program).then(|| native::c_compiler(cell, finder));
    let (mcs, mono, helpers, cc) = (mcs?, mono?, [assembler?, linker?], cc.map_or(Some(None), |cc| cc.map(Some))?);

    let mut aot = match qemu {
        Some(qemu) => mono.under(&qemu?, []),
        None => mono.directly(),
    };
    aot.tool = aot.tool.relying_on(&finder.host.tool(&helpers[0], &helpers[1..]));
    aot.tool.search = helpers.iter().filter_map(|helper| Some(helper.parent()?.to_owned())).collect();
    let mcs = finder.host.tool(&mcs, &[mono.framework.join("mcs.exe"), mono.on_host.path.to_path_buf()]);
    Some(Box::new(MonoToolchain {
        references: closure::of(cell, finder.host.files, &mono.framework),
        mcs,
        aot,
        cc,
        arch,
    }))
}

fn tool_prefix(arch: Arch) -> String {
    if arch.is_host() { String::new() } else { format!("{}-", arch.triple()) }
}

impl MonoToolchain {
    /// With `-noconfig`, the assembly can refer to nothing but what the planner knows of.
    fn compile(
        &self,
        cell: &Cell,
        materials: &Materials,
        known: &BTreeMap<String, Assembly>,
        graph: &mut Graph,
    ) -> File {
        let (recipe, name) = (&cell.recipe, &cell.target.value);
        let (kind, extension) = if cell.kind == Kind::Program { ("exe", "exe") } else { ("library", "dll") };
        let output = format!("{name}.{extension}");
        let references =
            known.values().map(|assembly| assembly.file.named(&format!("_references/{}", assembly.file.name)));
        let mut inputs: Vec<_> = references.collect();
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
        let (output, is_full) = (format!("{file}.so"), cell.settings.flag(Key::AotOnly));
        let mut options: Vec<String> = is_full.then(|| "full".into()).into_iter().collect();
        // Every image needs the wrappers through which it and the interpreter call each other.
        options.extend(cell.settings.has_interpreter().then(|| "interp".into()));
        options.extend((is_full && all[name].is_own).then(|| "print-skipped".into()));
        options.extend(["nodebug", "deterministic", "temp-path=."].map(String::from));
        options.push(format!("outfile={output}"));
        options.extend((!self.arch.is_host()).then(|| format!("tool-prefix={}", tool_prefix(self.arch))));
        // Aligned for the largest pages, so that one image serves all. An executable stack would break `aot-only`.
        options.push("ld-flags=-z;noexecstack;-z;max-page-size=65536".into());
        if is_full && name == CORE_LIBRARY {
            options.extend(POOLS.map(|pool| format!("{}={}", pool.option, cell.pool(pool.key))));
        }
        let command =
            self.aot.clone().env("MONO_PATH", ".").args([format!("--aot={}", options.join(",")), file.as_argument()]);
        let inputs = closure::reachable(name, all).into_iter().map(|name| all[name].file.clone()).collect();
        let purpose = if is_full && name == CORE_LIBRARY { cell.variant.purpose() } else { "" };
        let action = Action::new(
            format!("AOT-compile {file} for {}{purpose}", self.arch.name()),
            inputs,
            &[&output],
            command.into(),
        );
        let seconds = if name == CORE_LIBRARY { 6 } else { 1 } * if self.arch.is_host() { 1 } else { 10 };
        graph.produce(Action { estimate: Duration::from_secs(seconds), ..action })
    }
}

impl Toolchain for MonoToolchain {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        let name = &cell.target.value;
        let mut assemblies = self.references.clone()?;
        for (name, assembly) in deps.iter().flat_map(|dep| &dep.assemblies) {
            assemblies.entry(name.clone()).or_insert_with(|| assembly.clone());
        }
        if assemblies.contains_key(name) {
            let message = format!("target \"{name}\" has the name of an assembly that it refers to");
            return Err(Finding::error(Code::BadInput, message).fix("rename the target").at(&cell.target.place).into());
        }
        let own = Assembly {
            file: self.compile(cell, materials, &assemblies, graph),
            refers_to: assemblies.keys().cloned().collect(),
            is_own: true,
        };
        let others: Vec<_> = if cell.kind == Kind::Program { own.refers_to.clone() } else { Vec::new() };
        assemblies.insert(name.clone(), own);
        let with_image = |name: &String| [assemblies[name].file.clone(), self.image(cell, name, &assemblies, graph)];
        let mut files: Vec<_> = [name].into_iter().chain(&others).flat_map(with_image).collect();
        // The runtime looks for what `DllImport` names beside the assembly.
        let native = deps.iter().filter(|dep| dep.assemblies.is_empty() && dep.files[0].name.extension() == "so");
        files.extend(native.filter(|_| cell.kind == Kind::Program).map(|dep| dep.files[0].clone()));
        Ok(Product {
            files,
            assemblies,
            for_watcher: self.cc.as_ref().map(|cc| Watcher::Mono.plan(cc, graph)),
            system_libraries: deps.iter().flat_map(|dep| dep.system_libraries.clone()).take(1).collect(),
            ..Product::default()
        })
    }

    fn warnings(&self, output: &str) -> Vec<Finding> {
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

    fn explain(&self, output: &str, cell: &Cell) -> Option<Finding> {
        Failures::recognise(include_str!("../../../toolchains/mono/build-failures.kdl"), output, cell)
    }
}
