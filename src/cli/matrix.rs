use std::path::PathBuf;

use clap::Args;

use super::Answer;
use super::options::{Cells, named};
use crate::build::Project;
use crate::ci::{self, Grouping, System};
use crate::model::Finding;

/// Print CI jobs that cover every cell once; needs no toolchain
#[derive(Args)]
#[command(after_help = "Examples:
  handheld matrix --format github
  handheld matrix game -d tag:ios --format gitlab --group-by arch

`handheld init --ci SYSTEM` writes a workflow that uses it.")]
pub struct Matrix {
    #[command(flatten)]
    cells: Cells,
    /// github, gitlab, azure or buildkite
    #[arg(long, value_name = "SYSTEM", value_parser = named::<System>)]
    format: System,
    /// What the cells of one job share: device, arch or toolchain
    #[arg(long, value_name = "WHAT", default_value = "device", value_parser = named::<Grouping>)]
    group_by: Grouping,
}

impl Matrix {
    /// The jobs find the manifest by the same options as this command did.
    pub(super) fn execute(self, project: Result<Project, Vec<Finding>>, way: [(&str, Option<PathBuf>); 3]) -> Answer {
        let way = way.into_iter().filter_map(|(option, path)| Some([option.into(), path?.to_string_lossy().into()]));
        let way: Vec<String> = way.flatten().collect();
        let jobs = || {
            let project = project?;
            let manifest = project.manifest(&project.files()?)?;
            let (jobs, warnings) = ci::jobs(&manifest, &self.cells.selection()?, self.group_by, &way)?;
            Ok((ci::render(self.format, &jobs)?, ci::json(&jobs), warnings))
        };
        // stdout goes to a file or a variable, where nobody would read an error.
        match jobs() {
            Ok((text, json, warnings)) => Answer::document(warnings, json, text),
            Err(findings) => Answer::document(findings, Default::default(), String::new()),
        }
    }
}
