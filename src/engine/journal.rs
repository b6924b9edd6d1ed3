//! What each action did the last time in this project: one file that spares a look into the store for each action that
//! is unchanged, and that knows how long each takes and what its key was.

use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::codec::{self, Bytes, Record};
use super::fingerprint::FileTime;

/// An action that no build has asked for in this long is dropped.
const FORGOTTEN: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Names an action across changes to its key. Two that collide only cost each other time.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot {
    #[serde(with = "postcard::fixint::le")]
    label: u64,
    #[serde(with = "postcard::fixint::le")]
    owner: u64,
}

impl Slot {
    pub fn new(owner: &str, label: &str) -> Self {
        let hash = |text: &str| std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), text);
        Self { label: hash(label), owner: hash(owner) }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry<'a> {
    #[serde(borrow)]
    pub key: Bytes<'a>,
    /// A `Stored`, if the action was accepted.
    pub result: Option<Bytes<'a>>,
    /// The identity of the store that `result` is a copy from.
    pub store: Option<NonZeroU64>,
    /// The remote cache that has been offered the result.
    pub shared_with: Option<NonZeroU64>,
    pub duration: Duration,
    /// When the store last heard that the result is in use.
    pub refreshed: FileTime,
}

pub struct Journal {
    path: PathBuf,
    record: Record,
    entries: HashMap<Slot, Range<usize>>,
    by_label: OnceLock<HashMap<u64, Slot>>,
    updates: Mutex<HashMap<Slot, Vec<u8>>>,
}

impl Journal {
    pub fn open(path: PathBuf) -> Self {
        let record = Record::read(&path).unwrap_or_default();
        let entries: Vec<(Slot, &[u8])> = record.decode().unwrap_or_default();
        let start_of = |part: &[u8]| part.as_ptr().addr() - record.body().as_ptr().addr();
        let entries =
            entries.into_iter().map(|(slot, entry)| (slot, start_of(entry)..start_of(entry) + entry.len())).collect();
        Self { path, record, entries, by_label: OnceLock::new(), updates: Mutex::default() }
    }

    /// As of the last build. An action that cells share belongs to whichever was planned first, which varies.
    pub fn get(&self, slot: Slot) -> Option<Entry<'_>> {
        let of_any_owner = || {
            let by_label = self.by_label.get_or_init(|| self.entries.keys().map(|&slot| (slot.label, slot)).collect());
            self.entries.get(by_label.get(&slot.label)?)
        };
        postcard::from_bytes(&self.record.body()[self.entries.get(&slot).or_else(of_any_owner)?.clone()]).ok()
    }

    pub fn set(&self, slot: Slot, entry: &Entry) {
        let mut entry = codec::encode(entry);
        entry.shrink_to_fit();
        self.updates.lock().unwrap().insert(slot, entry);
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save(&self) {
        let (updates, now) = (self.updates.lock().unwrap(), FileTime::now());
        if updates.is_empty() {
            return;
        }
        let is_recent = |entry: &[u8]| {
            postcard::from_bytes::<Entry>(entry).is_ok_and(|entry| entry.refreshed.distance(now) < FORGOTTEN)
        };
        let old = self.entries.iter().map(|(slot, range)| (slot, &self.record.body()[range.clone()]));
        let kept = old.filter(|(slot, entry)| !updates.contains_key(slot) && is_recent(entry));
        let entries = kept.chain(updates.iter().map(|(slot, entry)| (slot, entry.as_slice())));
        let _ = codec::save(&self.path, &entries.map(|(slot, entry)| (slot, Bytes(entry))).collect::<Vec<_>>());
    }
}
