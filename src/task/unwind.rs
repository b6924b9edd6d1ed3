//! `unwind check` and `unwind annotate`, on files that were built elsewhere.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::files::{insist_on_reading, read, refusal};

use crate::binary::package::Format;
use crate::binary::unwind::{Annotated, Audit, Tables};
use crate::binary::{archive, macho};
use crate::model::{Finding, Findings};

fn read_native(path: &Path) -> Result<Vec<u8>> {
    let bytes = read(path)?;
    let is_native = matches!(Format::of(&bytes), Format::Elf | Format::MachO | Format::Archive);
    ensure!(is_native, "it is neither an ELF or Mach-O file nor an archive");
    Ok(bytes)
}

/// The findings, and each file with its coverage.
pub fn check(paths: &[PathBuf], tables: Tables) -> (Vec<Finding>, Vec<(String, Audit)>) {
    let (mut findings, mut coverage) = (Vec::new(), Vec::new());
    for path in paths {
        let name = path.display().to_string();
        match read_native(path).and_then(|bytes| tables.audit(&name, &bytes)) {
            Ok(mut audit) => {
                findings.extend(audit.findings.drain(..).map(insist_on_reading));
                coverage.push((name, audit));
            }
            Err(error) => findings.push(refusal(name, &error)),
        }
    }
    (findings, coverage)
}

/// The output is written even where some functions cannot be proved, as the others are.
pub fn annotate(path: &Path, output: Option<&Path>, tables: Tables) -> Result<Annotated, Findings> {
    let name = path.display().to_string();
    let work = |bytes: Vec<u8>| {
        ensure!(!macho::is_fat(&bytes), "it is a fat file; take its slice for arm64 out with `lipo -thin arm64`");
        let has_apples = archive::is_archive(&bytes)
            && archive::members(&name, &bytes)?.iter().any(|each| macho::is_thin(each.bytes));
        let is_apples = has_apples || macho::is_thin(&bytes);
        ensure!(
            !is_apples || output.is_none(),
            "Mach-O files are not rewritten; use `--print`, and put the directives into the source"
        );
        tables.annotate(&name, &bytes)
    };
    let annotated = read_native(path).and_then(work).map_err(|error| refusal(&name, &error))?;
    if let Some(output) = output {
        crate::engine::replace_whole(output, |file| Ok(file.write_all(&annotated.bytes)?))
            .map_err(|error| refusal(output.display(), &error))?;
    }
    Ok(annotated)
}
