//! Settings to build actions. A toolchain is one file here, and one line in `ALL`.

mod cfamily;
mod emscripten;
mod mono;
mod native;
mod watcher;

use crate::engine::{FilePath, Graph};
use crate::host::Finder;
use crate::model::{Cell, Finding, Materials, Product, ToolchainSpec};

const ALL: [(&ToolchainSpec, Find); 3] =
    [(&emscripten::SPEC, emscripten::find), (&mono::SPEC, mono::find), (&native::SPEC, native::find)];

type Find = fn(&Cell, &[&FilePath], &mut Finder) -> Option<Box<dyn Toolchain>>;

/// A toolchain whose programs for one cell have been found.
pub trait Toolchain {
    /// `deps` are the cell's libraries at any depth, each before those that it needs.
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>>;

    /// The setting behind a failed action, if its output shows one.
    fn explain(&self, output: &str, cell: &Cell) -> Option<Finding>;

    /// What the output of an action that succeeded gives cause to warn of.
    fn warnings(&self, _output: &str) -> Vec<Finding> {
        Vec::new()
    }
}

pub fn specs() -> Vec<&'static ToolchainSpec> {
    ALL.iter().map(|&(spec, _)| spec).collect()
}

/// `sources` are the cell's and its libraries'. Nothing, if a tool is missing; `finder` then says which.
pub fn find(cell: &Cell, sources: &[&FilePath], finder: &mut Finder) -> Option<Box<dyn Toolchain>> {
    let (_, find) = ALL.iter().find(|(spec, _)| spec.name == cell.toolchain.name).expect("specs come from this list");
    find(cell, sources, finder)
}
