//! A failure that is this machine's, so that no change to a command or its inputs would mend it.

use std::fmt;
use std::io;
use std::path::Path;

use super::shell;

#[derive(Debug)]
pub struct Fault {
    pub problem: String,
    pub advice: String,
}

impl Fault {
    /// For one of handheld's own folders. `option` is what moves it.
    pub(super) fn unwritable(what: &str, folder: &Path, option: &str, error: &io::Error) -> Self {
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                let folder = shell::quoted(&folder.to_string_lossy());
                format!(
                    "if another user has built there, run `sudo chown -R $(id -u) {folder}`; or else move it with {option}"
                )
            }
            _ => format!("make room on its disk, or move it with {option}"),
        };
        Self { problem: format!("cannot write in {what}: {error}"), advice }
    }

    /// The advice of the fault behind an error, if there is one.
    pub fn advice_for(error: &anyhow::Error) -> Option<String> {
        error.downcast_ref::<Self>().map(|fault| fault.advice.clone())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

impl std::error::Error for Fault {}
