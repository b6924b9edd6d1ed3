//! Results to a report. Each check of a cell ends as passed, failed or not run, and `evidence::fold` gives its status.

mod allows;
mod baseline;
mod cell;
mod checks;
mod evidence;
mod held;
mod log;
mod run;
mod size;
mod step;
mod twin;
mod work;

use std::collections::HashSet;

pub use baseline::Baseline;

use super::session::Session;
use crate::build::plan::Build;
use crate::engine::{ActionId, Ending, Finished, Outcome};
use crate::model::{CellReport, Code, Counts, Finding, Limit, Report, unknown};
use crate::platform::Inspection;
use cell::Gathered;
use evidence::Reason;

#[derive(Default, serde::Serialize)]
pub struct Judging {
    pub require_passed: bool,
    pub require_held: Vec<Limit>,
    /// Whether the report is to have the commands, what they printed, and when they ran.
    pub in_detail: bool,
    pub baseline: Option<Baseline>,
}

pub fn report(session: &Session, judging: &Judging) -> Report {
    let plan = &session.plan;
    let gathered = Gathered::of(session);
    let mut cells: Vec<_> =
        plan.selected.iter().map(|&index| cell::report(session, index, &gathered, judging)).collect();
    for (&index, report) in plan.selected.iter().zip(&mut cells) {
        baseline::compare(judging.baseline.as_ref(), &plan.cells[index].cell, report);
        if judging.in_detail {
            report.log = log::of(session, &plan.cells[index]);
        }
    }
    allows::warn_of_idle(session, &gathered.findings, &mut cells);

    let mut findings = session.findings.clone();
    findings.extend(unobserved(session));
    findings.extend(unmatched_runs(session, &cells));
    let mut steps = Vec::new();
    for planned in &plan.steps {
        steps.push(step::report(session, planned, &mut findings));
    }

    let mut report = Report { actions: counts(session), cells, steps, remarks: remarks(session), ..findings.into() };
    // Work that was left undone for no error is no success, though it leaves a cell or a step only `skipped`.
    if report.exit_code() == 0 && !session.policy.dry_run && is_unfinished(session) {
        let why = session.stopped.unwrap_or("the build kept being disturbed");
        report.findings.push(Finding::error(Code::ActionFailed, format!("{why}, and its work is not finished")));
    }
    report
}

/// An error for each `--run` that matches nothing, where all that it could match is known.
fn unmatched_runs(session: &Session, cells: &[CellReport]) -> Vec<Finding> {
    let is_known = |build: &Build| build.suite.as_ref().is_none_or(|suite| suite.entries.is_some());
    let planned = session.plan.selected.iter().map(|&index| &session.plan.cells[index]);
    if !planned.filter_map(|planned| planned.build.as_ref()).all(is_known) {
        return Vec::new();
    }
    let names = || cells.iter().flat_map(|cell| &cell.runs).map(|run| run.name.as_str());
    let unmatched = session.plan.choice.patterns.iter().filter(|pattern| !names().any(|name| pattern.is_match(name)));
    unmatched.flat_map(|pattern| unknown("run or test", pattern.glob().glob(), names()).into_bad_input()).collect()
}

/// A note, if some results rest on depfiles alone.
fn unobserved(session: &Session) -> Option<Finding> {
    let is_listed = |id: &&ActionId| session.results.get(**id).is_some_and(|done| done.accepted && done.is_listed);
    let mut listed = session.wanted.iter().filter(is_listed);
    let first = &session.plan.graph.action(*listed.next()?).label;
    let which = match listed.count() {
        0 => format!("`{first}`"),
        more => format!("`{first}` and {more} more"),
    };
    let why =
        session.workspace.files.obstacle_to_observing().map_or(", as on a worker".into(), |why| format!(" ({why})"));
    let message = format!("{which} could not be observed{why}, so only declared inputs and depfiles are tracked");
    Some(
        Finding::note(Code::NotEnforced, message)
            .fix("after a change to any other file, pass `--rerun`; see docs/reference/rebuilds.md"),
    )
}

fn is_unfinished(session: &Session) -> bool {
    let lacks_result = |id: &ActionId| session.results.get(*id).is_none();
    if !session.wanted.iter().any(lacks_result) {
        return false;
    }
    // In a build that nothing stopped, a twin that could not be built is its own cell's concern.
    session.stopped.is_some() || session.plan.wanted().iter().any(lacks_result)
}

fn counts(session: &Session) -> Counts {
    let mut counts = Counts { total: session.wanted.len(), ..Counts::default() };
    for &id in &session.wanted {
        if let Some(attempt) = session.results.attempt(id) {
            if !session.policy.dry_run {
                counts.ran += 1;
            }
            if attempt.was_remote {
                counts.ran_remotely += 1;
            }
        } else if let Some(finished) = session.results.get(id) {
            counts.cached += 1;
            if finished.was_fetched {
                counts.cached_remotely += 1;
            }
        }
    }
    counts.blocked = counts.total - counts.ran - counts.cached;
    counts
}

/// Why an action that is wanted has no result.
fn missing(session: &Session) -> Reason {
    session.stopped.map_or(Reason::Blocked, |why| Reason::Skipped(why.into()))
}

/// What an inspection that takes a second look has found. If it could not tell, the first findings stand.
fn second_findings(session: &Session, action: ActionId) -> Vec<Finding> {
    session.results.get(action).and_then(|finished| Inspection::findings(&finished.outcome())).unwrap_or_default()
}

/// Where a check has failed for a fault of this machine, its findings say what to do about that.
fn advised(findings: Vec<Finding>, finished: &Finished) -> Vec<Finding> {
    match finished.advice.as_deref() {
        Some(advice) => findings.into_iter().map(|finding| finding.fix(advice)).collect(),
        None => findings,
    }
}

fn how_it_ended(outcome: &Outcome) -> String {
    match &outcome.ending {
        Ending::Error(cause) => cause.clone(),
        ending => format!("the command {ending}"),
    }
}

/// The actions that some products need, as far as they have finished.
fn finished(
    session: &Session,
    roots: impl IntoIterator<Item = ActionId>,
) -> impl Iterator<Item = (ActionId, &Finished)> {
    session.plan.graph.closure(roots).into_iter().filter_map(|id| Some((id, session.results.get(id)?)))
}

fn remarks(session: &Session) -> Vec<(String, String)> {
    let plan = &session.plan;
    let of_cells = plan.cells.iter().filter_map(|planned| planned.build.as_ref()).flat_map(Build::producers);
    let of_steps =
        plan.steps.iter().flat_map(|step| &step.actions).filter_map(|&id| Some((id, session.results.get(id)?)));

    let mut seen = HashSet::new();
    let mut remarks = Vec::new();
    for (id, finished) in of_steps.chain(finished(session, of_cells)) {
        let said = &finished.outcome().stderr;
        if finished.accepted && !said.is_empty() && seen.insert(said.clone()) {
            remarks.push((plan.graph.action(id).label.clone(), said.clone()));
        }
    }
    remarks
}
