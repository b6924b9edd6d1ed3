//! The report of the scripts in `watcher/` or of the embedded interpreter, and what it means.

use serde::{Deserialize, Serialize};

use super::{Abi, RUN_FAILURES};
use crate::binary::wasm::readable;
use crate::engine::{Ending, Outcome};
use crate::model::units::{self, WASM_PAGE};
use crate::model::{
    Cell, Clause, Code, Failures, Finding, Gap, History, Instructions, Key, Limit, Parts, Run, Site, Usage, WasmEngine,
    wasm_size,
};
use crate::platform::emulator::{Doubts, Observation, broken_limits, not_enforced};
use crate::platform::page::blame_lacking_api;

/// The watcher paints the stack down to here.
pub const NULL_ZONE: u64 = 1024;
/// What every watcher prints before the cause of a trap.
pub const LAST_WORDS: &str = "exiting due to exception: ";
const USE_THE_FLAGS: &str = "link it with `$LDFLAGS` last, or with what `handheld flags` prints";
const LINK_IN_PLACE: &str = "remove the flag that moves it, such as `-sMAIN_MODULE` or `-sRELOCATABLE`";

const ALLOCATORS: [&str; 6] = ["malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc"];

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModuleReport {
    pub started: bool,
    /// There is none if `main` never returned.
    pub exit: Option<i32>,
    pub stopped: bool,
    pub frames: u64,
    pub memory: u64,
    pub grows: u64,
    /// The memory's size that the first refused request called for, or 0.
    pub asked: u64,
    pub env_lost: bool,
    pub files_lost: bool,
    pub asyncified: bool,
    /// Whether it called a function that needs a page, or died for the lack of one.
    pub reached_for_page: bool,
    /// If its module counts them.
    pub counted: Option<Counted>,
    /// There is none if the linker's map does not hold for the run.
    pub gauge: Option<Gauge>,
    #[serde(skip_serializing)]
    pub ledger: Option<Ledger>,
}

#[derive(Serialize, Deserialize)]
pub struct Counted {
    /// The indices of those that ran, each with its instructions.
    pub functions: Vec<(u32, u64)>,
    pub frames: Vec<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gauge {
    pub heap: Option<u64>,
    pub heap_series: Vec<u64>,
    pub stack: Option<u64>,
    /// It is known only if the stack is first in memory.
    pub stack_size: Option<u64>,
    pub data_end: u64,
    pub initialised: u64,
    pub saw_no_memory: bool,
    #[serde(skip_serializing)]
    pub tally: Option<Tally>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    peak_live: u64,
    highest_break: u64,
    largest_refused: u64,
}

#[derive(Deserialize)]
pub struct Ledger {
    ticks: u64,
    sites: Vec<TracedSite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TracedSite {
    trace: String,
    bytes: u64,
    blocks: u64,
    was_refused: bool,
    history: History,
}

impl ModuleReport {
    pub fn of(outcome: &Outcome) -> Option<Self> {
        serde_json::from_slice(outcome.report.as_ref()?).ok()
    }

    /// The size that the stack really had, whatever the settings say.
    fn stack_size(&self) -> Option<u64> {
        self.gauge.as_ref()?.stack_size.filter(|&size| size > 0)
    }

    /// Takes what a twin has more than the shipped program off a size that was measured.
    fn as_shipped(&self, size: u64, cell: &Cell) -> u64 {
        if !cell.variant.is_twin {
            return size;
        }
        // Someone else's link may have taken none of a twin's flags, so what it has more is read from the run.
        if let Some(gauge) = &self.gauge
            && let Some(real_stack) = self.stack_size()
        {
            let shipped_stack = cell.maker().settings.number(Key::Stack);
            let for_tally = if gauge.tally.is_some() { WASM_PAGE } else { 0 };
            return (size + shipped_stack).saturating_sub(real_stack + for_tally);
        }
        if cell.has_fixed_limits() { size } else { size.saturating_sub(cell.maker().limits().lift) }
    }

