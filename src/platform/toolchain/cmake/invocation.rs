//! The action that runs CMake: `handheld internal cmake INVOCATION`, in a tree that may hold an earlier build.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::search::{self, Search};
use super::{ctest, file_api};
use crate::engine::{FilePath, NEW_FILES};
use crate::platform::suite::LISTING;
use crate::platform::toolchain::foreign::OUTPUT_FOLDER;

pub const BUILD: &str = "_build";
pub const INSTALLED: &str = "_installed/prefix";
/// In the build folder. It is there once the project has been configured.
const STAMP: &str = ".handheld-configured";

#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    /// The program that starts CMake to configure.
    pub wrapper: Option<String>,
    pub project: FilePath,
    pub options: Vec<(String, String)>,
    pub is_cross: bool,
    pub starter: Option<Starter>,
    pub targets: Vec<String>,
    /// Each is looked for in the tree, and copied into the output folder.
    pub outputs: Vec<FilePath>,
    pub lists_tests: bool,
    pub installs: bool,
}

/// How CMake runs a program that it has built, as to ask it for its tests. That has none of a device's limits.
#[derive(Clone, Serialize, Deserialize)]
pub enum Starter {
    Itself,
    Qemu(String),
    Node,
    Wasi,
}

impl Starter {
    pub fn program(&self) -> Option<String> {
        match self {
            Self::Qemu(name) => Some(name.clone()),
            Self::Node => Some("node".into()),
            Self::Itself | Self::Wasi => None,
        }
    }

    fn words(&self, build: &Path) -> Result<Vec<String>> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        Ok(match self {
            Self::Itself => vec!["env".into()],
            Self::Qemu(name) => vec![name.clone(), "-L".into(), text(&search::sysroot().unwrap_or("/".into()))],
            Self::Node => {
                // Emscripten 3.1.6 takes node's `fetch` for a browser's, and hands it a path.
                let script = build.join(".handheld.cjs");
                fs::write(&script, "delete globalThis.fetch;\n")?;
                vec!["node".into(), "-r".into(), text(&script)]
            }
            Self::Wasi => vec![text(&env::current_exe()?), "internal".into(), "wasi".into(), "--".into()],
        })
    }
}

/// The folders, by the paths that CMake is told.
pub struct Places {
    pub here: PathBuf,
    pub outer: PathBuf,
    pub build: PathBuf,
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

pub fn build(invocation: &str) -> Result<()> {
    let invocation: Invocation = serde_json::from_str(invocation)?;
    let here = PathBuf::from(variable("PWD"));
    let places = Places { build: here.join(BUILD), outer: variable("TMPDIR").into(), here };
    let stamp = places.build.join(STAMP);
    if needs_configuring(&invocation, &places, &stamp)? {
        let _ = fs::remove_file(&stamp);
        configure(&invocation, &places, &stamp)?;
    }
    // The stamp has what configuring found out, so that no other build has to ask the compiler again.
    let (variables, starter): (Vec<(String, String)>, Vec<String>) = serde_json::from_slice(&fs::read(&stamp)?)?;

    let mut cmake = Command::new("cmake");
    cmake.envs(variables).arg("--build").arg(&places.build).arg("--target").args(&invocation.targets);
    if invocation.targets.is_empty() {
        cmake.arg("all");
    }
    ensure!(cmake.status().context("cannot run cmake")?.success(), "CMake could not build the project");

    let built = built_files(&places)?;
    for name in &invocation.outputs {
        let copy = Path::new(OUTPUT_FOLDER).join(name);
        fs::copy(find_output(name, &built, &places)?, copy)?;
    }
    if invocation.installs {
        install(&places)?;
    }
    if invocation.lists_tests {
        let build_type =
            invocation.options.iter().rfind(|(name, _)| name == "CMAKE_BUILD_TYPE").map_or("", |(_, value)| value);
        let listing = ctest::list(&places, &built, &starter, build_type)?;
        fs::write(Path::new(OUTPUT_FOLDER).join(LISTING), serde_json::to_vec_pretty(&listing)?)?;
    }
    Ok(())
}

/// CMake would notice most of this, but then keep what it had found out before. A pattern may also match a new file.
fn needs_configuring(invocation: &Invocation, places: &Places, stamp: &Path) -> Result<bool> {
    let modified = |path: &Path| fs::metadata(path).and_then(|found| found.modified()).ok();
    let Some(configured) = modified(stamp) else { return Ok(true) };
    let list_files = file_api::list_files(&places.build, &places.here.join(&invocation.project))?;
    Ok(env::var_os(NEW_FILES).is_some()
        || list_files.iter().any(|path| modified(path).is_none_or(|time| time > configured)))
}

/// From an empty cache. Only the objects stay, and are compiled again only if their flags change.
fn configure(invocation: &Invocation, places: &Places, stamp: &Path) -> Result<()> {
    // CMake leaves behind what the project no longer makes: programs, headers and lists of tests.
    for path in built_files(places)? {
        fs::remove_file(path)?;
    }
    file_api::ask_for_targets(&places.build)?;
    let search = Search::new(&places.here, &places.outer, invocation.is_cross, &invocation.options);
    let starter =
        invocation.starter.as_ref().map(|starter| starter.words(&places.build)).transpose()?.unwrap_or_default();

    // CMake reads the compilers and their flags from the environment, but for these.
    let mut variables = search.variables;
    variables.extend([("ASM", variable("CC")), ("ASMFLAGS", variable("CFLAGS"))]);
    let mut options = search.options;
    options.push(format!("-DCMAKE_AR={}", which::which(variable("AR"))?.display()));
    options
        .extend(["C", "CXX"].map(|language| format!("-DCMAKE_{language}_STANDARD_LIBRARIES={}", variable("LDLIBS"))));
    options
        .extend(["-DCMAKE_RULE_MESSAGES=OFF", "-DCMAKE_TARGET_MESSAGES=OFF", "--no-warn-unused-cli"].map(String::from));
    if !starter.is_empty() {
        options.push(format!("-DCMAKE_CROSSCOMPILING_EMULATOR={}", starter.join(";")));
    }
    options.extend(invocation.options.iter().map(|(name, value)| format!("-D{name}={value}")));

    let mut cmake = Command::new(invocation.wrapper.as_deref().unwrap_or("cmake"));
    cmake.args(invocation.wrapper.as_ref().map(|_| "cmake")).envs(variables.iter().cloned());
    cmake.args(["-G", "Unix Makefiles", "-S"]).arg(places.here.join(&invocation.project)).arg("-B").arg(&places.build);
    let output = cmake.args(options).output().context("cannot run cmake")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let is_news = |line: &&str| !line.starts_with("-- ") && !line.starts_with("configure: ");
        bail!("{}", said.lines().filter(is_news).collect::<Vec<_>>().join("\n"));
    }

