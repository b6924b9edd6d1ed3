//! A build that exists already: a command that gets the device's compilers and flags, or finished files.

use std::time::Duration;

use super::foreign::{self, Foreign, OUTPUT_FOLDER};
use super::{Context, Toolchain, cfamily};
use crate::engine::{Action, Digest, File, FilePath, Gather, Graph, Offer};
use crate::host::{Finder, Program};
use crate::manifest::Folder;
use crate::model::{Cell, Findings, Placeholder, ToolchainSpec};
use crate::platform::{self, Materials, Product, each_once};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "external",
    nodes: &["command", "output", "includes", "defines", "flags", "link-flags", "deps", "references"],
    ..ToolchainSpec::PLAIN
};

struct External {
    foreign: Foreign,
    /// There is none for prebuilt files, or for a command that starts with a compiler's placeholder.
    program: Option<Program>,
    /// The files that `output` names, where no command makes them.
    finished: Vec<File>,
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Box<dyn Toolchain>, Findings> {
    let cell = context.cell;
    let foreign = Foreign::find(context, cell.recipe.command.is_some(), finder);
    let program = match cell.recipe.command.as_ref().map(|words| &words[0]) {
        Some(word) if word.value.placeholders().all(|placeholder| placeholder == Placeholder::Device) => {
            Some(finder.users_program(&word.value.fill(|_| &cell.device.value), &cell.folder(), Some(&word.place))?)
        }
        _ => None,
    };
    Ok(Box::new(External { foreign: foreign?, program, finished: finished_files(cell, finder)? }))
}

fn finished_files(cell: &Cell, finder: &Finder) -> Result<Vec<File>, Findings> {
    let folder = Folder { files: finder.host.files, path: cell.folder() };
    let mut paths = Vec::new();
    if cell.recipe.is_prebuilt() {
        for output in &cell.recipe.outputs {
            paths.extend(folder.files(&output.value).map_err(|problem| problem.at(&output.place))?);
        }
    }
    Ok(paths.iter().map(File::source).collect())
}

/// The deepest folder that holds all that these names and patterns can match.
fn common_folder(names: &[FilePath]) -> FilePath {
    let mut folder = names[0].parent();
    while &*folder != "." && !names.iter().all(|name| name.is_inside(&folder)) {
        folder = folder.parent();
    }
    folder
}

impl Toolchain for External {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let names = cell.recipe.outputs.iter().map(|output| &output.value);
        let Some(words) = &cell.recipe.command else {
            return self.foreign.adopt(cell, materials, &self.finished, deps, graph);
        };

        let words: Vec<_> = words.iter().map(|word| &word.value).collect();
        let has_own_folder = words.iter().flat_map(|word| word.placeholders()).any(|used| used == Placeholder::Out);
        let folder = FilePath::new(if has_own_folder { OUTPUT_FOLDER } else { "." });
        let mut outputs: Vec<_> = names.map(|name| folder.join(name)).collect();
        let top = common_folder(&outputs);
        let patterns = if cell.platform.patterns.are_allowed_at(1, false) { outputs.split_off(1) } else { Vec::new() };

        let env = self.foreign.build_env(cell, deps, graph);
        let program = self.program.as_ref();
        let mut command = env.apply_to(foreign::command(program.map(|program| &program.tool), &words, &env, cell));
        for (name, value) in platform::of(cell).build_variables() {
            command = command.env(name, value);
        }

        let mut inputs = foreign::inputs_of(cell, materials);
        inputs.extend(program.and_then(|program| program.file.clone()));
        inputs.extend(env.inputs);
        let mut inputs = each_once(inputs);
        // What an earlier build left in the project must not pass for this one's work.
        let sources = inputs.iter().filter(|input| cfamily::EXTENSIONS.contains(&input.name.extension()));
        let objects: foldhash::HashSet<_> = sources.map(|source| format!("{}.o", source.name.stem())).collect();
        inputs.retain(|input| !outputs.contains(&input.name) && !objects.contains(input.name.file_name()));

        let label = format!("run the command of {}{}", cell.target.value, cell.variant.purpose);
        let mut offered = Offer::default();
        if cell.recipe.keeps_tree {
            command.tree = Some(Digest::of_value(&(cell.folder(), &command)));
            offered = Offer::new(std::mem::take(&mut inputs));
        }
        let estimate = Duration::from_secs(4);
        let action = Action { offered, outputs, estimate, ..Action::new(label, inputs, &[], command.into()) };
        if patterns.is_empty() {
            let action = graph.add(action);
            return self.foreign.adopt(cell, materials, &graph.outputs(action), deps, graph);
        }

        let patterns = patterns.iter().map(|pattern| pattern.seen_from(&top).to_string()).collect();
        let (named, rest) = Gather::matching(top.clone(), patterns).add(action, graph);
        let main = named[0].named(&named[0].name.seen_from(&top));
        Ok(Product { beside: vec![rest], ..Product::new(main) })
    }
}
