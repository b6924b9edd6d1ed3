//! What is said to a plugin, and what it says back. docs/reference/plugins.md is the contract.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::{Ending, FilePath, Files};
use crate::model::{Cell, Named, PluginNode, units};

const VERSION: u64 = 1;
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_ACTIONS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    #[serde(rename = "protocol")]
    _protocol: u64,
    /// The names of the nodes that it knows.
    #[serde(default)]
    pub nodes: Vec<String>,
    #[serde(default)]
    pub errors: Vec<Objection>,
    #[serde(default)]
    pub actions: Vec<RequestedAction>,
    #[serde(default)]
    pub product: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Objection {
    pub message: String,
    pub fix: Option<String>,
    /// An index into the request's `nodes`.
    pub node: Option<usize>,
}

/// `expecting` keeps this type's name out of the errors that a plugin's author reads.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Step")]
pub struct RequestedAction {
    pub label: String,
    pub command: Vec<String>,
    pub outputs: Vec<String>,
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Inputs that the plugin writes itself, by name.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub compiles: bool,
}

/// `deps` are each with the names under which actions see its files.
pub fn request(cell: &Cell, deps: &[(&Cell, Vec<FilePath>)]) -> Value {
    let node = |node: &PluginNode| {
        let properties: Value = node.properties.iter().cloned().collect();
        json!({ "name": node.name.value, "args": node.args, "properties": properties })
    };
    let dep = |(cell, files): &(&Cell, Vec<FilePath>)| {
        json!({
            "target": cell.target.value,
            "platform": cell.platform.name,
            "kind": cell.kind.name(),
            "files": files,
        })
    };
    json!({
        "protocol": VERSION,
        "target": cell.target.value,
        "device": cell.device.value,
        "platform": cell.platform.name,
        "kind": cell.kind.name(),
        "settings": cell.settings.iter().map(|(key, ..)| (key.name(), cell.settings.json(key))).collect::<Value>(),
        "nodes": cell.recipe.plugin_nodes.iter().map(node).collect::<Value>(),
        "deps": deps.iter().map(dep).collect::<Value>(),
    })
}

/// An error's first line says what the plugin did, and any more are its own words.
pub fn ask(mut plugin: Command, request: &Value, files: &Files) -> Result<Reply> {
    let outcome = files
        .ask(&mut plugin, format!("{request}\n").as_bytes(), PATIENCE)
        .map_err(|error| anyhow!("could not be started: {error}"))?;
    match &outcome.ending {
        Ending::Exit(0) => ensure!(!outcome.truncated, "printed more than 8MiB"),
        Ending::TimedOut => bail!("gave no answer within {}\n{}", units::duration(PATIENCE), outcome.stderr),
        ending => bail!("{ending}\n{}", outcome.stderr),
    }

    let printed = &outcome.stdout;
    let reply: Value = serde_json::from_str(printed).map_err(|error| anyhow!("printed no JSON: {error}\n{printed}"))?;
    let version = &reply["protocol"];
    ensure!(*version == VERSION, "answered with `\"protocol\": {version}`, and this handheld speaks version {VERSION}");

    let reply: Reply =
        serde_json::from_str(printed).map_err(|error| anyhow!("did not keep to the protocol: {error}"))?;
    ensure!(reply.actions.len() <= MOST_ACTIONS, "planned more than {MOST_ACTIONS} actions");
    Ok(reply)
}
