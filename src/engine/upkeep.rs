//! The store as a whole: its identity, its scratch space, its size, and evicting from it.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use rayon::prelude::*;
use walkdir::WalkDir;

use super::codec::{self, Record};
use super::scratch::{self, ScratchSpace};
use super::store::{FILES, RESULTS, TREES, on_disk};
use super::tree;
use super::{Digest, Store, create_folders};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub files: usize,
    pub results: usize,
    pub bytes: u64,
}

struct Item {
    used: SystemTime,
    path: PathBuf,
    bytes: u64,
    is_result: bool,
}

impl Usage {
    fn of<'a>(items: impl IntoIterator<Item = &'a Item>) -> Self {
        let mut usage = Self::default();
        for item in items {
            if item.is_result {
                usage.results += 1;
            } else {
                usage.files += 1;
            }
            usage.bytes += item.bytes;
        }
        usage
    }
}

impl Item {
    fn of(entry: walkdir::DirEntry, is_result: bool) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        Some(Self {
            used: metadata.modified().ok()?,
            path: entry.into_path(),
            bytes: on_disk(metadata.len()),
            is_result,
        })
    }

    /// A tree that is in use stays.
    fn remove(&self) -> bool {
        if !self.path.is_dir() {
            return fs::remove_file(&self.path).is_ok();
        }
        fs::File::open(&self.path).is_ok_and(|folder| folder.try_lock().is_ok() && scratch::remove(&self.path).is_ok())
    }

    /// A tree is checked each time that it is used.
    fn is_damaged(&self) -> bool {
        if self.path.is_dir() {
            return false;
        }
        if self.is_result { Record::read(&self.path).is_none() } else { !has_its_digest(&self.path) }
    }
}

impl Store {
    /// Held for the few things that two builds cannot do at once.
    fn lock(&self) -> io::Result<fs::File> {
        create_folders(&self.root)?;
        let folder = fs::File::open(&self.root)?;
        folder.lock()?;
        Ok(folder)
    }

    fn identity_file(&self) -> PathBuf {
        self.root.join("identity")
    }

    /// A running total, so that a build need not measure the store. It errs on the high side.
    fn size_file(&self) -> PathBuf {
        self.root.join("size")
    }

    /// Differs once the store has been deleted, or results in it replaced. Copies of results hold for one identity.
    pub(super) fn identity(&self) -> Option<NonZeroU64> {
        codec::load(&self.identity_file())
    }

    fn save_new_identity(&self) -> io::Result<u64> {
        codec::save(&self.identity_file(), &(RandomState::new().hash_one(SystemTime::now()) | 1))
    }

    /// After a result has been taken back, of which journals and snapshots may have copies.
    pub(super) fn renew_identity(&self) {
        if self.save_new_identity().is_err() {
            let _ = fs::remove_file(self.identity_file());
        }
    }

    /// Inside the store, so that outputs move into it without being copied. Clears up after builds that were killed.
    pub(super) fn enter(&self, will_replace: bool) -> io::Result<ScratchSpace> {
        let _lock = self.lock()?;
        let all = self.root.join("scratch");
        create_folders(&all)?;
        for other in fs::read_dir(&all)?.flatten().map(|entry| entry.path()) {
            if fs::File::open(&other).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = scratch::remove(&other);
                // What that build added was never counted.
                let _ = fs::remove_file(self.size_file());
            }
        }

        if will_replace || self.identity().is_none() {
            self.save_new_identity()?;
        }
        ScratchSpace::new(&all)
    }

    /// Counts what this process added, and evicts if that takes the store over `cap`.
    pub(super) fn update_size(&self, cap: u64) -> io::Result<()> {
        let _lock = self.lock()?;
        let added = self.added.swap(0, Ordering::Relaxed);
        let size = codec::load::<u64>(&self.size_file()).map(|size| size + added);
        if let Some(size) = size
            && size <= cap
        {
            if added > 0 {
                codec::save(&self.size_file(), &size)?;
            }
        } else {
            // It goes some way below the cap, or every build would have to measure the store again.
            self.evict(cap, cap / 10 * 9)?;
        }
        Ok(())
    }

    /// Evicts the least recently used until at most `size` is left. Returns what went.
    pub fn trim(&self, size: u64) -> io::Result<Usage> {
        let _lock = self.lock()?;
        self.evict(size, size)
    }

    fn evict(&self, above: u64, down_to: u64) -> io::Result<Usage> {
        let mut items = self.items();
        let mut size = Usage::of(&items).bytes;
        let goal = if size > above { down_to } else { size };

        items.sort_by_key(|item| item.used);
        let mut evicted = Vec::new();
        for item in &items {
            if size > goal && item.remove() {
                size -= item.bytes;
                evicted.push(item);
            }
        }
        codec::save(&self.size_file(), &size)?;
        Ok(Usage::of(evicted))
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&self.items())
    }

    /// Reads everything, and removes what is damaged. Returns what went.
    pub fn verify(&self) -> Usage {
        let items = self.items();
        let damaged: Vec<_> = items.par_iter().filter(|item| item.is_damaged()).collect();

        let mut removed = Vec::new();
        for item in damaged {
            if fs::remove_file(&item.path).is_ok() {
                removed.push(item);
            }
        }
        Usage::of(removed)
    }

    fn items(&self) -> Vec<Item> {
        let mut entries = Vec::new();
        for kind in [FILES, RESULTS] {
            for entry in WalkDir::new(self.root.join(kind)).into_iter().flatten() {
                if entry.file_type().is_file() {
                    entries.push((entry, kind == RESULTS));
                }
            }
        }
        let mut items: Vec<_> =
            entries.into_par_iter().filter_map(|(entry, is_result)| Item::of(entry, is_result)).collect();

        let trees = WalkDir::new(self.root.join(TREES)).min_depth(1).max_depth(1).into_iter().flatten();
        for tree in trees.filter_map(|entry| Item::of(entry, false)) {
            items.push(Item { bytes: tree::survey(&tree.path).bytes, ..tree });
        }
        items
    }
}

fn has_its_digest(path: &Path) -> bool {
    let Ok(file) = fs::File::open(path) else { return false };
    let Ok((digest, _)) = Digest::of_copy(file, io::sink()) else { return false };
    let name = digest.to_string();
    path.ends_with(format!("{}/{}", &name[..2], &name[2..]))
}
