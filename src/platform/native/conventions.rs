//! Where a Linux build's code departs from the ABI of the device's own system.

use anyhow::Result;
use object::{Object, ObjectKind, ObjectSymbol};
use serde::Serialize;

use super::System;
use crate::binary::instructions::Survey;
use crate::binary::{self, Inspector, archive, elf, unwind};
use crate::engine::FilePath;
use crate::model::{Arch, Cell, Code, Finding, Gap, Key, Limit, OsName, Settings, Severity, regex};

/// libgcc's arithmetic on numbers of 16 bytes.
const LONG_DOUBLE: &str = r"^__(\w+tf[23]|trunctf\w+|fix(uns)?tf\w+|float\w+tf)$";
const VARIADIC: &str = r"^(__isoc\d+_)?([fsd]|sn|as)?(printf|scanf)$|^(open|openat|fcntl|ioctl|syscall|syslog)$";

#[derive(Serialize)]
pub struct Conventions {
    /// That of the finding for code which keeps a value in x18.
    x18: Option<Severity>,
    is_apples_arm64: bool,
    /// Why it is hard-float, where the device is not.
    float_obstacle: Option<String>,
    /// Every crate keeps that ABI, and nothing that its author writes changes it.
    is_crate: bool,
}

pub fn reserves_x18(settings: &Settings) -> bool {
    settings.arch() == Some(Arch::Arm64) && settings.os().is_some_and(|os| os.name != OsName::FirefoxOs)
}

fn is_rusts_helper(name: &str) -> bool {
    name.contains("compiler_builtins-") || regex(r"\([0-9a-f]{16}-\w+\.o\)$").is_match(name)
}

impl Conventions {
    pub fn of(cell: &Cell) -> Option<Self> {
        let settings = &cell.settings;
        let is_apples = settings.os().is_some_and(|os| os.name.is_apples());
        // Nothing says that another build has passed our flags on, and rustc cannot be told to leave x18 alone.
        let had_our_flags = cell.toolchain.compiles() || cell.toolchain.plugin.is_some();
        let x18 = if !reserves_x18(settings) || cell.recipe.package.is_some() {
            None
        } else if is_apples && had_our_flags && reserves_x18(&cell.maker().settings) {
            Some(Severity::Error)
        } else {
            Some(Severity::Warning)
        };
        let is_apples_arm64 = is_apples && settings.arch() == Some(Arch::Arm64) && System::of(cell).is_emulated();
        if x18.is_none() && !is_apples_arm64 && cell.abi_obstacle.is_none() {
            return None;
        }
        Some(Self {
            x18,
            is_apples_arm64,
            float_obstacle: cell.abi_obstacle.clone(),
            is_crate: cell.recipe.package.is_some(),
        })
    }

    fn check_x18(&self, name: &str, file: &object::File) -> Result<Vec<Finding>> {
        let Some(severity) = self.x18 else { return Ok(Vec::new()) };
        // The C library of a static program was compiled for Linux.
        if elf::is_static_program(file) {
            return Ok(Vec::new());
        }

        let mut findings = Vec::new();
        for sighting in Survey::of(file)?.x18 {
            let is_linked = file.kind() != ObjectKind::Relocatable;
            // So were the parts of libgcc, which a stripped file does not tell from the rest.
            let severity = match &sighting.function {
                Some(function) if is_linked && regex("^(__|_Unwind|uw_)").is_match(function) => continue,
                None if is_linked => Severity::Warning,
                _ => severity,
            };
            let message = format!("{}, but the device's system reserves x18", sighting.in_file(name));
            let finding = Finding::error(Code::AbiViolation, message).setting(Key::Os).group("x18");
            let fix = "use another register; code that others compile needs `-ffixed-x18`";
            findings.push(Finding { severity, symbol: sighting.function, ..finding.fix(fix) });
        }
        Ok(findings)
    }

    fn check_apples(&self, name: &str, file: &object::File) -> Vec<Finding> {
        let mut findings = Vec::new();
        let warning = |message: String| Finding::warning(Code::NotEnforced, message).setting(Key::Os);
        let find = |pattern: &str| {
            let pattern = regex(pattern);
            file.symbols().filter_map(|symbol| symbol.name().ok()).find(|name| pattern.is_match(name))
        };
        // Rust brings these helpers to every library, whether it uses them or not.
        if self.is_apples_arm64 && !is_rusts_helper(name) && find(LONG_DOUBLE).is_some() {
            let message = format!("{name} computes in `long double`, which has 16 bytes here, but 8 on the device");
            findings.push(warning(message).symbol(name).group("long double").fix("see that it gets by with `double`"));
        }
        if self.is_apples_arm64
            && unwind::is_assembly(&FilePath::new(name))
            && let Some(function) = find(VARIADIC)
        {
            let message = format!("{name} calls `{function}`, whose further arguments the device takes on the stack");
            findings.push(warning(message).symbol(function).fix("make that call from C"));
        }
        findings
    }

    fn check(&self, name: &str, bytes: &[u8]) -> Result<Vec<Finding>> {
        if !bytes.starts_with(elf::MAGIC) {
            // The check of instructions says what could not be read.
            return Ok(Vec::new());
        }
        let file = object::File::parse(bytes)?;
        Ok([self.check_x18(name, &file)?, self.check_apples(name, &file)].concat())
    }
}

impl Inspector for Conventions {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let mut findings = binary::each_with_linked(files, |name, bytes| {
            if !archive::is_archive(bytes) {
                return self.check(name, bytes);
            }
            let mut findings = Vec::new();
            for member in archive::members(name, bytes)? {
                findings.extend(self.check(&member.name, member.bytes)?);
            }
            Ok(findings)
        })?;
        if let Some(obstacle) = &self.float_obstacle {
            let message = format!("it keeps Linux's hard-float ABI, which is not the device's, because {obstacle}");
            let fix = "test any assembly that takes or returns floats in a target of its own";
            let gap = if self.is_crate { Gap::NeverHeld(Limit::Os) } else { Gap::Escaped(Limit::Os) };
            findings.push(Finding::not_enforced(gap, message).setting(Key::Os).fix(fix));
        }
        Ok(findings)
    }
}
