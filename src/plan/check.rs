//! The inspections and runs of one cell. A check is one entry in `inspections`.

use std::sync::Arc;

use crate::emulator::{self, Emulator, Observation};
use crate::engine::{Accept, Action, ActionId, File, Graph, Outcome};
use crate::inspect::instructions::Lacking;
use crate::inspect::{self, dotnet, elf, wasm};
use crate::model::{Cell, Finding, Key, Kind, Materials, Platform, Product, is_shared};
use crate::unwind::Tables;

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
    let label = |what: &str| format!("inspect {what} of {}", cell.name());
    let ending = |ending| -> Vec<File> {
        product.files.iter().filter(|file| file.name.extension() == ending).cloned().collect()
    };
    let is_aot_only = cell.settings.flag(Key::AotOnly);
    let loadable = |files| inspect::action(label("the segments"), elf::Loadable::on(&cell.settings), files);
    let tables = |tables| inspect::action(label("the unwind tables"), tables, product.objects.clone());
    let actions = match cell.platform {
        Platform::Emscripten | Platform::Wasi | Platform::Wasm => {
            let files = [ending("wasm"), product.linked_objects.clone()].concat();
            vec![inspect::action(label("the module"), wasm::Module::of(cell), files)]
        }
        Platform::Mono => {
            let own = product.assemblies.values().filter(|assembly| assembly.is_own && is_aot_only);
            let needs_jit = dotnet::NeedsJit { has_interpreter: cell.settings.has_interpreter() };
            let code = inspect::action(label("the IL"), needs_jit, own.map(|assembly| assembly.file.clone()).collect());
            vec![loadable(product.files.iter().filter(|file| is_shared(file)).cloned().collect()), code]
        }
        Platform::Native => {
            let linked = if cell.kind == Kind::Library { Vec::new() } else { product.native_code() };
            let lacking = Lacking::on(&cell.settings)
                .map(|lacking| inspect::action(label("the instructions"), lacking, product.objects.clone()));
            Tables::required(&cell.settings).map(tables).into_iter().chain(lacking).chain([loadable(linked)]).collect()
        }
    };
    actions.into_iter().filter(|action| !action.inputs.is_empty()).collect()
}
