//! The report of `toolchains/emscripten/watcher`, and what it means.

use serde::Deserialize;

use crate::emulator::{Doubts, Observation, broken_limits, not_enforced};
use crate::engine::{Ending, Outcome};
use crate::inspect::elf::demangle;
use crate::model::{Cell, Code, Failures, Finding, History, Key, Parts, Run, Site, Usage, Variant};

/// The watcher paints the stack down to here.
const NULL_ZONE: u64 = 1024;
const ALLOCATORS: [&str; 6] = ["malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watched {
    started: bool,
    /// Nothing, if `main` never returned.
    exit: Option<i32>,
    stopped: bool,
    frames: u64,
    memory: u64,
    grows: u64,
    /// The memory's size that the first refused request called for, or 0.
    asked: u64,
    env_lost: bool,
    files_lost: bool,
    asyncified: bool,
    /// Nothing, if the linker's map does not hold for the run.
    gauge: Option<Gauge>,
    ledger: Option<Ledger>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gauge {
    heap: Option<u64>,
    stack: Option<u64>,
    data_end: u64,
    initialised: u64,
    saw_no_memory: bool,
    tally: Option<Tally>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    peak_live: u64,
    highest_break: u64,
    largest_refused: u64,
}

#[derive(Deserialize)]
struct Ledger {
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

impl Watched {
    pub fn of(outcome: &Outcome) -> Option<Self> {
        serde_json::from_slice(outcome.report.as_ref()?).ok()
    }

    fn usage(&self, cell: &Cell, trapped: bool) -> Usage {
        let limits = cell.limits();
        let own = |size: u64| size.saturating_sub(limits.lift);
        let mut usage = Usage {
            asked: (self.asked > 0).then(|| own(self.asked)),
            frames: (self.stopped && self.frames > 0).then_some(self.frames),
            ..Usage::default()
        };
        if cell.variant == Variant::Shipped && self.started {
            (usage.memory, usage.grows) = (Some(self.memory), Some(self.grows));
        }
        let Some(gauge) = &self.gauge else { return usage };
        let highest_break = gauge.tally.as_ref().map_or(0, |tally| tally.highest_break);
        (usage.heap, usage.stack) = (gauge.heap.map(|heap| own(heap.max(highest_break))), gauge.stack);
        // JavaScript drops a write below the memory, where wasm traps. A frame need not write at its very end.
        let is_at_bottom = gauge.stack.is_some_and(|peak| peak + 2 * NULL_ZONE > limits.stack && peak > NULL_ZONE);
        usage.overflowed = is_at_bottom && cell.variant != Variant::Shipped && (trapped || !cell.is_wasm());
        if let Some((tally, heap)) = gauge.tally.as_ref().zip(usage.heap) {
            let (stack, base) = (cell.settings.number(Key::Stack), own(gauge.data_end));
            usage.asked = usage.asked.or((tally.largest_refused > 0).then(|| heap + tally.largest_refused));
            usage.parts = Some(Parts {
                static_data: base.saturating_sub(stack),
                initialised: Some(gauge.initialised),
                stack: Some(stack),
                live: tally.peak_live,
                fragmentation: heap.saturating_sub(base + tally.peak_live),
            });
        }
        usage
    }

    pub fn observation(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let ending = self.exit.map_or(outcome.ending.clone(), Ending::Exit);
        let table = include_str!("../../../toolchains/emscripten/run-failures.kdl");
        let failure = (ending != Ending::Exit(0)).then(|| Failures::recognise(table, &outcome.stderr, cell)).flatten();
        let may_be_overflow = failure.as_ref().is_some_and(|failure| failure.setting.as_deref() == Some("stack"));
        let usage = self.usage(cell, may_be_overflow);
        // JavaScript output does not trap, and a script may catch a trap, so a twin is asked wherever there may be one.
        let is_mostly_used = usage.stack.is_some_and(|peak| peak > cell.limits().stack / 2 && !cell.is_wasm());
        let is_used_up = usage.stack.is_some_and(|peak| peak + 4 * NULL_ZONE > cell.limits().stack);
        let doubts = Doubts {
            stack: may_be_overflow || is_mostly_used || is_used_up || run.driver.is_some(),
            heap: usage.asked.is_none() && self.gauge.as_ref().is_some_and(|gauge| gauge.saw_no_memory),
        };

        let mut causes = self.blind_spots(cell, run, doubts);
        causes.extend(broken_limits(&usage, cell).into_iter().chain(failure));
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
        Observation { ending, stopped: self.stopped, causes, usage, doubts }
    }

    fn blind_spots(&self, cell: &Cell, run: &Run, doubts: Doubts) -> Vec<Finding> {
        let lost = |setting: &str, message: &str, fix: &str| {
            Finding::warning(Code::NotEnforced, message).setting(setting).fix(fix)
        };
        let (unhide, cap) = ("remove `-sMODULARIZE` or `--closure`", cell.settings.cap_key());
        let all = [
            (
                self.env_lost && !run.env.is_empty(),
                lost("env", "`env` cannot reach a program that hides its `ENV`", unhide),
            ),
            (
                self.files_lost && !run.files.is_empty(),
                lost(
                    "files",
                    "`files` cannot reach a program that hides its `FS`",
                    "use `preload`, or remove `-sMODULARIZE` or `--closure`",
                ),
            ),
            (
                self.asyncified && run.driver.is_none() && run.until.is_none(),
                lost(
                    "expect.exit",
                    "with Asyncify, what `main` returns after a pause can be lost",
                    "end with `exit()`, or check the run with `expect stdout`",
                ),
            ),
            (
                self.started && self.gauge.is_none(),
                not_enforced(Key::Stack, "the stack is not first in memory, so an overflow does not trap"),
            ),
            (
                doubts.heap,
                not_enforced(
                    cap,
                    "`errno` was ENOMEM, as after a request of 2GiB or more, which the watcher cannot see",
                ),
            ),
        ];
        all.into_iter().filter(|(applies, _)| *applies).map(|(_, finding)| finding).collect()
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

/// The program's own functions in one of V8's traces, from the allocator's caller outwards.
fn functions(trace: &str, module: &str) -> Vec<String> {
    let frames = trace.lines().filter_map(|line| line.trim_start().strip_prefix("at ")?.rsplit_once(" ("));
    let own = frames.filter(|(_, place)| place.contains("wasm-function["));
    let prefix = format!("{module}.wasm.");
    let names: Vec<_> = own.map(|(name, _)| name.trim_start_matches(&prefix).trim_start_matches('$')).collect();
    let callers = names.iter().rposition(|name| ALLOCATORS.contains(name)).map_or(0, |allocator| allocator + 1);
    let readable = |name: &&str| match *name {
        "__original_main" | "__main_argc_argv" | "__main_void" => "main".into(),
        name => demangle(name),
    };
    names[callers..].iter().map(readable).collect()
}
