//! The per-user cache: files under their digests, and actions' results under their keys.
//!
//! Everything arrives by an atomic rename, so builds that run at once need no lock.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::is_executable;
use super::outcome::Blob;
use super::{Digest, Outcome, codec};

/// How many sets of headers are remembered for one command and source, as on several branches.
const VARIANTS: usize = 8;

/// An outcome that holds while the files that the action turned out to read are unchanged.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// No digest means that the file was absent.
    pub discovered: Vec<(String, Option<Digest>)>,
    pub outcome: Outcome,
}

pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    fn path(&self, kind: &str, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(kind).join(&name[..2]).join(&name[2..])
    }

    pub fn results(&self, key: Digest) -> Vec<Stored> {
        codec::load(&self.path("results", key)).unwrap_or_default()
    }

    pub fn record(&self, key: Digest, result: Stored) -> io::Result<()> {
        let mut results = self.results(key);
        results.retain(|other| other.discovered != result.discovered);
        results.insert(0, result);
        results.truncate(VARIANTS);
        codec::save(&self.path("results", key), &results)
    }

    /// Moves a file in. It must be on the store's file system.
    pub fn take(&self, file: &Path) -> io::Result<Blob> {
        let source = fs::File::open(file)?;
        let executable = is_executable(&source.metadata()?);
        let (digest, size) = Digest::of_copy(source, io::sink())?;
        let path = self.path("files", digest);
        fs::create_dir_all(path.parent().expect("files are kept in a folder"))?;
        fs::rename(file, path)?;
        Ok(Blob { digest, size, executable })
    }

    pub fn has(&self, blob: &Blob) -> bool {
        fs::metadata(self.path("files", blob.digest)).is_ok_and(|metadata| metadata.len() == blob.size)
    }

    /// Copies a file out. A damaged one is an error, and is removed so that its action runs again.
    pub fn copy(&self, blob: &Blob, to: impl Write) -> io::Result<()> {
        let path = self.path("files", blob.digest);
        if Digest::of_copy(fs::File::open(&path)?, to)?.0 != blob.digest {
            fs::remove_file(&path)?;
            return Err(io::Error::other("its copy in the cache was damaged; the next build makes it again"));
        }
        Ok(())
    }
}

/// Creates a file, and the folders above it, with the mode that `blob` asks for.
pub fn create(path: &Path, blob: &Blob) -> io::Result<fs::File> {
    fs::create_dir_all(path.parent().expect("files are kept in a folder"))?;
    fs::File::options().write(true).create_new(true).mode(if blob.executable { 0o777 } else { 0o666 }).open(path)
}
