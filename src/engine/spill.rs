//! Keeps long outcomes in a file until the build is judged, so that memory does not grow with what commands print.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::outcome::Blob;
use super::{Ending, FilePath, Outcome, codec};

const LONGEST_IN_MEMORY: usize = 16 << 10;

/// The file has no name, so nothing can remove it and it leaves nothing behind.
#[derive(Default)]
pub struct Spill {
    file: OnceLock<Option<Arc<File>>>,
    end: AtomicU64,
}

pub enum Kept {
    Whole(Outcome),
    Spilled { file: Arc<File>, start: u64, length: usize, outputs: Vec<Blob>, gathered: Vec<FilePath> },
}

impl Spill {
    /// One that cannot be written stays in memory.
    pub fn keep(&self, outcome: Outcome, folder: &Path) -> Kept {
        if outcome.length() <= LONGEST_IN_MEMORY {
            return Kept::Whole(outcome);
        }
        let bytes = codec::encode(&outcome);
        let start = self.end.fetch_add(bytes.len() as u64, Relaxed);
        match self.file.get_or_init(|| tempfile::tempfile_in(folder).ok().map(Arc::new)) {
            Some(file) if file.write_all_at(&bytes, start).is_ok() => Kept::Spilled {
                file: file.clone(),
                start,
                length: bytes.len(),
                outputs: outcome.outputs,
                gathered: outcome.gathered,
            },
            _ => Kept::Whole(outcome),
        }
    }
}

impl Kept {
    pub fn outputs(&self) -> &[Blob] {
        match self {
            Self::Whole(outcome) => &outcome.outputs,
            Self::Spilled { outputs, .. } => outputs,
        }
    }

    pub fn gathered(&self) -> &[FilePath] {
        match self {
            Self::Whole(outcome) => &outcome.gathered,
            Self::Spilled { gathered, .. } => gathered,
        }
    }

    pub fn whole(&self) -> Cow<'_, Outcome> {
        match self {
            Self::Whole(outcome) => Cow::Borrowed(outcome),
            Self::Spilled { file, start, length, .. } => {
                let mut bytes = vec![0; *length];
                let read = file.read_exact_at(&mut bytes, *start).ok().and_then(|()| postcard::from_bytes(&bytes).ok());
                Cow::Owned(read.unwrap_or_else(|| Outcome::new(Ending::Error("its output cannot be read back".into()))))
            }
        }
    }
}
