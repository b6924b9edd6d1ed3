//! Measures what programs need with their limits lifted, proposes settings, and proves them by an ordinary build.

mod pools;
mod propose;

use std::collections::HashMap;
use std::sync::Arc;

use crate::build::{self, Progress, Project, Request};
use crate::manifest::edit;
use crate::model::{
    Cell, CellReport, Code, Finding, Findings, Fit, Key, Kind, Layer, Origin, Proposal, Report, Span, Status, Usage,
    Variant,
};

pub struct Options {
    /// In percent.
    pub headroom: u32,
    pub write: bool,
    pub check: bool,
}

pub fn fit(
    project: &Project,
    request: &Request,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report, Findings> {
    let fix = "select a program, and a device for it; with `build-for`, that device";
    super::require_cell(project, request, can_fit, "measured", fix)?;
    if options.write {
        refuse_unwritten_overrides(&request.selection.overrides)?;
    }

    let twin = |cell: &Cell| if can_fit(cell) { Some(cell.twin(Variant::MEASURING)) } else { None };
    let (mut report, twins) = build::trial(project, request, &twin, progress)?;
    for (cell, measured) in twins.iter().zip(&mut report.cells) {
        propose_for(cell, measured, options);
    }
    share_pools(&twins, &mut report.cells);

    let mut layers = HashMap::new();
    for (cell, measured) in twins.iter().zip(&report.cells) {
        if let Some(layer) = to_prove(cell, measured) {
            layers.insert(cell.name(), layer);
        }
    }
    if !layers.is_empty() && !report.interrupted {
        let fitted = |cell: &Cell| {
            let layer = layers.get(&cell.name())?;
            Some(Cell { settings: cell.settings.overridden([layer]), ..cell.clone() })
        };
        let (proof, _) = build::trial(project, request, &fitted, progress)?;
        take_proof(&mut report, proof);
    }

    for (cell, fitted) in twins.iter().zip(&mut report.cells) {
        if options.write && fitted.status == Status::Passed && !report.interrupted {
            write(project, cell, fitted);
        }
        if options.check {
            check(cell, fitted);
        }
        if fitted.status != Status::Passed && fitted.ran_as_proposed() {
            fitted.take_back_runs();
        }
    }
    Ok(report)
}

/// `--write` writes only the settings that are fitted, so a proof must not rest on any other `--set`.
fn refuse_unwritten_overrides(overrides: &Layer) -> Result<(), Findings> {
    for (key, ..) in &overrides.0 {
        let is_fitted = matches!(key, Key::HeapMax | Key::HeapInitial | Key::Stack | Key::ThreadStack)
            || key.node() == "trampolines";
        if !is_fitted {
            let message = format!("`--write` would keep settings that were proved only with `--set {key}=…`");
            let fix = format!("write `{key}` into the manifest first");
            return Err(Finding::error(Code::BadInput, message).fix(fix).into());
        }
    }
    Ok(())
}

fn share_pools(cells: &[Arc<Cell>], reports: &mut [CellReport]) {
    let mut by_device: HashMap<&str, Vec<_>> = HashMap::new();
    for (cell, report) in cells.iter().zip(reports) {
        if let Some(fit) = &mut report.fit {
            by_device.entry(&cell.device.value).or_default().push(&mut fit.proposals);
        }
    }
    for programs in by_device.into_values() {
        pools::share(programs);
    }
}

/// Fails a cell whose settings are below what its runs need, or whose heap was not measured.
fn check(cell: &Cell, report: &mut CellReport) {
    let proposals = report.fit.as_ref().map(|fit| fit.proposals.as_slice()).unwrap_or_default();
    let has_heap = proposals.iter().any(|proposal| proposal.key.node() == "heap");
    let shortfalls: Vec<_> = proposals.iter().filter_map(|proposal| shortfall(cell, proposal)).collect();
    report.add(shortfalls);

    if !has_heap && matches!(report.status, Status::Built | Status::Passed) {
        let finding = Finding::error(Code::NotEnforced, "`--check`, but its heap could not be measured");
        report.add([cell.review(finding.fix("leave this cell out, or write `allow \"not-enforced\"`"))]);
    }
}

/// Where the limits are built into the bytes, they are those of the device that the bytes are built for.
fn can_fit(cell: &Cell) -> bool {
    cell.kind == Kind::Program && (cell.built_as.is_none() || !cell.platform.builds_limits_in)
}

/// Turns the report of a twin into that of a fit that is yet to be proved.
fn propose_for(cell: &Cell, report: &mut CellReport, options: &Options) {
    // The proof gives the warnings that hold for the cell itself.
    let has_run = report.has_run();
    report.findings.retain(|finding| finding.is_error() || (report.status == Status::Built && !has_run));
    if has_run && !cell.has_fixed_limits() {
        for finding in &mut report.findings {
            finding.message = format!("with the limits lifted, {}", finding.message);
            if finding.code == Code::HeapExhausted && super::has_twin(cell, Variant::LEAKS) {
                finding.fix =
                    Some(format!("`handheld leaks {} -d {}` shows what keeps growing", report.target, report.device));
            }
        }
    }

    let is_measured = report.status == Status::Built
        && has_run
        && report.runs.iter().all(|run| run.usage.is_some() || run.is_excused);
    if !is_measured {
        return;
    }

    let usages: Vec<_> = report.usages().cloned().collect();
    let (fit, mut findings) = propose::fit(cell, &usages, report.packaged, options.headroom);
    if cell.has_fixed_limits() {
        let message = "a prebuilt module cannot be linked again, so the proposals are neither proved nor written";
        findings.push(Finding::warning(Code::NotEnforced, message));
    }
    report.fit = Some(fit);
    report.add(findings.into_iter().map(|finding| cell.review(finding)));
}

fn to_prove(cell: &Cell, report: &CellReport) -> Option<Layer> {
    if report.status == Status::Failed || cell.has_fixed_limits() {
        return None;
    }
    let settings = report.fit.as_ref()?.proposals.iter().map(Proposal::setting);
    Some(Layer(settings.map(|(key, value)| (key, value, Origin::CommandLine)).collect()))
}

fn take_proof(report: &mut Report, proof: Report) {
    report.actions += proof.actions;
    let measured_for = report.activity.stages.last().map(|stage| stage.end).unwrap_or_default();
    let later = |span: Span| Span { start: span.start + measured_for, end: span.end + measured_for, ..span };
    report.activity.actions.extend(proof.activity.actions.into_iter().map(later));
    report.interrupted |= proof.interrupted;

    // Only the proof, which ran last, knows whether the remote is still unavailable.
    report.findings.retain(|finding| finding.code != Code::RemoteUnavailable);
    crate::model::extend_unique(&mut report.findings, proof.findings);

    for mut proved in proof.cells {
        let Some(measured) = report.cells.iter_mut().find(|cell| cell.name() == proved.name()) else { continue };
        for finding in proved.findings.iter_mut().filter(|finding| finding.is_error()) {
            finding.message = format!("with the proposed settings, {}", finding.message);
        }
        proved.add(std::mem::take(&mut measured.findings));
        proved.fit = measured.fit.take();
        if let Some(fit) = &mut proved.fit {
            fit.is_proved = proved.status == Status::Passed;
            if let Some(map) = &mut fit.map {
                map.grows = Usage::worst(proved.runs.iter().filter_map(|run| run.usage.as_ref())).grows;
            }
        }
        *measured = proved;
    }
}

fn write(project: &Project, cell: &Cell, report: &mut CellReport) {
    let Some(Fit { proposals, written, .. }) = &mut report.fit else { return };
    let is_in_manifest = |proposal: &Proposal| {
        proposal.proposed == proposal.current && !matches!(cell.settings.origin(proposal.key), Origin::CommandLine)
    };
    if proposals.iter().all(is_in_manifest) {
        return;
    }

    let settings: Vec<_> = proposals.iter().map(Proposal::setting).collect();
    let file = &cell.target.place.file;
    match edit::write(&project.locations.root.join(&**file), &cell.target.value, &cell.device.value, &settings) {
        Ok(()) => *written = Some(file.to_string()),
        Err(error) => {
            let finding = Finding::error(Code::ActionFailed, format!("cannot write {file}: {error:#}"));
            let fix = format!("add `{}` to the target", edit::on_block(&cell.device.value, &settings));
            report.add([finding.fix(fix).at(&cell.target.place)]);
        }
    }
}

fn shortfall(cell: &Cell, &Proposal { key, current, needed, proposed, .. }: &Proposal) -> Option<Finding> {
    if current >= needed {
        return None;
    }

    let code = match key {
        Key::Stack | Key::ThreadStack => Code::StackOverflow,
        Key::HeapMax | Key::HeapInitial => Code::HeapExhausted,
        _ => Code::TrampolinesExhausted,
    };
    let message = format!("`{key}` is {}, but the runs need {}", key.with_number(current), key.measurement(needed));
    let mut fix = cell.edit(key, &key.with_number(proposed));
    if !cell.has_fixed_limits() {
        fix += ", or run `handheld fit --write`";
    }
    Some(cell.review(Finding::error(code, message).setting(key).fix(fix)))
}
