//! A report for people: a grid on a terminal, and a line for each cell in a pipe.

use anstyle::{AnsiColor, Style};

use super::change::{self, changes};
use super::gauge::gauges;
use super::table::{self, Entry, heading, plain};
use super::{Verbosity, axes, distinct, findings, inert, plural};
use crate::build::plan::Plan;
use crate::model::{CellReport, Finding, Key, Named, Report, RunReport, RunStatus, Status, StepReport, listing};

pub fn findings(report: &Report) -> String {
    findings::render(report, Verbosity::Normal).trim_end().lines().map(|line| format!("{line}\n")).collect()
}

/// What tools printed though they succeeded, for stderr.
pub fn remarks(report: &Report) -> String {
    let quoted = |text: &str| inert(text).lines().map(|line| format!("  | {line}\n")).collect::<String>();
    report.remarks.iter().map(|(label, text)| format!("{}:\n{}", inert(label), quoted(text))).collect()
}

pub fn build(report: &Report, is_dry_run: bool, verbosity: Verbosity) -> String {
    if report.cells.is_empty() && report.steps.is_empty() {
        return findings(report);
    }
    let reasons = reasons(report, if is_dry_run { "would" } else { "had to" });
    let findings = findings::render(report, verbosity);
    if is_dry_run {
        let total = plural(report.actions.total, "action");
        return format!("{reasons}{findings}{total}: up to {} would run\n", report.actions.blocked);
    }

    let cells = match table::terminal_width() {
        Some(width) if !report.cells.is_empty() => grid(&report.cells, width),
        _ => lines(&report.cells),
    };
    let parts = [reasons, steps(&report.steps), cells, screenshots(&report.cells)];
    let parts: String = parts.into_iter().filter(|part| !part.is_empty()).map(|part| part + "\n").collect();
    format!("{parts}{findings}{}\n", summary(report))
}

/// Says where the pictures are, if there are any.
fn screenshots(cells: &[CellReport]) -> String {
    let all: Vec<_> = cells.iter().flat_map(|cell| &cell.runs).flat_map(|run| &run.screenshots).collect();
    let Some(first) = all.first() else { return String::new() };
    let mut folder = first.path.parent();
    while &*folder != "." && &*folder != "/" && !all.iter().all(|each| each.path.is_inside(&folder)) {
        folder = folder.parent();
    }
    inert(&format!("{} in {folder}; `--html FILE` shows them side by side\n", plural(all.len(), "picture")))
}

/// A line for each action of which it is known why it ran.
fn reasons(report: &Report, verb: &str) -> String {
    let mut text = String::new();
    for action in &report.activity.actions {
        if let Some(reason) = &action.reason {
            text += &inert(&format!("{verb} {}: {reason}\n", action.name));
        }
    }
    text
}

/// The grid, in a pipe too: the jobs' own logs have had the lines.
pub fn merged(report: &Report, verbosity: Verbosity) -> String {
    if report.cells.is_empty() {
        return build(report, false, verbosity);
    }
    let grid = grid(&report.cells, table::terminal_width().unwrap_or(120));
    format!("{grid}\n{}{}\n", findings::render(report, verbosity), summary(report))
}

fn steps(steps: &[StepReport]) -> String {
    let row = |step: &StepReport| {
        let device = step.device.as_ref().map(|device| format!("/{device}")).unwrap_or_default();
        vec![
            status(step.status),
            plain(format!("step:{}{device}", step.name)),
            plain(plural(step.outputs.len(), "file")),
        ]
    };
    table::render(&steps.iter().map(row).collect::<Vec<_>>(), None)
}

fn status(status: Status) -> Entry {
    let style = match status {
        Status::Passed => AnsiColor::Green.on_default(),
        Status::Built => Style::new(),
        Status::Failed => AnsiColor::Red.on_default().bold(),
        Status::Skipped => AnsiColor::Yellow.on_default(),
    };
    (status.name().into(), style)
}

fn run_status(run: &RunReport) -> Entry {
    let like = match run.status {
        RunStatus::Passed => Status::Passed,
        RunStatus::Failed => Status::Failed,
        RunStatus::NotRun => Status::Skipped,
    };
    (run.status.name().into(), status(like).1)
}

