//! Measures what programs need with their limits lifted, proposes settings, and proves them by an ordinary build.

mod leaks;
mod propose;

use std::collections::HashMap;

pub use leaks::leaks;

use crate::build::{self, Progress, Project, Request};
use crate::manifest::edit;
use crate::model::{
    Cell, CellReport, Code, Finding, Fit, Key, Kind, Layer, Origin, Platform, Proposal, Report, Status, Usage, Variant,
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
) -> Result<Report, Vec<Finding>> {
    require_measurable(project, request, "fit")?;
    let twin = |cell: &Cell| is_measurable(cell).then(|| cell.twin(Variant::Measuring));
    let (mut report, twins) = build::rehearse(project, request, &twin, progress)?;
    let mut layers = HashMap::new();
    for (cell, measured) in twins.iter().zip(&mut report.cells) {
        layers.extend(propose_for(cell, measured, options).map(|layer| (cell.name(), layer)));
    }
    if !layers.is_empty() && !report.interrupted {
        let fitted = |cell: &Cell| {
            Some(Cell { settings: cell.settings.overridden([layers.get(&cell.name())?]), ..cell.clone() })
        };
        let (proof, _) = build::rehearse(project, request, &fitted, progress)?;
        take_proof(&mut report, proof);
    }
    for (cell, fitted) in twins.iter().zip(&mut report.cells) {
        if options.write && fitted.status == Status::Passed && !report.interrupted {
            write(project, cell, fitted);
        }
        let proposals = fitted.fit.iter().flat_map(|fit| &fit.proposals).filter(|_| options.check);
        let shortfalls: Vec<_> = proposals.filter_map(|proposal| shortfall(cell, proposal)).collect();
        fitted.add(shortfalls);
    }
    Ok(report)
}

fn is_measurable(cell: &Cell) -> bool {
    cell.kind == Kind::Program && cell.toolchain.platform != Platform::Mono
}

fn require_measurable(project: &Project, request: &Request, command: &str) -> Result<(), Vec<Finding>> {
    if build::cells(project, request)?.iter().any(|cell| is_measurable(cell)) {
        return Ok(());
    }
    let finding = Finding::error(Code::BadInput, format!("nothing is selected that `{command}` can measure"));
    Err(vec![finding.fix("select a wasm or native program, and a device for it")])
}

/// Turns the report of a twin into that of a fit that is yet to be proved. Returns the settings to prove.
fn propose_for(cell: &Cell, report: &mut CellReport, options: &Options) -> Option<Layer> {
    // The proof gives the warnings that hold for the cell itself.
    report.findings.retain(|finding| finding.is_error());
    for finding in report.findings.iter_mut().filter(|_| !report.runs.is_empty()) {
        finding.message = format!("with the limits lifted, {}", finding.message);
        if finding.code == Code::HeapExhausted {
            finding.fix =
                Some(format!("`handheld leaks {} -d {}` shows what keeps growing", report.target, report.device));
        }
    }
    if report.status != Status::Passed {
        return None;
    }
    let (fit, findings) = propose::fit(cell, &report.runs, report.packaged, options.headroom);
    let entries = fit.proposals.iter().map(Proposal::setting).map(|(key, value)| (key, value, Origin::CommandLine));
    let layer = Layer(entries.collect());
    // Not `passed`: no twin can say that.
    (report.status, report.fit) = (Status::Built, Some(fit));
    report.add(findings.into_iter().map(|finding| cell.review(finding)));
    (report.status != Status::Failed).then_some(layer)
}

fn take_proof(report: &mut Report, proof: Report) {
    let (ours, theirs) = (&mut report.actions, proof.actions);
    (ours.total, ours.ran) = (ours.total + theirs.total, ours.ran + theirs.ran);
    (ours.cached, ours.blocked) = (ours.cached + theirs.cached, ours.blocked + theirs.blocked);
    report.interrupted |= proof.interrupted;
    crate::plan::extend_unique(&mut report.findings, proof.findings);
    for mut proved in proof.cells {
        let Some(measured) = report.cells.iter_mut().find(|cell| cell.name() == proved.name()) else { continue };
        for finding in proved.findings.iter_mut().filter(|finding| finding.is_error()) {
            finding.message = format!("with the proposed settings, {}", finding.message);
        }
        proved.add(std::mem::take(&mut measured.findings));
        proved.fit = measured.fit.take();
        if let Some(fit) = &mut proved.fit {
            fit.is_proved = proved.status == Status::Passed;
            fit.map.iter_mut().for_each(|map| map.grows = Usage::worst(&proved.runs).grows);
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
            report.add([finding
                .fix(format!("add `{}` to the target", edit::on_block(&cell.device.value, &settings)))
                .at(&cell.target.place)]);
        }
    }
}

fn shortfall(cell: &Cell, &Proposal { key, current, needed, proposed }: &Proposal) -> Option<Finding> {
    let code = if key == Key::Stack { Code::StackOverflow } else { Code::HeapExhausted };
    let message = format!("`{key}` is {}, but the runs need {}", key.with_number(current), key.measurement(needed));
    let fix = format!("{}, or run `handheld fit --write`", cell.edit(key, &key.with_number(proposed)));
    (current < needed).then(|| cell.review(Finding::error(code, message).setting(key).fix(fix)))
}
