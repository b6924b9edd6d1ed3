//! Results to a status and findings for each cell. A cell passes only on evidence: every one of its runs was accepted.

use std::collections::HashSet;

use super::session::{self, Session};
use crate::engine::{ActionId, Ending, Finished, Outcome, Policy, interrupt};
use crate::inspect;
use crate::model::{Cell, CellReport, Code, Counts, Finding, Kind, Report, Severity, Status, StepReport, units};
use crate::plan::{Build, Check, PlannedStep, extend_unique};

/// How many failed actions of one step are reported.
const STEP_FAILURES: usize = 10;

pub fn report(session: &Session, require_passed: bool) -> Report {
    let plan = &session.plan;
    let own: Vec<_> = (0..plan.cells.len()).map(|index| own_findings(session, index)).collect();
    let mut cells: Vec<_> =
        plan.selected.iter().map(|&index| cell_report(session, index, &own, require_passed)).collect();
    warn_of_idle_allows(session, &own, &mut cells);
    let mut findings = session.findings.clone();
    let steps = plan.steps.iter().map(|step| step_report(session, step, &mut findings)).collect();
    let mut report = Report { actions: counts(session), cells, steps, remarks: remarks(session), ..findings.into() };
    if report.exit_code() == 0 && report.actions.blocked > 0 && !session.policy.dry_run {
        report.findings.push(Finding::error(Code::ActionFailed, "the build kept being disturbed, and did not finish"));
    }
    report
}

fn counts(session: &Session) -> Counts {
    let (results, total) = (&session.results, session.wanted.len());
    let count = |is_counted: &dyn Fn(ActionId) -> bool| session.wanted.iter().filter(|&&id| is_counted(id)).count();
    let ran = count(&|id| results.attempt(id).is_some() && !session.policy.dry_run);
    let cached = count(&|id| results.get(id).is_some() && results.attempt(id).is_none());
    Counts { total, ran, cached, blocked: total - ran - cached }
}

/// Why nothing can be said of what is not finished.
fn stop_reason(session: &Session) -> Option<&'static str> {
    match session.policy {
        _ if interrupt::requested() => Some("the build was interrupted"),
        Policy { dry_run: true, .. } => Some("`--dry-run` was given"),
        Policy { fail_fast: true, .. } if session.workspace.is_stopping() => Some("`--fail-fast` stopped the build"),
        _ => None,
    }
}

/// An action that was killed or left out has not failed.
fn has_verdicts(session: &Session) -> bool {
    !interrupt::requested() && !session.policy.dry_run
}

fn failed_step(step: &PlannedStep, label: &str, finished: &Finished) -> Finding {
    let outcome = &finished.outcome;
    Finding::error(Code::ActionFailed, format!("cannot {label}: {}", how_it_ended(outcome)))
        .fix("a step sees only its `inputs`, and must write each `output`")
        .at(&step.name.place)
        .quoting(&format!("{}{}", outcome.stderr, outcome.stdout))
}

fn how_it_ended(outcome: &Outcome) -> String {
    match &outcome.ending {
        Ending::Error(cause) => cause.clone(),
        ending => format!("the command {ending}"),
    }
}

/// Adds its findings to `findings`.
fn step_report(session: &Session, step: &PlannedStep, findings: &mut Vec<Finding>) -> StepReport {
    let (graph, results) = (&session.plan.graph, &session.results);
    let failed =
        step.actions.iter().filter_map(|&id| Some((id, results.get(id).filter(|finished| !finished.accepted)?)));
    let mut failed = failed.filter(|_| has_verdicts(session));
    let mut own = step.problems.clone();
    own.extend(
        failed.by_ref().take(STEP_FAILURES).map(|(id, finished)| failed_step(step, &graph.action(id).label, finished)),
    );
    if let more @ 1.. = failed.count() {
        let message = format!("{more} more commands of step {} failed", step.name.value);
        own.push(Finding::error(Code::ActionFailed, message).at(&step.name.place));
    }
    let published = session.published.get(&step.folder);
    if let Some(Err(error)) = published {
        own.push(Finding::error(Code::ActionFailed, format!("{error:#}")).at(&step.name.place));
    }
    let built = step.outputs.iter().filter(|file| file.producer().is_some_and(|id| results.accepted(id)));
    let outputs: Vec<_> = built.filter(|_| matches!(published, Some(Ok(_)))).map(|file| file.name.clone()).collect();
    let status = match stop_reason(session) {
        _ if !own.is_empty() => Status::Failed,
        _ if outputs.len() == step.outputs.len() => Status::Built,
        Some(_) => Status::Skipped,
        None => Status::Failed,
    };
    extend_unique(findings, own);
    let folder = session.workspace.out().join(&step.folder);
    StepReport { name: step.name.value.clone(), device: step.device.clone(), status, folder, outputs }
}

/// The actions that some products need, as far as they have finished.
fn building(session: &Session, roots: impl Iterator<Item = ActionId>) -> impl Iterator<Item = (ActionId, &Finished)> {
    session.plan.graph.closure(roots).into_iter().filter_map(|id| Some((id, session.results.get(id)?)))
}

fn remarks(session: &Session) -> Vec<(String, String)> {
    let plan = &session.plan;
    let of_cells = plan.cells.iter().filter_map(|planned| planned.build.as_ref()).flat_map(Build::producers);
    let of_steps =
        plan.steps.iter().flat_map(|step| &step.actions).filter_map(|&id| Some((id, session.results.get(id)?)));
    let mut seen = HashSet::new();
    let said = of_steps.chain(building(session, of_cells)).filter(|(_, finished)| {
        finished.accepted && !finished.outcome.stderr.is_empty() && seen.insert(&finished.outcome.stderr)
    });
    said.map(|(id, finished)| (plan.graph.action(id).label.clone(), finished.outcome.stderr.clone())).collect()
}

/// What a cell's own tools, actions and checks gave, without its libraries'.
fn own_findings(session: &Session, index: usize) -> Vec<Finding> {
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
            Some(step) => failed_step(step, label, finished),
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

fn cell_report(session: &Session, index: usize, own: &[Vec<Finding>], require_passed: bool) -> CellReport {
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
fn warn_of_idle_allows(session: &Session, own: &[Vec<Finding>], reports: &mut [CellReport]) {
    let cells = || session.plan.cells.iter().zip(own);
    let used: HashSet<_> = cells()
        .flat_map(|(planned, findings)| {
            let is_used = |allow: &&crate::model::Allow| {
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
