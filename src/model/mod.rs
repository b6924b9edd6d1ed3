//! The vocabulary that every later stage shares: settings with their origins, cells and findings.

mod aot;
mod browser;
mod built_in;
mod cell;
mod cpu;
mod failure;
mod finding;
mod key;
mod ledger;
mod place;
mod product;
mod recipe;
mod report;
mod settings;
mod step;
mod template;
mod toolchain;
pub mod units;
mod usage;
mod variant;
mod words;

pub use aot::{JitCause, LEAST_MONO_HEAP, POOLS, Pool, PoolUse, managed_name};
pub use browser::{Browser, Version, WasmEngine, wasm_features};
pub use built_in::{regex, table};
pub use cell::{Cell, Device, Kind};
pub use cpu::{Arch, Cpu};
pub use failure::{Failure, Failures, Sighting};
pub use finding::{Advice, Code, Finding, Severity, excerpt, mistake};
pub use key::{Key, Unwind, Value};
pub use ledger::{History, Site};
pub use place::{CATALOGUE, Located, Place};
pub use product::{Assembly, HeaderFolder, Materials, Product, Sysroot, is_module, is_shared};
pub use recipe::{Allow, Budget, Package, PluginNode, Post, Preload, Recipe, Reference, Run, Until, Words};
pub use report::{Activity, CellReport, Counts, Figures, Logged, Report, Span, Status, StepReport};
pub use settings::{Layer, Origin, Settings};
pub use step::{Input, Pattern, Step};
pub use template::{Placeholder, Template, for_shell};
pub use toolchain::{Platform, ToolChoices, ToolchainSpec};
pub use usage::{Fit, MemoryMap, Parts, Proposal, Stepped, Usage};
pub use variant::{Limits, ProfileMode, Variant, wasm_size};
pub use words::{Named, Problem, listing, nearest, unknown};

pub fn extend_unique<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
