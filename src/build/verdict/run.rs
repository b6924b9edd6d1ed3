//! The evidence of one run, with that of the twin that it needs.

use super::evidence::{Checked, Evidence, Reason};
use super::{how_it_ended, missing, second_findings};
use crate::build::plan::{Planned, PlannedRun, SecondLook};
use crate::build::session::{self, Session};
use crate::engine::{Ending, Outcome};
use crate::model::{Cell, Finding, Gap, Key, Limit, Run, RunReport, RunStatus, Screenshot, Usage, listing};
use crate::platform::emulator::{self, Doubts, Observation};

pub struct CheckedRun {
    pub name: String,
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
    fn not_run(run: &Run, reason: Reason) -> Self {
        Self {
            name: run.label().into(),
            checked: Checked::not_run(reason),
            usage: None,
            was_watched: false,
            gaps: Vec::new(),
            screenshots: Vec::new(),
        }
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
    match &planned.build {
        Some(build) if !build.runs.is_empty() => build.runs.iter().map(|run| check(session, index, run)).collect(),
        _ => planned.cell.recipe.runs.iter().map(|run| CheckedRun::not_run(run, unplanned(planned))).collect(),
    }
}

fn unplanned(planned: &Planned) -> Reason {
    let Some(build) = &planned.build else { return planned.cell.obstacle().map_or(Reason::Blocked, Reason::Skipped) };
    let unasked = if build.emulator.is_some() { "this command gives no verdict" } else { "`--no-validate` was given" };
    Reason::Unanswered(build.why_not_run.unwrap_or(unasked).into())
}

fn check(session: &Session, index: usize, run: &PlannedRun) -> CheckedRun {
    let Some(finished) = session.results.get(run.action) else {
        return CheckedRun::not_run(run.declared(), missing(session));
    };
    let outcome = &*finished.outcome();
    let seen = run.observe(outcome);
    if seen.reached_for_page && session.stopped.is_some() {
        return CheckedRun::not_run(run.declared(), missing(session));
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
    CheckedRun { name: run.declared().label().into(), checked, usage, was_watched, gaps, screenshots }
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

/// Why a twin has not said whether a run kept to its limits.
struct NoAnswer {
    /// It follows "its twin".
    what: String,
    printed: String,
    /// Whether the whole build stopped, and the twin is not to blame.
    was_stopped: bool,
}

impl NoAnswer {
    fn new(what: String, printed: &str) -> Self {
        Self { what, printed: printed.into(), was_stopped: false }
    }

    fn unfinished(session: &Session) -> Self {
        match session.stopped {
            Some(why) => Self { was_stopped: true, ..Self::new(why.into(), "") },
            None => Self::new("did not finish".into(), ""),
        }
    }

    /// One for each limit that is left in doubt.
    fn warnings(&self, cell: &Cell, run: &Run, doubts: Doubts) -> Vec<Finding> {
        let mut limits = Vec::new();
        if doubts.heap {
            limits.push((Limit::Heap, cell.settings.cap_key()));
        }
        if doubts.stack {
            limits.push((Limit::Stack, Key::Stack));
        }

        let keys = listing(limits.iter().map(|(_, key)| format!("`{key}`")));
        let message = format!(
            "only a twin with its limits lifted can show whether {} kept to {keys}, and its twin {}",
            run.title(),
            self.what
        );
        let warning = |(limit, key)| {
            let warning = Finding::not_enforced(Gap::Escaped(limit), &message).setting(key).quoting(&self.printed);
            let warning = warning.fix("`handheld fit -v` builds and runs the same twin, and gives its commands");
            cell.locate(Finding { run: Some(run.label().into()), ..warning })
        };
        limits.into_iter().map(warning).collect()
    }

    /// What becomes of a run with these findings of its own.
    fn leaves(self, mut findings: Vec<Finding>, warnings: Vec<Finding>) -> Checked {
        if self.was_stopped {
            return Checked::incomplete(findings, Reason::Skipped(self.what));
        }
        // A run that has failed needs no twin to say so.
        if !findings.iter().any(Finding::is_error) {
            findings.extend(warnings.into_iter().take(1));
        }
        Checked::incomplete(findings, Reason::Unanswered(format!("its twin {}", self.what)))
    }
}

/// Returns the limits that a twin saw broken, of those that the run left in doubt.
fn ask_about_doubts(
    session: &Session,
    run: &PlannedRun,
    look: Option<&SecondLook>,
    seen: &Observation,
) -> Result<Vec<Finding>, NoAnswer> {
    if !run.needs_twin(seen) {
        return Ok(Vec::new());
    }
    match look {
        Some(SecondLook::Measurement(Ok(twin))) => ask_twin(session, twin, seen),
        Some(SecondLook::Measurement(Err(error))) => {
            Err(NoAnswer::new(format!("could not be planned: {}", error.message()), ""))
        }
        Some(SecondLook::Naming(_)) | None => Err(NoAnswer::unfinished(session)),
    }
}

fn ask_twin(session: &Session, twin: &PlannedRun, run: &Observation) -> Result<Vec<Finding>, NoAnswer> {
    let Some(finished) = session.results.get(twin.action) else { return Err(why_not_run(session, twin)) };
    let cell = &twin.cell;
    let seen = twin.observe(&finished.outcome());

    let mut breaches = Vec::new();
    if run.doubts.stack {
        breaches.extend(seen.usage.over_stack(cell).or_else(|| seen.usage.over_thread_stack(cell)));
    }
    if run.doubts.heap {
        breaches.extend(seen.usage.over_cap(cell));
    }

    if breaches.is_empty() && !went_the_same_way(&finished.outcome(), &seen, run, cell) {
        let what = match &seen.ending {
            ending @ (Ending::TimedOut | Ending::Error(_)) => ending.to_string(),
            _ if seen.is_blind => "was not watched to its end".into(),
            ending if *ending == run.ending => "did not stop where the run did".into(),
            ending => format!("{ending}, unlike the run"),
        };
        return Err(NoAnswer::new(what, &emulator::printed(&finished.outcome())));
    }
    Ok(breaches)
}

/// A twin that ended otherwise than the run has not measured all that the run did.
fn went_the_same_way(outcome: &Outcome, twin: &Observation, run: &Observation, cell: &Cell) -> bool {
    if twin.is_blind || matches!(outcome.ending, Ending::TimedOut | Ending::Error(_)) {
        return false;
    }
    // A program that gets by without some memory may well do something else where it gets all.
    let may_differ = cell.copes_with_refusal() && matches!(twin.ending, Ending::Exit(_));
    may_differ || (twin.ending == run.ending && twin.stopped == run.stopped)
}

fn why_not_run(session: &Session, twin: &PlannedRun) -> NoAnswer {
    let mut inputs = super::finished(session, [twin.action]);
    if let Some((id, failed)) = inputs.find(|(_, finished)| !finished.accepted) {
        let label = &session.plan.graph.action(id).label;
        let outcome = &*failed.outcome();
        let what = format!("was not built: cannot {label}: {}", how_it_ended(outcome));
        return NoAnswer::new(what, &format!("{}{}", outcome.stderr, outcome.stdout));
    }
    NoAnswer::unfinished(session)
}
