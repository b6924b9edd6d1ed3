//! What a twin says of the limits that a run has left in doubt.

use super::evidence::{Checked, Reason};
use super::how_it_ended;
use crate::build::plan::{PlannedRun, SecondLook};
use crate::build::session::Session;
use crate::engine::{Ending, Outcome};
use crate::model::{Cell, Finding, Gap, Key, Limit, Run, listing};
use crate::platform::emulator::{self, Doubts, Observation};

/// Why a twin has not said whether a run kept to its limits.
pub struct NoAnswer {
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
    pub fn warnings(&self, cell: &Cell, run: &Run, doubts: Doubts) -> Vec<Finding> {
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
    pub fn leaves(self, mut findings: Vec<Finding>, warnings: Vec<Finding>) -> Checked {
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
pub fn ask_about_doubts(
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
