//! Native programs under qemu-user, with the device's CPU.

use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::SIGILL;

use super::{Emulator, not_enforced, sigill};
use crate::engine::{Action, ActionId, Arg, Command, Ending, File, Graph, Outcome};
use crate::host::{Finder, Qemu};
use crate::model::units::MIB;
use crate::model::{Cell, Code, Finding, Key, Product, Run};

/// qemu's own default.
const LEAST_STACK: u64 = 8 * MIB;

struct Native(Qemu);

pub fn find(cell: &Cell, finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    Some(Arc::new(Native(for_device(cell, finder)?)))
}

pub(super) fn for_device(cell: &Cell, finder: &mut Finder) -> Option<Qemu> {
    let settings = &cell.settings;
    Qemu::find(finder, settings.arch()?, settings.cpu()?, settings.lacks(Key::Neon), settings.lacks(Key::D32))
}

pub(super) fn unenforced_cpu(qemu: &Qemu) -> Option<Finding> {
    let warning = not_enforced(Key::D32, "this qemu cannot take away the registers d16 to d31");
    (!qemu.holds_d32).then(|| warning.fix("install qemu 8.1 or later"))
}

impl Emulator for Native {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn default_timeout(&self) -> Duration {
        super::TIMEOUT_UNDER_QEMU
    }

    fn unenforced(&self, cell: &Cell) -> Vec<Finding> {
        let mut findings = vec![
            not_enforced(cell.settings.cap_key(), "native code is not held to the heap's cap"),
            not_enforced(Key::Stack, "native code is not held to `stack`"),
        ];
        if cell.settings.flag(Key::AotOnly) {
            findings.push(not_enforced(Key::AotOnly, "native code is not kept from making code at run time"));
        }
        findings.extend(unenforced_cpu(&self.0));
        findings
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run) -> (Command, Vec<File>) {
        let sysroot = product.sysroot.as_ref().expect("a native program has a sysroot");
        let stack = cell.settings.number(Key::Stack).max(LEAST_STACK);
        let command = self.0.command(sysroot).args(["-s".into(), stack.to_string()]);
        let command = run.env.iter().fold(command, |command, (name, value)| command.env(name, value));
        (command.arg(Arg::in_scratch(&product.files[0].name)), Vec::new())
    }

    fn causes(&self, outcome: &Outcome, _cell: &Cell) -> Vec<Finding> {
        (outcome.ending == Ending::Signal(SIGILL)).then(|| sigill::finding("the program")).into_iter().collect()
    }

    fn explain(&self, finding: &Finding, product: &Product, run: &Action, graph: &mut Graph) -> Option<ActionId> {
        (finding.code == Code::IllegalInstruction).then(|| sigill::plan(product, run, graph))?
    }
}
