//! The plugins that ship with handheld. Each is a process of its own that speaks the protocol of docs/plugins.md, and
//! nothing here uses the rest of the program.

mod cmake;
mod wasm2c;

use serde_json::{Value, json};

/// A reply, or an objection.
type Plan = fn(&Value) -> Result<Value, Value>;

/// Each with the nodes that it takes.
const ALL: &[(&str, &[&str], Plan)] = &[("cmake", cmake::NODES, cmake::plan), ("wasm2c", wasm2c::NODES, wasm2c::plan)];

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|(name, ..)| *name).collect()
}

/// Reads the request from stdin, and prints the reply.
pub fn serve(name: &str) -> anyhow::Result<()> {
    let Some((_, nodes, plan)) = ALL.iter().find(|(known, ..)| *known == name) else {
        anyhow::bail!("there is no plugin `{name}`")
    };
    let plan = plan(&serde_json::from_reader(std::io::stdin().lock())?);
    let mut reply = plan.unwrap_or_else(|objection| json!({ "errors": [objection] }));
    (reply["protocol"], reply["nodes"]) = (json!(1), json!(nodes));
    Ok(serde_json::to_writer(std::io::stdout().lock(), &reply)?)
}

fn objection(message: &str, fix: &str) -> Value {
    json!({ "message": message, "fix": fix })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}
