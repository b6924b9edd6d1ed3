//! A CMake project, which is built again and again in a tree that stays. A manifest declares it like a plugin.

mod ctest;
mod file_api;
mod invocation;
mod search;

use std::time::Duration;

pub use file_api::{Target, ask_for_targets, targets};
pub use invocation::build;

use self::invocation::{INSTALLED, Invocation, Starter};
use super::environment::with_tools;
use super::foreign::{self, Foreign, OUTPUT_FOLDER};
use super::{Context, Toolchain, plugin};
use crate::engine::{Action, Command, Digest, Dir, File, FilePath, Gather, Graph, Offer, Tool};
use crate::host::Finder;
use crate::manifest::{Folder, output_name};
use crate::model::{Arch, Cell, Findings, Kind, PluginNode, mistake};
use crate::platform::suite::{LISTING, Suite};
use crate::platform::{Materials, Product, each_once};

pub const NAME: &str = "cmake";
const NODES: [&str; 4] = ["project", "output", "options", "targets"];
/// No test needs these of what a build makes.
const INTERMEDIATE: [&str; 9] = [
    "**/CMakeFiles",
    "**/.cmake",
    "**/.git",
    "**/Testing",
    "**/*.{a,o,d,cmake}",
    "**/Makefile",
    "**/CMakeCache.txt",
    "_build/.handheld*",
    OUTPUT_FOLDER,
];

struct Cmake {
    foreign: Foreign,
    /// handheld, with the programs that it starts.
    tool: Tool,
    invocation: Invocation,
    sources: Vec<File>,
    /// The names of the dependencies, in their order.
    deps: Vec<String>,
}

fn nodes<'a>(cell: &'a Cell, name: &'a str) -> impl Iterator<Item = &'a PluginNode> {
    cell.recipe.plugin_nodes.iter().filter(move |node| node.name.value == name)
}

fn check_nodes(cell: &Cell) -> Result<(), Findings> {
    Findings::check(plugin::unknown_nodes(cell, &NODES))?;
    let is_malformed = |node: &&PluginNode| {
        if node.name.value == "options" { !node.args.is_empty() } else { !node.properties.is_empty() }
    };
    if let Some(node) = cell.recipe.plugin_nodes.iter().find(is_malformed) {
        let fix = r#"write it like `options BUILD_TESTS="OFF"`, or `output "app"`"#;
        return Err(mistake("only `options` takes properties, and it takes nothing else", fix).at(&node.name.place));
    }

    if !cell.recipe.has_only_tests() && nodes(cell, "output").all(|node| node.args.is_empty()) {
        let fix = "name the file that the project builds, or write just `tests \"ctest\"`";
        return Err(mistake("a CMake target needs an `output`", fix).at(&cell.target.place));
    }
    Ok(())
}

/// The files that `output` names, with the endings that a program has on its platform.
fn outputs(cell: &Cell) -> Result<Vec<FilePath>, Findings> {
    let mut names = Vec::new();
    for node in nodes(cell, "output") {
        for name in &node.args {
            names.push(output_name(name).map_err(|problem| problem.at(&node.name.place))?);
        }
    }
    match (cell.platform.name, cell.kind, &names[..]) {
        ("emscripten", Kind::Program, [only]) => {
            let endings = if cell.settings.wasm_features().is_some() { &["js", "wasm"][..] } else { &["js"] };
            Ok(endings
                .iter()
                .map(|ending| FilePath::new(&format!("{}.{ending}", only.trim_end_matches(".js"))))
                .collect())
        }
        ("wasi", Kind::Program, [first, others @ ..]) if first.extension() != "wasm" => {
            Ok([&[FilePath::new(&format!("{first}.wasm"))], others].concat())
        }
        _ => Ok(names),
    }
}

/// What CMake is told of the platform and by the manifest. Adds the programs that this needs to `tools`.
fn invocation_for(cell: &Cell, finder: &mut Finder, tools: &mut Vec<String>) -> Result<Invocation, Findings> {
    let outputs = outputs(cell)?;
    let mut options = vec![("CMAKE_BUILD_TYPE", "Release")];
    let (mut wrapper, mut is_cross) = (None, true);
    let starter = match (cell.platform.name, cell.settings.arch()) {
        ("emscripten", _) => {
            finder.turn_to("emscripten");
            tools.push(format!("{}emcmake", finder.emscripten_prefix()));
            wrapper = Some("emcmake".to_owned());
            Some(Starter::Node)
        }
        ("wasi", _) => {
            options.extend([("CMAKE_SYSTEM_NAME", "Generic"), ("CMAKE_SYSTEM_PROCESSOR", "wasm32")]);
            Some(Starter::Wasi)
        }
        ("native", Some(arch)) => {
            let processor = if arch == Arch::Armv7 { "armv7l" } else { arch.machine() };
            options.extend([("CMAKE_SYSTEM_NAME", "Linux"), ("CMAKE_SYSTEM_PROCESSOR", processor)]);
            // As on Android, a shared library is one file with one name, unless the manifest expects a version.
            if !outputs.iter().any(|name| name.file_name().contains(".so.")) {
                options.push(("CMAKE_PLATFORM_NO_VERSIONED_SONAME", "ON"));
            }
            is_cross = !arch.is_host() || cell.settings.triple().is_some();
            match cell.settings.triple() {
                Some(_) => None,
                None if is_cross => Some(Starter::Qemu(format!("qemu-{}", arch.machine()))),
                None => Some(Starter::Itself),
            }
        }
        _ => {
            let fix = "choose one as `platform`";
            return Err(mistake("CMake builds for `native`, `emscripten` and `wasi`", fix).at(&cell.target.place));
        }
    };

    let lists_tests = cell.recipe.builds_tests();
    let starter = if lists_tests { starter } else { None };
    tools.extend(starter.as_ref().and_then(Starter::program));
    if lists_tests {
        tools.push("ctest".into());
    }

    let mut options: Vec<_> = options.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    for (name, value) in nodes(cell, "options").flat_map(|node| &node.properties) {
        options.push((name.clone(), value.trim_start_matches('#').into()));
    }
    Ok(Invocation {
        wrapper,
        project: FilePath::new(nodes(cell, "project").flat_map(|node| &node.args).last().map_or(".", |folder| folder)),
        options,
        is_cross,
        starter,
        targets: nodes(cell, "targets").flat_map(|node| node.args.clone()).collect(),
        outputs,
        lists_tests,
        installs: cell.kind != Kind::Program,
    })
}

