//! A second look at checks that have run, where a twin or a trace can say more.
//! It never takes a finding away.

use std::collections::HashMap;

use super::check::Runnable;
use super::maker::Maker;
use super::{Plan, PlannedInspection, PlannedRun};
use crate::engine::{ActionId, Graph, Outcome, Results};
use crate::model::{Findings, Variant};
use crate::platform;

pub enum SecondLook {
    /// An inspection whose findings say more than those of their code. The check stands without it.
    Naming(ActionId),
    /// The same run with the limits lifted, or why that could not be planned. The check needs its answer.
    Measurement(Result<PlannedRun, Findings>),
}

/// By the index of a cell, and the action of one of its checks.
pub type SecondLooks = HashMap<(usize, ActionId), SecondLook>;

impl SecondLook {
    fn action(&self) -> Option<ActionId> {
        match self {
            Self::Naming(action) => Some(*action),
            Self::Measurement(run) => run.as_ref().ok().map(|run| run.action),
        }
    }
}

impl Plan {
    /// Returns the actions of those that the results call for.
    pub(super) fn plan_second_looks(&mut self, results: &Results) -> Vec<ActionId> {
        let mut added = Vec::new();
        for (index, planned) in self.cells.iter().enumerate() {
            let Some(build) = &planned.build else { continue };
            let twins = Maker { planned, build, all: &self.cells };
            let mut looks = Vec::new();
            for inspection in &build.inspections {
                let Some(finished) = results.get(inspection.action) else { continue };
                let is_new = self.looked_at.insert((index, inspection.action));
                if is_new && let Some(look) = twins.after_inspection(inspection, &finished.outcome(), &mut self.graph) {
                    looks.push((inspection.action, look));
                }
            }
            for run in build.runs() {
                let Some(finished) = results.get(run.action) else { continue };
                let is_new = self.looked_at.insert((index, run.action));
                if is_new && let Some(look) = twins.after_run(run, &finished.outcome(), &mut self.graph) {
                    looks.push((run.action, look));
                }
            }

            for (check, look) in looks {
                added.extend(look.action());
                self.second_looks.insert((index, check), look);
            }
        }
        added
    }
}

impl Maker<'_> {
    fn after_inspection(
        &self,
        inspection: &PlannedInspection,
        outcome: &Outcome,
        graph: &mut Graph,
    ) -> Option<SecondLook> {
        let cell = &self.planned.cell;
        let findings = inspection.findings(outcome, &[]);
        let mut twin = |variant| self.twin(variant, None, graph).ok().map(|(_, product)| product);
        let action = platform::of(cell).name_culprits(&findings, cell, &self.build.product, &mut twin)?;
        Some(SecondLook::Naming(graph.add(action)))
    }

    fn after_run(&self, run: &PlannedRun, outcome: &Outcome, graph: &mut Graph) -> Option<SecondLook> {
        let findings = run.findings(outcome, &[]);
        if !findings.is_empty() {
            let action = graph.action(run.action).clone();
            for finding in &findings {
                if let Some(traced) = run.emulator.explain(finding, &run.product, &action, graph) {
                    return Some(SecondLook::Naming(traced));
                }
            }
        }

        if !run.needs_twin(&run.observe(outcome)) {
            return None;
        }
        let twin = self.twin(Variant::MEASURING, run.subject.program.as_ref(), graph).map(|(cell, product)| {
            let runnable =
                Runnable { cell, product: product.into(), emulator: run.emulator.clone(), gates: Vec::new() };
            runnable.plan(&run.subject, 0, graph).0
        });
        Some(SecondLook::Measurement(twin))
    }
}
