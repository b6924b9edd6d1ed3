//! `init`: looks at a folder, and writes a manifest that builds what is there, and a workflow for CI.

mod cargo;
mod cmake;
mod dotnet;
mod finished;
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::build::Project;
use crate::host::{Finder, Host};
use crate::model::{Code, Finding, Findings, listing};
use crate::task::matrix::System;

const HEAD: &str = r#"// `handheld build` builds each target for each device, and runs it under that device's limits.

// These are built in; `handheld devices --all` lists the others. A block changes one: { heap max="64MiB"; }
device "iphone-6"
device "nexus-5"
device "pixel-8"
"#;

/// People ship one binary for each ABI. So it is built for the oldest device that takes it, and validated on them all.
fn one_build_for_each_abi(platform: &str) -> Vec<String> {
    let comment = "// As you would ship it: built for the oldest device, and validated on all that can take it.";
    let node =
        if platform == "native" { r#"on "arch:arm64" { build-for "iphone-6"; }"# } else { r#"build-for "iphone-6""# };
    vec![comment.into(), node.into()]
}

const RUN_HINT: &str = r#"// Without a `run`, it must exit with 0. `handheld fit` measures the memory that the runs need.
    // run "demo" { args "1"; expect stdout="done"; }"#;

struct Target {
    name: String,
    /// Like `toolchain="native"`.
    properties: String,
    nodes: Vec<String>,
    /// Whether it is a program with nothing to say how it is run.
    wants_run: bool,
    /// Why it is only offered, as a comment.
    doubt: Option<String>,
}

/// What a folder holds.
#[derive(Default)]
struct Draft {
    /// Nodes that the targets need.
    preamble: Vec<String>,
    targets: Vec<Target>,
    /// What the folder has more, each with what to do about it.
    left_out: Vec<String>,
}

impl Draft {
    fn add(&mut self, wanted: &str, properties: &str, kind: Option<&str>, nodes: Vec<String>) -> &mut Target {
        let name = self.free_name(&valid_name(wanted));
        let properties = match kind {
            Some(kind) => format!("{properties} kind=\"{kind}\""),
            None => properties.to_owned(),
        };
        let wants_run = kind.is_none() && !nodes.iter().any(|node| node.starts_with("tests "));
        self.targets.push(Target { name, properties, nodes, wants_run, doubt: None });
        self.targets.last_mut().expect("it was just added")
    }

    /// Notes names that have no target, if there are any.
    fn leave_out<'a>(&mut self, what: &str, names: impl IntoIterator<Item = &'a str>, advice: &str) {
        let names: Vec<_> = names.into_iter().collect();
        if !names.is_empty() {
            self.left_out.push(format!("{what} {}: {advice}", listing(names)));
        }
    }

    fn free_name(&self, base: &str) -> String {
        let mut name = base.to_owned();
        let mut number = 1;
        while self.targets.iter().any(|target| target.name == name) {
            number += 1;
            name = format!("{base}-{number}");
        }
        name
    }

    fn text(&self) -> String {
        let mut text = HEAD.to_owned();
        for node in &self.preamble {
            text += &format!("\n{node}\n");
        }

        let first_program = self.targets.iter().position(|target| target.wants_run);
        for (index, target) in self.targets.iter().enumerate() {
            let start = target
                .doubt
                .as_ref()
                .map(|why| format!("// Remove the `/-` to try it, though {why}.\n/-"))
                .unwrap_or_default();
            text += &format!("\n{start}target \"{}\" {} {{\n", target.name, target.properties);
            for node in &target.nodes {
                text += &format!("    {node}\n");
            }
            if first_program == Some(index) {
                text += &format!("    {RUN_HINT}\n");
            }
            text += "}\n";
        }
        text
    }
}

/// Makes a name that a manifest accepts, and that leaves room for a number after it.
fn valid_name(wanted: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c);
    let words: Vec<_> = wanted.split(is_separator).filter(|word| !word.is_empty()).collect();
    let joined = words.join("-");
    let name = joined.trim_matches(['.', '_', '-']);
    if (1..90).contains(&name.len()) { name.into() } else { "app".into() }
}

