//! Machine code in ELF files: the platform `native`. It runs under qemu-user, or on the device's `runner`.

mod conventions;
mod counter;
pub mod cpu;
mod driver;
mod emulator;
mod flags;
mod float_abi;
mod incidents;
mod inspections;
pub mod instruments;
pub mod ledger;
pub mod preloaded;
mod read_back;
mod runner;
mod sigill;
mod stepped;
mod toolchain;

use std::sync::Arc;

pub use cpu::find_nearest_qemu;
pub use emulator::{WATCHED_LIMITS, escaped, illegal_instruction, observation, qemu_gap, qemu_holds, watched_command};
pub use inspections::of_segments;
pub use toolchain::{ForPhones, c_compiler};

use super::emulator::Emulator;
use super::flags::Format;
use super::toolchain::cargo::RustBuild;
use super::toolchain::{Context, Sdk};
use super::{Detail, Inspection, Platform, Product, Sizing, StackSight, android, inspection};
use crate::binary::unwind::Tables;
use crate::engine::{Digest, File, Files, Graph};
use crate::host::{Finder, Sysroot};
use crate::manifest::Manifest;
use crate::model::{
    Arch, Cell, Findings, Key, Kind, Limit, Patterns, PlatformSpec, Settings, ToolchainSpec, Value, Variant,
};

static SPEC: PlatformSpec = PlatformSpec {
    name: "native",
    toolchain: "native",
    kinds: &[Kind::Program, Kind::Library, Kind::Shared],
    nodes: &["tests", "budget instructions", "env", "post", "includes", "link-flags"],
    links: &[],
    loads: &[],
    patterns: Patterns::Nowhere,
    needs_arch: true,
    os: None,
    has_linear_memory: false,
    builds_limits_in: false,
};

const RUN_FAILURES: &str = include_str!("run-failures.kdl");

/// What code is compiled for.
#[derive(Clone, Copy)]
struct System<'a> {
    arch: Arch,
    os: Os<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Os<'a> {
    /// With glibc, as qemu runs it.
    Linux,
    /// The same, with floats in the core registers of armv7, as phones have them.
    SoftFloatLinux,
    /// Whatever the device's `triple` names.
    Other(&'a str),
}

impl<'a> System<'a> {
    /// That of the cell's bytes. A device with no `arch` never gets this far.
    fn of(cell: &'a Cell) -> Self {
        let Cell { settings, abi_obstacle, .. } = cell.maker();
        let os = match settings.triple() {
            Some(triple) => Os::Other(triple),
            None if float_abi::is_soft_on(settings) && abi_obstacle.is_none() => Os::SoftFloatLinux,
            None => Os::Linux,
        };
        Self { arch: settings.arch().expect("the device has an arch"), os }
    }

    fn triple(&self) -> &str {
        match self.os {
            Os::Linux => self.arch.triple(),
            Os::SoftFloatLinux => float_abi::TRIPLE,
            Os::Other(triple) => triple,
        }
    }

    fn is_emulated(self) -> bool {
        !matches!(self.os, Os::Other(_))
    }

    /// Whether the layer for Android can run it.
    fn is_android(self) -> bool {
        self.arch != Arch::X86_64 && matches!(self.os, Os::Other(triple) if triple.contains("android"))
    }

    fn runs_under_qemu(self) -> bool {
        self.is_emulated() || self.is_android()
    }
}

/// What a program or a shared library needs to be run.
pub struct Runnable {
    /// The library that is loaded before a program.
    watcher: Option<File>,
    /// There is none for a `triple`.
    sysroot: Option<Sysroot>,
    /// The cross compiler's, which the emulator's system may lack.
    pub cxx_runtime: Option<File>,
}

impl Detail for Runnable {
    fn unpublished(&self) -> Vec<&File> {
        self.watcher.iter().collect()
    }
}

pub struct Native;

