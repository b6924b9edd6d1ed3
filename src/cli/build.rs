use std::path::PathBuf;

use clap::Args;

use super::Answer;
use super::options::{Cells, Jobs, Machine};
use crate::build::{self, Options, Project, Request};
use crate::engine::Policy;
use crate::model::{Code, Finding, Report};
use crate::plan::Goal;
use crate::report::{Reporter, json, text, trace};

/// Build targets for devices, and run each output on an emulator
#[derive(Args)]
#[command(after_help = "Examples:
  handheld build
  handheld build game -d tag:ios -d '!ipad-2' --set heap.max=64MiB
  handheld build --dry-run")]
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
    /// Start nothing more after the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Run every action again, whatever the cache holds
    #[arg(long)]
    rerun: bool,
    /// Say what would run and why, and change nothing
    #[arg(short = 'n', long, conflicts_with_all = ["install_missing", "require_passed", "trace"])]
    dry_run: bool,
    /// Say why each action ran: which input, flag or tool changed
    #[arg(long)]
    explain: bool,
    /// Write a timeline that Perfetto or chrome://tracing opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    machine: Machine,
}

impl Build {
    pub(super) fn execute(self, project: Result<Project, Vec<Finding>>, as_json: bool) -> Answer {
        let explain = self.explain || self.dry_run;
        let options = Options {
            goal: if self.no_validate { Goal::Inspect } else { Goal::Validate },
            policy: Policy { rerun: self.rerun, dry_run: self.dry_run, fail_fast: self.fail_fast, explain },
            require_passed: self.require_passed,
            timed: self.trace.is_some(),
        };
        let built = project.and_then(|project| {
            let request = Request {
                jobs: self.jobs.count(),
                install_missing: self.machine.install_missing,
                ..self.cells.request()?
            };
            build::build(&project, &request, &options, &Reporter::new())
        });
        let mut report = built.unwrap_or_else(Report::from);
        if let Some(path) = &self.trace
            && let Err(error) = std::fs::write(path, trace::json(&report.activity).to_string())
        {
            report.findings.push(Finding::error(Code::BadInput, format!("cannot write {}: {error}", path.display())));
        }
        // With a hundred thousand outputs, making the form that nobody reads would take longer than the build.
        let json = if as_json { json::build(&report, explain) } else { Default::default() };
        Answer { json, text: text::build(&report, self.dry_run), aside: text::remarks(&report), report }
    }
}
