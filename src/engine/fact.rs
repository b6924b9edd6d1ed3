//! What a command learned about one path. Its result holds for as long as all of its facts do.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::outcome::Blob;
use super::{Digest, FilePath, OUT};

/// The dynamic loader's list of all installed libraries.
pub const LIBRARY_CACHE: &str = "/etc/ld.so.cache";

/// These tell one machine from another, and would keep two with the same tools from sharing any result.
const IDENTITIES: [&str; 10] = [
    "/etc/gai.conf",
    "/etc/group",
    "/etc/host.conf",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/machine-id",
    "/etc/mtab",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/resolv.conf",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub enum Aspect {
    /// What is there, after following links. Asking only for a file's size or time counts as reading it.
    Contents,
    /// The names in a folder.
    Entries,
    /// Whether it is a link, and what that says.
    Link,
    /// The real path of a folder that was entered through a link or a `..`.
    Place,
    /// The paths that `LIBRARY_CACHE` has for a file name. The rest of that file changes with every package.
    Library,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub enum State {
    Missing,
    Folder,
    /// Something is there, and there is no more to be known of it.
    Present,
    File {
        digest: Digest,
        executable: bool,
    },
    /// The digest of names or of a path.
    Text(Digest),
}

impl From<Blob> for State {
    fn from(blob: Blob) -> Self {
        Self::File { digest: blob.digest, executable: blob.executable }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub struct Fact {
    pub aspect: Aspect,
    /// A relative one starts from the project's folder, and so holds for any checkout.
    #[serde(with = "as_bytes")]
    pub path: OsString,
    pub state: State,
}

impl Fact {
    /// Says what has happened, given the state that the path has now.
    pub fn change_to(&self, now: State) -> String {
        let path = self.path.display();
        match (self.aspect, self.state, now) {
            (Aspect::Library, ..) => format!("the loader's choice for {path} changed"),
            (_, State::Missing, _) => format!("{path} appeared"),
            (_, _, State::Missing) => format!("{path} is gone"),
            (Aspect::Entries, ..) => format!("the names in {path} changed"),
            (Aspect::Link | Aspect::Place, ..) => format!("{path} leads elsewhere"),
            (Aspect::Contents, ..) => format!("{path} changed"),
        }
    }
}

/// Whether no result depends on a path, whoever reads it.
pub fn is_ignored(path: &[u8]) -> bool {
    let mut parts = path.split(|&byte| byte == b'/');
    IDENTITIES.iter().any(|identity| identity.as_bytes() == path) || parts.any(is_ignored_name)
}

/// Python and Java keep these for themselves, and any of their processes may write there. Python checks its sources all the same.
fn is_ignored_name(name: &[u8]) -> bool {
    name == b"__pycache__" || name.starts_with(b"hsperfdata_")
}

/// What a look shows without reading any file.
#[derive(Clone, Copy, PartialEq)]
pub enum Glance {
    State(State),
    File(Fingerprint),
}

/// The project's folder, from which paths are looked at.
pub struct Viewpoint {
    pub root: std::path::PathBuf,
    pub handle: fs::File,
    pub out: FilePath,
}

impl Viewpoint {
    pub fn open(root: &Path, out: &FilePath) -> std::io::Result<Self> {
        Ok(Self { root: root.into(), handle: fs::File::open(root)?, out: out.clone() })
    }

    pub fn glance(&self, aspect: Aspect, path: &OsStr) -> Glance {
        Glance::State(match aspect {
            Aspect::Contents => match Fingerprint::at(&self.handle, path.as_bytes()) {
                Ok(found) if found.is_file() => return Glance::File(found),
                Ok(found) if found.is_dir() => State::Folder,
                Ok(_) => State::Present,
                Err(_) => State::Missing,
            },
            Aspect::Link => match rustix::fs::readlinkat(&self.handle, path, Vec::new()) {
                Ok(target) => State::Text(Digest::of_bytes(target.as_bytes())),
                Err(rustix::io::Errno::INVAL) => State::Present,
                Err(_) => State::Missing,
            },
            Aspect::Entries => self.entries(&self.root.join(path)).unwrap_or(State::Missing),
            Aspect::Place => match self.root.join(path).canonicalize() {
                Ok(real) => State::Text(Digest::of_bytes(bytes(real.strip_prefix(&self.root).unwrap_or(&real)))),
                Err(_) => State::Missing,
            },
            Aspect::Library => unreachable!("`Files` knows the loader's cache"),
        })
    }

    fn entries(&self, folder: &Path) -> Option<State> {
        let outputs = [self.root.join(OUT), self.root.join(&self.out)];
        let mut names = Vec::new();
        for entry in fs::read_dir(folder).ok()?.flatten() {
            if !is_ignored_name(entry.file_name().as_bytes()) && !outputs.contains(&entry.path()) {
                names.push((entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir())));
            }
        }
        names.sort();
        Some(State::Text(Digest::of_value(&names)))
    }
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// In one piece, and whether or not it is UTF-8.
mod as_bytes {
    use super::*;

    pub fn serialize<S: serde::Serializer>(path: &OsStr, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(path.as_bytes())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<OsString, D::Error> {
        Ok(OsStr::from_bytes(<&[u8]>::deserialize(deserializer)?).into())
    }
}
