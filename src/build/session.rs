//! The stages of a build that touch the machine: executing and publishing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rayon::prelude::*;

use super::load::Surroundings;
use super::plan::{Build, Goal, Plan, PlannedStep, Planner};
use super::{Prepared, Progress, Project, Request, fault};
use crate::engine::{ActionId, Dir, Event, File, FilePath, Files, Jobs, Policy, Results, Workspace, interrupt};
use crate::manifest::{Manifest, Selected};
use crate::model::{Cell, Code, Finding, Findings};
use crate::platform::each_once;

/// How often a build starts over because the cache lost a file or a source was edited under it.
const RESTARTS: usize = 3;

const SCREENSHOTS: &str = "_screenshots";

const PANICKED: &str = "a bug in handheld stopped the build";

/// A build that has run, and is ready to be judged.
pub struct Session {
    pub workspace: Workspace,
    pub policy: Policy,
    pub plan: Plan,
    pub results: Results,
    pub wanted: Vec<ActionId>,
    /// Whether it leaves the output folder as it is.
    pub is_trial: bool,
    /// Why the build ended before its work did. It is settled once, so that every check is judged alike.
    pub stopped: Option<&'static str>,
    /// By folder: the size of the files, or why they could not be published.
    pub published: HashMap<FilePath, Result<u64>>,
    /// Those that belong to no cell or step.
    pub findings: Vec<Finding>,
    /// When each stage began, and then when the last ended.
    pub stages: Vec<(&'static str, Instant)>,
}

/// Where a cell's files go, below the output directory.
pub fn folder(cell: &Cell) -> FilePath {
    FilePath::new(&cell.device.value).join(&cell.target.value)
}

/// The same for the pictures that its runs took.
pub fn screenshots_folder(cell: &Cell) -> FilePath {
    FilePath::new(SCREENSHOTS).join(&folder(cell))
}

/// Gives the cell to build in place of a selected one, if any.
pub type Substitute<'a> = &'a dyn Fn(&Cell) -> Option<Cell>;

impl Session {
    /// With a `substitute` it is a trial, which publishes nothing.
    pub fn run(
        project: &Project,
        files: Arc<Files>,
        request: &Request,
        goal: Goal,
        policy: Policy,
        substitute: Option<Substitute>,
        progress: &dyn Progress,
    ) -> Result<Self, Findings> {
        let mut stages = vec![("load", Instant::now())];
        let jobs = Jobs::new(request.jobs).map_err(|error| fault(error.into()))?;
        let mut prepared = Prepared::load(project, &files, &request.selection)?;
        if let Some(substitute) = substitute {
            substitute_cells(&mut prepared.selected, substitute);
        }
        check_selection(&prepared.selected, goal)?;
        let workspace = open_workspace(project, request, policy, files, jobs, progress)?;

        stages.push(("plan", Instant::now()));
        let (plan, findings) =
            workspace.prepare_during(|| prepared.plan(project, &workspace.files, request, goal, progress));
        let problems = plan.problems();
        if problems.iter().any(|problem| problem.code == Code::Manifest) {
            Findings::check(problems.clone())?;
        }
        if policy.fail_fast && !problems.is_empty() {
            workspace.stop();
        }

        let mut session = Self {
            workspace,
            policy,
            plan,
            results: Results::default(),
            wanted: Vec::new(),
            is_trial: substitute.is_some(),
            stopped: None,
            published: HashMap::new(),
            findings,
            stages,
        };
        let mut ended = session.attempt_until_undisturbed(&prepared.manifest, progress);
        let for_pages = session.plan.reaching_for_page(&session.results);
        if ended.is_ok() && (session.stopped.is_none() || policy.dry_run) && !for_pages.is_empty() {
            let surroundings = Surroundings { project, files: &session.workspace.files, request, goal, progress };
            let hand_over = |planner: &Planner, plan: &mut Plan| planner.hand_over(&for_pages, plan);
            session.findings.extend(prepared.with_tools(surroundings, &mut session.plan, hand_over));
            ended = session.attempt_until_undisturbed(&prepared.manifest, progress);
        }
        if let Err(error) = ended {
            session.findings.extend(fault(error));
        }
        progress.finish();

        if let Some(remote) = &request.remote
            && let Some(trouble) = remote.trouble()
        {
            let warning = Finding::warning(Code::RemoteUnavailable, trouble);
            session.findings.push(warning.fix("the results are right all the same; see docs/reference/remote.md"));
        }
        session.stages.push(("", Instant::now()));
        Ok(session)
    }

    /// Whether a command has failed of which nobody knows what it read.
    pub fn has_blind_failure(&self) -> bool {
        let is_observed = self.workspace.files.obstacle_to_observing().is_none();
        let is_blind = |id: ActionId| {
            let command = self.plan.graph.action(id).command();
            command.is_some_and(|command| command.dir == Dir::Project && !(is_observed && command.is_observed))
        };
        self.wanted.iter().any(|&id| self.results.get(id).is_some_and(|done| !done.accepted) && is_blind(id))
    }

    /// Ends the build. Freeing a large graph piece by piece takes as long as planning it, so the exit does that.
    pub fn abandon(self) {
        std::mem::forget((self.plan, self.results, self.workspace.files.clone()));
    }

