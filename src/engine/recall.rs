//! Whether an earlier result still holds for an action, and if not, why.

use std::io;
use std::num::NonZeroU64;

use super::codec::{self, Bytes};
use super::fact::{Aspect, Fact};
use super::fingerprint::FileTime;
use super::graph::Node;
use super::journal::Entry;
use super::observe::{Before, Reading, Sighting};
use super::offer::{Answer, Query};
use super::outcome::Blob;
use super::perform::ReadyAction;
use super::spawn::is_in_place;
use super::store::{Discovered, REFRESH, Stored};
use super::{Digest, Dir, Outcome, Workspace, kept, key};

/// A result with more output than this stays out of the journal, which every build reads.
const JOURNALLED_OUTPUT: usize = 4096;

/// What the journal keeps of a result beside its facts: what it learned of the offered files, `is_listed`, and a short outcome.
type Journalled = (Vec<(Query, Answer)>, bool, Option<Outcome>);

impl Workspace {
    /// Writes the action's entry in the journal. It holds a copy of the result only if the store has that too.
    pub(super) fn write_journal(&self, node: &Node, key: &[u8], stored: &Stored, is_stored: bool) {
        let outcome = &stored.outcome;
        let short_outcome = if outcome.length() <= JOURNALLED_OUTPUT { Some(outcome) } else { None };
        let Discovered { facts, offered, is_listed } = &stored.discovered;
        let result = if is_stored { Some(codec::encode(&(offered, is_listed, short_outcome))) } else { None };

        let entry = Entry {
            key: Bytes(key),
            result: result.as_deref().map(Bytes),
            facts: Bytes(&[]),
            store: self.store_identity,
            shared_with: self.remote_mark(),
            duration: outcome.duration,
            refreshed: FileTime::now(),
        };
        self.journal().set(node.slot, &entry, facts.iter());
    }

    /// Looks for a result in the journal, and then in the store. One from the journal comes without its facts.
    pub(super) fn look_up(&self, ready: &ReadyAction, key: &[u8]) -> Option<Stored> {
        self.look_up_in_journal(ready, key).or_else(|| self.look_up_in_store(ready, key))
    }

    pub(super) fn look_up_in_journal(&self, ready: &ReadyAction, key: &[u8]) -> Option<Stored> {
        let entry = self.journal().get(ready.node.slot)?;
        if entry.key.0 != key || entry.store != self.store_identity || self.has_restarted() {
            return None;
        }
        // A result that the remote cache has not been offered is taken from the store, which offers it.
        if let Some(mark) = self.remote_mark()
            && entry.shared_with != Some(mark)
        {
            return None;
        }

        let (offered, is_listed, outcome) = journalled_result(&entry)?;
        let mut stored = Stored { discovered: Discovered { facts: Vec::new(), offered, is_listed }, outcome: outcome? };
        if !self.journal().all_hold(&entry, |fact| self.files.holds(fact)) || !self.holds(ready, &stored) {
            return None;
        }
        // Its files may have been evicted. A build notices when it has to read one, but a dry run reads none.
        if self.is_dry() && !self.has_outputs(&stored.outcome) {
            return None;
        }

        if !self.is_dry() && entry.refreshed.distance(FileTime::now()) >= REFRESH {
            self.store.refresh(Digest::of_bytes(key), &stored.outcome);
            stored.discovered.facts = self.journal().facts_of(&entry).cloned().collect();
            self.write_journal(ready.node, key, &stored, true);
        }
        Some(stored)
    }

    fn look_up_in_store(&self, ready: &ReadyAction, key: &[u8]) -> Option<Stored> {
        let digest = Digest::of_bytes(key);
        for stored in self.store.results(digest) {
            if self.holds(ready, &stored) && self.refresh_and_check(digest, &stored.outcome) {
                self.share(ready, digest, &stored, true);
                self.write_journal(ready.node, key, &stored, true);
                return Some(stored);
            }
        }
        None
    }

    /// The facts that the action's last run was observed to rest on, if they still hold and only its kept inputs are new.
    pub(super) fn lasting_facts(&self, ready: &ReadyAction, key: &[u8]) -> Option<Vec<Fact>> {
        let command = ready.node.action.command()?;
        let folder = command.input_folder.as_ref()?;
        if !command.has_plain_inputs || ready.inputs.len() < kept::FEWEST {
            return None;
        }
        let entry = self.journal().get(ready.node.slot)?;
        let (_, is_listed, _) = journalled_result(&entry)?;
        let all_hold = || self.journal().all_hold(&entry, |fact| self.files.holds(fact));
        if is_listed || !key::differ_only_in(folder, entry.key.0, key) || !all_hold() {
            return None;
        }
        Some(self.journal().facts_of(&entry).cloned().collect())
    }

