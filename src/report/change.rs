//! How a cell differs from its baseline.

use crate::model::CellReport;
use crate::model::units::rough_size;

/// Each figure's name, with something like "+1.2KiB (+3.5%)".
pub fn changes(cell: &CellReport) -> Vec<(&'static str, String)> {
    let change = |(name, before, now): (&'static str, Option<u64>, Option<u64>)| {
        let words = match (before, now?) {
            (None, _) => "not in the baseline".into(),
            (Some(before), now) if before == now => "unchanged".into(),
            (Some(before), now) => {
                let (sign, by) = (if now > before { '+' } else { '-' }, now.abs_diff(before));
                format!("{sign}{} ({sign}{:.1}%)", rough_size(by), 100.0 * by as f64 / before.max(1) as f64)
            }
        };
        Some((name, words))
    };
    cell.baseline.iter().flat_map(|before| before.paired(cell.figures())).filter_map(change).collect()
}

pub fn in_one_line(cell: &CellReport) -> String {
    changes(cell).iter().map(|(name, words)| format!("{name} {words}")).collect::<Vec<_>>().join(", ")
}
