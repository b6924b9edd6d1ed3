//! The folder in which one action finds its inputs and leaves its outputs.
//!
//! Making and removing a few folders costs half as much as a small command, so they are emptied and used again.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir};

use super::FilePath;
use super::room::Room;

/// An empty file beside the scratch folders, where no command works.
const MARKER: &str = "witness";

/// One build's folder for scratch folders, locked for as long as the build lives.
pub struct ScratchSpace {
    folder: PathBuf,
    made: AtomicUsize,
    idle: Mutex<Vec<PathBuf>>,
    /// That of a folder as we make it.
    mode: fs::Permissions,
    /// Whether its folders outlast the build.
    is_kept: bool,
    pub room: Arc<Room>,
    _lock: fs::File,
}

impl ScratchSpace {
    pub fn new(parent: &Path) -> io::Result<Self> {
        // The kernel gives a command's folder by its real path.
        Self::at(tempfile::tempdir_in(parent.canonicalize()?)?.keep(), false)
    }

    /// One that stays until the next is made in its place.
    pub fn kept(folder: PathBuf) -> io::Result<Self> {
        remove(&folder)?;
        fs::create_dir(&folder)?;
        Self::at(folder, true)
    }

    fn at(folder: PathBuf, is_kept: bool) -> io::Result<Self> {
        let lock = fs::File::open(&folder)?;
        lock.lock()?;
        fs::File::create(folder.join(MARKER))?;
        let mode = lock.metadata()?.permissions();
        let room = Arc::new(Room::of(&folder)?);
        Ok(Self { room, folder, made: AtomicUsize::new(0), idle: Mutex::default(), mode, is_kept, _lock: lock })
    }

    /// Removes the folders that wait to be used again.
    pub fn clear(&self) {
        for folder in self.idle.lock().unwrap().drain(..) {
            let _ = remove(&folder);
        }
    }

    /// Whether someone has cleaned it out. A missing input would not tell, as a command may remove its own.
    pub fn was_emptied(&self) -> bool {
        !self.folder.join(MARKER).exists()
    }

    /// A scratch folder that holds the folders of these files, and nothing else.
    pub fn take<'a>(&self, files: impl Iterator<Item = &'a FilePath> + Clone) -> io::Result<Scratch<'_>> {
        let fresh = || self.folder.join(self.made.fetch_add(1, Ordering::Relaxed).to_string());
        let outer = self.idle.lock().unwrap().pop().unwrap_or_else(fresh);

        // The folder lies deep enough that an input such as `../common/x.h` stays inside.
        let depth = files.clone().map(FilePath::levels_up).max().unwrap_or(0);
        let work = FilePath::new(&"_/".repeat(depth + 1));
        let folders: HashSet<_> = files.map(|file| work.join(file).parent()).chain([work.clone()]).collect();

        let mut absent: HashSet<_> = folders.iter().flat_map(|folder| Path::new(&**folder).ancestors()).collect();
        self.empty(&outer, Path::new(""), &mut absent)?;
        for folder in absent {
            fs::create_dir_all(outer.join(folder))?;
        }
        Ok(Scratch {
            space: self,
            work: outer.join(work),
            outer,
            is_reusable: false,
            is_kept: self.is_kept,
            may_have_links: false,
        })
    }

    /// A folder elsewhere in the store, taken as it is and left as it is.
    pub fn adopt(&self, outer: PathBuf, levels_up: usize, may_have_links: bool) -> Scratch<'_> {
        let work = outer.join(FilePath::new(&"_/".repeat(levels_up + 1)));
        Scratch { space: self, work, outer, is_reusable: false, is_kept: true, may_have_links }
    }

    /// Removes all but the wanted folders, and crosses off those that are there.
    fn empty(&self, outer: &Path, folder: &Path, wanted: &mut HashSet<&Path>) -> io::Result<()> {
        let path = outer.join(folder);
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let is_as_made = |handle: &fs::File| handle.metadata().is_ok_and(|found| found.permissions() == self.mode);
        let handle = rustix::fs::open(&path, flags, Mode::empty()).ok().map(fs::File::from);
        let Some(handle) = handle.filter(|handle| is_as_made(handle) && wanted.remove(folder)) else {
            return remove(&path);
        };

        let mut buffer = [MaybeUninit::uninit(); 2048];
        let mut entries = RawDir::new(&handle, &mut buffer);
        while let Some(entry) = entries.next().transpose()? {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            if matches!(entry.file_type(), FileType::Directory | FileType::Unknown) {
                self.empty(outer, &folder.join(name), wanted)?;
            } else {
                rustix::fs::unlinkat(&handle, name, AtFlags::empty())?;
            }
        }
        Ok(())
    }
}

impl Drop for ScratchSpace {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = remove(&self.folder);
        }
    }
}

pub struct Scratch<'a> {
    space: &'a ScratchSpace,
    outer: PathBuf,
    work: PathBuf,
    /// Set once the command has ended well. Otherwise there may be much to remove, as on a full disk.
    pub is_reusable: bool,
    is_kept: bool,
    /// Whether an earlier command may have left symbolic links in it.
    pub may_have_links: bool,
}

impl Scratch<'_> {
    pub fn path(&self) -> &Path {
        &self.work
    }

    /// A folder for the command's temporary files, which go when the scratch folder's do.
    pub fn temporary(&self) -> &Path {
        &self.outer
    }

    /// `path` as it is seen from `temporary`.
    pub fn inner_path(&self) -> FilePath {
        FilePath::new(&self.work.strip_prefix(&self.outer).expect("one is inside the other").to_string_lossy())
    }

    /// Another way to both folders, by the system's temporary folder, as the cache's path may hold any character.
    /// With the `folder` of an earlier link, it is the same way again.
    pub fn link(&self, folder: Option<&Path>) -> io::Result<Link> {
        let mut builder = tempfile::Builder::new();
        let holder = match folder.and_then(|folder| folder.parent().zip(folder.file_name())) {
            Some((parent, name)) => builder.prefix(name).rand_bytes(0).tempdir_in(parent)?,
            None => builder.prefix("handheld-").tempdir()?,
        };
        let outer = holder.path().join(Link::NAME);
        std::os::unix::fs::symlink(&self.outer, &outer)?;
        Ok(Link { work: outer.join(self.inner_path()), outer, holder })
    }
}

pub struct Link {
    pub work: PathBuf,
    pub outer: PathBuf,
    holder: tempfile::TempDir,
}

impl Link {
    pub const NAME: &str = "t";

    pub fn folder(&self) -> &Path {
        self.holder.path()
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        if self.is_reusable {
            self.space.idle.lock().unwrap().push(std::mem::take(&mut self.outer));
        } else {
            let _ = remove(&self.outer);
        }
    }
}

/// Whatever is at this path, also where a command has left folders that cannot be written.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            if fs::remove_dir_all(path).is_ok() {
                return Ok(());
            }
            make_writable(path);
            fs::remove_dir_all(path)
        }
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Err(error) => Err(error),
    }
}

fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    let Ok(entries) = fs::read_dir(folder) else { return };
    for entry in entries.flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}
