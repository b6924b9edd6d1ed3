//! KDL to typed values with their places. Needs no toolchain, and runs nothing.

mod cycle;
mod device;
pub mod edit;
mod foreign;
mod idle;
mod lists;
mod load;
mod node;
mod paths;
mod play;
mod run;
mod scan;
mod select;
mod selector;
mod setting;
mod step;
mod target;
mod tree;
mod verify;

use std::collections::BTreeMap;

pub use device::catalogue;
pub use foreign::{looks_like_program, msbuild_text};
pub use paths::Folder;
pub use select::{Selected, Selection};
pub use step::output_name;
pub use target::common_nodes;

use crate::engine::{FilePath, Files};
use crate::model::{
    Device, Finding, Findings, Kind, Layer, PlatformSpec, Step, ToolChoices, ToolchainSpec, mistake, unknown,
};

/// What a manifest can build with.
pub struct Toolchains {
    pub platforms: Vec<&'static PlatformSpec>,
    pub specs: Vec<&'static ToolchainSpec>,
    /// The names of the plugins that are built in.
    pub plugins: Vec<&'static str>,
    /// What a target may say to any plugin.
    pub for_plugins: &'static ToolchainSpec,
}

#[derive(Default)]
pub struct Manifest {
    file: String,
    /// The declared ones, in order, with all that they inherit.
    pub devices: Vec<Device>,
    targets: Vec<target::Target>,
    steps: Vec<Step>,
    /// By toolchain.
    pub tools: BTreeMap<&'static str, ToolChoices>,
    warnings: Vec<Finding>,
}

impl Manifest {
    /// Reads `file` in the project's folder. On failure, returns every mistake.
    pub fn load(files: &Files, file: &FilePath, toolchains: &Toolchains) -> Result<Self, Findings> {
        let mut problems = node::Problems::default();
        let mut loader = load::Loader::new(files, toolchains, &mut problems);
        loader.file(file, None);
        let mut manifest = loader.finish();
        let load::Loader { names, is_complete, .. } = loader;
        if is_complete {
            manifest.verify(files, |kind, name| names.contains_key(&(kind.into(), name.into())), &mut problems);
        }

        Ok(Self { file: file.to_string(), warnings: Findings::check(problems.into_findings())?, ..manifest })
    }

    /// The name of its main file. Several manifests may share one folder.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// A declared device, or else a built-in one.
    pub fn device(&self, name: &str) -> Result<&Device, Findings> {
        let declared = self.devices.iter().find(|device| device.name == name);
        declared.or_else(|| device::built_in(name)).ok_or_else(|| {
            unknown("device", name, self.devices.iter().chain(catalogue()).map(|device| device.name.as_str()))
        })
    }

    fn concrete_device(&self, name: &str) -> Result<&Device, Findings> {
        let device = self.device(name)?;
        if device.is_abstract {
            let fix = "a name does not match its descendants: give it a tag, and select `tag:…`";
            return Err(mistake(format!("device \"{name}\" is abstract"), fix));
        }
        Ok(device)
    }

    fn target(&self, name: &str) -> Result<&target::Target, Findings> {
        let found = self.targets.iter().find(|target| target.name.value == name);
        found.ok_or_else(|| unknown("target", name, self.target_names()))
    }

    pub fn is_program(&self, name: &str) -> bool {
        self.target(name).is_ok_and(|target| target.kind == Kind::Program)
    }

    fn target_names(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().map(|target| target.name.value.as_str())
    }

    fn find_step(&self, name: &str) -> Result<&Step, Findings> {
        let names = || self.steps.iter().map(|step| step.name.value.as_str());
        self.steps.iter().find(|step| step.name.value == name).ok_or_else(|| unknown("step", name, names()))
    }

    /// A step that a selection, a target or another step names.
    pub fn step(&self, name: &str) -> &Step {
        self.find_step(name).expect("the names of steps were verified")
    }

    /// Whether some command line could select this step, for this device or for all.
    pub fn could_run(&self, step: &str, device: Option<&str>) -> bool {
        self.find_step(step).is_ok_and(|step| step.per_device == device.is_some())
            && device.is_none_or(|device| self.concrete_device(device).is_ok())
    }

    /// Whether some command line could select this cell.
    pub fn could_build(&self, target: &str, device: &str) -> bool {
        let Ok(target) = self.target(target) else { return false };
        let Ok(selector) = selector::Selector::parse(device) else { return false };
        !self.devices_of(&target.devices, &[selector], &Layer::default()).is_empty()
    }
}
