//! Events and findings, shown: on a terminal, in a pipe, or as JSON.

pub mod cache;
pub mod compdb;
pub mod devices;
pub mod doctor;
mod findings;
pub mod fit;
mod gauge;
pub mod graph;
pub mod json;
pub mod leaks;
pub mod profile;
mod progress;
mod table;
pub mod text;
pub mod trace;
pub mod unwind;

pub use progress::Reporter;

/// Text from a program or a user, with nothing in it that a terminal would obey.
fn inert(text: &str) -> String {
    let visible = |c: char| if c.is_control() && c != '\n' && c != '\t' { char::REPLACEMENT_CHARACTER } else { c };
    anstream::adapter::strip_str(text).flat_map(str::chars).filter(|&c| c != '\r').map(visible).collect()
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