    fn usage(&self, abi: Abi, cell: &Cell, trapped: bool) -> Usage {
        let mut usage = Usage::default();
        if self.asked > 0 {
            usage.asked = Some(self.as_shipped(self.asked, cell));
        }
        if self.stopped && self.frames > 0 {
            usage.frames = Some(self.frames);
        }
        if !cell.variant.is_twin && self.started {
            usage.memory = Some(self.memory);
            if !grows_unseen(abi, cell) {
                usage.grows = Some(self.grows);
            }
        }

        if let Some(Counted { functions, frames }) = &self.counted {
            let functions = functions.iter().map(|(index, count)| (index.to_string(), *count));
            usage.instructions = Some(Instructions::new(functions, frames.clone()));
        }

        let Some(gauge) = &self.gauge else { return usage };
        usage.stack = gauge.stack;
        if let Some(peak) = gauge.stack
            && let Some(size) = self.stack_size()
        {
            // JavaScript drops a write below the memory, where wasm traps. A frame need not write at its very end.
            let is_at_bottom = peak + 2 * NULL_ZONE > size && peak > NULL_ZONE;
            usage.overflowed = is_at_bottom && cell.variant.is_twin && (trapped || abi.is_javascript(cell));
        }

        let Some(measured) = gauge.heap else { return usage };
        let highest_break = gauge.tally.as_ref().map_or(0, |tally| tally.highest_break);
        let heap = self.as_shipped(measured.max(highest_break), cell);
        usage.heap = Some(heap);
        // Where the break cannot be read, a point is the whole memory's size.
        usage.heap_series = gauge.heap_series.iter().map(|&held| self.as_shipped(held, cell).min(heap)).collect();

        let stack = cell.maker().settings.number(Key::Stack);
        let base = self.as_shipped(gauge.data_end, cell);
        let parts = |live, fragmentation| Parts {
            static_data: base.saturating_sub(stack),
            initialised: Some(gauge.initialised),
            stack: Some(stack),
            live,
            fragmentation,
        };
        if let Some(tally) = &gauge.tally {
            if usage.asked.is_none() && tally.largest_refused > 0 {
                usage.asked = Some(heap + tally.largest_refused);
            }
            usage.parts = Some(parts(tally.peak_live, heap.saturating_sub(base + tally.peak_live)));
        } else if abi != Abi::Emscripten {
            // A module's allocator keeps its books to itself, so this is in whole pages.
            usage.parts = Some(parts(heap.saturating_sub(base), 0));
        }
        usage
    }

    pub fn observation(&self, abi: Abi, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let ending = self.exit.map_or(outcome.ending.clone(), Ending::Exit);
        if self.reached_for_page {
            let cause = Finding::error(Code::UnexpectedExit, "it needs a page, and the build ended before it got one");
            let causes = vec![cause.fix("build again")];
            return Observation { causes, is_blind: true, reached_for_page: true, ..Observation::of(outcome) };
        }
        let mut failure = None;
        if ending != Ending::Exit(0) {
            failure = blame_lacking_api(&outcome.stderr, cell, run)
                .or_else(|| Failures::recognise(RUN_FAILURES, &outcome.stderr, cell));
        }
        let may_be_overflow = failure.as_ref().is_some_and(|failure| failure.setting == Some(Key::Stack.into()));
        let usage = self.usage(abi, cell, may_be_overflow);

        // JavaScript output does not trap, and a script may catch a trap, so a twin is asked wherever there may be one.
        let is_stack_deep = match (usage.stack, self.stack_size()) {
            (Some(peak), Some(size)) => (peak > size / 2 && abi.is_javascript(cell)) || peak + 4 * NULL_ZONE > size,
            _ => false,
        };
        let saw_no_memory = usage.asked.is_none() && self.gauge.as_ref().is_some_and(|gauge| gauge.saw_no_memory);
        let doubts = Doubts {
            stack: may_be_overflow || is_stack_deep || run.driver.is_some(),
            heap: saw_no_memory || grows_unseen(abi, cell),
        };

        let mut causes = self.gaps(cell, run, saw_no_memory);
        causes.extend(self.past_cap(cell));
        let overflowed = if may_be_overflow { self.stack_size() } else { None };
        causes.extend(ignored_limits(&usage, overflowed, cell));
        causes.extend(broken_limits(&usage, cell));
        causes.extend(failure);
        if !self.started || self.exit.is_none() {
            let (message, fix) = match run.driver {
                Some(_) => ("the driver ended without loading the program", "`require(process.argv[2])` loads it"),
                None => (
                    "the script ended without `main` having returned",
                    "add a `driver`, or remove what keeps it from running when loaded, such as `-sINVOKE_RUN=0`",
                ),
            };
            causes.push(Finding::error(Code::UnexpectedExit, message).fix(fix));
        }
        Observation {
            has_trapped: ending != Ending::Exit(0) && outcome.stderr.contains(LAST_WORDS),
            ending,
            stopped: self.stopped,
            is_blind: !self.started,
            causes,
            usage,
            doubts,
            ..Observation::of(outcome)
        }
    }

