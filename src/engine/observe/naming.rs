//! Picks a command's inputs out of what was recorded, and names them so that other checkouts and machines can check them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::recorder::{FirstLook, Recorder, is_within};
use crate::engine::fact::{self, Aspect, Fact, Glance, LIBRARY_CACHE, State};
use crate::engine::fingerprint::FileTime;
use crate::engine::offer::Query;

/// What is known of a path from before the command read it.
#[derive(Clone, Copy)]
pub enum Before {
    Seen(Glance, FileTime),
    /// Nothing but the time at which the command started.
    Unseen,
    /// That time, and the state in which an earlier run of the command found it.
    Known(State),
    /// It does not matter: the command has changed something about it, but not what it holds.
    Anything,
}

#[derive(Clone)]
pub struct Sighting {
    pub aspect: Aspect,
    pub path: OsString,
    pub before: Before,
}

impl From<Fact> for Sighting {
    fn from(Fact { aspect, path, state }: Fact) -> Self {
        Self { aspect, path, before: Before::Known(state) }
    }
}

/// What a command has read, beside the copies of its declared inputs.
#[derive(Default)]
pub struct Reading {
    pub sightings: Vec<Sighting>,
    /// What it has asked of the files that it was offered.
    pub offered: Vec<Query>,
    pub is_observed: bool,
}

/// What tells a command's inputs from the rest.
#[derive(Default)]
pub struct Setting<'a> {
    /// The tool's own files, which the key covers wherever they lie.
    pub parts: &'a [PathBuf],
    /// Nothing below these is an input.
    pub ignored: &'a [PathBuf],
    /// Whether the command has found the project's whole path for itself, as it would in any checkout.
    pub finds_root: bool,
    /// Whether it starts in the project's folder.
    pub is_in_project: bool,
}

impl Recorder {
    pub fn sightings(&self, setting: &Setting) -> Vec<Sighting> {
        let parts: HashSet<_> = setting.parts.iter().map(|part| part.as_os_str()).collect();
        // These lie elsewhere on other machines, and all that a command learns of them is that they are folders.
        let own_places = setting.parts.iter().chain(setting.ignored).chain(&self.scratch).chain(&self.alias);
        let ways: HashSet<_> =
            own_places.chain([&self.viewpoint.root]).flat_map(|path| path.ancestors()).map(Path::as_os_str).collect();

        let mut sightings = self.libraries();
        for ((aspect, path), first) in &self.seen {
            let is_plain = matches!(first.glance, Glance::State(State::Folder | State::Present));
            let is_covered =
                (is_plain && ways.contains(&**path)) || (*aspect == Aspect::Contents && parts.contains(&**path));
            let is_ignored =
                path == LIBRARY_CACHE || setting.ignored.iter().any(|folder| is_within(path.as_ref(), folder));
            if is_covered || is_ignored {
                continue;
            }
            let Some(before) = self.before(*aspect, path, first) else { continue };
            for path in self.names_of(path, first, *aspect, setting) {
                sightings.push(Sighting { aspect: *aspect, path, before });
            }
        }
        sightings
    }

    /// One for each library that the loader may have looked up in its cache.
    fn libraries(&self) -> Vec<Sighting> {
        if !self.seen.contains_key(&(Aspect::Contents, LIBRARY_CACHE.into())) {
            return Vec::new();
        }
        let names = self.seen.keys().filter_map(|(_, path)| Path::new(path).file_name());
        let is_library =
            |name: &&OsStr| name.to_str().is_some_and(|name| name.starts_with("lib") && name.contains(".so"));
        let names: BTreeSet<_> = names.filter(is_library).collect();
        names
            .into_iter()
            .map(|name| Sighting { aspect: Aspect::Library, path: name.into(), before: Before::Anything })
            .collect()
    }

    /// Nothing, for what the command has made or changed itself.
    fn before(&self, aspect: Aspect, path: &OsStr, first: &FirstLook) -> Option<Before> {
        if !self.created.is_empty() && Path::new(path).ancestors().any(|part| self.created.contains(part.as_os_str())) {
            return None;
        }
        // A database is opened for writing even where it is only read.
        if self.written.contains(path) && self.viewpoint.glance(aspect, path) != first.glance {
            return None;
        }
        let is_inside = |own: &OsString| Path::new(own).parent() == Some(Path::new(path));
        let has_own_entries = aspect == Aspect::Entries && self.created.iter().chain(&self.written).any(is_inside);
        if has_own_entries || self.touched.contains(path) {
            return Some(Before::Anything);
        }
        Some(Before::Seen(first.glance, first.time))
    }

    /// A whole path into the project may have been written down, or worked out from the working folder. So it gets both
    /// names, unless it is known which.
    fn names_of(&self, path: &OsStr, first: &FirstLook, aspect: Aspect, setting: &Setting) -> Vec<OsString> {
        let root = &self.viewpoint.root;
        if !is_within(path.as_ref(), root) {
            return vec![path.into()];
        }
        let relative = Path::new(path).strip_prefix(root).expect("it lies within");
        let relative = if fact::bytes(relative).is_empty() { Path::new(".") } else { relative };

        // `realpath` asks for the links of each whole path that it has made.
        let is_worked_out = setting.finds_root || (setting.is_in_project && aspect == Aspect::Link);
        let mut names = Vec::new();
        if first.was_relative || is_worked_out || setting.is_in_project {
            names.push(relative.into());
        }
        if first.was_absolute && !is_worked_out {
            names.push(path.into());
        }
        names
    }
}
