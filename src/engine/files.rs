//! The contents of files outside the store. A file's metadata only ever saves hashing it again.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::outcome::Blob;
use super::{Digest, codec};

const SECOND: i64 = 1_000_000_000;

/// A reading of the clock with which the kernel stamps files. It lags the precise clock by up to a tick.
#[derive(Clone, Copy)]
pub struct FileTime(i64);

impl FileTime {
    pub fn now() -> Self {
        let time = clock_gettime(ClockId::RealtimeCoarse);
        Self(time.tv_sec * SECOND + time.tv_nsec)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Fingerprint {
    inode: u64,
    size: u64,
    modified: i64,
    /// Unlike `modified`, no program can set this back.
    changed: i64,
}

impl Fingerprint {
    fn of(metadata: &Metadata) -> Self {
        let nanos = |seconds: i64, rest| seconds.saturating_mul(SECOND).saturating_add(rest);
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether any write from `time` on must give another fingerprint. Some file systems count in steps of 2 s.
    fn settled_by(&self, time: FileTime) -> bool {
        let slack = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.changed + slack < time.0
    }
}

struct Memo {
    record: PathBuf,
    known: HashMap<PathBuf, (Fingerprint, Blob)>,
    changed: bool,
}

impl Memo {
    fn load(record: PathBuf) -> Mutex<Self> {
        Mutex::new(Self { known: codec::load(&record).unwrap_or_default(), record, changed: false })
    }
}

pub struct Files {
    root: PathBuf,
    project: Mutex<Memo>,
    /// Compilers and their headers are the same for every project, and slow to hash.
    machine: Mutex<Memo>,
}

impl Files {
    pub(super) fn open(root: &Path, project_record: PathBuf, machine_record: PathBuf) -> Self {
        Self { root: root.into(), project: Memo::load(project_record), machine: Memo::load(machine_record) }
    }

    /// A relative path is the project's.
    pub fn blob(&self, path: &Path) -> io::Result<Blob> {
        let memo = if path.is_absolute() { &self.machine } else { &self.project };
        let full = self.root.join(path);
        let started = FileTime::now();
        let metadata = fs::metadata(&full)?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let fingerprint = Fingerprint::of(&metadata);
        if let Some(&(known, blob)) = memo.lock().unwrap().known.get(path)
            && known == fingerprint
        {
            return Ok(blob);
        }
        let (digest, size) = Digest::of_copy(fs::File::open(&full)?, io::sink())?;
        let blob = Blob { digest, size, executable: is_executable(&metadata) };
        if fingerprint.settled_by(started) {
            let mut memo = memo.lock().unwrap();
            memo.known.insert(path.into(), (fingerprint, blob));
            memo.changed = true;
        }
        Ok(blob)
    }

    /// The digest of a file that may not be there.
    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.blob(path).ok().map(|blob| blob.digest)
    }

    pub(super) fn written_since(&self, path: &Path, time: FileTime) -> bool {
        fs::metadata(self.root.join(path)).is_ok_and(|metadata| !Fingerprint::of(&metadata).settled_by(time))
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save(&self) {
        for memo in [&self.project, &self.machine] {
            let mut memo = memo.lock().unwrap();
            if std::mem::take(&mut memo.changed) {
                let _ = codec::save(&memo.record, &memo.known);
            }
        }
    }
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}
