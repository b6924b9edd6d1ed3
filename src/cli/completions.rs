use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use super::{Answer, Cli};

/// Print the script that lets a shell complete commands and options
#[derive(Args)]
#[command(after_help = "Example:
  handheld completions bash > ~/.local/share/bash-completion/completions/handheld")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Answer {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "handheld", &mut script);
        let script = String::from_utf8_lossy(&script).into_owned();
        Answer::document(Vec::new(), json!({ "script": script }), script)
    }
}
