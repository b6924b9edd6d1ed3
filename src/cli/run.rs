use std::io::Write;
use std::process::ExitCode;

use clap::Args;

use super::options::Building;
use crate::build::{self, Project};
use crate::engine::Ending;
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
    building: Building,
    /// The program's arguments
    #[arg(last = true)]
    args: Vec<String>,
}

impl Run {
    pub(super) fn execute(self, project: Result<Project, Vec<Finding>>, progress: &Reporter) -> ExitCode {
        match self.launch(project, progress) {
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

    fn launch(self, project: Result<Project, Vec<Finding>>, progress: &Reporter) -> Result<Ending, Box<Report>> {
        let project = project.map_err(Report::from)?;
        let request = self.building.request(self.target, self.device.into_iter().collect()).map_err(Report::from)?;
        build::launch(&project, &request, self.args, progress)
    }
}
