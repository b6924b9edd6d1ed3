//! The settings that one place gives, before they are merged.

use super::{Finding, Findings, Key, Named, Place, Value, mistake};

#[derive(Clone, Debug)]
pub enum Origin {
    Default,
    /// A default that follows from another setting.
    Implied(Key),
    Written(Place),
    CommandLine,
}

/// The settings of one block of a manifest, or of the command line.
#[derive(Clone, Default, Debug)]
pub struct Layer(pub Vec<(Key, Value, Origin)>);

impl Layer {
    /// The inverse of `from_assignments`.
    pub fn assignments(&self) -> Vec<String> {
        self.0.iter().map(|(key, value, _)| format!("{key}={value}")).collect()
    }

    /// Reads `--set` arguments, such as `heap.max=64MiB`.
    pub fn from_assignments(assignments: &[String]) -> Result<Self, Findings> {
        let mut layer = Self::default();
        let mut errors = Vec::new();
        for assignment in assignments {
            match parse_assignment(assignment) {
                Ok((key, value)) => layer.0.push((key, value, Origin::CommandLine)),
                Err(mistakes) => errors.extend(mistakes.map(|finding| Finding {
                    message: format!("`--set {assignment}`: {}", finding.message),
                    ..finding
                })),
            }
        }
        Findings::check(errors)?;
        Ok(layer)
    }
}

fn parse_assignment(assignment: &str) -> Result<(Key, Value), Findings> {
    let Some((name, text)) = assignment.split_once('=') else {
        return Err(mistake("it has no value", "write it like `--set heap.max=64MiB`"));
    };
    let key = Key::parse(name.trim())?;
    let words = key.value_type().split(text);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    Ok((key, key.value(&words)?))
}
