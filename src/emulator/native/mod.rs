//! Native programs under qemu-user, with the device's CPU, and a watcher loaded before them.

mod ledger;
mod runner;
mod sigill;
mod stepped;

use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::SIGILL;

use super::preloaded::{self, Watched};
use super::{Doubts, Emulator, Observation, broken_limits, not_enforced};
use crate::engine::{Action, ActionId, Arg, Command, Ending, File, Graph, Outcome};
use crate::host::{Finder, Qemu};
use crate::inspect::read_back;
use crate::model::units::MIB;
use crate::model::{Cell, Code, Failures, Finding, Key, Product, Run, Site, Value, Variant, units};

/// Below the stack lies the watcher's guard, and above it the arguments.
const AROUND_STACK: u64 = 72 * MIB;
/// What the allocator keeps in hand in any case.
const ALLOCATOR_SLACK: u64 = MIB;
/// Apart from the run's `files`, whose folder may have the program's name.
const FOLDER: &str = "_program";

struct Native {
    qemu: Qemu,
}

pub fn find(cell: &Cell, finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    // A twin needs the watcher, wherever qemu can run it.
    let is_for_runner = cell.variant == Variant::Shipped || cell.maker().settings.triple().is_some();
    match cell.settings.get(Key::Runner) {
        Some(Value::Command(words)) if is_for_runner => runner::find(words, cell, finder),
        _ if cell.variant == Variant::Stepped => stepped::find(cell, finder),
        _ => Some(Arc::new(Native { qemu: for_device(cell, finder)? })),
    }
}

pub(super) fn for_device(cell: &Cell, finder: &mut Finder) -> Option<Qemu> {
    let settings = &cell.settings;
    Qemu::find(finder, settings.arch()?, settings.cpu()?, settings.lacks(Key::Neon), settings.lacks(Key::D32))
}

pub(super) fn unenforced_cpu(qemu: &Qemu) -> Option<Finding> {
    qemu.unheld.map(|key| match key {
        Key::D32 => {
            not_enforced(key, "this qemu cannot take away the registers d16 to d31").fix("install qemu 8.1 or later")
        }
        _ => not_enforced(key, "this qemu takes away NEON only together with the registers d16 to d31"),
    })
}

fn in_folder(product: &Product) -> Vec<File> {
    product.files.iter().map(|file| file.named(&format!("{FOLDER}/{}", file.name))).collect()
}

/// What holds for a run that has no watcher. `what` is the program or its emulator.
fn unwatched(what: &str, fix: &str, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
    let limits = [cell.settings.cap_key(), Key::Stack]
        .into_iter()
        .chain(cell.settings.flag(Key::AotOnly).then_some(Key::AotOnly));
    let unheld = limits.map(|key| not_enforced(key, &format!("{what} is not held to `{key}`")).fix(fix));
    let unheard = Finding::error(Code::Timeout, format!("`until` cannot stop {what}")).fix(fix);
    let causes = unheld.chain(run.until.iter().map(|until| unheard.clone().at(&until.place))).collect();
    Observation { causes, ..Observation::of(outcome) }
}

/// A wasm module that was compiled to native code has limits of its own, which no watcher sees.
fn refused_by_module(outcome: &Outcome, cell: &Cell) -> Option<Finding> {
    let said = outcome
        .stderr
        .lines()
        .find(|line| line.contains("Cannot enlarge memory") || line.contains("Stack overflow detected."))?;
    let mut finding = Failures::recognise(Failures::OF_WASM_RUNS, said, cell)?;
    finding.fix = finding.fix.map(|fix| fix + "; if the module's own target has that setting, raise it there");
    Some(finding)
}

impl Emulator for Native {
    fn name(&self) -> &str {
        &self.qemu.name
    }

    fn default_timeout(&self) -> Duration {
        super::TIMEOUT_UNDER_QEMU
    }

