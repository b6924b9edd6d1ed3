//! A cell passes only on evidence: its files were published, and each of its runs and inspections found no error.

use std::collections::HashSet;

use super::{building, has_verdicts, how_it_ended, size, step, stop_reason};
use crate::build::session::{self, Session};
use crate::engine::{ActionId, File, Finished};
use crate::model::{
    Allow, Cell, CellReport, Code, Finding, Key, Kind, Platform, Severity, Site, Status, Usage, Variant, is_module,
};
use crate::plan::{Build, Check, Explanation};

/// What a cell's own tools, actions and checks gave, without its libraries'.
pub fn own_findings(session: &Session, index: usize) -> Vec<Finding> {
    let planned = &session.plan.cells[index];
    let cell = &planned.cell;
    let mut findings = planned.problems.clone();
    let Some(build) = planned.build.as_ref().filter(|_| has_verdicts(session)) else { return findings };

    let of_libraries = planned.deps.iter().filter_map(|&dep| session.plan.cells[dep].build.as_ref());
    let of_libraries: HashSet<_> =
        building(session, of_libraries.flat_map(Build::producers)).map(|(id, _)| id).collect();
    for (id, finished) in building(session, build.producers()).filter(|(id, _)| !of_libraries.contains(id)) {
        if finished.accepted {
            findings.extend(
                build.toolchain.warnings(&finished.outcome.stdout).into_iter().map(|warning| cell.review(warning)),
            );
            continue;
        }
        let label = &session.plan.graph.action(id).label;
        findings.push(match session.plan.steps.iter().find(|step| step.actions.contains(&id)) {
            Some(step) => step::failure(step, label, finished),
            None => cell.review(failed_action(build, cell, label, finished)),
        });
    }
    for (number, check) in build.checks.iter().enumerate() {
        let mut found = check_findings(session, check, session.plan.explanations.get(&(index, number)));
        // An engine that refuses a module only repeats what the inspection said.
        let is_known = findings.iter().any(|known| known.code == Code::WasmFeature && known.is_error());
        found.retain(|finding| !(is_known && check.run.is_some() && finding.code == Code::WasmFeature));
        findings.extend(found);
    }

    let mut more = Vec::new();
    if let Some(emulator) = build.emulator.as_ref().filter(|_| runs(build).any(|id| session.results.get(id).is_some()))
    {
        more.extend(emulator.unenforced(cell));
    }
    more.extend(unseen_module(cell, build));
    more.extend(build.why_not_run.map(|why| Finding::note(Code::NotEnforced, format!("it was not run: {why}"))));
    match session.published.get(&session::folder(cell)) {
        Some(Err(error)) => more.push(Finding::error(Code::ActionFailed, format!("{error:#}"))),
        Some(Ok(size)) if cell.variant == Variant::Shipped => {
            let memory = Usage::worst(&usages(session, build)).memory;
            more.extend(size::over_budget(cell, *size));
            more.extend(size::over_memory_limit(cell, packaged(session, build), memory));
        }
        _ => {}
    }
    findings.extend(more.into_iter().map(|finding| cell.review(finding)));
    findings
}

fn unseen_module(cell: &Cell, build: &Build) -> Option<Finding> {
    let is_expected = cell.platform == Platform::Emscripten && cell.kind == Kind::Program && !cell.is_javascript();
    let message = "a module inside its JavaScript is not checked for features or limits";
    let warning = Finding::warning(Code::NotEnforced, message).setting(Key::WasmFeatures).fix("remove `-sSINGLE_FILE`");
    (is_expected && !build.product.files.iter().any(is_module)).then_some(warning)
}

fn runs(build: &Build) -> impl Iterator<Item = ActionId> {
    build.checks.iter().filter(|check| check.run.is_some()).map(|check| check.action)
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

fn check_findings(session: &Session, check: &Check, explanation: Option<&Explanation>) -> Vec<Finding> {
    let Some(finished) = session.results.get(check.action) else { return Vec::new() };
    let explained = explanation.and_then(|how| Some(how.findings(&session.results.get(how.action())?.outcome)));
    check.findings(&finished.outcome, &explained.unwrap_or_default())
}

fn usages(session: &Session, build: &Build) -> Vec<Usage> {
    let usage = |check: &Check| {
        let seen = check.observe(&session.results.get(check.action)?.outcome)?;
        Some(Usage { name: check.cell.recipe.runs[check.run.as_ref()?.index].name.clone(), ..seen.usage })
    };
    build.checks.iter().filter_map(usage).collect()
}

/// The size of the files that are packaged with a program, and that it holds beside its memory.
fn packaged(session: &Session, build: &Build) -> u64 {
    let packages = build.product.files.iter().filter(|file| file.name.extension() == "data");
    packages.flat_map(|file| session.workspace.size(file, &session.results)).sum()
}

fn sites(session: &Session, cell: &Cell, build: &Build) -> Vec<Site> {
    let read = |file: &File| session.workspace.read(file, &session.results).ok();
    let of_run = |check: &Check| {
        let (run, finished) = (check.run.as_ref()?, session.results.get(check.action)?);
        let sites = run.emulator.sites(&finished.outcome, &build.product, &read).into_iter();
        let name = &cell.recipe.runs[run.index].name;
        Some(sites.map(|site| Site { run: name.clone(), ..site }))
    };
    build.checks.iter().filter_map(of_run).flatten().collect()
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
        let why = reason.take().filter(|_| status == Status::Skipped);
        let why =
            why.unwrap_or(build.and_then(|build| build.why_not_run).unwrap_or("`--no-validate` was given").into());
        let finding = Finding::error(Code::NotEnforced, format!("`--require-passed`, but it was not run: {why}"));
        findings.push(finding.fix("let it run, or leave this cell out").at(&cell.target.place));
        status = Status::Failed;
    }
    findings.sort_by_key(|finding| finding.severity);

    let folder = session.workspace.out().join(&session::folder(cell));
    let published = build.iter().filter(|_| !session.is_rehearsal);
    CellReport {
        target: cell.target.value.clone(),
        device: cell.device.value.clone(),
        kind: cell.kind,
        status,
        reason: reason.filter(|_| status == Status::Skipped),
        emulator: build.and_then(|build| Some(build.emulator.as_ref()?.name().into())),
        outputs: published.flat_map(|build| &build.product.files).map(|file| folder.join(&file.name)).collect(),
        size,
        runs: build.map(|build| usages(session, build)).unwrap_or_default(),
        cap: cell.settings.cap(),
        stack: cell.settings.number(Key::Stack),
        packaged: build.map_or(0, |build| packaged(session, build)),
        fit: None,
        stepped: None,
        baseline: None,
        log: Vec::new(),
        sites: build.filter(|_| cell.variant == Variant::Leaks).map(|build| sites(session, cell, build)),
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
        let is_complete = cell.variant == Variant::Shipped
            && report.status == if cell.kind == Kind::Program { Status::Passed } else { Status::Built };
        for allow in cell
            .recipe
            .allows
            .iter()
            .filter(|allow| is_complete && is_always_checked(allow, cell) && !used.contains(&allow.code.place))
        {
            let warning = Finding::warning(Code::Manifest, "this `allow` matches no finding");
            report.findings.push(warning.fix("remove it").at(&allow.code.place));
        }
    }
}

/// No build looks for leaks, and only one with a baseline for growth.
fn is_always_checked(allow: &Allow, cell: &Cell) -> bool {
    allow.code.value != Code::Leak && (allow.code.value != Code::OverBudget || cell.recipe.budget.increase.is_none())
}
