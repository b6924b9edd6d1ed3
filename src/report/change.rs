//! How a cell differs from its baseline.

use crate::model::{CellReport, Figure};

/// Each figure's name, with something like "+1.2KiB (+3.5%)".
pub fn changes(cell: &CellReport) -> Vec<(&'static str, String)> {
    let Some(baseline) = cell.baseline else { return Vec::new() };
    baseline.paired(cell.figures()).iter().map(|figure| (figure.name, change(figure))).collect()
}

fn change(&Figure { before, now, in_words, .. }: &Figure) -> String {
    let Some(before) = before else { return "not in the baseline".into() };
    if before == now {
        return "unchanged".into();
    }
    let sign = if now > before { '+' } else { '-' };
    let by = now.abs_diff(before);
    format!("{sign}{} ({sign}{:.1}%)", in_words(by), 100.0 * by as f64 / before.max(1) as f64)
}

pub fn in_one_line(cell: &CellReport) -> String {
    changes(cell).iter().map(|(name, words)| format!("{name} {words}")).collect::<Vec<_>>().join(", ")
}
