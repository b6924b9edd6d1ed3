//! Targets for a CMake project: its tests if it has any, and otherwise its first program or library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::sources::{self, Needs};
use super::{Draft, node, one_build_for_each_abi, unreadable};
use crate::host::Finder;
use crate::model::{Findings, regex};
use crate::platform::toolchain::cmake::{self, Target};

/// The project, configured for this machine. Some projects change their own folder as they do that, so it is a copy.
struct Probe {
    cmake: PathBuf,
    ctest: PathBuf,
    folder: TempDir,
}

impl Probe {
    fn new(cmake: PathBuf, ctest: PathBuf, root: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        // The copy has the same neighbours, which a project may reach by `..`.
        let parent = root.parent().unwrap_or(root);
        fs::create_dir(folder.path().join("sources"))?;
        for neighbour in fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| entry.path() != root) {
            std::os::unix::fs::symlink(neighbour.path(), folder.path().join("sources").join(neighbour.file_name()))?;
        }
        let probe = Self { cmake, ctest, folder };
        for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry?;
            let copy = probe.sources().join(entry.path().strip_prefix(root)?);
            if entry.file_type().is_dir() {
                fs::create_dir_all(copy)?;
            } else if entry.file_type().is_file() {
                fs::copy(entry.path(), copy)?;
            } else if entry.path_is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(entry.path())?, copy)?;
            }
        }
        Ok(probe)
    }

    fn sources(&self) -> PathBuf {
        self.folder.path().join("sources/.project")
    }

    fn build(&self) -> PathBuf {
        self.folder.path().join("build")
    }

    /// `options` are turned on.
    fn configure(&self, options: &[String]) -> Result<Vec<Target>> {
        cmake::ask_for_targets(&self.build())?;
        let mut command = Command::new(&self.cmake);
        command
            .arg("-S")
            .arg(self.sources())
            .arg("-B")
            .arg(self.build())
            .arg("-DCMAKE_PLATFORM_NO_VERSIONED_SONAME=ON");
        let output = command.args(options.iter().map(|name| format!("-D{name}=ON"))).stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        cmake::targets(&self.build())
    }

    fn has_tests(&self) -> bool {
        let output =
            Command::new(&self.ctest).current_dir(self.build()).arg("--show-only").stdin(Stdio::null()).output();
        output.is_ok_and(|output| regex(r"(?m)^Total Tests: [1-9]").is_match(&String::from_utf8_lossy(&output.stdout)))
    }

    /// The first group of each line of CMake's cache that a pattern matches.
    fn in_cache(&self, pattern: &str) -> Vec<String> {
        let cache = fs::read_to_string(self.build().join("CMakeCache.txt")).unwrap_or_default();
        regex(pattern).captures_iter(&cache).map(|found| found[1].to_owned()).collect()
    }

    /// The options with which the project has tests, if it has any.
    fn options_for_tests(&self) -> Option<Vec<String>> {
        if self.has_tests() {
            return Some(Vec::new());
        }
        let mut names = self.in_cache(r"(?mi)^((?:\w+_)?(?:tests?|testing)(?:_enabled?)?):BOOL=(?:OFF|0|FALSE|NO)$");
        names.retain(|name| !regex("(?i)no_|disable|skip|without").is_match(name));
        // The shortest name is likely to be the main switch, and the others to add tests of special kinds.
        let shortest = vec![names.into_iter().min_by_key(String::len)?];
        if self.configure(&shortest).is_ok() && self.has_tests() { Some(shortest) } else { None }
    }
}

fn is_auxiliary(target: &Target) -> bool {
    ["test", "example", "bench", "demo"].iter().any(|word| target.name.to_lowercase().contains(word))
}

pub fn draft(root: &Path, finder: &mut Finder) -> Result<Draft, Findings> {
    let unconfigured = |error| unreadable("CMake cannot configure the project", &error);
    let probe = Probe::new(finder.program("cmake")?, finder.program("ctest")?, root).map_err(unconfigured)?;
    let mut targets = probe.configure(&[]).map_err(unconfigured)?;
    targets.retain(|target| target.name_on_disk.is_some() && target.kind != "MODULE_LIBRARY");
    targets.sort_by_key(|target| (target.kind != "EXECUTABLE", is_auxiliary(target), target.name.clone()));

    let all = sources::files(root);
    let mut needs = Needs::of(root, all.iter().filter(|path| sources::is_c(path)));
    let mut draft = Draft { preamble: vec![node("plugin", ["cmake"])], ..Draft::default() };
    let mut nodes = vec![node("project", ["."])];

    let (name, kind) = if let Some(options) = probe.options_for_tests() {
        nodes.extend(options.iter().map(|name| format!("options {name}=\"ON\"")));
        nodes.push(node("tests", ["ctest"]));
        let advice = "they are built for the tests; to copy one to out/ and inspect it, add a target with `output`";
        let libraries = targets.iter().filter(|target| target.kind != "EXECUTABLE" && !is_auxiliary(target));
        draft.leave_out("the libraries", libraries.map(|target| &*target.name), advice);
        (probe.in_cache(r"(?m)^CMAKE_PROJECT_NAME:STATIC=(.*)$").concat(), None)
    } else if let Some((first, others)) = targets.split_first() {
        let (libraries, rest): (Vec<_>, Vec<_>) = others.iter().partition(|other| other.kind == "SHARED_LIBRARY");
        let built = [&[first][..], &libraries].concat();
        nodes.push(node("targets", built.iter().map(|target| &*target.name)));
        nodes.push(node("output", built.iter().filter_map(|target| target.name_on_disk.as_deref())));
        needs.system |= built.iter().any(|target| target.kind == "SHARED_LIBRARY");
        let programs = rest.iter().filter(|target| target.kind == "EXECUTABLE");
        draft.leave_out("the programs", programs.map(|target| &*target.name), "give each a target with `output`");
        let kind = match first.kind.as_str() {
            "STATIC_LIBRARY" => Some("library"),
            "SHARED_LIBRARY" => Some("shared"),
            _ => None,
        };
        (first.name.clone(), kind)
    } else {
        return Ok(draft);
    };

    let mut platforms = needs.platforms();
    let is_only_offered = platforms.iter().all(|(platform, _)| *platform == "native") && kind != Some("shared");
    if is_only_offered {
        platforms.push(("emscripten", "-web"));
    }
    for (platform, suffix) in platforms {
        let properties = format!(r#"toolchain="cmake" platform="{platform}""#);
        let nodes = [nodes.clone(), one_build_for_each_abi(platform)].concat();
        let target = draft.add(&format!("{name}{suffix}"), &properties, kind, nodes);
        if is_only_offered && platform != "native" {
            target.doubt = Some("the project seems to use threads, sockets, assembly or shared libraries".into());
        }
    }
    Ok(draft)
}