/// A run gets a row where the cell's own status does not already say what became of it, and a test where it fails.
fn shown_runs(cell: &CellReport) -> impl Iterator<Item = &RunReport> {
    let is_said = match (&cell.runs[..], cell.status) {
        ([only], Status::Passed) => only.status == RunStatus::Passed,
        ([only], Status::Failed) => only.status == RunStatus::Failed,
        _ => false,
    };
    let shows_own = !is_said && cell.has_run();
    cell.runs.iter().filter(move |run| if run.is_test { run.status == RunStatus::Failed } else { shows_own })
}

fn run_title(run: &RunReport) -> String {
    format!("  {} {}", if run.is_test { "test" } else { "run" }, inert(&run.name).replace('\n', " "))
}

fn tests(cell: &CellReport) -> impl Iterator<Item = &RunReport> {
    let has_any_run = cell.has_run() || cell.status == Status::Built;
    cell.runs.iter().filter(move |run| run.is_test && has_any_run)
}

/// Like "17 passed, 1 failed". Nothing, for a cell with no tests.
fn test_counts(cell: &CellReport) -> Option<String> {
    let counts = RunStatus::all().map(|status| (tests(cell).filter(|run| run.status == status).count(), status.name()));
    let counts: Vec<_> =
        counts.filter(|&(count, _)| count > 0).map(|(count, name)| format!("{count} {name}")).collect();
    if counts.is_empty() { None } else { Some(counts.join(", ")) }
}

/// Each reason for which tests were not run, with the first of them.
fn tests_not_run(cell: &CellReport) -> Vec<String> {
    let line = |why: &str| {
        let mut names = tests(cell).filter(|run| run.reason.as_deref() == Some(why)).map(|run| &run.name);
        let first = names.next().cloned().unwrap_or_default();
        let others = match names.count() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        inert(&format!("test {first}{others}: {why}")).replace('\n', " ")
    };
    distinct(tests(cell).filter_map(|run| run.reason.as_deref())).into_iter().map(line).collect()
}

fn grid(cells: &[CellReport], width: usize) -> String {
    let (targets, devices) = axes(cells);
    let mut head = vec![plain("")];
    head.extend(devices.iter().map(heading));

    let mut rows = vec![head];
    for target in targets {
        rows.extend(rows_of_target(target, cells, &devices));
    }
    table::render(&rows, Some(width)) + &below_grid(cells)
}

/// The row of its statuses, and then one for each run, gauge and change that any of its cells shows.
fn rows_of_target(target: &str, cells: &[CellReport], devices: &[&str]) -> Vec<Vec<Entry>> {
    let own: Vec<_> = cells.iter().filter(|cell| cell.target == target).collect();
    let row = |first: Entry, entry: &dyn Fn(&CellReport) -> Option<Entry>| {
        let mut row = vec![first];
        for device in devices {
            let cell = own.iter().find(|cell| cell.device == *device);
            row.push(cell.and_then(|cell| entry(cell)).unwrap_or(plain("-")));
        }
        row
    };

    let mut rows = vec![row(heading(target), &|cell| Some(status(cell.status)))];
    if own.iter().any(|cell| test_counts(cell).is_some()) {
        rows.push(row(plain("  tests"), &|cell| test_counts(cell).map(plain)));
    }
    for title in distinct(own.iter().flat_map(|cell| shown_runs(cell)).map(run_title)) {
        let result = |cell: &CellReport| cell.runs.iter().find(|run| run_title(run) == title).map(run_status);
        rows.push(row(plain(&title), &result));
    }
    for name in distinct(own.iter().flat_map(|cell| gauges(cell)).map(|gauge| gauge.name)) {
        let left =
            |cell: &CellReport| gauges(cell).into_iter().find(|gauge| gauge.name == name).map(|gauge| gauge.in_grid);
        rows.push(row((format!("  {name}"), Style::new().dimmed()), &left));
    }
    for name in distinct(own.iter().flat_map(|cell| changes(cell)).map(|(name, _)| name)) {
        let change = |cell: &CellReport| {
            let (_, words) = changes(cell).into_iter().find(|(figure, _)| *figure == name)?;
            Some(plain(words))
        };
        rows.push(row((format!("  {name}"), Style::new().dimmed()), &change));
    }
    rows
}

