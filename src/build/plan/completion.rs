//! Plans what a cell builds and checks, once its tools are found and its toolchain's questions are answered.

use std::rc::Rc;
use std::sync::Arc;

use super::check::{PlannedInspection, Subject};
use super::size::{MOST_ACTIONS, too_many_actions};
use super::{Build, Entry, Goal, Plan, Planned, PlannedSuite, RunChoice};
use crate::engine::{ActionId, Graph, Results};
use crate::model::Findings;
use crate::platform::Product;
use crate::platform::emulator::Emulator;
use crate::platform::suite::Obstacle;
use crate::platform::toolchain::Toolchain;

#[derive(Clone)]
pub(super) struct Tools {
    pub toolchain: Rc<dyn Toolchain>,
    pub emulator: Option<Arc<dyn Emulator>>,
    pub why_not_run: Option<&'static str>,
    pub goal: Goal,
}

/// A cell that could not be planned in the first round.
pub(super) struct Deferred {
    tools: Tools,
    /// All that have been asked so far.
    pub questions: Vec<ActionId>,
}

enum Progress {
    Planned(Box<Build>),
    /// With no questions, it waits for a library's.
    Asking(Vec<ActionId>),
}

impl Planned {
    fn is_waiting(&self) -> bool {
        self.deferred.is_some() && self.build.is_none() && self.problems.is_empty()
    }

    fn take(&mut self, progress: Progress) {
        match (progress, &mut self.deferred) {
            (Progress::Planned(build), _) => self.build = Some(*build),
            (Progress::Asking(questions), Some(deferred)) => deferred.questions.extend(questions),
            (Progress::Asking(_), None) => unreachable!("a cell that asks is deferred"),
        }
    }
}

impl Plan {
    /// `planned` comes after all of its libraries.
    pub(super) fn start(&mut self, planned: &mut Planned, tools: Tools) -> Result<(), Findings> {
        let progress = tools.advance(planned, &self.cells, &self.choice, &mut self.graph)?;
        if let Progress::Asking(_) = progress {
            planned.deferred = Some(Deferred { tools, questions: Vec::new() });
        }
        planned.take(progress);
        Ok(())
    }

    /// Forgets the answers of an earlier attempt, as the files may have changed since.
    pub(super) fn ask_again(&mut self) {
        for planned in &mut self.cells {
            if let Some(deferred) = &mut planned.deferred {
                deferred.questions.clear();
                planned.materials.answers.clear();
                (planned.build, planned.problems) = (None, Vec::new());
            }
        }
        self.take_answers(&Results::default());
    }

    /// Takes the cells that wait as far as the results allow. Returns the actions that they have more.
    pub(super) fn take_answers(&mut self, results: &Results) -> Vec<ActionId> {
        let mut actions = Vec::new();
        for index in 0..self.cells.len() {
            let (earlier, rest) = self.cells.split_at_mut(index);
            let planned = &mut rest[0];
            let Some(tools) = planned.deferred.as_ref().map(|deferred| deferred.tools.clone()) else { continue };

            while planned.is_waiting() && planned.questions().iter().all(|&id| results.accepted(id)) {
                for id in planned.questions().to_vec() {
                    let report = || results.get(id).and_then(|done| done.outcome().report.clone()).unwrap_or_default();
                    planned.materials.answers.entry(id).or_insert_with(report);
                }
                match tools.advance(planned, earlier, &self.choice, &mut self.graph) {
                    Ok(Progress::Asking(questions)) if questions.is_empty() => break,
                    Ok(progress) => {
                        planned.take(progress);
                        actions.extend(planned.build.iter().flat_map(Build::roots));
                        actions.extend(planned.questions().iter().filter(|&&id| results.get(id).is_none()));
                    }
                    Err(problems) => planned.problems.extend(problems),
                }
            }
        }
        actions
    }
}

impl Tools {
    fn advance(
        &self,
        planned: &Planned,
        earlier: &[Planned],
        choice: &RunChoice,
        graph: &mut Graph,
    ) -> Result<Progress, Findings> {
        let Planned { cell, materials, .. } = planned;
        let deps = planned.deps.iter().map(|&dep| &earlier[dep]);
        if deps.clone().any(Planned::is_waiting) {
            return Ok(Progress::Asking(Vec::new()));
        }
        let products = deps.map(Planned::product).collect::<Result<Vec<_>, _>>()?;
        let locate = |error: Findings| error.map(|finding| cell.locate(finding));

        graph.set_owner(cell.name());
        let questions = self.toolchain.questions(cell.maker(), materials, &products, graph).map_err(locate)?;
        if !questions.is_empty() {
            return Ok(Progress::Asking(questions));
        }
        let product = self.toolchain.plan(cell.maker(), materials, &products, graph).map_err(locate)?;
        let mut build = self.build(planned, product, graph);
        if !cell.variant.is_wrapped {
            build.entries = self.own_runs(planned, &build, choice, graph)?;
        }
        Ok(Progress::Planned(build.into()))
    }

    fn build(&self, planned: &Planned, mut product: Product, graph: &mut Graph) -> Build {
        let cell = &planned.cell;
        let Self { toolchain, mut emulator, mut why_not_run, goal } = self.clone();
        if let Some(own) = product.emulator.clone()
            && emulator.is_some()
        {
            (why_not_run, emulator) = (own.as_ref().err().copied(), own.ok());
        }
        if product.is_only_tests() && goal == Goal::Launch {
            why_not_run = Some("it has only tests, which `handheld build --run NAME` runs");
        } else if let Some(emulator) = &emulator
            && !product.is_only_tests()
        {
            product.prepared = emulator.prepare(cell, &product, graph);
        }

        let gives_verdict = goal != Goal::Launch;
        let inspections = if gives_verdict { PlannedInspection::all(cell, &product, graph) } else { Vec::new() };
        let has_suite = gives_verdict && cell.recipe.tests.is_some() && !cell.variant.is_wrapped;
        let suite = if has_suite { Some(PlannedSuite::default()) } else { None };
        Build { toolchain, product: Arc::new(product), emulator, why_not_run, inspections, entries: Vec::new(), suite }
    }

    fn own_runs(
        &self,
        planned: &Planned,
        build: &Build,
        choice: &RunChoice,
        graph: &mut Graph,
    ) -> Result<Vec<Entry>, Findings> {
        let Planned { cell, materials, .. } = planned;
        let runnable = if self.goal == Goal::Launch { None } else { build.runnable(cell) };
        let mut entries = Vec::new();
        for (index, run) in cell.recipe.runs_beside_tests() {
            if graph.len() > MOST_ACTIONS {
                return Err(too_many_actions().at(&run.place).into());
            }
            let not_run = |obstacle| Entry { name: run.label().into(), is_test: false, fate: Err(obstacle) };
            entries.push(match (choice.leaves_out(run.label()), &runnable) {
                (Some(obstacle), _) => not_run(obstacle),
                (None, None) => not_run(Obstacle::counting(build.why_not_asked())),
                (None, Some(runnable)) => {
                    choice.plan(runnable, Subject::new(run.clone(), materials.run_files[index].clone()), graph).0
                }
            });
        }
        Ok(entries)
    }
}
