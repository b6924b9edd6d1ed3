//! Builds one program, for a command that starts it by itself.

use std::sync::Arc;

use anyhow::Result;

use super::plan::{Goal, Planned};
use super::session::{Session, Substitute};
use super::{Progress, Project, Request, fault, verdict};
use crate::engine::{Action, Ending, File, Outcome, Policy};
use crate::model::{Cell, Code, Finding, Findings, Kind, Report, Run, listing};
use crate::platform::Product;
use crate::platform::emulator::{self, Emulator, Observation};

/// A program that has been built, with its emulator.
pub struct Ready {
    session: Session,
    emulator: Arc<dyn Emulator>,
}

impl Ready {
    /// Returns the report of the build, and the program if that went well. With a `substitute`, nothing is published.
    pub fn build(
        project: &Project,
        request: &Request,
        substitute: Option<Substitute>,
        progress: &dyn Progress,
    ) -> Result<(Report, Option<Self>), Findings> {
        let session = Session::run(
            project,
            project.files()?.into(),
            request,
            Goal::Launch,
            Policy::default(),
            substitute,
            progress,
        )?;
        let report = session.workspace.release_after(|| verdict::report(&session, &Default::default()));

        let build = session.plan.cells[session.plan.selected[0]].build.as_ref();
        if let Some(why) = build.and_then(|build| build.why_not_run) {
            return Err(Finding::error(Code::BadInput, format!("it cannot be run: {why}")).into());
        }
        match build.and_then(|build| build.emulator.clone()) {
            Some(emulator) if report.exit_code() == 0 => Ok((report, Some(Self { session, emulator }))),
            _ => Ok((report, None)),
        }
    }

    fn planned(&self) -> &Planned {
        &self.session.plan.cells[self.session.plan.selected[0]]
    }

    pub fn cell(&self) -> &Cell {
        &self.planned().cell
    }

    pub fn product(&self) -> &Product {
        &self.planned().build.as_ref().expect("it was built").product
    }

    pub fn emulator(&self) -> &dyn Emulator {
        &*self.emulator
    }

    pub fn read(&self, file: &File) -> Result<Vec<u8>> {
        self.session.workspace.read(file, &self.session.results)
    }

    /// That of one of the cell's runs.
    pub fn action(&self, run: usize) -> Action {
        let cell = self.cell();
        let files = &self.planned().materials.run_files[run];
        emulator::action(self.emulator(), self.product(), cell, &cell.recipe.runs[run], files)
    }

    pub fn run_supervised(
        &self,
        action: &Action,
        supervise: impl FnOnce(&mut std::process::Command) -> std::io::Result<Outcome>,
    ) -> Result<Outcome> {
        let outcome = self.session.workspace.run_supervised(action, &self.session.results, supervise);
        self.session.workspace.trim_cache();
        outcome
    }
}

pub enum Launched {
    /// How the program ended.
    Ran(Ending),
    /// Why there was none to run.
    NotBuilt(Report),
}

/// Runs one cell on this terminal.
pub fn launch(
    project: &Project,
    request: &Request,
    args: Vec<String>,
    progress: &dyn Progress,
) -> Result<Launched, Findings> {
    let mut substitute: Option<Substitute> = None;
    loop {
        let (report, ready) = Ready::build(project, request, substitute, progress)?;
        let Some(ready) = ready else { return Ok(Launched::NotBuilt(report)) };
        let seen = run_attached(&ready, args.clone())?;
        if !seen.reached_for_page {
            return Ok(Launched::Ran(seen.ending));
        }
        progress.mention("it needs a page, so it starts again in a browser");
        substitute = Some(&|cell| Some(cell.in_page()));
    }
}

fn run_attached(ready: &Ready, args: Vec<String>) -> Result<Observation, Findings> {
    let cell = ready.cell();
    // A program that only drivers run does nothing by itself, so it gets the first run's driver.
    let mut run = Run { args, ..Run::plain(&cell.target.place) };
    if !cell.recipe.needs_main() {
        let first = &cell.recipe.runs[0];
        (run.driver, run.driver_files) = (first.driver.clone(), first.driver_files.clone());
    }
    let action = emulator::action(ready.emulator(), ready.product(), cell, &run, &[]);

    let session = &ready.session;
    let outcome = session.workspace.run_attached(&action, &session.results);
    session.workspace.trim_cache();
    Ok(ready.emulator.observe(&outcome.map_err(fault)?, cell, &run))
}

/// Why these cells are not one program.
pub(super) fn unfit(cells: &[Arc<Cell>]) -> Option<Finding> {
    let refusal = |message: String| Finding::error(Code::BadInput, message);
    match cells {
        [] => Some(refusal("a step is not a program".into())),
        [cell, ..] if cell.kind != Kind::Program => Some(refusal(format!("\"{}\" is a library", cell.target.value))),
        [cell] => cell.obstacle().map(refusal),
        _ => {
            let devices = listing(cells.iter().map(|cell| &cell.device.value));
            Some(
                refusal("this command needs exactly one device".into())
                    .fix(format!("choose one of {devices} with `-d`")),
            )
        }
    }
}
