//! Copies results into folders of the output directory, and takes away what no longer belongs there.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use super::{File, FilePath, Results, Workspace, codec, store};

impl Workspace {
    /// The folders that builds have filled. Nothing else in the output directory is ever removed.
    pub fn published(&self) -> BTreeSet<FilePath> {
        codec::load(&self.state().join("published")).unwrap_or_default()
    }

    /// Records which folders are handheld's, before they are filled, and removes those that no longer are.
    pub fn claim(&self, folders: &BTreeSet<FilePath>) -> Result<()> {
        let before = self.published();
        if before == *folders {
            return Ok(());
        }
        before.difference(folders).try_for_each(|folder| self.withdraw(folder))?;
        codec::save(&self.state().join("published"), folders).with_context(|| format!("cannot write in {}", self.out()))
    }

    /// Makes `folder` hold these files and no others. Returns their sizes.
    pub fn publish(&self, folder: &FilePath, files: &[File], results: &Results) -> Result<Vec<u64>> {
        let folder = self.out().join(folder);
        for entry in fs::read_dir(self.root().join(&folder)).into_iter().flatten().flatten() {
            if !files.iter().any(|file| entry.file_name() == *file.name) {
                remove(&entry.path())?;
            }
        }
        let publish = |file: &File| {
            let (source, path) = (self.resolve(file, results)?, folder.join(&file.name));
            if self.files.blob(path.as_ref()).ok() != Some(source.blob) {
                // A copy and never a link, so that editing it cannot harm the cache.
                let (partial, full) = (self.state().join("partial"), self.root().join(&path));
                remove(&partial)?;
                let written = store::create(&partial, &source.blob)
                    .and_then(|to| self.copy(&source, to))
                    .and_then(|()| fs::create_dir_all(self.root().join(path.parent())))
                    .and_then(|()| fs::rename(&partial, &full));
                written.with_context(|| format!("cannot write {path}"))?;
            }
            Ok(source.blob.size)
        };
        files.iter().map(publish).collect()
    }

    /// Removes a folder, and the one above it if that is left empty.
    pub fn withdraw(&self, folder: &FilePath) -> Result<()> {
        let out = self.root().join(self.out());
        remove(&out.join(folder))?;
        let _ = fs::remove_dir(out.join(folder.parent()));
        Ok(())
    }

    /// Removes all that builds have put in the output directory. The cache stays.
    pub fn clean(self) -> Result<()> {
        self.claim(&BTreeSet::new())?;
        remove(&self.state())?;
        let _ = fs::remove_dir(self.root().join(self.out()));
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}
