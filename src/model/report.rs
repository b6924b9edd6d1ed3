//! Everything that one command found out. The terminal, JSON, JUnit and HTML are views of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Code, Finding, Findings, Fit, Kind, Limit, Named, Site, Stepped, Usage, units};
use crate::engine::{FilePath, interrupt};

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Passed,
    Built,
    Failed,
    Skipped,
}

impl Named for Status {
    const WHAT: &str = "status";
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum RunStatus {
    Passed,
    Failed,
    NotRun,
}

impl Named for RunStatus {
    const WHAT: &str = "status of a run";
}

#[derive(Serialize, Deserialize)]
pub struct RunReport {
    pub name: String,
    pub status: RunStatus,
    /// Why it counts as not run.
    pub reason: Option<String>,
    pub is_test: bool,
    /// Whether it was not run, and that does not count against its cell.
    pub is_excused: bool,
    /// What it used, if it came to an end.
    pub usage: Option<Usage>,
    pub screenshots: Vec<Screenshot>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Screenshot {
    /// In the output folder.
    pub path: FilePath,
    /// The file that its `like` names, and whether it is unlike that or there is none yet.
    pub like: Option<(FilePath, bool)>,
}

#[derive(Serialize, Deserialize)]
pub struct CellReport {
    pub target: String,
    pub device: String,
    pub kind: Kind,
    pub status: Status,
    /// Why it was skipped.
    pub reason: Option<String>,
    pub emulator: Option<String>,
    pub outputs: Vec<FilePath>,
    /// Of all its outputs together.
    pub size: Option<u64>,
    pub runs: Vec<RunReport>,
    /// The limits that held in every run.
    pub held: Vec<Limit>,
    /// The other limits that apply to it, each with the reason.
    pub not_held: Vec<(Limit, String)>,
    /// The settings that the headroom is counted to.
    pub cap: u64,
    pub stack: u64,
    pub thread_stack: Option<u64>,
    pub memory_limit: Option<u64>,
    /// The size of the files that `preload` packages with it.
    pub packaged: u64,
    #[serde(skip)]
    pub fit: Option<Fit>,
    #[serde(skip)]
    pub sites: Option<Vec<Site>>,
    #[serde(skip)]
    pub stepped: Option<Vec<Stepped>>,
    /// Nothing, without a baseline.
    pub baseline: Option<Figures>,
    /// Empty unless it was asked for.
    pub log: Vec<Logged>,
    pub findings: Vec<Finding>,
}

/// What a cell is compared by.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub size: Option<u64>,
    pub heap: Option<u64>,
    /// Of the run that has most.
    pub instructions: Option<u64>,
}

/// One of those, in a baseline and now.
pub struct Figure {
    pub name: &'static str,
    pub before: Option<u64>,
    pub now: u64,
    pub in_words: fn(u64) -> String,
}

impl Figures {
    /// Those that `later` has.
    pub fn paired(self, later: Self) -> Vec<Figure> {
        let pair = |name, before, now: Option<u64>, in_words| Some(Figure { name, before, now: now?, in_words });
        let all = [
            pair("size", self.size, later.size, units::rough_size as fn(u64) -> String),
            pair("peak heap", self.heap, later.heap, units::rough_size),
            pair("instructions", self.instructions, later.instructions, units::rough_count),
        ];
        all.into_iter().flatten().collect()
    }
}

/// One of a cell's actions.
#[derive(Serialize, Deserialize)]
pub struct Logged {
    pub action: String,
    /// Nothing, for work that handheld does itself.
    pub command: Option<String>,
    pub output: String,
    pub has_failed: bool,
}

impl CellReport {
    /// One that says nothing else yet.
    pub fn new(target: &str, device: &str, kind: Kind, status: Status) -> Self {
        Self {
            target: target.into(),
            device: device.into(),
            kind,
            status,
            reason: None,
            emulator: None,
            outputs: Vec::new(),
            size: None,
            runs: Vec::new(),
            held: Vec::new(),
            not_held: Vec::new(),
            cap: 0,
            stack: 0,
            thread_stack: None,
            memory_limit: None,
            packaged: 0,
            fit: None,
            sites: None,
            stepped: None,
            baseline: None,
            log: Vec::new(),
            findings: Vec::new(),
        }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.target, self.device)
    }

