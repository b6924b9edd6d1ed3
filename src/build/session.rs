//! The stages of a build that touch the machine: finding and installing tools, executing, publishing.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Progress, Project, Request, fault};
use crate::engine::{ActionId, FilePath, Files, Results, Workspace, interrupt};
use crate::host::{Host, Installer};
use crate::manifest::Manifest;
use crate::model::{Cell, Code, Finding};
use crate::plan::{Goal, Plan, Planner};

/// A build that has run, and is ready to be judged.
pub struct Session {
    pub workspace: Workspace,
    pub plan: Plan,
    pub results: Results,
    pub wanted: Vec<ActionId>,
    /// For a run that failed: the inspection that says more about it.
    pub explanations: HashMap<ActionId, ActionId>,
    /// For each of the plan's cells: the size of its published files, or why they could not be written.
    pub published: Vec<Option<Result<u64>>>,
    /// Those that belong to no cell.
    pub findings: Vec<Finding>,
}

/// Where a cell's files go, below the output directory.
pub fn folder(cell: &Cell) -> FilePath {
    FilePath::new(&cell.device.value).join(&cell.target.value)
}

/// Plans, and with `--install-missing` installs what the plan lacks until nothing more can be done.
pub fn plan(
    project: &Project,
    files: &Files,
    request: &Request,
    progress: &dyn Progress,
    plan_with: impl Fn(&Host) -> Plan,
) -> (Plan, Option<Finding>) {
    let say = |line: &str| progress.say(line);
    let mut installer = Installer::new(&project.tools, &say);
    let plan_afresh = || plan_with(&Host::new(files, &project.locations.root, &project.tools));
    loop {
        let plan = plan_afresh();
        match installer.install(plan.missing.iter().filter(|_| request.install_missing)) {
            Ok(true) => {}
            Ok(false) => return (plan, None),
            Err(error) => return (plan_afresh(), Some(Finding::warning(Code::ToolMissing, format!("{error:#}")))),
        }
    }
}

impl Session {
    pub fn run(
        project: &Project,
        request: &Request,
        goal: Goal,
        progress: &dyn Progress,
    ) -> Result<Self, Vec<Finding>> {
        let manifest = project.manifest()?;
        let (cells, mut findings) = manifest.select(&request.selection)?;
        if cells.is_empty() {
            let fix = "declare a `device` and a `target`, or name a built-in device with `-d`";
            return Err(vec![Finding::error(Code::BadInput, "nothing is selected to be built").fix(fix)]);
        }
        if let Some(refusal) = super::unfit_to_launch(&cells).filter(|_| goal == Goal::Launch) {
            return Err(vec![refusal]);
        }
        let cells: Vec<_> = cells.into_iter().map(Arc::new).collect();

        let workspace = super::open(project, progress)?;
        let overrides = &request.selection.overrides;
        let plan_with = |host: &Host| Planner { manifest: &manifest, overrides, host, goal }.plan(&cells);
        let (plan, trouble) = plan(project, &workspace.files, request, progress, plan_with);
        findings.extend(trouble);

        let wanted = plan.wanted();
        let (results, explanations, published) = Default::default();
        let mut session = Self { workspace, plan, results, wanted, explanations, published, findings };
        session.execute(request.jobs, progress);
        session.plan_explanations();
        session.execute(request.jobs, progress);
        progress.finish();
        let published = session.publish(&manifest);
        session.workspace.release();
        session.findings.extend(published.err().map(fault).unwrap_or_default());
        Ok(session)
    }

    fn execute(&mut self, jobs: usize, progress: &dyn Progress) {
        self.workspace.execute(&self.plan.graph, &self.wanted, &mut self.results, jobs, &|event| progress.event(event));
    }

    fn plan_explanations(&mut self) {
        let Plan { graph, cells, .. } = &mut self.plan;
        for build in cells.iter().filter_map(|planned| planned.build.as_ref()) {
            for check in build.checks.iter().filter(|check| check.is_run()) {
                let (Some(emulator), Some(finished)) = (&build.emulator, self.results.get(check.action)) else {
                    continue;
                };
                for finding in check.findings(&finished.outcome, &[]) {
                    let run = graph.action(check.action).clone();
                    let explanation = emulator.explain(&finding, &build.product, &run, graph);
                    self.explanations.extend(explanation.map(|explanation| (check.action, explanation)));
                }
            }
        }
        self.wanted = graph.closure(self.wanted.iter().chain(self.explanations.values()).copied());
    }

    /// A cell that failed its checks is published too, to be debugged. One that was not built loses its old files.
    fn publish(&mut self, manifest: &Manifest) -> Result<()> {
        self.published.resize_with(self.plan.cells.len(), || None);
        if interrupt::requested() {
            return Ok(());
        }
        let mut folders = self.workspace.published();
        folders.retain(|folder| manifest.could_build(folder.file_name(), &folder.parent()));
        folders.extend(self.plan.selected.iter().map(|&index| folder(&self.plan.cells[index].cell)));
        self.workspace.claim(&folders)?;
        for &index in &self.plan.selected {
            let planned = &self.plan.cells[index];
            match planned.build.as_ref().filter(|build| build.producers().all(|id| self.results.accepted(id))) {
                Some(build) => {
                    let sizes = self.workspace.publish(&folder(&planned.cell), &build.product.files, &self.results);
                    self.published[index] = Some(sizes.map(|sizes| sizes.iter().sum()));
                }
                None => self.workspace.withdraw(&folder(&planned.cell))?,
            }
        }
        Ok(())
    }
}
