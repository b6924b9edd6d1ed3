//! Waits for a change to anything that a build has looked at.
//!
//! It asks again and again rather than have the kernel tell it. That way it sees what the next build would see: files that
//! appear, links that lead elsewhere, and edits that reach a container or a network disk from outside.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::fact::{Aspect, Fact, Glance, Viewpoint};
use super::fingerprint::Fingerprint;
use super::{Files, interrupt};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A pause is this many times as long as a look, so that a large project does not keep a core busy.
const PAUSE_PER_LOOK: u32 = 5;

pub struct Watchlist {
    viewpoint: Arc<Viewpoint>,
    paths: Vec<(PathBuf, Option<Fingerprint>)>,
    facts: Vec<Fact>,
    /// What was seen to change while the build ran.
    changed: Option<PathBuf>,
}

impl Files {
    /// Leaves out the output folder, where other builds may write.
    pub fn watchlist(&self) -> Watchlist {
        let is_watched = |path: &Path| !self.is_output(&path.to_string_lossy());
        let (mut paths, mut facts) = self.with_observations(|(fingerprints, facts), _| {
            let paths = fingerprints.into_iter().map(|(path, found)| (PathBuf::from(OsStr::from_bytes(path.0)), found));
            (paths.collect::<Vec<_>>(), facts)
        });
        paths.retain(|(path, _)| is_watched(path));
        facts.retain(|fact| is_watched(fact.path.as_ref()));

        // A folder counts by its names. Its time changes with each file that an editor saves, and with each report.
        let folders: HashSet<_> = paths
            .extract_if(.., |(_, found)| found.is_some_and(|found| found.is_dir()))
            .map(|(path, _)| path)
            .collect();
        for folder in &folders {
            if let Glance::State(state) = self.viewpoint.glance(Aspect::Entries, folder.as_os_str()) {
                facts.push(Fact { aspect: Aspect::Entries, path: folder.into(), state });
            }
        }

        let moved = self.moved().into_iter().filter(|path| !folders.contains(path));
        let changed = moved.chain(self.outdated_listings()).find(|path| is_watched(path));
        Watchlist { viewpoint: self.viewpoint.clone(), paths, facts, changed }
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
        let viewpoint = &*self.viewpoint;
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