    fn has_outputs(&self, outcome: &Outcome) -> bool {
        outcome.outputs.iter().all(|blob| self.store.has(blob))
    }

    /// Tells whether the store has all of a result's files. Except in a dry run, this marks them as used.
    fn refresh_and_check(&self, key: Digest, outcome: &Outcome) -> bool {
        if self.is_dry() {
            return self.has_outputs(outcome);
        }
        if !self.store.refresh(key, outcome) {
            return false;
        }
        let is_whole = |blob: &Blob| self.store.copy(blob, io::sink()).unwrap_or(false);
        !self.has_restarted() || outcome.outputs.iter().all(is_whole)
    }

    pub(super) fn holds(&self, ready: &ReadyAction, stored: &Stored) -> bool {
        let Discovered { facts, offered, .. } = &stored.discovered;
        offered.iter().all(|(query, answer)| ready.answer(query) == *answer)
            && facts.iter().all(|fact| self.files.holds(fact))
            && ready.node.accepts(&stored.outcome)
    }

    fn remote_mark(&self) -> Option<NonZeroU64> {
        self.remote.as_ref()?.mark()
    }

    /// Nothing, after a change in mid-run: nobody knows what the command saw.
    pub(super) fn discover(&self, ready: &ReadyAction, mut reading: Reading, started: FileTime) -> Option<Discovered> {
        let Some(command) = &ready.node.action.command() else { return Some(Discovered::default()) };
        // The key has what these held when the build first looked, which the command may not have seen.
        for input in ready.inputs.iter().filter(|input| is_in_place(command, input.file)) {
            let path = (*input.file.name).into();
            reading.sightings.push(Sighting { aspect: Aspect::Contents, path, before: Before::Unseen });
        }

        let Some(facts) = self.files.confirm(reading.sightings, started) else {
            // A compiler can run again with no harm. It does so only once, as a file from the future always looks just edited.
            if command.dir == Dir::Project && !self.has_restarted() {
                self.disturb();
            }
            return None;
        };
        if !command.tool.parts.iter().all(|part| self.files.is_steady(part)) {
            return None;
        }

        reading.offered.sort();
        reading.offered.dedup();
        let offered = reading.offered.into_iter().map(|query| {
            let answer = ready.answer(&query);
            (query, answer)
        });
        Some(Discovered { facts, offered: offered.collect(), is_listed: command.is_observed && !reading.is_observed })
    }

    /// What has happened to each thing that an action once read, if it is not a declared input.
    fn changes(&self, ready: &ReadyAction, entry: &Entry, offered: &[(Query, Answer)]) -> Vec<String> {
        let is_declared = |fact: &Fact| ready.inputs.iter().any(|input| fact.path == *input.file.name);
        let edited = offered.iter().filter(|(query, answer)| ready.answer(query) != *answer);
        let mut changes: Vec<_> = edited.map(|(query, _)| query.change()).collect();
        for fact in self.journal().facts_of(entry).filter(|fact| !self.files.holds(fact) && !is_declared(fact)) {
            changes.push(fact.change_to(self.files.state(fact.aspect, &fact.path)));
        }
        changes.dedup();
        changes
    }

    pub(super) fn reason(&self, ready: &ReadyAction, key: &[u8]) -> String {
        let Some(entry) = self.journal().get(ready.node.slot) else { return "it has not run here before".into() };
        let journalled = journalled_result(&entry);

        let mut reasons = key::differences(entry.key.0, key);
        if let Some((offered, ..)) = &journalled {
            reasons.extend(key::some_of(self.changes(ready, &entry, offered).into_iter()));
        }
        if !reasons.is_empty() {
            return reasons.join("; ");
        }

        match journalled {
            None => "it failed, or was disturbed, the last time".into(),
            Some((.., Some(outcome))) if !ready.node.accepts(&outcome) => {
                "its last result is no longer accepted".into()
            }
            Some(_) => "its result is no longer in the cache".into(),
        }
    }
}

fn journalled_result(entry: &Entry) -> Option<Journalled> {
    postcard::from_bytes(entry.result?.0).ok()
}
