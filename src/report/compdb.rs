//! Clang's compilation database, which editors and analysers read.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::plan::Plan;

/// One entry for each source and distinct command. Generated files are where a build publishes them.
pub fn json(plan: &Plan, root: &Path) -> Value {
    let products = plan.cells.iter().filter_map(|planned| Some(&planned.build.as_ref()?.product));
    let compiles = products.flat_map(|product| product.objects.iter().zip(&product.compile_commands));
    let entries = compiles.map(|(object, command)| {
        let mut arguments = vec![command.tool.path.to_string_lossy().into_owned()];
        arguments.extend(command.args.iter().map(ToString::to_string));
        arguments.extend(["-c".into(), object.name.as_argument()]);
        (&object.name, arguments)
    });
    let mut seen = HashSet::new();
    let distinct = entries.filter(|entry| seen.insert(entry.clone()));
    distinct
        .map(|(file, arguments)| json!({ "directory": root.to_string_lossy(), "file": file, "arguments": arguments }))
        .collect()
}
