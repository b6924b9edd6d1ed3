//! A product and a device to a run, and the run's ending to findings. The emulators are in the platforms' folders.

mod backtrace;
mod judge;
mod test_rules;

use std::time::Duration;

pub use backtrace::Backtrace;
pub use judge::{judge, printed};
pub use test_rules::was_skipped;

use super::Product;
use crate::binary::wasm::Names;
use crate::engine::{Action, ActionId, Caching, Command, Ending, File, FilePath, Graph, Outcome, Pool};
use crate::model::{Arch, Cell, Code, Finding, Findings, Gap, Instructions, Key, Limit, Run, Screenshot, Site, Usage};

pub(super) const TIMEOUT: Duration = Duration::from_secs(2 * 60);
pub(super) const TIMEOUT_UNDER_QEMU: Duration = Duration::from_secs(5 * 60);
/// An interpreter takes some fifteen times as long as a JIT.
pub(super) const TIMEOUT_WITHOUT_JIT: Duration = Duration::from_secs(15 * 60);

/// Gives the contents of one of a product's files.
pub type Read<'a> = &'a dyn Fn(&File) -> anyhow::Result<Vec<u8>>;

/// An emulator whose programs for one cell have been found.
pub trait Emulator: Send + Sync {
    /// With its version and CPU, for the report.
    fn name(&self) -> &str;

    fn default_timeout(&self) -> Duration;

    /// The limits that it sets out to hold. One counts as held unless a finding's `Gap` takes that back.
    fn holds(&self, cell: &Cell) -> Vec<Limit>;

    /// A warning for each thing that no run of this cell here can see.
    fn gaps(&self, cell: &Cell) -> Vec<Finding>;

    fn caching(&self) -> Caching {
        Caching::Shared
    }

    /// For an emulator that takes one run at a time.
    fn pool(&self) -> Option<Pool> {
        None
    }

    /// For one that ends a run at its time limit by itself: how much longer it may take to start, and to look at it.
    fn grace(&self) -> Duration {
        Duration::ZERO
    }

    /// The files that a run writes for its pictures. It leaves those empty that it does not take.
    fn pictures(&self, _run: &Run) -> Vec<FilePath> {
        Vec::new()
    }

    /// Plans `Product::prepared`.
    fn prepare(&self, _cell: &Cell, _product: &Product, _graph: &mut Graph) -> Vec<File> {
        Vec::new()
    }

