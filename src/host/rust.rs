//! Cargo and rustc as they are for one folder, and what Cargo knows of the packages there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use cargo_metadata::{Metadata, MetadataCommand};

use super::{Finder, Host};
use crate::engine::{Tool, inherited};
use crate::model::{Code, Finding, Findings, Package, regex};

/// How Cargo finds its home and reaches registries. `RUSTFLAGS`, `CARGO_PROFILE_…` and their like stay out.
pub const CARGO_VARIABLES: &[&str] = &[
    "HOME",
    "RUSTUP_",
    "CARGO_HOME",
    "CARGO_HTTP_",
    "CARGO_NET_",
    "CARGO_REGISTR",
    "SSL_CERT_",
    "SSH_AUTH_SOCK",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTPS_PROXY",
    "NO_PROXY",
];

/// The variables that decide which toolchain and configuration are found.
pub(super) fn configuration() -> impl Iterator<Item = (&'static str, String)> {
    let names = ["RUSTUP_TOOLCHAIN", "RUSTUP_HOME", "CARGO_HOME"];
    names.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)))
}

pub(super) type Workspace = Result<Rc<Metadata>, Findings>;

pub struct Rust {
    /// The programs themselves, and not rustup's stand-ins.
    pub cargo: PathBuf,
    pub rustc: PathBuf,
    /// Both, with the configuration files that they read.
    pub tool: Tool,
    sysroot: PathBuf,
    folder: PathBuf,
}

/// The error is what the command said in place of an answer.
fn answer(command: &mut Command) -> anyhow::Result<String> {
    let output = command.envs(inherited(CARGO_VARIABLES)).output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    anyhow::ensure!(output.status.success(), text(&output.stderr));
    Ok(text(&output.stdout))
}

fn home_of(variable: &str, usual: &str) -> PathBuf {
    std::env::var_os(variable).map_or_else(|| dirs::home_dir().unwrap_or_default().join(usual), PathBuf::from)
}

/// Those of these configuration files that exist, and every TOML file that one names, as its `include` does.
fn with_included(mut pending: Vec<PathBuf>, host: &Host) -> Vec<PathBuf> {
    let quoted = regex(r#"["']([^"'\n]+\.toml)["']"#);
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        if host.files.is_file(&path)
            && let Ok(real) = path.canonicalize()
            && !found.contains(&real)
        {
            let text = std::fs::read_to_string(&real).unwrap_or_default();
            pending.extend(quoted.captures_iter(&text).map(|name| path.with_file_name("").join(&name[1])));
            found.push(real);
        }
    }
    found
}

/// Looks at the files by which rustup chooses a folder's toolchain, so that the build notices when they change.
fn watch_toolchain_files(folder: &Path, host: &Host) {
    for above in folder.ancestors() {
        let _ = host.files.stat(above.join("rust-toolchain"));
        let _ = host.files.stat(above.join("rust-toolchain.toml"));
    }
    let _ = host.files.stat(home_of("RUSTUP_HOME", ".rustup").join("settings.toml"));
}

impl Rust {
    /// `folder` is absolute. It decides the toolchain, as it does for rustup.
    pub fn find(finder: &mut Finder, folder: &Path) -> Result<Self, Findings> {
        finder.turn_to("cargo");
        let beside = finder.choice("cargo").and_then(|cargo| cargo.value.strip_suffix("cargo")).unwrap_or_default();
        // Both are looked for before either error is returned, so that one pass names all that is missing.
        let cargo = finder.chosen("cargo", "cargo");
        let rustc = finder.chosen("rustc", &format!("{beside}rustc"));
        let (cargo, rustc) = (cargo?, rustc?);

        let host = finder.host;
        watch_toolchain_files(folder, host);
        let mut command = host.command(&rustc);
        command.current_dir(folder).args(["--print", "sysroot"]).envs(inherited(CARGO_VARIABLES));
        let sysroot = match host.files.ask(&mut command, &[], super::ANSWER_TIMEOUT) {
            Ok(outcome) if outcome.succeeded() => PathBuf::from(outcome.stdout.trim()),
            failure => {
                let said = failure.map_or_else(|error| error.to_string(), |outcome| outcome.stderr);
                let finding = Finding::error(Code::ToolMissing, format!("{} does not run here", rustc.display()))
                    .quoting(said.trim())
                    .fix("install the toolchain that it names");
                return Err(finder.lack("rustc", finding, Vec::new()));
            }
        };

        let in_sysroot_or = |name: &str, found: PathBuf| {
            let path = sysroot.join("bin").join(name);
            if host.files.is_file(&path) { path } else { found }
        };
        let cargo = in_sysroot_or("cargo", cargo);
        let rustc = in_sysroot_or("rustc", rustc);
        finder.version(&rustc)?;

        let homes = folder.ancestors().map(|each| each.join(".cargo")).chain([home_of("CARGO_HOME", ".cargo")]);
        let configurations = homes.flat_map(|home| ["config", "config.toml"].map(|name| home.join(name)));
        let parts = [with_included(configurations.collect(), host), vec![rustc.clone()]].concat();
        Ok(Self { tool: host.tool(&cargo, &parts), cargo, rustc, sysroot, folder: folder.into() })
    }

    pub fn targets(&self, host: &Host) -> String {
        host.ask(&self.rustc, &["--print", "target-list"]).unwrap_or_default()
    }

    pub fn require_target(&self, finder: &mut Finder, target: &str) -> Result<(), Findings> {
        let folder = self.sysroot.join("lib/rustlib").join(target).join("lib");
        if finder.host.files.stat(&folder).is_ok() {
            return Ok(());
        }

        let name = format!("Rust's library for {target}");
        let fix = if self.sysroot.join("conda-meta").is_dir() {
            format!(
                "run `micromamba install -p {} -c conda-forge rust-std-{target}`; if there is none, use rustup's Rust",
                self.sysroot.display()
            )
        } else {
            format!("run `rustup target add {target}`")
        };
        let finding = Finding::error(Code::ToolMissing, format!("{name} is not installed"));
        Err(finder.lack(&name, finding.fix(fix), Vec::new()))
    }

    /// Like any command of Cargo's, this fetches dependencies and brings `Cargo.lock` up to date.
    pub fn workspace(&self, host: &Host, package: &Package, target: &str) -> Result<Rc<Metadata>, Findings> {
        let manifest = host.project().join(&package.manifest);
        let read = || {
            let mut command = host.command(&self.cargo);
            command.current_dir(&self.folder).env("RUSTC", &self.rustc).args(["metadata", "--format-version=1"]);
            command.args(["--all-features", "--filter-platform", target, "--manifest-path"]).arg(&manifest);
            anyhow::Ok(Rc::new(MetadataCommand::parse(answer(&mut command)?)?))
        };
        let refusal = |said: anyhow::Error| {
            let finding = Finding::error(Code::ActionFailed, format!("Cargo cannot read {}", package.manifest));
            finding.quoting(&said.to_string()).fix("mend what it reports").into()
        };

        let mut known = host.workspaces.borrow_mut();
        let workspace = known.entry((manifest.clone(), target.into())).or_insert_with(|| read().map_err(refusal));
        workspace.clone().map_err(|error| error.at(&package.name.place))
    }
}
