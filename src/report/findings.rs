//! Findings as a compiler would show them, each once however many cells have it.

use std::collections::{BTreeMap, HashMap};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::inert;
use crate::model::{Code, Finding, Named, Report, Severity, listing};

/// That one kind of finding is shown for.
const MOST_FUNCTIONS: usize = 20;

/// Each with the name of its cell, if it has one.
pub fn all(report: &Report) -> impl Iterator<Item = (&Finding, Option<String>)> {
    let of_cells =
        report.cells.iter().flat_map(|cell| cell.findings.iter().map(|finding| (finding, Some(cell.name()))));
    report.findings.iter().map(|finding| (finding, None)).chain(of_cells)
}

/// With no colours.
pub fn plainly<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    inert(&findings.map(|finding| full(finding, &[])).collect::<Vec<_>>().join("\n"))
}

pub fn render(report: &Report) -> String {
    let (mut groups, mut indices): (Vec<(Finding, Vec<String>)>, _) = (Vec::new(), HashMap::new());
    for (finding, cell) in all(report) {
        let mut finding = finding.clone();
        if is_caveat(&finding) {
            (finding.place, finding.setting) = (None, None);
        }
        let index = *indices.entry(finding.clone()).or_insert(groups.len());
        if index == groups.len() {
            groups.push((finding, Vec::new()));
        }
        groups[index].1.extend(cell);
    }
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    groups.retain(|(finding, _)| {
        let count = counts.entry((finding.severity, finding.code.name())).or_default();
        *count += usize::from(finding.symbol.is_some());
        finding.symbol.is_none() || *count <= MOST_FUNCTIONS
    });
    let left_out = counts.into_iter().filter(|&(_, count)| count > MOST_FUNCTIONS).map(|((severity, code), count)| {
        format!("and {} more of {}[{code}], which `--json` lists\n", count - MOST_FUNCTIONS, severity.name())
    });
    // The worst comes last, where the eye is.
    groups.sort_by_key(|(finding, _)| (!is_caveat(finding), std::cmp::Reverse(finding.severity)));
    let caveats = groups.iter().filter(|(finding, _)| is_caveat(finding));
    let caveats: String = caveats.map(|(finding, cells)| caveat(finding, cells)).collect();
    let others = groups.iter().filter(|(finding, _)| !is_caveat(finding)).map(|(finding, cells)| full(finding, cells));
    [caveats]
        .into_iter()
        .chain(others)
        .chain([left_out.collect()])
        .filter(|text| !text.is_empty())
        .map(|text| text + "\n")
        .collect()
}

/// These come with every build and no line can mend them, so each gets one line.
pub fn is_caveat(finding: &Finding) -> bool {
    finding.code == Code::NotEnforced && !finding.is_error()
}

fn title(finding: &Finding, text: String) -> Group<'static> {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    Group::with_title(level.primary_title(text).id(finding.code.name()))
}

fn caveat(finding: &Finding, cells: &[String]) -> String {
    let whose = match cells {
        [first, rest @ ..] if rest.len() > 1 => format!("{first} and {} more", rest.len()),
        _ => listing(cells),
    };
    Renderer::styled().render(&[title(finding, format!("{} ({whose})", inert(&finding.message)))]) + "\n"
}

fn full(finding: &Finding, cells: &[String]) -> String {
    let message = inert(&finding.message);
    let (headline, output) = message.split_once('\n').unwrap_or((&message, ""));
    let mut group = title(finding, headline.into());
    for place in finding.place.iter().chain(finding.advice.iter().flat_map(|advice| &advice.place)) {
        let source = Snippet::source(&*place.text).path(inert(&place.file)).line_start(place.line);
        group = match place.text.is_empty() {
            true => group.element(annotate_snippets::Origin::path(inert(&place.file))),
            false => group.element(source.annotation(AnnotationKind::Primary.span(place.span.clone()))),
        };
    }
    let note = |name: &'static str, text: String| Level::NOTE.with_name(name).message(text);
    group = group.elements((!cells.is_empty()).then(|| note("in", listing(cells))));
    group = group.elements((!output.is_empty()).then(|| note("output", output.into())));
    group = group.elements(finding.fix.as_ref().map(|fix| note("fix", inert(fix))));
    Renderer::styled().render(&[group]) + "\n"
}
