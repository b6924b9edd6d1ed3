//! What stays allocated and what keeps growing, by call stack.

use crate::build::{self, Progress, Project, Request};
use crate::model::{Cell, Clause, Code, DEFAULT_RUN, Finding, Findings, Report, Site, Variant, units};

/// The table of sites has the rest.
const MOST_FINDINGS: usize = 10;

pub fn leaks(project: &Project, request: &Request, progress: &dyn Progress) -> Result<Report, Findings> {
    let can_trace = |cell: &Cell| super::has_twin(cell, Variant::LEAKS);
    let fix = "select a native program, or one in C or C++ for Emscripten or WASI, and a device for it";
    super::require_cell(project, request, can_trace, "measured", fix)?;

    let twin = |cell: &Cell| if can_trace(cell) { Some(cell.twin(Variant::LEAKS)) } else { None };
    let (mut report, twins) = build::trial(project, request, &twin, progress)?;
    for (cell, traced) in twins.iter().zip(&mut report.cells) {
        traced.findings.retain(|finding| finding.setting != Some(Clause::Until.into()) || finding.is_error());

        let growing = traced.sites.iter().flatten().filter(|site| site.growing);
        let mut findings: Vec<_> = growing.map(|site| cell.review(leak(site, cell))).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings.truncate(MOST_FINDINGS);

        traced.add(findings);
    }
    Ok(report)
}

fn leak(site: &Site, cell: &Cell) -> Finding {
    let own: Vec<_> = site.own_frames().map(Site::short_name).collect();
    let run = site.run.as_ref().map(|name| format!("in run \"{name}\", ")).unwrap_or_default();
    let held = units::rough_size(site.bytes);
    let place = if own.is_empty() { "a site with no call stack".into() } else { own[..own.len().min(4)].join(" < ") };
    let blocks = if site.blocks == 1 { "1 block".into() } else { format!("{} blocks", site.blocks) };
    let message = format!("{run}{place} holds {held} in {blocks}, and keeps growing");
    let fix = "free what it allocates, or if it is meant to grow, write `allow \"leak\" symbol=\"FUNCTION\"`";
    let mut finding = Finding::error(Code::Leak, message).fix(fix);
    finding.run = Some(site.run.as_deref().unwrap_or(DEFAULT_RUN).into());

    // The innermost function is often a wrapper that every site shares, so an `allow` may name any.
    for name in &own {
        let named = finding.clone().symbol(name);
        if cell.recipe.allows.iter().any(|allow| allow.matches(&named)) {
            return named;
        }
    }
    Finding { symbol: own.first().cloned(), ..finding }
}
