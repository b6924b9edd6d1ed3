//! Finds the instructions that a device's CPU lacks.

mod guarded;
mod survey;
#[cfg(test)]
mod tests;
pub mod text;
mod traps;

use anyhow::Result;
use serde::Serialize;

pub use survey::{Sighting, Survey};
pub use traps::{CAPPED_REGISTERS, Traps};

use super::arm::features::ID_REGISTERS;
use super::{Inspector, archive};
use crate::engine::FilePath;
use crate::model::{self, Arch, Code, Finding, Gap, Key, Settings, Severity, all_cpu_features, listing, units};

/// Tables among the code are seldom more than this share of it, in percent.
const MOST_UNDECODED: u64 = 10;

#[derive(Serialize)]
pub struct Lacking {
    features: Vec<&'static str>,
}

impl Lacking {
    /// Nothing, for x86_64, and for a CPU that lacks nothing.
    pub fn on(settings: &Settings) -> Option<Self> {
        if settings.arch()? == Arch::X86_64 {
            return None;
        }
        let mut features: Vec<_> = all_cpu_features().difference(&settings.cpu_features()).copied().collect();
        if !settings.answers_id_registers() {
            features.push(ID_REGISTERS);
        }
        if features.is_empty() { None } else { Some(Self { features }) }
    }

    /// All findings of one feature and `whole`, such as an archive, are one group.
    pub fn findings(&self, whole: &str, name: &str, survey: &Survey) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&feature, sightings) in &survey.features {
            // SME has a mode of its own in which most of SVE works.
            let is_streaming =
                feature.starts_with("sve") && survey.features.contains_key("sme") && !self.features.contains(&"sme");
            if self.features.contains(&feature) && !is_streaming {
                let group = format!("{feature} {whole}");
                let is_declared = survey.declared.contains(&feature);
                findings.extend(sightings.iter().map(|each| finding(name, each, feature, is_declared).group(&group)));
            }
        }

        let percent = 100 * survey.undecoded / (survey.decoded + survey.undecoded).max(1);
        if percent >= MOST_UNDECODED && survey.undecoded >= units::KIB {
            let mut message = format!("{percent}% of the code in {name} could not be decoded, and so was not checked");
            let declared: Vec<_> = self.features.iter().filter(|feature| survey.declared.contains(feature)).collect();
            if !declared.is_empty() {
                message += &format!("; its attributes say that it was compiled for {}", listing(declared));
            }
            let fix = "inspect it before it is stripped; tables among the code count here too, and do no harm";
            findings.push(Finding::warning(Code::NotEnforced, message).setting(Key::Cpu).fix(fix));
        }
        findings
    }

    fn check(&self, name: &str, bytes: &[u8]) -> Result<Vec<Finding>> {
        if bytes.starts_with(archive::BITCODE) {
            let message =
                "with `-flto`, code is made at link time, so its instructions were not checked before the run";
            return Ok(vec![Finding::not_enforced(Gap::BlindSpot, message).fix("inspect the linked file")]);
        }
        Ok(self.findings("", name, &Survey::of(&object::File::parse(bytes)?)?))
    }
}

fn finding(file: &str, sighting: &Sighting, feature: &str, is_declared: bool) -> Finding {
    let start = sighting.in_file(file);
    let mut finding = if feature == ID_REGISTERS {
        let message = format!("{start}, which this kernel does not answer");
        let fix = "read it only if `getauxval(AT_HWCAP)` has `HWCAP_CPUID`; on iOS, ask `sysctlbyname`";
        Finding::warning(Code::IllegalInstruction, message).setting(Key::Os).fix(fix)
    } else {
        let message = format!("{start}, which needs `{feature}`, and this CPU lacks that");
        let key = [Key::Neon, Key::D32].into_iter().find(|key| key.property() == Some(feature)).unwrap_or(Key::Cpu);
        let fix = if is_declared {
            "its attributes say that it was compiled for that; compile it for this CPU, or allow it if a test guards it"
        } else {
            "build other code for this device; if a test guards it at run time, allow it"
        };
        Finding::warning(Code::IllegalInstruction, message).setting(key).fix(fix)
    };
    // A run would show the others, but qemu 7.2 always has d16 to d31.
    if feature == "d32" {
        finding.severity = Severity::Error;
    }
    Finding { symbol: sighting.function.clone(), ..finding }
}

impl Inspector for Lacking {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        super::each_with_linked(files, |name, bytes| {
            if !archive::is_archive(bytes) {
                return self.check(name, bytes);
            }
            let mut findings = Vec::new();
            for member in archive::members(name, bytes)? {
                if member.is_elf() {
                    findings.extend(self.check(&member.name, member.bytes)?);
                } else if member.bytes.starts_with(archive::BITCODE) {
                    model::extend_unique(&mut findings, self.check(&member.name, member.bytes)?);
                }
                findings.extend(member.unknown());
            }
            Ok(findings)
        })
    }
}