/// The grid has no room to say why cells were skipped and runs were not run, so each reason follows it once.
fn below_grid(cells: &[CellReport]) -> String {
    let mut reasons = Vec::new();
    for cell in cells {
        if let Some(why) = &cell.reason {
            reasons.push(format!("skipped: {why}\n"));
        }
        reasons.extend(tests_not_run(cell).iter().map(|line| format!("not-run: {line}\n")));
        for run in shown_runs(cell) {
            if let Some(why) = &run.reason {
                reasons.push(format!("not-run: {}\n", inert(why)));
            }
        }
    }
    reasons.sort();
    reasons.dedup();
    reasons.concat()
}

fn lines(cells: &[CellReport]) -> String {
    let mut rows = Vec::new();
    for cell in cells {
        rows.push(cell_line(cell));
        rows.extend(shown_runs(cell).map(run_line));
        rows.extend(
            test_counts(cell).map(|counts| vec![plain(""), plain("  tests"), plain(counts), plain(""), plain("")]),
        );
    }
    let not_run = distinct(cells.iter().flat_map(tests_not_run)).into_iter().map(|line| format!("not-run: {line}\n"));
    table::render(&rows, None) + &not_run.collect::<String>()
}

fn cell_line(cell: &CellReport) -> Vec<Entry> {
    let detail = cell.reason.as_ref().or(cell.emulator.as_ref()).cloned().unwrap_or_default();
    let used: Vec<_> = gauges(cell).iter().map(|gauge| format!("{} {}", gauge.name, gauge.in_words)).collect();
    vec![
        status(cell.status),
        plain(cell.name()),
        plain(detail),
        plain(used.join(", ")),
        plain(change::in_one_line(cell)),
    ]
}

fn run_line(run: &RunReport) -> Vec<Entry> {
    let (word, style) = run_status(run);
    let reason = plain(inert(run.reason.as_deref().unwrap_or_default()));
    vec![(format!("  {word}"), style), plain(run_title(run)), reason, plain(""), plain("")]
}

pub(super) fn summary(report: &Report) -> String {
    let mut counts = Vec::new();
    for status in Status::all() {
        let cells = report.cells.iter().filter(|cell| cell.status == status).count();
        let steps = report.steps.iter().filter(|step| step.status == status).count();
        if cells + steps > 0 {
            counts.push(format!("{} {}", cells + steps, status.name()));
        }
    }

    let actions = report.actions;
    let remotely = |count: usize| if count > 0 { format!(" ({count} remotely)") } else { String::new() };
    let total = plural(actions.total, "action");
    let ran = format!("{} ran{}", actions.ran, remotely(actions.ran_remotely));
    let cached = format!("{} cached{}", actions.cached, remotely(actions.cached_remotely));
    let blocked = if actions.blocked > 0 { format!(", {} blocked", actions.blocked) } else { String::new() };
    format!("{}; {total}: {ran}, {cached}{blocked}", counts.join(", "))
}

pub(super) fn unmeasured(cell: &CellReport) -> String {
    let why = cell.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    format!("{} was not measured{why}\n\n", cell.name())
}

pub fn checked(plan: &Plan) -> String {
    format!("ok: {} and {}\n", plural(plan.selected.len(), "cell"), plural(plan.steps.len(), "step"))
}

pub fn diagnosed(findings: &[Finding], lines: usize) -> String {
    let found = if findings.is_empty() { "no known failure".into() } else { plural(findings.len(), "failure") };
    format!("{found} in {}\n", plural(lines, "line"))
}

pub fn unused_settings(keys: &[Key], format: &str) -> String {
    let names = listing(keys.iter().map(|key| format!("`{key}`")));
    if keys.is_empty() { String::new() } else { format!("these settings do not apply to {format}: {names}\n") }
}

pub fn initialised(files: &[String], targets: &[String], left_out: &[String], has_workflow: bool) -> String {
    let with = if targets.is_empty() { String::new() } else { format!(", with {}", listing(targets)) };
    let next = if has_workflow {
        "set HANDHELD_GIT, among the CI system's variables, to the URL that handheld is installed from"
    } else {
        "handheld build --install-missing"
    };
    let left_out: String = left_out.iter().map(|what| format!("left out {}\n", inert(what))).collect();
    format!("wrote {}{with}\n{left_out}next: {next}\n", inert(&listing(files)))
}
