//! This machine's Java compiler, and OpenJDK's runtime for a phone's architecture.

use std::path::{Path, PathBuf};

use super::{Finder, Remedy, Sysroot};
use crate::engine::Command;
use crate::model::{Arch, Code, Finding, Findings, Named, regex};

/// A link to the runtime's own folder, which `--install-missing` makes in the root that it unpacks.
pub(super) const HOME: &str = "java-home";

pub struct Java {
    pub version: String,
    /// javac, told to write classes that the runtime takes.
    pub compiler: Command,
    pub jvm: PathBuf,
    pub system: Sysroot,
}

impl Java {
    pub fn find(finder: &mut Finder, arch: Arch) -> Result<Self, Findings> {
        let javac = finder.program("javac");
        let glibc = glibc_version(finder);
        let (name, root) = (format!("OpenJDK for {}", arch.name()), unpacked_root(finder.host.unpacked, arch, &glibc));
        let home = root.join(HOME);
        let candidates = ["server", "client", "zero"].map(|kind| home.join(format!("lib/{kind}/libjvm.so")));
        let Some(jvm) = candidates.into_iter().find(|path| finder.host.files.is_file(path)) else {
            let finding = Finding::error(Code::ToolMissing, format!("{name} has not been unpacked"));
            return Err(finder.lack(&name, finding, vec![Remedy::JavaRuntime(arch, glibc)]));
        };
        finder.have(&name, &jvm);

        let javac = javac?;
        let real_javac = javac.canonicalize().unwrap_or(javac.clone());
        let jdk = real_javac.ancestors().nth(2).unwrap_or(Path::new("/"));
        let mut compiler = Command::new(&finder.host.tool(&javac, &[jdk.join("release")]));
        let version = version_in(&home).unwrap_or_default();
        if version_in(jdk).is_some_and(|own| major(&own) > major(&version)) {
            compiler = compiler.args(["--release".into(), major(&version).to_string()]);
        }

        let libraries = finder.host.tool(&jvm, &[home.join("release")]);
        Ok(Self { version, compiler, jvm, system: Sysroot { path: Some(root), libraries } })
    }
}

fn version_in(home: &Path) -> Option<String> {
    let release = std::fs::read_to_string(home.join("release")).ok()?;
    Some(regex(r#"JAVA_VERSION="([^"]+)""#).captures(&release)?[1].into())
}

fn major(version: &str) -> u32 {
    version.split(['.', '-']).next().and_then(|major| major.parse().ok()).unwrap_or(0)
}

fn glibc_version(finder: &Finder) -> String {
    let answer = finder.host.which("getconf").and_then(|getconf| finder.host.ask(&getconf, &["GNU_LIBC_VERSION"]));
    answer.unwrap_or_default().trim_start_matches("glibc ").into()
}

/// The runtime brings the C library that the watcher runs with. After an upgrade of the system, that would be too old.
pub(super) fn unpacked_root(tools: &Path, arch: Arch, glibc: &str) -> PathBuf {
    tools.join(format!("java-glibc{glibc}-{}", arch.name()))
}
