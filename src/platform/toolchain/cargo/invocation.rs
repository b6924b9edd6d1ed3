//! The action that runs Cargo: `handheld internal cargo INVOCATION SCRATCH`, in the project's folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::BufReader;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message};
use serde::{Deserialize, Serialize};

use super::test_programs::{self, TestBuild};
use crate::engine::{Digest, FilePath, prerequisites};

/// In the scratch folder.
pub const OUTPUT: &str = "_built";
pub const DEPFILE: &str = "_read.d";

#[derive(Serialize, Deserialize)]
pub struct Invocation {
    pub manifest: FilePath,
    /// The output folder. What Cargo makes stays there from one build to the next, in a folder for each `target`.
    pub out: FilePath,
    pub target: String,
    pub cargo: Vec<String>,
    pub rustc: Vec<String>,
    /// The extension of the file to take. A native program has none.
    pub extension: Option<String>,
    /// These two decide the last crate's link, and Cargo does not know it.
    pub linker: Option<String>,
    pub inputs: Vec<FilePath>,
    /// With this, it builds the package's tests in place of its program or library.
    pub tests: Option<TestBuild>,
}

/// The sources that the build folder was made from. It only saves time: without it, that folder is made anew.
#[derive(Default, Serialize, Deserialize)]
struct Sources {
    format: u32,
    /// Each with its contents, and the time at which a build had seen those.
    files: BTreeMap<FilePath, (Option<String>, SystemTime)>,
}

fn digest(path: impl AsRef<Path>) -> Option<String> {
    fs::read(path).ok().map(|bytes| Digest::of_bytes(&bytes).to_string())
}

impl Sources {
    const FORMAT: u32 = 1;

    /// Cargo goes by times, and so misses a file that was replaced by an older one.
    fn would_mislead_cargo(&self) -> bool {
        let is_older =
            |path, seen| fs::metadata(path).and_then(|found| found.modified()).is_ok_and(|time| time <= seen);
        self.files.iter().any(|(path, (known, seen))| is_older(path, *seen) && digest(path) != *known)
    }
}

pub fn build(invocation: &str, scratch: &Path) -> Result<()> {
    let invocation: Invocation = serde_json::from_str(invocation)?;
    let root = std::env::current_dir()?;
    let out = root.join(&invocation.out);
    let folder = out.join(".handheld/cargo").join(&invocation.target);
    let record = folder.join("sources.json");
    let target = folder.join("target");

    fs::create_dir_all(&folder)?;
    // Another device's build would replace the file before it has been copied.
    let lock = fs::File::open(&folder)?;
    lock.lock()?;

    let known = fs::read(&record).ok().and_then(|bytes| serde_json::from_slice::<Sources>(&bytes).ok());
    let mut sources = match known {
        Some(known) if known.format == Sources::FORMAT && !known.would_mislead_cargo() => known,
        _ => {
            let _ = fs::remove_dir_all(&target);
            Sources { format: Sources::FORMAT, ..Sources::default() }
        }
    };
    fs::write(&record, serde_json::to_vec(&sources)?)?;

    let started = SystemTime::now();
    let listed = match &invocation.tests {
        Some(tests) => {
            let wrapper = test_programs::write_wrapper(&rustc_flags(&invocation), &folder)?;
            let mut cargo = cargo_command(&invocation, &["test", "--no-run", "--tests"], &root, &target);
            test_programs::take(&run_cargo(cargo.env("RUSTC_WORKSPACE_WRAPPER", wrapper))?, tests, &root, scratch)?
        }
        None => {
            let mut cargo = cargo_command(&invocation, &["rustc"], &root, &target);
            take_output(run_cargo(cargo.arg("--").args(rustc_flags(&invocation)))?, &invocation, scratch)?
        }
    };
    let read = sources_read(listed, &root, &out);
    let escaped = read.iter().map(|path| path.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$"));
    fs::write(scratch.join(DEPFILE), format!("{OUTPUT}: {}\n", escaped.collect::<Vec<_>>().join(" ")))?;

    for path in read {
        let contents = digest(&path);
        sources.files.insert(path, (contents, started));
    }
    Ok(fs::write(record, serde_json::to_vec(&sources)?)?)
}

/// The paths that Cargo has listed and all below them, apart from those in the output folder.
fn sources_read(all: Vec<String>, root: &Path, out: &Path) -> Vec<FilePath> {
    let mut read = Vec::new();
    for listed in all {
        // A build script can name a folder, or a file that is not there.
        let below = walkdir::WalkDir::new(&listed).min_depth(1).into_iter();
        for entry in below.filter_entry(|entry| !entry.path().starts_with(out)).flatten() {
            read.push(FilePath::between(root, entry.path()));
        }
        read.push(FilePath::between(root, Path::new(&listed)));
    }
    read.retain(|path| !root.join(path).starts_with(out));
    read
}

/// For the crates that are linked.
fn rustc_flags(invocation: &Invocation) -> Vec<String> {
    let unseen = Digest::of_value(&(&invocation.linker, invocation.inputs.iter().map(digest).collect::<Vec<_>>()));
    [&[format!("--cfg=handheld_{unseen}")], &invocation.rustc[..]].concat()
}

fn cargo_command(invocation: &Invocation, words: &[&str], root: &Path, target: &Path) -> Command {
    let mut cargo = Command::new("cargo");
    cargo
        .current_dir(root.join(invocation.manifest.parent()))
        .args(words)
        .args(["--quiet", "--message-format=json-render-diagnostics", "--manifest-path"])
        .arg(root.join(&invocation.manifest))
        .args(&invocation.cargo)
        .args(["--target", &invocation.target])
        .arg("--target-dir")
        .arg(target)
        // Nothing lies below this, so the paths in its list are absolute, whatever the user's configuration says.
        .env("CARGO_BUILD_DEP_INFO_BASEDIR", target.join("nothing"))
        // Its records of what is fresh must go when that folder does.
        .env("CARGO_BUILD_BUILD_DIR", target);
    cargo
}

/// Returns what it has made or found fresh, in order.
fn run_cargo(command: &mut Command) -> Result<Vec<Artifact>> {
    let mut cargo = command.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
    let mut artifacts = Vec::new();
    for message in Message::parse_stream(BufReader::new(cargo.stdout.take().context("it has no output")?)) {
        if let Message::CompilerArtifact(artifact) = message? {
            artifacts.push(artifact);
        }
    }
    ensure!(cargo.wait()?.success(), "Cargo failed");
    Ok(artifacts)
}

/// Copies the program or library into the scratch folder. Returns the paths that it was made from.
fn take_output(artifacts: Vec<Artifact>, invocation: &Invocation, scratch: &Path) -> Result<Vec<String>> {
    let made = |artifact: Artifact| match invocation.extension.as_deref() {
        Some(extension) => artifact.filenames.into_iter().find(|file| file.extension() == Some(extension)),
        None => artifact.executable,
    };
    let built =
        artifacts.into_iter().rev().find_map(made).context("Cargo made no file of the kind that was asked for")?;
    fs::copy(&built, scratch.join(OUTPUT))?;
    let listed = fs::read_to_string(built.with_extension("d")).context("Cargo did not list the files that it read")?;
    Ok(prerequisites(&listed))
}
