//! Results in a server's action cache. An entry has the record that the store would keep, and the outputs by number.
//!
//! An action's key does not cover the other files that it read, such as headers. Its entry has the latest result, and a
//! second entry, under the key and those files' contents, keeps that result when another branch's takes its place.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};

use super::Remote;
use super::server::{Content, Listing, RequestError, Server, Upload};
use crate::engine::outcome::Blob;
use crate::engine::perform::ReadyAction;
use crate::engine::store::{Discovered, Stored};
use crate::engine::{Digest, Workspace, codec};

/// It is part of every key, so versions that cannot be mixed live side by side.
const VERSION: u32 = 2;
const RECORD: &str = "record";
/// The API cannot remove an entry, so one with only this empty file takes its place.
const REVOKED: &str = "revoked";
const LARGEST_RECORD: u64 = 128 << 20;

/// Without `discovered`, that of the latest result.
fn entry(key: Digest, discovered: Option<&Discovered>) -> Digest {
    let read = discovered.map_or((&[][..], &[][..]), |discovered| (&discovered.facts[..], &discovered.offered[..]));
    Digest::of_value(&(VERSION, key, read))
}

impl Remote {
    pub(super) fn warn_of(&self, error: RequestError) {
        let cache = &self.settings.cache;
        let message = match error {
            RequestError::Changed => return,
            RequestError::Evicted => "the server had lost files, so some actions ran here".into(),
            RequestError::Refused(why) => format!("the server refused a request: {why}"),
            RequestError::ReadOnly => {
                self.is_read_only.store(true, Relaxed);
                format!("{cache} takes no results; `--remote-read-only` does not offer it any")
            }
        };
        self.warn(message, false);
    }
}

impl Workspace {
    /// The servers, unless the action's result has to stay on this machine.
    pub(super) fn remote_for(&self, ready: &ReadyAction) -> Option<&Remote> {
        if ready.is_shared() { self.remote.as_deref() } else { None }
    }

    /// A result that holds here, with its files put into the store.
    pub(in crate::engine) fn fetch(&self, ready: &ReadyAction, key: Digest) -> Option<Stored> {
        let remote = self.remote_for(ready)?;
        if self.store.is_revoked(key) {
            return None;
        }
        remote.call(&remote.settings.cache, |server| self.fetch_from(server, ready, key)).flatten()
    }

    fn fetch_from(&self, server: &dyn Server, ready: &ReadyAction, key: Digest) -> Result<Option<Stored>> {
        let Some(stored) = self.fetch_record_that_holds(server, ready, key)? else { return Ok(None) };
        if !self.fetch_outputs(server, &stored.outcome.outputs)? {
            return Ok(None);
        }
        Ok(Some(stored))
    }

    /// Tries the latest result, and then the entry for the state that its paths have here.
    fn fetch_record_that_holds(&self, server: &dyn Server, ready: &ReadyAction, key: Digest) -> Result<Option<Stored>> {
        let Some(latest) = self.fetch_record(server, ready, key, None)? else { return Ok(None) };
        if self.holds(ready, &latest) {
            return Ok(Some(latest));
        }
        let mut here = latest.discovered;
        for fact in &mut here.facts {
            fact.state = self.files.state(fact.aspect, &fact.path);
        }
        for (query, answer) in &mut here.offered {
            *answer = ready.answer(query);
        }
        let other = self.fetch_record(server, ready, key, Some(&here))?;
        Ok(other.filter(|other| self.holds(ready, other)))
    }

