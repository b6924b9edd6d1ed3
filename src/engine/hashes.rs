//! What is known of each path between builds, so that unchanged files are not hashed again.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::codec::Bytes;
use super::fingerprint::{FileTime, Fingerprint};
use super::log::Log;
use super::outcome::Blob;

#[derive(Clone, Copy)]
pub struct Entry {
    /// Nothing, for a path at which there is nothing.
    pub fingerprint: Option<Fingerprint>,
    pub blob: Option<Blob>,
    /// Whether this build has looked at it.
    pub seen: bool,
    /// False if it could change and keep its fingerprint, or if it changed between two looks.
    pub reliable: bool,
    /// Whether it has been seen to change during this build.
    pub moved: bool,
    /// When `look_ahead` found it unchanged, until the build looks itself.
    pub confirmed: Option<FileTime>,
}

impl Entry {
    pub fn seen(fingerprint: Option<Fingerprint>, blob: Option<Blob>, reliable: bool) -> Self {
        Self { fingerprint, blob, seen: true, reliable, confirmed: None, moved: false }
    }
}

pub struct HashCache {
    log: Log,
    pub entries: HashMap<Arc<[u8]>, Entry>,
    /// The paths that have been hashed since it was saved.
    pub changed: Vec<Arc<[u8]>>,
}

impl HashCache {
    pub fn load(record: PathBuf) -> Self {
        let log = Log::read(record);
        let mut entries = HashMap::default();
        for batch in log.batches::<Vec<(&[u8], Fingerprint, Blob)>>() {
            entries.reserve(batch.len());
            for (path, fingerprint, blob) in batch {
                entries.insert(path.into(), Entry { seen: false, ..Entry::seen(Some(fingerprint), Some(blob), true) });
            }
        }
        Self { log, entries, changed: Vec::new() }
    }

    fn row<'a>(&self, path: &'a [u8]) -> Option<(Bytes<'a>, Fingerprint, Blob)> {
        let entry = self.entries.get(path).filter(|entry| entry.reliable)?;
        Some((Bytes(path), entry.fingerprint?, entry.blob?))
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save(&mut self, root: &Path) {
        let changed = std::mem::take(&mut self.changed);
        let rows: Vec<_> = changed.iter().filter_map(|path| self.row(path)).collect();
        if rows.is_empty() || self.log.append(&rows) {
            return;
        }

        // Looking for files that have gone is only worth it once they could be most of the record.
        let seen = self.entries.values().filter(|entry| entry.seen).count();
        let prunes = 2 * seen + 1000 < self.entries.len();
        let is_gone =
            |path: &[u8], entry: &Entry| prunes && !entry.seen && !root.join(OsStr::from_bytes(path)).exists();
        let kept = self.entries.iter().filter(|(path, entry)| !is_gone(path, entry));
        let _ = self.log.rewrite(&kept.filter_map(|(path, _)| self.row(path)).collect::<Vec<_>>());
    }
}
