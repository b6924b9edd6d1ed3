//! The evidence of one cell's own checks, without its libraries': planning, building, inspecting, running, publishing.

use std::collections::HashSet;

use super::evidence::{Checked, Reason};
use super::run::{self, CheckedRun};
use super::{advised, finished, how_it_ended, missing, second_findings, size, step};
use crate::build::plan::{Build, Planned, PlannedInspection, PlannedSuite, SecondLook};
use crate::build::session::{self, Session};
use crate::engine::Finished;
use crate::model::{Cell, Code, Failures, Finding, Gap, Key, Severity, Usage, units};
use crate::platform;

const MANY_GROWS: u64 = 16;

pub struct Checks {
    /// Building and the inspections.
    before_runs: Vec<Checked>,
    pub runs: Vec<CheckedRun>,
    /// Those that take the runs into account.
    after_runs: Vec<Checked>,
    has_test_programs: bool,
}

impl Checks {
    /// `is_selected` says whether the cell has to be published, or only serves another.
    pub fn of(session: &Session, index: usize, is_selected: bool) -> Self {
        let planned = &session.plan.cells[index];
        let runs = run::all(session, index);
        let Some(build) = &planned.build else {
            let planning = unplanned(session, planned);
            return Self { before_runs: vec![planning], runs, after_runs: Vec::new(), has_test_programs: false };
        };

        let mut before_runs = vec![building(session, planned, build)];
        before_runs.extend(build.all_inspections().map(|inspection| inspecting(session, index, inspection)));
        before_runs.extend(build.suite.iter().map(|suite| listing(session, suite)));
        let outputs = if is_selected {
            publishing(session, &planned.cell, build, &runs)
        } else {
            sizing(session, &planned.cell, build)
        };
        let after_runs = vec![Checked::ended(left_open(&planned.cell, build, &runs)), outputs];
        Self { before_runs, runs, after_runs, has_test_programs: planned.cell.recipe.builds_tests() }
    }

    pub fn all_but_runs(&self) -> impl Iterator<Item = &Checked> {
        self.before_runs.iter().chain(&self.after_runs)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.before_runs.iter().flat_map(Checked::findings).cloned().collect();

        // Each test's program has the same library in it.
        let mut seen = HashSet::new();
        if self.has_test_programs {
            findings.retain(|each| {
                each.symbol.is_none() || seen.insert((each.code, each.severity, each.setting, each.symbol.clone()))
            });
        }

        // A run that dies of a module or a script only repeats what the inspection said of it.
        let of_runs: Vec<_> = self.runs.iter().flat_map(|run| run.checked.findings()).collect();
        let is_repeated = |finding: &Finding, inspected: &Finding| match finding.code {
            Code::WasmFeature if inspected.is_error() => inspected.code == finding.code,
            _ => finding.message.contains(inspected.headline()),
        };
        findings.retain(|own| {
            own.is_error() || !of_runs.iter().any(|of_run| of_run.is_error() && is_repeated(of_run, own))
        });
        let is_news = |finding: &&Finding| !findings.iter().any(|inspected| is_repeated(finding, inspected));
        findings.extend(of_runs.into_iter().filter(is_news).cloned().collect::<Vec<_>>());

        findings.extend(self.after_runs.iter().flat_map(Checked::findings).cloned());
        findings
    }
}

/// Why a cell has no build.
fn unplanned(session: &Session, planned: &Planned) -> Checked {
    let cell = &planned.cell;
    let mut findings = planned.problems.clone();
    for (id, finished) in finished(session, planned.questions().iter().copied()).filter(|(_, done)| !done.accepted) {
        findings.push(cell.review(failed_action(cell, &session.plan.graph.action(id).label, finished)));
    }
    let reason = match cell.obstacle() {
        Some(obstacle) => Reason::Skipped(obstacle),
        None if findings.is_empty() => missing(session),
        None => Reason::Blocked,
    };
    Checked::incomplete(findings, reason)
}

fn building(session: &Session, planned: &Planned, build: &Build) -> Checked {
    let cell = &planned.cell;
    let mut producers = build.producers();
    producers.extend(build.suite.iter().flat_map(|suite| &suite.preparations));
    let libraries = planned.deps.iter().filter_map(|&dep| session.plan.cells[dep].build.as_ref());
    let of_libraries: HashSet<_> = finished(session, libraries.flat_map(Build::producers)).map(|(id, _)| id).collect();

    let mut findings = Vec::new();
    for (id, finished) in finished(session, producers.iter().copied()).filter(|(id, _)| !of_libraries.contains(id)) {
        let label = &session.plan.graph.action(id).label;
        if finished.accepted {
            let warnings = platform::of(cell).build_warnings(&finished.outcome().stdout);
            findings.extend(warnings.into_iter().map(|warning| cell.review(warning)));
        } else if let Some(step) = session.plan.steps.iter().find(|step| step.actions.contains(&id)) {
            findings.push(step::failure(step, label, finished));
        } else {
            findings.push(cell.review(failed_action(cell, label, finished)));
        }
    }

    if producers.iter().all(|&id| session.results.accepted(id)) {
        Checked::ended(findings)
    } else {
        Checked::incomplete(findings, missing(session))
    }
}

/// Whether it has been found out which tests there are.
fn listing(session: &Session, suite: &PlannedSuite) -> Checked {
    let mut findings = suite.problems.clone();
    for asking in &suite.askings {
        if let Some(finished) = session.results.get(asking.run.action).filter(|finished| !finished.accepted) {
            findings.extend(advised(asking.run.findings(&finished.outcome(), &[]), finished));
        }
    }
    if suite.entries.is_some() { Checked::ended(findings) } else { Checked::incomplete(findings, missing(session)) }
}

