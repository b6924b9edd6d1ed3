//! `unwind verify`: runs a target under the debugger, and puts together what its runs covered.

use std::collections::BTreeMap;

use crate::binary::unwind::verify;
use crate::build::{self, Progress, Project, Request};
use crate::model::{
    Cell, CellReport, Code, Finding, Findings, Key, Layer, Origin, Report, Stepped, Unwind, Value, Variant,
};

/// `functions` are patterns for others than those of the assembly sources.
pub fn verify(
    project: &Project,
    request: &Request,
    functions: &[String],
    progress: &dyn Progress,
) -> Result<Report, Findings> {
    verify::patterns(functions).map_err(|error| Finding::error(Code::BadInput, format!("--function: {error}")))?;
    let can_step = |cell: &Cell| super::has_twin(cell, Variant::STEPPED);
    let fix = "select a native program, and a device for armv7 or arm64";
    super::require_cell(project, request, can_step, "stepped through", fix)?;

    let twin = |cell: &Cell| if can_step(cell) { Some(stepped(cell, functions)) } else { None };
    let (mut report, twins) = build::trial(project, request, &twin, progress)?;
    for (cell, cell_report) in twins.iter().zip(&mut report.cells) {
        conclude(cell, cell_report);
    }
    Ok(report)
}

fn stepped(cell: &Cell, functions: &[String]) -> Cell {
    let mut twin = cell.twin(Variant::STEPPED);
    if cell.settings.unwind() == Unwind::None {
        let with_tables = Layer(vec![(Key::Unwind, Value::Unwind(Unwind::Auto), Origin::Default)]);
        twin.settings = cell.settings.overridden([&with_tables]);
    }
    twin.recipe.stepped = functions.to_vec();

    // A run ends once it has nothing more to show, which may be before it has printed anything.
    for run in &mut twin.recipe.runs {
        run.stdout = None;
        run.until = None;
    }
    twin
}

/// Takes what each run saw out of the report, and merges it by function.
fn take_stepped(report: &mut CellReport) -> BTreeMap<String, Stepped> {
    let mut all: BTreeMap<String, Stepped> = BTreeMap::new();
    for usage in report.runs.iter_mut().filter_map(|run| run.usage.as_mut()) {
        for function in std::mem::take(&mut usage.stepped) {
            if let Some(known) = all.get_mut(&function.function) {
                known.ran.extend(function.ran);
                known.lacks_table |= function.lacks_table;
                crate::model::extend_unique(&mut known.findings, function.findings);
            } else {
                all.insert(function.function.clone(), function);
            }
        }
    }
    all
}

fn conclude(cell: &Cell, report: &mut CellReport) {
    let mut all = take_stepped(report);

    // What the stepping saw takes the place of what was worked out.
    let is_repeated = |finding: &Finding| {
        let seen = |function: &Stepped| function.findings.iter().any(|seen| seen.severity == finding.severity);
        finding.code == Code::UnwindWrong && finding.symbol.as_ref().is_none_or(|name| all.get(name).is_some_and(seen))
    };
    report.findings.retain(|finding| !is_repeated(finding));

    let mut findings = Vec::new();
    for function in all.values_mut() {
        findings.append(&mut function.findings);
    }
    for Stepped { function, ran, lacks_table, .. } in all.values() {
        let reports_it = |known: &Finding| known.code == Code::UnwindMissing && known.symbol.as_ref() == Some(function);
        if *lacks_table && !report.findings.iter().any(reports_it) {
            let finding =
                Finding::error(Code::UnwindMissing, format!("`{function}` ran code for which it has no table"));
            findings.push(finding.symbol(function).setting(Key::Unwind).fix("add one with `handheld unwind annotate`"));
        } else if ran.is_empty() {
            let message = format!("no run reached `{function}` while it was stepped, so its table was not verified");
            let finding = Finding::warning(Code::NotEnforced, message);
            findings.push(finding.symbol(function).setting(Key::Unwind).fix("add a `run` that calls it"));
        }
    }
    if all.is_empty() && report.has_run() {
        let message = "none of the program's functions comes from its own assembly sources, so nothing was verified";
        let finding = Finding::warning(Code::NotEnforced, message);
        findings.push(finding.fix("name some with `--function`"));
    }

    report.add(findings.into_iter().map(|finding| cell.review(finding)));
    report.stepped = Some(all.into_values().collect());
}
