//! A cell's tests, which are planned in rounds: its build lists them, or lists programs that then have to be asked.

use std::sync::Arc;

use super::arrangement::Arrangement;
use super::check::{PlannedInspection, PlannedRun, Runnable, Subject};
use super::maker::Maker;
use super::runs::{Entry, RunChoice};
use crate::engine::{ActionId, Graph, Results};
use crate::model::{Clause, Code, Finding, Findings, Named, Run, TestRules, Tests};
use crate::platform::emulator::printed;
use crate::platform::suite::{Listing, Question, Reply, Test, first_question};
use crate::platform::{Product, is_shared};

/// What the rounds so far have made of a `tests` node.
#[derive(Default)]
pub struct PlannedSuite {
    /// Nothing, until the build has ended.
    listing: Option<Listing>,
    /// One for each of the listing's programs, or else the target's own; none if nothing can run them.
    programs: Vec<Runnable>,
    /// The programs that are being asked, each with the index of the group that it stands for.
    pub askings: Vec<Asking>,
    pub inspections: Vec<PlannedInspection>,
    /// What makes the programs ready.
    pub preparations: Vec<ActionId>,
    /// Nothing, until every test is known.
    pub entries: Option<Vec<Entry>>,
    pub problems: Vec<Finding>,
}

pub struct Asking {
    group: usize,
    question: Question,
    pub run: PlannedRun,
}

/// What the planning of one cell's tests works with.
pub(super) struct SuitePlanner<'a> {
    pub maker: Maker<'a>,
    pub tests: &'a Tests,
    pub choice: &'a RunChoice,
    pub results: &'a Results,
}

impl PlannedSuite {
    pub fn roots(&self) -> impl Iterator<Item = ActionId> {
        let inspections = self.inspections.iter().map(|inspection| inspection.action);
        let runs = self.askings.iter().map(|asking| &asking.run).chain(self.runs());
        self.preparations.iter().copied().chain(inspections).chain(runs.map(|run| run.action))
    }

    pub fn runs(&self) -> impl Iterator<Item = &PlannedRun> {
        self.entries.iter().flatten().flat_map(|entry| &entry.fate).flatten()
    }
}

impl SuitePlanner<'_> {
    /// Takes the suite as far as the results allow.
    pub fn advance(&self, suite: &mut PlannedSuite, graph: &mut Graph) {
        if suite.entries.is_some() || !suite.problems.is_empty() {
            return;
        }
        let advanced = if suite.listing.is_none() { self.start(suite, graph) } else { self.take_replies(suite, graph) };
        if let Err(problems) = advanced {
            suite.problems.extend(problems);
            return;
        }

        if let Some(listing) = &suite.listing
            && suite.askings.is_empty()
        {
            let arrangement = Arrangement { planner: self, listing, programs: &suite.programs };
            match arrangement.plan(graph) {
                Ok(entries) => suite.entries = Some(entries),
                Err(problems) => suite.problems.extend(problems),
            }
        }
    }

    pub(super) fn error(&self, message: String) -> Finding {
        Finding::error(Code::ActionFailed, message).setting(Clause::Tests).at(&self.tests.framework.place)
    }

    /// Reads what the build has listed, makes its programs ready, and asks those that hold several tests.
    fn start(&self, suite: &mut PlannedSuite, graph: &mut Graph) -> Result<(), Findings> {
        let (cell, build) = (&self.maker.planned.cell, self.maker.build);
        if !build.producers().into_iter().all(|id| self.results.accepted(id)) {
            return Ok(());
        }

        let mut listing = Listing::default();
        if let Some(made) = &build.product.suite {
            let report = self.results.get(made.action).and_then(|finished| finished.outcome().report.clone());
            listing = Listing::read(&report.unwrap_or_default())
                .ok_or_else(|| self.error("the list of its tests cannot be read".into()).fix("pass `--rerun`"))?;
        } else {
            listing.tests.push(Test { is_group: true, ..Test::default() });
            suite.programs.extend(build.runnable(cell));
        }

        let mut inspected = Vec::new();
        for program in &listing.programs {
            let product = self.maker.test_program(cell, &build.product, program, graph)?;
            // A library is inspected with the first program that needs it.
            let mut news = product.clone();
            news.beside.retain(|file| !is_shared(file) || !inspected.contains(file));
            news.compiled.objects.retain(|file| !inspected.contains(file));
            inspected.extend(news.beside.iter().cloned());
            let inspections = PlannedInspection::all(cell, &news, graph);

            suite.preparations.extend(build.producers_of(&product));
            let (gates, product) = (PlannedInspection::gates(&inspections), Arc::<Product>::new(product));
            suite.programs.extend(build.runnable(cell).map(|runnable| Runnable { product, gates, ..runnable }));
            suite.inspections.extend(inspections);
        }

        if build.emulator.is_some() {
            for (index, group) in listing.tests.iter().enumerate().filter(|(_, test)| test.is_group) {
                let question = first_question(self.tests.framework.value);
                suite.askings.push(self.ask(index, group, question, &suite.programs[group.program], graph));
            }
        }
        suite.listing = Some(listing);
        Ok(())
    }

    fn ask(&self, index: usize, group: &Test, question: Question, program: &Runnable, graph: &mut Graph) -> Asking {
        let run = Run {
            name: Some(format!("{}--list", group.name)),
            args: question.args.iter().map(|&arg| arg.into()).collect(),
            test: Some(TestRules { ignores_exit: true, ..TestRules::default() }),
            ..self.tests.common.clone()
        };
        let subject = Subject::new(run, self.maker.planned.materials.test_files.clone());
        Asking { group: index, question, run: program.plan(&subject.into(), 0, graph).0 }
    }

    /// Puts each group's tests in its place, once all of the programs have answered.
    fn take_replies(&self, suite: &mut PlannedSuite, graph: &mut Graph) -> Result<(), Findings> {
        let Some(listing) = &mut suite.listing else { return Ok(()) };
        let mut lists = Vec::new();
        for asking in &mut suite.askings {
            // The verdict says why there is no answer.
            let Some(finished) = self.results.get(asking.run.action).filter(|finished| finished.accepted) else {
                return Ok(());
            };
            let (outcome, group) = (finished.outcome(), &listing.tests[asking.group]);
            let seen = asking.run.observe(&outcome);
            if seen.reached_for_page {
                return Ok(());
            }
            match asking.question.reply(group, &outcome.stdout, &seen.ending) {
                Reply::Tests(tests) if !outcome.truncated => lists.push((asking.group, tests)),
                Reply::Ask(question) => {
                    *asking = self.ask(asking.group, group, question, &suite.programs[group.program], graph)
                }
                Reply::Tests(_) | Reply::Unknown => {
                    let (name, args) = (self.tests.framework.value.name(), asking.question.args.join(" "));
                    let error = self
                        .error(format!("the program does not list its tests for `{args}`"))
                        .quoting(&printed(&outcome));
                    return Err(error
                        .fix(format!("see that its `main` is that of {name}, or hands its arguments on"))
                        .into());
                }
            }
        }

        if lists.len() == suite.askings.len() {
            for (index, tests) in lists.into_iter().rev() {
                listing.tests.splice(index..=index, tests);
            }
            suite.preparations.extend(suite.askings.drain(..).map(|asking| asking.run.action));
        }
        Ok(())
    }
}
