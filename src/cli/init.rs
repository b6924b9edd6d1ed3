use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::Answer;
use super::options::named;
use crate::build::Project;
use crate::model::Findings;
use crate::report;
use crate::task::init::{self, Written};
use crate::task::matrix::System;

/// Write a first mobile.kdl for the projects, sources, tests, web folder and Android packages in this folder
#[derive(Args)]
#[command(after_help = "Example:
  handheld init && handheld build --install-missing

It never overwrites a file.")]
pub struct Init {
    /// Write a workflow for a CI system too; or only that, if there is a manifest
    #[arg(long, value_name = "SYSTEM", value_parser = named::<System>())]
    ci: Option<System>,
}

impl Init {
    /// `file` is the one that `-f` names.
    pub(super) fn execute(self, file: Option<PathBuf>) -> Result<Answer, Findings> {
        let project = Project::locate(Some(&file.unwrap_or(".".into())))?;
        let Written { files, targets, left_out } = init::write(&project, self.ci)?;
        let text = report::text::initialised(&files, &targets, &left_out, self.ci.is_some());
        Ok(Answer::new(Vec::new(), json!({ "written": files, "targets": targets, "left-out": left_out }), &text))
    }
}
