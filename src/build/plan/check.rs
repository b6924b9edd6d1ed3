//! The inspections and runs of one cell.

use std::sync::Arc;

use crate::engine::{Accept, Action, ActionId, File, Gather, Graph, Offer, Outcome, Pool};
use crate::model::{Cell, Code, Finding, Gap, Limit, Run, Screenshot, fold_groups};
use crate::platform::emulator::{self, Doubts, Emulator, Observation};
use crate::platform::suite::TestProgram;
use crate::platform::{self, Inspection, Product};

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
    pub product: Arc<Product>,
    pub subject: Arc<Subject>,
}

/// What is run, whichever bytes run it.
pub struct Subject {
    pub run: Run,
    pub files: Vec<File>,
    /// For a test that has a program of its own: that, and what it finds around it.
    pub program: Option<TestProgram>,
    pub offered: Offer,
    pub pool: Option<Pool>,
}

impl Subject {
    pub fn new(run: Run, files: Vec<File>) -> Self {
        Self { run, files, program: None, offered: Offer::default(), pool: None }
    }
}

/// A program that is ready to be run.
#[derive(Clone)]
pub struct Runnable {
    pub cell: Arc<Cell>,
    pub emulator: Arc<dyn Emulator>,
    pub product: Arc<Product>,
    /// The inspections that it has to pass first.
    pub gates: Vec<ActionId>,
}

impl Runnable {
    /// `repetition` is as in `Action`. Returns the folder of the files that it leaves too, if other tests want those.
    pub fn plan(&self, subject: &Arc<Subject>, repetition: u16, graph: &mut Graph) -> (PlannedRun, Option<File>) {
        let Self { cell, emulator, product, gates } = self.clone();
        let mut action = emulator::action(&*emulator, &product, &cell, &subject.run, &subject.files);
        if repetition > 0 {
            action.label += &format!(" (time {repetition})");
        }
        let pool = action.pool.or(subject.pool);
        let action = Action { after: gates, offered: subject.offered.clone(), repetition, pool, ..action };

        let (action, left) = if subject.run.test.as_ref().is_some_and(|rules| rules.leaves_files) {
            let (_, left) = Gather::all_made_except(&[]).add(action, graph);
            (left.producer().expect("an action gathers it"), Some(left))
        } else {
            (graph.add(action), None)
        };
        let run = PlannedRun { action, cell, emulator, product, subject: subject.clone() };
        graph.require(action, Arc::new(run.clone()));
        (run, left)
    }
}

impl PlannedInspection {
    pub fn all(cell: &Arc<Cell>, product: &Product, graph: &mut Graph) -> Vec<Self> {
        // Other bytes are only there to be run.
        if !cell.variant.has_shipped_bytes || product.is_only_tests() {
            return Vec::new();
        }
        // Nothing else is worth saying of someone else's files if they are not even of the right kind.
        let after: Vec<_> = if cell.toolchain.compiles() {
            Vec::new()
        } else {
            product.read_back.iter().filter_map(File::producer).collect()
        };

        let mut planned = Vec::new();
        let of_test = if cell.recipe.builds_tests() { format!(", in {}", product.main.name) } else { String::new() };
        for (inspection, files) in platform::of(cell).inspections(cell, product) {
            if files.is_empty() {
                continue;
            }
            let (holds, gates_runs) = (inspection.holds, inspection.gates_runs);
            let label = format!("inspect {} of {}{of_test}", inspection.what, cell.name());
            let action = inspection.in_batches(label, files, graph);
            let action = graph.add(Action { after: after.clone(), ..action });
            let inspection = Self { action, cell: cell.clone(), holds, gates_runs };
            graph.require(action, Arc::new(inspection.clone()));
            planned.push(inspection);
        }
        planned
    }

    pub fn gates(inspections: &[Self]) -> Vec<ActionId> {
        inspections.iter().filter(|each| each.gates_runs).map(|each| each.action).collect()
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
    pub fn declared(&self) -> &Run {
        &self.subject.run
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
