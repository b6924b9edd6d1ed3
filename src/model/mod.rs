//! The vocabulary that every later stage shares: settings with their origins, cells and findings.

mod aot;
mod browser;
mod cell;
mod cpu;
mod failure;
mod finding;
mod key;
mod ledger;
mod place;
mod product;
mod report;
mod settings;
mod step;
pub mod units;
mod usage;
mod variant;
mod words;

pub use aot::{JitCause, LEAST_MONO_HEAP, POOLS, Pool, PoolUse, managed_name};
pub use browser::{Browser, Version, WasmEngine, wasm_features};
pub use cell::{
    Allow, Cell, Device, Kind, Platform, Preload, Recipe, Reference, Run, ToolChoices, ToolchainSpec, Until,
};
pub use cpu::{Arch, Cpu};
pub use failure::Failures;
pub use finding::{Code, Finding, Severity};
pub use key::{Key, Unwind, Value};
pub use ledger::{History, Site};
pub use place::{CATALOGUE, Located, Place};
pub use product::{Assembly, HeaderFolder, Materials, Product, Sysroot, links_statically};
pub use report::{Activity, CellReport, Counts, Report, Span, Status, StepReport};
pub use settings::{Layer, Origin, Settings};
pub use step::{Input, Pattern, Placeholder, Step, Template};
pub use usage::{Fit, MemoryMap, Parts, Proposal, Stepped, Usage};
pub use variant::Variant;
pub use words::{Named, Problem, listing, nearest, unknown};

/// Reads one of the tables under `toolchains/`.
pub fn table<T: serde::de::DeserializeOwned>(text: &str) -> T {
    kdl::de::from_str(text).expect("the built-in tables are valid")
}
