//! Which of a workspace's crates a target means, and the files that decide how Cargo builds it.

use std::path::Path;
use std::rc::Rc;

use cargo_metadata::{Metadata, Target};

use crate::engine::{FilePath, Files};
use crate::model::{Cell, Code, Finding, Kind, Package, Problem, listing, mistake, unknown};

pub struct Chosen {
    /// With its version, as a dependency may have the same name.
    pub id: String,
    /// Nothing, for its library.
    pub bin: Option<String>,
    /// Those that Cargo's list of what it read leaves out.
    pub files: Vec<FilePath>,
}

pub fn choose(
    cell: &Cell,
    package: &Package,
    workspace: Result<Rc<Metadata>, String>,
    files: &Files,
) -> Result<Chosen, Box<Finding>> {
    let name = &package.name;
    let workspace = workspace.map_err(|said| {
        let finding = Finding::error(Code::ActionFailed, format!("Cargo cannot read {}", package.manifest));
        finding.quoting(&said).fix("mend what it reports").at(&name.place)
    })?;
    let members = workspace.workspace_packages();
    let own = members.iter().find(|member| *member.name == name.value);
    let own =
        own.ok_or_else(|| mistake(name, unknown("package", &name.value, members.iter().map(|member| &**member.name))))?;

    let (root, local) = (files.root(), workspace.packages.iter().filter(|each| each.source.is_none()));
    let top = workspace.workspace_root.as_std_path();
    let mut decisive: Vec<_> =
        ["Cargo.toml", "Cargo.lock"].iter().map(|name| relative(root, &top.join(name))).collect();
    for each in local {
        let manifest = relative(root, each.manifest_path.as_std_path());
        let folder = manifest.parent();
        // Cargo finds crates and members by looking into these.
        [".", "..", "src", "src/bin"].iter().for_each(|inner| drop(files.stat(folder.join(inner))));
        if each.targets.iter().any(Target::is_custom_build) {
            // A build script may read any of its package's files.
            add_tree(files, &folder, &mut decisive);
        }
        decisive.push(manifest);
    }
    decisive.retain(|path| files.is_file(path));
    Ok(Chosen { id: format!("{}@{}", own.name, own.version), bin: bin(cell, package, own)?, files: decisive })
}

fn bin(cell: &Cell, package: &Package, own: &cargo_metadata::Package) -> Result<Option<String>, Box<Finding>> {
    let bins: Vec<_> = own.targets.iter().filter(|target| target.is_bin()).map(|target| &*target.name).collect();
    let is_library =
        |target: &Target| target.is_lib() || target.is_rlib() || target.is_cdylib() || target.is_staticlib();
    let (has_library, is_program) = (own.targets.iter().any(is_library), cell.kind == Kind::Program);
    let is_module = cell.platform.is_wasm() && own.targets.iter().any(Target::is_cdylib);
    let refuse = |what: &str, fix: String| {
        Err(mistake(&package.name, Problem::new(format!("the package `{}` has {what}", own.name), fix)))
    };
    match (&package.bin, &bins[..]) {
        (Some(bin), _) if !is_program => {
            Err(mistake(bin, Problem::new("a library has no `bin`", "remove it, or `kind`")))
        }
        (Some(bin), _) if bins.contains(&&*bin.value) => Ok(Some(bin.value.clone())),
        (Some(bin), _) => Err(mistake(bin, unknown("bin", &bin.value, bins.iter().copied()))),
        _ if !is_program && !has_library => refuse("no library", "remove the target's `kind`".into()),
        _ if !is_program || (is_module && !cell.recipe.needs_main()) => Ok(None),
        (_, []) if cell.platform.is_wasm() && has_library => Ok(None),
        (_, []) => refuse("no program", "give the target `kind=\"library\"` or `kind=\"shared\"`".into()),
        (_, [only]) => Ok(Some((*only).into())),
        _ => match own.default_run.as_deref().into_iter().chain([&**own.name]).find(|name| bins.contains(name)) {
            Some(usual) => Ok(Some(usual.into())),
            None => refuse("several programs", format!("choose one of {} with `bin=`", listing(&bins))),
        },
    }
}

/// From the project's folder, so that checkouts share their results.
pub fn relative(root: &Path, path: &Path) -> FilePath {
    let text = |path: &Path| FilePath::new(path.to_string_lossy().trim_start_matches('/'));
    text(path).seen_from(&text(root))
}

fn add_tree(files: &Files, folder: &FilePath, found: &mut Vec<FilePath>) {
    let listing = files.list(folder);
    let mut entries: Vec<_> = listing.iter().filter(|(name, _)| !name.starts_with('.')).collect();
    entries.sort();
    for (name, &is_folder) in entries {
        let path = folder.join(name);
        let is_made = || {
            files.is_output(&path) || files.is_file(path.join("CACHEDIR.TAG")) || files.root().join(&path).is_symlink()
        };
        match is_folder {
            true if is_made() => {}
            true => add_tree(files, &path, found),
            false => found.push(path),
        }
    }
}
