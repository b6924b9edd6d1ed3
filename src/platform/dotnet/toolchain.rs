//! The toolchain `mono`: C# to assemblies with Mono's own compiler, and other builds' assemblies as they are.

use super::closure::{self, Closure};
use super::drivers::Driver;
use super::images::AotCompiler;
use super::{Assemblies, Assembly, CORE_LIBRARY, Managed, references};
use crate::engine::{Action, Arg, Command, File, Graph, Tool};
use crate::host::Finder;
use crate::model::{Cell, Code, Finding, Findings, Key, Kind, Placeholder, ToolchainSpec};
use crate::platform::toolchain::{BuildEnv, Sdk, Toolchain};
use crate::platform::{Materials, Product, each_once};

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
    references: Result<Closure, Findings>,
    mcs: Tool,
    aot: AotCompiler,
}

pub fn find(cell: &Cell, finder: &mut Finder) -> Result<MonoToolchain, Findings> {
    finder.turn_to(SPEC.name);
    let mcs = finder.chosen("mcs", "mcs");
    let aot = AotCompiler::find(cell, finder);
    let (mcs, aot) = (mcs?, aot?);

    let mono = &aot.mono;
    let mcs =
        finder.host.tool(&mcs, &[mono.framework.join("mcs.exe").to_string().into(), mono.on_host.path.to_path_buf()]);
    Ok(MonoToolchain { references: references::resolve(cell, finder, &mono.framework), mcs, aot })
}

fn as_references(known: &Assemblies) -> Vec<File> {
    known.values().map(|assembly| assembly.file.named(&format!("_references/{}", assembly.file.name))).collect()
}

/// Until it is compiled, nobody knows which of them it uses.
fn referring_to_all(file: File, known: &Assemblies) -> Assembly {
    Assembly { file, refers_to: known.keys().cloned().collect(), is_own: true }
}

impl MonoToolchain {
    /// The assemblies that a cell's own may refer to.
    fn known(&self, deps: &[&Product]) -> Result<Assemblies, Findings> {
        let mut assemblies = self.references.as_ref().map_err(Findings::clone)?.assemblies.clone();
        for dep in deps {
            let Some(managed) = dep.detail::<Managed>() else { continue };
            if let Some(why) = &managed.needs_sdk {
                let message = format!("{} cannot run on Mono: {why}", dep.main.name);
                let fix = "build this target from a project too, with `toolchain=\"dotnet\"`";
                return Err(Finding::error(Code::BadInput, message).fix(fix).into());
            }
            closure::merge(&mut assemblies, &managed.assemblies);
        }
        Ok(assemblies)
    }

    /// With `-noconfig`, the assembly can refer to nothing but what the planner knows of.
    fn command(&self, cell: &Cell, known: &Assemblies, output: &str, sources: &[File]) -> (Command, Vec<File>) {
        let inputs = as_references(known);
        let kind = if output.ends_with(".exe") { "exe" } else { "library" };
        let command = Command::new(&self.mcs)
            .args(["-noconfig", "-nostdlib", "-deterministic"])
            .args(inputs.iter().map(|reference| format!("-r:{}", reference.name)))
            .args(cell.recipe.defines.iter().map(|define| format!("-define:{define}")))
            .args(&cell.recipe.flags)
            .args([format!("-target:{kind}"), format!("-out:{output}")])
            .args(sources.iter().map(|source| source.name.as_argument()));
        (command, [&inputs, sources].concat())
    }

    /// Adds the drivers, and then the images. `name` is that of the cell's own assembly, among `assemblies`.
    fn finish(
        &self,
        cell: &Cell,
        name: &str,
        mut assemblies: Assemblies,
        inputs: &[File],
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let known = assemblies.clone();
        let drivers = Driver::all(cell)?;
        for driver in &drivers {
            let output = format!("{}.exe", driver.name);
            let (command, own) = self.command(cell, &known, &output, &driver.sources());
            let inputs = each_once([&own, inputs].concat());
            let file =
                graph.produce(Action::new(format!("compile {}", driver.title()), inputs, &[&output], command.into()));
            assemblies.insert(driver.name.clone(), referring_to_all(file, &known));
        }

        let lacking = self.references.iter().flat_map(references::lacking_members).collect();
        let managed = Managed { assemblies, drivers, lacking, ..Managed::default() };
        Ok(self.aot.finish(cell, name, managed, deps, graph))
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

        let is_program = cell.kind == Kind::Program && cell.recipe.needs_main();
        let output = format!("{name}.{}", if is_program { "exe" } else { "dll" });
        let (command, inputs) = self.command(cell, &assemblies, &output, &materials.sources);
        let inputs = each_once([&inputs[..], &materials.inputs].concat());
        let file = graph.produce(Action::new(format!("compile {output}"), inputs, &[&output], command.into()));

        assemblies.insert(name.clone(), referring_to_all(file, &assemblies));
        self.finish(cell, name, assemblies, &materials.inputs, deps, graph)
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
        let files = as_references(&known);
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

        let mut product = self.finish(cell, &names[0], assemblies, &[], deps, graph)?;
        product.beside.extend(others);
        Ok(product)
    }
}
