use clap::Args;

use super::Answer;
use super::options::{Cells, Machine};
use crate::build::{Project, Request};
use crate::model::Findings;
use crate::report::{Reporter, doctor};

/// Show which tools a build would use, and which are missing
#[derive(Args)]
#[command(after_help = "Examples:
  handheld doctor
  handheld doctor -d arch:arm64 --install-missing

Outside a project, it looks for the tools that compile and run C, C++ and Mono's C#. It looks for the .NET SDK, Cargo
and the tools of plugins only where a target uses them.")]
pub struct Doctor {
    #[command(flatten)]
    cells: Cells,
    #[command(flatten)]
    machine: Machine,
}

impl Doctor {
    pub(super) fn execute(self, project: &Project, progress: &Reporter) -> Result<Answer, Findings> {
        let request = Request { install_missing: self.machine.install_missing, ..self.cells.request()? };
        let diagnosis = crate::task::doctor::doctor(project, &request, progress)?;
        let json = doctor::json(&diagnosis);
        let text = doctor::text(&diagnosis);
        Ok(Answer::new(diagnosis.findings, json, &text))
    }
}
