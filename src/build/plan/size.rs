//! How many actions a build has at least. Counting them takes a moment, and planning too many would take all memory.

use std::collections::HashMap;

use super::step::in_order;
use crate::manifest::{Manifest, Selected};
use crate::model::{Code, Finding, Findings, Input, Pattern};

pub const MOST_ACTIONS: usize = 500_000;

pub fn too_many_actions() -> Finding {
    let finding = Finding::error(Code::Manifest, format!("with this, the build has over {MOST_ACTIONS} actions"));
    finding.fix("select fewer targets or devices, or let one action take several files")
}

/// Counts the actions of steps. Compiles cannot be counted so, as only planning shows which of them devices share.
pub fn of_steps(manifest: &Manifest, selected: &Selected) -> Result<usize, Findings> {
    let own = selected.steps.iter().map(|(name, device)| (&**name, device.as_deref()));
    let cells = selected.cells.iter().filter(|cell| cell.obstacle().is_none());
    let of_cells =
        cells.flat_map(|cell| cell.recipe.steps.iter().map(|step| (&*step.value, Some(&*cell.device.value))));

    let mut total = 0;
    let mut outputs: HashMap<(&str, Option<&str>), usize> = HashMap::new();
    for (name, device) in own.chain(of_cells) {
        let key = |name: &str| {
            let step = manifest.step(name);
            (&*step.name.value, if step.per_device { device } else { None })
        };
        for step in in_order(manifest, name, |name| outputs.contains_key(&key(name))) {
            let files_of = |input: &Input| match input {
                Input::Path(_) => 1,
                Input::Step(name) => outputs[&key(name)],
            };
            let actions = match &step.each {
                Some(Pattern::Known(inputs)) => inputs.iter().map(files_of).sum(),
                Some(Pattern::Late(_)) | None => 1,
            };
            total += actions;
            if total > MOST_ACTIONS {
                return Err(too_many_actions().at(&step.name.place).into());
            }
            outputs.insert(key(&step.name.value), actions * step.outputs.len());
        }
    }
    Ok(total)
}
