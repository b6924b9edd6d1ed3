//! Native programs under qemu-user, with the device's CPU, and a watcher loaded before them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::SIGILL;

use super::incidents::{lacking_in_qemu, lost_tag, misaligned_access, split_page};
use super::preloaded::{self, ProcessReport};
use super::{Runnable, counter, cpu, inspections, ledger, read_back, sigill};

use crate::binary::instructions::Traps;
use crate::engine::{Action, ActionId, Arg, Command, Ending, File, Graph, Outcome, Work};
use crate::host::{Qemu, Sysroot};
use crate::model::units::{KIB, MIB};
use crate::model::{Cell, Code, Failures, Finding, Findings, Gap, Key, Limit, Run, Site, units};
use crate::platform::emulator::{
    Doubts, Emulator, Observation, Profiling, Read, TIMEOUT_UNDER_QEMU, broken_limits, not_enforced, with_run_env,
};
use crate::platform::{Product, wasm};

/// Below the stack lies the watcher's guard, and above it the arguments.
const AROUND_STACK: u64 = 72 * MIB;
/// What the allocator keeps in hand in any case.
const ALLOCATOR_SLACK: u64 = MIB;
/// Apart from the run's `files`, whose folder may have the program's name.
const FOLDER: &str = "_program";

/// qemu-user gives a program this machine's pages.
const EMULATED_PAGE: u64 = 4 * KIB;

/// What qemu and the watcher hold together.
pub const WATCHED_LIMITS: [Limit; 5] = [Limit::Cpu, Limit::PageSize, Limit::Heap, Limit::Stack, Limit::AotOnly];

pub struct Watching {
    pub qemu: Qemu,
    /// What its model has more than the device.
    pub traps: Option<Traps>,
    /// The command that compiles qemu's plugin, if instructions are counted.
    pub counter: Option<Command>,
    /// Whether a plugin has built a wasm module into the program.
    pub wraps_module: bool,
}

/// What qemu holds any program to.
pub fn qemu_holds(cell: &Cell) -> Vec<Limit> {
    if cell.settings.number(Key::PageSize) == EMULATED_PAGE {
        vec![Limit::Cpu, Limit::PageSize]
    } else {
        vec![Limit::Cpu]
    }
}

/// A warning, if this qemu cannot be the device's CPU.
pub fn qemu_gap(qemu: &Qemu) -> Option<Finding> {
    let key = qemu.unheld?;
    let gap = Gap::NeverHeld(Limit::Cpu);
    Some(match key {
        Key::D32 => not_enforced(gap, key, "this qemu cannot take away the registers d16 to d31")
            .fix("install qemu 8.1 or later"),
        _ => not_enforced(gap, key, "this qemu takes away NEON only together with the registers d16 to d31"),
    })
}

pub fn sysroot(product: &Product) -> &Sysroot {
    product.detail::<Runnable>().and_then(|detail| detail.sysroot.as_ref()).expect("what qemu runs has a sysroot")
}

pub fn in_folder(product: &Product) -> Vec<File> {
    product.files().map(|file| product.stand_in(file).named(&format!("{FOLDER}/{}", file.name))).collect()
}

/// qemu's command up to the program, which finds libraries in `folder`. `preloaded` is the watcher among them.
pub fn watched_command(
    qemu: &Qemu,
    system: &Sysroot,
    preloaded: Option<&str>,
    folder: &str,
    cell: &Cell,
    run: &Run,
) -> Command {
    let stack = cell.limits().stack + AROUND_STACK;
    let command = qemu.command(system).arg("-s").arg(stack.to_string());
    let command = with_run_env(command, run).args(preloaded.into_iter().flat_map(preloaded::for_qemu));
    let command = preloaded::configure(command, &format!("/{folder}"), cell, run);
    cpu::describe(command, &cell.settings).env("HANDHELD_TAGS", u8::from(cell.settings.has_heap_tags()).to_string())
}

/// A warning for each limit that only the watcher holds.
fn unheld(what: &str, fix: &str, gap: fn(Limit) -> Gap, cell: &Cell) -> Vec<Finding> {
    let mut limits = vec![(Limit::Heap, cell.settings.cap_key()), (Limit::Stack, Key::Stack)];
    if cell.settings.flag(Key::AotOnly) {
        limits.push((Limit::AotOnly, Key::AotOnly));
    }
    let warning = |(limit, key)| not_enforced(gap(limit), key, &format!("{what} is not held to `{key}`")).fix(fix);
    limits.into_iter().map(warning).collect()
}

