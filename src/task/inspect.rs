//! `inspect` and `oldest`: files that were built elsewhere, each read once and held to several devices.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use globset::{Glob, GlobMatcher};

use super::files::{insist_on_reading, read};
use crate::binary::package::{Entry, Format, Package};
use crate::engine::FilePath;
use crate::model::{
    CellReport, Code, Device, Finding, Findings, Kind, Named, Setting, Settings, Status, fold_groups, mistake,
};
use crate::platform::READERS;
use crate::platform::shipped::{Audit, Coverage, Needs, Outcome};

/// Packages that are looked into where they lie in a folder or a zip.
const NESTED: [&str; 7] = ["apk", "aab", "aar", "ipa", "nupkg", "whl", "zip"];
/// Such as an `.aar` in a zip in a folder.
const DEEPEST: usize = 2;

/// An `--allow CODE[:SYMBOL]`.
#[derive(Clone)]
pub struct Allow {
    code: Code,
    symbol: Option<GlobMatcher>,
}

impl Allow {
    pub fn parse(text: &str) -> Result<Self, Findings> {
        let (code, symbol) = text.split_once(':').map_or((text, None), |(code, symbol)| (code, Some(symbol)));
        let code = Code::parse(code)?;
        if !code.can_be_allowed() {
            return Err(mistake(format!("`{}` cannot be allowed", code.name()), "mend what it reports"));
        }
        let symbol =
            symbol.map(Glob::new).transpose().map_err(|error| mistake(error.to_string(), "use `*` and `?`"))?;
        Ok(Self { code, symbol: symbol.map(|glob| glob.compile_matcher()) })
    }

    /// Apple's tools show a C name with an underscore before it, so that spelling counts too.
    fn matches(&self, finding: &Finding) -> bool {
        let is_match = |glob: &GlobMatcher| {
            finding.symbol.as_ref().is_some_and(|symbol| glob.is_match(symbol) || glob.is_match(format!("_{symbol}")))
        };
        self.code == finding.code && self.symbol.as_ref().is_none_or(is_match)
    }
}

/// What one device makes of all the files.
pub struct Verdict {
    pub device: String,
    pub settings: Settings,
    /// `Built` if it takes them, and `Skipped` if none is for its system. Nothing that is only inspected has passed.
    pub status: Status,
    /// The first error, or why it was skipped.
    pub reason: Option<String>,
}

#[derive(Default)]
pub struct Inspected {
    /// Each once. If there are several devices, it has those that it is about.
    pub findings: Vec<Finding>,
    /// All that was held to any device.
    pub names: Vec<String>,
    /// For each path and device.
    pub cells: Vec<CellReport>,
    /// The findings that belong to no cell.
    pub problems: Vec<Finding>,
    pub verdicts: Vec<Verdict>,
    pub needs: Needs,
    pub coverage: Vec<Coverage>,
}

/// A device, and whether the user asked for it by name.
pub type Chosen<'a> = (&'a Device, Settings, bool);

pub fn inspect(paths: &[PathBuf], devices: &[Chosen], allows: &[Allow]) -> Inspected {
    let settings: Vec<_> = devices.iter().map(|(_, settings, _)| settings.clone()).collect();
    let audits: Vec<_> = paths.iter().map(|path| (path.display().to_string(), audit(path, &settings))).collect();

    let problems = audits.iter().flat_map(|(_, audit)| audit.problems.iter().cloned()).map(insist_on_reading);
    let mut inspected = Inspected { problems: fold_groups(problems), ..Inspected::default() };
    for (index, (device, settings, is_named)) in devices.iter().enumerate() {
        let outcomes = || audits.iter().map(|(_, audit)| &audit.outcomes[index]);
        let filled: BTreeSet<_> = outcomes().flat_map(|outcome| &outcome.roles).collect();
        let start = inspected.cells.len();
        for (name, audit) in &audits {
            let outcome = &audit.outcomes[index];
            let is_foreign = |outcome: &Outcome| {
                outcome.checked.is_empty() && outcome.misfits.iter().all(|misfit| misfit.refusal.is_none())
            };
            let is_for_nobody = audit.outcomes.iter().all(is_foreign);
            let mut findings = outcome.findings.clone();
            findings.extend(outcome.misfit_errors(&filled, is_for_nobody || (*is_named && filled.is_empty())));

            let status = if outcome.checked.is_empty() { Status::Skipped } else { Status::Built };
            let mut cell = CellReport::new(name, &device.name, Kind::Library, status);
            if status == Status::Skipped {
                cell.reason = outcome.misfits.first().map(|misfit| misfit.reason.clone());
            }
            cell.add(fold_groups(findings.into_iter().map(|finding| review(finding, settings, allows))));
            inspected.cells.push(cell);
        }

        inspected.verdicts.push(verdict(device, settings, &inspected.cells[start..], &inspected.problems));
    }

    let mut seen = BTreeSet::new();
    for (_, audit) in audits {
        let names = audit.outcomes.into_iter().flat_map(|outcome| outcome.checked);
        inspected.names.extend(names.filter(|name| seen.insert(name.clone())));

        inspected.needs.merge(audit.needs);
        inspected.coverage.extend(audit.coverage);
    }
    inspected.findings = [inspected.problems.clone(), merge(&inspected.cells, &inspected.verdicts)].concat();
    inspected
}

