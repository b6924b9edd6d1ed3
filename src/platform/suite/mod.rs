//! A project's own tests, as its build or its programs list them. Each becomes a run.

mod frameworks;
mod patterns;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use frameworks::{Question, Reply, first_question};
pub use patterns::from_cmake;

use crate::engine::{ActionId, Artifact, File, FilePath};

/// The file in which a build lists its tests. It is that action's report too.
pub const LISTING: &str = "tests.json";

/// What a build has made for the tests, where they have programs of their own.
#[derive(Clone)]
pub struct Suite {
    /// It gathers the programs.
    pub action: ActionId,
    pub listing: File,
    /// What the tests find around them.
    pub files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    format: u32,
    pub programs: Vec<TestProgram>,
    pub tests: Vec<Test>,
    /// Those that the build has made and left empty.
    pub folders: Vec<FilePath>,
}

/// The program first, and then what it needs beside it: each by the name that it must have, and by the one that it was
/// gathered under.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TestProgram(pub Vec<(FilePath, FilePath)>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    /// An index into `Listing::programs`.
    pub program: usize,
    /// Whether it stands for all the tests in its program, which has to be asked for them.
    pub is_group: bool,
    pub obstacle: Option<Obstacle>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    /// These are as in `TestRules`.
    pub folder: Option<FilePath>,
    pub ignores_exit: bool,
    pub pass: Vec<String>,
    pub fail: Vec<String>,
    pub skip: Vec<String>,
    pub skip_code: Option<i32>,
    pub will_fail: bool,
    /// The tests that it cannot run without, and those that it follows if they run. It gets the files that both leave.
    pub needs: Vec<String>,
    pub follows: Vec<String>,
    /// Tests with the same lock run one at a time.
    pub lock: Option<String>,
}

/// Why a test is not run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Obstacle {
    pub reason: String,
    /// Whether a cell can pass all the same.
    pub is_excused: bool,
}

impl Obstacle {
    pub fn excusing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_excused: true }
    }

    pub fn counting(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_excused: false }
    }
}

impl Default for Listing {
    fn default() -> Self {
        Self { format: 1, programs: Vec::new(), tests: Vec::new(), folders: Vec::new() }
    }
}

impl Listing {
    /// Returns its index. Many tests share a program.
    pub fn add_program(&mut self, program: TestProgram) -> usize {
        self.programs.iter().position(|known| *known == program).unwrap_or_else(|| {
            self.programs.push(program);
            self.programs.len() - 1
        })
    }

    /// A remote cache may have given it, so nothing is taken on trust.
    pub fn read(report: &[u8]) -> Option<Self> {
        let listing: Self = serde_json::from_slice(report).ok()?;
        let is_sound =
            |TestProgram(files): &TestProgram| !files.is_empty() && files.iter().all(|(name, _)| name.is_below());
        let has_program = |test: &Test| test.obstacle.is_some() || test.program < listing.programs.len();
        let mut folders = listing.folders.iter().chain(listing.tests.iter().flat_map(|test| &test.folder));
        let is_whole = listing.programs.iter().all(is_sound) && listing.tests.iter().all(has_program);
        if is_whole && folders.all(|folder| !folder.is_absolute()) { Some(listing) } else { None }
    }
}

impl Suite {
    pub fn files_of(&self, TestProgram(files): &TestProgram) -> Vec<File> {
        let file = |(name, gathered): &(FilePath, FilePath)| File {
            name: name.clone(),
            artifact: Artifact::Member(self.action, gathered.clone()),
        };
        files.iter().map(file).collect()
    }
}
