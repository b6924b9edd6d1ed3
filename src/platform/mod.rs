//! What outputs run on. A platform is one folder here, and one line in `ALL`.
//!
//! The layers above know no platform by name: they ask a cell's `Platform` and its `PlatformSpec`. `toolchain` and
//! `emulator` hold what all platforms share, `wasm` what those that run modules do, and `page` what those that run
//! in a browser do.

mod android;
mod dotnet;
pub mod emulator;
pub mod flags;
mod inspection;
mod ios;
mod native;
mod page;
mod product;
pub mod shipped;
pub mod suite;
pub mod toolchain;
mod wasi;
mod wasm;
mod web;

use std::sync::Arc;

pub use android::install as install_for_android;
pub use inspection::Inspection;
pub use page::{late_api, run_page};
pub use product::{Compiled, Detail, HeaderFolder, Materials, Product, each_once, is_module, is_shared};
pub use wasm::{interpret, start_module};

use self::emulator::Emulator;
use self::flags::Format;
use self::toolchain::cargo::RustBuild;
use self::toolchain::{Context, Sdk};
use crate::engine::{Action, Digest, File, Files, Graph};
use crate::host::Finder;
use crate::manifest::Manifest;
use crate::model::{Cell, Finding, Findings, Limit, PlatformSpec, ToolchainSpec, Variant};

/// Where two platforms know a log's words or a format, the earlier one is asked.
pub const ALL: &[&dyn Platform] =
    &[&dotnet::Mono, &web::Emscripten, &web::Site, &native::Native, &android::Android, &wasi::WASI, &wasi::BARE];

/// What reads files that were built elsewhere. Where two would take a file, the earlier one does.
pub const READERS: &[&dyn shipped::Reader] =
    &[&android::AndroidFiles, &ios::AppleFiles, &shipped::elf::LinuxFiles, &dotnet::AssemblyFiles, &web::WebFiles];

/// What systems print that nothing here runs. Only `diagnose` reads these, before the platforms' own tables.
pub const LOG_TABLES: &[&str] = &[
    include_str!("android/run-failures.kdl"),
    include_str!("ios/run-failures.kdl"),
    include_str!("page/run-failures.kdl"),
];

pub fn of(cell: &Cell) -> &'static dyn Platform {
    named(cell.platform)
}

pub fn named(spec: &PlatformSpec) -> &'static dyn Platform {
    *ALL.iter().find(|platform| platform.spec().name == spec.name).expect("every spec is that of a platform")
}

/// Stands for all in the environment that decides where runs go.
pub fn environment() -> Vec<Digest> {
    ALL.iter().filter_map(|platform| platform.environment()).collect()
}

pub trait Platform: Sync {
    fn spec(&self) -> &'static PlatformSpec;

    // Building.

    /// The one that `PlatformSpec::toolchain` names.
    fn toolchain(&self) -> &'static ToolchainSpec;

    /// One more that builds for this platform alone.
    fn second_toolchain(&self) -> Option<(&'static ToolchainSpec, toolchain::Find)> {
        None
    }

    /// Finds that toolchain's programs for one cell.
    fn find_sdk(&self, context: &Context, finder: &mut Finder) -> Result<Box<dyn Sdk>, Findings>;

    /// Whether the device's ABI differs from that of the emulator's system, and the SDK can build for both.
    fn has_two_abis(&self, _cell: &Cell) -> bool {
        false
    }

    /// Why nothing that is linked with a target, which may be another platform's, can have the device's ABI.
    fn abi_obstacle(&self, _relative: &Cell, _manifest: &Manifest, _files: &Files) -> Option<String> {
        None
    }

    /// Whether a build that someone else runs gets the SDK's compilers and the device's flags.
    fn lends_compilers(&self, _cell: &Cell) -> bool {
        true
    }

    /// The variables of this process that such a build gets, to find the platform's kits.
    fn build_variables(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Whether files that someone else has built need the SDK before they can run.
    fn adopts_with_sdk(&self, _cell: &Cell) -> bool {
        false
    }

    /// Does to such files what needs no SDK.
    fn adopt(&self, _cell: &Cell, product: Product, _graph: &mut Graph) -> Product {
        product
    }

    /// Gives what Cargo has to be told of a cell, if Rust has a target for the platform.
    fn rust(&self) -> Option<fn(&Cell) -> RustBuild> {
        None
    }

    /// The table of what its compilers and linkers print when a setting stops them.
    fn build_failures(&self) -> &'static str;

    /// What the output of an action that succeeded gives cause to warn of.
    fn build_warnings(&self, _output: &str) -> Vec<Finding> {
        Vec::new()
    }

    /// For `handheld flags`. The first is the usual one.
    fn formats(&self) -> &'static [Format];

    // Inspecting.

    /// Plans `Product::read_back`.
    fn read_back(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File>;

    /// Each with the files that it reads. One with no files is left out.
    fn inspections(&self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)>;

    /// Plans an inspection that names the functions behind another's `findings`. `twin` plans other bytes for that.
    fn name_culprits(
        &self,
        _findings: &[Finding],
        _cell: &Cell,
        _shipped: &Product,
        _twin: &mut dyn FnMut(Variant) -> Option<Product>,
    ) -> Option<Action> {
        None
    }

    // Running.

    /// Those of the device's limits that apply to a program, whether anything here holds them or not.
    fn limits(&self, cell: &Cell) -> Vec<Limit>;

    /// Why no emulator can run a program.
    fn why_not_run(&self, _cell: &Cell) -> Option<&'static str> {
        None
    }

    fn find_emulator(&self, context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings>;

    /// See `platform::environment`.
    fn environment(&self) -> Option<Digest> {
        None
    }

    /// The table of what its programs print as they die.
    fn run_failures(&self) -> &'static str;

    /// The published files that stay in memory beside the program's own, and so count against `memory-limit`.
    fn resident_files<'a>(&self, _product: &'a Product) -> Vec<&'a File> {
        Vec::new()
    }

    // Measuring.

    /// Whether a program can have this twin: one with a ledger, a profiler or a debugger.
    fn has_twin(&self, cell: &Cell, variant: Variant) -> bool;

    fn sizing(&self, cell: &Cell) -> Sizing;
}

/// What `fit` has to know of a program's memory.
pub struct Sizing {
    /// The runtime raises a lower cap to this.
    pub least_cap: u64,
    pub stack: StackSight,
    /// Whether it runs with pools of trampolines.
    pub has_pools: bool,
}

/// How much of a program's use of the stack its watcher sees.
#[derive(Clone, Copy, PartialEq)]
pub enum StackSight {
    Whole,
    Partial,
    Nothing,
}