impl Platform for Native {
    fn spec(&self) -> &'static PlatformSpec {
        &SPEC
    }

    fn toolchain(&self) -> &'static ToolchainSpec {
        &toolchain::SPEC
    }

    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings> {
        Ok(Box::new(toolchain::find(context, finder)?))
    }

    fn has_two_abis(&self, cell: &Cell) -> bool {
        float_abi::is_soft_on(&cell.settings)
    }

    fn abi_obstacle(&self, relative: &Cell, manifest: &Manifest, files: &Files) -> Option<String> {
        float_abi::obstacle(relative, manifest, files)
    }

    /// The watcher is compiled for the program, and the compiler's system libraries run it.
    fn adopts_with_sdk(&self, cell: &Cell) -> bool {
        cell.kind == Kind::Program && System::of(cell).is_emulated()
    }

    fn adopt(&self, cell: &Cell, mut product: Product, graph: &mut Graph) -> Product {
        let is_arm = System::of(cell).arch != Arch::X86_64;
        if is_arm
            && cell.kind == Kind::Library
            && cell.settings.flag(Key::Annotate)
            && let Some(tables) = Tables::required(&cell.settings)
        {
            product.main = tables.plan_annotation(&product.main, graph);
        }
        product.compiled.objects = inspections::code_files(&product);
        product
    }

    fn rust(&self) -> Option<fn(&Cell) -> RustBuild> {
        Some(flags::rust_build)
    }

    fn build_failures(&self) -> &'static str {
        include_str!("build-failures.kdl")
    }

    fn formats(&self) -> &'static [Format] {
        &[Format { name: "cc", has_lines: false, write: flags::cc_flags }]
    }

    fn read_back(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
        let is_program = cell.kind == Kind::Program;
        if !is_program && cell.toolchain.compiles() {
            return None;
        }
        let reader = read_back::Linkage { arch: System::of(cell).arch, is_program };
        Some(inspection::read_back(reader, &product.main, vec![product.main.clone()], graph))
    }

    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        let mut all = inspections::of_product(cell, product);
        if cell.kind == Kind::Program && System::of(cell).is_android() {
            all.push(android::of_own_build(cell, product));
        }
        all
    }

    fn limits(&self, cell: &Cell) -> Vec<Limit> {
        let mut limits = process_limits(&cell.settings);
        if Tables::required(&cell.settings).is_some() {
            limits.push(Limit::Unwind);
        }
        limits
    }

    fn why_not_run(&self, cell: &Cell) -> Option<&'static str> {
        if System::of(cell).runs_under_qemu() || cell.settings.get(Key::Runner).is_some() {
            return None;
        }
        Some("it is built for a `triple`, and the device has no `runner`")
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        let cell = context.cell;
        let wraps_module =
            context.deps.iter().any(|dep| dep.cell.variant.is_wrapped && dep.cell.platform.has_linear_memory);
        // A twin needs the watcher, wherever qemu can run it.
        let is_for_runner = !cell.variant.is_twin || !System::of(cell).runs_under_qemu();

        if is_for_runner && let Some(Value::Command(words)) = cell.settings.get(Key::Runner) {
            runner::find(words, wraps_module, cell, finder)
        } else if System::of(cell).is_android() {
            android::find_emulator(context, finder)
        } else if cell.variant.is_stepped {
            stepped::find(cell, finder)
        } else {
            let qemu = cpu::find_qemu(cell, finder)?;
            // A profiler takes the watcher's place, and gives the program qemu's own answers about the CPU.
            let traps = if cell.variant.profile.is_some() { None } else { cpu::traps(cell, Some(qemu.model)) };
            let counter = if cell.counts_instructions() { Some(counter::find(&qemu, finder)?) } else { None };
            Ok(Arc::new(emulator::Watching { qemu, traps, counter, wraps_module }))
        }
    }

    fn environment(&self) -> Option<Digest> {
        Some(runner::chosen_device())
    }

    fn run_failures(&self) -> &'static str {
        RUN_FAILURES
    }

    fn has_twin(&self, cell: &Cell, variant: Variant) -> bool {
        if cell.obstacle().is_some() {
            // The build says why it is skipped.
            return !variant.is_stepped;
        }
        let system = System::of(cell);
        if system.is_android() {
            return android::has_twin(variant);
        }
        if variant.is_stepped && system.arch == Arch::X86_64 {
            return false;
        }
        if variant.is_traced() && (!cell.toolchain.may_be_c || cell.recipe.is_prebuilt()) {
            return false;
        }
        system.is_emulated()
    }

    fn sizing(&self, cell: &Cell) -> Sizing {
        // The stack of a program that a plugin builds into this one is not seen.
        let wraps_another = cell.toolchain.plugin.is_some() && !cell.recipe.deps.is_empty();
        Sizing {
            least_cap: 0,
            stack: if wraps_another { StackSight::Partial } else { StackSight::Whole },
            has_pools: false,
        }
    }
}

/// The limits that apply to any process on a device.
pub fn process_limits(settings: &Settings) -> Vec<Limit> {
    let mut limits = vec![Limit::Heap, Limit::Stack, Limit::Cpu, Limit::PageSize, Limit::Os];
    if settings.flag(Key::AotOnly) {
        limits.push(Limit::AotOnly);
    }
    limits
}