    fn unenforced(&self, _cell: &Cell) -> Vec<Finding> {
        unenforced_cpu(&self.qemu).into_iter().collect()
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let sysroot = product.sysroot.as_ref().expect("a native program has a sysroot");
        let command = self.qemu.command(sysroot).args(["-s".into(), (cell.limits().stack + AROUND_STACK).to_string()]);
        let command = run.env.iter().fold(command, |command, (name, value)| command.env(name, value));
        let mut own = in_folder(product);
        let library = product.for_watcher.as_ref().expect("a program has a watcher");
        let command =
            preloaded::configure(command.args(preloaded::for_qemu(library)), &format!("/{FOLDER}"), cell, run);
        let command = command.arg(Arg::in_scratch(&own[0].name)).args(&run.args);
        own.push(library.named(&format!("{FOLDER}/{}", library.name)));
        // It stays the report only if the watcher never starts.
        own.extend(product.read_back.iter().map(|linkage| linkage.named(preloaded::REPORT)));
        (command, [files.to_vec(), own].concat())
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let mut seen = match Watched::of(outcome) {
            Some(watched) => observation(&watched, outcome, cell),
            // Nothing can be loaded into it. Its twins are linked as usual.
            None if outcome.report.as_deref() == Some(read_back::STATIC) => Observation {
                doubts: Doubts { stack: true, heap: true },
                ..unwatched("a static program", "link it without `-static`", outcome, cell, run)
            },
            None if outcome.stderr.contains("cannot open shared object file") => Observation::unwatched(
                outcome,
                "list that library in `output` or `deps`, under the name that it asks for",
            ),
            None => {
                Observation::unwatched(outcome, "it must be built for Linux with glibc; otherwise it needs a `runner`")
            }
        };
        seen.causes.extend(refused_by_module(outcome, cell));
        seen.causes.extend((outcome.ending == Ending::Signal(SIGILL)).then(|| sigill::finding("the program")));
        seen
    }

    fn sites(&self, outcome: &Outcome, product: &Product, read: &dyn Fn(&File) -> Option<Vec<u8>>) -> Vec<Site> {
        Watched::of(outcome).map(|watched| ledger::sites(watched.rest, product, read)).unwrap_or_default()
    }

    fn explain(&self, finding: &Finding, product: &Product, run: &Action, graph: &mut Graph) -> Option<ActionId> {
        (finding.code == Code::IllegalInstruction).then(|| sigill::plan(product, run, graph))?
    }
}

fn observation(watched: &Watched, outcome: &Outcome, cell: &Cell) -> Observation {
    let (usage, cap) = (watched.usage(), cell.settings.cap_key());
    let mut causes = watched.causes(cell);
    if !watched.finished && matches!(outcome.ending, Ending::Exit(_)) {
        let message = "the program ended unseen, as after `exec`, and was held to its limits only until then";
        causes.push(not_enforced(Key::Stack, message));
    }
    if watched.finished && usage.stack.is_none() && usage.asked.is_none() {
        causes.push(not_enforced(Key::Stack, "the watcher could not put its guard below the stack"));
    }
    let total = watched.footprint + watched.thread_stacks;
    if usage.asked.is_none() && total > cell.limits().cap + ALLOCATOR_SLACK {
        let message = "fragmentation and threads' stacks are not held to the cap, and take the memory to";
        causes.push(not_enforced(cap, &format!("{message} {}", units::rough_size(total))));
    }
    if watched.chosen_stack > 0 {
        let message =
            format!("a thread overflowed the stack of {} that the program gave it", units::size(watched.chosen_stack));
        causes.push(Finding::error(Code::StackOverflow, message).fix("raise it, in `pthread_attr_setstacksize`"));
    }
    causes.extend(broken_limits(&usage, cell));
    let doubts = Doubts { stack: usage.overflowed, heap: false };
    Observation { stopped: watched.stopped, causes, usage, doubts, ..Observation::of(outcome) }
}
