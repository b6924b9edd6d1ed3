//! Whether a disk has been full. A tool that ignores errors may then have written only a part of its output.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::fs::StatVfs;

use super::Fault;

const NEARLY_FULL: u64 = 256 << 10;

/// Commands share a disk, so one that fills it for a moment spoils all that run beside it.
pub struct Room {
    folder: fs::File,
    times_full: AtomicU64,
    times_full_elsewhere: AtomicU64,
}

/// How often a disk had been full when a command started.
#[derive(Clone, Copy)]
pub struct Mark(u64, u64);

fn is_full(disk: &StatVfs) -> bool {
    let lacks_blocks = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < NEARLY_FULL;
    lacks_blocks || (disk.f_files > 0 && disk.f_favail == 0)
}

impl Room {
    /// That of the disk which holds `folder`.
    pub fn of(folder: &Path) -> io::Result<Self> {
        Ok(Self { folder: fs::File::open(folder)?, times_full: 0.into(), times_full_elsewhere: 0.into() })
    }

    /// Call it before anything that may give room back.
    pub fn look(&self) {
        if rustix::fs::fstatvfs(&self.folder).is_ok_and(|disk| is_full(&disk)) {
            self.times_full.fetch_add(1, SeqCst);
        }
    }

    /// The same, for the disk that holds a command's own file.
    pub fn look_at(&self, path: &Path) {
        if rustix::fs::statvfs(path).is_ok_and(|disk| is_full(&disk)) {
            self.times_full_elsewhere.fetch_add(1, SeqCst);
        }
    }

    pub fn mark(&self) -> Mark {
        Mark(self.times_full.load(SeqCst), self.times_full_elsewhere.load(SeqCst))
    }

    pub fn check_since(&self, start: Mark) -> Result<(), Fault> {
        self.look();
        let now = self.mark();
        if now.0 != start.0 {
            let problem = "the disk that holds the cache is full, or was while it ran".into();
            return Err(Fault { problem, advice: "make room there, as `handheld cache trim --to SIZE` does".into() });
        }
        if now.1 != start.1 {
            let problem = "a disk that holds a command's temporary files was full while it ran".into();
            return Err(Fault { problem, advice: "make room there, or have the command use `TMPDIR`".into() });
        }
        Ok(())
    }
}