fn sources(cell: &Cell, project: &FilePath, finder: &Finder) -> Result<Vec<File>, Findings> {
    let folder = Folder { files: finder.host.files, path: cell.folder() };
    let place = nodes(cell, "project").last().map_or(&cell.target.place, |node| &node.name.place);
    let all = folder.file(&project.join("CMakeLists.txt")).and_then(|_| folder.tree(project));
    let (_, paths) = all.map_err(|problem| problem.at(place))?;
    Ok(paths.iter().map(|path| File::source(path).named(&path.seen_from(&folder.path))).collect())
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Box<dyn Toolchain>, Findings> {
    let cell = context.cell;
    check_nodes(cell)?;
    let mut names = vec!["cmake".into(), "make".into()];
    let invocation = invocation_for(cell, finder, &mut names)?;
    let sources = sources(cell, &invocation.project, finder)?;

    // All are looked for before the first error is returned.
    let foreign = Foreign::find(context, true, finder);
    let paths: Vec<_> = names.iter().map(|name| finder.named_at(name, Some(&cell.target.place))).collect();
    let tools =
        paths.into_iter().map(|path| Ok(finder.host.tool(&path?, &[]))).collect::<Result<Vec<_>, Findings>>()?;
    let tool = with_tools(&finder.handheld()?, tools.iter());
    let deps = context.deps.iter().map(|dep| dep.cell.target.value.clone()).collect();
    Ok(Box::new(Cmake { foreign: foreign?, tool, invocation, sources, deps }))
}

impl Toolchain for Cmake {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let invocation = &self.invocation;
        let env = self.foreign.build_env(cell, deps, graph);
        let mut command = env.apply_to(Command { dir: Dir::Tree, shares_jobs: true, ..Command::new(&self.tool) });
        // Which files are taken from the tree has nothing to do with what is built in it.
        command.tree = Some(Digest::of_value(&(
            &command,
            cell.folder(),
            Invocation { outputs: Vec::new(), ..invocation.clone() },
        )));
        command = command.args(["internal", "cmake", &serde_json::to_string(invocation).expect("it is plain data")]);

        let mut inputs = env.inputs;
        for (name, dep) in self.deps.iter().zip(deps) {
            inputs.extend(search::package_files(name, dep));
        }
        let sources = [self.sources.clone(), foreign::inputs_of(cell, materials)].concat();
        let mut outputs: Vec<_> =
            invocation.outputs.iter().map(|name| FilePath::new(OUTPUT_FOLDER).join(name)).collect();
        if invocation.lists_tests {
            command.report = Some(FilePath::new(OUTPUT_FOLDER).join(LISTING));
            outputs.extend(command.report.clone());
        }

        let label = format!("build {} with CMake{}", cell.target.value, cell.variant.purpose);
        let action = Action::new(label, each_once(inputs), &[], command.into());
        let action =
            Action { outputs, offered: Offer::new(sources.clone()), estimate: Duration::from_secs(10), ..action };
        if invocation.lists_tests {
            let (mut files, made) = Gather::all_made_except(&INTERMEDIATE).add(action, graph);
            let listing = files.pop().expect("it is the last output").named(LISTING);
            let product = if files.is_empty() {
                Product::new(listing.clone())
            } else {
                self.foreign.adopt(cell, materials, &files, deps, graph)?
            };
            let action = made.producer().expect("an action gathers it");
            return Ok(Product {
                suite: Some(Suite { action, listing, files: [sources, vec![made]].concat() }),
                ..product
            });
        }
        if !invocation.installs {
            let action = graph.add(action);
            return self.foreign.adopt(cell, materials, &graph.outputs(action), deps, graph);
        }

        let (files, installed) = Gather::matching(FilePath::new(INSTALLED), vec!["**".into()]).add(action, graph);
        let mut product = self.foreign.adopt(cell, materials, &files, deps, graph)?;
        product.compiled.installed = Some(installed);
        Ok(product)
    }

    fn test_program(
        &self,
        cell: &Cell,
        materials: &Materials,
        files: &[File],
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        self.foreign.adopt(cell, materials, files, deps, graph)
    }
}
