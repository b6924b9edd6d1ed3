//! The rules of Android's loader, from bionic's `linker/` and its "Android changes for NDK developers".

use object::elf;

use super::system::{self, LAST_UNVERSIONED, Provider, Stubs};

use crate::binary::elf::demangle;
use crate::binary::elf::linkage::{Import, Linkage};
use crate::model::{Abi, Code, Finding, Key, Os, Severity, units};
use crate::platform::shipped::too_old;

pub struct Library {
    /// For messages.
    pub name: String,
    pub file_name: String,
    pub abi: Abi,
    pub linkage: Linkage,
    /// False for an object or an archive.
    pub is_linked: bool,
    pub is_hard_float: bool,
}

/// Something that Android has only from some level on.
pub struct Requirement {
    pub level: u32,
    /// The start of a sentence, like "a.so imports `getrandom`".
    pub cause: String,
    /// The levels up to this one get by without it.
    spares: u32,
    symbol: Option<String>,
    fix: &'static str,
}

impl Requirement {
    pub fn new(level: u32, cause: String, fix: &'static str) -> Self {
        Self { level, cause, spares: 0, symbol: None, fix }
    }

    pub fn unmet(&self, level: u32, group: &str) -> Option<Finding> {
        if level >= self.level || level <= self.spares {
            return None;
        }
        let message =
            format!("{}, which needs {} (API level {})", self.cause, Os::android(self.level).title(), self.level);
        let finding = too_old(message, self.fix);
        Some(match &self.symbol {
            Some(symbol) => finding.symbol(symbol).group(group),
            None => finding,
        })
    }
}

/// A device, and the package that a library is in.
pub struct Context<'a> {
    pub level: u32,
    /// Some rules spare an app that targets a level before them.
    pub target_level: u32,
    pub page_size: u64,
    /// Whether nothing will be added to `neighbours`, as in an app.
    pub is_complete: bool,
    /// The package's libraries for this ABI.
    pub neighbours: &'a [Library],
}

impl Context<'_> {
    fn enforces(&self, level: u32) -> bool {
        self.level.min(self.target_level) >= level
    }
}

fn provides(neighbours: &[Library], needed: &str) -> bool {
    neighbours.iter().any(|other| other.file_name == needed)
}

/// The group of the notes that a library is needed, and is not at hand.
pub fn left_to_app(library: &str) -> String {
    format!("left to the app: {library}")
}

fn refused(message: String, fix: impl Into<String>) -> Finding {
    Finding::error(Code::LoadRefused, message).fix(fix)
}

impl Library {
    fn strong_imports(&self) -> impl Iterator<Item = &Import> {
        self.linkage.imports.iter().filter(|import| !import.is_weak)
    }