    Ok(fs::write(stamp, serde_json::to_vec(&(variables, starter))?)?)
}

/// What is in the build folder beside CMake's own files, and any program or library that was put elsewhere.
fn built_files(places: &Places) -> Result<Vec<PathBuf>> {
    let is_cmakes = |entry: &walkdir::DirEntry| entry.file_name() == "CMakeFiles" || entry.file_name() == ".cmake";
    let entries =
        WalkDir::new(&places.build).sort_by_file_name().into_iter().filter_entry(|entry| !is_cmakes(entry)).flatten();
    let mut files: Vec<_> =
        entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect();
    for path in file_api::artifacts(&places.build)?.into_iter().filter(|path| !path.starts_with(&places.build)) {
        files.extend([path.with_extension("wasm"), path].into_iter().filter(|path| path.is_file()));
    }
    files.dedup();
    Ok(files)
}

fn find_output<'a>(name: &FilePath, built: &'a [PathBuf], places: &Places) -> Result<&'a Path> {
    let in_words = |paths: &[&PathBuf]| -> String {
        paths.iter().map(|path| format!("\n  {}", FilePath::between(&places.build, path))).collect()
    };
    let mut found: Vec<_> = built.iter().filter(|path| path.ends_with(name)).collect();
    if found.is_empty() {
        // Only Emscripten's toolchain file gives a module its extension.
        found.extend(built.iter().filter(|path| path.ends_with(name.trim_end_matches(".wasm"))));
    }
    if let Some(exact) = found.iter().find(|path| ***path == places.build.join(name)) {
        return Ok(exact);
    }
    match found[..] {
        [only] => Ok(only),
        [] => {
            let artifacts = file_api::artifacts(&places.build)?;
            let is_product = |path: &&PathBuf| artifacts.contains(path) || path.is_symlink();
            bail!(
                "the project built no {name}, but these:{}",
                in_words(&Vec::from_iter(built.iter().filter(is_product)))
            )
        }
        _ => bail!("several files are called {name}; give its path below the build folder:{}", in_words(&found)),
    }
}

/// For the `find_package` of other targets. A project that cannot install itself is found by its files alone.
fn install(places: &Places) -> Result<()> {
    let prefix = places.here.join(INSTALLED);
    let top = prefix.parent().context("it has a parent")?;
    let _ = fs::remove_dir_all(top);
    let mut cmake = Command::new("cmake");
    cmake.arg("--install").arg(&places.build).args(["--prefix", "/prefix"]).env("DESTDIR", top);
    if !cmake.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success() {
        let _ = fs::remove_dir_all(top);
    }
    fs::create_dir_all(&prefix)?;
    Ok(fs::write(prefix.join("installed-by-handheld"), "")?)
}
