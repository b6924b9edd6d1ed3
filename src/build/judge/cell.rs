//! A cell passes only on evidence: its files were published, and each of its runs and inspections found no error.

use std::collections::HashSet;

use super::{building, has_verdicts, how_it_ended, step, stop_reason};
use crate::build::session::{self, Session};
use crate::engine::{ActionId, Finished};
use crate::inspect;
use crate::model::{Allow, Cell, CellReport, Code, Finding, Kind, Severity, Status, units};
use crate::plan::{Build, Check};

/// What a cell's own tools, actions and checks gave, without its libraries'.
pub fn own_findings(session: &Session, index: usize) -> Vec<Finding> {
    let planned = &session.plan.cells[index];
    let cell = &planned.cell;
    let mut findings = planned.problems.clone();
    let Some(build) = planned.build.as_ref().filter(|_| has_verdicts(session)) else { return findings };

    let of_libraries = planned.deps.iter().filter_map(|&dep| session.plan.cells[dep].build.as_ref());
    let of_libraries: HashSet<_> =
        building(session, of_libraries.flat_map(Build::producers)).map(|(id, _)| id).collect();
    for (id, finished) in
        building(session, build.producers()).filter(|(id, done)| !done.accepted && !of_libraries.contains(id))
    {
        let label = &session.plan.graph.action(id).label;
        findings.push(match session.plan.steps.iter().find(|step| step.actions.contains(&id)) {
            Some(step) => step::failure(step, label, finished),
            None => cell.review(failed_action(build, cell, label, finished)),
        });
    }
    findings.extend(build.checks.iter().flat_map(|check| check_findings(session, check)));

    let mut more = Vec::new();
    if let Some(emulator) = build.emulator.as_ref().filter(|_| runs(build).any(|id| session.results.get(id).is_some()))
    {
        more.extend(emulator.unenforced(cell));
    }
    match (session.published.get(&session::folder(cell)), &cell.recipe.size_budget) {
        (Some(Err(error)), _) => more.push(Finding::error(Code::ActionFailed, format!("{error:#}"))),
        (Some(Ok(size)), Some(budget)) if *size > budget.value => {
            let message = format!("the outputs take {size} bytes, over the budget of {}", units::size(budget.value));
            let fix = format!(
                "make them smaller, or write `budget size=\"{}\"`",
                units::size(size.next_multiple_of(units::KIB))
            );
            more.push(Finding::error(Code::OverBudget, message).setting("budget.size").fix(fix).at(&budget.place));
        }
        _ => {}
    }
    findings.extend(more.into_iter().map(|finding| cell.review(finding)));
    findings
}

fn runs(build: &Build) -> impl Iterator<Item = ActionId> {
    build.checks.iter().filter(|check| check.is_run()).map(|check| check.action)
}

fn failed_action(build: &Build, cell: &Cell, label: &str, finished: &Finished) -> Finding {
    let output = format!("{}{}", finished.outcome.stderr, finished.outcome.stdout);
    let finding = match build.toolchain.explain(&output, cell) {
        Some(cause) => Finding { message: format!("cannot {label}: {}", cause.message), ..cause },
        None => Finding::error(Code::ActionFailed, format!("cannot {label}: {}", how_it_ended(&finished.outcome)))
            .fix("mend what it reports"),
    };
    // Whatever the manifest allows, there is nothing to run.
    let is_allowed = cell.recipe.allows.iter().any(|allow| allow.matches(&finding));
    Finding { code: if is_allowed { Code::ActionFailed } else { finding.code }, ..finding }.quoting(&output)
}

fn check_findings(session: &Session, check: &Check) -> Vec<Finding> {
    let Some(finished) = session.results.get(check.action) else { return Vec::new() };
    let explanation = session.explanations.get(&check.action).and_then(|&id| session.results.get(id));
    let better = explanation.map(|finished| inspect::findings(&finished.outcome)).unwrap_or_default();
    check.findings(&finished.outcome, &better)
}

pub fn report(session: &Session, index: usize, own: &[Vec<Finding>], require_passed: bool) -> CellReport {
    let plan = &session.plan;
    let (planned, cell) = (&plan.cells[index], &plan.cells[index].cell);
    let mut findings = own[index].clone();
    for &dep in &planned.deps {
        // A library that has no cell in the report has no other place for its warnings.
        let matters = |finding: &&Finding| finding.is_error() || !plan.selected.contains(&dep);
        findings.extend(own[dep].iter().filter(matters).cloned());
    }
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));

    let size = session.published.get(&session::folder(cell)).and_then(|size| size.as_ref().ok()).copied();
    let build = planned.build.as_ref().filter(|_| size.is_some());
    let mut reason = cell.obstacle().or(stop_reason(session).map(str::to_owned));
    // A library's checks count too: its errors are its dependents'.
    let builds = planned.deps.iter().chain([&index]).filter_map(|&index| plan.cells[index].build.as_ref());
    let was_checked = builds.flat_map(|build| &build.checks).all(|check| session.results.get(check.action).is_some());
    let mut status = match build.filter(|_| was_checked) {
        _ if findings.iter().any(Finding::is_error) => Status::Failed,
        Some(build) if runs(build).next().is_some() => Status::Passed,
        Some(_) => Status::Built,
        None if reason.is_some() => Status::Skipped,
        None => {
            findings
                .push(cell.review(Finding::error(Code::ActionFailed, "its outputs could not be written and checked")));
            Status::Failed
        }
    };
    if require_passed && cell.kind == Kind::Program && matches!(status, Status::Built | Status::Skipped) {
        let why = reason.take().filter(|_| status == Status::Skipped).unwrap_or("`--no-validate` was given".into());
        let finding = Finding::error(Code::NotEnforced, format!("`--require-passed`, but it was not run: {why}"));
        findings.push(finding.fix("let it run, or leave this cell out").at(&cell.target.place));
        status = Status::Failed;
    }
    findings.sort_by_key(|finding| finding.severity);

    let folder = session.workspace.out().join(&session::folder(cell));
    CellReport {
        target: cell.target.value.clone(),
        device: cell.device.value.clone(),
        status,
        reason: reason.filter(|_| status == Status::Skipped),
        emulator: build.and_then(|build| Some(build.emulator.as_ref()?.name().into())),
        outputs: build.iter().flat_map(|build| &build.product.files).map(|file| folder.join(&file.name)).collect(),
        size,
        findings,
    }
}

/// An `allow` is idle if it matched on no device, and only a cell that went through all its checks can tell.
pub fn warn_of_idle_allows(session: &Session, own: &[Vec<Finding>], reports: &mut [CellReport]) {
    let cells = || session.plan.cells.iter().zip(own);
    let used: HashSet<_> = cells()
        .flat_map(|(planned, findings)| {
            let is_used = |allow: &&Allow| {
                findings.iter().any(|finding| finding.severity == Severity::Note && allow.matches(finding))
            };
            planned.cell.recipe.allows.iter().filter(is_used).map(|allow| &allow.code.place)
        })
        .collect();
    for (&index, report) in session.plan.selected.iter().zip(reports) {
        let cell = &session.plan.cells[index].cell;
        let is_complete = report.status == if cell.kind == Kind::Program { Status::Passed } else { Status::Built };
        for allow in cell.recipe.allows.iter().filter(|allow| is_complete && !used.contains(&allow.code.place)) {
            let warning = Finding::warning(Code::Manifest, "this `allow` matches no finding");
            report.findings.push(warning.fix("remove it").at(&allow.code.place));
        }
    }
}
