//! The inspections and runs of one cell. A check is one entry in `inspections`.

use std::sync::Arc;

use crate::emulator::{self, Emulator};
use crate::engine::{Accept, Action, ActionId, File, Graph, Outcome};
use crate::inspect::{self, elf, wasm};
use crate::model::{Cell, Finding, Key, Kind, Platform, Product, Run};
use crate::unwind::Tables;

/// One cell's view of an action that other cells may share.
#[derive(Clone)]
pub struct Check {
    pub action: ActionId,
    cell: Arc<Cell>,
    run: Option<(Arc<dyn Emulator>, Run)>,
}

impl Check {
    pub fn is_run(&self) -> bool {
        self.run.is_some()
    }

    /// `explained` are findings that say more than the run's own of the same code.
    pub fn findings(&self, outcome: &Outcome, explained: &[Finding]) -> Vec<Finding> {
        match &self.run {
            Some((emulator, run)) => emulator::judge(&**emulator, outcome, explained, &self.cell, run),
            None => inspect::findings(outcome).into_iter().map(|finding| self.cell.review(finding)).collect(),
        }
    }
}

impl Accept for Check {
    fn accepts(&self, outcome: &Outcome) -> bool {
        !self.findings(outcome, &[]).iter().any(Finding::is_error)
    }
}

pub fn plan(
    cell: &Arc<Cell>,
    product: &Product,
    emulator: Option<&Arc<dyn Emulator>>,
    graph: &mut Graph,
) -> Vec<Check> {
    let inspections = inspections(cell, product).into_iter().map(|action| (action, None));
    let runs = emulator.into_iter().flat_map(|emulator| {
        let with_action =
            |run: &Run| (emulator::action(&**emulator, product, cell, run), Some((emulator.clone(), run.clone())));
        cell.recipe.runs.iter().map(with_action)
    });
    let add = |(action, run)| {
        let check = Check { action: graph.add(action), cell: cell.clone(), run };
        graph.require(check.action, Arc::new(check.clone()));
        check
    };
    inspections.chain(runs).map(add).collect()
}

fn inspections(cell: &Cell, product: &Product) -> Vec<Action> {
    let label = |what: &str| format!("inspect {what} of {}", cell.name());
    let ending = |ending| -> Vec<File> {
        product.files.iter().filter(|file| file.name.extension() == ending).cloned().collect()
    };
    let pages =
        |files| inspect::action(label("the alignment"), elf::PageAlignment(cell.settings.number(Key::PageSize)), files);
    let tables = |tables| inspect::action(label("the unwind tables"), tables, product.objects.clone());
    let actions = match cell.toolchain.platform {
        Platform::Emscripten => {
            vec![inspect::action(label("the module"), wasm::Module::for_cell(cell), ending("wasm"))]
        }
        Platform::Mono => vec![pages(ending("so"))],
        Platform::Native => {
            let linked = (cell.kind != Kind::Library).then(|| pages(product.files.clone()));
            Tables::required(&cell.settings).map(tables).into_iter().chain(linked).collect()
        }
    };
    actions.into_iter().filter(|action| !action.inputs.is_empty()).collect()
}
