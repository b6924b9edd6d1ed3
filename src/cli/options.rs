//! Options that several commands share.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::remote::Servers;
use crate::build::Request;
use crate::manifest::Selection;
use crate::model::{Findings, Layer, Named, units};

/// Reads an option's value, and lets the help and the completions list them all.
pub fn named<T: Named + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::all().map(T::name))
        .try_map(|text| T::parse(&text).map_err(|problem| problem.advice().to_owned()))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    units::parse_duration(text).map_err(|problem| problem.advice().to_owned())
}

#[derive(Args)]
pub struct Overrides {
    /// Override a setting on every device, such as heap.max=64MiB or aot-only=false
    #[arg(long = "set", value_name = "SETTING=VALUE")]
    assignments: Vec<String>,
}

impl Overrides {
    pub fn layer(&self) -> Result<Layer, Findings> {
        Layer::from_assignments(&self.assignments)
    }
}

#[derive(Args)]
pub struct Machine {
    /// Install missing tools with apt, and unpack Mono for other architectures
    #[arg(long)]
    pub install_missing: bool,
}

/// Where actions run.
#[derive(Args)]
pub struct Execution {
    /// How many actions run at once [default: as make's jobserver allows, or the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    servers: Servers,
}

impl Execution {
    pub fn request(&self, selection: Selection) -> Result<Request, Findings> {
        Ok(Request {
            selection,
            jobs: self.jobs.map(NonZeroUsize::get),
            install_missing: self.machine.install_missing,
            remote: self.servers.remote()?,
            ..Request::default()
        })
    }
}

/// How to build, for the commands that work on one program.
#[derive(Args)]
pub struct Building {
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    execution: Execution,
}

impl Building {
    pub fn request(self, target: String, devices: Vec<String>) -> Result<Request, Findings> {
        self.execution.request(Selection { targets: vec![target], devices, overrides: self.overrides.layer()? })
    }
}

#[derive(Args)]
pub struct Cells {
    /// The targets or steps [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// The devices: a name, a glob, tag:X or arch:X; a leading ! takes away [default: all that are declared]
    #[arg(short, long = "device", value_name = "SELECTOR")]
    devices: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Cells {
    pub fn selection(&self) -> Result<Selection, Findings> {
        Ok(Selection {
            overrides: self.overrides.layer()?,
            targets: self.targets.clone(),
            devices: self.devices.clone(),
        })
    }

    pub fn request(self) -> Result<Request, Findings> {
        Ok(Request { selection: self.selection()?, ..Request::default() })
    }
}
