//! What follows every toolchain's work: the target's `post` commands, and reading the finished files back.

use super::Toolchain;
use super::foreign::{self, OUTPUT_FOLDER};
use crate::engine::{Action, ActionId, Arg, Command, Dir, File, FilePath, Graph};
use crate::host::{Finder, Program};
use crate::model::{Cell, Findings, Placeholder, Post};
use crate::platform::{self, Materials, Product, each_once, is_module};

pub struct WithPosts {
    pub toolchain: Box<dyn Toolchain>,
    /// One for each `post`.
    pub programs: Vec<Program>,
}

pub fn find_programs(cell: &Cell, finder: &mut Finder) -> Result<Vec<Program>, Findings> {
    let find = |post: &Post| {
        let word = &post.command[0];
        finder.users_program(&word.value.fill(|_| &cell.device.value), &cell.folder(), Some(&word.place))
    };
    // All are looked for before the first error is returned.
    let programs: Vec<_> = cell.recipe.posts.iter().map(find).collect();
    programs.into_iter().collect()
}

/// Works on the module if there is one, and otherwise on the program or library.
fn apply(post: &Post, program: &Program, cell: &Cell, materials: &Materials, files: &mut Vec<File>, graph: &mut Graph) {
    let index = files.iter().position(is_module).unwrap_or(0);
    let names = if post.outputs.is_empty() { vec![files[index].name.clone()] } else { post.outputs.clone() };
    let outputs: Vec<_> = names.iter().map(|name| FilePath::new(OUTPUT_FOLDER).join(name)).collect();

    // A command that names no output changes its input, so that has to lie where the output is looked for.
    let mut placeholders = post.command.iter().flat_map(|word| word.value.placeholders());
    let is_in_place = !placeholders.any(|used| matches!(used, Placeholder::Output | Placeholder::Out));
    let input_folder = FilePath::new(if is_in_place { OUTPUT_FOLDER } else { "_in" });
    let input = files[index].named(&input_folder.join(&files[index].name));

    let values = |placeholder| match placeholder {
        Placeholder::Input => vec![Arg::in_scratch(&input.name)],
        Placeholder::Output => vec![Arg::in_scratch(&outputs[0])],
        Placeholder::Out => vec![Arg::in_scratch(OUTPUT_FOLDER)],
        _ => vec![(&cell.device.value).into()],
    };
    let args = post.command[1..].iter().flat_map(|word| word.value.expand(&values));
    let command = Command { dir: Dir::Tree, ..Command::new(&program.tool).args(args) };

    let mut inputs = vec![input];
    inputs.extend(program.file.clone());
    inputs.extend(foreign::inputs_of(cell, materials));
    let label = format!("run {} on {}{}", program.tool.name, files[index].name, cell.variant.purpose);
    let action = graph.add(Action { outputs, ..Action::new(label, each_once(inputs), &[], command.into()) });

    let made = graph.outputs(action).into_iter().zip(&names).map(|(file, name)| file.named(name));
    if post.outputs.is_empty() {
        files.splice(index..=index, made);
    } else {
        files.remove(index);
        *files = each_once(made.chain(files.drain(..)).collect());
    }
}

impl Toolchain for WithPosts {
    fn questions(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Vec<ActionId>, Findings> {
        self.toolchain.questions(cell, materials, deps, graph)
    }

    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let product = self.toolchain.plan(cell, materials, deps, graph)?;
        if product.is_only_tests() {
            return Ok(product);
        }
        let mut files: Vec<_> = product.files().cloned().collect();
        for (post, program) in cell.recipe.posts.iter().zip(&self.programs) {
            // What only changes a file would take the names out of it.
            if !(cell.variant.keeps_names && post.outputs.is_empty()) {
                apply(post, program, cell, materials, &mut files, graph);
            }
        }
        let product = product.with_files(files);
        Ok(Product { read_back: platform::of(cell).read_back(cell, &product, graph), ..product })
    }

    fn test_program(
        &self,
        cell: &Cell,
        materials: &Materials,
        files: &[File],
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let product = self.toolchain.test_program(cell, materials, files, deps, graph)?;
        Ok(Product { read_back: platform::of(cell).read_back(cell, &product, graph), ..product })
    }

    fn why_not_run(&self, cell: &Cell) -> Option<&'static str> {
        self.toolchain.why_not_run(cell)
    }
}
