//! Targets for a Cargo package or workspace.

use std::path::Path;

use cargo_metadata::{MetadataCommand, Package, Target};

use super::{Draft, node, one_build_for_each_abi, quoted, sources, unreadable};
use crate::host::{Finder, Rust};
use crate::model::{Findings, regex};

/// More would make a long manifest, and are most often tests and examples.
const MOST_PROGRAMS: usize = 3;

/// Each device selector with the Rust target that those devices need.
const ARM_TARGETS: [(&str, &str); 2] =
    [("arch:arm64", "aarch64-unknown-linux-gnu"), ("arch:armv7", "armv7-unknown-linux-gnueabihf")];

const SIMULATOR: &str = r#"// An iPhone's memory, on an architecture that this Rust can build for.
device "simulator" { arch "x86_64"; memory-limit "645MiB"; }"#;

const CARGO_NATIVE: &str = r#"toolchain="cargo" platform="native""#;
const CARGO_WASM: &str = r#"toolchain="cargo" platform="wasm""#;

pub fn draft(root: &Path, finder: &mut Finder) -> Result<Draft, Findings> {
    let rust = Rust::find(finder, root)?;
    let read =
        MetadataCommand::new().cargo_path(&rust.cargo).env("RUSTC", &rust.rustc).current_dir(root).no_deps().exec();
    let workspace = read.map_err(|error| unreadable("Cargo cannot read Cargo.toml", &error))?;

    let has_wasm = rust.require_target(finder, "wasm32-unknown-unknown").is_ok();
    let mut selectors = Vec::new();
    let mut missing = Vec::new();
    for (selector, target) in ARM_TARGETS {
        if rust.require_target(finder, target).is_ok() {
            selectors.push(selector);
        } else {
            missing.push(target);
        }
    }

    let mut draft = Draft::default();
    if selectors.is_empty() {
        draft.preamble.push(SIMULATOR.into());
        selectors.push("simulator");
    }
    let mut devices = Vec::new();
    if !missing.is_empty() {
        devices.push(format!("// Remove this after `rustup target add {}`.", missing.join(" ")));
        devices.push(node("devices", selectors));
    }

    devices.extend(one_build_for_each_abi("native"));

    let packages = workspace.workspace_default_packages();
    add_cargo_programs(&mut draft, &packages, &devices);
    if draft.targets.is_empty() {
        add_cargo_libraries(&mut draft, &packages, &devices, has_wasm);
    }
    add_tests(&mut draft, &packages, &devices);
    Ok(draft)
}

fn has_tests(package: &Package) -> bool {
    let folder = package.manifest_path.with_file_name("src").into_std_path_buf();
    let is_test = regex(r"#\[(\w+::)?test\b");
    let has_unit_tests = || {
        sources::files(&folder)
            .iter()
            .any(|path| path.extension() == "rs" && is_test.is_match(&sources::read(&folder, path)))
    };
    package.targets.iter().any(|target| target.is_test() && target.required_features.is_empty()) || has_unit_tests()
}

fn add_tests(draft: &mut Draft, packages: &[&Package], devices: &[String]) {
    let tested: Vec<_> = packages.iter().filter(|package| has_tests(package)).collect();
    for package in tested.iter().take(MOST_PROGRAMS) {
        let nodes = [&[node("package", [&**package.name]), node("tests", ["cargo"])], devices].concat();
        draft.add(&format!("{}-tests", package.name), CARGO_NATIVE, None, nodes);
    }
    let others = tested.iter().skip(MOST_PROGRAMS).map(|package| &**package.name);
    draft.leave_out("the tests of", others, "give each a target with `tests \"cargo\"`");
}

/// `devices` are the lines that keep a native target to the devices that this Rust can build for.
fn add_cargo_programs(draft: &mut Draft, packages: &[&Package], devices: &[String]) {
    let mut programs = Vec::new();
    for package in packages {
        for target in &package.targets {
            if target.is_bin() && target.required_features.is_empty() {
                programs.push((package, target));
            }
        }
    }

    draft.leave_out(
        "the programs",
        programs.iter().skip(MOST_PROGRAMS).map(|(_, bin)| &*bin.name),
        "give each a target",
    );
    for (package, bin) in programs.into_iter().take(MOST_PROGRAMS) {
        let mut nodes = vec![format!("{} bin={}", node("package", [&**package.name]), quoted(&bin.name))];
        nodes.extend_from_slice(devices);
        draft.add(&bin.name, CARGO_NATIVE, None, nodes);
    }
}

fn add_cargo_libraries(draft: &mut Draft, packages: &[&Package], devices: &[String], has_wasm: bool) {
    let is_library =
        |target: &Target| target.is_lib() || target.is_rlib() || target.is_cdylib() || target.is_staticlib();
    let libraries = packages.iter().filter(|package| package.targets.iter().any(is_library));
    draft.leave_out(
        "the libraries",
        libraries.clone().skip(MOST_PROGRAMS).map(|package| &**package.name),
        "give each a target",
    );
    for package in libraries.take(MOST_PROGRAMS) {
        let mut nodes = vec![node("package", [&**package.name])];
        if has_wasm && package.targets.iter().any(Target::is_cdylib) {
            nodes.push("// Rust's library needs wasm features that this one's browser lacks.".into());
            nodes.push(node("devices", ["!iphone-6"]));
            nodes.push(node("build-for", ["nexus-5"]));
            draft.add(&package.name, CARGO_WASM, None, nodes);
        } else {
            nodes.extend_from_slice(devices);
            draft.add(&package.name, CARGO_NATIVE, Some("library"), nodes);
        }
    }
}
