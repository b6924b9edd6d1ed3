use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

/// The programs that actions and planning start. They are no part of the interface.
#[derive(Subcommand)]
pub enum Internal {
    /// The debugger of `unwind verify`
    Step {
        job: String,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    Cargo {
        job: String,
        scratch: PathBuf,
    },
    /// The embedded emulator
    Wasm {
        options: String,
        scratch: PathBuf,
    },
    Plugin {
        name: String,
    },
}

impl Internal {
    pub(super) fn execute(self) -> ExitCode {
        let ended = match self {
            Self::Step { job, command } => crate::unwind::verify::step(&job, &command).map(|()| 0),
            Self::Cargo { job, scratch } => crate::toolchain::cargo::build(&job, &scratch).map(|()| 0),
            Self::Wasm { options, scratch } => crate::emulator::interpret(&options, &scratch),
            Self::Plugin { name } => crate::plugins::serve(&name).map(|()| 0),
        };
        ended.inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, ExitCode::from)
    }
}
