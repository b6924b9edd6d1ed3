//! Which runs and tests a command asks for, and what becomes of each.

use std::sync::Arc;

use globset::GlobMatcher;

use super::check::{PlannedRun, Runnable, Subject};
use crate::engine::{File, Graph};
use crate::platform::suite::Obstacle;

/// `--run` and `--repeat`.
#[derive(Clone, Default)]
pub struct RunChoice {
    /// With none, all are chosen.
    pub patterns: Vec<GlobMatcher>,
    pub repeat: Option<u16>,
}

impl RunChoice {
    pub fn leaves_out(&self, name: &str) -> Option<Obstacle> {
        if self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.is_match(name)) {
            return None;
        }
        Some(Obstacle::excusing("`--run` leaves it out"))
    }

    /// Gives the files that its first time leaves too.
    pub fn plan(&self, runnable: &Runnable, subject: Subject, graph: &mut Graph) -> (Entry, Option<File>) {
        let subject = Arc::new(subject);
        let repetitions = self.repeat.map_or(0..=0, |times| 1..=times);
        let (times, left): (Vec<_>, Vec<_>) = repetitions.map(|time| runnable.plan(&subject, time, graph)).unzip();
        let entry = Entry { name: subject.run.label().into(), is_test: subject.run.test.is_some(), fate: Ok(times) };
        (entry, left.into_iter().next().flatten())
    }
}

/// One of a cell's runs or tests.
pub struct Entry {
    pub name: String,
    pub is_test: bool,
    /// Each time that it is run, or why it is not.
    pub fate: Result<Vec<PlannedRun>, Obstacle>,
}
