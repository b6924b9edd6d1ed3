//! Rust packages. Cargo's whole build is one action, which runs in the project's folder.

mod invocation;
mod package;
mod test_programs;

pub use package::add_tree;

use std::time::Duration;

pub use invocation::build;

use self::invocation::Invocation;
use self::package::Chosen;
use self::test_programs::TestBuild;
use super::environment::with_tools;
use super::foreign::Foreign;
use super::{BuildEnv, Context, Toolchain};
use crate::engine::{Action, Arg, Command, Depfile, Dir, File, FilePath, Gather, Graph, Listed, Tool};
use crate::host::{CARGO_VARIABLES, Finder, Rust};
use crate::model::{Cell, Findings, Kind, Package, Placeholder, ToolchainSpec, for_shell};
use crate::platform::suite::{LISTING, Suite};
use crate::platform::{self, Materials, Product, each_once};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "cargo",
    may_be_c: false,
    builds_for: |spec| platform::named(spec).rust().is_some(),
    nodes: &["package", "includes", "flags", "link-flags"],
    tools: &["cargo", "rustc"],
    ..ToolchainSpec::PLAIN
};

/// What a platform tells Cargo of one cell.
pub struct RustBuild {
    /// The names that its target has in one version of Rust or another, the usual one first.
    pub targets: Vec<String>,
    /// Whether it is linked by the platform's C compiler, and not by Rust's own linker.
    pub needs_sdk: bool,
    /// The ending of a program's file, if programs are modules.
    pub module_extension: Option<&'static str>,
    pub linker_flags: Vec<String>,
    pub rustc_flags: Vec<String>,
    /// What Rust's own library needs of whoever links a static one.
    pub system_libraries: &'static [&'static str],
}

fn describe(cell: &Cell) -> RustBuild {
    platform::of(cell).rust().expect("the manifest gives Cargo no other platform")(cell)
}

fn package_of(cell: &Cell) -> &Package {
    cell.recipe.package.as_ref().expect("the manifest gives Cargo a package for each cell")
}

struct Cargo {
    foreign: Foreign,
    /// handheld, with the programs that it starts.
    tool: Tool,
    target: String,
    chosen: Chosen,
    out: FilePath,
    root: String,
    /// What its tests find around them, if it has any.
    sources: Vec<File>,
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Box<dyn Toolchain>, Findings> {
    let cell = context.cell;
    let host = finder.host;
    let package = package_of(cell);
    let build = describe(cell);

    let foreign = Foreign::find(context, build.needs_sdk, finder);
    let manifest = host.project().join(&package.manifest);
    let rust = Rust::find(finder, manifest.parent().unwrap_or(host.project()))?;
    let known = rust.targets(host);
    let target = build.targets.iter().find(|&name| known.lines().any(|line| line == name));
    let target = target.unwrap_or(&build.targets[0]).clone();
    rust.require_target(finder, &target)?;

    let workspace = rust.workspace(host, package, &target)?;
    let chosen = package::choose(cell, build.module_extension.is_some(), package, &workspace, host.files)?;
    let tool = with_tools(&finder.handheld()?, [&rust.tool, &host.tool(&rust.rustc, &[])].into_iter());
    let mut paths = Vec::new();
    if cell.recipe.builds_tests() {
        let top = if chosen.workspace.levels_up() == 0 { &chosen.workspace } else { &chosen.folder };
        package::add_tree(host.files, top, &mut paths);
    }
    let sources = paths.iter().filter(|path| host.files.is_file(path)).map(File::source).collect();
    let (out, root) = (host.files.out().clone(), host.project().to_string_lossy().into());
    Ok(Box::new(Cargo { foreign: foreign?, tool, target, chosen, out, root, sources }))
}

impl Cargo {
    /// For the last crate alone, so that devices share all the others.
    fn rustc_flags(&self, cell: &Cell, build: &RustBuild, env: &BuildEnv) -> Vec<String> {
        let mut flags = cell.recipe.flags.clone();
        if cell.kind != Kind::Library {
            let of_compiler = env.cc.iter().flat_map(|cc| &cc.args).map(Arg::to_string);
            let for_linker = cell.recipe.link_flags.iter().chain(&build.linker_flags).cloned().chain(of_compiler);
            flags.extend(for_linker.map(|flag| format!("-Clink-arg={flag}")));
        }
        if cell.variant.keeps_names {
            flags.push("-Cstrip=none".into());
        }
        flags.extend_from_slice(&build.rustc_flags);
        flags
    }

