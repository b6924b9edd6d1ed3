//! The limits that the sizes of a cell's files are held to.

use crate::model::{Cell, Code, Finding, Key, Value, units};

pub fn over_budget(cell: &Cell, size: u64) -> Option<Finding> {
    let budget = cell.recipe.budget.size.as_ref().filter(|budget| size > budget.value)?;
    let message = format!("the outputs take {size} bytes, over the budget of {}", units::size(budget.value));
    let fix =
        format!("make them smaller, or write `budget size=\"{}\"`", units::size(size.next_multiple_of(units::KIB)));
    Some(Finding::error(Code::OverBudget, message).setting("budget.size").fix(fix).at(&budget.place))
}

/// Packaged files stay in the browser's memory, beside the program's. `memory` is the most that a run grew that to.
pub fn over_memory_limit(cell: &Cell, packaged: u64, memory: Option<u64>) -> Option<Finding> {
    let (initial, limit) = (cell.settings.number(Key::HeapInitial), cell.settings.memory_limit()?);
    let memory = memory.unwrap_or(initial);
    if packaged == 0 || packaged + memory <= limit {
        return None;
    }
    let [files, own] = [packaged, memory].map(units::rough_size);
    let message =
        format!("{files} of preloaded files and {own} of memory are over the `memory-limit` of {}", units::size(limit));
    let key = if memory > initial { Key::HeapMax } else { Key::HeapInitial };
    let fix = match limit.saturating_sub(packaged) / units::MIB {
        0 => "preload less, and fetch the rest when it is needed".into(),
        room => format!("preload less, or {}", cell.edit(key, &Value::Size(room * units::MIB))),
    };
    Some(Finding::error(Code::HeapOverLimit, message).setting(Key::MemoryLimit).fix(fix))
}
