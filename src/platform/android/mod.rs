//! The files that go to an Android phone: the platform `android`.
//!
//! `reader` holds them to the rules of the installer and the loader. Then `app` unpacks what a device gets, and `emulator`
//! runs that under qemu, on the layer over glibc whose C sources are in `layer/`.

mod app;
mod drivers;
mod emulator;
mod inspection;
mod installer;
mod layer;
mod loader;
mod names;
mod observation;
mod reader;
mod system;

use std::sync::Arc;

pub use app::install;
pub use emulator::{find as find_emulator, has_twin};
pub use inspection::of_own_build;
pub use reader::AndroidFiles;

use super::emulator::Emulator;
use super::flags::Format;
use super::native::Native;
use super::toolchain::{Context, Sdk};
use super::{Inspection, Platform, Product, Sizing, toolchain};
use crate::engine::{File, Graph};
use crate::host::{Finder, ndk};
use crate::model::{
    Arch, Cell, Findings, Key, Kind, Layer, Limit, Origin, OsName, Patterns, PlatformSpec, ToolchainSpec, Value,
    Variant,
};

static SPEC: PlatformSpec = PlatformSpec {
    name: "android",
    toolchain: "native",
    kinds: &[Kind::Program],
    nodes: &["env", "driver", "driver files", "includes", "link-flags"],
    links: &[],
    loads: &[],
    patterns: Patterns::Anywhere,
    needs_arch: true,
    os: Some(OsName::Android),
    has_linear_memory: false,
    builds_limits_in: false,
};

/// For a device that has no `os`.
const NEWEST_LEVEL: u32 = 36;

pub struct Android;

impl Platform for Android {
    fn spec(&self) -> &'static PlatformSpec {
        &SPEC
    }

    fn toolchain(&self) -> &'static ToolchainSpec {
        Native.toolchain()
    }

    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings> {
        let settings = &context.cell.settings;
        let triple = match (settings.triple(), settings.arch()) {
            (Some(triple), _) => triple.to_owned(),
            (None, arch) => ndk::triple(arch.expect("the device has an arch"), api_level(context.cell)),
        };
        let layer = Layer(vec![(Key::Triple, Value::Triple(triple), Origin::Default)]);
        let cell = Cell { settings: settings.overridden([&layer]), ..context.cell.clone() };
        Native.find_sdk(&Context { cell: &cell, materials: context.materials, deps: Vec::new() }, finder)
    }

    /// Gradle and its like find an NDK by themselves, and make one package for all devices.
    fn lends_compilers(&self, cell: &Cell) -> bool {
        toolchain::asks_for_compilers(cell)
    }

    fn build_variables(&self) -> Vec<(&'static str, String)> {
        ndk::configuration()
    }

    fn build_failures(&self) -> &'static str {
        Native.build_failures()
    }

    fn formats(&self) -> &'static [Format] {
        Native.formats()
    }

    fn read_back(&self, _cell: &Cell, _product: &Product, _graph: &mut Graph) -> Option<File> {
        None
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        vec![inspection::of_shipped(cell, product)]
    }

    fn limits(&self, cell: &Cell) -> Vec<Limit> {
        Native.limits(cell)
    }

    fn why_not_run(&self, cell: &Cell) -> Option<&'static str> {
        if cell.settings.arch() == Some(Arch::X86_64) { Some("only Android's code for ARM can be run") } else { None }
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        find_emulator(context, finder)
    }

    fn run_failures(&self) -> &'static str {
        Native.run_failures()
    }

    fn has_twin(&self, cell: &Cell, variant: Variant) -> bool {
        self.why_not_run(cell).is_none() && has_twin(variant)
    }

    fn sizing(&self, cell: &Cell) -> Sizing {
        Native.sizing(cell)
    }
}

fn api_level(cell: &Cell) -> u32 {
    reader::level_of(&cell.settings).unwrap_or(NEWEST_LEVEL)
}