    /// Only the last attempt's error counts, as those before it came of the disturbance.
    fn attempt_until_undisturbed(&mut self, manifest: &Manifest, progress: &dyn Progress) -> Result<()> {
        for _ in 0..RESTARTS {
            let ended = self.attempt(manifest, progress);
            if self.stopped == Some(PANICKED) {
                return ended;
            }
            let was_disturbed = self.workspace.recover();
            if !was_disturbed {
                return ended;
            }
            progress.event(Event::Restarted);
            self.results.start_over();
        }
        self.attempt(manifest, progress)
    }

    fn attempt(&mut self, manifest: &Manifest, progress: &dyn Progress) -> Result<()> {
        self.stages.push(("execute", Instant::now()));
        self.published.clear();
        match self.workspace.execute(&mut self.plan, &mut self.results, self.policy, &|event| progress.event(event)) {
            Ok(wanted) => self.wanted = wanted,
            Err(panic) => {
                self.wanted = self.plan.wanted();
                self.stopped = Some(PANICKED);
                return Err(panic);
            }
        }

        if interrupt::requested() {
            self.stopped = Some("the build was interrupted");
            return Ok(());
        }
        if self.policy.dry_run {
            self.stopped = Some("`--dry-run` was given");
            return Ok(());
        }
        self.stopped = None;
        if self.policy.fail_fast && self.workspace.is_stopping() {
            self.stopped = Some("`--fail-fast` stopped the build");
        }

        self.stages.push(("publish", Instant::now()));
        self.publish(manifest)
    }

    /// A cell that failed its checks is published too, to be debugged. What was not built loses its old files.
    fn publish(&mut self, manifest: &Manifest) -> Result<()> {
        let (workspace, results) = (&self.workspace, &self.results);
        let contents = built_files(&self.plan, results);
        if self.is_trial {
            for (folder, files) in contents {
                if !files.is_empty() {
                    let size = files.iter().map(|file| workspace.size(file, results)).sum();
                    self.published.insert(folder, size);
                }
            }
            return Ok(());
        }

        let mut folders = workspace.published(manifest.file());
        folders.retain(|folder| match PlannedStep::of_folder(folder) {
            Some((step, device)) => manifest.could_run(step, device),
            None => manifest.could_build(folder.file_name(), folder.parent().file_name()),
        });
        for &index in &self.plan.selected {
            folders.remove(&screenshots_folder(&self.plan.cells[index].cell));
        }
        folders.extend(contents.iter().map(|(folder, _)| folder.clone()));
        workspace.claim(manifest.file(), &folders)?;

        let (empty, filled): (Vec<_>, Vec<_>) = contents.into_iter().partition(|(_, files)| files.is_empty());
        for (folder, _) in &empty {
            workspace.withdraw(folder)?;
        }
        self.published = filled
            .par_iter()
            .map(|(folder, files)| (folder.clone(), workspace.publish(folder, files, results)))
            .collect();
        Ok(())
    }
}

fn substitute_cells(selected: &mut Selected, substitute: Substitute) {
    selected.cells = selected.cells.iter().filter_map(|cell| substitute(cell)).map(Arc::new).collect();
    selected.steps.clear();
}

fn check_selection(selected: &Selected, goal: Goal) -> Result<(), Findings> {
    if selected.cells.is_empty() && selected.steps.is_empty() {
        let fix = "declare a `device` and a `target`, or name a built-in device with `-d`";
        return Err(Finding::error(Code::BadInput, "nothing is selected to be built").fix(fix).into());
    }
    if goal == Goal::Launch
        && let Some(refusal) = super::launch::unfit(&selected.cells)
    {
        return Err(refusal.into());
    }
    Ok(())
}

fn open_workspace(
    project: &Project,
    request: &Request,
    policy: Policy,
    files: Arc<Files>,
    jobs: Jobs,
    progress: &dyn Progress,
) -> Result<Workspace, Findings> {
    let mut workspace = if policy.dry_run {
        Workspace::for_dry_run(project.locations.clone(), files, jobs)
    } else {
        super::open(project, files, jobs, policy.rerun, progress)?
    };
    if !policy.dry_run {
        workspace.remote = request.remote.clone();
    }
    if progress.shows_commands() {
        workspace.show_commands().map_err(fault)?;
    }
    Ok(workspace)
}

/// The files for each folder. A step has those that were built, and a cell has all of its files or none.
fn built_files(plan: &Plan, results: &Results) -> Vec<(FilePath, Vec<File>)> {
    let is_built = |file: &&File| file.producer().is_none_or(|id| results.accepted(id));
    let mut contents = Vec::new();
    for step in &plan.steps {
        contents.push((step.folder.clone(), step.outputs.iter().filter(is_built).cloned().collect()));
    }
    for &index in &plan.selected {
        let planned = &plan.cells[index];
        let mut files: Vec<_> = planned.build.iter().flat_map(|build| build.product.files()).collect();
        if !files.iter().all(is_built) {
            files.clear();
        }
        contents.push((folder(&planned.cell), results.unfolded(files)));

        let mut pictures = Vec::new();
        for run in planned.build.iter().flat_map(Build::runs) {
            let Some(finished) = results.get(run.action) else { continue };
            pictures.extend(run.screenshots(&plan.graph, &finished.outcome()).into_iter().map(|(file, _)| file));
        }
        if !pictures.is_empty() {
            contents.push((screenshots_folder(&planned.cell), each_once(pictures)));
        }
    }
    contents
}
