//! One build from end to end: load, plan, execute, publish, judge.

mod doctor;
mod judge;
mod project;
mod session;

pub use doctor::{Diagnosis, doctor};
pub use project::Project;

use crate::emulator;
use crate::engine::{Ending, Event, Workspace};
use crate::manifest::Selection;
use crate::model::{Code, Finding, Kind, Report, Run};
use crate::plan::Goal;
use session::Session;

pub struct Request {
    pub selection: Selection,
    pub jobs: usize,
    pub install_missing: bool,
}

/// Whoever shows how a build is getting on.
pub trait Progress: Sync {
    fn event(&self, event: Event);
    fn say(&self, line: &str);
    /// Called before anything else takes the terminal.
    fn finish(&self);
}

/// A fault of the machine rather than of the project, such as a full disk.
fn fault(error: anyhow::Error) -> Vec<Finding> {
    vec![Finding::error(Code::ActionFailed, format!("{error:#}"))]
}

pub fn build(
    project: &Project,
    request: &Request,
    goal: Goal,
    require_passed: bool,
    progress: &dyn Progress,
) -> Report {
    match Session::run(project, request, goal, progress) {
        Ok(session) => judge::report(&session, require_passed),
        Err(findings) => findings.into(),
    }
}

/// Builds one cell, and runs it on this terminal. The report says why that was not possible.
pub fn launch(
    project: &Project,
    request: &Request,
    args: Vec<String>,
    progress: &dyn Progress,
) -> Result<Ending, Report> {
    let session = Session::run(project, request, Goal::Launch, progress)?;
    let report = judge::report(&session, false);
    let planned = &session.plan.cells[session.plan.selected[0]];
    let ready = planned.build.as_ref().and_then(|build| Some((build, build.emulator.as_ref()?)));
    let Some((build, emulator)) = ready.filter(|_| report.exit_code() == 0) else { return Err(report) };
    let run = Run { args, ..Run::plain(&planned.cell.target.place) };
    let action = emulator::action(&**emulator, &build.product, &planned.cell, &run);
    Ok(session.workspace.run_attached(&action, &session.results).map_err(fault)?)
}

/// Why these cells are not the one program that `run` needs.
fn unfit_to_launch(cells: &[crate::model::Cell]) -> Option<Finding> {
    let refusal = |message: String| Finding::error(Code::BadInput, message);
    match cells {
        [cell] if cell.kind != Kind::Program => Some(refusal(format!("\"{}\" is a library", cell.target.value))),
        [cell] => cell.obstacle().map(refusal),
        _ => {
            let devices = crate::model::listing(cells.iter().map(|cell| &cell.device.value));
            Some(refusal("`run` needs exactly one device".into()).fix(format!("choose one of {devices} with `-d`")))
        }
    }
}

pub fn clean(project: &Project, progress: &dyn Progress) -> Result<(), Vec<Finding>> {
    project.manifest_file()?;
    open(project, progress)?.clean().map_err(fault)
}

fn open(project: &Project, progress: &dyn Progress) -> Result<Workspace, Vec<Finding>> {
    let waiting = || progress.say(&format!("waiting for another build that is using {}", project.locations.out));
    Workspace::open(project.locations.clone(), waiting).map_err(fault)
}
