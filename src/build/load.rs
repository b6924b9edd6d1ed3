//! The stages that every command about cells starts with: load, select, find or install tools, plan.

use super::plan::{Goal, Plan, Planner};
use super::{Progress, Project, Request};
use crate::engine::Files;
use crate::host::{Host, Installer};
use crate::manifest::{Manifest, Selected, Selection};
use crate::model::{Code, Finding, Findings};

pub struct Prepared {
    pub manifest: Manifest,
    pub selected: Selected,
}

/// What planning needs beside the manifest.
pub struct Surroundings<'a> {
    pub project: &'a Project,
    pub files: &'a Files,
    pub request: &'a Request,
    pub goal: Goal,
    pub progress: &'a dyn Progress,
}

impl Prepared {
    pub fn load(project: &Project, files: &Files, selection: &Selection) -> Result<Self, Findings> {
        let manifest = project.manifest(files)?;
        Ok(Self { selected: manifest.select(selection)?, manifest })
    }

    /// With `--install-missing`, installs what the plan lacks until nothing more can be done. Returns warnings too.
    pub fn plan(
        &self,
        project: &Project,
        files: &Files,
        request: &Request,
        goal: Goal,
        progress: &dyn Progress,
    ) -> (Plan, Vec<Finding>) {
        let mut plan = Plan::default();
        let make = |planner: &Planner, plan: &mut Plan| *plan = planner.plan(&self.selected);
        let warnings = self.with_tools(Surroundings { project, files, request, goal, progress }, &mut plan, make);
        (plan, [self.selected.warnings.clone(), warnings].concat())
    }

    /// Changes a plan, and does so again after each time that something was installed for it. Returns warnings.
    pub fn with_tools(
        &self,
        Surroundings { project, files, request, goal, progress }: Surroundings,
        plan: &mut Plan,
        change: impl Fn(&Planner, &mut Plan),
    ) -> Vec<Finding> {
        let say = |line: &str| progress.say(line);
        let mut installer = Installer::new(&project.tools, &say);
        let mut warnings = Vec::new();
        loop {
            let host = Host::new(files, &project.tools);
            change(
                &Planner {
                    manifest: &self.manifest,
                    overrides: &request.selection.overrides,
                    host: &host,
                    goal,
                    choice: &request.runs,
                },
                plan,
            );
            if !request.install_missing {
                return warnings;
            }

            match installer.install(plan.missing.iter().flat_map(|missing| &missing.remedies).chain(&plan.wished)) {
                Ok(false) => return warnings,
                Ok(true) => {}
                Err(error) => warnings.push(Finding::warning(Code::ToolMissing, format!("{error:#}"))),
            }
            files.forget();
        }
    }

    /// A plan to look at and not to run. The findings include why parts of it are missing.
    pub fn survey(
        &self,
        project: &Project,
        files: &Files,
        request: &Request,
        goal: Goal,
        progress: &dyn Progress,
    ) -> (Plan, Vec<Finding>) {
        let (plan, mut findings) = self.plan(project, files, request, goal, progress);
        findings.extend(plan.problems());
        files.save_machine();
        (plan, findings)
    }
}

pub fn survey(
    project: &Project,
    request: &Request,
    goal: Goal,
    progress: &dyn Progress,
) -> Result<(Plan, Vec<Finding>), Findings> {
    let files = project.files()?;
    let prepared = Prepared::load(project, &files, &request.selection)?;
    let (plan, mut findings) = prepared.survey(project, &files, request, goal, progress);
    if goal == Goal::Check {
        findings.extend(prepared.manifest.idle_parts());
    }
    Ok((plan, findings))
}
