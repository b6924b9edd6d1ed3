//! Where `find_package` and its kin look: among a target's `deps`, and in a cross build not among this machine's own files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::engine::File;
use crate::platform::Product;

/// Each has a folder for every dependency.
const INSTALLED: &str = "_packages";
const DESCRIBED: &str = "_described";

/// What makes a dependency a package: what it has installed, or else a target that stands for its flags.
pub fn package_files(name: &str, dep: &Product) -> Vec<File> {
    let text = format!("if(NOT TARGET {name}::{name})\n  add_library({name}::{name} INTERFACE IMPORTED)\nendif()\n");
    let described = File::embedded(&format!("{DESCRIBED}/{name}/{}-config.cmake", name.to_lowercase()), text);
    dep.compiled
        .installed
        .iter()
        .map(|folder| folder.named(&format!("{INSTALLED}/{name}")))
        .chain([described])
        .collect()
}

/// What the C compiler prints for one option.
fn ask_compiler(option: &str) -> Option<String> {
    let words = shlex::split(&std::env::var("CC").ok()?)?;
    let output = Command::new(words.first()?).args(&words[1..]).arg(option).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

/// The folder that holds the target's C library, or the root of the system that it is a part of.
pub fn sysroot() -> Option<PathBuf> {
    let mut names =
        ["libc.so", "libc.a"].into_iter().filter_map(|name| ask_compiler(&format!("-print-file-name={name}")));
    let folder = Path::new(&names.find(|path| path.starts_with('/'))?).parent()?.canonicalize().ok()?;
    let root = folder.ancestors().find(|above| above.ends_with("lib")).and_then(Path::parent);
    Some(root.filter(|root| *root != "/" && *root != "/usr").unwrap_or(&folder).into())
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

fn joined(paths: &[PathBuf], separator: &str) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(separator)
}

pub struct Search {
    /// For every command, as a build may configure again.
    pub variables: Vec<(&'static str, String)>,
    pub options: Vec<String>,
}

impl Search {
    /// `here` is the command's folder, which lies in `outer`. `options` are the manifest's.
    pub fn new(here: &Path, outer: &Path, is_cross: bool, options: &[(String, String)]) -> Self {
        let mut prefixes = [folders_in(&here.join(INSTALLED)), folders_in(&here.join(DESCRIBED))].concat();
        let mut search = Self { variables: Vec::new(), options: Vec::new() };
        if is_cross {
            // Debian keeps another architecture's packages in a folder of its name.
            let foreign = ask_compiler("-dumpmachine").filter(|triple| !triple.is_empty());
            let foreign = foreign.map(|triple| Path::new("/usr/lib").join(triple)).filter(|folder| folder.is_dir());
            prefixes.extend(foreign.iter().map(|folder| folder.join("cmake")));
            let of_system: Vec<_> = sysroot().into_iter().chain(foreign).collect();
            let listings = of_system.iter().flat_map(|root| [root.join("lib/pkgconfig"), root.join("pkgconfig")]);
            search.variables.push(("PKG_CONFIG_LIBDIR", joined(&Vec::from_iter(listings), ":")));

            // A folder that the manifest names is meant as it is.
            let named = options.iter().flat_map(|(_, value)| value.split(';')).map(PathBuf::from);
            let named = named.filter(|path| {
                path.is_absolute()
                    && path.is_dir()
                    && !["/", "/usr", "/usr/local"].iter().any(|own| path == Path::new(own))
            });
            let roots: Vec<_> = [outer.to_owned()].into_iter().chain(named).chain(of_system).collect();
            search.options.push(format!("-DCMAKE_FIND_ROOT_PATH={}", joined(&roots, ";")));
            for (kind, mode) in [("PROGRAM", "NEVER"), ("LIBRARY", "ONLY"), ("INCLUDE", "ONLY"), ("PACKAGE", "ONLY")] {
                search.options.push(format!("-DCMAKE_FIND_ROOT_PATH_MODE_{kind}={mode}"));
            }
        }
        search.variables.extend([
            ("CMAKE_PREFIX_PATH", joined(&prefixes, ":")),
            ("CMAKE_INCLUDE_PATH", joined(&folders_in(&here.join("_includes")), ":")),
            ("CMAKE_LIBRARY_PATH", joined(&[here.join("_libraries")], ":")),
        ]);
        search
    }
}
