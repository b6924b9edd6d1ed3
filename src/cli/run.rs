use std::io::Write;
use std::process::ExitCode;

use clap::Args;

use super::options::{Jobs, Machine, Overrides};
use crate::build::{self, Project, Request};
use crate::engine::Ending;
use crate::manifest::Selection;
use crate::model::{Finding, Report};
use crate::report::{Reporter, text};

/// Run one target on one device's emulator, attached to this terminal, with no verdict
#[derive(Args)]
#[command(after_help = "Example:
  handheld run game -d iphone-6 -- 20

It exits with the program's exit code.")]
pub struct Run {
    /// The program
    target: String,
    /// The device; not needed if the target has only one
    #[arg(short, long, value_name = "DEVICE")]
    device: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    machine: Machine,
    /// The program's arguments
    #[arg(last = true)]
    args: Vec<String>,
}

impl Run {
    pub(super) fn execute(self, project: Result<Project, Vec<Finding>>) -> ExitCode {
        match self.launch(project) {
            Ok(Ending::Exit(code)) => (code as u8).into(),
            Ok(Ending::Signal(number)) => (128 + number as u8).into(),
            Ok(_) => ExitCode::FAILURE,
            Err(report) => {
                // stdout is the program's.
                let _ = anstream::stderr().write_all(text::findings(&report).as_bytes());
                report.exit_code().into()
            }
        }
    }

    fn launch(self, project: Result<Project, Vec<Finding>>) -> Result<Ending, Box<Report>> {
        let (project, overrides) =
            project.and_then(|project| Ok((project, self.overrides.layer()?))).map_err(Report::from)?;
        let selection = Selection { targets: vec![self.target], devices: self.device.into_iter().collect(), overrides };
        let request = Request { selection, jobs: self.jobs.count(), install_missing: self.machine.install_missing };
        build::launch(&project, &request, self.args, &Reporter::new())
    }
}