fn unheld_pages(what: &str, fix: &str, cell: &Cell) -> Option<Finding> {
    if cell.settings.number(Key::PageSize) == EMULATED_PAGE {
        return None;
    }
    Some(
        not_enforced(Gap::Escaped(Limit::PageSize), Key::PageSize, &format!("{what} is not held to `page-size`"))
            .fix(fix),
    )
}

/// What holds for a program under qemu that makes its own system calls.
pub fn escaped(what: &str, fix: &str, outcome: &Outcome, cell: &Cell) -> Observation {
    let mut causes = unheld(what, fix, Gap::Escaped, cell);
    causes.extend(unheld_pages(what, fix, cell));
    Observation { causes, ..Observation::of(outcome) }
}

pub fn illegal_instruction(seen: &Observation) -> Option<Finding> {
    if seen.ending == Ending::Signal(SIGILL) && seen.not_run.is_none() {
        Some(sigill::finding("the program"))
    } else {
        None
    }
}

/// What holds for a run that has no watcher. `what` is the program or its emulator, and `gap` says whose fault it is.
pub fn unwatched(
    what: &str,
    fix: &str,
    gap: fn(Limit) -> Gap,
    outcome: &Outcome,
    cell: &Cell,
    run: &Run,
) -> Observation {
    let mut causes = unheld(what, fix, gap, cell);
    if let Some(until) = &run.until {
        causes.push(Finding::error(Code::Timeout, format!("`until` cannot stop {what}")).fix(fix).at(&until.place));
    }
    Observation { causes, ..Observation::of(outcome) }
}

/// A wasm module that was compiled to native code has limits of its own, which no watcher sees.
pub fn refused_by_module(outcome: &Outcome, cell: &Cell) -> Option<Finding> {
    let said = outcome
        .stderr
        .lines()
        .find(|line| line.contains("Cannot enlarge memory") || line.contains("Stack overflow detected."))?;
    let mut finding = Failures::recognise(wasm::RUN_FAILURES, said, cell)?;
    finding.fix = finding.fix.map(|fix| fix + "; if the module's own target has that setting, raise it there");
    Some(finding)
}

impl Emulator for Watching {
    fn name(&self) -> &str {
        &self.qemu.name
    }

    fn default_timeout(&self) -> Duration {
        TIMEOUT_UNDER_QEMU
    }

    fn holds(&self, _cell: &Cell) -> Vec<Limit> {
        WATCHED_LIMITS.into()
    }

    fn gaps(&self, _cell: &Cell) -> Vec<Finding> {
        qemu_gap(&self.qemu).into_iter().collect()
    }

    fn prepare(&self, _cell: &Cell, product: &Product, graph: &mut Graph) -> Vec<File> {
        let mut prepared = Vec::from_iter(self.counter.as_ref().map(|command| counter::compile(command, graph)));
        let Some(traps) = &self.traps else { return prepared };
        let with_traps = |file: File| {
            let (label, work) = (format!("set traps in a copy of {}", file.name), Work::Call(Arc::new(traps.clone())));
            graph.produce(Action::new(label, vec![file.clone()], &["_copy"], work)).named(&file.name)
        };
        prepared.extend(inspections::code_files(product).into_iter().map(with_traps));
        prepared
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let mut own = in_folder(product);
        let library =
            product.detail::<Runnable>().and_then(|detail| detail.watcher.as_ref()).expect("a program has a watcher");

        let mut command = watched_command(&self.qemu, sysroot(product), Some(&library.name), FOLDER, cell, run);
        if cell.counts_instructions() {
            command = command.arg("-plugin").arg(Arg::in_scratch(counter::PLUGIN));
            own.extend(product.prepared.iter().find(|file| &*file.name == counter::PLUGIN).cloned());
        }
        let command = command.arg(Arg::in_scratch(&own[0].name)).args(&run.args);

        own.push(library.named(&format!("{FOLDER}/{}", library.name)));
        // It stays the report only if the watcher never starts.
        own.extend(product.read_back.iter().map(|linkage| linkage.named(preloaded::REPORT)));
        (command, [files.to_vec(), own].concat())
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let split = if cell.counts_instructions() { counter::split(outcome) } else { None };
        let outcome = split.as_ref().map_or(outcome, |(plain, _)| plain);
        let mut seen = if let Some(watched) = ProcessReport::of(outcome) {
            observation(&watched, outcome, cell, run)
        } else if outcome.report.as_deref() == Some(read_back::STATIC) {
            // Nothing can be loaded into it. Its twins are linked as usual.
            let fix = "link it without `-static`";
            let mut seen = unwatched("a static program", fix, Gap::Escaped, outcome, cell, run);
            seen.causes.extend(unheld_pages("a static program", fix, cell));
            Observation { doubts: Doubts { stack: true, heap: true }, ..seen }
        } else if outcome.stderr.contains("cannot open shared object file") {
            Observation::unwatched(outcome, "list that library in `output` or `deps`, under the name that it asks for")
        } else {
            Observation::unwatched(outcome, "it must be built for Linux with glibc; otherwise it needs a `runner`")
        };

        if self.wraps_module {
            seen.causes.extend(refused_by_module(outcome, cell));
        }
        seen.causes.extend(illegal_instruction(&seen));
        seen.usage.instructions = split.map(|(_, counted)| counted);
        seen
    }

