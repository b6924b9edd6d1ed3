//! What `fit` measured and proposes, with a map of the memory.

use anstyle::{AnsiColor, Style};

use super::table::{self, heading, plain};
use super::{Verbosity, findings, indented, plural, text};
use crate::manifest::edit;
use crate::model::units::rough_size;
use crate::model::{CellReport, Fit, MemoryMap, Proposal, Report, Status};

const BAR_WIDTH: u64 = 30;

pub fn text(report: &Report, verbosity: Verbosity) -> String {
    if report.cells.is_empty() {
        return text::findings(report);
    }
    let cells: String = report.cells.iter().map(cell).collect();
    format!("{cells}{}{}\n", findings::render(report, verbosity), text::summary(report))
}

fn cell(cell: &CellReport) -> String {
    let (name, style) = heading(cell.name());
    let title = format!("{style}{name}{style:#}");
    let Some(fit) = &cell.fit else { return text::unmeasured(cell) };
    let parts = [proposals(&fit.proposals), fit.map.as_ref().map(map).unwrap_or_default(), outcome(cell, fit)];
    let parts: String = parts.iter().filter(|part| !part.is_empty()).map(|part| indented(part) + "\n").collect();
    format!("{title}\n{parts}")
}

fn proposals(proposals: &[Proposal]) -> String {
    let mut rows = vec![["setting", "current", "needed", "proposed", "", ""].map(heading).to_vec()];
    for &Proposal { key, current, needed, proposed, bytes_each } in proposals {
        let cost = bytes_each.map(|each| format!("{each}B each, {} in all", rough_size(each * proposed)));
        let remark = if current < needed { ("too low".into(), AnsiColor::Red.on_default()) } else { plain("") };
        rows.push(vec![
            plain(key),
            plain(key.with_number(current)),
            plain(key.measurement(needed)),
            plain(key.with_number(proposed)),
            plain(cost.unwrap_or_default()),
            remark,
        ]);
    }
    table::render(&rows, None)
}

fn map(&MemoryMap { parts, headroom, grows }: &MemoryMap) -> String {
    let initialiser = parts.initialised.map(|size| format!("the memory initialiser holds {}", rough_size(size)));
    let outside = if parts.stack.is_none() { "glibc's, outside the cap" } else { "" };
    let lines = [
        ("static data", Some(parts.static_data), initialiser.as_deref().unwrap_or_default()),
        ("stack", parts.stack, ""),
        ("live heap", Some(parts.live), ""),
        ("fragmentation", Some(parts.fragmentation), outside),
        ("headroom", Some(headroom), ""),
    ];
    let total: u64 = lines.iter().filter_map(|(_, size, _)| *size).sum();

    let mut rows = Vec::new();
    for (name, size, remark) in lines {
        let Some(size) = size else { continue };
        let bar = "█".repeat(((size * BAR_WIDTH + total / 2) / total.max(1)) as usize);
        let picture = format!("{bar} {remark}").trim().to_owned();
        rows.push(vec![plain(name), plain(rough_size(size)), (picture, Style::new().dimmed())]);
    }
    if let Some(grows) = grows {
        rows.push(vec![plain("grows"), plain(grows), plain("")]);
    }

    let (title, style) = heading("at the peak, as proposed");
    format!("{style}{title}{style:#}\n{}", table::render(&rows, None))
}

fn outcome(cell: &CellReport, fit: &Fit) -> String {
    if !fit.is_proved {
        return if cell.status == Status::Failed { "The proposal is not proved.\n".into() } else { String::new() };
    }

    let settings: Vec<_> = fit.proposals.iter().map(Proposal::setting).collect();
    let emulator = cell.emulator.as_deref().unwrap_or_default();
    let proof = format!("{} passed with the proposal on {emulator}", plural(cell.usages().count(), "run"));
    if let Some(file) = &fit.written {
        format!("{proof}. Written to {file}:\n{}\n", edit::on_block(&cell.device, &settings))
    } else if fit.proposals.iter().all(|each| each.proposed == each.current) {
        format!("{proof}. Nothing is to change.\n")
    } else {
        format!("{proof}. `--write` adds this to the target:\n{}\n", edit::on_block(&cell.device, &settings))
    }
}
