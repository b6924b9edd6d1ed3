//! How near a cell's runs came to each of its limits.

use anstyle::{AnsiColor, Style};

use super::table::Entry;
use crate::model::units::rough_size;
use crate::model::{CellReport, Code, POOLS, PoolUse, Usage};

pub struct Gauge {
    pub name: &'static str,
    pub in_grid: Entry,
    pub in_words: String,
}

pub fn gauges(cell: &CellReport) -> Vec<Gauge> {
    let usage = Usage::worst(&cell.runs);
    let style = |used, limit| {
        if PoolUse::has_room(used, limit) { Style::new().dimmed() } else { AnsiColor::Yellow.on_default() }
    };
    let size = |name, peak: Option<u64>, limit: u64, code| {
        let peak = peak?;
        // What ran out has nothing left, whatever was seen of it.
        let in_grid = match cell.findings.iter().any(|finding| finding.code == code) {
            true => ("ran out".into(), AnsiColor::Red.on_default()),
            false => (format!("{}% left", limit.saturating_sub(peak) * 100 / limit), style(peak, limit)),
        };
        Some(Gauge { name, in_words: format!("{} ({})", rough_size(peak), in_grid.0), in_grid })
    };
    let sizes = [
        size("heap", usage.heap, cell.cap, Code::HeapExhausted),
        size("stack", usage.stack, cell.stack, Code::StackOverflow),
    ];
    let pools = POOLS.iter().zip(usage.pools.into_iter().flatten()).map(|(kind, PoolUse { used, limit, .. })| {
        let in_words = format!("{used}/{limit}");
        Gauge { name: kind.name(), in_grid: (in_words.clone(), style(used, limit)), in_words }
    });
    sizes.into_iter().flatten().chain(pools).collect()
}