    fn sites(&self, outcome: &Outcome, product: &Product, read: Read) -> Vec<Site> {
        let Some(watched) = ProcessReport::of(outcome) else { return Vec::new() };
        // A module is among the product's files, or else of the system that the program ran on.
        let contents = |name: &str, path: &str| match product.files().find(|file| &*file.name == name) {
            Some(file) => read(file).ok(),
            None => {
                let root = sysroot(product).path.as_deref().unwrap_or(Path::new("/"));
                std::fs::read(root.join(path.strip_prefix('/')?)).ok()
            }
        };
        ledger::sites(watched.rest, &product.main.name, &contents)
    }

    fn profiling(&self, cell: &Cell, product: &Product, read: Read) -> Result<Profiling, Findings> {
        if product.read_back.as_ref().is_some_and(|file| read(file).is_ok_and(|bytes| bytes == read_back::STATIC)) {
            let finding = Finding::error(Code::BadInput, "a profiler cannot be loaded into a static program");
            return Err(finding.fix("link it without `-static`, or try `--mode trace`").into());
        }
        Ok(Profiling { arch: cell.settings.arch(), needs_ticks: true, ..Profiling::default() })
    }

    fn explain(&self, finding: &Finding, product: &Product, run: &Action, graph: &mut Graph) -> Option<ActionId> {
        // Where there is a watcher, it has named the function.
        if finding.code != Code::IllegalInstruction || finding.symbol.is_some() {
            return None;
        }
        sigill::plan(product, run, graph)
    }
}

pub fn observation(watched: &ProcessReport, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
    let usage = watched.usage(cell);
    let cap = cell.settings.cap_key();

    let mut causes = watched.causes(cell);
    if !watched.finished && matches!(outcome.ending, Ending::Exit(_)) {
        let message = "the program ended unseen, as after `exec`, and was held to its limits only until then";
        causes.push(not_enforced(Gap::Unwatched, Key::Stack, message));
    }
    if watched.finished && usage.stack.is_none() && usage.asked.is_none() {
        causes.push(not_enforced(
            Gap::Escaped(Limit::Stack),
            Key::Stack,
            "the watcher could not put its guard below the stack",
        ));
    }
    let total = watched.footprint + watched.thread_stacks;
    let over_cap = watched.unaccounted_peak().filter(|&peak| peak > cell.limits().cap && usage.asked.is_none());
    if let Some(peak) = over_cap {
        let message = format!("it wrote to {} of memory, not all of it from `malloc`", units::rough_size(peak));
        let error = cell.exceeded(Finding::error(Code::HeapExhausted, message), cap, Some(peak));
        // Nothing was refused, so an `allow` leaves the limit open.
        causes.push(Finding { gap: Some(Gap::Escaped(Limit::Heap)), ..error });
    } else if usage.asked.is_none() && total > cell.limits().cap + ALLOCATOR_SLACK {
        let message = "fragmentation and threads' stacks are not held to the cap, and take the memory to";
        causes.push(not_enforced(Gap::Escaped(Limit::Heap), cap, &format!("{message} {}", units::rough_size(total))));
    }
    if watched.chosen_stack > 0 {
        let message =
            format!("a thread overflowed the stack of {} that the program gave it", units::size(watched.chosen_stack));
        causes.push(Finding::error(Code::StackOverflow, message).fix("raise it, in `pthread_attr_setstacksize`"));
    }
    causes.extend(broken_limits(&usage, cell));

    causes.extend(lost_tag(&watched.lost_tag));
    causes.extend(split_page(&watched.split_page, outcome, cell, run));
    causes.extend(misaligned_access(&watched.crash, outcome));

    let doubts = Doubts { stack: usage.overflowed || usage.thread_overflowed, heap: false };
    let backtrace = watched.crash.backtrace.clone();
    let not_run = lacking_in_qemu(&watched.crash, outcome, cell);
    Observation { stopped: watched.stopped, causes, not_run, usage, backtrace, doubts, ..Observation::of(outcome) }
}