fn audit<'a>(path: &Path, devices: &'a [Settings]) -> Audit<'a> {
    let name = path.display().to_string();
    let mut audit = Audit::new(devices);
    let result = if path.is_dir() {
        Package::from_folder(&name, path).and_then(|package| read_package(package, 0, &mut audit))
    } else {
        read(path).and_then(|bytes| read_file(&name, &FilePath::new(&name), bytes, 0, &mut audit))
    };

    let is_blank = |outcome: &Outcome| outcome.checked.is_empty() && outcome.misfits.is_empty();
    if let Err(error) = result {
        audit.refuse(&name, &error);
    } else if audit.problems.is_empty() && audit.outcomes.iter().any(is_blank) {
        let message = format!("{name} holds no code that can be inspected");
        audit.problems.push(if path.is_dir() {
            Finding::error(Code::BadInput, message)
        } else {
            Finding::warning(Code::NotEnforced, message)
        });
    }
    audit
}

fn read_file(name: &str, path: &FilePath, bytes: Vec<u8>, depth: usize, audit: &mut Audit) -> Result<()> {
    if Format::of(&bytes) == Format::Zip {
        return read_package(Package::from_zip(name, path.file_name(), bytes)?, depth, audit);
    }

    if Package::is_tarball(path) {
        return read_package(Package::from_tarball(name, path.file_name(), &bytes)?, depth, audit);
    }

    match READERS.iter().find_map(|reader| reader.file(name, path, &bytes, audit)) {
        Some(result) => result,
        None => bail!(
            "it is of no kind that is known: not ELF, Mach-O, wasm, a .NET assembly, a script, a page, an archive or a zip"
        ),
    }
}

fn read_package(mut package: Package, depth: usize, audit: &mut Audit) -> Result<()> {
    for reader in READERS {
        reader.package(&mut package, audit)?;
    }

    let is_nested =
        |entry: &Entry| entry.format == Format::Zip && NESTED.contains(&&*entry.path.extension().to_lowercase());
    for entry in package.take(|entry| entry.holds_code() || is_nested(entry)) {
        let name = package.name_of(&entry.path);
        let result = match package.read(&entry) {
            Ok(_) if entry.format == Format::Zip && !is_nested(&entry) => {
                Err(anyhow::anyhow!("it is a zip, and no library"))
            }
            Ok(_) if entry.format == Format::Zip && depth == DEEPEST => {
                Err(anyhow::anyhow!("it lies too deep among other packages; inspect it by itself"))
            }
            Ok(bytes) => read_file(&name, &entry.path, bytes, depth + 1, audit),
            Err(error) => Err(error),
        };
        if let Err(error) = result {
            audit.refuse(&name, &error);
        }
    }
    Ok(())
}

fn review(finding: Finding, settings: &Settings, allows: &[Allow]) -> Finding {
    let mut finding = insist_on_reading(finding);
    if allows.iter().any(|allow| allow.matches(&finding)) {
        finding.allow(None);
    }
    let key = finding.setting.and_then(Setting::key);
    finding.at(key.and_then(|key| settings.place(key)))
}

fn verdict(device: &Device, settings: &Settings, cells: &[CellReport], problems: &[Finding]) -> Verdict {
    let errors =
        problems.iter().chain(cells.iter().flat_map(|cell| &cell.findings)).filter(|finding| finding.is_error());
    // Code that is never loaded does no harm, so the loader's word comes first.
    let error = errors.min_by_key(|finding| finding.code == Code::IllegalInstruction);
    let (status, reason) = match error {
        Some(error) => (Status::Failed, Some(error.headline().into())),
        None if cells.iter().any(|cell| cell.status == Status::Built) => (Status::Built, None),
        None => (Status::Skipped, cells.iter().find_map(|cell| cell.reason.clone())),
    };
    Verdict { device: device.name.clone(), settings: settings.clone(), status, reason }
}

/// Makes one finding of those that say the same on several devices.
fn merge(cells: &[CellReport], verdicts: &[Verdict]) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    let mut indices = HashMap::new();
    for cell in cells {
        for finding in &cell.findings {
            let index = *indices.entry((finding.code, finding.severity, &finding.message)).or_insert(merged.len());
            if index == merged.len() {
                merged.push(finding.clone());
            }
            if merged[index].devices.last() != Some(&cell.device) {
                merged[index].devices.push(cell.device.clone());
            }
        }
    }

    for finding in &mut merged {
        let own = verdicts.iter().filter(|verdict| finding.devices.contains(&verdict.device));
        let newest = own.filter_map(|verdict| verdict.settings.os()).max();
        if let Some(os) = newest
            && finding.code == Code::OsTooOld
        {
            let devices = if finding.devices.len() == 1 { "the device runs" } else { "the devices run at most" };
            finding.message += &format!("; {devices} {}", os.title());
        }
        if verdicts.len() == 1 {
            finding.devices.clear();
        }
    }
    merged
}
