//! How much code has unwind tables, how many were added, and how much of it was stepped through.

use serde_json::{Value, json};

use super::table::{self, heading, plain};
use super::{Verbosity, findings, indented, inert, plural, text};
use crate::binary::unwind::{Annotated, Audit};
use crate::model::{CellReport, Report, Stepped};

/// `--json` has them all.
const MOST_STRETCHES: usize = 6;

pub fn coverage(files: &[(String, Audit)]) -> String {
    files.iter().map(|(name, audit)| format!("{}: {}\n", inert(name), coverage_of(audit))).collect()
}

fn coverage_of(&Audit { functions, covered, compared, .. }: &Audit) -> String {
    if functions == 0 {
        return "no function was found in it, so nothing was checked".into();
    }
    let share = covered * 100 / functions;
    let all = plural(functions, "function");
    format!("tables for {covered} of {all} ({share}%); {compared} compared with their code")
}

pub fn coverage_json(files: &[(String, Audit)]) -> Value {
    let file = |(name, audit): &(String, Audit)| {
        let Audit { functions, covered, compared, .. } = audit;
        json!({ "file": name, "functions": functions, "covered": covered, "compared": compared })
    };
    json!({ "coverage": files.iter().map(file).collect::<Value>() })
}

pub fn annotated(annotated: &Annotated) -> String {
    let mut text = format!("added tables for {}", plural(annotated.functions, "function"));
    let refused = annotated.findings.iter().filter(|finding| finding.is_error()).count();
    if refused > 0 {
        text += &format!("; {refused} could not be proved or described");
    }
    text + "\n"
}

pub fn annotated_json(annotated: &Annotated, with_directives: bool) -> Value {
    let directives = if with_directives { Some(&annotated.directives) } else { None };
    super::json::without_nulls(json!({ "annotated": annotated.functions, "directives": directives }))
}

pub fn verified(report: &Report, verbosity: Verbosity) -> String {
    report.cells.iter().map(cell).collect::<String>() + &findings::render(report, verbosity)
}

fn cell(cell: &CellReport) -> String {
    let Some(functions @ [_, ..]) = cell.stepped.as_deref() else { return text::unmeasured(cell) };
    let mut rows = vec![["function", "instructions checked", "never ran"].map(heading).to_vec()];
    for function in functions {
        let checked = format!("{} of {}", function.ran.len(), function.instructions.len());
        rows.push(vec![plain(inert(&function.function)), plain(checked), plain(never_ran(function))]);
    }

    let (name, style) = heading(cell.name());
    format!("{style}{name}{style:#}\n{}\n", indented(&table::render(&rows, None)))
}

fn never_ran(function: &Stepped) -> String {
    let stretches = function.never_ran();
    let mut shown = Vec::new();
    for (first, last) in stretches.iter().take(MOST_STRETCHES) {
        shown.push(if first == last { format!("+{first:#x}") } else { format!("+{first:#x}..{last:#x}") });
    }
    if stretches.len() > MOST_STRETCHES {
        shown.push("…".into());
    }
    shown.join(", ")
}
