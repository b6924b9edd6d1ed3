//! What each action did the last time in this project: one file that spares a look into the store for each action that
//! is unchanged, and that knows how long each takes and what its key was.
//!
//! Commands read much the same files, so each fact is kept once and checked once. Entries refer to them by number.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::codec::{self, Bytes};
use super::fact::Fact;
use super::fingerprint::FileTime;
use super::log::Log;

/// An action that no build has asked for in this long is dropped.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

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

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.label ^ self.owner)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry<'a> {
    #[serde(borrow)]
    pub key: Bytes<'a>,
    /// The rest of a `Stored`, if the action was accepted.
    pub result: Option<Bytes<'a>>,
    /// The numbers of that result's facts, which `Journal::set` fills in.
    pub facts: Bytes<'a>,
    /// The identity of the store that `result` is a copy from.
    pub store: Option<NonZeroU64>,
    /// The remote cache that has been offered the result.
    pub shared_with: Option<NonZeroU64>,
    pub duration: Duration,
    /// When the store last heard that the result is in use.
    pub refreshed: FileTime,
}

impl Entry<'_> {
    fn numbers(&self) -> impl Iterator<Item = usize> {
        let mut bytes = self.facts.0;
        std::iter::from_fn(move || if bytes.is_empty() { None } else { leb128::read::unsigned(&mut bytes).ok() })
            .map(|number| number as usize)
    }
}

/// Entries that are still to be written, and the facts that they add to those before them.
#[derive(Default)]
struct Batch {
    numbers: HashMap<Fact, usize>,
    /// How many facts come before its own.
    first: usize,
    facts: Vec<Fact>,
    /// In the order in which they ran, which is near to that in which the next build will read them.
    entries: Vec<(Slot, Vec<u8>)>,
}

impl Batch {
    fn add<'a>(&mut self, slot: Slot, entry: &Entry, facts: impl Iterator<Item = &'a Fact>) {
        let mut numbers = Vec::new();
        for fact in facts {
            let number = self.numbers.get(fact).copied().unwrap_or_else(|| {
                let next = self.first + self.facts.len();
                self.facts.push(fact.clone());
                self.numbers.insert(fact.clone(), next);
                next
            });
            leb128::write::unsigned(&mut numbers, number as u64).expect("a vector takes any bytes");
        }
        let mut entry = codec::encode(&Entry { facts: Bytes(&numbers), ..*entry });
        entry.shrink_to_fit();
        self.entries.push((slot, entry));
    }

    fn contents(&self) -> impl Serialize {
        (&self.facts, self.entries.iter().map(|(slot, entry)| (slot, Bytes(entry))).collect::<Vec<_>>())
    }
}

pub struct Journal {
    log: Log,
    /// Each with whether it holds, once that has been asked.
    facts: Vec<(Fact, OnceLock<bool>)>,
    entries: HashMap<Slot, Range<usize>>,
    by_label: OnceLock<HashMap<u64, Slot>>,
    updates: Mutex<Option<Batch>>,
}

impl Journal {
    pub fn open(path: PathBuf) -> Self {
        let log = Log::read(path);
        let (mut facts, mut entries) = (Vec::new(), HashMap::default());
        for (more, own) in log.batches::<(Vec<Fact>, Vec<(Slot, &[u8])>)>() {
            facts.extend(more.into_iter().map(|fact| (fact, OnceLock::new())));
            entries.extend(own.into_iter().map(|(slot, entry)| (slot, log.range_of(entry))));
        }
        Self { log, facts, entries, by_label: OnceLock::new(), updates: Mutex::default() }
    }

    /// As of the last build. An action that cells share belongs to whichever was planned first, which varies.
    pub fn get(&self, slot: Slot) -> Option<Entry<'_>> {
        let range = self.entries.get(&slot).or_else(|| self.range_for_any_owner(slot))?;
        postcard::from_bytes(self.log.part(range)).ok()
    }

    fn range_for_any_owner(&self, slot: Slot) -> Option<&Range<usize>> {
        let by_label = self.by_label.get_or_init(|| self.entries.keys().map(|&slot| (slot.label, slot)).collect());
        self.entries.get(by_label.get(&slot.label)?)
    }

    pub fn facts_of<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Fact> {
        entry.numbers().filter_map(|number| Some(&self.facts.get(number)?.0))
    }

    /// `holds` is asked at most once about each fact.
    pub fn all_hold(&self, entry: &Entry, holds: impl Fn(&Fact) -> bool) -> bool {
        entry
            .numbers()
            .all(|number| self.facts.get(number).is_some_and(|(fact, known)| *known.get_or_init(|| holds(fact))))
    }

    pub fn set<'a>(&self, slot: Slot, entry: &Entry, facts: impl Iterator<Item = &'a Fact>) {
        let after_known = || {
            let numbers = self.facts.iter().map(|(fact, _)| fact.clone()).zip(0..).collect();
            Batch { numbers, first: self.facts.len(), ..Batch::default() }
        };
        self.updates.lock().unwrap().get_or_insert_with(after_known).add(slot, entry, facts);
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save(&self) {
        let Some(updates) = &*self.updates.lock().unwrap() else { return };
        if self.log.append(&updates.contents()) {
            return;
        }
        if self.facts.is_empty() && self.entries.is_empty() {
            let _ = self.log.rewrite(&updates.contents());
            return;
        }

        let facts: Vec<_> = self.facts.iter().map(|(fact, _)| fact).chain(&updates.facts).collect();
        let updated: HashSet<_> = updates.entries.iter().map(|(slot, _)| slot).collect();
        let mut older: Vec<_> = self.entries.iter().filter(|(slot, _)| !updated.contains(slot)).collect();
        older.sort_by_key(|(_, range)| range.start);
        let older = older.into_iter().map(|(slot, range)| (slot, self.log.part(range)));
        let (mut all, now) = (Batch::default(), FileTime::now());
        for (&slot, entry) in older.chain(updates.entries.iter().map(|(slot, entry)| (slot, &entry[..]))) {
            if let Ok(entry) = postcard::from_bytes::<Entry>(entry)
                && entry.refreshed.distance(now) < MAX_AGE
                && let Some(own) = entry.numbers().map(|number| facts.get(number).copied()).collect::<Option<Vec<_>>>()
            {
                all.add(slot, &entry, own.into_iter());
            }
        }
        let _ = self.log.rewrite(&all.contents());
    }
}
