//! A product and a device to a run, and the run's ending to findings. An emulator is one file here, and a line in `find`.

mod mono;
mod node;
mod qemu;
mod sigill;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

pub use verdict::judge;

use crate::engine::{Action, ActionId, Command, File, Graph, Outcome};
use crate::host::Finder;
use crate::model::{Cell, Code, Finding, Key, Platform, Product, Run};

const TIMEOUT: Duration = Duration::from_secs(2 * 60);
const TIMEOUT_UNDER_QEMU: Duration = Duration::from_secs(5 * 60);

/// An emulator whose programs for one cell have been found.
pub trait Emulator: Send + Sync {
    /// With its version and CPU, for the report.
    fn name(&self) -> &str;

    fn default_timeout(&self) -> Duration;

    /// A warning for each of the cell's limits that a run here does not hold.
    fn unenforced(&self, cell: &Cell) -> Vec<Finding>;

    /// The command, and the files that it needs beside the product's.
    fn command(&self, product: &Product, cell: &Cell, run: &Run) -> (Command, Vec<File>);

    /// The limits that the run broke, and other reasons not to believe its exit code. The root cause comes first.
    fn causes(&self, outcome: &Outcome, cell: &Cell) -> Vec<Finding>;

    /// The part of what a failed run printed that is worth showing.
    fn worth_quoting(&self, printed: String) -> String {
        printed
    }

    /// Plans an inspection that says more about a finding. It can reword that finding, but never remove it.
    fn explain(&self, _finding: &Finding, _product: &Product, _run: &Action, _graph: &mut Graph) -> Option<ActionId> {
        None
    }
}

/// Nothing, if a tool is missing; `finder` then says which.
pub fn find(cell: &Cell, finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    match cell.toolchain.platform {
        Platform::Emscripten => node::find(finder),
        Platform::Native => qemu::find(cell, finder),
        Platform::Mono => mono::find(cell, finder),
    }
}

/// Runs the very files that are published.
pub fn action(emulator: &dyn Emulator, product: &Product, cell: &Cell, run: &Run) -> Action {
    let (mut command, helpers) = emulator.command(product, cell, run);
    command.timeout = Some(timeout(emulator, run));
    let name = run.name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
    let inputs = product.files.iter().cloned().chain(helpers).collect();
    let action = Action::new(format!("run {}{name}", cell.name()), inputs, &[], command.args(&run.args).into());
    Action { estimate: Duration::from_secs(1), ..action }
}

fn timeout(emulator: &dyn Emulator, run: &Run) -> Duration {
    run.timeout.as_ref().map_or(emulator.default_timeout(), |timeout| timeout.value)
}

fn not_enforced(key: Key, message: &str) -> Finding {
    Finding::warning(Code::NotEnforced, message).setting(key).fix("check this limit on a real device")
}
