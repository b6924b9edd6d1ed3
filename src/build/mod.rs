//! One build from end to end: load, plan, execute, publish, judge.

mod activity;
mod launch;
mod load;
pub mod plan;
mod project;
mod session;
mod verdict;

use std::path::Path;
use std::sync::Arc;

pub use launch::{Launched, Ready, launch};
pub use load::{Prepared, survey};
pub use project::Project;
pub use verdict::{Baseline, Judging};

use crate::engine::remote::Remote;
use crate::engine::{Event, Fault, Files, Jobs, Policy, Snapshot, Watchlist, Workspace};
use crate::manifest::Selection;
use crate::model::{Cell, Code, Counts, Finding, Findings, Report, RunStatus};
use plan::{Goal, RunChoice};
use session::{Session, Substitute};

#[derive(Default)]
pub struct Request {
    pub selection: Selection,
    pub runs: RunChoice,
    /// Nothing leaves it to a jobserver, or to the number of cores.
    pub jobs: Option<usize>,
    pub install_missing: bool,
    pub remote: Option<Arc<Remote>>,
}

pub struct Options {
    pub goal: Goal,
    pub policy: Policy,
    pub judging: Judging,
}

/// Whoever shows how a build is getting on.
pub trait Progress: Sync {
    fn event(&self, event: Event);
    fn say(&self, line: &str);
    /// The same, for what `-q` leaves out.
    fn mention(&self, line: &str);
    fn shows_commands(&self) -> bool;
    /// Called before anything else takes the terminal.
    fn finish(&self);
}

/// A fault of the machine rather than of the project, such as a full disk.
fn fault(error: anyhow::Error) -> Findings {
    Finding { fix: Fault::advice_for(&error), ..Finding::error(Code::ActionFailed, format!("{error:#}")) }.into()
}

pub fn build(
    project: &Project,
    request: &Request,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report, Findings> {
    let policy = options.policy;
    let snapshot = snapshot_for(project, request, options)?;
    if !policy.rerun
        && !policy.dry_run
        && request.runs.repeat.is_none()
        && let Some(report) = snapshot.answer()
    {
        return Ok(report);
    }

    let session = Session::run(project, project.files()?.into(), request, options.goal, policy, None, progress)?;
    let report = conclude(&session, options, &snapshot);
    session.abandon();
    Ok(report)
}

/// One of the builds of a process that goes on, with all that it looked at, even if the manifest could not be read.
/// The caller will write `reports`.
pub fn build_and_list(
    project: &Project,
    request: &Request,
    options: &Options,
    reports: &[&Path],
    progress: &dyn Progress,
) -> Result<(Report, Watchlist), Findings> {
    let snapshot = snapshot_for(project, request, options)?;
    let files = Arc::new(project.files()?.for_watching(reports));
    let report = match Session::run(project, files.clone(), request, options.goal, options.policy, None, progress) {
        Ok(session) => {
            let report = conclude(&session, options, &snapshot);
            if session.has_blind_failure() {
                files.look_at_project();
            }
            report
        }
        Err(findings) => findings.into(),
    };
    Ok((report, files.watchlist()))
}

/// Judges a build, and saves what makes the next one faster.
fn conclude(session: &Session, options: &Options, snapshot: &Snapshot) -> Report {
    let policy = options.policy;
    let mut report = session.workspace.release_after(|| {
        let mut report = verdict::report(session, &options.judging);
        if report.exit_code() == 0 && !policy.dry_run && is_lasting(&report) {
            // A build that the snapshot answers runs nothing, so the saved report counts every action as cached.
            let counts = report.actions;
            report.actions = Counts { total: counts.total, cached: counts.total, ..Counts::default() };
            snapshot.save(&session.workspace, &report);
            report.actions = counts;
        }
        report
    });
    if policy.explain || options.judging.in_detail || policy.dry_run {
        report.activity = activity::of(session);
    }

    session.workspace.trim_cache();
    report
}

/// The snapshot is named by all that decides the report beside files.
fn snapshot_for(project: &Project, request: &Request, options: &Options) -> Result<Snapshot, Findings> {
    let Selection { targets, devices, overrides } = &request.selection;
    let runs: Vec<_> = request.runs.patterns.iter().map(|pattern| pattern.glob().glob()).collect();
    let asked = (targets, devices, runs, request.runs.repeat, overrides.assignments(), options.goal, &options.judging);
    let place = (
        project.manifest_file()?,
        &project.tools.to_string_lossy(),
        crate::host::environment(),
        crate::platform::environment(),
    );
    let remote = request.remote.as_ref().and_then(|remote| remote.mark());
    Ok(Snapshot::new(&project.locations, &(asked, place, remote)))
}

/// Whether the same files would give the same report again. A server may come back, and a twin may then answer.
fn is_lasting(report: &Report) -> bool {
    let missed_server = report.findings.iter().any(|finding| finding.code == Code::RemoteUnavailable);
    let mut runs = report.cells.iter().flat_map(|cell| &cell.runs);
    let missed_twin = runs.any(|run| run.status == RunStatus::NotRun && run.usage.is_some());
    !missed_server && !missed_twin
}

/// Builds and validates other cells in place of those that are selected, and leaves `out/` as it is.
/// Returns them too, in the order of the report.
pub fn trial(
    project: &Project,
    request: &Request,
    substitute: Substitute,
    progress: &dyn Progress,
) -> Result<(Report, Vec<Arc<Cell>>), Findings> {
    let files = project.files()?.into();
    let session = Session::run(project, files, request, Goal::Validate, Policy::default(), Some(substitute), progress)?;
    let judging = Judging { in_detail: true, ..Judging::default() };
    let mut report = session.workspace.release_after(|| verdict::report(&session, &judging));
    report.activity = activity::of(&session);
    session.workspace.trim_cache();

    let cells = session.plan.selected.iter().map(|&index| session.plan.cells[index].cell.clone()).collect();
    Ok((report, cells))
}

/// The cells that a request selects.
pub fn cells(project: &Project, request: &Request) -> Result<Vec<Arc<Cell>>, Findings> {
    Ok(Prepared::load(project, &project.files()?, &request.selection)?.selected.cells)
}

pub fn clean(project: &Project, progress: &dyn Progress) -> Result<(), Findings> {
    project.manifest_file()?;
    let jobs = Jobs::new(Some(1)).map_err(|error| fault(error.into()))?;
    open(project, project.files()?.into(), jobs, false, progress)?.clean().map_err(fault)
}

fn open(
    project: &Project,
    files: Arc<Files>,
    jobs: Jobs,
    rerun: bool,
    progress: &dyn Progress,
) -> Result<Workspace, Findings> {
    let waiting = || progress.say(&format!("waiting for another build that is using {}", project.locations.out));
    Workspace::open(project.locations.clone(), files, jobs, rerun, waiting).map_err(fault)
}
