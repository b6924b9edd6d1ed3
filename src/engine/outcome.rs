//! What came of running an action.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Digest, FilePath};

/// A file's contents, by reference.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
    pub executable: bool,
}

impl Blob {
    pub(super) fn of_bytes(bytes: &[u8]) -> Self {
        Self { digest: Digest::of_bytes(bytes), size: bytes.len() as u64, executable: false }
    }

    pub(super) fn mode(&self) -> u32 {
        if self.executable { 0o777 } else { 0o666 }
    }
}

#[derive(Clone, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    TimedOut,
    /// It could not be started, or its results could not be collected.
    Error(String),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(f, "exited with {code}"),
            Self::Signal(number) => match signal_hook::low_level::signal_name(*number) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {number}"),
            },
            Self::TimedOut => f.write_str("was stopped at its time limit"),
            Self::Error(cause) => write!(f, "failed: {cause}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    /// The middle of stdout or stderr was dropped, for its length.
    pub truncated: bool,
    pub report: Option<Vec<u8>>,
    /// One for each of the action's outputs, or none if it failed without writing them all.
    pub outputs: Vec<Blob>,
    /// The names of the last of those, in order, if it has gathered any.
    pub gathered: Vec<FilePath>,
    pub duration: Duration,
}

impl Outcome {
    pub fn new(ending: Ending) -> Self {
        Self {
            ending,
            stdout: String::new(),
            stderr: String::new(),
            truncated: false,
            report: None,
            outputs: Vec::new(),
            gathered: Vec::new(),
            duration: Duration::ZERO,
        }
    }

    /// That of all that it printed and reported, and about that of the list of its files.
    pub(super) fn length(&self) -> usize {
        self.stdout.len() + self.stderr.len() + self.report.as_ref().map_or(0, Vec::len) + 64 * self.gathered.len()
    }

    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exit(0)
    }
}
