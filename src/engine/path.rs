//! The one spelling of a file's name that keys, commands and reports share.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

/// A path without `.` or inner `..` parts. Unless it is absolute, it is relative to the project or a scratch folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub struct FilePath(Arc<str>);

impl FilePath {
    pub fn new(path: &str) -> Self {
        if path.as_bytes().split(|&byte| byte == b'/').all(|part| !matches!(part, b"" | b"." | b"..")) {
            return Self(path.into());
        }

        let absolute = path.starts_with('/');
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." if absolute || parts.last().is_some_and(|&last| last != "..") => {
                    parts.pop();
                }
                _ => parts.push(part),
            }
        }

        let joined = parts.join("/");
        if absolute {
            Self(format!("/{joined}").into())
        } else if joined.is_empty() {
            Self(".".into())
        } else {
            Self(joined.into())
        }
    }

    /// The way from one whole path to another.
    pub fn between(from: &Path, to: &Path) -> Self {
        let text = |path: &Path| Self::new(path.to_string_lossy().trim_start_matches('/'));
        text(to).seen_from(&text(from))
    }

    pub fn join(&self, path: &str) -> Self {
        if path.starts_with('/') || &**self == "." { Self::new(path) } else { Self::new(&format!("{self}/{path}")) }
    }

    /// As it is in a file system that has nothing above its root.
    pub fn inside(&self) -> Self {
        Self::new(Self::new("/").join(self).trim_start_matches('/'))
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    pub fn is_absolute(&self) -> bool {
        Utf8Path::new(&**self).is_absolute()
    }

    /// Whether it names something inside its base folder.
    pub fn is_below(&self) -> bool {
        !self.is_absolute() && self.levels_up() == 0 && &**self != "."
    }

    /// Tells whether it starts with `folder` and goes further. Nothing counts as inside `.` or `/`.
    pub fn is_inside(&self, folder: &Self) -> bool {
        self.strip_prefix(&**folder).is_some_and(|rest| rest.starts_with('/'))
    }

    /// The same file, as seen from `folder`.
    pub fn seen_from(&self, folder: &Self) -> Self {
        if self.is_absolute() || &**folder == "." {
            return self.clone();
        }
        let shared = self.split('/').zip(folder.split('/')).take_while(|(ours, theirs)| ours == theirs).count();
        let parts = folder.split('/').skip(shared).map(|_| "..").chain(self.split('/').skip(shared));
        Self::new(&parts.collect::<Vec<_>>().join("/"))
    }

    /// Its name without the last extension.
    pub fn stem(&self) -> &str {
        let name = self.file_name();
        match name.rsplit_once('.') {
            Some((stem, _)) if !stem.is_empty() => stem,
            _ => name,
        }
    }

    /// Unlike `Utf8Path::file_name`, this gives `.` and `..` as they are.
    pub fn file_name(&self) -> &str {
        &self[self.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1)..]
    }

    /// Unlike `Utf8Path::extension`, this takes a name such as `.c` to have one, as the pattern `*.c` does.
    pub fn extension(&self) -> &str {
        self.file_name().rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    /// How many folders above its base the path starts.
    pub fn levels_up(&self) -> usize {
        self.as_bytes().split(|&byte| byte == b'/').take_while(|&part| part == b"..").count()
    }

    /// The spelling for a command line, where a leading `-` or `@` would read as an option.
    pub fn as_argument(&self) -> String {
        if self.starts_with(['-', '@']) { format!("./{self}") } else { String::from(&**self) }
    }
}

impl Deref for FilePath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<Path> for FilePath {
    fn as_ref(&self) -> &Path {
        Path::new(&*self.0)
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_file_has_one_spelling() {
        for (written, normal) in
            [("./a//b/", "a/b"), ("a/../../b", "../b"), ("../../a", "../../a"), ("/../a", "/a"), ("a/..", ".")]
        {
            assert_eq!(&*FilePath::new(written), normal);
        }
        assert_eq!(&*FilePath::new("a").join("/b"), "/b");
        assert_eq!(FilePath::new("-x.c").as_argument(), "./-x.c");
    }

    #[test]
    fn a_name_splits_at_its_last_dot() {
        for (path, name, stem, extension) in [
            ("a.d/b.tar.gz", "b.tar.gz", "b.tar", "gz"),
            ("a.d/b", "b", "b", ""),
            ("a/.c", ".c", ".c", "c"),
            (".", ".", ".", ""),
            ("..", "..", ".", ""),
            ("/", "", "", ""),
        ] {
            let path = FilePath::new(path);
            assert_eq!((path.file_name(), path.stem(), path.extension()), (name, stem, extension));
        }
    }

    #[test]
    fn paths_relate_by_whole_parts() {
        let path = FilePath::new;
        assert!(path("a/b").is_inside(&path("a")));
        assert!(!path("ab/c").is_inside(&path("a")));
        assert!(!path("a").is_inside(&path("a")));

        assert!(path("a").is_below());
        for outside in [".", "../a", "/a"] {
            assert!(!path(outside).is_below(), "{outside}");
        }

        assert_eq!(path("a/b/c").seen_from(&path("a/d")), path("../b/c"));
        assert_eq!(path("/a").seen_from(&path("b")), path("/a"));
    }
}
