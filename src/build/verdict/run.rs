//! The evidence of each of a cell's runs and tests.

use super::evidence::{Checked, Evidence, Reason};
use super::twin::ask_about_doubts;
use super::{missing, second_findings, work};
use crate::build::plan::{Entry, PlannedRun, SecondLook};
use crate::build::session::{self, Session};
use crate::engine::{Ending, Outcome};
use crate::model::{Code, Finding, RunReport, RunStatus, Screenshot, Usage};
use crate::platform::emulator;
use crate::platform::suite::Obstacle;

/// The name of the entry that stands for a suite whose tests are not known.
const UNLISTED: &str = "tests";

pub struct CheckedRun {
    pub name: String,
    is_test: bool,
    pub checked: Checked,
    /// What it used, if it came to an end.
    pub usage: Option<Usage>,
    /// Whether its emulator saw it from start to end.
    pub was_watched: bool,
    /// Those that its watcher and its twin left, also where an error has taken their place among the findings.
    pub gaps: Vec<Finding>,
    screenshots: Vec<Screenshot>,
}

impl CheckedRun {
    fn not_run(name: &str, is_test: bool, reason: Reason) -> Self {
        Self {
            name: name.into(),
            is_test,
            checked: Checked::not_run(reason),
            usage: None,
            was_watched: false,
            gaps: Vec::new(),
            screenshots: Vec::new(),
        }
    }

    pub fn is_excused(&self) -> bool {
        matches!(self.checked.evidence, Evidence::NotRun(Reason::Excused(_)))
    }

    pub fn report(&self) -> RunReport {
        let (status, reason) = match &self.checked.evidence {
            Evidence::Passed => (RunStatus::Passed, None),
            Evidence::Failed(_) => (RunStatus::Failed, None),
            Evidence::NotRun(reason) => (RunStatus::NotRun, Some(reason.text().into())),
        };
        RunReport {
            name: self.name.clone(),
            status,
            reason,
            is_test: self.is_test,
            is_excused: self.is_excused(),
            usage: self.usage.clone(),
            screenshots: self.screenshots.clone(),
        }
    }
}

/// One for each run that the cell declares, whatever became of it.
pub fn all(session: &Session, index: usize) -> Vec<CheckedRun> {
    let planned = &session.plan.cells[index];
    if planned.cell.variant.is_wrapped {
        return Vec::new();
    }
    let Some(build) = &planned.build else {
        let reason = planned.cell.obstacle().map_or(Reason::Blocked, Reason::Skipped);
        let runs = planned.cell.recipe.runs_beside_tests().map(|(_, run)| (run.label(), false));
        let names = runs.chain(planned.cell.recipe.tests.as_ref().map(|_| (UNLISTED, true)));
        return names.map(|(name, is_test)| CheckedRun::not_run(name, is_test, reason.clone())).collect();
    };

    let tests = build.suite.iter().flat_map(|suite| suite.entries.iter().flatten());
    let mut runs: Vec<_> = build.entries.iter().chain(tests).map(|entry| check_entry(session, index, entry)).collect();
    if build.suite.as_ref().is_some_and(|suite| suite.entries.is_none()) {
        runs.push(CheckedRun::not_run(UNLISTED, true, missing(session)));
    }
    runs
}

fn check_entry(session: &Session, index: usize, entry: &Entry) -> CheckedRun {
    match &entry.fate {
        Ok(times) => over_all_times(times.iter().map(|run| check(session, index, run)).collect(), &times[0]),
        Err(Obstacle { reason, is_excused }) => {
            let reason = if *is_excused { Reason::Excused(reason.clone()) } else { Reason::Unanswered(reason.clone()) };
            CheckedRun::not_run(&entry.name, entry.is_test, reason)
        }
    }
}

