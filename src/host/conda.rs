//! Tools that micromamba installs from conda-forge, without root, each into a folder of its own.

use std::path::{Path, PathBuf};

use super::Host;

/// Written last, as micromamba cannot make a folder elsewhere and move it.
pub(super) const COMPLETE: &str = "complete";

pub(super) fn root(tools: &Path, package: &str, version: &str) -> PathBuf {
    tools.join(format!("{package}-{}", version.replace('/', "_")))
}

pub(super) fn installed(host: &Host, package: &str, version: &str) -> Option<PathBuf> {
    let root = root(host.unpacked, package, version);
    if host.files.is_file(root.join(COMPLETE)) { Some(root) } else { None }
}

pub(super) fn is_available() -> bool {
    which::which("micromamba").is_ok()
}

pub(super) fn advice() -> &'static str {
    if is_available() {
        "pass `--install-missing`, which gets it from conda-forge without root"
    } else {
        "put micromamba on PATH and pass `--install-missing`, which gets it from conda-forge without root"
    }
}