fn failed_action(cell: &Cell, label: &str, finished: &Finished) -> Finding {
    let output = format!("{}{}", finished.outcome().stderr, finished.outcome().stdout);
    let finding = match Failures::recognise(platform::of(cell).build_failures(), &output, cell) {
        Some(cause) => Finding { message: format!("cannot {label}: {}", cause.message), ..cause },
        None => Finding::error(Code::ActionFailed, format!("cannot {label}: {}", how_it_ended(&finished.outcome())))
            .fix(finished.advice.as_deref().unwrap_or("mend what it reports")),
    };
    // Whatever the manifest allows, there is nothing to run.
    let is_allowed = cell.recipe.allows.iter().any(|allow| allow.matches(&finding));
    Finding { code: if is_allowed { Code::ActionFailed } else { finding.code }, ..finding }.quoting(&output)
}

fn inspecting(session: &Session, index: usize, inspection: &PlannedInspection) -> Checked {
    let Some(finished) = session.results.get(inspection.action) else { return Checked::not_run(missing(session)) };
    let named = match session.plan.second_looks.get(&(index, inspection.action)) {
        Some(SecondLook::Naming(action)) => second_findings(session, *action),
        _ => Vec::new(),
    };
    let mut findings = advised(inspection.findings(&finished.outcome(), &named), finished);
    if session.plan.cells[index].build.as_ref().is_some_and(|build| build.runs().next().is_none()) {
        findings.iter_mut().for_each(|finding| insist_without_run(finding, &inspection.cell));
    }
    let unread = findings.iter().find(|finding| finding.gap == Some(Gap::Unread));
    if let Some(unread) = unread {
        let reason = Reason::Unanswered(unread.headline().into());
        return Checked::incomplete(findings, reason);
    }
    Checked::ended(findings)
}

/// A maximum over the cap is a note only because runs are held to the cap. With none, it counts as for `inspect`.
fn insist_without_run(finding: &mut Finding, cell: &Cell) {
    let is_allowed = cell.recipe.allows.iter().any(|allow| allow.matches(finding));
    if finding.code == Code::HeapOverLimit && finding.severity == Severity::Note && !is_allowed {
        let is_users = cell.settings.is_users(cell.settings.cap_key());
        finding.severity = if is_users { Severity::Error } else { Severity::Warning };
        finding.fix = Some("link it with a maximum no higher than the cap, or let a run show how much it takes".into());
    }
}

/// What no check of this cell can see.
fn left_open(cell: &Cell, build: &Build, runs: &[CheckedRun]) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(emulator) = &build.emulator
        && runs.iter().any(|run| run.usage.is_some())
    {
        findings.extend(emulator.gaps(cell));
    }
    findings.extend(many_grows(cell, runs));

    if let Some(why) = build.why_not_run {
        findings.push(Finding::note(Code::NotEnforced, format!("it was not run: {why}")));
    }
    findings.into_iter().map(|finding| cell.review(finding)).collect()
}

/// A phone with little address space has to find room for each step, and may refuse one long before the cap.
fn many_grows(cell: &Cell, runs: &[CheckedRun]) -> Option<Finding> {
    let usage = Usage::worst(runs.iter().filter_map(|run| run.usage.as_ref()));
    let grows = usage.grows.filter(|&grows| grows >= MANY_GROWS)?;
    // Rust's allocator takes no notice of the initial size.
    if cell.variant.is_twin || !cell.toolchain.may_be_c {
        return None;
    }
    let size = units::rough_size(usage.memory.or(usage.heap)?);
    let note = Finding::note(
        Code::HeapOverLimit,
        format!("its memory grew {grows} times to reach {size}, and a phone may refuse a step"),
    );
    Some(note.setting(Key::HeapInitial).fix("start with more memory, or grow in larger steps"))
}

fn publishing(session: &Session, cell: &Cell, build: &Build, runs: &[CheckedRun]) -> Checked {
    if let Some(Err(error)) = session.published.get(&session::screenshots_folder(cell)) {
        return Checked::ended(vec![cell.locate(Finding::error(Code::ActionFailed, format!("{error:#}")))]);
    }
    match session.published.get(&session::folder(cell)) {
        None => Checked::not_run(missing(session)),
        Some(Err(error)) => Checked::ended(vec![cell.locate(Finding::error(Code::ActionFailed, format!("{error:#}")))]),
        Some(Ok(_)) if cell.variant.is_twin => Checked::ended(Vec::new()),
        Some(Ok(size)) => {
            let usage = Usage::worst(runs.iter().filter_map(|run| run.usage.as_ref()));
            let memory = usage.memory.max(usage.with_graphics);
            let mut findings = Vec::from_iter(size::over_budget(cell, *size));
            findings.extend(usage.download.and_then(|download| size::over_download_budget(cell, download)));
            findings.extend(size::over_memory_limit(cell, size::resident(session, cell, build), memory));
            Checked::ended(findings)
        }
    }
}

/// A library that is not published is still held to its budget, so that no verdict depends on what was selected.
fn sizing(session: &Session, cell: &Cell, build: &Build) -> Checked {
    if cell.recipe.budget.size.is_none() || cell.variant.is_twin {
        return Checked::ended(Vec::new());
    }
    let sizes = build.product.files().map(|file| session.workspace.size(file, &session.results));
    match sizes.sum() {
        Ok(size) => Checked::ended(Vec::from_iter(size::over_budget(cell, size))),
        Err(_) => Checked::not_run(missing(session)),
    }
}
