//! A package as a whole: which of its libraries a device gets, and whether the device installs it at all.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::loader::{Library, Requirement};
use super::reader::{FAMILY, choose, level_of, other_system};
use crate::binary::android::{self, Manifest};
use crate::binary::package::{Entry, Format, Package};
use crate::engine::FilePath;
use crate::model::units::{self, KIB};
use crate::model::{Abi, Code, Finding, Key, Named, Os, Settings, listing};
use crate::platform::shipped::{Audit, Role};

/// From each of these levels on, Android installs no app that targets less than the second.
const LEAST_TARGETS: [(u32, u32); 2] = [(35, 24), (34, 23)];
/// Google Play wants 16 KiB pages supported by an app that targets this level or a later one.
const STORE_WANTS_16_KIB: u32 = 35;
/// The first level that maps libraries straight out of a package.
const MAPS_LIBRARIES: u32 = 23;
const NEWER_PLUGIN: &str = "build it with the Android Gradle plugin 8.5.1 or later";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Apk,
    /// A part of an app, such as the libraries for one ABI.
    Split,
    Bundle,
    Aar,
    Wheel,
    /// A folder or zip with folders that are named after ABIs.
    Loose,
}

pub struct Shipment {
    name: String,
    kind: Kind,
    manifest: Option<Manifest>,
    /// A wheel's name gives its ABI and its lowest level.
    wheel_abi: Option<Abi>,
    wheel_level: Option<u32>,
    /// For a bundle whose libraries will not be compressed.
    bundle_alignment: Option<u64>,
}

fn folder_abi(path: &FilePath) -> Option<Abi> {
    let folders = path.split('/').map(|folder| folder.strip_prefix("android.").unwrap_or(folder));
    folders.filter_map(|folder| Abi::all().find(|abi| abi.name() == folder)).next_back()
}

fn read<T>(package: &mut Package, path: &str, parse: fn(&[u8]) -> Result<T>) -> Result<Option<T>> {
    let Some(entry) = package.find(&FilePath::new(path)) else { return Ok(None) };
    package.read(&entry).and_then(|bytes| parse(&bytes)).with_context(|| path.to_owned()).map(Some)
}

impl Shipment {
    /// Nothing, for a package that is not Android's.
    pub fn of(package: &mut Package) -> Result<Option<Self>> {
        let has = |path| package.find(&FilePath::new(path)).is_some();
        let (ending, tag) = (package.file_name.extension().to_ascii_lowercase(), package.wheel_tag());
        let is_split = ["config.", "split_", "base-"].iter().any(|start| package.file_name.starts_with(start));
        let has_arm_folder = package
            .entries()
            .iter()
            .filter_map(|entry| folder_abi(&entry.path))
            .any(|abi| abi.name().starts_with("arm"));
        let kind = match ending.as_str() {
            "apk" if is_split => Kind::Split,
            "apk" => Kind::Apk,
            "aab" => Kind::Bundle,
            "aar" => Kind::Aar,
            "whl" if tag.first() != Some(&"ios") && tag.first() != Some(&"macosx") => Kind::Wheel,
            _ if has("BundleConfig.pb") => Kind::Bundle,
            _ if has("AndroidManifest.xml") && has("classes.dex") => Kind::Apk,
            _ if has_arm_folder => Kind::Loose,
            _ => return Ok(None),
        };

        let wheel_abi = Abi::all().find(|abi| {
            let linux_name = if *abi == Abi::Arm64 { "aarch64" } else { "armv7l" };
            let tag = tag.join("_");
            tag.ends_with(&abi.name().replace('-', "_"))
                || (tag.ends_with(linux_name) && matches!(abi, Abi::Arm64 | Abi::Armv7))
        });
        let wheel_level = if let ["android", level, ..] = tag[..] { level.parse().ok() } else { None };
        let manifest = match kind {
            Kind::Bundle => read(package, "base/manifest/AndroidManifest.xml", Manifest::read)?,
            Kind::Wheel | Kind::Loose => None,
            _ => read(package, "AndroidManifest.xml", Manifest::read)?,
        };
        let bundle_alignment = read(package, "BundleConfig.pb", android::bundle_alignment)?.flatten();
        Ok(Some(Self { name: package.name.clone(), kind, manifest, wheel_abi, wheel_level, bundle_alignment }))
    }

    /// Whether all else in it is the app's own business, such as its data and a web view's files.
    pub fn has_assets(&self) -> bool {
        matches!(self.kind, Kind::Apk | Kind::Split | Kind::Bundle | Kind::Aar)
    }

