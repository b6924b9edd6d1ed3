//! Modules with no script around them: the platforms `wasi`, and `wasm` for those that need no system at all.

mod clang;

use std::sync::Arc;

use super::emulator::Emulator;
use super::flags::{Flags, Format};
use super::toolchain::cargo::RustBuild;
use super::toolchain::{Context, Sdk};
use super::wasm::{self, Abi, WasmEmulator};
use super::{Inspection, Platform, Product, Sizing, StackSight};
use crate::engine::{Action, File, Graph};
use crate::host::Finder;
use crate::model::{
    Cell, Finding, Findings, Key, Kind, Limit, Limits, Patterns, PlatformSpec, Settings, ToolchainSpec, Variant,
};

const WASI_SPEC: PlatformSpec = PlatformSpec {
    name: "wasi",
    toolchain: "wasi",
    kinds: &[Kind::Program, Kind::Library],
    nodes: &["tests", "budget instructions", "env", "driver", "post", "includes", "link-flags"],
    links: &["wasm"],
    loads: &[],
    patterns: Patterns::Nowhere,
    needs_arch: false,
    os: None,
    has_linear_memory: true,
    builds_limits_in: true,
};

pub const WASI: Standalone =
    Standalone { spec: &WASI_SPEC, abi: Abi::Wasi, rust: |cell| rust_build(cell, &["wasm32-wasip1", "wasm32-wasi"]) };

pub const BARE: Standalone = Standalone {
    spec: &PlatformSpec {
        name: "wasm",
        nodes: &["budget instructions", "env", "driver", "post", "includes", "link-flags"],
        ..WASI_SPEC
    },
    abi: Abi::Bare,
    rust: |cell| rust_build(cell, &["wasm32-unknown-unknown"]),
};

pub struct Standalone {
    spec: &'static PlatformSpec,
    abi: Abi,
    rust: fn(&Cell) -> RustBuild,
}

impl Platform for Standalone {
    fn spec(&self) -> &'static PlatformSpec {
        self.spec
    }

    fn toolchain(&self) -> &'static ToolchainSpec {
        &clang::SPEC
    }

    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings> {
        Ok(Box::new(clang::find(self.abi == Abi::Wasi, context, finder)?))
    }

    fn rust(&self) -> Option<fn(&Cell) -> RustBuild> {
        Some(self.rust)
    }

    fn build_failures(&self) -> &'static str {
        include_str!("build-failures.kdl")
    }

    fn formats(&self) -> &'static [Format] {
        &[Format { name: "cc", has_lines: false, write: clang_flags }]
    }

    fn read_back(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
        self.abi.read_back(cell, product, graph)
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        self.abi.inspections(cell, product)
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
        self.abi.limits(cell)
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        WasmEmulator::find(self.abi, context.cell, finder)
    }

    fn run_failures(&self) -> &'static str {
        wasm::RUN_FAILURES
    }

    fn has_twin(&self, cell: &Cell, variant: Variant) -> bool {
        // The ledger and the hooks are written against WASI's C library.
        variant.is_sampled() || (!variant.is_stepped && self.abi == Abi::Wasi && wasm::can_instrument(cell))
    }

    fn sizing(&self, _cell: &Cell) -> Sizing {
        Sizing { least_cap: 0, stack: StackSight::Whole, has_pools: false }
    }
}

fn rust_build(cell: &Cell, targets: &[&str]) -> RustBuild {
    RustBuild {
        targets: targets.iter().map(|&name| name.into()).collect(),
        needs_sdk: false,
        module_extension: Some("wasm"),
        // Rust's allocator never uses memory that it has not grown itself, so the memory starts small.
        linker_flags: clang::linker_flags(cell.limits(), None),
        rustc_flags: Vec::new(),
        system_libraries: &[],
    }
}

fn clang_flags(settings: &Settings, _kind: Kind) -> Result<Flags, Findings> {
    let items = vec![clang::device_flags(Limits::of(settings), false)];
    Ok(Flags { items, carried: vec![Key::HeapInitial, Key::HeapMax, Key::HeapGrowth, Key::Stack] })
}
