//! The rounds of a build: what the manifest says, then what its toolchains and suites have learnt, then second looks.

use super::Plan;
use super::maker::Maker;
use super::suite::{PlannedSuite, SuitePlanner};
use crate::engine::{self, ActionId, Graph, NextRound, Results};

impl engine::Planner for Plan {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn first_round(&mut self) -> Vec<ActionId> {
        self.second_looks.clear();
        self.looked_at.clear();
        self.ask_again();
        for build in self.cells.iter_mut().filter_map(|planned| planned.build.as_mut()) {
            build.suite.iter_mut().for_each(|suite| *suite = PlannedSuite::default());
        }
        self.roots().collect()
    }

    fn next_round(&mut self, results: &Results) -> NextRound {
        let mut actions = self.take_answers(results);
        for index in 0..self.cells.len() {
            actions.extend(self.advance_suite(index, results));
        }
        if actions.is_empty() {
            return NextRound { actions: self.plan_second_looks(results), is_second_look: true };
        }
        NextRound { actions, is_second_look: false }
    }
}

impl Plan {
    /// Returns the actions that a cell's tests have more.
    fn advance_suite(&mut self, index: usize, results: &Results) -> Vec<ActionId> {
        let Some(mut suite) = self.cells[index].build.as_mut().and_then(|build| build.suite.take()) else {
            return Vec::new();
        };
        let known: foldhash::HashSet<_> = suite.roots().collect();

        let planned = &self.cells[index];
        if let Some((build, tests)) = planned.build.as_ref().zip(planned.cell.recipe.tests.as_ref()) {
            self.graph.set_owner(planned.cell.name());
            let maker = Maker { planned, build, all: &self.cells };
            SuitePlanner { maker, tests, choice: &self.choice, results }.advance(&mut suite, &mut self.graph);
        }

        let added = suite.roots().filter(|action| !known.contains(action)).collect();
        if let Some(build) = &mut self.cells[index].build {
            build.suite = Some(suite);
        }
        added
    }
}
