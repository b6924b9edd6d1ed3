//! Settings to build actions. Each platform has a toolchain of its own; those here serve any platform with its SDK.

pub mod cargo;
pub mod cfamily;
pub mod cmake;
mod environment;
mod external;
mod foreign;
mod plugin;
mod post;

pub use environment::BuildEnv;
pub use foreign::asks_for_compilers;

use super::{Materials, Product};
use crate::engine::{ActionId, Arg, File, Graph};
use crate::host::Finder;
use crate::manifest::Toolchains;
use crate::model::{Cell, Findings, ToolchainSpec};

pub type Find = fn(&Context, &mut Finder) -> Result<Box<dyn Toolchain>, Findings>;

/// Those that are no platform's SDK, apart from plugins.
fn others() -> impl Iterator<Item = (&'static ToolchainSpec, Find)> {
    let general: [(_, Find); 2] = [(&cargo::SPEC, cargo::find), (&external::SPEC, external::find)];
    general.into_iter().chain(super::ALL.iter().filter_map(|platform| platform.second_toolchain()))
}

/// What a toolchain or an emulator knows of a cell as it looks for its programs.
pub struct Context<'a> {
    pub cell: &'a Cell,
    pub materials: &'a Materials,
    /// Its libraries at any depth.
    pub deps: Vec<Dependency<'a>>,
}

pub struct Dependency<'a> {
    pub cell: &'a Cell,
    pub materials: &'a Materials,
    /// Or why it could not be planned.
    pub product: Result<&'a Product, Findings>,
}

impl Context<'_> {
    pub fn has_cxx(&self) -> bool {
        let all = self.deps.iter().map(|dep| dep.materials).chain([self.materials]);
        all.flat_map(|materials| &materials.sources).any(|source| cfamily::is_cxx(&source.name))
    }
}

/// A toolchain whose programs for one cell have been found.
pub trait Toolchain {
    /// The actions whose reports it has to read before it can plan. Once `Materials::answers` has them, it is asked
    /// again, until it names none.
    fn questions(
        &self,
        _cell: &Cell,
        _materials: &Materials,
        _deps: &[&Product],
        _graph: &mut Graph,
    ) -> Result<Vec<ActionId>, Findings> {
        Ok(Vec::new())
    }

    /// `deps` are the cell's libraries at any depth, each before those that it needs.
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings>;

    /// Makes a product of one of the programs that its `Product::suite` lists.
    fn test_program(
        &self,
        _cell: &Cell,
        _materials: &Materials,
        files: &[File],
        _deps: &[&Product],
        _graph: &mut Graph,
    ) -> Result<Product, Findings> {
        Ok(Product::new(files[0].clone()).with_files(files.into()))
    }

    /// Why what it makes of a program has nothing to run, if that is so.
    fn why_not_run(&self, _cell: &Cell) -> Option<&'static str> {
        None
    }
}

/// A platform's own toolchain, which also lends its compilers to builds that others run, and takes in their files.
pub trait Sdk: Toolchain {
    fn build_env(&self, cell: &Cell, graph: &mut Graph) -> BuildEnv;

    fn add_libraries(&self, env: &mut BuildEnv, deps: &[&Product]) {
        for library in deps {
            let (file, args) = library.for_linker(|flag, path| Arg::Scratch(flag.into(), format!("/{path}")));
            env.libraries.extend(args.into_iter().chain(library.compiled.link_flags.iter().map(Arg::from)));
            env.inputs.push(file);
            env.inputs.extend_from_slice(&library.compiled.link_inputs);
        }
    }

    /// Adds to a product of bare files what it needs to be run.
    fn adopt(
        &self,
        _cell: &Cell,
        product: Product,
        _deps: &[&Product],
        _graph: &mut Graph,
    ) -> Result<Product, Findings> {
        Ok(product)
    }
}

/// What a manifest can name.
pub fn all() -> Toolchains {
    let mut platforms: Vec<_> = super::ALL.iter().map(|platform| platform.spec()).collect();
    platforms.sort_by_key(|spec| spec.name);

    let of_platforms = super::ALL.iter().map(|platform| platform.toolchain());
    let mut specs: Vec<_> = others().map(|(spec, _)| spec).chain(of_platforms).collect();
    specs.sort_by_key(|spec| spec.name);
    specs.dedup_by_key(|spec| spec.name);

    let plugins = [vec![cmake::NAME], crate::plugins::names()].concat();
    Toolchains { platforms, specs, plugins, for_plugins: &plugin::SPEC }
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Box<dyn Toolchain>, Findings> {
    let spec = context.cell.toolchain;
    let toolchain = if spec.plugin.as_ref().is_some_and(|plugin| plugin.value == cmake::NAME) {
        cmake::find(context, finder)
    } else if spec.plugin.is_some() {
        plugin::find(context, finder)
    } else if let Some((_, find)) = others().find(|(other, _)| other.name == spec.name) {
        find(context, finder)
    } else {
        super::of(context.cell).find_sdk(context, finder).map(|sdk| sdk as Box<dyn Toolchain>)
    };
    let programs = post::find_programs(context.cell, finder);
    Ok(Box::new(post::WithPosts { toolchain: toolchain?, programs: programs? }))
}
