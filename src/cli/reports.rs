//! The files that a command writes beside what it prints.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::build::Project;
use crate::model::{Code, Finding, Findings, Report};
use crate::report::{github, html, json, junit};

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct Reports {
    /// Write the JSON report, and print as usual
    #[arg(id = "json_report", long = "report", value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write JUnit XML, with a case for each cell
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub fn root_of(project: &Result<Project, Findings>) -> PathBuf {
    project.as_ref().map(|project| project.locations.root.clone()).unwrap_or_default()
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// A failure becomes a finding of the report.
pub fn save(report: &mut Report, path: Option<&Path>, render: impl FnOnce(&Report) -> anyhow::Result<String>) {
    let Some(path) = path else { return };
    if let Err(error) = render(report).and_then(|text| write_file(path, &text)) {
        report.findings.push(Finding::error(Code::BadInput, format!("cannot write {}: {error:#}", path.display())));
    }
}

fn write_file(path: &Path, text: &str) -> anyhow::Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    Ok(std::fs::write(path, text)?)
}

impl Reports {
    pub fn needs_detail(&self) -> bool {
        self.json.is_some() || self.html.is_some()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.json, &self.html, &self.junit].into_iter().filter_map(Option::as_deref)
    }

    pub fn would_replace(&self, file: &Path) -> bool {
        self.files().any(|own| is_same_file(own, file))
    }

    /// `root` is the folder from which the report names its files.
    pub fn write(&self, command: &str, report: &mut Report, root: &Path) {
        save(report, self.html.as_deref(), |report| html::page(command, report, root));
        save(report, self.junit.as_deref(), junit::xml);
        save(report, self.json.as_deref(), |report| Ok(json::text(&json::document(report, json::build(report)))));
        if let Err(error) = github::add_summary(command, report) {
            report.findings.push(Finding::warning(Code::BadInput, format!("cannot write the step summary: {error}")));
        }
    }
}
