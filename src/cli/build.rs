use clap::Args;

use super::Answer;
use super::options::{self, Cells, Jobs, Machine};
use crate::build::{self, Project};
use crate::model::{Finding, Report};
use crate::plan::Goal;
use crate::report::{Reporter, json, text};

/// Build targets for devices, and run each output on an emulator
#[derive(Args)]
#[command(after_help = "Examples:
  handheld build
  handheld build game -d tag:ios -d '!ipad-2' --set heap.max=64MiB")]
pub struct Build {
    #[command(flatten)]
    cells: Cells,
    #[command(flatten)]
    jobs: Jobs,
    /// Build and inspect, but run nothing
    #[arg(long)]
    no_validate: bool,
    /// Fail every program that did not run and pass
    #[arg(long)]
    require_passed: bool,
    #[command(flatten)]
    machine: Machine,
}

impl Build {
    pub(super) fn execute(self, project: Result<Project, Vec<Finding>>) -> Answer {
        let goal = if self.no_validate { Goal::Inspect } else { Goal::Validate };
        let built = project.and_then(|project| {
            let request = options::request(self.cells.selection()?, &self.machine, &self.jobs);
            Ok(build::build(&project, &request, goal, self.require_passed, &Reporter::new()))
        });
        let report = built.unwrap_or_else(Report::from);
        Answer { json: json::build(&report), text: text::build(&report), report }
    }
}
