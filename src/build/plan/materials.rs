//! A cell's lists of files, with each step replaced by its outputs.

use std::collections::HashMap;

use super::{Plan, PlannedStep};
use crate::engine::File;
use crate::model::{Cell, Input, Preload, Run, RunFiles};
use crate::platform::{HeaderFolder, Materials};

/// The steps that the cell names are in `plan` already.
pub fn of(cell: &Cell, plan: &Plan) -> Materials {
    let recipe = &cell.recipe;
    let steps = Steps { plan, device: &cell.device.value };
    let is_source = |file: &File| cell.toolchain.extensions.contains(&file.name.extension());
    let (sources, beside_sources) = recipe.sources.iter().flat_map(|input| steps.files(input)).partition(is_source);
    let mut source_flags: HashMap<_, Vec<_>> = HashMap::new();
    for own in &recipe.source_flags {
        for source in own.sources.iter().flat_map(|input| steps.files(input)) {
            source_flags.entry(source.name).or_default().extend_from_slice(&own.flags);
        }
    }
    Materials {
        sources,
        source_flags,
        beside_sources,
        includes: recipe.includes.iter().map(|input| steps.header_folder(input)).collect(),
        inputs: recipe.inputs.iter().flat_map(|input| steps.files(input)).collect(),
        preloaded: recipe.preloads.iter().flat_map(|preload| steps.preloaded(preload)).collect(),
        run_files: recipe.runs.iter().map(|run| steps.run_files(run)).collect(),
        test_files: recipe.tests.iter().flat_map(|tests| steps.run_files(&tests.common)).collect(),
        answers: HashMap::new(),
    }
}

/// The planned steps, as one device sees them.
struct Steps<'a> {
    plan: &'a Plan,
    device: &'a str,
}

impl Steps<'_> {
    fn get(&self, name: &str) -> &PlannedStep {
        self.plan.step(name, Some(self.device))
    }

    fn files(&self, input: &Input) -> Vec<File> {
        match input {
            Input::Path(path) => vec![File::source(path)],
            Input::Step(name) => self.get(name).files().collect(),
        }
    }

    fn header_folder(&self, input: &Input) -> HeaderFolder {
        match input {
            Input::Path(path) => HeaderFolder { path: path.clone(), generated: None },
            Input::Step(name) => {
                HeaderFolder { path: self.get(name).folder_as_seen(), generated: Some(self.files(input)) }
            }
        }
    }

    /// Each file is named by where the program finds it.
    fn preloaded(&self, preload: &Preload) -> Vec<File> {
        let base = match (&preload.base, &preload.files[..]) {
            (None, [Input::Step(name)]) => self.get(name).folder_as_seen(),
            (base, _) => base.clone().expect("only a step has no base"),
        };

        let mut files = Vec::new();
        for file in preload.files.iter().flat_map(|input| self.files(input)) {
            let name: &str = &file.name;
            let below = if &*base == "." { name } else { name.strip_prefix(&*base).unwrap_or(name) };
            files.push(file.named(&format!("{}/{below}", preload.at)));
        }
        files
    }

    fn run_files(&self, run: &Run) -> Vec<File> {
        let mut files = Vec::new();
        for RunFiles { files: inputs, base, at } in &run.files {
            let base = match (base, &inputs[..]) {
                (None, [Input::Step(name)]) => self.get(name).folder_as_seen(),
                (base, _) => base.clone().expect("only a step has no base"),
            };
            for file in inputs.iter().flat_map(|input| self.files(input)) {
                let name = match file.name.strip_prefix(&format!("{base}/")) {
                    Some(below) => at.join(below),
                    None => at.join(&file.name.seen_from(&base)),
                };
                files.push(file.named(&name));
            }
        }
        files
    }
}
