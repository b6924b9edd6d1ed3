//! `--install-missing`: apt for packages, a private apt for the runtimes of other architectures, and micromamba.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Remedy, conda, emscripten, java, mono};
use crate::model::{Arch, Named, listing};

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

/// What to do about a missing tool.
pub(super) fn advice(remedies: &[Remedy]) -> String {
    let packages: Vec<_> = remedies.iter().filter_map(Remedy::package).map(offered_name).collect();
    match remedies {
        [] => "install it, or name another program in the manifest".into(),
        [Remedy::MonoRuntime(..) | Remedy::JavaRuntime(_)] if has_apt() => {
            "pass `--install-missing`, which unpacks it without root".into()
        }
        [Remedy::MonoRuntime(arch, version)] => format!(
            "unpack Mono {version} for {0}, with its C library, into the folder mono-{version}-{0} of HANDHELD_TOOLS_DIR",
            arch.name()
        ),
        [Remedy::JavaRuntime(arch)] => format!(
            "unpack OpenJDK for {0}, with its C library, into the folder java-{0} of HANDHELD_TOOLS_DIR, and link `{1}` there to its home",
            arch.name(),
            java::HOME
        ),
        _ if has_apt() => format!("pass `--install-missing`, or run `apt-get install {}`", packages.join(" ")),
        _ => format!("install your system's equivalent of Debian's {}", listing(packages)),
    }
}

pub struct Installer<'a> {
    unpacked: &'a Path,
    /// Told each command before it runs.
    say: &'a dyn Fn(&str),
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
                Remedy::JavaRuntime(arch) => {
                    self.unpack_java(*arch).with_context(|| format!("cannot unpack OpenJDK for {}", arch.name()))?;
                }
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

    fn unpack_mono(&self, arch: Arch, version: &str) -> Result<()> {
        let home = mono::unpacked_root(self.unpacked, arch, version);
        self.unpack("mono-runtime-sgen", debian_name(arch, "armhf"), &home, |packages, _| {
            let is_runtime = |path: &PathBuf| path.to_string_lossy().contains(&format!("/mono-runtime-sgen_{version}"));
            ensure!(packages.iter().any(is_runtime), "apt's version is not {version}, which this machine's Mono has");
            Ok(())
        })
    }

    /// Android passes floats as Debian's armel does.
    fn unpack_java(&self, arch: Arch) -> Result<()> {
        let home = java::unpacked_root(self.unpacked, arch);
        self.unpack("default-jre-headless", debian_name(arch, "armel"), &home, |_, root| {
            keep_links_inside(root)?;
            Ok(symlink("usr/lib/jvm/default-java", root.join(java::HOME))?)
        })
    }

    /// Makes a folder of a package and all that it needs. `finish` gets their files, and the folder before it is moved.
    fn unpack(
        &self,
        package: &str,
        arch: &str,
        home: &Path,
        finish: impl Fn(&[PathBuf], &Path) -> Result<()>,
    ) -> Result<()> {
        crate::engine::create_folders(self.unpacked)?;
        let work = tempfile::tempdir_in(self.unpacked)?;
        let packages = self.download(package, arch, work.path())?;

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
    fn download(&self, package: &str, arch: &str, folder: &Path) -> Result<Vec<PathBuf>> {
        fs::create_dir_all(folder.join("lists/partial"))?;
        fs::create_dir_all(folder.join("archives/partial"))?;
        fs::write(folder.join("status"), "")?;

        let shown = folder.display();
        let options = [
            format!("Dir::State={shown}"),
            format!("Dir::State::status={shown}/status"),
            format!("Dir::Cache={shown}"),
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            "APT::Sandbox::User=root".into(),
        ];
        let options = options.iter().flat_map(|option| ["-o", option]);
        let apt: Vec<_> = ["apt-get", "-qq"].into_iter().chain(options).collect();
        let _ = self.run([&apt[..], &["update"]].concat());
        self.run([&apt[..], &["install", "-y", "--download-only", "--no-install-recommends", package]].concat())
            .with_context(|| format!("apt's sources must serve {arch}; on Ubuntu, add its ports archive to them"))?;

        let mut packages = Vec::new();
        for entry in fs::read_dir(folder.join("archives"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                packages.push(path);
            }
        }
        Ok(packages)
    }

    fn run(&self, words: Vec<&str>) -> Result<()> {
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
