//! A selected cell's report, from the evidence of its own checks and its libraries'.

use std::collections::HashSet;

use super::checks::Checks;
use super::evidence::{self, Verdict};
use super::{Judging, held, size};
use crate::build::plan::{Build, Planned};
use crate::build::session::{self, Session};
use crate::engine::File;
use crate::model::{CellReport, Code, Finding, Key, Kind, Limit, Site, Status};
use crate::platform::{self, Inspection};

/// What is known of every planned cell, by its index.
pub struct Gathered {
    pub checks: Vec<Checks>,
    pub findings: Vec<Vec<Finding>>,
    is_selected: Vec<bool>,
}

impl Gathered {
    pub fn of(session: &Session) -> Self {
        let mut is_selected = vec![false; session.plan.cells.len()];
        for &index in &session.plan.selected {
            is_selected[index] = true;
        }
        let checks: Vec<_> =
            (0..is_selected.len()).map(|index| Checks::of(session, index, is_selected[index])).collect();
        Self { findings: checks.iter().map(Checks::findings).collect(), checks, is_selected }
    }

    /// A library's checks count too: its errors are its dependents'.
    fn verdict(&self, planned: &Planned, index: usize) -> Verdict {
        let all = [&index].into_iter().chain(&planned.deps).flat_map(|&each| self.checks[each].all_but_runs());
        let checks: Vec<_> = all.map(|checked| &checked.evidence).collect();
        let runs: Vec<_> = self.checks[index].runs.iter().map(|run| &run.checked.evidence).collect();
        evidence::fold(&checks, &runs)
    }

    fn findings(&self, planned: &Planned, index: usize) -> Vec<Finding> {
        let mut findings = self.findings[index].clone();
        for &dep in &planned.deps {
            // A library that has no cell in the report has no other place for its warnings.
            let matters = |finding: &&Finding| finding.is_error() || !self.is_selected[dep];
            findings.extend(self.findings[dep].iter().filter(matters).cloned());
        }

        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert(finding.clone()));
        findings
    }

    fn limits(&self, session: &Session, index: usize) -> (Vec<Limit>, Vec<(Limit, String)>) {
        let planned = &session.plan.cells[index];
        let runs: Vec<_> = self.checks[index].runs.iter().filter(|run| !run.is_excused()).collect();
        let cell = &planned.cell;
        if cell.kind != Kind::Program || cell.variant.is_twin || cell.obstacle().is_some() {
            return (Vec::new(), Vec::new());
        }

        let mut claimed = inspected_limits(session, planned);
        if let Some(emulator) = planned.build.as_ref().and_then(|build| build.emulator.as_ref())
            && !runs.is_empty()
            && runs.iter().all(|run| run.was_watched)
        {
            claimed.extend(emulator.holds(cell));
        }

        let findings = [&index].into_iter().chain(&planned.deps).flat_map(|&each| &self.findings[each]);
        let findings: Vec<_> = findings.chain(runs.iter().flat_map(|run| &run.gaps)).collect();
        held::sort_out(&platform::of(cell).limits(cell), &claimed, &findings)
    }
}

/// The limits that inspections alone hold, where they have covered the program and each of its libraries.
fn inspected_limits(session: &Session, planned: &Planned) -> Vec<Limit> {
    let deps = planned.deps.iter().map(|&dep| &session.plan.cells[dep]);
    let libraries: Vec<_> = deps.filter(|dep| dep.cell.kind != Kind::Program).collect();
    let applies_to_all = |limit| libraries.iter().all(|dep| platform::of(&dep.cell).limits(&dep.cell).contains(&limit));

    let mut limits = Vec::new();
    for each in libraries.iter().chain([&planned]) {
        let Some(build) = &each.build else { continue };
        for inspection in build.all_inspections() {
            let finished = session.results.get(inspection.action);
            if finished.and_then(|finished| Inspection::findings(&finished.outcome())).is_none() {
                return Vec::new();
            }
            if let Some(limit) = inspection.holds
                && applies_to_all(limit)
            {
                limits.push(limit);
            }
        }
    }
    limits
}

fn sites(session: &Session, build: &Build) -> Vec<Site> {
    let read = |file: &File| session.workspace.read(file, &session.results);
    let mut sites = Vec::new();
    for run in build.runs() {
        let Some(finished) = session.results.get(run.action) else { continue };
        let own = run.emulator.sites(&finished.outcome(), &run.product, &read);
        sites.extend(own.into_iter().map(|site| Site { run: run.declared().name.clone(), ..site }));
    }
    sites
}

pub fn report(session: &Session, index: usize, gathered: &Gathered, judging: &Judging) -> CellReport {
    let planned = &session.plan.cells[index];
    let cell = &planned.cell;
    let verdict = gathered.verdict(planned, index);
    let (held, not_held) = gathered.limits(session, index);
    let mut report = CellReport {
        runs: gathered.checks[index].runs.iter().map(|run| run.report()).collect(),
        held,
        not_held,
        cap: cell.settings.cap(),
        stack: cell.settings.number(Key::Stack),
        thread_stack: cell.settings.get(Key::ThreadStack).map(|_| cell.settings.number(Key::ThreadStack)),
        memory_limit: cell.settings.memory_limit(),
        ..CellReport::new(&cell.target.value, &cell.device.value, cell.kind, verdict.status)
    };
    if verdict.status == Status::Skipped {
        report.reason = verdict.reason.clone();
    }
    add_outputs(session, planned, &mut report);

    report.add(gathered.findings(planned, index));
    if verdict.status == Status::Failed && verdict.reason.is_some() {
        report.add([cell.locate(Finding::error(Code::ActionFailed, "its outputs could not be written and checked"))]);
    }
    if cell.kind == Kind::Program && verdict.status != Status::Failed {
        let unmet = unmet_requirements(judging, verdict, &report.not_held);
        report.add(unmet.into_iter().map(|finding| cell.locate(finding)));
    }
    report
}

/// Adds what is known only of a cell that was built and published.
fn add_outputs(session: &Session, planned: &Planned, report: &mut CellReport) {
    let cell = &planned.cell;
    let Some(build) = &planned.build else { return };
    let Some(Ok(size)) = session.published.get(&session::folder(cell)) else { return };

    if !build.product.is_only_tests() {
        report.size = Some(*size);
    }
    report.packaged = size::resident(session, cell, build);
    report.emulator = build.emulator.as_ref().map(|emulator| emulator.name().into());
    if !session.is_trial {
        let folder = session.workspace.out().join(&session::folder(cell));
        report.outputs =
            session.results.unfolded(build.product.files()).iter().map(|file| folder.join(&file.name)).collect();
    }
    if cell.variant.keeps_ledger {
        report.sites = Some(sites(session, build));
    }
}

/// The errors that `--require-passed` and `--require-held` give a program.
fn unmet_requirements(judging: &Judging, verdict: Verdict, not_held: &[(Limit, String)]) -> Vec<Finding> {
    let mut unmet = Vec::new();
    if judging.require_passed && verdict.status != Status::Passed {
        let message = format!("`--require-passed`, but it was not run: {}", verdict.reason.unwrap_or_default());
        unmet.push(Finding::error(Code::NotEnforced, message).fix("let it run, or leave this cell out"));
    }
    unmet.extend(held::require(&judging.require_held, not_held));
    unmet
}
