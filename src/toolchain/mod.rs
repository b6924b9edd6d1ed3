//! Settings to build actions. A toolchain is one file here, and one line in `ALL`.

pub mod cargo;
mod cfamily;
mod emscripten;
mod external;
mod finish;
pub mod flags;
mod kit;
mod mono;
pub mod native;
mod plugin;
mod wasi;
mod watcher;

use crate::engine::Graph;
use crate::host::Finder;
use crate::manifest::Toolchains;
use crate::model::{Cell, Finding, Materials, Product, ToolchainSpec};

const ALL: [(&ToolchainSpec, Find); 6] = [
    (&cargo::SPEC, cargo::find),
    (&emscripten::SPEC, |context, finder| Some(Box::new(emscripten::find(context, finder)?))),
    (&external::SPEC, external::find),
    (&mono::SPEC, |context, finder| Some(Box::new(mono::find(context, finder)?))),
    (&native::SPEC, |context, finder| Some(Box::new(native::find(context, finder)?))),
    (&wasi::SPEC, |context, finder| Some(Box::new(wasi::find(context, finder)?))),
];

type Find = fn(&Context, &mut Finder) -> Option<Box<dyn Toolchain>>;

/// What a toolchain knows of a cell as it looks for its programs.
pub struct Context<'a> {
    pub cell: &'a Cell,
    pub materials: &'a Materials,
    /// Its libraries at any depth.
    pub deps: Vec<Dependency<'a>>,
}

pub struct Dependency<'a> {
    pub cell: &'a Cell,
    pub materials: &'a Materials,
    /// Nothing, if it could not be planned.
    pub product: Option<&'a Product>,
}

impl Context<'_> {
    fn has_cxx(&self) -> bool {
        let all = self.deps.iter().map(|dep| dep.materials).chain([self.materials]);
        all.flat_map(|materials| &materials.sources).any(|source| cfamily::is_cxx(&source.name))
    }
}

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
    fn explain(&self, _output: &str, _cell: &Cell) -> Option<Finding> {
        None
    }

    /// Why what it makes of a program has nothing to run, if that is so.
    fn why_not_run(&self, _cell: &Cell) -> Option<&'static str> {
        None
    }

    /// What the output of an action that succeeded gives cause to warn of.
    fn warnings(&self, _output: &str) -> Vec<Finding> {
        Vec::new()
    }
}

pub fn all() -> Toolchains {
    let specs = ALL.iter().map(|&(spec, _)| spec).collect();
    Toolchains { specs, plugins: crate::plugins::names(), for_plugins: &plugin::SPEC }
}

/// Nothing, if a tool is missing or the cell cannot be built; `finder` then says why.
pub fn find(context: &Context, finder: &mut Finder) -> Option<Box<dyn Toolchain>> {
    let built_in = ALL.iter().find(|(spec, _)| spec.name == context.cell.toolchain.name);
    let toolchain = built_in.map_or(plugin::find as Find, |&(_, find)| find)(context, finder);
    finish::wrap(toolchain, context.cell, finder)
}
