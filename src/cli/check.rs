use clap::Args;
use serde_json::Value;

use super::Answer;
use super::options::Cells;
use crate::build::Project;
use crate::model::Finding;
use crate::report::text;

/// Check the manifest; needs no toolchain
#[derive(Args)]
#[command(after_help = "Examples:
  handheld check
  handheld check -d iphone-6 --set heap.max=64MiB")]
pub struct Check {
    #[command(flatten)]
    cells: Cells,
}

impl Check {
    pub(super) fn execute(self, project: &Project) -> Result<Answer, Vec<Finding>> {
        let manifest = project.manifest()?;
        let (cells, warnings) = manifest.select(&self.cells.selection()?)?;
        let summary = text::checked(manifest.target_names().count(), manifest.devices_in_use().count(), cells.len());
        Ok(Answer::new(warnings, Value::Null, &summary))
    }
}
