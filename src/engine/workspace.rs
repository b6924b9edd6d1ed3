//! One project's folder, its output directory and the user's cache, held for the length of a build.

use std::fs::{self, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::store::Store;
use super::{FilePath, Files, interrupt, process};

#[derive(Clone)]
pub struct Locations {
    /// The project's folder, as an absolute path.
    pub root: PathBuf,
    pub out: FilePath,
    pub cache: PathBuf,
}

impl Locations {
    fn state(&self) -> PathBuf {
        self.root.join(&self.out).join(".handheld")
    }

    /// Formats that cannot be mixed live side by side.
    fn store(&self) -> PathBuf {
        self.cache.join("v1")
    }

    pub fn files(&self) -> Files {
        Files::open(&self.root, self.state().join("hashes"), self.store().join("hashes"))
    }
}

pub struct Workspace {
    locations: Locations,
    pub files: Files,
    pub(super) store: Store,
    /// Inside the cache, so that outputs move into the store without being copied.
    scratch: TempDir,
    lock: fs::File,
}

impl Workspace {
    /// `waiting` is called if another build holds the output directory.
    pub fn open(locations: Locations, waiting: impl FnOnce()) -> Result<Self> {
        let lock = lock(&locations.state(), waiting).with_context(|| format!("cannot write in {}", locations.out))?;
        let temporary = locations.store().join("scratch");
        let scratch = fs::create_dir_all(&temporary).and_then(|()| TempDir::new_in(&temporary)).with_context(|| {
            format!("cannot write in the cache, {}; HANDHELD_CACHE_DIR moves it", locations.cache.display())
        })?;
        interrupt::watch()?;
        process::forbid_core_dumps()?;
        Ok(Self { files: locations.files(), store: Store::new(locations.store()), locations, scratch, lock })
    }

    /// Saves what makes the next build faster, and lets another build start.
    pub fn release(&self) {
        self.files.save();
        let _ = self.lock.unlock();
    }

    pub fn root(&self) -> &Path {
        &self.locations.root
    }

    pub fn out(&self) -> &FilePath {
        &self.locations.out
    }

    pub(super) fn state(&self) -> PathBuf {
        self.locations.state()
    }

    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}

fn lock(folder: &Path, waiting: impl FnOnce()) -> std::io::Result<fs::File> {
    fs::create_dir_all(folder)?;
    let file = fs::File::create(folder.join("lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            waiting();
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}
