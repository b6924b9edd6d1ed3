//! The inspections and runs of one cell.

use std::sync::Arc;

use crate::engine::{Accept, Action, ActionId, File, Graph, Outcome};
use crate::model::{Cell, Code, Finding, Gap, Limit, Run, Screenshot, fold_groups};
use crate::platform::emulator::{self, Doubts, Emulator, Observation};
use crate::platform::{self, Inspection, Materials, Product};

/// One cell's view of an inspection that other cells may share.
#[derive(Clone)]
pub struct PlannedInspection {
    pub action: ActionId,
    pub cell: Arc<Cell>,
    pub holds: Option<Limit>,
    gates_runs: bool,
}

/// One cell's view of a run that other cells may share.
#[derive(Clone)]
pub struct PlannedRun {
    pub action: ActionId,
    pub cell: Arc<Cell>,
    pub emulator: Arc<dyn Emulator>,
    /// Which of the cell's runs it is.
    pub index: usize,
}

impl PlannedInspection {
    pub fn all(cell: &Arc<Cell>, product: &Product, graph: &mut Graph) -> Vec<Self> {
        // Nothing else is worth saying of someone else's files if they are not even of the right kind.
        let offered: Vec<_> =
            if cell.toolchain.compiles() { Vec::new() } else { product.read_back.iter().cloned().collect() };

        let mut planned = Vec::new();
        for (inspection, files) in platform::of(cell).inspections(cell, product) {
            if files.is_empty() {
                continue;
            }
            let (holds, gates_runs) = (inspection.holds, inspection.gates_runs);
            let label = format!("inspect {} of {}", inspection.what, cell.name());
            let action = inspection.in_batches(label, files, graph);
            let action = graph.add(Action { offered: offered.clone(), ..action });
            let inspection = Self { action, cell: cell.clone(), holds, gates_runs };
            graph.require(action, Arc::new(inspection.clone()));
            planned.push(inspection);
        }
        planned
    }

    /// `named` are findings that say more than its own, and replace those of their code.
    pub fn findings(&self, outcome: &Outcome, named: &[Finding]) -> Vec<Finding> {
        let broken = || vec![Finding::error(Code::ActionFailed, format!("an inspection {}", outcome.ending))];
        let mut findings = Inspection::findings(outcome).unwrap_or_else(broken);
        findings.retain(|finding| named.iter().all(|better| better.code != finding.code));
        findings.extend_from_slice(named);
        fold_groups(findings.into_iter().map(|finding| self.review(finding)))
    }

    /// An `allow` excuses a finding, but no run makes up for it, so the limit behind it has not held.
    fn review(&self, finding: Finding) -> Finding {
        let was_error = finding.is_error();
        let mut finding = self.cell.review(finding);
        if was_error && !finding.is_error() {
            finding.gap = finding.code.inspected_limit().map(Gap::Escaped);
        }
        finding
    }
}

impl Accept for PlannedInspection {
    fn accepts(&self, outcome: &Outcome) -> bool {
        !self.findings(outcome, &[]).iter().any(Finding::is_error)
    }
}

impl PlannedRun {
    pub fn new(
        cell: &Arc<Cell>,
        product: &Product,
        materials: &Materials,
        emulator: &Arc<dyn Emulator>,
        index: usize,
        inspections: &[PlannedInspection],
        graph: &mut Graph,
    ) -> Self {
        let files: &[File] = &materials.run_files[index];
        let after = inspections.iter().filter(|each| each.gates_runs).map(|each| each.action).collect();
        let action = graph
            .add(Action { after, ..emulator::action(&**emulator, product, cell, &cell.recipe.runs[index], files) });
        let run = Self { action, cell: cell.clone(), emulator: emulator.clone(), index };
        graph.require(action, Arc::new(run.clone()));
        run
    }

    pub fn declared(&self) -> &Run {
        &self.cell.recipe.runs[self.index]
    }

    pub fn observe(&self, outcome: &Outcome) -> Observation {
        self.emulator.observe(outcome, &self.cell, self.declared())
    }

    /// `explained` are findings that a second look gave.
    pub fn findings(&self, outcome: &Outcome, explained: &[Finding]) -> Vec<Finding> {
        emulator::judge(&*self.emulator, outcome, explained, &self.cell, self.declared())
    }

    /// The pictures that it took, each with its name in its cell's folder of screenshots.
    pub fn screenshots(&self, graph: &Graph, outcome: &Outcome) -> Vec<(File, Screenshot)> {
        if outcome.outputs.is_empty() {
            return Vec::new();
        }
        let outputs = graph.outputs(self.action);
        let with_file = |screenshot: Screenshot| {
            let file = outputs.iter().find(|file| file.name == screenshot.path)?;
            Some((file.named(&format!("{}/{}", self.declared().label(), file.name.file_name())), screenshot))
        };
        self.observe(outcome).screenshots.into_iter().filter_map(with_file).collect()
    }

    /// Whether it left a limit in doubt, which only a twin with its limits lifted can settle.
    pub fn needs_twin(&self, seen: &Observation) -> bool {
        seen.doubts != Doubts::default() && !self.cell.variant.is_twin
    }
}

impl Accept for PlannedRun {
    /// That a program needs a page is worth keeping too. It is never a pass: see `Planner::hand_over`.
    fn accepts(&self, outcome: &Outcome) -> bool {
        !self.findings(outcome, &[]).iter().any(Finding::is_error) || self.observe(outcome).reached_for_page
    }
}
