//! Every assembly that a target refers to, at any depth. Under full AOT, loading an image loads them all, used or not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Assemblies, Assembly, CORE_LIBRARY};
use crate::binary::dotnet::{self, Identity, Types};
use crate::engine::{Artifact, File, FilePath};
use crate::model::{Code, Finding, Findings, Place, extend_unique};

/// An assembly that is called for by name.
pub struct Wanted {
    pub name: String,
    /// The file that refers to it. There is none where the manifest does.
    pub by: Option<File>,
    pub place: Place,
    types: Types,
}

#[derive(Default)]
pub struct Closure {
    pub assemblies: Assemblies,
    pub missing: Vec<Wanted>,
    /// By the name of a finished assembly: the types and members that it uses, and that the class library lacks.
    pub lacking: BTreeMap<FilePath, BTreeSet<String>>,
}

pub struct Search<'a> {
    root: &'a Path,
    /// The folders of Mono's class library, if that is the one to use.
    class_library: Vec<FilePath>,
    closure: Closure,
    wanted: VecDeque<Wanted>,
}

pub fn is_assembly(name: &FilePath) -> bool {
    matches!(name.extension(), "exe" | "dll")
}

/// An assembly's name goes into a command line that Mono hands to a shell.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
}

pub fn check_name(name: &str) -> Result<()> {
    ensure!(is_plain(name), "its name, `{name}`, holds more than letters, digits, `.`, `_` and `-`");
    Ok(())
}

pub fn unusable(name: &str, error: &anyhow::Error, place: &Place) -> Findings {
    Finding::error(Code::BadInput, format!("cannot use {name}: {error:#}"))
        .fix("refer to a managed .dll")
        .at(place)
        .into()
}

/// An assembly and all that it refers to, in order.
pub fn reachable<'a>(name: &'a str, all: &'a Assemblies) -> BTreeSet<&'a str> {
    let mut seen = BTreeSet::new();
    let mut pending = vec![name, CORE_LIBRARY];
    while let Some(name) = pending.pop() {
        let Some(assembly) = all.get(name) else { continue };
        if seen.insert(name) {
            pending.extend(assembly.refers_to.iter().map(String::as_str));
        }
    }
    seen
}

/// Adds those that `all` lacks. A facade refers to what any of its users needs.
pub fn merge(all: &mut Assemblies, more: &Assemblies) {
    for (name, assembly) in more {
        let known = all.entry(name.clone()).or_insert_with(|| assembly.clone());
        if !known.is_own {
            extend_unique(&mut known.refers_to, assembly.refers_to.iter().cloned());
        }
    }
}

impl<'a> Search<'a> {
    /// Paths start from `root`. `framework` is the folder of Mono's class library.
    pub fn new(root: &'a Path, framework: Option<&FilePath>) -> Self {
        let class_library = framework.into_iter().flat_map(|folder| [folder.clone(), folder.join("Facades")]).collect();
        Self { root, class_library, closure: Closure::default(), wanted: VecDeque::new() }
    }

    pub fn in_class_library(&self, name: &str) -> Option<FilePath> {
        self.class_library.iter().find_map(|folder| self.file_in(folder, name))
    }

    fn file_in(&self, folder: &FilePath, name: &str) -> Option<FilePath> {
        let path = folder.join(&format!("{name}.dll"));
        if is_plain(name) && self.root.join(&path).is_file() { Some(path) } else { None }
    }

    pub fn want(&mut self, name: &str, place: &Place) {
        self.wanted.push_back(Wanted { name: name.into(), by: None, place: place.clone(), types: Types::new() });
    }

    /// Takes assemblies whose own references are among them.
    pub fn know(&mut self, assemblies: &Assemblies) {
        merge(&mut self.closure.assemblies, assemblies);
    }

    pub fn add_file(&mut self, path: &FilePath, place: &Place) -> Result<(), Findings> {
        let is_own = !self.class_library.iter().any(|folder| path.is_inside(folder));
        let read = || {
            let bytes = std::fs::read(self.root.join(path))?;
            let identity = if is_own { dotnet::read_imports(&bytes)? } else { dotnet::identify(&bytes)? };
            check_name(&identity.name)?;
            Ok(identity)
        };
        let identity = read().map_err(|error| unusable(path, &error, place))?;
        self.add(identity, &File::source(path), is_own, place);
        Ok(())
    }

    pub fn add(&mut self, identity: Identity, file: &File, is_own: bool, place: &Place) {
        if self.closure.assemblies.contains_key(&identity.name) {
            return;
        }
        let refers_to = identity.imports.keys().cloned().collect();
        for (name, types) in identity.imports {
            self.wanted.push_back(Wanted { name, by: Some(file.clone()), place: place.clone(), types });
        }
        // The runtime looks an assembly up by its own name, whatever its file was called.
        let file = file.named(&format!("{}.dll", identity.name));
        self.closure.assemblies.insert(identity.name, Assembly { file, refers_to, is_own });
    }

    pub fn finish(mut self) -> Result<Closure, Findings> {
        while let Some(wanted) = self.wanted.pop_front() {
            let known = self.closure.assemblies.get(&wanted.name);
            if known.is_some_and(|known| known.is_own || (wanted.types.is_empty() && wanted.by.is_some())) {
                continue;
            }
            let is_known = known.is_some();

            // The class library comes first: a copy beside another assembly may be for another runtime.
            if let Some(path) = self.in_class_library(&wanted.name) {
                self.add_from_class_library(&path, &wanted).map_err(|error| unusable(&path, &error, &wanted.place))?;
            } else if let Some(path) = self.beside_its_user(&wanted) {
                self.add_file(&path, &wanted.place)?;
            } else if !is_known && self.closure.missing.iter().all(|missing| missing.name != wanted.name) {
                self.closure.missing.push(wanted);
            }
        }
        Ok(self.closure)
    }

    /// Assemblies are shipped side by side.
    fn beside_its_user(&self, wanted: &Wanted) -> Option<FilePath> {
        let Artifact::Source(user) = &wanted.by.as_ref()?.artifact else { return None };
        self.file_in(&user.parent(), &wanted.name)
    }

    /// A facade such as `netstandard` names nearly all of the class library, but needs only the parts that are used.
    fn add_from_class_library(&mut self, path: &FilePath, wanted: &Wanted) -> Result<()> {
        let bytes = std::fs::read(path)?;
        let mut identity = dotnet::identify(&bytes)?;
        let is_facade = path.parent().file_name() == "Facades";
        if is_facade && wanted.by.is_some() {
            identity.imports.clear();
        }

        if let Some(user) = &wanted.by
            && !wanted.types.is_empty()
        {
            let lookup = dotnet::look_up(&bytes, &wanted.types)?;
            identity.imports.extend(lookup.elsewhere);
            if !lookup.missing.is_empty() {
                self.closure.lacking.entry(user.name.clone()).or_default().extend(lookup.missing);
            }
        }

        let file = File::source(path);
        let new = || Assembly { file: file.named(path.file_name()), refers_to: Vec::new(), is_own: false };
        let assembly = self.closure.assemblies.entry(wanted.name.clone()).or_insert_with(new);
        for (name, types) in identity.imports {
            let is_new = !assembly.refers_to.contains(&name);
            if is_new {
                assembly.refers_to.push(name.clone());
            }
            if is_new || !types.is_empty() {
                let by = if types.is_empty() { Some(file.clone()) } else { wanted.by.clone() };
                self.wanted.push_back(Wanted { name, by, place: wanted.place.clone(), types });
            }
        }
        Ok(())
    }
}
