//! The programs that runs call a C# library from.

use crate::engine::{File, FilePath};
use crate::model::{Cell, Findings, Run, mistake};

#[derive(Clone)]
pub struct Driver {
    /// That of its assembly.
    pub name: String,
    paths: Vec<FilePath>,
}

fn paths_of(run: &Run) -> Vec<FilePath> {
    run.driver.iter().chain(&run.driver_files).cloned().collect()
}

impl Driver {
    /// Each of a cell's drivers once.
    pub fn all(cell: &Cell) -> Result<Vec<Self>, Findings> {
        let mut drivers: Vec<Self> = Vec::new();
        for run in &cell.recipe.runs {
            let paths = paths_of(run);
            if let Some(path) = paths.iter().find(|path| path.extension() != "cs") {
                return Err(
                    mistake(format!("`{path}` cannot be a part of this driver"), "name C# sources").at(&run.place)
                );
            }
            if !paths.is_empty() && !drivers.iter().any(|driver| driver.serves(run)) {
                drivers.push(Self { name: format!("Handheld.Driver{}", drivers.len() + 1), paths });
            }
        }
        Ok(drivers)
    }

    pub fn serves(&self, run: &Run) -> bool {
        self.paths == paths_of(run)
    }

    pub fn sources(&self) -> Vec<File> {
        self.paths.iter().map(File::source).collect()
    }

    pub fn title(&self) -> String {
        format!("the driver {}", self.paths[0])
    }
}
