//! Everything that one command found out. The terminal and JSON are two views of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Code, Finding, Fit, Named, Site, Stepped, Usage};
use crate::engine::{FilePath, interrupt};

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Status {
    Passed,
    Built,
    Failed,
    Skipped,
}

impl Named for Status {
    const WHAT: &str = "status";
    const NAMES: &[(&str, Self)] =
        &[("passed", Self::Passed), ("built", Self::Built), ("failed", Self::Failed), ("skipped", Self::Skipped)];
}

#[derive(Serialize, Deserialize)]
pub struct CellReport {
    pub target: String,
    pub device: String,
    pub status: Status,
    /// Why it was skipped.
    pub reason: Option<String>,
    pub emulator: Option<String>,
    pub outputs: Vec<FilePath>,
    /// Of all its outputs together.
    pub size: Option<u64>,
    /// For each run that ended.
    pub runs: Vec<Usage>,
    /// The settings that the headroom is counted to.
    pub cap: u64,
    pub stack: u64,
    /// The size of the files that `preload` packages with it.
    pub packaged: u64,
    #[serde(skip)]
    pub fit: Option<Fit>,
    #[serde(skip)]
    pub sites: Option<Vec<Site>>,
    #[serde(skip)]
    pub stepped: Option<Vec<Stepped>>,
    pub findings: Vec<Finding>,
}

impl CellReport {
    pub fn name(&self) -> String {
        format!("{}/{}", self.target, self.device)
    }

    /// Keeps the worst findings first, and the status in step with them.
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        self.findings.sort_by_key(|finding| finding.severity);
        if self.findings.iter().any(Finding::is_error) {
            (self.status, self.reason) = (Status::Failed, None);
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StepReport {
    pub name: String,
    /// For a step that uses `{device}`.
    pub device: Option<String>,
    pub status: Status,
    pub folder: FilePath,
    /// Names in `folder`.
    pub outputs: Vec<FilePath>,
}

pub struct Span {
    pub name: String,
    /// Since the build began.
    pub start: Duration,
    pub end: Duration,
    /// Why an action had to run, if that was asked.
    pub reason: Option<String>,
}

#[derive(Default)]
pub struct Activity {
    pub stages: Vec<Span>,
    /// Those that ran, or in a dry run would.
    pub actions: Vec<Span>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub total: usize,
    pub ran: usize,
    pub cached: usize,
    /// Not started: something that they need failed, or the build was stopped.
    pub blocked: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub actions: Counts,
    /// Those that belong to no cell.
    pub findings: Vec<Finding>,
    pub cells: Vec<CellReport>,
    pub steps: Vec<StepReport>,
    /// Empty unless it was asked for.
    #[serde(skip)]
    pub activity: Activity,
    /// What compilers and linkers printed though they succeeded, under the actions' labels.
    pub remarks: Vec<(String, String)>,
    pub interrupted: bool,
}

impl Report {
    pub fn exit_code(&self) -> u8 {
        let findings = self.findings.iter().chain(self.cells.iter().flat_map(|cell| &cell.findings));
        let codes: Vec<_> = findings.filter(|finding| finding.is_error()).map(|finding| finding.code).collect();
        match () {
            () if self.interrupted => 130,
            () if codes.contains(&Code::Manifest) || codes.contains(&Code::BadInput) => 2,
            () if codes.contains(&Code::ToolMissing) => 3,
            () => u8::from(!codes.is_empty()),
        }
    }
}

impl From<Vec<Finding>> for Report {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, interrupted: interrupt::requested(), ..Self::default() }
    }
}
