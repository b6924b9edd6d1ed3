//! The vocabulary that every later stage shares: settings with their origins, cells and findings.

mod aot;
mod browser;
mod built_in;
mod cell;
mod compat;
mod conflicts;
mod cpu;
mod error;
mod failure;
mod finding;
mod key;
mod layer;
mod ledger;
mod limit;
mod os;
mod place;
mod platform;
mod play;
mod recipe;
mod report;
mod runtime;
mod settings;
mod step;
mod suite;
mod template;
mod toolchain;
pub mod units;
mod usage;
mod value;
mod variant;
mod words;

pub use aot::{INTERPRETER_POOLS, LEAST_MONO_HEAP, POOLS, Pool, PoolUse, managed_name};
pub use browser::{Browser, SAFARIS_STACK, Version, WasmEngine, wasm_features};
pub use built_in::{regex, table};
pub use cell::{Cell, Device, Kind};
pub use compat::Support;
pub use cpu::{Arch, Cpu, CpuFeatures, FeatureChange, all_cpu_features};
pub use error::{Findings, mistake};
pub use failure::{Failure, Failures, Sighting};
pub use finding::{Advice, Code, Finding, Severity, excerpt, fold_groups};
pub use key::{Clause, Key, Setting};
pub use layer::{Layer, Origin};
pub use ledger::{History, Site};
pub use limit::{Gap, Limit};
pub use os::{Abi, Os, OsName};
pub use place::{CATALOGUE, Located, Place};
pub use platform::{Patterns, PlatformSpec};
pub use play::{Keystroke, Move, Point, Screen};
pub use recipe::{
    Allow, Budget, CsharpProject, DEFAULT_RUN, Package, PluginNode, Post, Preload, Recipe, Reference, Run, RunFiles,
    SourceFlags, Until, Words,
};
pub use report::{
    Activity, CellReport, Counts, Figure, Figures, Logged, Report, RunReport, RunStatus, Screenshot, Span, Status,
    StepReport,
};
pub use runtime::{AotRules, JitCause, Runtime};
pub use settings::Settings;
pub use step::{Input, Pattern, Step};
pub use suite::{Framework, TestRules, Tests};
pub use template::{Placeholder, Template, for_shell};
pub use toolchain::{ToolChoices, ToolchainSpec};
pub use usage::{Fit, Instructions, MemoryMap, Parts, Proposal, Stepped, Usage};
pub use value::{Unwind, Value};
pub use variant::{Limits, ProfileMode, Variant, wasm_size};
pub use words::{Named, listing, nearest, unknown};

pub fn extend_unique<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
