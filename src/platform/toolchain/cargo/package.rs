//! Which of a workspace's crates a target means, and the files that decide how Cargo builds it.

use cargo_metadata::{Metadata, Target};

use crate::engine::{FilePath, Files};
use crate::model::{Cell, Findings, Kind, Package, listing, mistake, unknown};

pub struct Chosen {
    /// With its version, as a dependency may have the same name.
    pub id: String,
    /// There is none if the package's library is meant.
    pub bin: Option<String>,
    /// Those that Cargo's list of what it read leaves out.
    pub files: Vec<FilePath>,
    /// The package's folder, and its workspace's.
    pub folder: FilePath,
    pub workspace: FilePath,
}

/// `is_module` says that a program is a module, which a library can be too.
pub fn choose(
    cell: &Cell,
    is_module: bool,
    package: &Package,
    workspace: &Metadata,
    files: &Files,
) -> Result<Chosen, Findings> {
    let name = &package.name;
    let members = workspace.workspace_packages();
    let Some(own) = members.iter().find(|member| *member.name == name.value) else {
        return Err(unknown("package", &name.value, members.iter().map(|member| &**member.name)).at(&name.place));
    };

    let root = files.root();
    let local = workspace.packages.iter().filter(|each| each.source.is_none());
    let top = workspace.workspace_root.as_std_path();
    let mut decisive: Vec<_> =
        ["Cargo.toml", "Cargo.lock"].iter().map(|name| FilePath::between(root, &top.join(name))).collect();
    for each in local {
        let manifest = FilePath::between(root, each.manifest_path.as_std_path());
        let folder = manifest.parent();
        // Cargo finds crates and members by looking into these, so `files` has to note their state.
        for inner in [".", "..", "src", "src/bin"] {
            let _ = files.stat(folder.join(inner));
        }
        if each.targets.iter().any(Target::is_custom_build) {
            // A build script may read any of its package's files.
            add_tree(files, &folder, &mut decisive);
        }
        decisive.push(manifest);
    }
    decisive.retain(|path| files.is_file(path));

    Ok(Chosen {
        id: format!("{}@{}", own.name, own.version),
        bin: if cell.recipe.has_only_tests() { None } else { bin(cell, is_module, package, own)? },
        files: decisive,
        folder: FilePath::between(root, own.manifest_path.as_std_path()).parent(),
        workspace: FilePath::between(root, top),
    })
}

fn bin(
    cell: &Cell,
    is_module: bool,
    package: &Package,
    own: &cargo_metadata::Package,
) -> Result<Option<String>, Findings> {
    let bins: Vec<_> = own.targets.iter().filter(|target| target.is_bin()).map(|target| &*target.name).collect();
    let is_library =
        |target: &Target| target.is_lib() || target.is_rlib() || target.is_cdylib() || target.is_staticlib();
    let has_library = own.targets.iter().any(is_library);
    let exports_functions = is_module && own.targets.iter().any(Target::is_cdylib);
    let refuse = |what: &str, fix: String| {
        Err(mistake(format!("the package `{}` has {what}", own.name), fix).at(&package.name.place))
    };

    if cell.kind != Kind::Program {
        if let Some(bin) = &package.bin {
            return Err(mistake("a library has no `bin`", "remove it, or `kind`").at(&bin.place));
        }
        if !has_library {
            return refuse("no library", "remove the target's `kind`".into());
        }
        return Ok(None);
    }

    if let Some(bin) = &package.bin {
        if !bins.contains(&&*bin.value) {
            return Err(unknown("bin", &bin.value, bins.iter().copied()).at(&bin.place));
        }
        return Ok(Some(bin.value.clone()));
    }
    if exports_functions && !cell.recipe.needs_main() {
        return Ok(None);
    }

    match bins[..] {
        [] if is_module && has_library => Ok(None),
        [] => refuse("no program", "give the target `kind=\"library\"` or `kind=\"shared\"`".into()),
        [only] => Ok(Some(only.into())),
        _ => match own.default_run.as_deref().into_iter().chain([&**own.name]).find(|name| bins.contains(name)) {
            Some(usual) => Ok(Some(usual.into())),
            None => refuse("several programs", format!("choose one of {} with `bin=`", listing(&bins))),
        },
    }
}

pub fn add_tree(files: &Files, folder: &FilePath, found: &mut Vec<FilePath>) {
    let listing = files.list(folder);
    let mut entries: Vec<_> = listing.iter().filter(|(name, _)| !name.starts_with('.')).collect();
    entries.sort();
    for (name, &is_folder) in entries {
        let path = folder.join(name);
        if !is_folder {
            found.push(path);
            continue;
        }
        let is_made =
            files.is_output(&path) || files.is_file(path.join("CACHEDIR.TAG")) || files.root().join(&path).is_symlink();
        if !is_made {
            add_tree(files, &path, found);
        }
    }
}
