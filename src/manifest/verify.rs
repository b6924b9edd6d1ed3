//! The checks that need the whole manifest: names that refer to each other, and settings once merged.

use std::collections::HashMap;

use super::node::{Problems, Word};
use super::selector::Selector;
use super::target::{Block, Target};
use super::{Folder, Manifest, catalogue, cycle, output_name, paths};
use crate::engine::Files;
use crate::model::{Cell, Device, Finding, Findings, Kind, Layer, Located, mistake, unknown};

impl Manifest {
    /// `is_declared` also knows the targets and steps that had to be left out for their own mistakes.
    pub(super) fn verify(&mut self, files: &Files, is_declared: impl Fn(&str, &str) -> bool, problems: &mut Problems) {
        self.verify_steps(|name| is_declared("step", name), problems);
        self.propagate_per_device();

        let unset = Layer::default();
        for device in self.devices.iter().filter(|device| !device.is_abstract) {
            problems.extend(device.settings(&unset).problems());
        }

        let mut links = Vec::new();
        for target in &self.targets {
            for selector in target.devices.iter().chain(target.on.iter().flat_map(|(selectors, _)| selectors)) {
                self.verify_selector(selector, problems);
            }
            for dep in target.blocks().flat_map(|block| &block.recipe.deps) {
                match self.target(&dep.value) {
                    Ok(library) => {
                        links.push((target.name.value.as_str(), dep));
                        if let Some(problem) = dependency_problem(target, library) {
                            problems.add(&dep.place, problem);
                        }
                    }
                    Err(problem) if !is_declared("target", &dep.value) => problems.add(&dep.place, problem),
                    Err(_) => {}
                }
            }
            for name in target.blocks().flat_map(|block| &block.recipe.build_for) {
                if let Err(problem) = self.concrete_device(&name.value) {
                    problems.add(&name.place, problem);
                }
            }
            self.verify_cells(target, files, problems);
        }
        cycle::report("deps", &links, problems);
    }

    fn verify_steps(&self, is_declared: impl Fn(&str) -> bool, problems: &mut Problems) {
        let mut links: Vec<(&str, &Word)> = Vec::new();
        for step in &self.steps {
            for need in &step.needs {
                links.push((&step.name.value, need));
            }
        }

        let of_steps = self.steps.iter().flat_map(|step| &step.needs);
        let of_targets = self.targets.iter().flat_map(Target::blocks).flat_map(|block| &block.recipe.steps);
        for name in of_steps.chain(of_targets) {
            if !is_declared(&name.value)
                && let Err(problem) = self.find_step(&name.value)
            {
                problems.add(&name.place, problem);
            }
        }
        cycle::report("step:", &links, problems);
    }

    /// A step that needs one which runs for each device has to run for each device too.
    fn propagate_per_device(&mut self) {
        let mut dependents: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            for need in &step.needs {
                dependents.entry(need.value.clone()).or_default().push(index);
            }
        }

        let mut pending: Vec<_> = (0..self.steps.len()).filter(|&index| self.steps[index].per_device).collect();
        while let Some(index) = pending.pop() {
            self.steps[index].per_device = true;
            pending.extend(dependents.remove(&self.steps[index].name.value).unwrap_or_default());
        }
    }

    fn verify_selector(&self, selector: &Located<Selector>, problems: &mut Problems) {
        if let Some(name) = selector.value.exact_name() {
            if let Err(problem) = self.concrete_device(name) {
                problems.add(&selector.place, problem);
            }
        } else if let Some(tag) = selector.value.tag() {
            let tags = || self.devices.iter().chain(catalogue()).flat_map(|device| &device.tags).map(String::as_str);
            if !tags().any(|known| known == tag) {
                let mut known: Vec<_> = tags().collect();
                known.sort();
                known.dedup();
                let problem = mistake(format!("no device has the tag `{tag}`"), unknown("tag", tag, known).advice());
                problems.warn(&selector.place, problem);
            }
        }
    }

    /// Loading has done this only for the cells that a bare `build` selects.
    pub fn mistakes_in(&self, cell: &Cell, files: &Files, overrides: &Layer) -> Vec<Finding> {
        let Ok(target) = self.target(&cell.target.value) else { return Vec::new() };
        let Ok(device) = self.device(&cell.device.value) else { return Vec::new() };

        let mut problems = Problems::default();
        problems.extend(cell.settings.problems());
        verify_run_names(cell, &mut problems);
        verify_outputs(cell, files, &mut problems);
        verify_sources(cell, target, device, overrides, &mut problems);
        problems.into_findings()
    }

    fn verify_cells(&self, target: &Target, files: &Files, problems: &mut Problems) {
        let unset = Layer::default();
        for device in self.devices_of(&target.devices, &[], &unset) {
            problems.extend(self.mistakes_in(&self.cell(target, device, &unset), files, &unset));
        }

        let has_content = |block: &Block| {
            let has_headers = target.kind == Kind::Library && !block.recipe.includes.is_empty();
            block.has_sources || (target.is_c() && (has_headers || !block.recipe.deps.is_empty()))
        };
        if let Some(needed) = target.made_from()
            && !target.blocks().any(has_content)
        {
            let message = format!("target \"{}\" has no {needed}", target.name.value);
            problems.add(&target.name.place, mistake(message, format!("add `{needed} \"…\"`")));
        }
    }
}

