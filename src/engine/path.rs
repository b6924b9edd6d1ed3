//! The one spelling of a file's name that keys, commands and reports share.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A path without `.` or inner `..` parts. Unless it is absolute, it is relative to the project or a scratch folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub struct FilePath(Arc<str>);

impl FilePath {
    pub fn new(path: &str) -> Self {
        let absolute = path.starts_with('/');
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." if absolute || parts.last().is_some_and(|&last| last != "..") => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        Self(match parts.join("/") {
            joined if absolute => format!("/{joined}").into(),
            joined if joined.is_empty() => ".".into(),
            joined => joined.into(),
        })
    }

    pub fn join(&self, path: &str) -> Self {
        if path.starts_with('/') { Self::new(path) } else { Self::new(&format!("{self}/{path}")) }
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    pub fn is_absolute(&self) -> bool {
        self.starts_with('/')
    }

    pub fn file_name(&self) -> &str {
        self.rsplit('/').next().unwrap_or_default()
    }

    pub fn extension(&self) -> &str {
        self.file_name().rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    /// How many folders above its base the path starts.
    pub fn levels_up(&self) -> usize {
        self.split('/').take_while(|&part| part == "..").count()
    }

    /// The spelling for a command line, where a leading `-` or `@` would read as an option.
    pub fn as_argument(&self) -> String {
        if self.starts_with(['-', '@']) { format!("./{self}") } else { self.to_string() }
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
}
