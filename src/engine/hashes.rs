//! What is known of each path between builds, so that unchanged files are not hashed again.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use foldhash::HashMap;

use super::codec::Bytes;
use super::fact::Viewpoint;
use super::fingerprint::{FileTime, Fingerprint};
use super::log::Log;
use super::outcome::Blob;

#[derive(Clone, Copy, Default)]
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

    fn row<'a>(&self, path: &'a [u8]) -> Option<(Bytes<'a>, Fingerprint, Blob)> {
        if self.reliable { Some((Bytes(path), self.fingerprint?, self.blob?)) } else { None }
    }
}

type Added = HashMap<Box<[u8]>, Entry>;

pub struct HashCache {
    log: Log,
    /// Those of earlier builds, with where the log has their paths. Each has its own lock, so that no thread waits.
    recorded: Vec<(Range<usize>, Mutex<Entry>)>,
    /// By the hash of the path. Of two that collide, one is taken to be new.
    indices: HashMap<u64, usize>,
    added: Mutex<Added>,
    /// The paths that have been hashed since it was saved.
    changed: Mutex<Vec<Box<[u8]>>>,
}

/// All of a cache's entries. No path can be added while this lasts.
pub struct Entries<'a>(&'a HashCache, MutexGuard<'a, Added>);

impl Entries<'_> {
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        let recorded = self.0.recorded().map(|(path, entry)| (path, *entry));
        recorded.chain(self.1.iter().map(|(path, entry)| (&**path, *entry)))
    }

    pub fn len(&self) -> usize {
        self.0.recorded.len() + self.1.len()
    }
}

impl HashCache {
    pub fn load(record: PathBuf) -> Self {
        let log = Log::read(record);
        let (mut recorded, mut indices) = (Vec::new(), HashMap::default());
        for batch in log.batches::<Vec<(&[u8], Fingerprint, Blob)>>() {
            if recorded.is_empty() {
                recorded.reserve(batch.len() * 9 / 8);
                indices.reserve(batch.len());
            }
            for (path, fingerprint, blob) in batch {
                let entry = Entry { seen: false, ..Entry::seen(Some(fingerprint), Some(blob), true) };
                let row = (log.range_of(path), Mutex::new(entry));
                let index = *indices.entry(indices.hasher().hash_one(path)).or_insert(recorded.len());
                match recorded.get_mut(index) {
                    Some(older) => *older = row,
                    None => recorded.push(row),
                }
            }
        }
        Self { log, recorded, indices, added: Mutex::default(), changed: Mutex::default() }
    }

    /// A path of which nothing is known gets an empty entry.
    pub fn with_entry<T>(&self, path: &[u8], use_it: impl FnOnce(&mut Entry) -> T) -> T {
        if let Some(&index) = self.indices.get(&self.indices.hasher().hash_one(path))
            && let (known, entry) = &self.recorded[index]
            && self.log.part(known) == path
        {
            return use_it(&mut entry.lock().unwrap());
        }
        use_it(self.added.lock().unwrap().entry(path.into()).or_default())
    }

    /// The entries of earlier builds, with sources before outputs.
    pub fn recorded(&self) -> impl Iterator<Item = (&[u8], MutexGuard<'_, Entry>)> {
        self.recorded.iter().map(|(path, entry)| (self.log.part(path), entry.lock().unwrap()))
    }

    pub fn entries(&self) -> Entries<'_> {
        Entries(self, self.added.lock().unwrap())
    }

    pub fn change_all(&self, change: impl Fn(&mut Entry)) {
        self.recorded().for_each(|(_, mut entry)| change(&mut entry));
        self.added.lock().unwrap().values_mut().for_each(change);
    }

    /// Says that a path's entry has to be saved.
    pub fn mark(&self, path: &[u8]) {
        self.changed.lock().unwrap().push(path.into());
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save(&self, viewpoint: &Viewpoint) {
        let changed = std::mem::take(&mut *self.changed.lock().unwrap());
        let rows: Vec<_> = changed.iter().filter_map(|path| self.with_entry(path, |entry| entry.row(path))).collect();
        if rows.is_empty() || self.log.append(&rows) {
            return;
        }

        // Looking for files that have gone is only worth it once they could be most of the record.
        let entries = self.entries();
        let seen = entries.iter().filter(|(_, entry)| entry.seen).count();
        let prunes = 2 * seen + 1000 < entries.len();
        let is_gone = |path: &[u8], entry: &Entry| {
            prunes && !entry.seen && !viewpoint.root.join(OsStr::from_bytes(path)).exists()
        };
        let kept = entries.iter().filter(|(path, entry)| !is_gone(path, entry));
        let mut rows: Vec<_> = kept.filter_map(|(path, entry)| entry.row(path)).collect();
        rows.sort_by_key(|&(Bytes(path), ..)| (path.starts_with(viewpoint.out.as_bytes()), path));
        let _ = self.log.rewrite(&rows);
    }
}
