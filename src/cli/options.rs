//! Options that several commands share.

use std::num::NonZeroUsize;

use clap::Args;

use crate::build::Request;
use crate::manifest::Selection;
use crate::model::{Finding, Layer};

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
    install_missing: bool,
}

#[derive(Args, Default)]
pub struct Jobs {
    /// How many actions run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct Cells {
    /// The targets [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// The devices: a name, a glob, tag:X or arch:X; a leading ! takes away [default: all that are declared]
    #[arg(short, long = "device", value_name = "SELECTOR")]
    devices: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Cells {
    pub fn selection(self) -> Result<Selection, Vec<Finding>> {
        Ok(Selection { overrides: self.overrides.layer()?, targets: self.targets, devices: self.devices })
    }
}

pub fn request(selection: Selection, machine: &Machine, jobs: &Jobs) -> Request {
    let jobs = jobs.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    Request { selection, jobs, install_missing: machine.install_missing }
}
