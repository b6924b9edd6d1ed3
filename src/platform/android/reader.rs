//! Holds libraries, programs and packages to the rules of Android's installer and its loader, and runs nothing.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use object::{Architecture, Object, ObjectKind};

use super::installer::{self, Shipment};
use super::loader::{Context, Library, Requirement};
use super::system::{self, Stubs};
use crate::binary::elf::attributes::has_hard_float;
use crate::binary::elf::linkage::Linkage;
use crate::binary::package::{Entry, Format, Package};
use crate::engine::FilePath;
use crate::model::{Abi, Code, Finding, Key, Named, Os, Settings, Severity, listing};
use crate::platform::shipped::{self, Audit, Misfit, Reader, Role, without_os};

pub const FAMILY: &str = "android";
const FIRST_64_BIT_LEVEL: u32 = 21;
/// For 32-bit code that shows no need at all. No NDK since r18 builds for less.
const LOWEST_LEVEL: u32 = 16;

pub struct AndroidFiles;

impl Reader for AndroidFiles {
    fn package(&self, package: &mut Package, audit: &mut Audit) -> Result<()> {
        let Some(shipment) = Shipment::of(package)? else { return Ok(()) };
        let mut by_abi: BTreeMap<Abi, Vec<Entry>> = BTreeMap::new();
        let is_native = |entry: &Entry| entry.holds_code() && entry.path.extension() != "wasm";
        for entry in package.take(|entry| is_native(entry) && shipment.abi_of(entry).is_some()) {
            by_abi.entry(shipment.abi_of(&entry).expect("it was taken for that")).or_default().push(entry);
        }

        let offered: Vec<_> = by_abi.keys().copied().collect();
        let strays = package.take(|entry| shipment.is_stray(entry));
        let chosen = shipment.install(&offered, audit);
        for ((settings, outcome), abi) in audit.each().zip(&chosen) {
            if other_system(&package.name, settings).is_none() {
                let installed = abi.map_or(&[][..], |abi| &by_abi[&abi]);
                outcome.findings.extend(installer::check_strays(package, &strays, installed));
            }
        }

        for (&abi, entries) in &by_abi {
            let takers: Vec<_> = (0..chosen.len()).filter(|&index| chosen[index] == Some(abi)).collect();
            if takers.is_empty() {
                continue;
            }
            let mut libraries = Vec::new();
            for entry in entries {
                let name = package.name_of(&entry.path);
                match package
                    .read(entry)
                    .and_then(|bytes| read_library(&name, &entry.path, &bytes, abi, &takers, audit))
                {
                    Ok(library) => libraries.extend(library),
                    Err(error) => audit.refuse(&name, &error),
                }
            }
            for &index in &takers {
                let findings = shipment.check_layout(package, abi, &by_abi, &libraries, &audit.devices[index]);
                audit.outcomes[index].findings.extend(findings);
            }
            load(&libraries, Some(&shipment), offered.iter().all(|abi| abi.is_64_bit()), &takers, audit);
        }

        if shipment.has_assets() {
            // The app chooses among these itself, or never loads them.
            for entry in
                package.take(|entry| entry.format == Format::Elf && !entry.path.starts_with("BUNDLE-METADATA/"))
            {
                let message = format!(
                    "{} is not among the libraries that get installed, so it was not checked",
                    package.name_of(&entry.path)
                );
                let warning = Finding::warning(Code::NotEnforced, message).symbol(&*entry.path).group(&package.name);
                audit.problems.push(warning.fix("if the app loads it, unpack it and inspect it by itself"));
            }
            package.take_all();
        }
        Ok(())
    }

    fn file(&self, name: &str, path: &FilePath, bytes: &[u8], audit: &mut Audit) -> Option<Result<()>> {
        let file = if Format::of(bytes) == Format::Elf { object::File::parse(bytes).ok()? } else { return None };
        match Linkage::of(&file) {
            Ok(linkage) if system::is_for_android(&linkage) => Some(check_loose(name, path, bytes, audit)),
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        }
    }
}

