//! A product and a device to a run, and the run's ending to findings.
//! An emulator is one module here, and a line in `find`.

mod mono;
mod native;
mod preloaded;
mod verdict;
mod wasm;

use std::sync::Arc;
use std::time::Duration;

pub use verdict::{judge, printed};
pub use wasm::interpret;

use crate::engine::{Action, ActionId, Command, Ending, File, Graph, Outcome};
use crate::host::Finder;
use crate::model::{Cell, Code, Finding, Key, Platform, Product, Run, Site, Usage, Variant};

const TIMEOUT: Duration = Duration::from_secs(2 * 60);
const TIMEOUT_UNDER_QEMU: Duration = Duration::from_secs(5 * 60);

/// An emulator whose programs for one cell have been found.
pub trait Emulator: Send + Sync {
    /// With its version and CPU, for the report.
    fn name(&self) -> &str;

    fn default_timeout(&self) -> Duration;

    /// A warning for each of the cell's limits that no run here holds.
    fn unenforced(&self, cell: &Cell) -> Vec<Finding>;

    /// The command, and all the files that it needs. `files` are those that the run gives the program.
    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>);

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation;

    /// What a run of the `Leaks` variant still held. `read` gives the contents of one of the product's files.
    fn sites(&self, _outcome: &Outcome, _product: &Product, _read: &dyn Fn(&File) -> Option<Vec<u8>>) -> Vec<Site> {
        Vec::new()
    }

    /// The part of what a failed run printed that is worth showing.
    fn worth_quoting(&self, printed: String) -> String {
        printed
    }

    /// Plans an inspection that says more about a finding. It can reword that finding, but never remove it.
    fn explain(&self, _finding: &Finding, _product: &Product, _run: &Action, _graph: &mut Graph) -> Option<ActionId> {
        None
    }
}

/// What an emulator and its watcher saw of one run.
pub struct Observation {
    /// The program's own, where the emulator's is another.
    pub ending: Ending,
    /// Whether `until` was reached.
    pub stopped: bool,
    /// The limits that the run broke, and other reasons not to believe its exit code. The root cause comes first.
    pub causes: Vec<Finding>,
    pub usage: Usage,
    /// Whether a watcher was started, and saw nothing of the program. No `allow` makes up for that.
    pub is_blind: bool,
    /// Limits that the run may have broken unseen, or broke by more than was seen. A twin can tell.
    pub doubts: Doubts,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Doubts {
    pub stack: bool,
    pub heap: bool,
}

impl Observation {
    fn of(outcome: &Outcome) -> Self {
        let (causes, usage, doubts) = Default::default();
        Self { ending: outcome.ending.clone(), stopped: false, is_blind: false, causes, usage, doubts }
    }

    /// A run that its watcher said nothing of cannot pass.
    fn unwatched(outcome: &Outcome, fix: &str) -> Self {
        let message = format!("the emulator {}, and the watcher gave no report", outcome.ending);
        let cause =
            (outcome.ending != Ending::TimedOut).then(|| Finding::error(Code::UnexpectedExit, message).fix(fix));
        Self { causes: cause.into_iter().collect(), is_blind: true, ..Self::of(outcome) }
    }
}

/// Why no emulator can run a program.
pub fn why_none(cell: &Cell) -> Option<&'static str> {
    let is_foreign = cell.platform == Platform::Native && cell.maker().settings.triple().is_some();
    (is_foreign && cell.settings.get(Key::Runner).is_none())
        .then_some("it is built for a `triple`, and the device has no `runner`")
}

/// Nothing, if a tool is missing; `finder` then says which.
pub fn find(cell: &Cell, finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    match cell.platform {
        Platform::Emscripten | Platform::Wasi | Platform::Wasm => wasm::find(cell, finder),
        Platform::Native => native::find(cell, finder),
        Platform::Mono => mono::find(cell, finder),
    }
}

/// Runs the very files that are published.
pub fn action(emulator: &dyn Emulator, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> Action {
    let (mut command, inputs) = emulator.command(product, cell, run, files);
    command.timeout = Some(timeout(emulator, cell, run));
    let name = run.name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
    let label = format!("run {}{name}{}", cell.name(), cell.variant.purpose());
    Action { estimate: Duration::from_secs(1), ..Action::new(label, inputs, &[], command.into()) }
}

fn timeout(emulator: &dyn Emulator, cell: &Cell, run: &Run) -> Duration {
    // A call stack for each allocation takes that much longer, and a debugger keeps the time itself.
    let slowness = if matches!(cell.variant, Variant::Leaks | Variant::Stepped) { 10 } else { 1 };
    run.timeout.as_ref().map_or(emulator.default_timeout(), |timeout| timeout.value) * slowness
}

fn not_enforced(key: Key, message: &str) -> Finding {
    Finding::warning(Code::NotEnforced, message).setting(key).fix("check this limit on a real device")
}

/// The errors of a run that was cut short by a limit.
fn broken_limits(usage: &Usage, cell: &Cell) -> Vec<Finding> {
    let limits = cell.limits();
    let overflowed = usage.overflowed || usage.stack.is_some_and(|peak| peak > limits.stack);
    let stack = overflowed.then(|| usage.over_stack(cell)).flatten();
    usage.asked.and_then(|_| usage.over_cap(cell)).into_iter().chain(stack).collect()
}
