//! Copies results into folders of the output directory, and takes away what no longer belongs there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldhash::HashSet;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::outcome::Blob;
use super::perform::Resolved;
use super::{Digest, File, FilePath, Results, Workspace, codec, scratch};

impl Workspace {
    /// One empty file for each folder, so that there are no contents to be damaged. No folder's name holds a `+`.
    fn claims(&self) -> PathBuf {
        self.locations.state().join("published-1")
    }

    /// The folders that builds for this owner have filled. Nothing else in the output directory is ever removed.
    pub fn published(&self, owner: &str) -> BTreeSet<FilePath> {
        let folders = names_in(&self.claims().join(owner)).map(|name| FilePath::new(&name.replace('+', "/")));
        folders.filter(FilePath::is_below).collect()
    }

    /// Records which folders are the owner's, before they are filled, and removes those that no longer are.
    pub fn claim(&self, owner: &str, folders: &BTreeSet<FilePath>) -> Result<()> {
        let before = self.published(owner);
        let claim = |folder: &FilePath| self.claims().join(owner).join(folder.replace('/', "+"));

        for folder in before.difference(folders) {
            self.withdraw(folder)?;
            remove(&claim(folder))?;
        }
        for folder in folders.difference(&before) {
            codec::replace(&claim(folder), 0o666).map_err(|error| self.locations.unwritable(&error))?;
        }
        Ok(())
    }

    /// Makes `folder` hold these files and no others. Returns their size together.
    pub fn publish(&self, folder: &FilePath, files: &[File], results: &Results) -> Result<u64> {
        let folder = self.out().join(folder);
        let names: Vec<&str> = files.iter().map(|file| &*file.name).collect();
        self.fill(&folder, &names, |index| {
            self.write_unless_there(&folder, names[index], &self.resolve(&files[index], results)?)
        })
    }

    /// The same for any folder of ours. `write` gives `write_unless_there` for the file whose name has this index.
    pub(super) fn fill(
        &self,
        folder: &FilePath,
        names: &[&str],
        write: impl Fn(usize) -> Result<(u64, bool)> + Sync + Send,
    ) -> Result<u64> {
        let above = names.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
        let subfolders: HashSet<&str> = above.chain([""]).collect();

        // A folder that has not changed since it held just these names need not be read.
        let contents = Blob { digest: Digest::of_value(&names), size: 0, executable: false };
        let is_tidy =
            subfolders.iter().all(|subfolder| self.files.recall(folder.join(subfolder).as_ref()) == Some(contents));
        if !is_tidy {
            self.sweep(folder, &names.iter().copied().collect(), &subfolders)?;
        }

        let published = (0..names.len()).into_par_iter().with_min_len(32).map(write);
        let (size, wrote_any) = published.try_reduce(
            || (0, false),
            |(size, wrote), (other_size, other_wrote)| Ok((size + other_size, wrote || other_wrote)),
        )?;

        if wrote_any || !is_tidy {
            for subfolder in &subfolders {
                let path = folder.join(subfolder);
                self.files.wrote(path.as_ref(), &fs::File::open(self.root().join(&path))?, Some(contents));
            }
        }
        Ok(size)
    }

    fn sweep(&self, folder: &FilePath, files: &HashSet<&str>, subfolders: &HashSet<&str>) -> Result<()> {
        let top = self.root().join(folder);
        // Emptying it through a link would remove files that are not ours.
        if !fs::symlink_metadata(&top).is_ok_and(|found| found.is_dir()) {
            return remove(&top);
        }

        let mut walk = WalkDir::new(&top).min_depth(1).into_iter();
        while let Some(entry) = walk.next().transpose()? {
            let name = entry.path().strip_prefix(&top)?.to_string_lossy();
            let kind = entry.file_type();
            let belongs = (kind.is_file() && files.contains(&*name)) || (kind.is_dir() && subfolders.contains(&*name));
            if !belongs {
                remove(entry.path())?;
                if kind.is_dir() {
                    walk.skip_current_dir();
                }
            }
        }
        Ok(())
    }

    /// A copy and never a link, so that editing it cannot harm the cache. Returns its size, and whether it was written.
    pub(super) fn write_unless_there(&self, folder: &str, name: &str, source: &Resolved) -> Result<(u64, bool)> {
        let path = PathBuf::from([folder, name].join("/"));
        if self.files.blob(&path).ok() == Some(source.blob) {
            return Ok((source.blob.size, false));
        }
        self.write_copy(source, &path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok((source.blob.size, true))
    }

    fn write_copy(&self, source: &Resolved, path: &Path) -> Result<()> {
        let full = self.root().join(path);
        let handle = codec::replace(&full, source.blob.mode())?;
        if let Err(error) = self.copy(source, &handle) {
            let _ = fs::remove_file(&full);
            return Err(error);
        }
        self.files.wrote(path, &handle, Some(source.blob));
        Ok(())
    }

    /// Removes a folder, and those above it that are left empty.
    pub fn withdraw(&self, folder: &FilePath) -> Result<()> {
        let out = self.root().join(self.out());
        let path = out.join(folder);
        remove(&path)?;
        for above in path.ancestors().skip(1).take_while(|above| *above != out) {
            let _ = fs::remove_dir(above);
        }
        Ok(())
    }

    /// Removes all that builds have put in the output directory. The cache stays.
    pub fn clean(self) -> Result<()> {
        for owner in names_in(&self.claims()) {
            self.claim(&owner, &BTreeSet::new())?;
        }
        remove(&self.locations.state())?;
        let _ = fs::remove_dir(self.root().join(self.out()));
        Ok(())
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned())
}

fn remove(path: &Path) -> Result<()> {
    scratch::remove(path).with_context(|| format!("cannot remove {}", path.display()))
}
