//! What a run was seen to use, and the settings that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Cell, Code, Finding, Key, PoolUse, Value, units};

/// In bytes, as in the program that ships: a twin's own share is left out. Nothing, where it could not be seen.
#[derive(Clone, Default, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// The most that the heap held in each stretch of the run. A stretch is a number of events, and not a time.
    pub heap_series: Vec<u64>,
    /// The peak of all that the cap covers.
    pub heap: Option<u64>,
    /// What the cap would have had to be, for a request that was refused.
    pub asked: Option<u64>,
    pub stack: Option<u64>,
    /// Whether the stack ran out, so that it would have gone deeper.
    pub overflowed: bool,
    /// The same for other threads, where the device has a `thread-stack`.
    pub thread_stack: Option<u64>,
    pub thread_overflowed: bool,
    /// The size to which a wasm memory grew, and in how many steps.
    pub memory: Option<u64>,
    pub grows: Option<u64>,
    /// The peak of a page's textures, buffers and canvases.
    pub graphics: Option<u64>,
    /// The peak of those and its wasm memories together.
    pub with_graphics: Option<u64>,
    /// What a page fetched, with gzip.
    pub download: Option<u64>,
    /// Of a main loop that was stopped.
    pub frames: Option<u64>,
    pub parts: Option<Parts>,
    /// In the order of `POOLS`.
    pub pools: Option<[PoolUse; 4]>,
    pub stepped: Vec<Stepped>,
    pub instructions: Option<Instructions>,
}

/// The work that a run did.
#[derive(Clone, Default, Debug, Serialize, Deserialize)]
pub struct Instructions {
    pub total: u64,
    /// Of each function that has a thousandth of it or more, without those that it calls.
    pub functions: BTreeMap<String, u64>,
    /// Of each frame, under `until frames`.
    pub frames: Vec<u64>,
}

impl Instructions {
    pub fn new(by_function: impl IntoIterator<Item = (String, u64)>, frames: Vec<u64>) -> Self {
        let mut functions = BTreeMap::new();
        for (name, count) in by_function {
            let sum: &mut u64 = functions.entry(name).or_default();
            *sum = sum.saturating_add(count);
        }
        let total = functions.values().fold(0, |total: u64, &count| total.saturating_add(count));
        functions.retain(|_, count| *count > 0 && *count >= total / 1000);
        Self { total, functions, frames }
    }
}

/// How much of a function a debugger saw run. Instructions are given by their offsets in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stepped {
    pub function: String,
    pub instructions: BTreeSet<u64>,
    pub ran: BTreeSet<u64>,
    pub lacks_table: bool,
    pub findings: Vec<Finding>,
}

impl Stepped {
    /// The first and last instruction of each stretch.
    pub fn never_ran(&self) -> Vec<(u64, u64)> {
        let all: Vec<_> = self.instructions.iter().copied().collect();
        all.split(|offset| self.ran.contains(offset))
            .filter_map(|stretch| Some((*stretch.first()?, *stretch.last()?)))
            .collect()
    }
}

/// What the peak was made of.
#[derive(Clone, Copy, Default, Debug, Serialize, Deserialize)]
pub struct Parts {
    pub static_data: u64,
    /// The share of the static data that is not zero at the start, where that is known.
    pub initialised: Option<u64>,
    /// The stack, where it lies in the memory that the cap covers.
    pub stack: Option<u64>,
    pub live: u64,
    /// Free space between blocks, and the allocator's records. The cap covers it only in wasm.
    pub fragmentation: u64,
}

impl Usage {
    /// The worst of each figure.
    pub fn worst<'a>(runs: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let most = |figure: fn(&Self) -> Option<u64>| runs.clone().filter_map(figure).max();
        Self {
            heap_series: Vec::new(),
            heap: most(|run| run.heap),
            asked: most(|run| run.asked),
            stack: most(|run| run.stack),
            stepped: Vec::new(),
            instructions: runs
                .clone()
                .filter_map(|run| run.instructions.as_ref())
                .max_by_key(|counted| counted.total)
                .cloned(),
            overflowed: runs.clone().any(|run| run.overflowed),
            thread_stack: most(|run| run.thread_stack),
            thread_overflowed: runs.clone().any(|run| run.thread_overflowed),
            memory: most(|run| run.memory),
            grows: most(|run| run.grows),
            graphics: most(|run| run.graphics),
            with_graphics: most(|run| run.with_graphics),
            download: most(|run| run.download),
            frames: most(|run| run.frames),
            parts: runs.clone().max_by_key(|run| run.heap).and_then(|run| run.parts),
            pools: runs.clone().filter_map(|run| run.pools).reduce(|ours, theirs| {
                std::array::from_fn(|index| std::cmp::max_by_key(ours[index], theirs[index], |pool| pool.used))
            }),
        }
    }

    /// An error, if this use is more than the cell's settings allow of the stack.
    pub fn over_stack(&self, cell: &Cell) -> Option<Finding> {
        overflow("the stack", Key::Stack, self.stack?, self.overflowed, cell)
    }

    pub fn over_thread_stack(&self, cell: &Cell) -> Option<Finding> {
        overflow("a thread's stack", Key::ThreadStack, self.thread_stack?, self.thread_overflowed, cell)
    }

    /// An error, if this use is more than the cell's settings allow of the heap.
    pub fn over_cap(&self, cell: &Cell) -> Option<Finding> {
        let (needed, message) = match (self.asked, self.heap) {
            (Some(asked), _) => (asked, "an allocation needed the memory to be"),
            (None, Some(heap)) if heap > cell.settings.cap() => (heap, "the memory has to reach"),
            (None, _) => return None,
        };

        let size = units::rough_size(needed);
        let over = if size == units::rough_size(cell.settings.cap()) { "over " } else { "" };
        let finding = Finding::error(Code::HeapExhausted, format!("{message} {over}{size}"));
        Some(cell.exceeded(finding, cell.settings.cap_key(), Some(needed)))
    }
}

/// `has_run_out` says that it would have gone deeper than `needed`.
fn overflow(stack: &str, key: Key, needed: u64, has_run_out: bool, cell: &Cell) -> Option<Finding> {
    if needed <= cell.settings.number(key) && !has_run_out {
        return None;
    }

    let bound = if has_run_out { "more than " } else { "" };
    let message = format!("{stack} overflowed: it needs {bound}{}", units::rough_size(needed));
    let mut finding = Finding::error(Code::StackOverflow, message);
    if has_run_out {
        finding = finding.fix("look for a recursion that never ends");
    }
    Some(cell.exceeded(finding, key, Some(needed)))
}

#[derive(Clone, Copy, Debug)]
pub struct Proposal {
    pub key: Key,
    pub current: u64,
    pub needed: u64,
    pub proposed: u64,
    /// What one more costs, for a count.
    pub bytes_each: Option<u64>,
}

impl Proposal {
    pub fn setting(&self) -> (Key, Value) {
        (self.key, self.key.with_number(self.proposed))
    }
}

/// The peak of the run that needs most, within the settings that are proposed.
#[derive(Clone, Copy)]
pub struct MemoryMap {
    pub parts: Parts,
    pub headroom: u64,
    pub grows: Option<u64>,
}

/// What `fit` found for one cell.
#[derive(Default)]
pub struct Fit {
    pub proposals: Vec<Proposal>,
    pub map: Option<MemoryMap>,
    pub is_proved: bool,
    /// The file that the proposals were written to.
    pub written: Option<String>,
}
