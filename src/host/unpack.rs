//! Unpacks Debian's packages into a folder of the user's, with a private apt that needs no root.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::install::Installer;
use super::{java, mono, qemu};
use crate::model::{Arch, Named};

/// A package, with all that it needs.
struct Wanted {
    package: &'static str,
    /// Debian's name for the architecture.
    arch: &'static str,
    /// Another release than this machine's. Its programs run with this machine's C library, so it brings none.
    release: Option<&'static str>,
}

/// Debian has two architectures for armv7.
fn debian_name(arch: Arch, for_armv7: &'static str) -> &'static str {
    match arch {
        Arch::Armv7 => for_armv7,
        Arch::Arm64 => "arm64",
        Arch::X86_64 => "amd64",
    }
}

/// A link such as that to `/etc/java-17-openjdk` would lead to this machine's own files.
fn keep_links_inside(root: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry?;
        if entry.path_is_symlink()
            && let Ok(target) = fs::read_link(entry.path())?.strip_prefix("/")
        {
            fs::remove_file(entry.path())?;
            symlink(Path::new(&"../".repeat(entry.depth() - 1)).join(target), entry.path())?;
        }
    }
    Ok(())
}

/// apt's sources for another release, from the mirrors that this machine uses. Only what Debian has signed is taken.
fn sources_of(release: &str) -> Result<String> {
    let question = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"];
    let answer = String::from_utf8(Command::new("apt-get").args(question).output()?.stdout)?;
    let mirrors: BTreeSet<_> = answer.lines().filter(|mirror| !mirror.contains("security")).collect();
    let keys = "/usr/share/keyrings/debian-archive-keyring.gpg";
    Ok(mirrors.iter().map(|mirror| format!("deb [signed-by={keys}] {mirror} {release} main\n")).collect())
}

impl Installer<'_> {
    pub(super) fn unpack_mono(&self, arch: Arch, version: &str) -> Result<()> {
        let home = mono::unpacked_root(self.unpacked, arch, version);
        let wanted = Wanted { package: "mono-runtime-sgen", arch: debian_name(arch, "armhf"), release: None };
        self.unpack(&wanted, &home, |packages, _| {
            let is_runtime = |path: &PathBuf| path.to_string_lossy().contains(&format!("/mono-runtime-sgen_{version}"));
            ensure!(packages.iter().any(is_runtime), "apt's version is not {version}, which this machine's Mono has");
            Ok(())
        })
    }

    /// Android passes floats as Debian's armel does.
    pub(super) fn unpack_java(&self, arch: Arch, glibc: &str) -> Result<()> {
        let home = java::unpacked_root(self.unpacked, arch, glibc);
        let wanted = Wanted { package: "default-jre-headless", arch: debian_name(arch, "armel"), release: None };
        self.unpack(&wanted, &home, |_, root| {
            keep_links_inside(root)?;
            Ok(symlink("usr/lib/jvm/default-java", root.join(java::HOME))?)
        })
    }

    /// Debian 12's is the last that is not static.
    pub(super) fn unpack_qemu(&self) -> Result<()> {
        let wanted = Wanted { package: "qemu-user", arch: "amd64", release: Some("bookworm") };
        self.unpack(&wanted, &qemu::unpacked_root(self.unpacked), |_, root| {
            for arch in Arch::all() {
                let launcher = root.join(qemu::program_name(arch));
                fs::write(&launcher, qemu::LAUNCHER)?;
                fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
            }
            Ok(())
        })
    }

    /// Makes a folder of a package and all that it needs. `finish` gets their files, and the folder before it is moved.
    fn unpack(&self, wanted: &Wanted, home: &Path, finish: impl Fn(&[PathBuf], &Path) -> Result<()>) -> Result<()> {
        crate::engine::create_folders(self.unpacked)?;
        let work = tempfile::tempdir_in(self.unpacked)?;
        let mut packages = self.download(wanted, work.path())?;
        if wanted.release.is_some() {
            packages.retain(|path| !path.to_string_lossy().contains("/libc6_"));
        }

        let root = work.path().join("root");
        (self.say)(&format!("unpacking {} packages into {} with `dpkg-deb -x`", packages.len(), home.display()));
        for package in &packages {
            let status = Command::new("dpkg-deb").arg("-x").args([package, &root]).status()?;
            ensure!(status.success(), "`dpkg-deb -x {}` failed", package.display());
        }
        // Where packages put everything under /usr, programs still ask for their loader in /lib.
        let _ = symlink("usr/lib", root.join("lib"));
        finish(&packages, &root)?;

        match fs::rename(&root, home) {
            // Another build was faster.
            Err(_) if home.join("usr").is_dir() => Ok(()),
            moved => moved.with_context(|| format!("cannot create {}", home.display())),
        }
    }

    /// Fetches a package and all that it needs, with the machine's sources but none of its state.
    fn download(&self, wanted: &Wanted, folder: &Path) -> Result<Vec<PathBuf>> {
        let Wanted { package, arch, release } = *wanted;
        fs::create_dir_all(folder.join("lists/partial"))?;
        fs::create_dir_all(folder.join("archives/partial"))?;
        fs::write(folder.join("status"), "")?;

        let shown = folder.display();
        let mut options = vec![
            format!("Dir::State={shown}"),
            format!("Dir::State::status={shown}/status"),
            format!("Dir::Cache={shown}"),
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            "APT::Sandbox::User=root".into(),
        ];
        let mut advice = format!("apt's sources must serve {arch}; on Ubuntu, add its ports archive to them");
        if let Some(release) = release {
            fs::write(folder.join("sources.list"), sources_of(release)?)?;
            options.extend([format!("Dir::Etc::SourceList={shown}/sources.list"), "Dir::Etc::SourceParts=-".into()]);
            advice = format!("one of apt's mirrors must serve Debian's {release}");
        }
        let options = options.iter().flat_map(|option| ["-o", option]);
        let apt: Vec<_> = ["apt-get", "-qq"].into_iter().chain(options).collect();
        let _ = self.run([&apt[..], &["update"]].concat());
        self.run([&apt[..], &["install", "-y", "--download-only", "--no-install-recommends", package]].concat())
            .context(advice)?;

        let mut packages = Vec::new();
        for entry in fs::read_dir(folder.join("archives"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                packages.push(path);
            }
        }
        Ok(packages)
    }
}
