//! The per-user cache: files under their digests, and actions' results under their keys.
//!
//! Anything in it may be damaged, or be evicted by another build at any moment, so all that is handed out is checked.
//! That is also why builds that run at once need no lock. A file's time is when it was last used.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use serde::{Deserialize, Serialize};

use super::fact::Fact;
use super::fingerprint::Fingerprint;
use super::offer::{Answer, Query};
use super::outcome::Blob;
use super::{Artifact, Digest, Fault, Outcome, codec, create_folders};

/// How often a project that finds its results in its own journal tells the store that they are in use.
pub const REFRESH: Duration = Duration::from_secs(12 * 60 * 60);
/// How many sets of facts are remembered for one command and source, as on several branches.
const VARIANTS: usize = 8;
pub(super) const FILES: &str = "files";
pub(super) const RESULTS: &str = "results";
pub(super) const TREES: &str = "trees";

/// What an action turned out to read, beside its declared inputs.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Discovered {
    pub facts: Vec<Fact>,
    /// What it has learned of the files that it was offered.
    pub offered: Vec<(Query, Answer)>,
    /// Whether these come from depfiles, though the command was meant to be observed.
    pub is_listed: bool,
}

/// An outcome that holds while what the action discovered is unchanged.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub discovered: Discovered,
    pub outcome: Outcome,
}

pub struct Store {
    pub(super) root: PathBuf,
    /// Disk space that this process has added.
    pub(super) added: AtomicU64,
}

/// Small files take more of the disk than their length.
pub(super) fn on_disk(size: u64) -> u64 {
    size.max(1).next_multiple_of(4096)
}

impl Store {
    /// Formats that cannot be mixed live side by side.
    pub fn new(cache: &Path) -> Self {
        Self { root: cache.join("v1"), added: AtomicU64::new(0) }
    }

    pub(super) fn unwritable(&self, error: io::Error) -> Fault {
        let cache = self.root.parent().unwrap_or(&self.root);
        Fault::unwritable(&format!("the cache, {}", cache.display()), cache, "HANDHELD_CACHE_DIR", &error)
    }

    fn path(&self, kind: &str, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(format!("{kind}/{}/{}", &name[..2], &name[2..]))
    }

    pub(super) fn results(&self, key: Digest) -> Vec<Stored> {
        codec::load(&self.path(RESULTS, key)).unwrap_or_default()
    }

    pub(super) fn record(&self, key: Digest, result: &Stored) -> io::Result<()> {
        let earlier = self.results(key);
        let others = earlier.iter().filter(|other| other.discovered != result.discovered);
        let kept: Vec<_> = [result].into_iter().chain(others).take(VARIANTS).collect();

        match codec::save(&self.path(RESULTS, key), &kept) {
            Ok(size) => {
                self.added.fetch_add(on_disk(size), Ordering::Relaxed);
            }
            // Another build is writing or evicting the same one.
            Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Marks a result and its files as just used. False if one of the files has gone.
    pub(super) fn refresh(&self, key: Digest, outcome: &Outcome) -> bool {
        touch(&self.path(RESULTS, key));
        outcome.outputs.iter().all(|blob| touch(&self.path(FILES, blob.digest)))
    }

    /// An empty record stays, so that no remote cache brings the result back.
    pub(super) fn revoke(&self, key: Digest) {
        let path = self.path(RESULTS, key);
        if codec::save(&path, &Vec::<Stored>::new()).is_err() {
            let _ = fs::remove_file(&path);
        }
    }

    pub(super) fn is_revoked(&self, key: Digest) -> bool {
        codec::load::<Vec<Stored>>(&self.path(RESULTS, key)).is_some_and(|results| results.is_empty())
    }

    /// Moves files in from `scratch`, on the store's file system. `replace` distrusts copies that are already there.
    pub(super) fn take_all(&self, files: &[PathBuf], scratch: &Path, replace: bool) -> io::Result<Vec<Blob>> {
        // All are detached before any is moved, as one may be a link to another.
        let own = files.iter().map(|file| detach(file, scratch)).collect::<io::Result<Vec<_>>>()?;
        own.iter().map(|file| self.take(file, replace)).collect()
    }

    pub(super) fn path_of(&self, blob: &Blob) -> PathBuf {
        self.path(FILES, blob.digest)
    }

    pub(super) fn has(&self, blob: &Blob) -> bool {
        self.path(FILES, blob.digest).exists()
    }

    fn take(&self, file: &Path, replace: bool) -> io::Result<Blob> {
        let source = fs::File::open(file)?;
        let executable = Fingerprint::from(rustix::fs::fstat(&source)?).is_executable();
        let (digest, size) = Digest::of_copy(&source, io::sink())?;
        let path = self.path(FILES, digest);
        if replace || !touch(&path) {
            if fs::rename(file, &path).is_err() {
                create_folders(path.parent().unwrap_or(&path))?;
                fs::rename(file, &path)?;
            }
            touch(&path);
            self.added.fetch_add(on_disk(size), Ordering::Relaxed);
        }
        Ok(Blob { digest, size, executable })
    }

    /// Writes an input's contents from wherever they are. False if they are no longer those of `blob`.
    pub(super) fn copy_artifact(
        &self,
        artifact: &Artifact,
        blob: &Blob,
        project: &Path,
        mut to: impl Write,
    ) -> io::Result<bool> {
        match artifact {
            Artifact::Embedded(text) => to.write_all(text.as_bytes()).map(|()| true),
            Artifact::Source(path) => Ok(Digest::of_copy(fs::File::open(project.join(path))?, to)?.0 == blob.digest),
            Artifact::Output(..) | Artifact::Folder(..) | Artifact::Member(..) => self.copy(blob, to),
        }
    }

    /// Copies a file out. False if it has gone or was damaged, in which case `to` holds rubbish.
    pub(super) fn copy(&self, blob: &Blob, to: impl Write) -> io::Result<bool> {
        let path = self.path(FILES, blob.digest);
        let Ok(file) = fs::File::open(&path) else { return Ok(false) };
        let is_whole = Digest::of_copy(file, to)?.0 == blob.digest;
        if !is_whole {
            let _ = fs::remove_file(&path);
        }
        Ok(is_whole)
    }
}

/// A file that is ours to move. One reached by a link is copied, as it is the user's, or could still change.
fn detach(file: &Path, scratch: &Path) -> io::Result<PathBuf> {
    let mut parts = file.ancestors().take_while(|part| *part != scratch);
    if !parts.any(Path::is_symlink) && fs::metadata(file)?.nlink() == 1 {
        return Ok(file.into());
    }
    let copy = tempfile::NamedTempFile::new_in(scratch)?.into_temp_path().keep()?;
    fs::copy(file, &copy)?;
    Ok(copy)
}

fn touch(path: &Path) -> bool {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    utimensat(CWD, path, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty()).is_ok()
        || path.exists()
}