/// Checks an ELF file that lies in no package.
pub fn check_loose(name: &str, path: &FilePath, bytes: &[u8], audit: &mut Audit) -> Result<()> {
    let abi = abi_of(&object::File::parse(bytes)?).context("it is for a CPU that Android has no ABI for")?;
    let mut takers = Vec::new();
    for (index, (settings, outcome)) in audit.each().enumerate() {
        match choose(name, &[abi], settings) {
            Ok(_) => takers.push(index),
            Err(misfit) => outcome.misfits.push(misfit),
        }
    }
    let library = read_library(name, path, bytes, abi, &takers, audit)?;
    load(library.as_slice(), None, abi.is_64_bit(), &takers, audit);
    Ok(())
}

pub fn abi_of(file: &object::File) -> Option<Abi> {
    match file.architecture() {
        Architecture::Aarch64 => Some(Abi::Arm64),
        Architecture::Arm => Some(Abi::Armv7),
        Architecture::I386 => Some(Abi::X86),
        Architecture::X86_64 => Some(Abi::X86_64),
        Architecture::Riscv64 => Some(Abi::Riscv64),
        _ => None,
    }
}

pub fn level_of(settings: &Settings) -> Option<u32> {
    settings.os()?.api_level()
}

/// Why a device that runs another system takes nothing of Android's.
pub fn other_system(name: &str, settings: &Settings) -> Option<Misfit> {
    let os = settings.os().filter(|os| os.api_level().is_none())?;
    Some(Misfit::foreign(format!("{name} is for Android, but the device runs {}", os.name.title())))
}

/// The first of the device's ABIs that is on offer.
pub fn choose(name: &str, offered: &[Abi], settings: &Settings) -> Result<Abi, Misfit> {
    if let Some(misfit) = other_system(name, settings) {
        return Err(misfit);
    }
    if let Some(&abi) = settings.abis().iter().find(|abi| offered.contains(abi)) {
        return Ok(abi);
    }
    let names = |abis: &[Abi]| listing(abis.iter().map(|abi| abi.name()));
    let device = if settings.abis().is_empty() {
        "has no `arch`".into()
    } else {
        format!("takes only {}", names(settings.abis()))
    };
    let reason = format!("{name} is for {}, but the device {device}", names(offered));
    let (Some(_), Some(wanted)) = (level_of(settings), settings.abis().first()) else {
        return Err(Misfit::foreign(reason));
    };
    let fix = format!("build it for {}, or leave this device out", wanted.name());
    Err(Misfit::refused(Role::of(FAMILY, name), Finding::error(Code::LoadRefused, reason).setting(Key::Abis).fix(fix)))
}

/// What is wrong with a file that lies among the libraries for an ABI, if it cannot be one of them.
fn find_mistake(path: &FilePath, bytes: &[u8], abi: Abi) -> Result<Option<String>> {
    let format = Format::of(bytes);
    if format == Format::MachO {
        return Ok(Some("is a Mach-O file, which only Apple's systems load".into()));
    }
    ensure!(matches!(format, Format::Elf | Format::Archive), "it is neither an ELF file nor an archive");
    let file = shipped::elf::first_file(bytes)?;
    let own_abi = abi_of(&file);
    if own_abi != Some(if abi == Abi::Armv5 { Abi::Armv7 } else { abi }) {
        let own = own_abi.map_or("another CPU", Abi::name);
        return Ok(Some(format!("is for {own}, but it lies among the libraries for {}", abi.name())));
    }
    if path.extension() == "so" && file.kind() == ObjectKind::Relocatable {
        return Ok(Some("is named like a shared library, but it has not been linked".into()));
    }
    Ok(None)
}

/// Makes the checks that need the bytes. Gives nothing for a file that the loader will not get as it is.
fn read_library(
    name: &str,
    path: &FilePath,
    bytes: &[u8],
    abi: Abi,
    takers: &[usize],
    audit: &mut Audit,
) -> Result<Option<Library>> {
    let mistake = find_mistake(path, bytes, abi)?;
    for &index in takers {
        let outcome = &mut audit.outcomes[index];
        outcome.take(name, FAMILY);
        if let Some(mistake) = &mistake {
            let fix = format!("put a shared library for {} in its place", abi.name());
            outcome.findings.push(Finding::error(Code::LoadRefused, format!("{name} {mistake}")).fix(fix));
        }
    }
    if mistake.is_some() {
        return Ok(None);
    }

    shipped::elf::check(name, bytes, takers, audit)?;
    let file = shipped::elf::first_file(bytes)?;
    let (linkage, is_hard_float) = (Linkage::of(&file)?, has_hard_float(bytes));
    let is_linked = file.kind() != ObjectKind::Relocatable;
    Ok(Some(Library { name: name.into(), file_name: path.file_name().into(), abi, linkage, is_linked, is_hard_float }))
}

