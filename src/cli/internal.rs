use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

/// The programs that actions and planning start. They are no part of the interface.
#[derive(Subcommand)]
pub enum Internal {
    /// The debugger of `unwind verify`
    Step {
        request: String,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    Cargo {
        invocation: String,
        scratch: PathBuf,
    },
    Cmake {
        invocation: String,
    },
    /// Runs a module for another build system, with no limits
    Wasi {
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// The embedded emulator
    Wasm {
        options: String,
        scratch: PathBuf,
    },
    /// The server and the driver of a run in a browser
    Page {
        scratch: PathBuf,
    },
    /// Unpacks what a device gets of a package
    Android {
        request: String,
        scratch: PathBuf,
    },
    Plugin {
        name: String,
    },
    /// Outlives a build for the sake of the processes that its commands left running
    Keep,
}

impl Internal {
    pub(super) fn execute(self) -> ExitCode {
        let ended = match self {
            Self::Step { request, command } => crate::binary::unwind::verify::step(&request, &command).map(|()| 0),
            Self::Cargo { invocation, scratch } => {
                crate::platform::toolchain::cargo::build(&invocation, &scratch).map(|()| 0)
            }
            Self::Wasm { options, scratch } => crate::platform::interpret(&options, &scratch),
            Self::Cmake { invocation } => crate::platform::toolchain::cmake::build(&invocation).map(|()| 0),
            Self::Wasi { command } => crate::platform::start_module(&command),
            Self::Page { scratch } => crate::platform::run_page(&scratch),
            Self::Android { request, scratch } => crate::platform::install_for_android(&request, &scratch).map(|()| 0),
            Self::Keep => crate::engine::keep().map(|()| 0).map_err(Into::into),
            Self::Plugin { name } => crate::plugins::serve(&name).map(|()| 0),
        };
        match ended {
            Ok(code) => ExitCode::from(code),
            Err(error) => {
                eprintln!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }
}
