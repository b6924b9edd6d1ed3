//! The folder in which one action finds its inputs and leaves its outputs.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::File;

pub struct Scratch {
    outer: TempDir,
    work: PathBuf,
}

impl Scratch {
    pub fn new(parent: &Path, inputs: &[File]) -> io::Result<Self> {
        let outer = TempDir::new_in(parent)?;
        // Deep enough that an input such as `../common/x.h` stays inside.
        let depth = inputs.iter().map(|input| input.name.levels_up()).max().unwrap_or(0);
        let work = outer.path().join("_/".repeat(depth) + "_");
        std::fs::create_dir_all(&work)?;
        Ok(Self { outer, work })
    }

    pub fn path(&self) -> &Path {
        &self.work
    }

    /// A folder for the command's temporary files, which go when the scratch folder does.
    pub fn temporary(&self) -> &Path {
        self.outer.path()
    }
}
