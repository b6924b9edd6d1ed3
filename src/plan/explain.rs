//! A second look at checks that have run, where a twin or a trace can say more. It never takes a finding away.

use std::sync::Arc;

use super::check::{self, Check};
use super::{Plan, Planned};
use crate::emulator::Doubts;
use crate::engine::{ActionId, Graph, Outcome, Results};
use crate::inspect::{self, wasm};
use crate::model::{Code, Finding, Product, Variant};

pub enum Explanation {
    /// Its findings replace those of their code.
    Inspection(ActionId),
    /// The same run with the limits lifted, and the limits that it is asked about.
    Measurement(Box<Check>, Doubts),
}

impl Explanation {
    pub fn action(&self) -> ActionId {
        match self {
            Self::Inspection(action) => *action,
            Self::Measurement(check, _) => check.action,
        }
    }

    pub fn findings(&self, outcome: &Outcome) -> Vec<Finding> {
        match self {
            Self::Inspection(_) => inspect::report(outcome).unwrap_or_default(),
            Self::Measurement(check, doubts) => {
                let (usage, cell) = (check.observe(outcome).map(|seen| seen.usage).unwrap_or_default(), &check.cell);
                let stack = usage.over_stack(cell).filter(|_| doubts.stack);
                stack.into_iter().chain(usage.over_cap(cell).filter(|_| doubts.heap)).collect()
            }
        }
    }
}

impl Plan {
    /// Returns the actions that the explanations need.
    pub fn explain(&mut self, results: &Results) -> Vec<ActionId> {
        self.explanations.clear();
        for (index, planned) in self.cells.iter().enumerate() {
            for (number, check) in planned.build.iter().flat_map(|build| build.checks.iter().enumerate()) {
                let outcome = results.get(check.action).map(|finished| &finished.outcome);
                let explanation =
                    outcome.and_then(|outcome| plan(check, outcome, planned, &self.cells, &mut self.graph));
                self.explanations.extend(explanation.map(|explanation| ((index, number), explanation)));
            }
        }
        self.explanations.values().map(Explanation::action).collect()
    }
}

fn plan(
    check: &Check,
    outcome: &Outcome,
    planned: &Planned,
    all: &[Planned],
    graph: &mut Graph,
) -> Option<Explanation> {
    let (build, findings) = (planned.build.as_ref()?, check.findings(outcome, &[]));
    let twin = |variant, graph: &mut Graph| {
        let cell = Arc::new(planned.cell.twin(variant));
        let deps: Option<Vec<&Product>> =
            planned.deps.iter().map(|&dep| Some(&all[dep].build.as_ref()?.product)).collect();
        graph.set_owner(cell.name());
        Some((build.toolchain.plan(cell.maker(), &planned.materials, &deps?, graph).ok()?, cell))
    };
    let Some(run) = &check.run else {
        findings.iter().find(|finding| finding.code == Code::WasmFeature && finding.symbol.is_none())?;
        let (named, cell) = twin(Variant::Named, graph)?;
        return Some(Explanation::Inspection(graph.add(wasm::name_users(&cell, &build.product, &named))));
    };
    let action = graph.action(check.action).clone();
    if let Some(traced) =
        findings.iter().find_map(|finding| run.emulator.explain(finding, &build.product, &action, graph))
    {
        return Some(Explanation::Inspection(traced));
    }
    let doubts = check.observe(outcome)?.doubts;
    if doubts == Doubts::default() || planned.cell.variant != Variant::Shipped {
        return None;
    }
    let (product, cell) = twin(Variant::Measuring, graph)?;
    let measurement = check::of_run(&cell, &product, &planned.materials, run.clone(), graph);
    Some(Explanation::Measurement(Box::new(measurement), doubts))
}
