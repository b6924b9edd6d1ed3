//! `--install-missing`: apt for packages, micromamba for SDKs, and what has to be unpacked.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Remedy, conda, emscripten, java};
use crate::model::{Named, listing};

fn has_apt() -> bool {
    which::which("apt-get").is_ok() && Path::new("/etc/debian_version").exists()
}

/// Of a package with several names, like `new|old`, the first that this system offers.
fn offered_name(names: &str) -> &str {
    let Some((first, others)) = names.split_once('|') else { return names };
    // It prints nothing for a name that has no version to install.
    let shown = Command::new("apt-cache").args(["show", "--no-all-versions", first]).stderr(Stdio::null()).output();
    if shown.is_ok_and(|shown| !shown.stdout.is_empty()) { first } else { offered_name(others) }
}

/// What to do about a missing tool.
pub(super) fn advice(remedies: &[Remedy]) -> String {
    let packages: Vec<_> = remedies.iter().filter_map(Remedy::package).map(offered_name).collect();
    match remedies {
        [] => "install it, or name another program in the manifest".into(),
        [Remedy::MonoRuntime(..) | Remedy::JavaRuntime(..)] if has_apt() => {
            "pass `--install-missing`, which unpacks it without root".into()
        }
        [Remedy::QemuWithPlugins] if has_apt() => {
            "pass `--install-missing`, which unpacks Debian 12's qemu without root".into()
        }
        [Remedy::QemuWithPlugins] => "put a qemu that is not static first on PATH".into(),
        [Remedy::MonoRuntime(arch, version)] => format!(
            "unpack Mono {version} for {0}, with its C library, into the folder mono-{version}-{0} of HANDHELD_TOOLS_DIR",
            arch.name()
        ),
        [Remedy::JavaRuntime(arch, glibc)] => format!(
            "unpack OpenJDK for {0}, with its C library, into the folder java-glibc{glibc}-{0} of HANDHELD_TOOLS_DIR, and link `{1}` there to its home",
            arch.name(),
            java::HOME
        ),
        _ if has_apt() => format!("pass `--install-missing`, or run `apt-get install {}`", packages.join(" ")),
        _ => format!("install your system's equivalent of Debian's {}", listing(packages)),
    }
}

pub struct Installer<'a> {
    pub(super) unpacked: &'a Path,
    /// Told each command before it runs.
    pub(super) say: &'a dyn Fn(&str),
    tried: BTreeSet<Remedy>,
}

impl<'a> Installer<'a> {
    pub fn new(unpacked: &'a Path, say: &'a dyn Fn(&str)) -> Self {
        Self { unpacked, say, tried: BTreeSet::new() }
    }

    /// Installs what has not been tried yet. True if there was any: a new tool can reveal more that is missing.
    pub fn install<'m>(&mut self, remedies: impl Iterator<Item = &'m Remedy>) -> Result<bool> {
        let mut new = BTreeSet::new();
        for remedy in remedies {
            // Without micromamba, the tool's own finding says what to do.
            let is_possible = !matches!(remedy, Remedy::Conda(..)) || conda::is_available();
            if is_possible && self.tried.insert(remedy.clone()) {
                new.insert(remedy);
            }
        }
        if new.is_empty() {
            return Ok(false);
        }

        let needs_apt = new.iter().any(|remedy| !matches!(remedy, Remedy::Conda(..)));
        ensure!(has_apt() || !needs_apt, "`--install-missing` works only on Debian and Ubuntu");
        let packages: Vec<_> = new.iter().filter_map(|remedy| remedy.package()).collect();
        if !packages.is_empty() {
            self.install_packages(&packages)?;
        }
        for remedy in new {
            match remedy {
                Remedy::Package(_) => {}
                Remedy::Conda(package, version) => self.install_from_conda(package, version)?,
                Remedy::MonoRuntime(arch, version) => {
                    self.unpack_mono(*arch, version)
                        .with_context(|| format!("cannot unpack Mono for {}", arch.name()))?;
                }
                Remedy::JavaRuntime(arch, glibc) => {
                    self.unpack_java(*arch, glibc)
                        .with_context(|| format!("cannot unpack OpenJDK for {}", arch.name()))?;
                }
                Remedy::QemuWithPlugins => self.unpack_qemu().context("cannot unpack Debian 12's qemu")?,
            }
        }
        Ok(true)
    }

    fn install_packages(&self, packages: &[&str]) -> Result<()> {
        let mut apt = vec!["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", "-o", "DPkg::Lock::Timeout=300"];
        if !rustix::process::geteuid().is_root() {
            apt.insert(0, "sudo");
        }

        // One source that cannot be reached fails the update, though the others may have all that is needed.
        let _ = self.run([&apt[..], &["update"]].concat());
        let names: Vec<_> = packages.iter().copied().map(offered_name).collect();
        self.run([&apt[..], &["install", "-y", "--no-install-recommends"], &names].concat())
    }

    fn install_from_conda(&self, package: &str, version: &str) -> Result<()> {
        let root = conda::root(self.unpacked, package, version);
        crate::engine::create_folders(self.unpacked)?;
        // Another build may be at it too.
        let lock = fs::File::open(self.unpacked)?;
        lock.lock()?;
        if root.join(conda::COMPLETE).exists() {
            return Ok(());
        }
        if root.exists() {
            fs::remove_dir_all(&root).with_context(|| format!("cannot remove {}", root.display()))?;
        }

        let (prefix, wanted) = (root.to_string_lossy(), format!("{package}={version}"));
        let options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"];
        self.run([&["micromamba", "create", "--prefix", &prefix][..], &options, &[&wanted]].concat())?;
        if package == emscripten::PACKAGE && version.starts_with('4') {
            // The Binaryen that it depends on is too old for its `-O2`.
            let replace = ["micromamba", "install", "--no-deps", "--prefix", &prefix];
            self.run([&replace[..], &options, &["binaryen=121"]].concat())?;
        }
        Ok(fs::write(root.join(conda::COMPLETE), "")?)
    }

    pub(super) fn run(&self, words: Vec<&str>) -> Result<()> {
        ensure!(!crate::engine::interrupt::requested(), "interrupted");
        let shown = crate::engine::shell::joined(&words);
        (self.say)(&format!("running {shown}"));
        // stdout is kept for results.
        let status = Command::new(words[0]).args(&words[1..]).stdin(Stdio::null()).stdout(std::io::stderr()).status();
        let status = status.with_context(|| format!("cannot run `{}`", words[0]))?;
        ensure!(status.success(), "`{shown}` failed ({status})");
        Ok(())
    }
}
