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
use super::store::{FILES, RESULTS, on_disk};
use super::{Digest, Store};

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

impl<'a> FromIterator<&'a Item> for Usage {
    fn from_iter<I: IntoIterator<Item = &'a Item>>(items: I) -> Self {
        items.into_iter().fold(Self::default(), |sum, item| Self {
            files: sum.files + usize::from(!item.is_result),
            results: sum.results + usize::from(item.is_result),
            bytes: sum.bytes + item.bytes,
        })
    }
}

impl Store {
    /// Held for the few things that two builds cannot do at once.
    fn lock(&self) -> io::Result<fs::File> {
        fs::create_dir_all(&self.root)?;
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

    /// Inside the store, so that outputs move into it without being copied. Clears up after builds that were killed.
    pub(super) fn enter(&self, will_replace: bool) -> io::Result<ScratchSpace> {
        let (_lock, all) = (self.lock()?, self.root.join("scratch"));
        fs::create_dir_all(&all)?;
        for other in fs::read_dir(&all)?.flatten().map(|entry| entry.path()) {
            if fs::File::open(&other).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = scratch::remove(&other);
                // What that build added was never counted.
                let _ = fs::remove_file(self.size_file());
            }
        }
        if will_replace || self.identity().is_none() {
            codec::save(&self.identity_file(), &(RandomState::new().hash_one(SystemTime::now()) | 1))?;
        }
        ScratchSpace::new(&all)
    }

    /// Counts what this process added, and evicts if that takes the store over `cap`.
    pub(super) fn settle(&self, cap: u64) -> io::Result<()> {
        let _lock = self.lock()?;
        let added = self.added.swap(0, Ordering::Relaxed);
        match codec::load::<u64>(&self.size_file()).map(|size| size + added).filter(|&size| size <= cap) {
            Some(_) if added == 0 => Ok(()),
            Some(size) => codec::save(&self.size_file(), &size).map(drop),
            // Some way below the cap, or every build would have to measure the store again.
            None => self.evict(cap, cap / 10 * 9).map(drop),
        }
    }

    /// Evicts the least recently used until at most `size` is left. Returns what went.
    pub fn trim(&self, size: u64) -> io::Result<Usage> {
        let _lock = self.lock()?;
        self.evict(size, size)
    }

    fn evict(&self, above: u64, down_to: u64) -> io::Result<Usage> {
        let mut items = self.items();
        let mut size = items.iter().collect::<Usage>().bytes;
        let goal = if size > above { down_to } else { size };
        items.sort_by_key(|item| item.used);
        let mut evicted = Vec::new();
        for item in &items {
            if size > goal && fs::remove_file(&item.path).is_ok() {
                size -= item.bytes;
                evicted.push(item);
            }
        }
        codec::save(&self.size_file(), &size)?;
        Ok(evicted.into_iter().collect())
    }

    pub fn usage(&self) -> Usage {
        self.items().iter().collect()
    }

    /// Reads everything, and removes what is damaged. Returns what went.
    pub fn verify(&self) -> Usage {
        let is_damaged = |item: &&Item| match item.is_result {
            true => Record::read(&item.path).is_none(),
            false => !has_its_digest(&item.path),
        };
        let items = self.items();
        let damaged: Vec<_> =
            items.par_iter().filter(is_damaged).filter(|item| fs::remove_file(&item.path).is_ok()).collect();
        damaged.into_iter().collect()
    }

    fn items(&self) -> Vec<Item> {
        let below = |kind| WalkDir::new(self.root.join(kind)).into_iter().flatten().map(move |entry| (kind, entry));
        let entries: Vec<_> =
            [FILES, RESULTS].into_iter().flat_map(below).filter(|(_, entry)| entry.file_type().is_file()).collect();
        let item = |(kind, entry): (&str, walkdir::DirEntry)| {
            let metadata = entry.metadata().ok()?;
            Some(Item {
                used: metadata.modified().ok()?,
                bytes: on_disk(metadata.len()),
                is_result: kind == RESULTS,
                path: entry.into_path(),
            })
        };
        entries.into_par_iter().filter_map(item).collect()
    }
}

fn has_its_digest(path: &Path) -> bool {
    fs::File::open(path).and_then(|file| Digest::of_copy(file, io::sink())).is_ok_and(|(digest, _)| {
        let name = digest.to_string();
        path.ends_with(format!("{}/{}", &name[..2], &name[2..]))
    })
}