    fn public_libraries<'a>(&'a self, neighbours: &'a [Library]) -> impl Iterator<Item = (&'a str, u32)> {
        self.linkage.needed.iter().filter_map(|name| match system::provider(name) {
            Provider::Public(level) if !provides(neighbours, name) => Some((name.as_str(), level)),
            _ => None,
        })
    }

    /// Whether all that it needs is the system's or at hand, so that a symbol can come from nowhere else.
    fn is_closed(&self, neighbours: &[Library]) -> bool {
        let is_known =
            |name: &String| provides(neighbours, name) || matches!(system::provider(name), Provider::Public(_));
        self.linkage.needed.iter().all(is_known)
    }

    /// The highest comes first.
    pub fn requirements(&self, neighbours: &[Library], stubs: &mut Stubs) -> Vec<Requirement> {
        let (name, linkage) = (&self.name, &self.linkage);
        let mut all = Vec::new();
        let mut require = |is_used: bool, level, what: &str, fix| {
            if is_used {
                all.push(Requirement::new(level, format!("{name} {what}"), fix));
            }
        };
        let unpacked = "link it for an earlier level, or with `-Wl,--pack-dyn-relocs=none`";
        require(linkage.has(elf::DT_RELR), 30, "has RELR relocations", unpacked);
        require(linkage.has(elf::DT_ANDROID_RELR), 28, "has RELR relocations with Android's tags", unpacked);
        let is_packed = linkage.has(elf::DT_ANDROID_REL) || linkage.has(elf::DT_ANDROID_RELA);
        require(is_packed, 23, "has packed relocations", unpacked);
        let has_only_gnu_hash = linkage.has(elf::DT_GNU_HASH) && !linkage.has(elf::DT_HASH);
        require(has_only_gnu_hash, 23, "has only a GNU hash table", "link it with `-Wl,--hash-style=both`");
        let has_own_tls = linkage.interpreter.is_some() && linkage.tls_alignment.is_some();
        let emulated = "compile it for an earlier level, or with `-femulated-tls`";
        require(linkage.has_tls_relocation || has_own_tls, 29, "uses ELF's thread-local storage", emulated);
        for (library, level) in self.public_libraries(neighbours) {
            require(level > 0, level, &format!("links with {library}"), "load it with `dlopen` where the level has it");
        }

        let is_closed = self.is_closed(neighbours);
        for import in self.strong_imports() {
            let level = match &import.version {
                Some((library, _)) => {
                    system::level_by_version(import).or_else(|| stubs.first_level(library, &import.name))
                }
                None if is_closed && neighbours.iter().all(|other| !other.linkage.exports.contains(&import.name)) => {
                    self.public_libraries(neighbours).find_map(|(library, _)| stubs.first_level(library, &import.name))
                }
                None => None,
            };
            let Some(level) = level else { continue };
            let fix = "build it for an earlier level, or import that weakly and test for it";
            all.push(Requirement {
                symbol: Some(import.name.clone()),
                spares: if system::predates_its_version(import) { LAST_UNVERSIONED - 1 } else { 0 },
                ..Requirement::new(level, format!("{name} imports `{}`", import.name), fix)
            });
        }
        all.sort_by_key(|requirement| std::cmp::Reverse(requirement.level));
        all
    }

    /// Devices below this level may lack a symbol that nothing here has seen.
    pub fn unsure_below(&self, stubs: &Stubs) -> u32 {
        // Its symbols are found by its sections, which only the older loaders do without.
        if self.linkage.is_dynamic() && !self.linkage.has_sections {
            return LAST_UNVERSIONED + 1;
        }
        if self.strong_imports().next().is_none() {
            return 0;
        }
        let is_bionic = |name: &&str| ["libc.so", "libm.so", "libdl.so", "libstdc++.so"].contains(name);
        let has_others = self.public_libraries(&[]).any(|(name, _)| !is_bionic(&name));
        let has_versions = self.linkage.imports.iter().any(|import| import.version.is_some());
        let by_means =
            stubs.lowest_level().unwrap_or(if has_versions && !has_others { LAST_UNVERSIONED } else { u32::MAX });
        // The linker has held it to the level that it was built for.
        by_means.min(self.linkage.api_level.unwrap_or(LAST_UNVERSIONED))
    }

    /// Whether the loader still writes to its code, where it has text relocations.
    pub fn may_be_patched(&self, context: &Context) -> bool {
        !self.abi.is_64_bit() && !context.enforces(23)
    }

    pub fn refusals(&self, context: &Context) -> Vec<Finding> {
        let (name, linkage) = (&self.name, &self.linkage);
        let mut findings = Vec::new();
        if self.is_hard_float {
            let message = format!("{name} passes floats in VFP registers, but Android passes them in core registers");
            let fix = "compile it with the NDK, or with `-mfloat-abi=softfp`";
            findings.push(Finding::error(Code::AbiViolation, message).fix(fix));
        }
        if !linkage.is_dynamic() {
            return findings;
        }

        let is_program = linkage.interpreter.is_some();
        if !linkage.has_sections && context.level >= 24 {
            let fix = "strip it with `llvm-strip`, which keeps them";
            findings.push(refused(format!("{name} has no section headers"), fix));
        }
        if linkage.has_writable_code && context.enforces(26) {
            let message = format!("{name} has a segment that is both writable and executable");
            findings.push(
                Finding::error(Code::WritableExecutable, message).fix("remove the section with the flags \"awx\""),
            );
        }
        if linkage.uses_initial_exec && !is_program && context.level >= 29 {
            let message = format!("{name} uses the initial-exec model of thread-local storage, which `dlopen` refuses");
            findings.push(refused(message, "compile it with `-fPIC`, and without `-ftls-model=initial-exec`"));
        }
        if is_program && !linkage.is_position_independent && context.level >= 21 {
            findings.push(refused(format!("{name} is not position-independent"), "build it with `-fPIE -pie`"));
        }
        let least_tls_alignment = match self.abi {
            Abi::Arm64 => 64,
            Abi::Armv7 | Abi::Armv5 => 32,
            _ => 0,
        };
        if is_program && context.level >= 29 && linkage.tls_alignment.is_some_and(|own| own < least_tls_alignment) {
            let message =
                format!("the thread-local data of {name} is aligned to less than {least_tls_alignment} bytes");
            findings.push(refused(message, "link it with the NDK's own start-up files"));
        }
        findings.extend(self.check_relro(context.page_size));
        findings.extend(self.check_libraries(context));
        findings.extend(self.check_cpp_symbols(context));
        findings.extend(self.check_versioned_symbols(context));
        findings
    }

    /// The loader makes every page that RELRO touches read-only.
    fn check_relro(&self, page: u64) -> Option<Finding> {
        let relro = self.linkage.relro.as_ref()?;
        let page_end = relro.end.checked_next_multiple_of(page)?;
        let is_caught = self.linkage.writable.iter().any(|own| own.start.max(relro.end) < own.end.min(page_end));
        // A file that is not aligned has its finding already, and the same fix.
        if !is_caught || self.linkage.least_alignment < page {
            return None;
        }
        let message = format!(
            "{} has writable data in the last page of its RELRO, which pages of {} make read-only",
            self.name,
            units::size(page)
        );
        let fix = format!("link it with `-Wl,-z,common-page-size={page}`");
        Some(Finding::error(Code::PageAlignment, message).setting(Key::PageSize).fix(fix))
    }

    fn check_libraries(&self, context: &Context) -> Vec<Finding> {
        let name = &self.name;
        let is_linuxs =
            |library: &&String| system::provider(library) == Provider::Linux && !provides(context.neighbours, library);
        if let Some(library) = self.linkage.needed.iter().find(is_linuxs) {
            let message = format!("{name} was built for Linux: it needs {library}, which Android does not have");
            return vec![refused(message, "build it with Android's NDK").symbol(library)];
        }

        let mut findings = Vec::new();
        for library in &self.linkage.needed {
            let own_name = library.rsplit(['/', '\\']).next().unwrap_or_default();
            let needs = |why: &str, fix: &str| refused(format!("{name} needs {library}, {why}"), fix).symbol(library);
            if own_name != library && !library.starts_with("/system/") && context.enforces(23) {
                findings
                    .push(needs("which is a path", "link that library with `-Wl,-soname`, and then this one again"));
                continue;
            }
            let is_left_to_system = context.is_complete && system::PRIVATE_OR_BROUGHT.contains(&own_name);
            match if is_left_to_system { Provider::Private } else { system::provider(own_name) } {
                Provider::Public(_) => {}
                _ if provides(context.neighbours, own_name) => {}
                // Only apps are kept from them.
                Provider::Private if self.linkage.interpreter.is_some() || context.level < 24 => {}
                Provider::Private => {
                    let finding =
                        needs("which is private to the system", "use the NDK's public libraries, or bring your own");
                    findings.push(if context.enforces(24) {
                        finding
                    } else {
                        Finding { severity: Severity::Warning, ..finding }
                    });
                }
                Provider::Vendor => {
                    let finding = needs(
                        "which only some phones have",
                        "name it in `<uses-native-library>`, load it with `dlopen`, and do without it where that fails",
                    );
                    findings.push(Finding { severity: Severity::Warning, ..finding });
                }
                _ if context.is_complete => {
                    findings.push(needs(
                        "which is neither in the package nor one of Android's own",
                        "add it to the package",
                    ));
                }
                _ => {
                    let message = format!("{name} needs {library}, which the app has to bring");
                    let note = Finding::note(Code::NotEnforced, message).symbol(&self.file_name);
                    findings.push(note.group(left_to_app(library)));
                }
            }
        }
        findings
    }

    /// A symbol with a version names the library that it is to come from.
    fn check_versioned_symbols(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        for import in self.strong_imports() {
            let Some((library, _)) = &import.version else { continue };
            let is_exported = context.neighbours.iter().any(|other| other.linkage.exports.contains(&import.name));
            let is_systems = matches!(system::provider(library), Provider::Public(_));
            if provides(context.neighbours, library) && !is_systems && !is_exported {
                let symbol = demangle(&import.name);
                let message = format!("{} imports `{symbol}`, which the package's {library} does not have", self.name);
                findings.push(
                    refused(message, "ship the version that it was linked with").symbol(symbol).group(&self.name),
                );
            }
        }
        findings
    }

    /// Android's own libraries have a C interface, so in an app, C++ has to come from the package. That fails where
    /// two libraries were built with different versions of libc++_shared.so.
    fn check_cpp_symbols(&self, context: &Context) -> Vec<Finding> {
        if !context.is_complete || !self.is_closed(context.neighbours) {
            return Vec::new();
        }
        let is_in_libstdcpp = |name: &str| ["_Zn", "_Zd", "_ZSt7nothrow"].iter().any(|start| name.starts_with(start));
        let is_missing = |import: &&Import| {
            let is_cpp = import.name.starts_with("_Z") && import.version.is_none() && !is_in_libstdcpp(&import.name);
            is_cpp && context.neighbours.iter().all(|other| !other.linkage.exports.contains(&import.name))
        };
        let finding = |import: &Import| {
            let symbol = demangle(&import.name);
            let message = format!("{} imports `{symbol}`, which no library in the package has", self.name);
            let fix = "ship the newest libc++_shared.so that any library was built with, and the libraries that it was linked with";
            refused(message, fix).symbol(symbol).group(&self.name)
        };
        self.strong_imports().filter(is_missing).map(finding).collect()
    }
}