    fn fetch_record(
        &self,
        server: &dyn Server,
        ready: &ReadyAction,
        key: Digest,
        discovered: Option<&Discovered>,
    ) -> Result<Option<Stored>> {
        let Some(listing) = server.look_up(entry(key, discovered))? else { return Ok(None) };
        if listing.contains_key(REVOKED) {
            return Ok(None);
        }

        let action = &ready.node.action;
        let mismatch = || anyhow!("its result for `{}` is not that action's", action.label);
        let scratch = self.scratch_space()?.take([].into_iter())?;
        let path = scratch.path().join(RECORD);
        let blob = *listing.get(RECORD).filter(|blob| blob.size <= LARGEST_RECORD).ok_or_else(mismatch)?;
        if !self.check_or_warn(server.download(&[(blob, path.clone())])?) {
            return Ok(None);
        }

        let (own_key, stored): (Digest, Stored) = postcard::from_bytes(&fs::read(path)?).map_err(|_| mismatch())?;
        let outputs = &stored.outcome.outputs;
        let expected: Listing = numbered(outputs).chain([(RECORD.into(), blob)]).collect();
        if own_key != key || !action.has_all_outputs(&stored.outcome) || listing != expected {
            return Err(mismatch());
        }
        Ok(Some(stored))
    }

    fn fetch_outputs(&self, server: &dyn Server, outputs: &[Blob]) -> Result<bool> {
        let scratch = self.scratch_space()?.take([].into_iter())?;
        let absent = numbered(outputs).filter(|(_, blob)| self.has_restarted() || !self.store.has(blob));
        let wanted: Vec<_> = absent.map(|(name, blob)| (blob, scratch.path().join(name))).collect();
        if !self.check_or_warn(server.download(&wanted)?) {
            return Ok(false);
        }
        let paths: Vec<_> = wanted.into_iter().map(|(_, path)| path).collect();
        self.store.take_all(&paths, scratch.temporary(), self.has_restarted())?;
        Ok(true)
    }

    /// Tells whether a request succeeded. If it did not, this gives the warning.
    pub(super) fn check_or_warn(&self, answer: Result<(), RequestError>) -> bool {
        let Err(error) = answer else { return true };
        if let Some(remote) = &self.remote {
            remote.warn_of(error);
        }
        false
    }

    /// For an action that has now been seen to fail.
    pub(in crate::engine) fn withdraw_shared(&self, ready: &ReadyAction, key: Digest, failure: &Stored) {
        let Some(remote) = self.remote_for(ready).filter(|remote| remote.mark().is_some()) else { return };
        let known = self.store.results(key);
        let own = known.iter().chain([failure]).map(|stored| entry(key, Some(&stored.discovered)));
        let entries: Vec<_> = own.chain([entry(key, None)]).collect();
        let files = [(REVOKED.into(), Vec::new().into())].into();
        remote.call(&remote.settings.cache, |server| Ok(self.check_or_warn(server.record(&entries, &files)?)));
    }

    /// Gives the server a result that is in the store. One that `is_old` is kept back if the server has one too.
    pub(in crate::engine) fn share(&self, ready: &ReadyAction, key: Digest, stored: &Stored, is_old: bool) {
        let Some(remote) = self.remote_for(ready).filter(|remote| remote.mark().is_some()) else { return };
        let mut entries = vec![entry(key, Some(&stored.discovered)), entry(key, None)];
        entries.dedup();

        remote.call(&remote.settings.cache, |server| {
            if is_old && server.look_up(entries[0])?.is_some() {
                return Ok(true);
            }

            let mut files = BTreeMap::new();
            for (name, blob) in numbered(&stored.outcome.outputs) {
                files.insert(name, Upload { blob, content: Content::File(self.store.path_of(&blob)) });
            }
            files.insert(RECORD.into(), codec::encode(&(key, stored)).into());
            if !self.check_or_warn(server.record(&entries, &files)?) {
                return Ok(false);
            }
            // Some servers answer a key that may only read as if they had taken the result.
            if !remote.keeps_results.load(Relaxed) && server.look_up(entries[0])?.is_none() {
                return Ok(self.check_or_warn(Err(RequestError::ReadOnly)));
            }
            remote.keeps_results.store(true, Relaxed);
            Ok(true)
        });
    }
}

fn numbered(outputs: &[Blob]) -> impl Iterator<Item = (String, Blob)> {
    outputs.iter().enumerate().map(|(index, &blob)| (index.to_string(), blob))
}