    /// Those of the runs that came to an end.
    pub fn usages(&self) -> impl Iterator<Item = &Usage> + Clone {
        self.runs.iter().filter_map(|run| run.usage.as_ref())
    }

    pub fn has_run(&self) -> bool {
        self.usages().next().is_some()
    }

    /// Whether its runs had settings that `fit` proposed and did not write.
    pub fn ran_as_proposed(&self) -> bool {
        let differs =
            |fit: &Fit| fit.written.is_none() && fit.proposals.iter().any(|each| each.current != each.proposed);
        self.fit.as_ref().is_some_and(differs)
    }

    pub fn passed_as_proposed(&self) -> bool {
        self.status == Status::Passed && self.ran_as_proposed()
    }

    /// Forgets what its runs showed in the cell's favour, as they had other settings than the manifest's.
    pub fn take_back_runs(&mut self) {
        self.held.clear();
        for run in self.runs.iter_mut().filter(|run| run.status == RunStatus::Passed) {
            run.status = RunStatus::NotRun;
            run.reason = Some("it ran with other settings".into());
        }
    }

    pub fn figures(&self) -> Figures {
        // A run that was cut short has not shown its peak.
        let is_whole = self.findings.iter().all(|finding| !finding.is_error() || finding.code == Code::OverBudget);
        let worst = if is_whole { Usage::worst(self.usages()) } else { Usage::default() };
        Figures { size: self.size, heap: worst.heap, instructions: worst.instructions.map(|counted| counted.total) }
    }

    /// Keeps the worst findings first. An error fails the cell, and nothing here can pass one.
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        self.findings.sort_by_key(|finding| finding.severity);
        if self.findings.iter().any(Finding::is_error) {
            self.status = Status::Failed;
            self.reason = None;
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

#[derive(Default)]
pub struct Span {
    pub name: String,
    /// In a merged report, the file that it is from.
    pub job: Option<String>,
    /// Since the build began.
    pub start: Duration,
    pub end: Duration,
    pub was_remote: bool,
    /// Why an action had to run, if that was asked.
    pub reason: Option<String>,
}

impl Span {
    pub fn place(&self) -> &'static str {
        if self.was_remote { "remote" } else { "local" }
    }
}

#[derive(Default)]
pub struct Activity {
    pub stages: Vec<Span>,
    /// Those that ran, or in a dry run would.
    pub actions: Vec<Span>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Counts {
    pub total: usize,
    pub ran: usize,
    pub cached: usize,
    /// Not started: something that they need failed, or the build was stopped.
    pub blocked: usize,
    /// Parts of `ran` and of `cached`.
    pub ran_remotely: usize,
    pub cached_remotely: usize,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.total = self.total.saturating_add(other.total);
        self.ran = self.ran.saturating_add(other.ran);
        self.cached = self.cached.saturating_add(other.cached);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.ran_remotely = self.ran_remotely.saturating_add(other.ran_remotely);
        self.cached_remotely = self.cached_remotely.saturating_add(other.cached_remotely);
    }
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
    /// Whether it was asked why actions ran.
    #[serde(skip)]
    pub is_explained: bool,
}

impl Report {
    pub fn exit_code(&self) -> u8 {
        let findings = self.findings.iter().chain(self.cells.iter().flat_map(|cell| &cell.findings));
        let codes: Vec<_> = findings.filter(|finding| finding.is_error()).map(|finding| finding.code).collect();
        if self.interrupted {
            130
        } else if codes.contains(&Code::Manifest) || codes.contains(&Code::BadInput) {
            2
        } else if codes.contains(&Code::ToolMissing) {
            3
        } else if !codes.is_empty() {
            1
        } else {
            0
        }
    }
}

impl From<Vec<Finding>> for Report {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, interrupted: interrupt::requested(), ..Self::default() }
    }
}

impl From<Findings> for Report {
    fn from(findings: Findings) -> Self {
        Self::from(Vec::from_iter(findings))
    }
}
