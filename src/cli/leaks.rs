use clap::Args;

use super::Answer;
use super::options::Building;
use crate::build::Project;
use crate::fit;
use crate::model::{Finding, Report};
use crate::report::{self, Reporter, json};

/// Show what a program's runs leave allocated, and what keeps growing, by call stack
#[derive(Args)]
#[command(after_help = "Example:
  handheld leaks game -d iphone-6

It exits with 1 if a site keeps growing.")]
pub struct Leaks {
    /// The program
    target: String,
    /// The devices [default: all that the target is built for]
    #[arg(short, long = "device", value_name = "SELECTOR")]
    devices: Vec<String>,
    #[command(flatten)]
    building: Building,
}

impl Leaks {
    pub(super) fn execute(self, project: Result<Project, Vec<Finding>>) -> Answer {
        let traced = project.and_then(|project| {
            fit::leaks(&project, &self.building.request(self.target, self.devices)?, &Reporter::new())
        });
        let report = traced.unwrap_or_else(Report::from);
        Answer { json: json::build(&report, false), text: report::leaks::text(&report), aside: String::new(), report }
    }
}
