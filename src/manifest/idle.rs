//! What a manifest says to no effect. Only `check` looks for it, as it may be meant for another command line.

use std::collections::{HashMap, HashSet};

use super::Manifest;
use super::selector::{self, Selector};
use super::target::Target;
use crate::model::{Code, Device, Finding, Layer, Located};

impl Manifest {
    pub fn idle_parts(&self) -> Vec<Finding> {
        let (built, unset) = (self.built_for(), Layer::default());
        let warn = |message: String, fix: &str| Finding::warning(Code::Manifest, message).fix(fix);
        let matches_none = |selector: &Located<Selector>, devices: &[&Device]| {
            !devices.iter().any(|device| selector.value.matches((device, device.arch(&unset))))
        };
        let (all, mut findings): (Vec<_>, _) = (self.devices_in_use().collect(), Vec::new());
        for target in &self.targets {
            let (name, own) = (&target.name.value, &built[&*target.name.value]);
            for selector in target.devices.iter().filter(|selector| matches_none(selector, &all)) {
                let message = format!("`{}` matches no device", selector.value.text);
                findings.push(warn(message, "remove it; `handheld devices` lists them").at(&selector.place));
            }
            for (selectors, _) in &target.on {
                let applies = |device: &&Device| {
                    selector::select(selectors.iter().map(|each| &each.value), (device, device.arch(&unset))).is_some()
                };
                let idle: Vec<_> = selectors.iter().filter(|selector| matches_none(selector, own)).collect();
                for selector in &idle {
                    let message = format!("`{}` matches none of the devices of target \"{name}\"", selector.value.text);
                    findings.push(warn(message, "remove it, or add such a device").at(&selector.place));
                }
                if idle.is_empty() && !own.iter().any(applies) {
                    let message = format!("this `on` block applies to none of the devices of target \"{name}\"");
                    findings.push(warn(message, "remove it").at(selectors.first().map(|first| &first.place)));
                }
            }
        }
        let used: HashSet<_> = built.values().flatten().map(|device| &device.name).collect();
        let has_device_steps = self.steps.iter().any(|step| step.per_device);
        for device in self.devices.iter().filter(|device| !device.is_abstract && !has_device_steps) {
            let fix = "remove it, add it to a target's `devices`, or if it is only a parent, write `abstract=#true`";
            let unused = warn(format!("no target is built for device \"{}\"", device.name), fix).at(&device.place);
            findings.extend((!used.contains(&device.name)).then_some(unused));
        }
        findings.retain(|finding| self.warnings.iter().all(|known| known.place != finding.place));
        findings
    }

    /// Each target's devices: its own, those of its dependents, and those that it is built as.
    fn built_for(&self) -> HashMap<&str, Vec<&Device>> {
        let unset = Layer::default();
        let mut built: HashMap<_, _> = self.target_names().map(|name| (name, Vec::<&Device>::new())).collect();
        let own = |target: &Target| self.devices_of(&target.devices, &[], &unset);
        let mut pending: Vec<_> = self
            .targets
            .iter()
            .flat_map(|target| own(target).into_iter().map(move |device| (target, device)))
            .collect();
        while let Some((target, device)) = pending.pop() {
            let known = built.entry(&target.name.value).or_default();
            let cell = self.cell(target, device, &unset);
            if known.iter().any(|known| known.name == device.name) || cell.obstacle().is_some() {
                continue;
            }
            known.push(device);
            let Ok(maker) = self.device(&cell.maker().device.value) else { continue };
            let deps = cell.maker().recipe.deps.iter().filter_map(|dep| self.target(&dep.value).ok());
            pending.extend(deps.chain([target]).map(|target| (target, maker)));
        }
        built
    }
}
