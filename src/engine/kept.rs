//! A command's many inputs, kept in a folder between builds. After one edit, a link then waits for one copy and not for
//! thousands.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::perform::{ReadyAction, Resolved};
use super::scratch::{self, Scratch};
use super::workspace::STATE;
use super::{Command, FilePath, Workspace, create_folders};

/// Fewer are copied each time.
pub(super) const FEWEST: usize = 64;
/// A folder that no command has used for this long is removed.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(super) struct KeptInputs<'a> {
    /// What the command calls the folder.
    name: &'a FilePath,
    /// From the project's folder, and in whole.
    folder: FilePath,
    whole_path: PathBuf,
    /// Each with its name in the folder.
    inputs: Vec<(&'a str, &'a Resolved<'a>)>,
    _lock: fs::File,
}

impl KeptInputs<'_> {
    pub fn has(&self, input: &Resolved) -> bool {
        input.file.name.is_inside(self.name)
    }

    pub fn link_into(&self, scratch: &Scratch) -> io::Result<()> {
        std::os::unix::fs::symlink(&self.whole_path, scratch.path().join(self.name))
    }
}

impl Workspace {
    /// Brings the command's `input_folder` up to date. Nothing, if its files have to be copied like any others.
    pub(super) fn keep_inputs<'a>(&self, command: &'a Command, ready: &'a ReadyAction) -> Option<KeptInputs<'a>> {
        let name = command.input_folder.as_ref()?;
        let inside = ready.inputs.iter().filter(|input| input.file.name.is_inside(name));
        let inputs: Vec<_> = inside.map(|input| (&input.file.name[name.len() + 1..], input)).collect();
        if inputs.len() < FEWEST {
            return None;
        }

        let outer = self.out().join(&format!("{STATE}/inputs/{}", ready.node.slot));
        let lock = claim(&self.root().join(&outer)).ok()?;
        let folder = outer.join(name);
        let names: Vec<_> = inputs.iter().map(|&(name, _)| name).collect();
        self.fill(&folder, &names, |index| self.write_unless_there(&folder, names[index], inputs[index].1)).ok()?;
        Some(KeptInputs { name, whole_path: self.root().join(&folder), folder, inputs, _lock: lock })
    }

    /// Call it once the command has ended. Unlike a scratch folder, this one lies among the user's files.
    pub(super) fn check_kept(&self, kept: &KeptInputs) -> Result<()> {
        let has_changed = |&&(name, input): &&(&str, &Resolved)| {
            self.files.current_blob(Path::new(&[&kept.folder, name].join("/"))).ok() != Some(input.blob)
        };
        if let Some((name, _)) = kept.inputs.par_iter().find_any(has_changed) {
            self.disturb();
            bail!("{}/{name} keeps being changed", kept.folder);
        }
        Ok(())
    }
}

/// Locks a folder, as two actions may have the same slot. Making a new one is the occasion to remove those out of use.
fn claim(folder: &Path) -> io::Result<fs::File> {
    if !folder.exists() {
        create_folders(folder)?;
        for other in fs::read_dir(folder.join(".."))? {
            let other = other?;
            if other.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MAX_AGE) {
                scratch::remove(&other.path())?;
            }
        }
    }
    let handle = fs::File::open(folder)?;
    handle.try_lock()?;
    handle.set_modified(SystemTime::now())?;
    Ok(handle)
}
