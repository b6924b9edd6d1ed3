//! Targets for a project that has a build system already.

use std::collections::BTreeMap;
use std::path::Path;

use cargo_metadata::MetadataCommand;
use regex::Regex;

use super::sources::{self, Needs};
use super::{Draft, node, quoted};
use crate::build::Project;
use crate::host::{Finder, Host, Rust};
use crate::model::{Code, Finding};

/// More would make a long manifest, and are most often tests and examples.
const MOST_PROGRAMS: usize = 3;

pub fn cargo(project: &Project) -> Result<Draft, Vec<Finding>> {
    let (files, root, blocks) = (project.files()?, &project.locations.root, BTreeMap::new());
    let host = Host::new(&files, &project.tools);
    let mut finder = Finder::new(&host, &blocks);
    let Some(rust) = Rust::find(&mut finder, root) else {
        return Err(finder.missing.into_iter().map(|missing| missing.finding).collect());
    };
    let mut command = MetadataCommand::new();
    let workspace =
        command.cargo_path(&rust.cargo).env("RUSTC", &rust.rustc).current_dir(root).no_deps().exec().map_err(
            |error| {
                vec![
                    Finding::error(Code::BadInput, "Cargo cannot read Cargo.toml")
                        .quoting(&error.to_string())
                        .fix("mend what it reports"),
                ]
            },
        )?;

    let mut draft = Draft::default();
    let mut has = |target| rust.require_target(&mut finder, target).is_some();
    let (has_wasm, arm) = (
        has("wasm32-unknown-unknown"),
        [("arch:arm64", "aarch64-unknown-linux-gnu"), ("arch:armv7", "armv7-unknown-linux-gnueabihf")],
    );
    let (usable, absent): (Vec<_>, Vec<_>) = arm.into_iter().partition(|(_, target)| has(target));
    let mut devices = Vec::new();
    if !absent.is_empty() {
        let targets: Vec<_> = absent.iter().map(|(_, target)| *target).collect();
        devices.push(format!("// Remove this after `rustup target add {}`.", targets.join(" ")));
        devices.push(node(
            "devices",
            usable.iter().map(|(selector, _)| *selector).chain(usable.is_empty().then_some("simulator")),
        ));
    }
    if usable.is_empty() {
        draft.preamble.push("// An iPhone's memory, on an architecture that this Rust can build for.\ndevice \"simulator\" { arch \"x86_64\"; memory-limit \"645MiB\"; }".into());
    }

    let members = workspace.workspace_default_packages();
    let bins = members.iter().flat_map(|package| package.targets.iter().map(move |target| (package, target)));
    for (package, bin) in
        bins.filter(|(_, target)| target.is_bin() && target.required_features.is_empty()).take(MOST_PROGRAMS)
    {
        let line = format!("{} bin={}", node("package", [&**package.name]), quoted(&bin.name));
        draft.add(&bin.name, r#"toolchain="cargo" platform="native""#, None, [vec![line], devices.clone()].concat());
    }
    let is_library = |target: &cargo_metadata::Target| target.is_lib() || target.is_cdylib() || target.is_staticlib();
    let has_programs = !draft.targets.is_empty();
    for package in
        members.iter().filter(|package| !has_programs && package.targets.iter().any(is_library)).take(MOST_PROGRAMS)
    {
        let line = node("package", [&**package.name]);
        if has_wasm && package.targets.iter().any(cargo_metadata::Target::is_cdylib) {
            let newer = [
                "// Rust's library needs wasm features that this one's browser lacks.".into(),
                node("devices", ["!iphone-6"]),
            ];
            draft.add(&package.name, r#"toolchain="cargo" platform="wasm""#, None, [&[line][..], &newer].concat());
        } else {
            draft.add(
                &package.name,
                r#"toolchain="cargo" platform="native""#,
                Some("library"),
                [vec![line], devices.clone()].concat(),
            );
        }
    }
    Ok(draft)
}

/// Only CMake could say for certain what it builds. This reads the plain cases.
pub fn cmake(root: &Path) -> Draft {
    let pattern = |text: &str| Regex::new(text).expect("it is valid");
    let (comment, project) = (pattern(r"#.*"), pattern(r#"(?i)\bproject\s*\(\s*"?([\w.+-]+)"#));
    let added = pattern(r#"(?i)\badd_(executable|library)\s*\(\s*"?([\w.+${}-]+)"?\s*(\w*)"#);
    let (all, mut project_name, mut found) = (sources::files(root), String::new(), Vec::new());
    let mut lists: Vec<_> = all.iter().filter(|path| path.file_name() == "CMakeLists.txt").collect();
    lists.sort_by_key(|path| path.matches('/').count());
    for list in lists {
        let text = comment.replace_all(&sources::read(root, list), "").into_owned();
        project_name = project.captures(&text).map_or(project_name, |named| named[1].into());
        for target in added
            .captures_iter(&text)
            .filter(|target| !["ALIAS", "IMPORTED", "INTERFACE", "OBJECT", "MODULE"].contains(&&target[3]))
        {
            let name =
                target[2].replace("${PROJECT_NAME}", &project_name).replace("${CMAKE_PROJECT_NAME}", &project_name);
            let kind = target[1].eq_ignore_ascii_case("library").then_some(if &target[3] == "SHARED" {
                "shared"
            } else {
                "library"
            });
            found.extend((!name.contains('$')).then_some((name, kind)));
        }
    }
    let mut draft = Draft { preamble: vec![node("plugin", ["cmake"])], targets: Vec::new() };
    let Some((name, kind)) = found.iter().find(|(_, kind)| kind.is_none()).or(found.first()) else { return draft };
    let output = match *kind {
        None => name.clone(),
        Some("shared") => format!("lib{name}.so"),
        Some(_) => format!("lib{name}.a"),
    };
    let needs = Needs::of(all.iter().filter(|path| sources::is_c(path)).map(|path| (path, sources::read(root, path))));
    for (platform, suffix) in
        needs.platforms().into_iter().filter(|(platform, _)| *kind != Some("shared") || *platform == "native")
    {
        let nodes = vec![node("project", ["."]), node("targets", [&**name]), node("output", [&*output])];
        draft.add(&format!("{name}{suffix}"), &format!(r#"toolchain="cmake" platform="{platform}""#), *kind, nodes);
    }
    draft
}
