//! Waits for a change to anything that a build has looked at.
//!
//! It asks again and again rather than have the kernel tell it. That way it sees what the next build would see: files that
//! appear, links that lead elsewhere, and edits that reach a container or a network disk from outside.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::fact::{Fact, Glance};
use super::fingerprint::Fingerprint;
use super::{Files, interrupt, without_links};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A pause is this many times as long as a look, so that a large project does not keep a core busy.
const PAUSE_PER_LOOK: u32 = 5;

/// The names in each folder that a build has looked at. A folder's time would change with each file that an editor saves.
pub(super) struct Folders {
    /// The files that each build writes, by their real paths.
    reports: Vec<PathBuf>,
    names: Mutex<HashMap<PathBuf, BTreeSet<OsString>>>,
}

pub struct Watchlist {
    files: Arc<Files>,
    paths: Vec<(PathBuf, Option<Fingerprint>)>,
    facts: Vec<Fact>,
    /// What was seen to change while the build ran.
    changed: Option<PathBuf>,
}

impl Folders {
    /// Call it before the folder is read.
    pub fn note(&self, folder: &Path, files: &Files) {
        self.names.lock().unwrap().entry(folder.into()).or_insert_with(|| self.names_in(folder, files));
    }

    /// Without outputs, and without the hidden files and backups that editors keep.
    fn names_in(&self, folder: &Path, files: &Files) -> BTreeSet<OsString> {
        let real = without_links(&files.root().join(folder));
        let counts = |name: &OsString| {
            let is_editors = name.as_bytes().starts_with(b".") || name.as_bytes().ends_with(b"~");
            let is_report = self.reports.iter().any(|report| report.starts_with(real.join(name)));
            !is_editors && !is_report && !files.is_output(&folder.join(name).to_string_lossy())
        };
        fs::read_dir(&real).into_iter().flatten().flatten().map(|entry| entry.file_name()).filter(counts).collect()
    }

    fn change(&self, files: &Files) -> Option<PathBuf> {
        for (folder, known) in self.names.lock().unwrap().iter() {
            if !files.is_output(&folder.to_string_lossy())
                && let Some(name) = self.names_in(folder, files).symmetric_difference(known).next()
            {
                return Some(folder.join(name).components().filter(|part| part.as_os_str() != ".").collect());
            }
        }
        None
    }
}

impl Files {
    /// Makes it fit for `watchlist`. Writing one of `reports` will be no change.
    pub fn for_watching(mut self, reports: &[&Path]) -> Self {
        let reports = reports.iter().filter_map(|path| std::path::absolute(path).ok());
        self.folders =
            Some(Folders { reports: reports.map(|path| without_links(&path)).collect(), names: Mutex::default() });
        self
    }

    /// Leaves out the output folder, where other builds may write.
    pub fn watchlist(self: Arc<Self>) -> Watchlist {
        let is_watched = |path: &Path| !self.is_output(&path.to_string_lossy());
        let (mut paths, mut facts) = self.with_observations(|(fingerprints, facts), _| {
            let paths = fingerprints.into_iter().map(|(path, found)| (PathBuf::from(OsStr::from_bytes(path.0)), found));
            (paths.collect::<Vec<_>>(), facts)
        });
        paths.retain(|(path, found)| is_watched(path) && found.is_none_or(|found| !found.is_dir()));
        facts.retain(|fact| is_watched(fact.path.as_ref()));

        let is_listed = |path: &Path| self.folders.iter().any(|all| all.names.lock().unwrap().contains_key(path));
        let changed = self.moved().into_iter().find(|path| is_watched(path) && !is_listed(path));
        Watchlist { files: self, paths, facts, changed }
    }

    /// For a command that failed without saying what it read: any of the project's files may be the one to mend.
    pub fn look_at_project(&self) {
        let mut folders = vec![".".to_owned()];
        while let Some(folder) = folders.pop() {
            let listing = self.list(&folder);
            // Build tools mark their own folders so.
            if listing.contains_key("CACHEDIR.TAG") {
                continue;
            }
            for (name, &is_folder) in listing.iter().filter(|(name, _)| !name.starts_with('.')) {
                let path = if folder == "." { name.clone() } else { format!("{folder}/{name}") };
                if !is_folder {
                    let _ = self.stat(&path);
                } else if !self.is_output(&path) && !self.root().join(&path).is_symlink() {
                    folders.push(path);
                }
            }
        }
    }
}

impl Watchlist {
    /// Returns a path that has changed, or nothing after an interrupt.
    pub fn wait(mut self) -> io::Result<Option<PathBuf>> {
        interrupt::watch()?;
        let mut pause = SHORTEST_PAUSE;
        while !interrupt::requested() {
            // After a change too, as an editor saves in several steps.
            std::thread::sleep(if self.changed.is_some() { SHORTEST_PAUSE } else { pause });
            if self.changed.is_some() {
                return Ok(self.changed);
            }
            let started = Instant::now();
            self.changed = self.change();
            pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK);
        }
        Ok(None)
    }

    fn change(&self) -> Option<PathBuf> {
        if let Some(path) = self.files.folders.as_ref()?.change(&self.files) {
            return Some(path);
        }
        let viewpoint = &*self.files.viewpoint;
        let differs = |(path, known): &&(PathBuf, Option<Fingerprint>)| {
            Fingerprint::at(&viewpoint.handle, path.as_os_str().as_bytes()).ok() != *known
        };
        if let Some((path, _)) = self.paths.par_iter().with_min_len(256).find_any(differs) {
            return Some(path.clone());
        }
        let is_outdated = |fact: &&Fact| viewpoint.glance(fact.aspect, &fact.path) != Glance::State(fact.state);
        self.facts.iter().find(is_outdated).map(|fact| fact.path.clone().into())
    }
}
