//! Unpacks what one device gets of a target's files into the folder that the layer reads.
//!
//! That has `lib/` with the libraries and all loose files, `assets/`, `classes/` with jars, `include/` with Prefab's
//! headers, and the file `contents`, which start.c describes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectKind};
use serde::{Deserialize, Serialize};

use super::installer::Shipment;
use super::{reader, system};
use crate::binary::elf::{self, linkage::Linkage};
use crate::binary::instructions::Traps;
use crate::binary::package::{Entry, Format, Package};
use crate::engine::{Action, Arg, Command, File, FilePath, Gather, Graph, Tool};
use crate::model::{Abi, Arch, Cell, Named, regex};
use crate::platform::Product;

pub const FOLDER: &str = "_app";
const CONTENTS: &str = "contents";
const SHIPPED: &str = "_shipped";
/// An NDK's, which a build adds to an app by itself.
const CXX_RUNTIME: &str = "libc++_shared.so";

#[derive(Serialize, Deserialize)]
pub struct Installation {
    /// The name of the target's first file.
    main: FilePath,
    arch: Arch,
    /// The device's, in its order.
    abis: Vec<String>,
    /// The features whose instructions become traps.
    lacking: Vec<String>,
    /// Whether the files come from a `triple`, which may build for another system after all.
    may_be_foreign: bool,
}

impl Installation {
    pub fn of(cell: &Cell, product: &Product, traps: Option<&Traps>) -> Self {
        Self {
            main: product.main.name.clone(),
            arch: cell.settings.arch().expect("the device has an arch"),
            abis: cell.settings.abis().iter().map(|abi| abi.name().into()).collect(),
            lacking: traps.iter().flat_map(|traps| &traps.lacking).map(|&feature| feature.into()).collect(),
            may_be_foreign: cell.platform.name != super::SPEC.name,
        }
    }

    /// `handheld` is this very program. Returns the file `contents`, and the folder.
    pub fn plan(&self, product: &Product, cxx_runtime: Option<&File>, handheld: &Tool, graph: &mut Graph) -> [File; 2] {
        let place = |file: &File| file.named(&FilePath::new(SHIPPED).join(&file.name.inside()));
        let inputs = product.files().map(place).chain(cxx_runtime.map(|file| file.named(CXX_RUNTIME))).collect();
        let request = serde_json::to_string(self).expect("it is plain data");
        let command = Command::new(handheld).args(["internal", "android", &request]).arg(Arg::in_scratch(""));
        let contents = format!("{FOLDER}/{CONTENTS}");
        let action = Action::new(format!("unpack {}", self.main), inputs, &[&contents], command.into());
        let (mut named, folder) = Gather::matching(FilePath::new(FOLDER), vec!["**".into()]).add(action, graph);
        [named.remove(0), folder.named(FOLDER)]
    }

    /// The first of the device's ABIs that is on offer.
    fn choose(&self, offered: &[Abi]) -> Option<Abi> {
        self.abis.iter().find_map(|name| offered.iter().copied().find(|abi| abi.name() == name))
    }

    fn is_own(&self, abi: Abi) -> bool {
        Abi::default_for(self.arch).contains(&abi)
    }
}

/// Takes a file under its name in the app's folder.
type Put<'a> = &'a mut dyn FnMut(&FilePath, Vec<u8>) -> Result<()>;

pub struct App<'a> {
    installation: &'a Installation,
    put: Put<'a>,
    taken: BTreeSet<FilePath>,
    program: Option<String>,
    libraries: Vec<String>,
    /// Each library that the device takes in another ABI than its first.
    in_other_abi: Vec<(String, Abi)>,
    foreign: Option<String>,
    is_complete: bool,
}

impl<'a> App<'a> {
    pub fn new(installation: &'a Installation, put: Put<'a>) -> Self {
        Self {
            installation,
            put,
            taken: BTreeSet::new(),
            program: None,
            libraries: Vec::new(),
            in_other_abi: Vec::new(),
            foreign: None,
            is_complete: false,
        }
    }

    /// Of two files with one name, the first stays. Says whether this one did.
    fn put(&mut self, folder: &str, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let name = FilePath::new(name);
        ensure!(name.is_below() && !name.contains('\n'), "it has a file called {name:?}, which no app can have");
        let path = FilePath::new(folder).join(&name);
        let is_new = self.taken.insert(path.clone());
        if is_new {
            (self.put)(&path, bytes)?;
        }
        Ok(is_new)
    }

    pub fn add(&mut self, name: &FilePath, bytes: Vec<u8>) -> Result<()> {
        if name.extension() == "jar" {
            self.put("classes", &name.replace('/', "_"), bytes.clone())?;
            if !is_package(name, &bytes) {
                return Ok(());
            }
        }
        if let Some(asset) = name.strip_prefix("assets/") {
            return self.put("assets", asset, bytes).map(drop);
        }
        if is_package(name, &bytes) {
            return self.add_package(Package::from_zip(name, name.file_name(), bytes)?);
        }
        if Format::of(&bytes) != Format::Elf {
            return self.put("lib", name, bytes).map(drop);
        }
        let abi = reader::abi_of(&object::File::parse(&*bytes)?).and_then(|abi| self.installation.choose(&[abi]));
        abi.map_or(Ok(()), |abi| self.add_code(name.file_name(), abi, bytes))
    }

