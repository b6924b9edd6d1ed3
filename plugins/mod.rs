//! The plugins that ship with handheld. Each is a process of its own that speaks the protocol of docs/reference/plugins.md, and
//! nothing here uses the rest of the program.

mod wasm2c;

use serde_json::{Value, json};

struct Plugin {
    name: &'static str,
    /// The manifest nodes that it takes.
    nodes: &'static [&'static str],
    /// Turns a request into a reply, or into an error for the user.
    plan: fn(&Value) -> Result<Value, Value>,
}

const ALL: &[Plugin] = &[Plugin { name: "wasm2c", nodes: wasm2c::NODES, plan: wasm2c::plan }];

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|plugin| plugin.name).collect()
}

/// Reads the request from stdin, and prints the reply.
pub fn serve(name: &str) -> anyhow::Result<()> {
    let Some(plugin) = ALL.iter().find(|plugin| plugin.name == name) else {
        anyhow::bail!("there is no plugin `{name}`")
    };

    let request = serde_json::from_reader(std::io::stdin().lock())?;
    let mut reply = match (plugin.plan)(&request) {
        Ok(reply) => reply,
        Err(error) => json!({ "errors": [error] }),
    };
    reply["protocol"] = json!(1);
    reply["nodes"] = json!(plugin.nodes);
    Ok(serde_json::to_writer(std::io::stdout().lock(), &reply)?)
}

fn error(message: &str, fix: &str) -> Value {
    json!({ "message": message, "fix": fix })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}