fn verify_run_names(cell: &Cell, problems: &mut Problems) {
    let mut places = HashMap::new();
    for run in &cell.recipe.runs {
        if let Some(first) = places.insert(&run.name, &run.place) {
            problems.repeated(&run.title(), &run.place, first);
        }
    }
}

fn verify_outputs(cell: &Cell, files: &Files, problems: &mut Problems) {
    let folder = Folder { files, path: cell.folder() };
    for (index, output) in cell.recipe.outputs.iter().enumerate() {
        let is_prebuilt = cell.recipe.is_prebuilt();
        let checked = match (is_prebuilt, cell.platform.patterns.are_allowed_at(index, is_prebuilt)) {
            (true, true) => folder.files(&output.value).map(drop),
            (true, false) => folder.file(&output.value).map(drop),
            (false, true) => output_name(&output.value).and_then(|name| paths::compile(&name).map(drop)),
            (false, false) => output_name(&output.value).map(drop),
        };
        if let Err(problem) = checked {
            problems.add(&output.place, problem);
        }
    }
}

/// Reports a target that has sources for other devices, but none for this one.
fn verify_sources(cell: &Cell, target: &Target, device: &Device, overrides: &Layer, problems: &mut Problems) {
    let Some(needed) = target.made_from() else { return };
    let has_sources = target.blocks_for(device, overrides).iter().any(|block| block.has_sources);
    // A C library may be headers alone, and a C program may take its `main` from a library.
    let needs_none = target.is_c() && (target.kind == Kind::Library || !cell.recipe.deps.is_empty());
    if has_sources || needs_none {
        return;
    }

    let is_built = cell.obstacle().is_none() && cell.built_as.is_none();
    if is_built && target.blocks().any(|block| block.has_sources) {
        let message = format!("target \"{}\" has no {needed} for device \"{}\"", target.name.value, device.name);
        let fix = format!("add some, or leave the device out with `devices \"!{}\"`", device.name);
        problems.add(&target.name.place, mistake(message, fix));
    }
}

impl Target {
    /// The node that says what it is made from. A plugin speaks for itself.
    fn made_from(&self) -> Option<&'static str> {
        ["sources", "output", "package", "project"].into_iter().find(|node| self.toolchain.nodes.contains(node))
    }

    fn is_c(&self) -> bool {
        self.made_from() == Some("sources") && self.toolchain.nodes.contains(&"includes")
    }
}

fn dependency_problem(target: &Target, library: &Target) -> Option<Findings> {
    let name = &library.name.value;
    // A plugin may make anything of another target's files.
    if target.toolchain.plugin.is_some() {
        return None;
    }
    // A target that names itself is reported as a cycle.
    if library.kind == Kind::Program && *name != target.name.value {
        return Some(mistake(format!("`{name}` is a program"), "give it `kind=\"library\"`"));
    }

    let (ours, theirs) = (target.platform, library.platform);
    if ours.can_load(theirs) {
        if library.kind != Kind::Shared {
            let message = format!("{} cannot link the static library `{name}`", ours.name);
            return Some(mistake(message, "give it `kind=\"shared\"`"));
        }
    } else if !ours.can_link(theirs) {
        let message = format!("`{name}` is built for {}, which {} cannot link", theirs.name, ours.name);
        return Some(mistake(message, format!("declare a second library with `toolchain=\"{}\"`", ours.toolchain)));
    }
    None
}
