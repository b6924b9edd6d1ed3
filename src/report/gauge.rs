//! How near a cell's runs came to each of its limits.

use anstyle::{AnsiColor, Style};

use super::table::Entry;
use crate::model::units::{self, rough_count, rough_size};
use crate::model::{CellReport, Code, Finding, Key, POOLS, PoolUse, Usage};

pub struct Gauge {
    pub name: &'static str,
    pub in_grid: Entry,
    pub in_words: String,
    /// From 0 to 1.
    pub share_used: f64,
    pub with_limit: String,
}

fn share(used: u64, limit: u64) -> f64 {
    (used as f64 / limit.max(1) as f64).min(1.0)
}

fn style(used: u64, limit: u64) -> Style {
    if PoolUse::has_room(used, limit) { Style::new().dimmed() } else { AnsiColor::Yellow.on_default() }
}

pub fn gauges(cell: &CellReport) -> Vec<Gauge> {
    let usage = Usage::worst(cell.usages());
    let sizes = [
        ("heap", usage.heap, cell.cap, Code::HeapExhausted),
        ("stack", usage.stack, cell.stack, Code::StackOverflow),
        ("threads", usage.thread_stack, cell.thread_stack.unwrap_or(0), Code::StackOverflow),
    ];

    let mut gauges = Vec::new();
    for (name, peak, limit, code) in sizes {
        if let Some(peak) = peak
            && limit > 0
        {
            let is_of_threads = |finding: &Finding| finding.setting == Some(Key::ThreadStack.into());
            let is_its_own = |finding: &Finding| finding.code == code && is_of_threads(finding) == (name == "threads");
            let has_run_out = cell.findings.iter().any(is_its_own);
            gauges.push(of_size(name, peak, limit, has_run_out));
        }
    }
    if let Some(graphics) = usage.graphics.filter(|&graphics| graphics > 0) {
        let has_run_out = cell.findings.iter().any(|finding| finding.code == Code::HeapOverLimit && finding.is_error());
        gauges.push(match cell.memory_limit {
            Some(limit) => of_size("graphics", graphics, limit, has_run_out),
            None => without_limit("graphics", rough_size(graphics)),
        });
    }
    gauges.extend(usage.download.map(|download| without_limit("download", rough_size(download))));
    gauges.extend(
        usage.instructions.iter().map(|counted| without_limit("work", rough_count(counted.total) + " instructions")),
    );
    if let Some(pools) = usage.pools {
        gauges.extend(POOLS.iter().zip(pools).map(|(kind, pool)| of_pool(kind.name(), pool)));
    }
    gauges
}

fn of_size(name: &'static str, peak: u64, limit: u64, has_run_out: bool) -> Gauge {
    // What ran out has nothing left, whatever was seen of it.
    let in_grid = if has_run_out {
        ("ran out".into(), AnsiColor::Red.on_default())
    } else {
        let left = u128::from(limit.saturating_sub(peak)) * 100 / u128::from(limit);
        (format!("{left}% left"), style(peak, limit))
    };
    Gauge {
        name,
        in_words: format!("{} ({})", rough_size(peak), in_grid.0),
        share_used: if has_run_out { 1.0 } else { share(peak, limit) },
        with_limit: format!("{} of {} ({})", rough_size(peak), units::size(limit), in_grid.0),
        in_grid,
    }
}

fn without_limit(name: &'static str, size: String) -> Gauge {
    Gauge {
        name,
        in_grid: (size.clone(), Style::new().dimmed()),
        in_words: size.clone(),
        share_used: 0.0,
        with_limit: size,
    }
}

fn of_pool(name: &'static str, PoolUse { used, limit, .. }: PoolUse) -> Gauge {
    let in_words = format!("{used}/{limit}");
    Gauge {
        name,
        in_grid: (in_words.clone(), style(used, limit)),
        in_words,
        share_used: share(used, limit),
        with_limit: format!("{used} of {limit}"),
    }
}
