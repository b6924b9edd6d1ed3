//! The nodes that give settings, in a device, a target or an `on` block.

use super::node::{Args, Node, Problems};
use crate::model::{Key, Layer, Named, Origin, Value};

/// The one setting that is a list, and so may repeat.
pub const LIST: &str = "wasm-features";

/// The others.
pub fn single_nodes() -> Vec<&'static str> {
    let mut names: Vec<_> = Key::all().map(Key::node).filter(|&name| name != LIST).collect();
    names.dedup();
    names
}

pub fn read(node: &Node, layer: &mut Layer, problems: &mut Problems) {
    let keys = Key::all().filter(|key| key.node() == node.name());
    let properties: Vec<_> = keys.clone().filter_map(Key::property).collect();
    let has_own_value = keys.clone().any(|key| key.property().is_none());
    node.leaf(if has_own_value { Args::Any } else { Args::None }, &properties, problems);
    for key in keys {
        let (mut words, place) = match key.property().map(|property| node.property(property)) {
            Some(Some(value)) => (vec![value.value.as_str()], value.place.clone()),
            Some(None) => continue,
            // `cpu neon=#false` leaves the model as it was.
            None if node.args.is_empty() && !node.properties.is_empty() => continue,
            None => {
                let mut place = node.place().clone();
                let on_this_line = node.args.iter().rfind(|word| word.place.line == place.line);
                place.span.end = on_this_line.map_or(place.span.end, |word| word.place.span.end);
                (node.args.iter().map(|word| word.value.as_str()).collect(), place)
            }
        };
        if let Some((_, Value::Features(earlier), _)) = layer.0.iter().rfind(|(other, ..)| *other == key) {
            words.extend(earlier);
        }
        match key.value(&words) {
            Ok(value) => layer.0.push((key, value, Origin::Written(place))),
            Err(problem) => problems.add(&place, problem),
        }
    }
}