    fn add_code(&mut self, name: &str, abi: Abi, bytes: Vec<u8>) -> Result<()> {
        if !self.installation.is_own(abi) {
            self.in_other_abi.push((name.into(), abi));
            return Ok(());
        }
        let file = object::File::parse(&*bytes)?;
        if file.kind() == ObjectKind::Relocatable {
            return Ok(());
        }
        let linkage = Linkage::of(&file)?;
        let is_program = linkage.interpreter.is_some() || elf::is_static_program(&file);
        if self.installation.may_be_foreign && linkage.interpreter.is_some() && !system::is_for_android(&linkage) {
            self.foreign = Some(name.into());
        }

        if !self.put("lib", name, bytes)? {
            return Ok(());
        }
        if !is_program {
            self.libraries.push(name.into());
        } else if name == self.installation.main.file_name() {
            self.program = Some(name.into());
        }
        Ok(())
    }

    fn add_package(&mut self, mut package: Package) -> Result<()> {
        let Some(shipment) = Shipment::of(&mut package)? else { return Ok(()) };
        self.is_complete |= shipment.is_complete();
        let entries = package.entries().to_vec();
        let abi_of = |entry: &Entry| if entry.format == Format::Elf { shipment.abi_of(entry) } else { None };
        let chosen = self.installation.choose(&Vec::from_iter(entries.iter().filter_map(abi_of)));

        for entry in &entries {
            let path = &entry.path;
            if let Some(asset) = path.strip_prefix(shipment.assets_folder()) {
                self.put("assets", asset, package.read(entry)?)?;
            } else if let Some(abi) = abi_of(entry).filter(|&abi| Some(abi) == chosen) {
                self.add_code(path.file_name(), abi, package.read(entry)?).with_context(|| path.to_string())?;
            } else if regex(r"^(classes|libs/[^/]+)\.jar$").is_match(path) {
                self.put("classes", &format!("{}_{}", package.file_name, path.file_name()), package.read(entry)?)?;
            } else if let Some(folder) = regex("^prefab/modules/[^/]+/include/").find(path) {
                self.put("include", &path[folder.end()..], package.read(entry)?)?;
            }
        }
        Ok(())
    }

    /// Why the layer cannot run it.
    fn obstacle(&self) -> Option<String> {
        let is_missed = |(name, _): &&(String, Abi)| !self.taken.contains(&FilePath::new("lib").join(name));
        if let Some((name, abi)) = self.in_other_abi.iter().find(is_missed) {
            return Some(format!(
                "the device would run {name} as {} code, which runs here only on a device whose own `arch` that is",
                abi.name()
            ));
        }
        if let Some(name) = &self.foreign {
            return Some(format!("its `triple` has not made {name} for Android, and the device has no `runner`"));
        }
        if self.program.is_none() && self.libraries.is_empty() {
            return Some("it has no native code for the device".into());
        }
        None
    }

    fn contents(&self) -> String {
        let mut lines: Vec<_> = self.libraries.iter().map(|name| format!("library {name}\n")).collect();
        lines.extend(self.program.iter().map(|name| format!("program {name}\n")));
        lines.extend(self.obstacle().map(|why| format!("unfit {why}\n")));
        lines.concat()
    }
}

/// Any other zip is the program's own data.
pub fn is_package(name: &FilePath, bytes: &[u8]) -> bool {
    let ending = name.extension().to_ascii_lowercase();
    if ending == "jar" {
        // Android's build takes these libraries into the app.
        let is_library = |entry: &str| regex(r"^lib/[^/]+/[^/]+\.so$").is_match(entry);
        return Package::from_zip(name, name.file_name(), bytes.to_vec())
            .is_ok_and(|jar| jar.entries().iter().any(|entry| is_library(&entry.path)));
    }
    Format::of(bytes) == Format::Zip && ["aar", "apk", "aab", "whl"].contains(&&*ending)
}

/// Carries the action of `Installation::plan` out.
pub fn install(request: &str, scratch: &Path) -> Result<()> {
    let installation: Installation = serde_json::from_str(request)?;
    let lacking = installation.lacking.iter().map(|feature| &*feature.clone().leak()).collect();
    let traps = Traps { lacking, answers_ifuncs: true };
    let mut write = |path: &FilePath, mut bytes: Vec<u8>| {
        if path.starts_with("lib/") && !traps.lacking.is_empty() {
            bytes = traps.set(&bytes)?;
        }
        let path = scratch.join(FOLDER).join(path);
        fs::create_dir_all(path.parent().expect("it lies in the app's folder"))?;
        Ok(fs::write(path, bytes)?)
    };

    let mut app = App::new(&installation, &mut write);
    let top = scratch.join(SHIPPED);
    for entry in walkdir::WalkDir::new(&top).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = FilePath::new(&entry.path().strip_prefix(&top)?.to_string_lossy());
            app.add(&name, fs::read(entry.path())?).with_context(|| format!("cannot read {name}"))?;
        }
    }
    if !app.is_complete && scratch.join(CXX_RUNTIME).exists() {
        app.put("lib", CXX_RUNTIME, fs::read(scratch.join(CXX_RUNTIME))?)?;
    }
    let contents = app.contents();
    write(&FilePath::new(CONTENTS), contents.into())
}
