//! A toolchain that is another program: it reads a cell, and answers with actions and a product.
//! It plans, and never builds.

mod protocol;

use std::collections::HashMap;

use anyhow::{Context as _, Result, anyhow, ensure};

use self::protocol::{Reply, RequestedAction};
use super::environment::with_tools;
use super::foreign::{self, Foreign};
use super::{BuildEnv, Context, Dependency, Toolchain};
use crate::engine::{Action, File, FilePath, Graph, Tool};
use crate::host::{Finder, Program};
use crate::manifest::Folder;
use crate::model::{Cell, Code, Finding, Findings, Place, Placeholder, Template, ToolchainSpec, unknown};
use crate::platform::{Materials, Product, each_once};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    nodes: &["includes", "defines", "flags", "link-flags", "deps", "references"],
    ..ToolchainSpec::PLAIN
};

const PLACEHOLDERS: &[Placeholder] =
    &[Placeholder::Cc, Placeholder::Cxx, Placeholder::Ar, Placeholder::Cflags, Placeholder::Ldflags];

struct Plugin {
    foreign: Foreign,
    actions: Vec<ResolvedAction>,
    product: Vec<FilePath>,
    /// Those of the dependencies, in their order.
    dep_folders: Vec<FilePath>,
}

/// One of a plugin's actions, with all that could be looked up.
struct ResolvedAction {
    label: String,
    /// There is none if the first word is a compiler's placeholder.
    program: Option<Program>,
    tools: Vec<Tool>,
    words: Vec<Template>,
    /// Sources, and the plugin's own files.
    known: Vec<File>,
    /// Outputs of earlier actions, and dependencies' files.
    made: Vec<FilePath>,
    outputs: Vec<FilePath>,
    compiles: bool,
}

fn dep_folder(dep: &Dependency) -> FilePath {
    FilePath::new("_deps").join(&dep.cell.target.value)
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Box<dyn Toolchain>, Findings> {
    let cell = context.cell;
    let host = finder.host;
    let source = cell.toolchain.plugin.as_ref().expect("it is a plugin's target");

    let mut command = if crate::plugins::names().contains(&&*source.value) {
        let mut command = host.command(&finder.handheld()?.path);
        command.args(["internal", "plugin", &source.value]);
        command
    } else {
        let program = finder.named_at(&source.value, Some(&source.place))?;
        host.command(&host.tool(&program, &[]).path)
    };
    command.current_dir(host.project().join(cell.folder()));

    let mut deps = Vec::new();
    for dep in &context.deps {
        let product = dep.product.clone()?;
        let files: Vec<_> = product.files().map(|file| dep_folder(dep).join(&file.name)).collect();
        deps.push((dep.cell, files));
    }

    let fault = |error: anyhow::Error| {
        let said = format!("{error:#}");
        let (what, output) = said.split_once('\n').unwrap_or((&said, ""));
        let finding = Finding::error(Code::ActionFailed, format!("the plugin `{}` {what}", cell.toolchain.name));
        finding.quoting(output).fix("mend the plugin; docs/reference/plugins.md has the protocol").at(&source.place)
    };
    let reply = protocol::ask(command, &protocol::request(cell, &deps), host.files).map_err(fault)?;
    Findings::check(objections(&reply, cell))?;

    let foreign = Foreign::find(context, reply.actions.iter().any(|action| action.compiles), finder);
    let made = deps.into_iter().flat_map(|(_, files)| files).collect();
    let mut resolver = Resolver { context, finder, made, errors: Vec::new() };
    let (actions, product) = resolver.resolve(reply).map_err(fault)?;
    Findings::check(resolver.errors)?;

    let dep_folders = context.deps.iter().map(dep_folder).collect();
    Ok(Box::new(Plugin { foreign: foreign?, actions, product, dep_folders }))
}

pub(super) fn unknown_nodes(cell: &Cell, known: &[&str]) -> Vec<Finding> {
    let what = format!("`{}` node", cell.toolchain.name);
    let mut findings = Vec::new();
    for name in cell.recipe.plugin_nodes.iter().map(|node| &node.name) {
        if !known.contains(&&*name.value) {
            let known = known.iter().copied().chain(crate::manifest::common_nodes());
            findings.extend(unknown(&what, &name.value, known).at(&name.place));
        }
    }
    findings
}

/// The mistakes in the target. A node that the plugin does not know explains any other.
fn objections(reply: &Reply, cell: &Cell) -> Vec<Finding> {
    let nodes = &cell.recipe.plugin_nodes;
    let mut findings = unknown_nodes(cell, &Vec::from_iter(reply.nodes.iter().map(String::as_str)));
    if !findings.is_empty() {
        return findings;
    }

    for error in &reply.errors {
        let place = error.node.and_then(|index| nodes.get(index)).map_or(&cell.target.place, |node| &node.name.place);
        findings.push(Finding { fix: error.fix.clone(), ..Finding::error(Code::Manifest, &error.message) }.at(place));
    }
    findings
}

/// Checks a reply's actions, and looks up the files and programs that they name.
struct Resolver<'a, 'f> {
    context: &'a Context<'a>,
    finder: &'a mut Finder<'f>,
    made: foldhash::HashSet<FilePath>,
    /// The files and programs that are not there. They are the user's to mend, and not the plugin's.
    errors: Vec<Finding>,
}

fn inside(name: &str) -> Result<FilePath> {
    let path = FilePath::new(name);
    ensure!(path.is_below(), "`{name}` is outside the action's folder");
    Ok(path)
}

/// The user's `project "x"` is the likely cause of a pattern that matches nothing, so such a node is blamed first.
fn place_of_pattern<'a>(pattern: &str, cell: &'a Cell) -> &'a Place {
    for node in &cell.recipe.plugin_nodes {
        if node.args.iter().any(|arg| pattern.starts_with(&**arg)) {
            return &node.name.place;
        }
    }
    &cell.target.place
}

