//! One build from end to end: load, plan, execute, publish, judge.

mod activity;
mod doctor;
mod judge;
mod prepared;
mod project;
mod session;

use std::sync::Arc;

pub use doctor::{Diagnosis, doctor};
pub use prepared::survey;
pub use project::Project;

use crate::emulator;
use crate::engine::{Ending, Event, Files, Jobs, Policy, Snapshot, Workspace};
use crate::manifest::Selection;
use crate::model::{Cell, Code, Counts, Finding, Kind, Report, Run, listing};
use crate::plan::Goal;
use prepared::Prepared;
use session::{Recast, Session};

#[derive(Default)]
pub struct Request {
    pub selection: Selection,
    /// Nothing leaves it to a jobserver, or to the number of cores.
    pub jobs: Option<usize>,
    pub install_missing: bool,
}

pub struct Options {
    pub goal: Goal,
    pub policy: Policy,
    pub require_passed: bool,
    /// Whether the report is to say what ran, and when.
    pub timed: bool,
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
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report, Vec<Finding>> {
    let (policy, selection) = (options.policy, &request.selection);
    let asked = (
        &selection.targets,
        &selection.devices,
        selection.overrides.assignments(),
        options.goal,
        options.require_passed,
    );
    let place = (project.manifest_file()?, &project.tools.to_string_lossy(), crate::host::environment());
    let snapshot = Snapshot::new(&project.locations, &(asked, place));
    if let Some(report) = (!policy.rerun && !policy.dry_run).then(|| snapshot.answer()).flatten() {
        return Ok(report);
    }

    let session = Session::run(project, request, options.goal, policy, None, progress)?;
    let mut report = session.workspace.release_after(|| {
        let mut report = judge::report(&session, options.require_passed);
        if report.exit_code() == 0 && !policy.dry_run {
            let counts = report.actions;
            report.actions = Counts { total: counts.total, cached: counts.total, ..Counts::default() };
            snapshot.save(&session.workspace, &report);
            report.actions = counts;
        }
        report
    });
    if policy.explain || options.timed || policy.dry_run {
        report.activity = activity::of(&session);
    }
    session.workspace.trim_cache();
    session.abandon();
    Ok(report)
}

/// Builds and validates other cells in place of those that are selected, and leaves `out/` as it is.
/// Returns them too, in the order of the report.
pub fn rehearse(
    project: &Project,
    request: &Request,
    recast: Recast,
    progress: &dyn Progress,
) -> Result<(Report, Vec<Arc<Cell>>), Vec<Finding>> {
    let session = Session::run(project, request, Goal::Validate, Policy::default(), Some(recast), progress)?;
    let report = session.workspace.release_after(|| judge::report(&session, false));
    session.workspace.trim_cache();
    Ok((report, session.plan.selected.iter().map(|&index| session.plan.cells[index].cell.clone()).collect()))
}

/// The cells that a request selects.
pub fn cells(project: &Project, request: &Request) -> Result<Vec<Arc<Cell>>, Vec<Finding>> {
    Ok(Prepared::load(project, &project.files()?, &request.selection)?.selected.cells)
}

/// Builds one cell, and runs it on this terminal. The report says why that was not possible.
pub fn launch(
    project: &Project,
    request: &Request,
    args: Vec<String>,
    progress: &dyn Progress,
) -> Result<Ending, Box<Report>> {
    let refuse = |findings: Vec<Finding>| Box::new(findings.into());
    let session = Session::run(project, request, Goal::Launch, Policy::default(), None, progress).map_err(refuse)?;
    let report = session.workspace.release_after(|| judge::report(&session, false));
    let planned = &session.plan.cells[session.plan.selected[0]];
    if let Some(why) = planned.build.as_ref().and_then(|build| build.why_not_run) {
        return Err(refuse(vec![Finding::error(Code::BadInput, format!("it cannot be run: {why}"))]));
    }
    let ready = planned.build.as_ref().and_then(|build| Some((build, build.emulator.as_ref()?)));
    let Some((build, emulator)) = ready.filter(|_| report.exit_code() == 0) else { return Err(report.into()) };
    // What only drivers run does nothing by itself.
    let runs = &planned.cell.recipe.runs;
    let driver = runs[0].driver.clone().filter(|_| runs.iter().all(|run| run.driver.is_some()));
    let run = Run { args, driver, ..Run::plain(&planned.cell.target.place) };
    let action = emulator::action(&**emulator, &build.product, &planned.cell, &run, &[]);
    let outcome = session.workspace.run_attached(&action, &session.results);
    session.workspace.trim_cache();
    Ok(emulator.observe(&outcome.map_err(fault).map_err(refuse)?, &planned.cell, &run).ending)
}

/// Why these cells are not the one program that `run` needs.
fn unfit_to_launch(cells: &[Arc<Cell>]) -> Option<Finding> {
    let refusal = |message: String| Finding::error(Code::BadInput, message);
    match cells {
        [] => Some(refusal("a step is not a program".into())),
        [cell, ..] if cell.kind != Kind::Program => Some(refusal(format!("\"{}\" is a library", cell.target.value))),
        [cell] => cell.obstacle().map(refusal),
        _ => {
            let devices = listing(cells.iter().map(|cell| &cell.device.value));
            Some(refusal("`run` needs exactly one device".into()).fix(format!("choose one of {devices} with `-d`")))
        }
    }
}

pub fn clean(project: &Project, progress: &dyn Progress) -> Result<(), Vec<Finding>> {
    project.manifest_file()?;
    let jobs = Jobs::new(Some(1)).map_err(|error| fault(error.into()))?;
    open(project, project.files()?, jobs, false, progress)?.clean().map_err(fault)
}

fn open(
    project: &Project,
    files: Files,
    jobs: Jobs,
    rerun: bool,
    progress: &dyn Progress,
) -> Result<Workspace, Vec<Finding>> {
    let waiting = || progress.say(&format!("waiting for another build that is using {}", project.locations.out));
    Workspace::open(project.locations.clone(), files, jobs, rerun, waiting).map_err(fault)
}
