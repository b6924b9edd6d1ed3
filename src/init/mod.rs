//! `init`: looks at a folder, and writes a manifest that builds what is there.

mod projects;
mod sources;

use std::fs;
use std::io::{ErrorKind, Write};

use crate::build::Project;
use crate::host::{Finder, Host};
use crate::model::{Code, Finding};

const HEAD: &str = r#"// `handheld build` builds each target for each device, and runs it under that device's limits.

// These are built in; `handheld devices --all` lists the others. A block changes one: { heap max="64MiB"; }
device "iphone-6"
device "nexus-5"
device "pixel-8"
"#;

const RUN_HINT: &str = r#"// Without a `run`, it must exit with 0. `handheld fit` measures the memory that the runs need.
    // run "demo" { args "1"; expect stdout="done"; }"#;

struct Target {
    name: String,
    /// Like `toolchain="native"`.
    properties: String,
    nodes: Vec<String>,
    is_program: bool,
}

/// What a folder holds.
#[derive(Default)]
struct Draft {
    /// Nodes that the targets need.
    preamble: Vec<String>,
    targets: Vec<Target>,
}

impl Draft {
    fn add(&mut self, wanted: &str, properties: &str, kind: Option<&str>, nodes: Vec<String>) {
        let words =
            wanted.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)).filter(|word| !word.is_empty());
        let plain = words.collect::<Vec<_>>().join("-");
        let base =
            Some(plain.trim_matches(['.', '_', '-'])).filter(|name| (1..90).contains(&name.len())).unwrap_or("app");
        let mut names = [base.to_owned()].into_iter().chain((2..).map(|number| format!("{base}-{number}")));
        let name =
            names.find(|name| self.targets.iter().all(|target| target.name != *name)).expect("numbers do not end");
        let properties = properties.to_owned() + &kind.map(|kind| format!(" kind=\"{kind}\"")).unwrap_or_default();
        self.targets.push(Target { name, properties, nodes, is_program: kind.is_none() });
    }

    fn text(&self) -> String {
        let first_program = self.targets.iter().position(|target| target.is_program);
        let block = |(index, Target { name, properties, nodes, .. }): (usize, &Target)| {
            let lines = nodes.iter().map(String::as_str).chain((Some(index) == first_program).then_some(RUN_HINT));
            format!(
                "\ntarget \"{name}\" {properties} {{\n{}}}\n",
                lines.map(|line| format!("    {line}\n")).collect::<String>()
            )
        };
        let preamble = self.preamble.iter().map(|node| format!("\n{node}\n"));
        [HEAD.into()].into_iter().chain(preamble).chain(self.targets.iter().enumerate().map(block)).collect()
    }
}

/// A KDL string.
fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.chars()
            .map(|c| if c.is_control() || "\"\\".contains(c) { c.escape_default().to_string() } else { c.into() })
            .collect::<String>()
    )
}

fn node<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    values.into_iter().fold(name.into(), |line, value| format!("{line} {}", quoted(value)))
}

/// Returns the names of the targets.
pub fn write(project: &Project) -> Result<Vec<String>, Vec<Finding>> {
    let refuse = |message: String, fix: &str| vec![Finding::error(Code::BadInput, message).fix(fix)];
    let (root, file) = (&project.locations.root, project.manifest_file()?);
    let exists = || refuse(format!("{file} exists already"), "edit it, or name another with `-f`");
    if root.join(file).symlink_metadata().is_ok() {
        return Err(exists());
    }
    let (files, blocks) = (project.files()?, Default::default());
    let host = Host::new(&files, &project.tools);
    let mut finder = Finder::new(&host, &blocks);
    let draft = match () {
        () if root.join("Cargo.toml").is_file() => projects::cargo(root, &mut finder),
        () if root.join("CMakeLists.txt").is_file() => projects::cmake(root, &mut finder),
        () => Some(sources::draft(root)),
    };
    let draft = draft.ok_or_else(|| {
        finder.missing.into_iter().map(|missing| missing.finding).chain(finder.refusals).collect::<Vec<_>>()
    })?;
    if draft.targets.is_empty() {
        let message =
            "found no C, C++ or C# sources, and no Cargo.toml or CMakeLists.txt that names a program or library";
        return Err(refuse(
            message.into(),
            "run it in the project's folder; docs/existing-builds.md shows how to use a script",
        ));
    }
    match fs::File::create_new(root.join(file)).and_then(|mut new| new.write_all(draft.text().as_bytes())) {
        Ok(()) => Ok(draft.targets.into_iter().map(|target| target.name).collect()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(exists()),
        Err(error) => Err(refuse(format!("cannot write {file}: {error}"), "check the folder's permissions")),
    }
}
