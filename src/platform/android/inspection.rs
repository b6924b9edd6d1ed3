//! The checks of `handheld inspect`, as a part of a build. What they refuse is not run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::reader::{self, AndroidFiles};
use super::{app, loader};
use crate::binary::instructions::Traps;
use crate::binary::package::{Format, Package};
use crate::binary::{Inspector, elf::linkage::Linkage};
use crate::engine::{File, FilePath};
use crate::host::ndk;
use crate::model::{Cell, Code, Finding, Limit, Settings};
use crate::platform::shipped::{Audit, Reader};
use crate::platform::{Inspection, Product, native};

#[derive(Serialize)]
struct Checks {
    #[serde(skip)]
    settings: Settings,
    /// These two stand for all that decides the findings.
    described: Vec<String>,
    stubs: Vec<(u32, PathBuf)>,
    /// Cells never share it, as one's `allow` must not depend on another's to get its runs.
    cell: String,
    traps: Option<Traps>,
    /// Whether the code has been inspected as that of any native target, which leaves the loader's rules.
    is_own_build: bool,
}

fn plan(cell: &Cell, product: &Product, is_own_build: bool) -> (Inspection, Vec<File>) {
    let settings = &cell.settings;
    let checks = Checks {
        settings: settings.clone(),
        described: settings.iter().map(|(key, value, _)| format!("{key}={value}")).collect(),
        stubs: settings.abis().iter().flat_map(|&abi| ndk::stub_folders(abi)).collect(),
        cell: cell.name(),
        traps: native::cpu::traps(cell, None).map(|traps| Traps { answers_ifuncs: true, ..traps }),
        is_own_build,
    };
    (Inspection::new("the files for Android", checks).before_runs(), product.files().cloned().collect())
}

pub fn of_shipped(cell: &Cell, product: &Product) -> (Inspection, Vec<File>) {
    let (inspection, files) = plan(cell, product, false);
    (inspection.holding(Limit::Unwind), files)
}

/// For a native target whose `triple` is Android's.
pub fn of_own_build(cell: &Cell, product: &Product) -> (Inspection, Vec<File>) {
    plan(cell, product, true)
}

impl Checks {
    /// Gives the names of the files that it brings.
    fn read(&self, name: &FilePath, bytes: &[u8], audit: &mut Audit) -> Result<Vec<String>> {
        if app::is_package(name, bytes) {
            let mut package = Package::from_zip(name, name.file_name(), bytes.to_vec())?;
            AndroidFiles.package(&mut package, audit)?;
            return Ok(package.entries().iter().map(|entry| entry.path.file_name().into()).collect());
        }
        if Format::of(bytes) != Format::Elf {
            let is_meant_as_code = ["so", "aar", "apk", "aab"].contains(&name.extension());
            ensure!(!is_meant_as_code, "it is neither an ELF file nor a zip");
            return Ok(Vec::new());
        }

        if !self.is_own_build || super::system::is_for_android(&Linkage::of(&object::File::parse(bytes)?)?) {
            reader::check_loose(name, name, bytes, audit)?;
        }
        if let Some(traps) = &self.traps {
            audit.problems.extend(traps.inspect(&[(name, bytes.to_vec())])?);
        }
        Ok(vec![name.file_name().into()])
    }
}

impl Inspector for Checks {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let mut audit = Audit::new(std::slice::from_ref(&self.settings));
        let mut at_hand = BTreeSet::new();
        for (name, bytes) in files {
            let names = self.read(name, bytes, &mut audit).with_context(|| format!("cannot read {name}"));
            match names {
                Ok(names) => at_hand.extend(names.iter().map(|name| loader::left_to_app(name))),
                Err(error) => {
                    let finding = Finding::error(Code::BadInput, format!("{error:#}"));
                    audit.problems.push(finding.fix("build it or download it again"));
                }
            }
        }

        let outcome = audit.outcomes.remove(0);
        let mut findings = outcome.misfit_errors(&outcome.roles.iter().collect(), outcome.checked.is_empty());
        findings.extend(outcome.findings);
        findings.retain(|finding| finding.group.as_ref().is_none_or(|group| !at_hand.contains(group)));
        if self.is_own_build {
            findings.retain(|finding| matches!(finding.code, Code::OsTooOld | Code::LoadRefused));
        } else if outcome.checked.is_empty() && findings.is_empty() && audit.problems.is_empty() {
            let finding = Finding::error(Code::BadInput, "`output` has no library, program or package for Android");
            findings.push(finding.fix("name an .aar, an .apk, .so files or a program"));
        }
        for finding in findings.iter_mut().filter(|finding| finding.code == Code::OsTooOld) {
            finding.message.extend(self.settings.os().map(|os| format!("; the device runs {}", os.title())));
        }
        Ok([audit.problems, findings].concat())
    }
}
