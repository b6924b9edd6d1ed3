//! Where in a manifest something was written.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::FilePath;

/// The name under which the built-in devices' file is shown.
pub const CATALOGUE: &str = "<catalogue>";

/// It carries its line's text, so that showing it needs no file.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    pub text: Arc<str>,
    /// Bytes of `text`.
    pub span: Range<usize>,
}

impl Place {
    /// That of its file, from which the paths written there start.
    pub fn folder(&self) -> FilePath {
        FilePath::new(&self.file).parent()
    }

    pub fn is_built_in(&self) -> bool {
        &*self.file == CATALOGUE
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    pub fn with<U>(&self, value: U) -> Located<U> {
        Located { value, place: self.place.clone() }
    }
}
