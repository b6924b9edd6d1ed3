//! Options that several commands share.

use std::num::NonZeroUsize;

use clap::Args;

use crate::build::Request;
use crate::manifest::Selection;
use crate::model::{Finding, Layer, Named};

/// Reads an option's value.
pub fn named<T: Named>(text: &str) -> Result<T, String> {
    T::parse(text).map_err(|problem| problem.fix)
}

#[derive(Args)]
pub struct Overrides {
    /// Override a setting on every device, such as heap.max=64MiB or aot-only=false
    #[arg(long = "set", value_name = "SETTING=VALUE")]
    assignments: Vec<String>,
}

impl Overrides {
    pub fn layer(&self) -> Result<Layer, Vec<Finding>> {
        Layer::from_assignments(&self.assignments)
    }
}

#[derive(Args)]
pub struct Machine {
    /// Install missing tools with apt, and unpack Mono for other architectures
    #[arg(long)]
    pub install_missing: bool,
}

#[derive(Args)]
pub struct Jobs {
    /// How many actions run at once [default: as make's jobserver allows, or the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Jobs {
    pub fn count(&self) -> Option<usize> {
        self.jobs.map(NonZeroUsize::get)
    }
}

/// How to build, for the commands that work on one program.
#[derive(Args)]
pub struct Building {
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    machine: Machine,
}

impl Building {
    pub fn request(self, target: String, devices: Vec<String>) -> Result<Request, Vec<Finding>> {
        let selection = Selection { targets: vec![target], devices, overrides: self.overrides.layer()? };
        Ok(Request { selection, jobs: self.jobs.count(), install_missing: self.machine.install_missing })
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
    pub fn request(self) -> Result<Request, Vec<Finding>> {
        let selection = Selection { overrides: self.overrides.layer()?, targets: self.targets, devices: self.devices };
        Ok(Request { selection, ..Request::default() })
    }
}