/// The worst of a run's times stands for them all.
fn over_all_times(times: Vec<CheckedRun>, run: &PlannedRun) -> CheckedRun {
    let rank = |time: &CheckedRun| match time.checked.evidence {
        Evidence::Failed(_) => 0,
        Evidence::NotRun(Reason::Excused(_)) => 3,
        Evidence::NotRun(_) => 1,
        Evidence::Passed => 2,
    };
    let failed = times.iter().filter(|time| matches!(time.checked.evidence, Evidence::Failed(_))).count();
    let passed = times.iter().filter(|time| matches!(time.checked.evidence, Evidence::Passed)).count();
    let gaps: Vec<_> = times.iter().flat_map(|time| time.gaps.clone()).collect();
    let mut worst = CheckedRun { gaps, ..times.into_iter().min_by_key(rank).expect("it runs at least once") };

    if failed > 0 && passed > 0 {
        let declared = run.declared();
        let message = format!("{} failed {failed} of {} times", declared.title(), failed + passed);
        let flaky = Finding::error(Code::Flaky, message).fix("look for a race, or a use of the time or of chance");
        let flaky = run.cell.review(Finding { run: Some(declared.label().into()), ..flaky.at(&declared.place) });
        worst.checked = Checked::ended([flaky].into_iter().chain(worst.checked.findings().cloned()).collect());
    }
    worst
}

fn check(session: &Session, index: usize, run: &PlannedRun) -> CheckedRun {
    let (name, is_test) = (run.declared().label(), run.declared().test.is_some());
    let Some(finished) = session.results.get(run.action) else {
        return CheckedRun::not_run(name, is_test, missing(session));
    };
    let outcome = &*finished.outcome();
    let mut seen = run.observe(outcome);
    if seen.reached_for_page && session.stopped.is_some() {
        return CheckedRun::not_run(name, is_test, missing(session));
    }
    let mut gaps: Vec<_> = seen.causes.iter().filter(|cause| cause.gap.is_some()).cloned().collect();

    let look = session.plan.second_looks.get(&(index, run.action));
    let named = match look {
        Some(SecondLook::Naming(action)) => second_findings(session, *action),
        _ => Vec::new(),
    };
    let mut checked = match ask_about_doubts(session, run, look, &seen) {
        Ok(breaches) => Checked::ended(super::advised(run.findings(outcome, &[named, breaches].concat()), finished)),
        Err(why) => {
            let warnings = why.warnings(&run.cell, run.declared(), seen.doubts);
            gaps.extend_from_slice(&warnings);
            why.leaves(run.findings(outcome, &named), warnings)
        }
    };

    if let (Some(why), Evidence::Passed) = (&seen.not_run, &checked.evidence) {
        checked.evidence = Evidence::NotRun(Reason::Unanswered(why.headline().into()));
    }
    if matches!(checked.evidence, Evidence::Passed) && emulator::was_skipped(outcome, &seen, run.declared()) {
        return CheckedRun::not_run(name, is_test, Reason::Excused("it has skipped itself".into()));
    }
    if let Some(counted) = &mut seen.usage.instructions {
        run.emulator.name_functions(counted, &run.product, &|file| session.workspace.read(file, &session.results));
    }
    if run.cell.counts_instructions() && matches!(checked.evidence, Evidence::Passed) {
        checked = work::within_budget(checked, seen.usage.instructions.as_ref(), &run.cell, run.declared());
    }
    // A twin may fail a cell, but never pass one.
    if run.cell.variant.is_twin
        && let Evidence::Passed = checked.evidence
    {
        checked.evidence = Evidence::NotRun(Reason::Unanswered("only a twin of the program ran".into()));
    }

    // What a run used up to a limit of the emulator's is no measurement.
    let usage = if seen.not_run.is_some() { None } else { Some(seen.usage) };
    let was_watched = usage.is_some() && !seen.is_blind && !matches!(outcome.ending, Ending::Error(_));
    let screenshots = published_screenshots(session, run, outcome);
    CheckedRun { name: name.into(), is_test, checked, usage, was_watched, gaps, screenshots }
}

fn published_screenshots(session: &Session, run: &PlannedRun, outcome: &Outcome) -> Vec<Screenshot> {
    let folder = session::screenshots_folder(&run.cell);
    if session.is_trial || !matches!(session.published.get(&folder), Some(Ok(_))) {
        return Vec::new();
    }
    let folder = session.workspace.out().join(&folder);
    let pictures = run.screenshots(&session.plan.graph, outcome).into_iter();
    pictures.map(|(file, screenshot)| Screenshot { path: folder.join(&file.name), ..screenshot }).collect()
}
