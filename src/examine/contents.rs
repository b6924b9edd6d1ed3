//! The static checks of a build, on files of any kind that hold code.

use std::io::{Cursor, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectKind};
use zip::{CompressionMethod, ZipArchive};

use super::{LARGEST_FILE, refusal};
use crate::checks::{self, StaticCheck, Subject};
use crate::engine::FilePath;
use crate::inspect::{archive, elf};
use crate::model::{Arch, Code, Finding, Key, Named, Settings, listing, units};

const LARGEST_UNPACKED: u64 = 8 * units::GIB;

/// Android's names for the folders of each architecture's libraries.
const ABIS: [(&str, Option<Arch>); 6] = [
    ("armeabi-v7a", Some(Arch::Armv7)),
    ("arm64-v8a", Some(Arch::Arm64)),
    ("x86_64", Some(Arch::X86_64)),
    ("armeabi", None),
    ("x86", None),
    ("riscv64", None),
];

/// The findings, and the names of all that was looked at.
pub fn inspect(paths: &[PathBuf], settings: &Settings) -> (Vec<Finding>, Vec<String>) {
    let mut examination =
        Examination { settings, checks: checks::on(settings, None), findings: Vec::new(), names: Vec::new() };
    for path in paths {
        let (name, known) = (path.display().to_string(), examination.names.len());
        let done = super::read(path).and_then(|bytes| {
            if bytes.starts_with(b"PK") { examination.package(&name, bytes) } else { examination.file(&name, bytes) }
        });
        if done.is_ok() && examination.names.len() == known {
            examination
                .findings
                .push(Finding::warning(Code::NotEnforced, format!("{name} holds no code that can be inspected")));
        }
        examination.findings.extend(done.err().map(|error| refusal(name, &error)));
    }
    let place = |finding: Finding| {
        let key = finding.setting.as_deref().and_then(|name| Key::parse(name).ok());
        finding.at(key.and_then(|key| settings.place(key)))
    };
    (examination.findings.into_iter().map(place).collect(), examination.names)
}

struct Examination<'a> {
    settings: &'a Settings,
    checks: Vec<StaticCheck>,
    findings: Vec<Finding>,
    names: Vec<String>,
}

impl Examination<'_> {
    fn apply(&mut self, subjects: &[Subject], name: &str, bytes: Vec<u8>) -> Result<()> {
        let files = [(&FilePath::new(name), bytes)];
        for check in self.checks.iter().filter(|check| subjects.contains(&check.subject)) {
            self.findings.extend(check.inspection.inspector.inspect(&files)?);
        }
        Ok(())
    }

    fn file(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        if archive::is_archive(&bytes) {
            let members = archive::members(name, &bytes)?;
            let objects: Vec<_> = members.iter().filter(|member| member.bytes.starts_with(b"\x7fELF")).collect();
            ensure!(!objects.is_empty(), "it holds no ELF objects; for wasm, inspect the linked module");
            objects.iter().try_for_each(|member| self.native(&member.name, member.bytes.to_vec()))?;
        } else if bytes.starts_with(b"\x7fELF") {
            self.native(name, bytes)?;
        } else if !bytes.starts_with(b"\0asm") {
            bail!("it is of no kind that is known: not ELF, wasm, an archive, an .apk or an .aar");
        } else {
            self.apply(&[Subject::Module], name, bytes)?;
        }
        self.names.push(name.into());
        Ok(())
    }

    fn native(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let file = object::File::parse(&*bytes)?;
        let arch = self.settings.arch().context("it is native code, and the device has no `arch`")?;
        elf::require_arch(name, &file, arch)?;
        let is_linked = file.kind() != ObjectKind::Relocatable;
        self.apply(if is_linked { &[Subject::Code, Subject::Linked] } else { &[Subject::Code] }, name, bytes)
    }

    fn package(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let (mut package, arch) = (ZipArchive::new(Cursor::new(bytes))?, self.settings.arch());
        ensure!(package.len() <= archive::MOST_MEMBERS, "it has over {} members", archive::MOST_MEMBERS);
        let mut unpacked: u64 = 0;
        for index in 0..package.len() {
            let entry = package.by_index_raw(index)?;
            let is_code = [".so", ".a", ".wasm"].iter().any(|ending| entry.name_raw().ends_with(ending.as_bytes()));
            unpacked = unpacked.saturating_add(if is_code { entry.size() } else { 0 });
        }
        ensure!(unpacked <= LARGEST_UNPACKED, "its libraries unpack to over {}", units::size(LARGEST_UNPACKED));
        let (mut other_abis, mut has_own, page) = (Vec::new(), false, self.settings.number(Key::PageSize));
        for index in 0..package.len() {
            let entry = package.by_index(index)?;
            let inner = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let abi = ABIS.iter().find(|(abi, _)| {
                inner.split('/').any(|folder| folder == *abi || folder.strip_prefix("android.") == Some(abi))
            });
            match (inner.rsplit('.').next(), abi) {
                (Some("so" | "a"), Some((abi, theirs))) if *theirs != arch || arch.is_none() => {
                    other_abis.push(*abi);
                    continue;
                }
                (Some("so" | "a"), _) => has_own = true,
                (Some("wasm"), _) => {}
                _ => continue,
            }
            let inner = format!("{name}({inner})");
            // Android maps a library that is not compressed straight out of the package.
            let is_mapped =
                name.ends_with(".apk") && inner.ends_with(".so)") && entry.compression() == CompressionMethod::Stored;
            if is_mapped && entry.data_start().is_some_and(|start| !start.is_multiple_of(page)) {
                let message = format!("{inner} does not start on a page of {} in its package", units::size(page));
                let fix = format!("run `zipalign -P {} 4` on it", page / units::KIB);
                self.findings.push(Finding::error(Code::PageAlignment, message).setting(Key::PageSize).fix(fix));
            }
            let (mut contents, size) = (Vec::new(), entry.size());
            let done = (|| {
                ensure!(size <= LARGEST_FILE, "it is larger than {}", units::size(LARGEST_FILE));
                entry.take(size).read_to_end(&mut contents)?;
                self.file(&inner, contents)
            })();
            self.findings.extend(done.err().map(|error| refusal(inner, &error)));
        }
        other_abis.sort();
        other_abis.dedup();
        let device = arch.map_or("has no `arch`".into(), |arch| format!("is {}", arch.name()));
        ensure!(
            has_own || other_abis.is_empty(),
            "its libraries are for {}, but the device {device}",
            listing(other_abis)
        );
        Ok(())
    }
}
