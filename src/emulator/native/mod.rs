//! Native programs under qemu-user, with the device's CPU, and a watcher loaded before them.

mod ledger;
mod sigill;
mod stepped;

use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::SIGILL;

use super::preloaded::{self, Watched};
use super::{Doubts, Emulator, Observation, broken_limits, not_enforced};
use crate::engine::{Action, ActionId, Arg, Command, Ending, File, Graph, Outcome};
use crate::host::{Finder, Qemu};
use crate::model::units::MIB;
use crate::model::{Cell, Code, Finding, Key, Product, Run, Site, Variant, units};

/// Below the stack lies the watcher's guard, and above it the arguments.
const AROUND_STACK: u64 = 72 * MIB;
/// What the allocator keeps in hand in any case.
const ALLOCATOR_SLACK: u64 = MIB;
/// Apart from the run's `files`, whose folder may have the program's name.
const FOLDER: &str = "_program";

struct Native {
    qemu: Qemu,
    /// Nothing can be loaded into such a program. Its twins are linked as usual.
    is_static: bool,
}

pub fn find(cell: &Cell, libraries: &[&Cell], finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    if cell.variant == Variant::Stepped {
        return stepped::find(cell, finder);
    }
    let passed_on = libraries.iter().flat_map(|library| &library.recipe.link_flags);
    let is_static = cell.recipe.all_flags().chain(passed_on).any(|flag| crate::model::links_statically(flag));
    Some(Arc::new(Native { qemu: for_device(cell, finder)?, is_static }))
}

pub(super) fn for_device(cell: &Cell, finder: &mut Finder) -> Option<Qemu> {
    let settings = &cell.settings;
    Qemu::find(finder, settings.arch()?, settings.cpu()?, settings.lacks(Key::Neon), settings.lacks(Key::D32))
}

pub(super) fn unenforced_cpu(qemu: &Qemu) -> Option<Finding> {
    let warning = not_enforced(Key::D32, "this qemu cannot take away the registers d16 to d31");
    (!qemu.holds_d32).then(|| warning.fix("install qemu 8.1 or later"))
}

fn in_folder(product: &Product) -> Vec<File> {
    product.files.iter().map(|file| file.named(&format!("{FOLDER}/{}", file.name))).collect()
}

impl Native {
    fn is_watched(&self, cell: &Cell) -> bool {
        !self.is_static || cell.variant != Variant::Shipped
    }
}

impl Emulator for Native {
    fn name(&self) -> &str {
        &self.qemu.name
    }

    fn default_timeout(&self) -> Duration {
        super::TIMEOUT_UNDER_QEMU
    }

    fn unenforced(&self, cell: &Cell) -> Vec<Finding> {
        let unwatched =
            |key| not_enforced(key, &format!("a static program is not held to `{key}`")).fix("remove `-static`");
        let mut findings = Vec::new();
        if !self.is_watched(cell) {
            findings.extend([cell.settings.cap_key(), Key::Stack].map(unwatched));
            findings.extend(cell.settings.flag(Key::AotOnly).then(|| unwatched(Key::AotOnly)));
        }
        findings.extend(unenforced_cpu(&self.qemu));
        findings
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let sysroot = product.sysroot.as_ref().expect("a native program has a sysroot");
        let command = self.qemu.command(sysroot).args(["-s".into(), (cell.limits().stack + AROUND_STACK).to_string()]);
        let mut command = run.env.iter().fold(command, |command, (name, value)| command.env(name, value));
        let own = in_folder(product);
        let library = product.for_watcher.as_ref().filter(|_| self.is_watched(cell));
        if let Some(library) = library {
            command = preloaded::configure(command.args(preloaded::for_qemu(library)), cell, run);
        }
        let command = command.arg(Arg::in_scratch(&own[0].name)).args(&run.args);
        (command, [files.to_vec(), library.cloned().into_iter().collect(), own].concat())
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let mut seen = match Watched::of(outcome) {
            _ if !self.is_watched(cell) => {
                let doubts = Doubts { stack: true, heap: true };
                let unheard =
                    Finding::error(Code::Timeout, "`until` cannot stop a static program").fix("remove `-static`");
                let causes = run.until.iter().map(|until| unheard.clone().at(&until.place)).collect();
                Observation { doubts, causes, ..Observation::of(outcome) }
            }
            Some(watched) => observation(&watched, outcome, cell),
            None => Observation::unwatched(outcome, "if it is linked statically, say so with `link-flags \"-static\"`"),
        };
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
