//! Files that were built elsewhere. A `Reader` reads each once, and holds it to any number of devices.

pub mod elf;
mod role;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

pub use self::role::{Misfit, Role};

use crate::binary::arm::features::ID_REGISTERS;
use crate::binary::instructions::{Lacking, Survey};
use crate::binary::package::Package;
use crate::engine::FilePath;
use crate::model::{Code, Finding, Gap, Key, Os, Settings, Version};

pub trait Reader: Sync {
    /// Takes the parts of a package that have to be judged together. What is left comes to `file`.
    fn package(&self, _package: &mut Package, _audit: &mut Audit) -> Result<()> {
        Ok(())
    }

    /// Gives nothing, if the file is not of its kind. `name` is for messages.
    fn file(&self, name: &str, path: &FilePath, bytes: &[u8], audit: &mut Audit) -> Option<Result<()>>;
}

/// What one device makes of a file or package.
#[derive(Clone, Default)]
pub struct Outcome {
    /// The names of all that was held to it.
    pub checked: Vec<String>,
    /// What those are, and the packages that they came in.
    pub roles: BTreeSet<Role>,
    pub misfits: Vec<Misfit>,
    pub findings: Vec<Finding>,
}

impl Outcome {
    /// A file for another CPU is no fault where the device gets one for its own. One for another system is none at all,
    /// unless the command then makes no sense.
    pub fn misfit_errors(&self, filled: &BTreeSet<&Role>, is_senseless: bool) -> Vec<Finding> {
        let refusals = self.misfits.iter().filter_map(|misfit| misfit.refusal.as_ref());
        let mut seen = BTreeSet::new();
        let unfilled = refusals.filter(|(role, _)| !role.is_among(filled) && seen.insert(role));
        let mut errors: Vec<_> = unfilled.map(|(_, error)| Finding::clone(error)).collect();
        if let Some(misfit) = self.misfits.first()
            && is_senseless
            && errors.is_empty()
            && misfit.refusal.is_none()
        {
            errors.push(Finding::error(Code::BadInput, &misfit.reason));
        }
        errors
    }

    pub fn take(&mut self, name: &str, family: &'static str) {
        self.checked.push(name.into());
        self.roles.insert(Role::of(family, name));
    }
}

/// The oldest version of a system or browser that will do.
#[derive(Clone)]
pub struct Need {
    /// Nothing, if none will.
    pub version: Option<Version>,
    pub cause: String,
}

#[derive(Default)]
pub struct Needs {
    /// By `android`, `ios`, `watchos`, `safari` and `chrome`.
    pub systems: BTreeMap<&'static str, Need>,
    /// Each feature with the first place where it was seen.
    pub cpu: BTreeMap<&'static str, String>,
    /// What these may understate.
    pub doubts: Vec<String>,
}

impl Needs {
    pub fn add(&mut self, system: &'static str, need: Need) {
        let is_higher =
            |known: &Need| known.version.is_some() && need.version.is_none_or(|own| Some(own) > known.version);
        if self.systems.get(system).is_none_or(is_higher) {
            self.systems.insert(system, need);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (system, need) in other.systems {
            self.add(system, need);
        }
        for (feature, place) in other.cpu {
            self.cpu.entry(feature).or_insert(place);
        }
        self.doubts.extend(other.doubts);
    }
}

/// How much of a file's ARM code could be decoded, in bytes.
pub struct Coverage {
    pub name: String,
    pub decoded: u64,
    pub undecoded: u64,
}

/// All that is found out about one file, folder or package.
pub struct Audit<'a> {
    pub devices: &'a [Settings],
    /// For each device.
    pub outcomes: Vec<Outcome>,
    /// Parts that could not be read, whatever the device.
    pub problems: Vec<Finding>,
    pub needs: Needs,
    pub coverage: Vec<Coverage>,
}

impl<'a> Audit<'a> {
    pub fn new(devices: &'a [Settings]) -> Self {
        let outcomes = vec![Outcome::default(); devices.len()];
        Self { devices, outcomes, problems: Vec::new(), needs: Needs::default(), coverage: Vec::new() }
    }

    pub fn each(&mut self) -> impl Iterator<Item = (&'a Settings, &mut Outcome)> {
        self.devices.iter().zip(&mut self.outcomes)
    }

    pub fn refuse(&mut self, name: &str, error: &anyhow::Error) {
        self.problems.push(Finding::error(Code::BadInput, format!("cannot use {name}: {error:#}")));
    }

    pub fn need_os(&mut self, os: Os, cause: &str) {
        self.needs.add(os.name.into(), Need { version: Some(os.version), cause: cause.into() });
    }

    /// Holds code to the CPUs of the devices with these indices. It is `whole` itself, or a member of that archive.
    pub fn check_instructions(&mut self, whole: &str, name: &str, survey: &Survey, takers: &[usize]) {
        if takers.is_empty() || survey.decoded + survey.undecoded == 0 {
            return;
        }
        for &index in takers {
            if let Some(lacking) = Lacking::on(&self.devices[index]) {
                self.outcomes[index].findings.extend(lacking.findings(whole, name, survey));
            }
        }
        for (&feature, sightings) in survey.features.iter().filter(|(feature, _)| **feature != ID_REGISTERS) {
            self.needs.cpu.entry(feature).or_insert_with(|| sightings[0].in_file(name));
        }

        if self.coverage.last().is_none_or(|last| last.name != whole) {
            self.coverage.push(Coverage { name: whole.into(), decoded: 0, undecoded: 0 });
        }
        if let Some(coverage) = self.coverage.last_mut() {
            coverage.decoded += survey.decoded;
            coverage.undecoded += survey.undecoded;
        }
    }
}

/// Whoever shows it adds what the device runs, so that several devices can share it.
pub fn too_old(message: String, fix: impl Into<String>) -> Finding {
    Finding::error(Code::OsTooOld, message).setting(Key::Os).fix(fix)
}

pub fn without_os(name: &str, system: &str) -> Finding {
    let message = format!("{name} was not held to the rules of {system}, as the device has no `os`");
    Finding::warning(Code::NotEnforced, message).setting(Key::Os).fix("give the device its `os`").group("no os")
}

pub fn bitcode(whole: &str, member: &str) -> Finding {
    let message = format!("{member} is bitcode, which becomes code at link time, so it was not checked");
    Finding::warning(Code::NotEnforced, message).fix("inspect the linked file").symbol(member).group(whole)
}

pub fn unknown_member(member: &str, format: &str) -> Finding {
    let finding = Finding::not_enforced(Gap::Unread, format!("{member} is no {format} object, so it was not checked"));
    finding.fix("build it for this device; if it holds no code, take it out with `ar d`")
}
