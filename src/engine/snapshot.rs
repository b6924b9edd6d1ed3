//! The answer to a request that left nothing to do, with every file that it rested on.
//!
//! While none of them has changed, the same request gets the same answer, with no manifest read and no graph built.

use std::fs;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec::{self, Bytes};
use super::fact::{Glance, Viewpoint};
use super::files::Observations;
use super::fingerprint::{FileTime, Fingerprint};
use super::log::Log;
use super::store::REFRESH;
use super::{Digest, Locations, Workspace};

/// Enough for someone who goes back and forth between a few selections.
const KEPT: usize = 8;

pub struct Snapshot {
    locations: Locations,
    record: PathBuf,
}

impl Snapshot {
    /// `request` is all that decides the answer beside files.
    pub fn new(locations: &Locations, request: &impl Serialize) -> Self {
        // Another build of this program may answer differently.
        let program = Fingerprint::at(rustix::fs::CWD, b"/proc/self/exe").ok();
        let folders = [&locations.root, &locations.cache].map(|folder| Bytes(folder.as_os_str().as_bytes()));
        let name = Digest::of_value(&(request, program, folders)).to_string();
        Self { locations: locations.clone(), record: locations.state().join("snapshots").join(name) }
    }

    pub fn answer<T: DeserializeOwned>(&self) -> Option<T> {
        let log = Log::read(self.record.clone());
        let (taken, store, observations, answer): (FileTime, Option<NonZeroU64>, Observations, &[u8]) =
            log.batches().next()?;
        let viewpoint = Viewpoint::open(&self.locations.root, &self.locations.out).ok()?;
        if store != self.locations.store().identity() {
            return None;
        }
        // Now and then a whole build has to tell the cache which results are still in use.
        if taken.distance(FileTime::now()) >= REFRESH {
            return None;
        }

        if !is_unchanged(&observations, &viewpoint) {
            return None;
        }
        postcard::from_bytes(answer).ok()
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save(&self, workspace: &Workspace, answer: &impl Serialize) {
        workspace.files.with_observations(|(mut fingerprints, facts), is_reliable| {
            if !is_reliable {
                return;
            }
            // Sources come first, as they are what changes, and the first change ends the search.
            let out = workspace.out().as_bytes();
            fingerprints.sort_by_key(|(path, _)| path.0.starts_with(out));

            let answer = codec::encode(answer);
            let all = (FileTime::now(), workspace.store_identity, (fingerprints, facts), Bytes(&answer));
            let _ = Log::empty(self.record.clone()).rewrite(&all);
        });
        self.remove_oldest();
    }

    fn remove_oldest(&self) {
        let Some(folder) = self.record.parent() else { return };
        let Ok(entries) = fs::read_dir(folder) else { return };

        let mut snapshots = Vec::new();
        for entry in entries.flatten() {
            if let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified()) {
                snapshots.push((modified, entry.path()));
            }
        }
        snapshots.sort();

        for (_, path) in snapshots.iter().rev().skip(KEPT) {
            let _ = fs::remove_file(path);
        }
    }
}

pub(super) fn is_unchanged((fingerprints, facts): &Observations, viewpoint: &Viewpoint) -> bool {
    let fingerprints = fingerprints.par_iter().with_min_len(256);
    fingerprints.all(|(path, fingerprint)| Fingerprint::at(&viewpoint.handle, path.0).ok() == *fingerprint)
        && facts
            .par_iter()
            .with_min_len(256)
            .all(|fact| viewpoint.glance(fact.aspect, &fact.path) == Glance::State(fact.state))
}
