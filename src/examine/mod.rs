//! Checks and annotates files that were built elsewhere, reads their logs, and steps through a target's assembly.

mod contents;
mod log;
mod stepping;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use contents::inspect;
pub use log::diagnose;
pub use stepping::verify;

use crate::inspect::archive;
use crate::model::{Code, Finding, units};
use crate::unwind::{Annotated, Audit, Tables};

const LARGEST_FILE: u64 = 2 * units::GIB;

fn read(path: &Path) -> Result<Vec<u8>> {
    let found = std::fs::metadata(path)?;
    ensure!(found.is_file(), "it is not a file");
    ensure!(found.len() <= LARGEST_FILE, "it is larger than {}", units::size(LARGEST_FILE));
    Ok(std::fs::read(path)?)
}

fn refusal(name: impl std::fmt::Display, error: &anyhow::Error) -> Finding {
    Finding::error(Code::BadInput, format!("cannot use {name}: {error:#}"))
}

fn read_native(path: &Path) -> Result<Vec<u8>> {
    let bytes = read(path)?;
    ensure!(bytes.starts_with(b"\x7fELF") || archive::is_archive(&bytes), "it is neither an ELF file nor an archive");
    Ok(bytes)
}

/// The findings, and each file with its coverage.
pub fn check(paths: &[PathBuf], tables: Tables) -> (Vec<Finding>, Vec<(String, Audit)>) {
    let (mut findings, mut coverage) = (Vec::new(), Vec::new());
    for path in paths {
        let name = path.display().to_string();
        match read_native(path).and_then(|bytes| tables.audit(&name, &bytes)) {
            Ok(mut audit) => {
                findings.append(&mut audit.findings);
                coverage.push((name, audit));
            }
            Err(error) => findings.push(refusal(name, &error)),
        }
    }
    (findings, coverage)
}

/// The output is written even where some functions cannot be proved, as the others are.
pub fn annotate(path: &Path, output: Option<&Path>, tables: Tables) -> Result<Annotated, Vec<Finding>> {
    let name = path.display().to_string();
    let annotated = read_native(path)
        .and_then(|bytes| tables.annotate(&name, &bytes))
        .map_err(|error| vec![refusal(&name, &error)])?;
    if let Some(output) = output {
        crate::engine::replace_whole(output, |file| Ok(file.write_all(&annotated.bytes)?))
            .map_err(|error| vec![refusal(output.display(), &error)])?;
    }
    Ok(annotated)
}