impl Resolver<'_, '_> {
    /// Keeps an error for later, so that one pass finds them all.
    fn keep_going<T>(&mut self, result: Result<T, Findings>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(errors) => {
                self.errors.extend(errors);
                None
            }
        }
    }

    fn resolve(&mut self, reply: Reply) -> Result<(Vec<ResolvedAction>, Vec<FilePath>)> {
        let mut actions = Vec::new();
        for action in reply.actions {
            let label = action.label.clone();
            actions.push(self.resolve_action(action).with_context(|| format!("planned a bad action, {label:?}"))?);
        }

        let product: Vec<_> = reply.product.iter().map(|name| FilePath::new(name)).collect();
        ensure!(!product.is_empty(), "gave no `product`");
        match product.iter().find(|name| !self.made.contains(*name)) {
            Some(name) => Err(anyhow!("has `{name}` in its `product`, which no action writes")),
            None => Ok((actions, product)),
        }
    }

    fn resolve_action(&mut self, action: RequestedAction) -> Result<ResolvedAction> {
        let cell = self.context.cell;
        let parse =
            |word: &String| Template::parse(word, PLACEHOLDERS).map_err(|problem| anyhow!("{}", problem.message()));
        let words = action.command.iter().map(parse).collect::<Result<Vec<_>>>()?;
        ensure!(!words.is_empty() && !action.outputs.is_empty(), "it needs a `command` and `outputs`");
        let has_placeholders = |word: &Template| word.placeholders().next().is_some();
        ensure!(action.compiles || !words.iter().any(has_placeholders), "placeholders need `\"compiles\": true`");

        let folder = Folder { files: self.finder.host.files, path: cell.folder() };
        let mut known = Vec::new();
        let mut made = Vec::new();
        for (name, text) in action.files {
            known.push(File::embedded(&inside(&name)?, text));
        }
        for pattern in &action.inputs {
            let name = FilePath::new(pattern);
            if self.made.contains(&name) {
                made.push(name);
                continue;
            }
            let found = folder.files(pattern).map_err(|problem| problem.at(place_of_pattern(pattern, cell)));
            for path in self.keep_going(found).unwrap_or_default() {
                known.push(File::source(&path).named(&path.seen_from(&folder.path)));
            }
        }

        let first = &action.command[0];
        let place = Some(&cell.target.place);
        let program = if first.contains('/') && made.contains(&FilePath::new(first)) {
            Some(Program { tool: Tool::among_inputs(first), file: None })
        } else if has_placeholders(&words[0]) {
            None
        } else {
            let found = self.finder.users_program(first, &folder.path, place);
            self.keep_going(found)
        };
        let mut tools = Vec::new();
        for name in &action.tools {
            let found = self.finder.named_at(name, place);
            if let Some(path) = self.keep_going(found) {
                tools.push(self.finder.host.tool(&path, &[]));
            }
        }

        let outputs = action.outputs.iter().map(|name| inside(name)).collect::<Result<Vec<_>>>()?;
        for output in &outputs {
            ensure!(self.made.insert(output.clone()), "`{output}` is written twice");
        }
        Ok(ResolvedAction {
            label: action.label,
            program,
            tools,
            words,
            known,
            made,
            outputs,
            compiles: action.compiles,
        })
    }
}

impl Toolchain for Plugin {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let mut made = HashMap::new();
        for (folder, dep) in self.dep_folders.iter().zip(deps) {
            for file in dep.files() {
                let file = file.named(&folder.join(&file.name));
                made.insert(file.name.clone(), file);
            }
        }

        let compilers = self.foreign.build_env(cell, deps, graph);
        let no_compilers = BuildEnv::default();
        for action in &self.actions {
            let env = if action.compiles { &compilers } else { &no_compilers };
            let program = action.program.as_ref();
            let words: Vec<_> = action.words.iter().collect();
            let mut command = foreign::command(program.map(|program| &program.tool), &words, env, cell);
            command.tool = with_tools(&command.tool, action.tools.iter());
            if action.compiles {
                command = env.apply_to(command);
            }

            let mut inputs: Vec<_> = action.made.iter().map(|name| made[name].clone()).collect();
            inputs.extend_from_slice(&action.known);
            inputs.extend(program.and_then(|program| program.file.clone()));
            inputs.extend(foreign::inputs_of(cell, materials));
            inputs.extend_from_slice(&env.inputs);
            let mut inputs = each_once(inputs);
            inputs.retain(|input| !action.outputs.contains(&input.name));

            let label = format!("{}{}", action.label, cell.variant.purpose);
            let outputs = action.outputs.clone();
            let id = graph.add(Action { outputs, ..Action::new(label, inputs, &[], command.into()) });
            made.extend(graph.outputs(id).into_iter().map(|file| (file.name.clone(), file)));
        }

        let files: Vec<_> = self.product.iter().map(|name| made[name].clone()).collect();
        self.foreign.adopt(cell, materials, &files, deps, graph)
    }
}
