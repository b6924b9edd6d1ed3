//! One project's folder, its output directory and the user's cache, held for the length of a build.

use std::fs::{self, TryLockError};
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};

use super::journal::Journal;
use super::remote::Remote;
use super::scratch::ScratchSpace;
use super::{Fault, FilePath, Files, Jobs, Store, create_folders, interrupt, process, without_links};

/// The folder for a project's own records, in its output directory.
pub(super) const STATE: &str = ".handheld";
const LOCK_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Locations {
    /// The project's folder, as an absolute path.
    pub root: PathBuf,
    pub out: FilePath,
    pub cache: PathBuf,
    /// The most that the cache may hold once a build has ended.
    pub cache_cap: u64,
}

impl Locations {
    pub(super) fn state(&self) -> PathBuf {
        self.root.join(&self.out).join(STATE)
    }

    pub(super) fn unwritable(&self, error: &io::Error) -> Fault {
        Fault::unwritable(&self.out, &self.root.join(&self.out), "`--out-dir`", error)
    }

    pub fn store(&self) -> Store {
        Store::new(&self.cache)
    }

    pub(super) fn own_folders(&self) -> Vec<PathBuf> {
        vec![without_links(&self.store().root), without_links(&self.state())]
    }

    pub fn files(&self) -> Result<Files> {
        Files::open(self).with_context(|| format!("cannot open {}", self.root.display()))
    }
}

pub struct Workspace {
    pub(super) locations: Locations,
    pub files: Arc<Files>,
    pub(super) jobs: Jobs,
    pub(super) store: Store,
    pub remote: Option<Arc<Remote>>,
    /// The store's, when the build began.
    pub(super) store_identity: Option<NonZeroU64>,
    /// The store and the project's records, by their real paths. Nothing in them is an input.
    pub(super) own_folders: Vec<PathBuf>,
    journal: OnceLock<Journal>,
    /// The output directory's lock, and room to work in. A dry run takes neither.
    held: Option<(fs::File, ScratchSpace)>,
    /// Where the commands that are shown find their inputs.
    pub(super) kept_scratch: Option<ScratchSpace>,
    stopped: AtomicBool,
    /// Something that the build relied on has turned out to be gone or changed.
    disturbed: AtomicBool,
    /// The build has started over after being disturbed, so every stored file is read before its result is believed.
    has_restarted: bool,
}

impl Workspace {
    /// `waiting` is called if another build holds the output directory. `rerun` is the policy's.
    pub fn open(
        locations: Locations,
        files: Arc<Files>,
        jobs: Jobs,
        rerun: bool,
        waiting: impl FnOnce(),
    ) -> Result<Self> {
        interrupt::watch()?;
        process::forbid_core_dumps()?;
        files.answers.asks_again.store(rerun, Relaxed);
        let lock = lock(&locations.state(), waiting).map_err(|error| locations.unwritable(&error))?;
        let store = locations.store();
        let scratch = store.enter(rerun).map_err(|error| store.unwritable(error))?;
        Ok(Self { held: Some((lock, scratch)), ..Self::for_dry_run(locations, files, jobs) })
    }

    pub fn for_dry_run(locations: Locations, files: Arc<Files>, jobs: Jobs) -> Self {
        let store = locations.store();
        Self {
            own_folders: locations.own_folders(),
            locations,
            files,
            jobs,
            store_identity: store.identity(),
            store,
            journal: OnceLock::new(),
            remote: None,
            held: None,
            kept_scratch: None,
            stopped: AtomicBool::new(false),
            disturbed: AtomicBool::new(false),
            has_restarted: false,
        }
    }

    /// From now on, `Event::Started` has a line that repeats the command, with a copy of its inputs that stays.
    pub fn show_commands(&mut self) -> Result<()> {
        if !self.is_dry() {
            let folder = self.locations.state().join("commands");
            let space = ScratchSpace::kept(folder).map_err(|error| self.locations.unwritable(&error))?;
            self.kept_scratch = Some(space);
        }
        Ok(())
    }

    pub(super) fn journal(&self) -> &Journal {
        self.journal.get_or_init(|| Journal::open(self.locations.state().join("journal")))
    }

    /// While `work` keeps one core busy, another reads the records, gets ready to observe, and looks
    /// at the files that the build will ask for.
    pub fn prepare_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                self.journal();
                if !self.is_dry() && !is_over.load(Relaxed) {
                    self.files.observer.prepare();
                }
                self.files.look_ahead(&is_over);
            });
            let result = work();
            is_over.store(true, Relaxed);
            result
        })
    }

    /// Tidies up and saves what makes the next build faster while `finish` runs, and then lets another build start.
    pub fn release_after<T>(&self, finish: impl FnOnce() -> T) -> T {
        let Some((lock, space)) = &self.held else { return finish() };
        let finished = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                self.journal().save();
                self.files.save_project();
                self.files.observer.rest();
                space.clear();
            });
            self.files.save_machine();
            finish()
        });
        let _ = lock.unlock();
        finished
    }

    /// Call it once nothing more will be read from the cache.
    pub fn trim_cache(&self) {
        if self.held.is_some() {
            let _ = self.store.update_size(self.locations.cache_cap);
        }
    }

    pub fn root(&self) -> &Path {
        &self.locations.root
    }

    pub fn out(&self) -> &FilePath {
        &self.locations.out
    }

    pub(super) fn is_dry(&self) -> bool {
        self.held.is_none()
    }

    pub(super) fn scratch_space(&self) -> Result<&ScratchSpace> {
        self.held.as_ref().map(|(_, scratch)| scratch).context("a dry run has no scratch space")
    }

    /// No further action runs. Those that are cached are still found.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopped.load(Relaxed) || self.is_abandoned()
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.disturbed.load(Relaxed) || interrupt::requested()
    }

    pub(super) fn disturb(&self) {
        self.disturbed.store(true, Relaxed);
    }

    pub(super) fn has_restarted(&self) -> bool {
        self.has_restarted
    }

    /// True if the build has to start over, as a file in the cache was lost or a source was edited under it.
    pub fn recover(&mut self) -> bool {
        if !*self.disturbed.get_mut() {
            return false;
        }
        *self.disturbed.get_mut() = false;
        *self.stopped.get_mut() = false;
        self.has_restarted = true;
        self.files.forget();

        if let Some((_, space)) = &mut self.held
            && space.was_emptied()
            && let Ok(fresh) = self.store.enter(false)
        {
            self.store_identity = self.store.identity();
            *space = fresh;
        }
        true
    }
}

fn lock(folder: &Path, waiting: impl FnOnce()) -> io::Result<fs::File> {
    let mut waiting = Some(waiting);
    loop {
        // Anew each time, as `clean` removes the folder.
        create_folders(folder)?;
        let handle = fs::File::open(folder)?;
        match handle.try_lock() {
            Ok(()) => return Ok(handle),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if interrupt::requested() => return Err(io::ErrorKind::Interrupted.into()),
            Err(TryLockError::WouldBlock) => match waiting.take() {
                Some(announce) => announce(),
                None => std::thread::sleep(LOCK_RETRY),
            },
        }
    }
}
