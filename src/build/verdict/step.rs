//! A step is built once all of its outputs are published.

use super::how_it_ended;
use crate::build::plan::PlannedStep;
use crate::build::session::Session;
use crate::engine::{File, Finished};
use crate::model::{Code, Finding, Status, StepReport, extend_unique};

/// How many failed actions of one step are reported.
const STEP_FAILURES: usize = 10;

pub fn failure(step: &PlannedStep, label: &str, finished: &Finished) -> Finding {
    let outcome = &*finished.outcome();
    Finding::error(Code::ActionFailed, format!("cannot {label}: {}", how_it_ended(outcome)))
        .fix(finished.advice.as_deref().unwrap_or("a step sees only its `inputs`, and must write each `output`"))
        .at(&step.name.place)
        .quoting(&format!("{}{}", outcome.stderr, outcome.stdout))
}

/// Adds its findings to `findings`.
pub fn report(session: &Session, step: &PlannedStep, findings: &mut Vec<Finding>) -> StepReport {
    let mut own = step.problems.clone();
    own.extend(failures(session, step));

    let mut outputs = Vec::new();
    match session.published.get(&step.folder) {
        Some(Ok(_)) => {
            let is_built = |file: &&File| file.producer().is_some_and(|id| session.results.accepted(id));
            outputs.extend(step.outputs.iter().filter(is_built).map(|file| file.name.clone()));
        }
        Some(Err(error)) => own.push(Finding::error(Code::ActionFailed, format!("{error:#}")).at(&step.name.place)),
        None => {}
    }

    let status = if !own.is_empty() {
        Status::Failed
    } else if outputs.len() == step.outputs.len() {
        Status::Built
    } else if session.stopped.is_some() {
        Status::Skipped
    } else {
        Status::Failed
    };
    extend_unique(findings, own);
    let folder = session.workspace.out().join(&step.folder);
    StepReport { name: step.name.value.clone(), device: step.device.clone(), status, folder, outputs }
}

/// An error for each of the first actions that failed, and one that counts the rest.
fn failures(session: &Session, step: &PlannedStep) -> Vec<Finding> {
    let mut errors = Vec::new();
    let mut more: usize = 0;
    for &id in &step.actions {
        let Some(finished) = session.results.get(id) else { continue };
        if finished.accepted {
            continue;
        }
        if errors.len() < STEP_FAILURES {
            errors.push(failure(step, &session.plan.graph.action(id).label, finished));
        } else {
            more += 1;
        }
    }

    if more > 0 {
        let message = format!("{more} more commands of step {} failed", step.name.value);
        errors.push(Finding::error(Code::ActionFailed, message).at(&step.name.place));
    }
    errors
}
