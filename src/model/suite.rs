//! A project's own tests: which of them a target asks for, and what makes one pass.

use std::sync::Arc;

use globset::GlobMatcher;
use regex::Regex;

use super::{Located, Named, Run};
use crate::engine::FilePath;

#[derive(Clone, Copy, PartialEq, Eq, Debug, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Framework {
    Ctest,
    Gtest,
    Catch2,
    Doctest,
    Cargo,
}

impl Named for Framework {
    const WHAT: &str = "kind of tests";
}

impl Framework {
    /// Whether the build makes programs of their own for the tests. Otherwise they are all in the target's program.
    pub fn has_own_programs(self) -> bool {
        matches!(self, Self::Ctest | Self::Cargo)
    }
}

/// A `tests` node.
#[derive(Clone, Debug)]
pub struct Tests {
    pub framework: Located<Framework>,
    pub only: Option<Located<GlobMatcher>>,
    pub exclude: Option<Located<GlobMatcher>>,
    /// The arguments, variables, files and time limit that every test gets.
    pub common: Run,
}

impl Tests {
    /// Why the manifest leaves a test out.
    pub fn leaves_out(&self, name: &str) -> Option<&'static str> {
        if self.only.as_ref().is_some_and(|only| !only.value.is_match(name)) {
            Some("`only` leaves it out")
        } else if self.exclude.as_ref().is_some_and(|exclude| exclude.value.is_match(name)) {
            Some("`exclude` leaves it out")
        } else {
            None
        }
    }
}

/// What a run has more, if it is a test. The patterns are looked for in all that it prints.
#[derive(Clone, Default, Debug)]
pub struct TestRules {
    /// Where it starts, among the project's files and those of the build.
    pub folder: Option<FilePath>,
    /// Whether other tests get the files that it writes.
    pub leaves_files: bool,
    /// Whether any exit code will do.
    pub ignores_exit: bool,
    /// If there are any, one has to match.
    pub pass: Vec<Arc<Regex>>,
    pub fail: Vec<Arc<Regex>>,
    pub skip: Vec<Arc<Regex>>,
    pub skip_code: Option<i32>,
    /// Whether it passes by breaking those rules. A crash is a failure all the same.
    pub will_fail: bool,
}