/// A KDL string.
fn quoted(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() || matches!(character, '"' | '\\') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    format!("\"{escaped}\"")
}

fn node<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    let mut line = name.to_owned();
    for value in values {
        line.push(' ');
        line += &quoted(value);
    }
    line
}

pub struct Written {
    pub files: Vec<String>,
    pub targets: Vec<String>,
    pub left_out: Vec<String>,
}

fn refuse(message: String, fix: &str) -> Findings {
    Finding::error(Code::BadInput, message).fix(fix).into()
}

fn unreadable(message: &str, error: &dyn std::fmt::Display) -> Finding {
    Finding::error(Code::BadInput, message).quoting(&error.to_string()).fix("mend what it reports")
}

/// With a CI system, a manifest that is there is no obstacle.
pub fn write(project: &Project, system: Option<System>) -> Result<Written, Findings> {
    let root = &project.locations.root;
    let manifest: &str = project.manifest_file()?;
    let is_there = |name: &str| root.join(name).symlink_metadata().is_ok();
    let exists = |name: &str| {
        let fix =
            if name == manifest { "edit it, or name another with `-f`" } else { "move it aside, and merge the two" };
        refuse(format!("{name} exists already"), fix)
    };

    let needs_manifest = system.is_none() || !is_there(manifest);
    if needs_manifest && is_there(manifest) {
        return Err(exists(manifest));
    }
    let workflow = system.map(System::workflow).unwrap_or_default();
    if let Some((name, _)) = workflow.iter().find(|(name, _)| is_there(name)) {
        return Err(exists(name));
    }

    let create = |name: &str, text: &str| match create_file(root, name, text) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists && is_there(name) => Err(exists(name)),
        Err(error) => Err(refuse(format!("cannot write {name}: {error}"), "check the folder's permissions")),
    };
    let mut written = Written { files: Vec::new(), targets: Vec::new(), left_out: Vec::new() };
    if needs_manifest {
        let draft = draft(project)?;
        create(manifest, &draft.text())?;
        written.files.push(manifest.into());
        written.left_out = draft.left_out;
        for Target { name, doubt, .. } in draft.targets {
            match doubt {
                Some(why) => written.left_out.push(format!("the target {name}, which is there as a comment: {why}")),
                None => written.targets.push(name),
            }
        }
    }
    for &(name, text) in workflow {
        create(name, text)?;
        written.files.push(name.into());
    }
    Ok(written)
}

fn create_file(root: &Path, name: &str, text: &str) -> io::Result<()> {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    fs::File::create_new(&path)?.write_all(text.as_bytes())
}

fn draft(project: &Project) -> Result<Draft, Findings> {
    let root = &project.locations.root;
    let files = project.files()?;
    let tool_choices = BTreeMap::new();
    let host = Host::new(&files, &project.tools);
    let mut finder = Finder::new(&host, &tool_choices);

    let mut draft = if root.join("Cargo.toml").is_file() {
        cargo::draft(root, &mut finder).map_err(|error| finder.with_missing(error))?
    } else if root.join("CMakeLists.txt").is_file() {
        cmake::draft(root, &mut finder)?
    } else {
        sources::draft(root)
    };
    if root.join("Cargo.toml").is_file() && root.join("CMakeLists.txt").is_file() {
        draft.leave_out("the project of", ["CMakeLists.txt"], "Cargo.toml came first; see docs/existing-builds.md");
    }
    let has_other_build = ["Cargo.toml", "CMakeLists.txt"].iter().any(|name| root.join(name).is_file());
    if !dotnet::add(&mut draft, root, &files) && !has_other_build {
        sources::add_csharp_targets(&mut draft, root);
    }
    finished::add(&mut draft, root);
    if draft.targets.is_empty() {
        let message = "found no C, C++ or C# sources, no web folder or Android package, and no Cargo.toml, CMakeLists.txt or .csproj that names a program or library";
        let fix = "run it in the project's folder; docs/existing-builds.md shows how to use a script, and \
                   `handheld inspect FILE` checks a finished file, such as an xcframework, with no manifest";
        return Err(refuse(message.into(), fix));
    }
    Ok(draft)
}