    fn cargo_arguments(&self, cell: &Cell, is_for_tests: bool) -> Vec<String> {
        let package = package_of(cell);
        let mut args = vec![format!("--package={}", self.chosen.id), format!("--profile={}", package.profile)];
        args.extend(package.features.iter().map(|features| format!("--features={features}")));
        if !package.default_features {
            args.push("--no-default-features".into());
        }
        if is_for_tests {
            return args;
        }
        args.extend(match &self.chosen.bin {
            Some(bin) => vec![format!("--bin={bin}")],
            None if cell.kind == Kind::Library => vec!["--lib".into(), "--crate-type=staticlib".into()],
            None => vec!["--lib".into(), "--crate-type=cdylib".into()],
        });
        args
    }
}

fn file_name(cell: &Cell, build: &RustBuild) -> String {
    let name = &cell.target.value;
    match cell.kind {
        Kind::Library => format!("lib{name}.a"),
        Kind::Shared => format!("lib{name}.so"),
        Kind::Program => build.module_extension.map_or(name.clone(), |extension| format!("{name}.{extension}")),
    }
}

impl Cargo {
    /// With `tests`, it builds those in place of the program or library.
    fn action(&self, cell: &Cell, materials: &Materials, tests: Option<TestBuild>, graph: &mut Graph) -> Action {
        let is_for_tests = tests.is_some();
        let build = describe(cell);
        let name = file_name(cell, &build);
        let env = self.foreign.build_env(cell, &[], graph);
        let tool = with_tools(&self.tool, env.tools());

        let is_native_program = cell.kind == Kind::Program && build.module_extension.is_none();
        let sources = materials.inputs.iter().filter(|input| input.producer().is_none());
        let invocation = Invocation {
            manifest: package_of(cell).manifest.clone(),
            out: self.out.clone(),
            target: self.target.clone(),
            cargo: self.cargo_arguments(cell, is_for_tests),
            tests,
            rustc: self.rustc_flags(cell, &build, &env),
            extension: if is_native_program { None } else { Some(FilePath::new(&name).extension().into()) },
            linker: env.cc.as_ref().map(|cc| cc.tool.identity.to_string()),
            inputs: sources.map(|input| input.name.clone()).collect(),
        };

        let mut command = Command::new(&tool)
            .inheriting(CARGO_VARIABLES)
            .args(["internal", "cargo", &serde_json::to_string(&invocation).expect("it is plain data")])
            .arg(Arg::in_scratch(""));
        if let Some(cc) = &env.cc {
            let target = self.target.replace('-', "_");
            command = command.env(&format!("CARGO_TARGET_{}_LINKER", target.to_uppercase()), &*cc.tool.name);
            // For build scripts that compile C.
            for (name, placeholder) in [("CC", Placeholder::Cc), ("CXX", Placeholder::Cxx), ("AR", Placeholder::Ar)] {
                command = command.env(&format!("{name}_{target}"), for_shell(env.values(placeholder)));
            }
        }
        let depfiles = vec![Depfile { name: FilePath::new(invocation::DEPFILE), lists: Listed::Paths }];
        let listing = FilePath::new(test_programs::FOLDER).join(LISTING);
        let (what, output, report) = if is_for_tests {
            (format!("the tests of {}", cell.target.value), listing.clone(), Some(listing))
        } else {
            (name, FilePath::new(invocation::OUTPUT), None)
        };
        let command = Command { dir: Dir::Project, shares_jobs: true, is_observed: false, depfiles, report, ..command };

        let inputs = self.chosen.files.iter().map(File::source).chain(materials.inputs.iter().cloned()).collect();
        let label = format!("build {what} with Cargo{}", cell.variant.purpose);
        Action { estimate: Duration::from_secs(4), ..Action::new(label, each_once(inputs), &[&output], command.into()) }
    }

    fn suite(&self, cell: &Cell, materials: &Materials, graph: &mut Graph) -> Suite {
        let tests = TestBuild {
            package: self.chosen.folder.clone(),
            workspace: self.chosen.workspace.clone(),
            root: self.root.clone(),
        };
        let action = self.action(cell, materials, Some(tests), graph);
        let (named, programs) =
            Gather::matching(FilePath::new(test_programs::FOLDER), vec!["*".into()]).add(action, graph);
        let files = self.sources.iter().chain(&materials.inputs).cloned().collect();
        Suite { action: programs.producer().expect("an action gathers it"), listing: named[0].named(LISTING), files }
    }
}

impl Toolchain for Cargo {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        _deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let suite = if cell.recipe.builds_tests() { Some(self.suite(cell, materials, graph)) } else { None };
        if let Some(listing) = suite.as_ref().map(|suite| suite.listing.clone())
            && cell.recipe.has_only_tests()
        {
            return Ok(Product { suite, ..Product::new(listing) });
        }

        let build = describe(cell);
        let action = self.action(cell, materials, None, graph);
        let file = graph.produce(action).named(&file_name(cell, &build));
        let mut product = self.foreign.adopt(cell, materials, &[file], &[], graph)?;
        if cell.kind == Kind::Library {
            product.compiled.link_flags.extend(build.system_libraries.iter().map(|&flag| flag.into()));
        }
        Ok(Product { suite, ..product })
    }

    fn test_program(
        &self,
        cell: &Cell,
        materials: &Materials,
        files: &[File],
        _deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        self.foreign.adopt(cell, materials, files, &[], graph)
    }

    fn why_not_run(&self, cell: &Cell) -> Option<&'static str> {
        let has_own_runs = cell.recipe.runs.iter().any(|run| run.name.is_some());
        if self.chosen.bin.is_some() || has_own_runs || cell.recipe.builds_tests() {
            return None;
        }
        Some("the package is a library, and no `run` has a `driver`")
    }
}
