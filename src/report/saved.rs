//! JSON reports read back, as a baseline or to be merged. What this version does not know is left out.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::inert;
use crate::engine::FilePath;
use crate::model::{
    self, CellReport, Code, DEFAULT_RUN, Finding, Findings, Gap, Key, Limit, Named, POOLS, Report, RunReport,
    RunStatus, Setting, Severity, Status, Usage, units,
};

const LARGEST_FILE: u64 = 512 * units::MIB;

#[derive(Deserialize)]
struct Version {
    format: Option<u64>,
}

#[derive(Deserialize)]
struct Document {
    ok: bool,
    #[serde(default)]
    findings: Vec<SavedFinding>,
    #[serde(default)]
    actions: model::Counts,
    cells: Option<Vec<Cell>>,
    #[serde(default)]
    steps: Vec<Step>,
    #[serde(default)]
    timeline: Vec<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SavedFinding {
    code: String,
    severity: String,
    message: String,
    setting: Option<String>,
    run: Option<String>,
    caveat: bool,
    symbol: Option<String>,
    fix: Option<String>,
    file: Option<String>,
    line: u32,
    source: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cell {
    target: String,
    device: String,
    kind: String,
    status: String,
    reason: Option<String>,
    emulator: Option<String>,
    outputs: Vec<String>,
    metrics: Metrics,
    baseline: Option<Metrics>,
    limits: Limits,
    runs: Vec<Run>,
    held: Vec<String>,
    #[serde(rename = "not-held")]
    not_held: BTreeMap<String, String>,
    fit: Option<serde_json::Map<String, serde_json::Value>>,
    sites: Option<Vec<Site>>,
    findings: Vec<SavedFinding>,
    log: Vec<Logged>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metrics {
    size: Option<u64>,
    peak_heap: Option<u64>,
    peak_stack: Option<u64>,
    peak_thread_stack: Option<u64>,
    grows: Option<u64>,
    frames: Option<u64>,
    graphics_memory: Option<u64>,
    download: Option<u64>,
    instructions: Option<u64>,
    trampolines: HashMap<String, Pool>,
}

#[derive(Deserialize)]
struct Pool {
    used: u32,
    limit: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    heap: u64,
    stack: u64,
    #[serde(rename = "thread-stack")]
    thread_stack: Option<u64>,
    memory: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Run {
    test: bool,
    excused: bool,
    peak_heap: Option<u64>,
    peak_stack: Option<u64>,
    instructions: Option<u64>,
    functions: BTreeMap<String, u64>,
    frame_instructions: Vec<u64>,
    name: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    /// A run that came to an end has one.
    #[serde(rename = "heap-series")]
    heap: Option<Vec<u64>>,
    asked: Option<u64>,
    screenshots: Vec<String>,
}

#[derive(Deserialize)]
struct Site {
    run: Option<String>,
    stack: Vec<String>,
    bytes: u64,
    blocks: u64,
    growing: bool,
}

#[derive(Deserialize)]
struct Logged {
    action: String,
    command: Option<String>,
    output: String,
    failed: bool,
}

#[derive(Deserialize)]
struct Step {
    name: String,
    device: Option<String>,
    status: String,
    outputs: Vec<String>,
}

#[derive(Deserialize)]
struct Span {
    action: String,
    job: Option<String>,
    #[serde(default, rename = "where")]
    place: String,
    #[serde(rename = "start-ms")]
    start: u64,
    #[serde(rename = "end-ms")]
    end: u64,
}

fn one_line(text: &str) -> String {
    inert(text).replace(['\n', '\t'], " ")
}

impl SavedFinding {
    /// An error stays one, whatever its code.
    fn read(self) -> Option<Finding> {
        let severity = Severity::parse(&self.severity).ok()?;
        let (code, message) = match Code::parse(&self.code) {
            Ok(code) => (code, self.message),
            Err(_) if severity == Severity::Error => (Code::ActionFailed, format!("{}: {}", self.code, self.message)),
            Err(_) => return None,
        };

        let text = one_line(&self.source);
        let span = text.len() - text.trim_start().len()..text.len();
        let place =
            self.file.map(|file| model::Place { file: file.into(), line: self.line as usize, text: text.into(), span });
        Some(Finding {
            group: None,
            devices: Vec::new(),
            code,
            severity,
            message,
            setting: self.setting.as_deref().and_then(Setting::parse),
            run: self.run,
            // The cell says which limits were held, so the kind of caveat no longer matters.
            gap: if self.caveat && severity != Severity::Error { Some(Gap::BlindSpot) } else { None },
            symbol: self.symbol,
            fix: self.fix,
            place,
            advice: None,
        })
    }
}

fn status(name: &str) -> Result<Status> {
    Status::parse(name).map_err(|problem| anyhow::anyhow!("{}", problem.message()))
}

fn proposal((name, figures): (String, serde_json::Value)) -> Option<model::Proposal> {
    let [current, needed, proposed, bytes_each] =
        ["current", "needed", "proposed", "bytes-each"].map(|name| figures[name].as_u64());
    Some(model::Proposal {
        key: Key::parse(&name).ok()?,
        current: current?,
        needed: needed?,
        proposed: proposed?,
        bytes_each,
    })
}

impl Run {
    fn read(self, cell: Status, findings: &[SavedFinding], worst: &Usage) -> RunReport {
        let (status, reason) = match self.status.as_deref().map(RunStatus::parse) {
            Some(Ok(status)) => (status, self.reason.as_deref().map(one_line)),
            None if cell == Status::Passed => (RunStatus::Passed, None),
            None if self.is_blamed(findings) => (RunStatus::Failed, None),
            _ => (RunStatus::NotRun, Some("its report gives no result for it".into())),
        };
        let counted = |total| model::Instructions { total, functions: self.functions, frames: self.frame_instructions };
        let usage = self.heap.map(|heap_series| Usage {
            heap_series,
            heap: self.peak_heap.or(worst.heap),
            stack: self.peak_stack.or(worst.stack),
            asked: self.asked,
            instructions: self.instructions.map(counted),
            ..worst.clone()
        });
        let screenshot = |path: &String| model::Screenshot { path: FilePath::new(path), like: None };
        let screenshots = self.screenshots.iter().map(screenshot).collect();
        let name = one_line(self.name.as_deref().unwrap_or(DEFAULT_RUN));
        let is_excused = self.excused && status == RunStatus::NotRun;
        RunReport { name, status, reason, is_test: self.test, is_excused, usage, screenshots }
    }

    /// A report in which runs have no status names them in its errors.
    fn is_blamed(&self, findings: &[SavedFinding]) -> bool {
        let start = self.name.as_ref().map(|name| format!("in run \"{name}\",")).unwrap_or_default();
        findings.iter().any(|finding| finding.severity == Severity::Error.name() && finding.message.starts_with(&start))
    }
}

impl Metrics {
    /// Of most figures, a report has only the worst of its runs'.
    fn usage(&self) -> Usage {
        let pool = |pool: &model::Pool| {
            let Pool { used, limit } = *self.trampolines.get(pool.name())?;
            Some(model::PoolUse { used: used.into(), limit: limit.into(), bytes_each: 0 })
        };
        let pools: Option<Vec<_>> = POOLS.iter().map(pool).collect();
        Usage {
            heap: self.peak_heap,
            stack: self.peak_stack,
            thread_stack: self.peak_thread_stack,
            grows: self.grows,
            frames: self.frames,
            graphics: self.graphics_memory,
            download: self.download,
            pools: pools.and_then(|pools| pools.try_into().ok()),
            ..Usage::default()
        }
    }
}

impl Site {
    fn read(self) -> model::Site {
        let Self { run, stack, bytes, blocks, growing } = self;
        model::Site { stack, bytes, blocks, growing, was_refused: false, run }
    }
}

impl Logged {
    fn read(self) -> model::Logged {
        model::Logged { action: self.action, command: self.command, output: self.output, has_failed: self.failed }
    }
}

impl Cell {
    fn read(self) -> Result<CellReport> {
        ensure!(!self.target.is_empty() && !self.device.is_empty(), "a cell has no `target` or no `device`");
        let status = status(&self.status)?;

        let worst = self.metrics.usage();
        let mut saved_runs = self.runs;
        if saved_runs.is_empty() && (worst.heap.is_some() || worst.stack.is_some()) {
            saved_runs.push(Run { heap: Some(Vec::new()), ..Run::default() });
        }
        let runs = saved_runs.into_iter().map(|run| run.read(status, &self.findings, &worst)).collect();

        let limit = |name: &str| Limit::parse(name).ok();
        let mut not_held: Vec<_> =
            self.not_held.iter().filter_map(|(name, why)| Some((limit(name)?, one_line(why)))).collect();
        not_held.sort();

        let mut cell = CellReport {
            target: one_line(&self.target),
            device: one_line(&self.device),
            kind: model::Kind::parse(&self.kind).unwrap_or(model::Kind::Program),
            status,
            reason: self.reason.as_deref().map(one_line),
            emulator: self.emulator.as_deref().map(one_line),
            outputs: self.outputs.iter().map(|path| FilePath::new(path)).collect(),
            size: self.metrics.size,
            runs,
            held: self.held.iter().filter_map(|name| limit(name)).collect(),
            not_held,
            cap: self.limits.heap,
            stack: self.limits.stack,
            thread_stack: self.limits.thread_stack,
            memory_limit: self.limits.memory,
            packaged: 0,
            fit: self.fit.map(|fit| model::Fit {
                proposals: fit.into_iter().filter_map(proposal).collect(),
                is_proved: status == Status::Passed,
                ..Default::default()
            }),
            sites: self.sites.map(|sites| sites.into_iter().map(Site::read).collect()),
            stepped: None,
            baseline: self.baseline.map(|before| model::Figures {
                size: before.size,
                heap: before.peak_heap,
                instructions: before.instructions,
            }),
            log: self.log.into_iter().map(Logged::read).collect(),
            findings: Vec::new(),
        };
        cell.add(self.findings.into_iter().filter_map(SavedFinding::read));
        let has_failed = status == Status::Failed || cell.runs.iter().any(|run| run.status == RunStatus::Failed);
        if has_failed && !cell.findings.iter().any(Finding::is_error) {
            cell.add([Finding::error(Code::ActionFailed, "it failed, and its report does not say why")]);
        }
        Ok(cell)
    }
}

impl Step {
    fn read(self) -> Result<model::StepReport> {
        let device = self.device.as_deref().map(one_line);
        let folder = FilePath::new(".");
        let outputs = self.outputs.iter().map(|path| FilePath::new(path)).collect();
        Ok(model::StepReport { name: one_line(&self.name), device, status: status(&self.status)?, folder, outputs })
    }
}

impl Span {
    /// `path` is the report's, and names the job unless an earlier merge has done so.
    fn read(self, path: &Path) -> model::Span {
        model::Span {
            name: self.action,
            was_remote: self.place == "remote",
            job: Some(self.job.unwrap_or_else(|| path.display().to_string())),
            start: Duration::from_millis(self.start),
            end: Duration::from_millis(self.end.max(self.start)),
            ..Default::default()
        }
    }
}

fn read_document(path: &Path) -> Result<Document> {
    let file = BufReader::new(std::fs::File::open(path)?);
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    let mut text = String::new();
    decoded.take(LARGEST_FILE + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= LARGEST_FILE, "it is larger than {}", units::size(LARGEST_FILE));
    ensure!(!text.trim().is_empty(), "it is empty");

    match serde_json::from_str::<Version>(&text).context("it is not a JSON report")?.format {
        Some(format) if format == u64::from(super::json::FORMAT) => {}
        Some(format) => bail!("it has format {format}, and this handheld reads format {}", super::json::FORMAT),
        None => bail!("it is not one of handheld's reports, as it has no `format`"),
    }
    Ok(serde_json::from_str(&text)?)
}

fn parse(path: &Path) -> Result<Report> {
    let document = read_document(path)?;
    ensure!(document.cells.is_some() || !document.ok, "it is not a report of `build`, `fit` or `leaks`");

    let mut report = Report {
        actions: document.actions,
        findings: document.findings.into_iter().filter_map(SavedFinding::read).collect(),
        cells: document.cells.into_iter().flatten().map(Cell::read).collect::<Result<_>>()?,
        steps: document.steps.into_iter().map(Step::read).collect::<Result<_>>()?,
        ..Report::default()
    };
    report.activity.actions = document.timeline.into_iter().map(|span| span.read(path)).collect();

    if !document.ok && report.exit_code() == 0 {
        let message = format!("the job of {} did not finish", path.display());
        report.findings.push(Finding::error(Code::ActionFailed, message));
    }
    Ok(report)
}

pub fn read(path: &Path) -> Result<Report, Findings> {
    parse(path).map_err(|error| {
        let message = format!("cannot read {}: {error:#}", path.display());
        Finding::error(Code::BadInput, message).fix("`handheld build --report FILE` writes such a report").into()
    })
}
