//! What became of each action of one graph.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use foldhash::HashMap;

use super::offer::Stock;
use super::outcome::Blob;
use super::spill::{Kept, Spill};
use super::{ActionId, Artifact, File, Offer, Outcome};

/// An action that came to its own end, whether it ran in this build or was found in a cache.
pub struct Finished {
    pub(super) outcome: Kept,
    pub accepted: bool,
    /// Whether it came from a remote cache.
    pub was_fetched: bool,
    /// Whether it could not be observed, so that only depfiles say what it read.
    pub is_listed: bool,
    /// What to do, if it failed for a fault of this machine.
    pub advice: Option<Box<str>>,
}

impl Finished {
    /// A long one is read back from a file each time.
    pub fn outcome(&self) -> Cow<'_, Outcome> {
        self.outcome.whole()
    }
}

/// An action that had to run.
pub struct Attempt {
    pub started: Instant,
    pub ended: Instant,
    pub was_remote: bool,
    /// Why no stored result would do, if the policy asks.
    pub reason: Option<String>,
}

#[derive(Default)]
struct Entry {
    finished: OnceLock<Finished>,
    attempt: OnceLock<Box<Attempt>>,
    /// What ran before the build started over.
    earlier_attempt: Option<Box<Attempt>>,
}

/// Indexed like the graph's actions.
#[derive(Default)]
pub struct Results {
    entries: Vec<Entry>,
    spill: Spill,
    pub(super) stocks: Mutex<HashMap<Offer, Arc<Stock>>>,
}

impl Results {
    /// There is no result for an action that was not started, that an interrupt cut short, or that a dry run left out.
    pub fn get(&self, id: ActionId) -> Option<&Finished> {
        self.entries.get(id.index())?.finished.get()
    }

    pub fn accepted(&self, id: ActionId) -> bool {
        self.get(id).is_some_and(|finished| finished.accepted)
    }

    /// There is an attempt only if the action ran in this build, or in a dry run would have.
    pub fn attempt(&self, id: ActionId) -> Option<&Attempt> {
        let entry = self.entries.get(id.index())?;
        entry.attempt.get().or(entry.earlier_attempt.as_ref()).map(Box::as_ref)
    }

    /// Drops every result: an action that runs again may give other bytes than those that its dependents read.
    pub fn start_over(&mut self) {
        self.stocks = Mutex::default();
        for entry in &mut self.entries {
            entry.finished.take();
            if let Some(attempt) = entry.attempt.take() {
                entry.earlier_attempt = Some(attempt);
            }
        }
    }

    /// `folder` is on a disk that has room for what commands print.
    pub(super) fn keep(&self, outcome: Outcome, folder: &Path) -> Kept {
        self.spill.keep(outcome, folder)
    }

    pub(super) fn grow_to(&mut self, actions: usize) {
        self.entries.resize_with(actions, Entry::default);
    }

    pub(super) fn set(&self, id: ActionId, finished: Option<Finished>, attempt: Option<Attempt>) {
        let entry = &self.entries[id.index()];
        if let Some(attempt) = attempt {
            entry.attempt.get_or_init(|| Box::new(attempt));
        }
        if let Some(finished) = finished {
            entry.finished.get_or_init(|| finished);
        }
    }

    /// A check that failed may have left files too, such as a picture.
    pub(super) fn blob(&self, file: &File) -> Option<Blob> {
        let kept = &self.get(file.producer()?)?.outcome;
        let index = match &file.artifact {
            Artifact::Output(_, index) | Artifact::Folder(_, index) => *index as usize,
            Artifact::Member(_, name) => {
                kept.outputs().len().checked_sub(kept.gathered().len())? + kept.gathered().binary_search(name).ok()?
            }
            Artifact::Source(_) | Artifact::Embedded(_) => return None,
        };
        kept.outputs().get(index).copied()
    }
}