    /// The command, and all the files that it needs. `files` are those that the run gives the program.
    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>);

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation;

    /// What a run with a ledger still held.
    fn sites(&self, _outcome: &Outcome, _product: &Product, _read: Read) -> Vec<Site> {
        Vec::new()
    }

    /// Names the functions of a count, if `observe` could only number them.
    fn name_functions(&self, _counted: &mut Instructions, _product: &Product, _read: Read) {}

    /// How to listen to the profiler in a twin that has one, or why it cannot be loaded.
    fn profiling(&self, cell: &Cell, _product: &Product, _read: Read) -> Result<Profiling, Findings> {
        Ok(Profiling { arch: cell.settings.arch(), ..Profiling::default() })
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

#[derive(Default)]
pub struct Profiling {
    /// That of the addresses which the profiler sends, if it sends any.
    pub arch: Option<Arch>,
    /// Those of a module's functions, for a profiler that sends their numbers.
    pub names: Option<Names>,
    /// Whether the profiler has no clock of its own.
    pub needs_ticks: bool,
    /// Whether the watcher is there too, and stops the program at `until`.
    pub stops_at_until: bool,
}

/// What an emulator and its watcher saw of one run.
pub struct Observation {
    /// The program's own, where the emulator's is another.
    pub ending: Ending,
    /// Whether it died of a trap, where that shows only as an exit code.
    pub has_trapped: bool,
    /// Whether `until` was reached.
    pub stopped: bool,
    /// The limits that the run broke, and other reasons not to believe its exit code. The root cause comes first.
    pub causes: Vec<Finding>,
    /// A warning, if it met a limit of the emulator's own. Then its ending says nothing of the program.
    pub not_run: Option<Finding>,
    pub usage: Usage,
    /// Where it crashed.
    pub backtrace: Backtrace,
    /// Whether a watcher was started, and saw nothing of the program. No `allow` makes up for that.
    pub is_blind: bool,
    /// Whether it was ended before its `play` or its page was, by a crash or a limit. Nor does any make up for this.
    pub was_cut_short: bool,
    /// Limits that the run may have broken unseen, or broke by more than was seen. A twin can tell.
    pub doubts: Doubts,
    /// Those that it took, by their names among `Emulator::pictures`.
    pub screenshots: Vec<Screenshot>,
    /// Whether a bare engine was given a program that needs a page, so that a browser has to run it instead.
    pub reached_for_page: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Doubts {
    pub stack: bool,
    pub heap: bool,
}

impl Observation {
    pub(super) fn of(outcome: &Outcome) -> Self {
        Self {
            ending: outcome.ending.clone(),
            has_trapped: false,
            stopped: false,
            causes: Vec::new(),
            not_run: None,
            usage: Usage::default(),
            backtrace: Backtrace::default(),
            is_blind: false,
            was_cut_short: false,
            doubts: Doubts::default(),
            screenshots: Vec::new(),
            reached_for_page: false,
        }
    }

    /// A run that its watcher said nothing of cannot pass.
    pub(super) fn unwatched(outcome: &Outcome, fix: &str) -> Self {
        let mut seen = Self { is_blind: true, ..Self::of(outcome) };
        if outcome.ending != Ending::TimedOut {
            let message = format!("the emulator {}, and the watcher gave no report", outcome.ending);
            seen.causes.push(Finding::error(Code::UnexpectedExit, message).fix(fix));
        }
        seen
    }
}

/// Runs the very files that are published.
pub fn action(emulator: &dyn Emulator, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> Action {
    let (mut command, inputs) = emulator.command(product, cell, run, files);
    command.folder = run.folder().cloned();
    command.timeout = Some(timeout(emulator.default_timeout(), cell, run).saturating_add(emulator.grace()));
    let name = run.name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
    let label = format!("run {}{name}{}", cell.name(), cell.variant.purpose);
    Action {
        estimate: Duration::from_secs(1),
        caching: emulator.caching(),
        pool: emulator.pool(),
        outputs: emulator.pictures(run),
        ..Action::new(label, inputs, &[], command.into())
    }
}

pub(super) fn timeout(default: Duration, cell: &Cell, run: &Run) -> Duration {
    // A call stack for each allocation takes that much longer, and a debugger keeps the time itself.
    let slowness = if cell.variant.keeps_ledger || cell.variant.is_stepped { 10 } else { 1 };
    run.timeout.as_ref().map_or(default, |timeout| timeout.value) * slowness
}

/// Gives a command the variables of a run's `env`.
pub(super) fn with_run_env(mut command: Command, run: &Run) -> Command {
    for (name, value) in &run.env {
        command = command.env(name, value);
    }
    command
}

pub(super) fn not_enforced(gap: Gap, key: Key, message: &str) -> Finding {
    Finding::not_enforced(gap, message).setting(key).fix("check this limit on a real device")
}

/// The errors of a run that was cut short by a limit.
pub(super) fn broken_limits(usage: &Usage, cell: &Cell) -> Vec<Finding> {
    let mut errors = Vec::new();
    if usage.asked.is_some() {
        errors.extend(usage.over_cap(cell));
    }
    if usage.overflowed || usage.stack.is_some_and(|peak| peak > cell.limits().stack) {
        errors.extend(usage.over_stack(cell));
    }
    if usage.thread_overflowed || usage.thread_stack.is_some_and(|peak| peak > cell.limits().thread_stack) {
        errors.extend(usage.over_thread_stack(cell));
    }
    errors
}
