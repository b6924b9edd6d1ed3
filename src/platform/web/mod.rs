//! Programs for a browser: the platform `emscripten` here, and `web` in `site`.

mod data_count;
mod emscripten;
mod lower;
mod reader;
mod site;

use std::sync::Arc;

pub use emscripten::device_flags;
pub use reader::WebFiles;
pub use site::Site;

use self::emscripten::Accepted;
use super::emulator::Emulator;
use super::flags::{Flags, Format, HEAP};
use super::toolchain::{Context, Sdk};
use super::wasm::{self, Abi, WasmEmulator};
use super::{Inspection, Platform, Product, Sizing, StackSight};
use crate::engine::{Action, File, Graph};
use crate::host::Finder;
use crate::model::{
    Cell, Finding, Findings, Key, Kind, Limit, Limits, Patterns, PlatformSpec, Settings, ToolchainSpec, Variant,
};

static SPEC: PlatformSpec = PlatformSpec {
    name: "emscripten",
    toolchain: "emscripten",
    kinds: &[Kind::Program, Kind::Library],
    nodes: &[
        "tests",
        "budget instructions",
        "env",
        "play",
        "budget download",
        "driver",
        "until frames",
        "post",
        "includes",
        "link-flags",
    ],
    links: &["wasm"],
    loads: &[],
    patterns: Patterns::Nowhere,
    needs_arch: false,
    os: None,
    has_linear_memory: true,
    builds_limits_in: true,
};

pub struct Emscripten;

impl Platform for Emscripten {
    fn spec(&self) -> &'static PlatformSpec {
        &SPEC
    }

    fn toolchain(&self) -> &'static ToolchainSpec {
        &emscripten::SPEC
    }

    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings> {
        Ok(Box::new(emscripten::find(context.cell, finder)?))
    }

    fn build_failures(&self) -> &'static str {
        include_str!("build-failures.kdl")
    }

    fn formats(&self) -> &'static [Format] {
        &[Format { name: "emcc", has_lines: false, write: emcc_flags }]
    }

    fn read_back(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
        Abi::Emscripten.read_back(cell, product, graph)
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        Abi::Emscripten.inspections(cell, product)
    }

    fn name_culprits(
        &self,
        findings: &[Finding],
        cell: &Cell,
        shipped: &Product,
        twin: &mut dyn FnMut(Variant) -> Option<Product>,
    ) -> Option<Action> {
        wasm::name_culprits(findings, cell, shipped, twin)
    }

    fn limits(&self, cell: &Cell) -> Vec<Limit> {
        Abi::Emscripten.limits(cell)
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        WasmEmulator::find(Abi::Emscripten, context.cell, finder)
    }

    fn run_failures(&self) -> &'static str {
        wasm::RUN_FAILURES
    }

    fn resident_files<'a>(&self, product: &'a Product) -> Vec<&'a File> {
        product.files().filter(|file| file.name.extension() == "data").collect()
    }

    fn has_twin(&self, cell: &Cell, variant: Variant) -> bool {
        variant.is_sampled() || (!variant.is_stepped && wasm::can_instrument(cell))
    }

    fn sizing(&self, cell: &Cell) -> Sizing {
        // Only the main thread's stack is seen, and `main` may be run on another with a stack of the same size.
        let stack = if cell.recipe.uses_threads() { StackSight::Partial } else { StackSight::Whole };
        Sizing { least_cap: 0, stack, has_pools: false }
    }
}

fn emcc_flags(settings: &Settings, _kind: Kind) -> Result<Flags, Findings> {
    let items = device_flags(settings, Limits::of(settings), settings.wasm_features().is_some(), &Accepted::default());
    Ok(Flags { items, carried: [&HEAP[..], &[Key::Stack, Key::Browser]].concat() })
}
