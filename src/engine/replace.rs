//! Writing among the user's files, so that none is ever half written and root takes none away.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};

/// It keeps its mode and its owner, and a link to it stays a link.
pub fn replace_whole(path: &Path, write: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let old = fs::metadata(&path).ok();
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), "it is not a file");
    let folder = path.parent().context("it is not a file")?;

    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    write(file.as_file_mut())?;
    if let Some(old) = old {
        // Only root can give a file away, and only root needs to.
        let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }

    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// `fs::create_dir_all`, but what root makes in a user's folder is that user's, who can then replace what it holds.
pub fn create_folders(path: &Path) -> io::Result<()> {
    let absent: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(path)?;
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    for folder in absent.into_iter().rev() {
        // Some file systems have no owners.
        let _ = give_to_parents_owner(folder);
    }
    Ok(())
}

fn give_to_parents_owner(folder: &Path) -> io::Result<()> {
    let parent = fs::metadata(folder.join(".."))?;
    if parent.uid() == 0 {
        return Ok(());
    }
    let handle = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    fchown(handle, Some(parent.uid()), Some(parent.gid()))
}