/// Holds the libraries of one ABI to the loader of each device that takes them.
fn load(libraries: &[Library], shipment: Option<&Shipment>, is_only_64_bit: bool, takers: &[usize], audit: &mut Audit) {
    let (Some(first), Some(_)) = (libraries.first(), takers.first()) else { return };
    let mut stubs = Stubs::find(first.abi);
    for library in libraries {
        let requirements = library.requirements(libraries, &mut stubs);
        let unsure_below = library.unsure_below(&stubs);
        let least_level = shipment.and_then(Shipment::least_level).unwrap_or(0);
        let level = note_need(library, &requirements, is_only_64_bit, audit);
        if level.max(least_level) < unsure_below {
            let system = Os::android(unsure_below).title();
            let doubt = format!("{}, and only an NDK can tell whether its symbols need {system}", built_for(library));
            audit.needs.doubts.push(doubt);
        }

        for &index in takers {
            let (settings, findings) = (&audit.devices[index], &mut audit.outcomes[index].findings);
            let Some(level) = level_of(settings) else {
                findings.push(without_os(&library.name, "Android's loader").symbol(&library.file_name));
                continue;
            };
            let context = Context {
                level,
                target_level: shipment.and_then(Shipment::target_level).unwrap_or(u32::MAX),
                page_size: settings.number(Key::PageSize),
                is_complete: shipment.is_some_and(Shipment::is_complete) && library.linkage.interpreter.is_none(),
                neighbours: libraries,
            };
            if !library.is_linked {
                let message =
                    format!("{} is not linked yet, so most of the loader's rules were not checked", library.name);
                let note = Finding::note(Code::NotEnforced, message).symbol(&library.file_name).group("not linked");
                findings.push(note.fix("inspect the library that it goes into"));
            }
            if library.may_be_patched(&context) {
                let is_its_own = |finding: &&mut Finding| {
                    finding.code == Code::TextRelocation && finding.message.starts_with(&library.name)
                };
                for finding in findings.iter_mut().filter(is_its_own) {
                    finding.severity = Severity::Warning;
                }
            }
            let unmet: Vec<_> = requirements.iter().filter_map(|each| each.unmet(level, &library.name)).collect();
            if unmet.is_empty() && (least_level..unsure_below).contains(&level) {
                findings.push(coarse(library));
            }
            findings.extend(unmet);
            // Under `aot-only`, the checks of any ELF file have found writable code already.
            for refusal in library.refusals(&context) {
                if findings
                    .iter()
                    .all(|known| known.code != Code::WritableExecutable || known.message != refusal.message)
                {
                    findings.push(refusal);
                }
            }
        }
    }
}

fn built_for(library: &Library) -> String {
    match library.linkage.api_level {
        Some(level) => format!("{} was built for {}", library.name, Os::android(level).title()),
        None => format!("{} does not say what it was built for", library.name),
    }
}

fn coarse(library: &Library) -> Finding {
    let message = format!("{}, and not all of its symbols could be checked for this older one", built_for(library));
    let fix = "set ANDROID_NDK_HOME to an NDK that goes back to the device's level, or build it for that level";
    Finding::warning(Code::NotEnforced, message).setting(Key::Os).fix(fix).symbol(&library.file_name).group("coarse")
}

/// Gives the level that it needs.
fn note_need(library: &Library, requirements: &[Requirement], is_only_64_bit: bool, audit: &mut Audit) -> u32 {
    let (level, cause) = match requirements.first() {
        Some(highest) if highest.level >= FIRST_64_BIT_LEVEL || !is_only_64_bit => {
            (highest.level, highest.cause.clone())
        }
        _ if is_only_64_bit => (FIRST_64_BIT_LEVEL, format!("{} is 64-bit code", library.name)),
        _ => (LOWEST_LEVEL, format!("{} shows no need of a later one", library.name)),
    };
    audit.need_os(Os::android(level), &cause);
    if library.abi.is_64_bit() { level.max(FIRST_64_BIT_LEVEL) } else { level }
}
