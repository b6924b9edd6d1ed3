//! The inspections and runs of one cell.

use std::sync::Arc;

use crate::checks::{self, StaticCheck, Subject};
use crate::emulator::{self, Emulator, Observation};
use crate::engine::{Accept, Action, ActionId, File, Graph, Outcome};
use crate::inspect;
use crate::model::{Cell, Finding, Kind, Materials, Platform, Product, is_module, is_shared};

/// One cell's view of an action that other cells may share.
#[derive(Clone)]
pub struct Check {
    pub action: ActionId,
    pub cell: Arc<Cell>,
    /// Nothing, for an inspection.
    pub run: Option<EmulatedRun>,
}

#[derive(Clone)]
pub struct EmulatedRun {
    pub emulator: Arc<dyn Emulator>,
    /// Which of the cell's runs it is.
    pub index: usize,
}

impl Check {
    pub fn observe(&self, outcome: &Outcome) -> Option<Observation> {
        let run = self.run.as_ref()?;
        Some(run.emulator.observe(outcome, &self.cell, &self.cell.recipe.runs[run.index]))
    }

    /// `explained` are findings that say more than the check's own.
    pub fn findings(&self, outcome: &Outcome, explained: &[Finding]) -> Vec<Finding> {
        let cell = &self.cell;
        match &self.run {
            Some(run) => emulator::judge(&*run.emulator, outcome, explained, cell, &cell.recipe.runs[run.index]),
            None => {
                let own = inspect::findings(outcome).into_iter();
                let kept = own.filter(|finding| explained.iter().all(|better| better.code != finding.code));
                kept.chain(explained.iter().cloned()).map(|finding| cell.review(finding)).collect()
            }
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
    materials: &Materials,
    emulator: Option<&Arc<dyn Emulator>>,
    graph: &mut Graph,
) -> Vec<Check> {
    // A twin is only there to be run.
    let inspections = if cell.variant.has_shipped_bytes() { inspections(cell, product) } else { Vec::new() };
    // Nothing else is worth saying of someone else's files if they are not even of the right kind.
    let offered: Vec<_> = product.read_back.iter().filter(|_| !cell.toolchain.compiles()).cloned().collect();
    let inspections = inspections.into_iter().map(|action| Action { offered: offered.clone(), ..action });
    let mut checks: Vec<_> = inspections.map(|action| add(action, cell, None, graph)).collect();
    if let Some(emulator) = emulator {
        let runs = (0..cell.recipe.runs.len()).map(|index| EmulatedRun { emulator: emulator.clone(), index });
        checks.extend(runs.map(|run| of_run(cell, product, materials, run, graph)));
    }
    checks
}

pub fn of_run(
    cell: &Arc<Cell>,
    product: &Product,
    materials: &Materials,
    run: EmulatedRun,
    graph: &mut Graph,
) -> Check {
    let (declared, files) = (&cell.recipe.runs[run.index], &materials.run_files[run.index]);
    add(emulator::action(&*run.emulator, product, cell, declared, files), cell, Some(run), graph)
}

fn add(action: Action, cell: &Arc<Cell>, run: Option<EmulatedRun>, graph: &mut Graph) -> Check {
    let check = Check { action: graph.add(action), cell: cell.clone(), run };
    graph.require(check.action, Arc::new(check.clone()));
    check
}

fn inspections(cell: &Cell, product: &Product) -> Vec<Action> {
    let action = |StaticCheck { what, subject, inspection }| {
        let files = files_of(subject, cell, product);
        (!files.is_empty()).then(|| inspection.action(format!("inspect {what} of {}", cell.name()), files))
    };
    checks::on(&cell.settings, Some(cell.wasm_engine())).into_iter().filter_map(action).collect()
}

fn files_of(subject: Subject, cell: &Cell, product: &Product) -> Vec<File> {
    let files = product.files.iter().cloned();
    match (subject, cell.platform) {
        (Subject::Module, platform) if platform.is_wasm() => {
            files.filter(is_module).chain(product.linked_objects.clone()).collect()
        }
        (Subject::Assembly, Platform::Mono) => {
            product.assemblies.values().filter(|assembly| assembly.is_own).map(|own| own.file.clone()).collect()
        }
        (Subject::Code, Platform::Native) => product.objects.clone(),
        (Subject::Linked, Platform::Native) if cell.kind != Kind::Library => product.native_code(),
        (Subject::Linked, Platform::Mono) => files.filter(is_shared).collect(),
        _ => Vec::new(),
    }
}
