use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::Answer;
use crate::build::Project;
use crate::model::Finding;
use crate::{init, report};

/// Write a first mobile.kdl for the C or C# sources, Cargo.toml or CMakeLists.txt in this folder
#[derive(Args)]
#[command(after_help = "Example:
  handheld init && handheld build --install-missing

It never overwrites a manifest.")]
pub struct Init;

impl Init {
    /// `file` is the one that `-f` names.
    pub(super) fn execute(self, file: Option<PathBuf>) -> Result<Answer, Vec<Finding>> {
        let project = Project::locate(Some(&file.unwrap_or(".".into())))?;
        let (file, targets) = (project.manifest_file()?, init::write(&project)?);
        Ok(Answer::new(
            Vec::new(),
            json!({ "written": file, "targets": targets }),
            &report::text::initialised(file, &targets),
        ))
    }
}
