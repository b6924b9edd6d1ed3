//! Events and findings, shown: on a terminal, in a pipe, as JSON, JUnit or HTML, or to a CI system.

pub mod cache;
mod caveats;
mod change;
pub mod compdb;
pub mod devices;
pub mod doctor;
mod findings;
pub mod fit;
mod gauge;
pub mod github;
pub mod graph;
pub mod html;
pub mod inspect;
pub mod json;
pub mod junit;
pub mod leaks;
pub mod merge;
pub mod oldest;
pub mod profile;
mod progress;
pub mod saved;
mod table;
pub mod text;
pub mod trace;
pub mod unwind;

use std::collections::HashSet;

pub use progress::{Reporter, Verbosity};

use crate::model::{CellReport, regex};

/// Text from a program or a user, with nothing in it that a terminal would obey, or that XML forbids.
fn inert(text: &str) -> String {
    let is_unfit = |c: char| (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let visible = |c: char| if is_unfit(c) { char::REPLACEMENT_CHARACTER } else { c };
    anstream::adapter::strip_str(text).flat_map(str::chars).filter(|&c| c != '\r').map(visible).collect()
}

/// Text in which no CI system finds a command. GitHub obeys a line that starts with `::`.
pub fn for_log(text: &str) -> String {
    // No command's name starts with a colon, and `:::` is how a finding introduces a further place.
    let start = || regex(r"(?m)^((?:[^\S\n]|\x1b\[[0-9;]*m)*)::([^:]|$)");
    let text = if text.contains("::") { start().replace_all(text, "$1| ::$2") } else { text.into() };
    without_tags(&text, "# #$1")
}

/// GitHub obeys `##[…]`, Azure `##vso[…]` and TeamCity `##teamcity[…]`, anywhere in a line.
fn without_tags(text: &str, replacement: &str) -> String {
    let tag = || regex(r"##([[:alpha:]]*\[)");
    if text.contains("##") { tag().replace_all(text, replacement).into() } else { text.into() }
}

fn distinct<T: Clone + Eq + std::hash::Hash>(names: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// The targets and the devices of a grid.
fn axes(cells: &[CellReport]) -> (Vec<&str>, Vec<&str>) {
    (distinct(cells.iter().map(|cell| &*cell.target)), distinct(cells.iter().map(|cell| &*cell.device)))
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