    /// The folder of the package that the asset manager reads.
    pub fn assets_folder(&self) -> &'static str {
        if self.kind == Kind::Bundle { "base/assets/" } else { "assets/" }
    }

    /// Whether a library lies below the folder for libraries, but in no place that the installer looks in.
    pub fn is_stray(&self, entry: &Entry) -> bool {
        let folders: Vec<_> = entry.path.split('/').collect();
        let is_below = match self.kind {
            Kind::Apk | Kind::Split => folders.starts_with(&["lib"]),
            Kind::Bundle => folders.get(1) == Some(&"lib"),
            Kind::Aar => folders.starts_with(&["jni"]),
            Kind::Wheel | Kind::Loose => false,
        };
        let is_for_mips = folders.iter().any(|folder| ["mips", "mips64"].contains(folder));
        is_below && !is_for_mips && entry.format == Format::Elf && self.abi_of(entry).is_none()
    }

    /// Whether it holds all that will be installed.
    pub fn is_complete(&self) -> bool {
        matches!(self.kind, Kind::Apk | Kind::Bundle)
    }

    pub fn least_level(&self) -> Option<u32> {
        self.manifest.as_ref().and_then(|manifest| manifest.least_level).or(self.wheel_level)
    }

    /// It is the app's that counts, so a library has none.
    pub fn target_level(&self) -> Option<u32> {
        let manifest = self.manifest.as_ref()?;
        match self.kind {
            Kind::Apk | Kind::Bundle => manifest.target_level.or(manifest.least_level),
            Kind::Split => manifest.target_level,
            Kind::Aar | Kind::Wheel | Kind::Loose => None,
        }
    }

    /// Nothing, for a file that the installer does not choose by its ABI, such as one among an app's assets.
    pub fn abi_of(&self, entry: &Entry) -> Option<Abi> {
        let folders: Vec<_> = entry.path.split('/').collect();
        match (self.kind, &folders[..]) {
            (Kind::Apk | Kind::Split, ["lib", _, _]) | (Kind::Bundle, [_, "lib", _, _]) => folder_abi(&entry.path),
            (Kind::Apk | Kind::Split | Kind::Bundle, _) => None,
            (Kind::Wheel, _) => self.wheel_abi,
            (Kind::Aar, ["assets" | "res", ..]) => None,
            (Kind::Aar | Kind::Loose, _) => folder_abi(&entry.path),
        }
    }

    /// Gives the ABI that each device takes.
    pub fn install(&self, offered: &[Abi], audit: &mut Audit) -> Vec<Option<Abi>> {
        let name = &self.name;
        let least = self.least_level().map(|level| {
            let cause = match self.kind {
                Kind::Wheel => format!("{name} is tagged `android_{level}`"),
                _ => format!("{name} has a `minSdkVersion` of {level}"),
            };
            audit.need_os(Os::android(level), &cause);
            let fix = "lower that if its code allows it, or leave this device out";
            Requirement::new(level, cause, fix)
        });

        let mut chosen = Vec::new();
        for (settings, outcome) in audit.each() {
            let choice = choose(name, offered, settings);
            chosen.push(choice.as_ref().ok().copied());
            match choice {
                Ok(_) => drop(outcome.roles.insert(Role::of(FAMILY, name))),
                // Without native code, any Android takes it.
                Err(_) if offered.is_empty() && other_system(name, settings).is_none() => {}

                Err(misfit) => {
                    outcome.misfits.push(misfit);
                    continue;
                }
            }

            let Some(level) = level_of(settings) else { continue };
            if offered.is_empty() && self.manifest.is_some() {
                outcome.take(name, FAMILY);
            }
            outcome.findings.extend(least.as_ref().and_then(|least| least.unmet(level, name)));
            outcome.findings.extend(self.check_target(level));
        }
        chosen
    }

    fn check_target(&self, level: u32) -> Option<Finding> {
        let target = self.target_level()?;
        let &(first, least) = LEAST_TARGETS.iter().find(|&&(first, least)| level >= first && target < least)?;
        let system = Os::android(first).title();
        let message = format!("{} targets API level {target}, and from {system} on the least is {least}", self.name);
        Some(Finding::error(Code::LoadRefused, message).setting(Key::Os).fix("raise its `targetSdkVersion`"))
    }

    /// How the libraries of the ABI that a device takes lie in the package.
    pub fn check_layout(
        &self,
        package: &Package,
        abi: Abi,
        by_abi: &BTreeMap<Abi, Vec<Entry>>,
        libraries: &[Library],
        settings: &Settings,
    ) -> Vec<Finding> {
        let (name, page) = (&self.name, settings.number(Key::PageSize));
        let mut findings = Vec::new();
        if matches!(self.kind, Kind::Apk | Kind::Split)
            && level_of(settings).is_none_or(|level| level >= MAPS_LIBRARIES)
        {
            let libraries = by_abi[&abi].iter().filter(|entry| entry.path.extension() == "so");
            findings.extend(libraries.filter_map(|entry| self.check_mapping(package, entry, page)));
        }
        if let Some(alignment) = self.bundle_alignment.filter(|&alignment| alignment < page) {
            let [alignment, page] = [alignment, page].map(units::size);
            let message = format!("{name} has the store align its libraries to {alignment}, but pages are {page}");
            findings.push(Finding::error(Code::PageAlignment, message).setting(Key::PageSize).fix(NEWER_PLUGIN));
        }

        let is_wanted_at_16_kib =
            abi.is_64_bit() && self.target_level().is_some_and(|level| level >= STORE_WANTS_16_KIB);
        if is_wanted_at_16_kib && page < 16 * KIB {
            if self.bundle_alignment.is_some_and(|alignment| alignment < 16 * KIB) {
                let message =
                    format!("{name} does not have its libraries aligned to 16KiB, which Google Play asks for");
                findings.push(Finding::warning(Code::StoreRejected, message).fix(NEWER_PLUGIN));
            }
            for library in libraries.iter().filter(|library| library.linkage.least_alignment < 16 * KIB) {
                let message = format!("{} is not aligned to 16KiB, which Google Play asks for", library.name);
                let finding = Finding::warning(Code::StoreRejected, message).symbol(&library.file_name).group(name);
                findings.push(finding.fix("link it with `-Wl,-z,max-page-size=16384`"));
            }
        }
        if self.is_complete()
            && self.manifest.as_ref().is_none_or(|manifest| manifest.extracts_libraries != Some(false))
        {
            let is_left_in =
                |library: &&Library| !library.file_name.starts_with("lib") || !library.file_name.ends_with(".so");
            for library in libraries.iter().filter(is_left_in) {
                let message = format!("{} is not named `lib*.so`, so the installer may leave it out", library.name);
                let finding =
                    Finding::warning(Code::LoadRefused, message).symbol(&library.file_name).group("not extracted");
                findings.push(finding.fix("rename it, and link again what needs it"));
            }
        }
        findings.extend(self.check_other_abis(abi, by_abi, settings));
        findings
    }

    fn check_mapping(&self, package: &Package, entry: &Entry, page: u64) -> Option<Finding> {
        let name = package.name_of(&entry.path);
        let extracts = self.manifest.as_ref().map(|manifest| manifest.extracts_libraries.unwrap_or(true));
        match entry.stored_at {
            Some(start) if extracts != Some(true) && !start.is_multiple_of(page) => {
                let message = format!("{name} does not start on a page of {} in its package", units::size(page));
                let fix = format!("run `zipalign -P {} 4` on it", page / KIB);
                Some(Finding::error(Code::PageAlignment, message).setting(Key::PageSize).fix(fix))
            }
            None if extracts == Some(false) && package.is_zip() => {
                let message = format!("{name} is compressed, but the manifest has `extractNativeLibs=\"false\"`");
                Some(Finding::error(Code::LoadRefused, message).fix("store it uncompressed and run `zipalign`"))
            }
            _ => None,
        }
    }

    /// An app gets the libraries of one ABI, and never those of a second beside them.
    fn check_other_abis(&self, abi: Abi, by_abi: &BTreeMap<Abi, Vec<Entry>>, settings: &Settings) -> Option<Finding> {
        let names = |abi: &Abi| by_abi.get(abi).into_iter().flatten().map(|entry| entry.path.file_name());
        let others = settings.abis().iter().filter(|other| **other != abi).flat_map(names);
        let mut missing: Vec<_> =
            others.filter(|name| name.ends_with(".so") && names(&abi).all(|own| own != *name)).collect();
        missing.sort_unstable();
        missing.dedup();
        if missing.is_empty() || self.kind == Kind::Loose {
            return None;
        }
        let message = format!(
            "the device takes only the {} libraries of {}, and so does not get {}",
            abi.name(),
            self.name,
            listing(missing)
        );
        let fix = format!("add them for {}, or leave that ABI out with `abiFilters`", abi.name());
        Some(Finding::warning(Code::LoadRefused, message).setting(Key::Abis).fix(fix))
    }
}

/// An error for each library that a device goes without, because it lies in the wrong place.
pub fn check_strays(package: &Package, strays: &[Entry], installed: &[Entry]) -> Vec<Finding> {
    let is_missed = |stray: &&Entry| installed.iter().all(|entry| entry.path.file_name() != stray.path.file_name());
    let error = |stray: &Entry| {
        let message =
            format!("{} does not lie right in an ABI's folder, so it is never installed", package.name_of(&stray.path));
        let finding = Finding::error(Code::LoadRefused, message).symbol(&*stray.path).group(&package.name);
        finding.fix("move it into a folder such as `arm64-v8a`")
    };
    strays.iter().filter(is_missed).map(error).collect()
}
