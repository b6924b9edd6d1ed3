//! The programs that `cargo test --no-run` makes, as a `Listing`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::Artifact;
use serde::{Deserialize, Serialize};

use crate::engine::{Digest, FilePath, ROOT, prerequisites, shell};
use crate::platform::suite::{LISTING, Listing, Test, TestProgram};

/// In the scratch folder.
pub const FOLDER: &str = "_tests";

#[derive(Serialize, Deserialize)]
pub struct TestBuild {
    pub package: FilePath,
    pub workspace: FilePath,
    /// `env!("CARGO_MANIFEST_DIR")` writes the project's path into a test, so no other checkout may take the result.
    pub root: String,
}

/// Cargo hands flags to one crate or to all. A wrapper gives them to the tests alone, and as Cargo keeps apart what
/// wrappers of different names have made, devices still share every dependency.
pub fn write_wrapper(flags: &[String], folder: &Path) -> Result<PathBuf> {
    let script = format!(
        "#!/bin/sh\ncase \" $* \" in *' --test '* | *' --cfg test '*) exec \"$@\" {} ;; esac\nexec \"$@\"\n",
        shell::joined(flags)
    );
    let path = folder.join(format!("wrapper-{}", Digest::of_bytes(script.as_bytes())));
    if fs::read_to_string(&path).ok().as_ref() != Some(&script) {
        fs::write(&path, script)?;
    }
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

/// Copies the programs into the scratch folder, and lists them there. Returns the paths that they were made from.
pub fn take(artifacts: &[Artifact], build: &TestBuild, root: &Path, scratch: &Path) -> Result<Vec<String>> {
    let mut programs: Vec<_> = artifacts
        .iter()
        .filter(|artifact| artifact.profile.test)
        .filter_map(|artifact| Some((&artifact.target, artifact.executable.as_ref()?)))
        .collect();
    programs.sort_by_key(|(target, _)| (target.is_test() || target.is_bin(), &target.name));

    let mut listing = Listing::default();
    for (number, (target, path)) in programs.into_iter().enumerate() {
        let ending = if path.extension() == Some("wasm") { ".wasm" } else { "" };
        let gathered = FilePath::new(&number.to_string());
        fs::copy(path, scratch.join(FOLDER).join(&gathered))?;
        let is_library = !(target.is_test() || target.is_bin() || target.is_example() || target.is_bench());
        let program =
            listing.add_program(TestProgram(vec![(FilePath::new(&format!("{}{ending}", target.name)), gathered)]));
        listing.tests.push(Test {
            name: if is_library { String::new() } else { format!("{}::", target.name) },
            program,
            is_group: true,
            env: vec![("CARGO_MANIFEST_DIR".into(), format!("{ROOT}/{}", build.package))],
            folder: Some(build.package.clone()),
            ..Test::default()
        });
    }
    let text = serde_json::to_vec_pretty(&listing)?;
    // The second is gathered, so that there is something to gather.
    for name in [LISTING, "listed"] {
        fs::write(scratch.join(FOLDER).join(name), &text)?;
    }

    let mut read = Vec::new();
    let is_local =
        |artifact: &&Artifact| artifact.package_id.repr.starts_with("path+") && !artifact.target.is_custom_build();
    for artifact in artifacts.iter().filter(is_local) {
        read.extend(
            sources_of(artifact)?
                .iter()
                .map(|path| root.join(&build.workspace).join(path).to_string_lossy().into_owned()),
        );
    }
    Ok(read)
}

/// rustc lists them beside what it makes, and a library's list has no `lib` at the start of its name.
fn sources_of(artifact: &Artifact) -> Result<Vec<String>> {
    let lists = artifact.filenames.iter().flat_map(|file| {
        let list = file.with_extension("d");
        [list.with_file_name(list.file_name().and_then(|name| name.strip_prefix("lib")).unwrap_or_default()), list]
    });
    let text = lists.filter_map(|path| fs::read_to_string(path).ok()).next();
    let text =
        text.with_context(|| format!("rustc did not list the files that it read for {}", artifact.target.name))?;
    Ok(prerequisites(text.lines().next().unwrap_or_default()))
}