    fn gaps(&self, cell: &Cell, run: &Run, saw_no_memory: bool) -> Vec<Finding> {
        let lost = |clause: Clause, message: &str, fix: &str| {
            Finding::warning(Code::NotEnforced, message).setting(clause).fix(fix)
        };
        let mut gaps = Vec::new();
        if self.env_lost && !run.env.is_empty() {
            let message = "`env` cannot reach a program that hides its `ENV`";
            gaps.push(lost(Clause::Env, message, "remove `-sMODULARIZE` or `--closure`"));
        }
        if self.files_lost && (!run.files.is_empty() || run.folder().is_some()) {
            let message = "`files` cannot reach a program that hides its `FS`";
            gaps.push(lost(Clause::Files, message, "use `preload`, or remove `-sMODULARIZE` or `--closure`"));
        }
        if self.asyncified && run.driver.is_none() && run.until.is_none() {
            let message = "with Asyncify, what `main` returns after a pause can be lost";
            gaps.push(lost(Clause::ExpectExit, message, "end with `exit()`, or check the run with `expect stdout`"));
        }
        if self.started && self.gauge.as_ref().is_none_or(|gauge| gauge.stack_size.is_none()) {
            let message = "the stack is not first in memory, so an overflow does not trap";
            let fix = if cell.toolchain.compiles() { LINK_IN_PLACE } else { USE_THE_FLAGS };
            gaps.push(not_enforced(Gap::Escaped(Limit::Stack), Key::Stack, message).fix(fix));
        }
        if saw_no_memory {
            let message = "`errno` was ENOMEM, as after a request of 2GiB or more, which the watcher cannot see";
            let warning = Finding::warning(Code::NotEnforced, message).setting(cell.settings.cap_key());
            gaps.push(warning.fix("check this limit on a real device"));
        }
        gaps
    }

    /// The watcher lowers each memory's maximum to the cap. This catches one that got past it, such as the array that
    /// JavaScript output keeps in place of a memory.
    fn past_cap(&self, cell: &Cell) -> Option<Finding> {
        if self.memory <= wasm_size(cell.limits().cap) {
            return None;
        }
        let message = format!("its memory grew to {}", units::rough_size(self.memory));
        let finding = Finding { gap: Some(Gap::Escaped(Limit::Heap)), ..Finding::error(Code::HeapExhausted, message) };
        Some(cell.exceeded(finding, cell.settings.cap_key(), Some(self.memory)))
    }

    /// `module` is the name by which V8 may qualify the functions.
    pub fn sites(self, module: &str) -> Vec<Site> {
        let Some(Ledger { ticks, sites }) = self.ledger else { return Vec::new() };
        let site = |site: TracedSite| Site {
            stack: functions(&site.trace, module),
            bytes: site.bytes,
            blocks: site.blocks,
            growing: site.history.keeps_growing(site.bytes, ticks),
            was_refused: site.was_refused,
            run: None,
        };
        Site::merge(sites.into_iter().map(site))
    }
}

/// JavaScript does not see a module's own `memory.grow`, nor that it failed.
fn grows_unseen(abi: Abi, cell: &Cell) -> bool {
    abi != Abi::Emscripten && abi.engine(cell) != WasmEngine::Embedded
}

/// Raising a setting is no help to a module that was linked with less than it. `overflowed` is the stack's real size.
fn ignored_limits(usage: &Usage, overflowed: Option<u64>, cell: &Cell) -> Option<Finding> {
    if cell.toolchain.compiles() || cell.variant.is_twin {
        return None;
    }

    let maker = cell.maker();
    let (code, key, size) = match (usage.asked.zip(usage.memory), overflowed) {
        (Some((asked, memory)), _) if asked <= wasm_size(maker.settings.cap()) => {
            (Code::HeapExhausted, maker.settings.cap_key(), memory)
        }
        (None, Some(size)) if size < maker.limits().wasm_stack() && usage.stack? + 4 * NULL_ZONE > size => {
            (Code::StackOverflow, Key::Stack, size)
        }
        _ => return None,
    };
    let setting = units::size(maker.settings.number(key));
    let message =
        format!("the module ran out at {}, as it was not linked with the {setting} of `{key}`", units::size(size));
    Some(Finding::error(code, message).setting(key).fix(USE_THE_FLAGS))
}

/// The program's own functions in one of V8's traces, from the allocator's caller outwards.
fn functions(trace: &str, module: &str) -> Vec<String> {
    let frames = trace.lines().filter_map(|line| line.trim_start().strip_prefix("at ")?.rsplit_once(" ("));
    let own = frames.filter(|(_, place)| place.contains("wasm-function["));
    let prefix = format!("{module}.wasm.");
    let names: Vec<_> = own.map(|(name, _)| name.trim_start_matches(&prefix).trim_start_matches('$')).collect();

    let allocator = names.iter().rposition(|name| ALLOCATORS.contains(&name.trim_start_matches("__wrap_")));
    let callers = allocator.map_or(0, |allocator| allocator + 1);
    names[callers..].iter().map(|name| readable(name)).collect()
}
