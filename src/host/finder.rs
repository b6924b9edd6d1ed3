//! Looks for the tools of one cell, and keeps a list of what it found and what it did not.
//!
//! Callers ask for all their tools before they give up on any, so that one pass names everything that is missing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Host, Remedy, install};
use crate::engine::{File, FilePath, Tool};
use crate::model::{Code, Finding, Located, Place, ToolChoices};

#[derive(Clone, PartialEq)]
pub struct Found {
    pub name: String,
    pub path: PathBuf,
}

#[derive(Clone, PartialEq)]
pub struct Missing {
    pub name: String,
    pub finding: Finding,
    pub remedies: Vec<Remedy>,
}

/// A program that a user's command starts.
#[derive(Clone)]
pub struct Program {
    pub tool: Tool,
    /// One of the project's own is an input too.
    pub file: Option<File>,
}

pub struct Finder<'a> {
    pub host: &'a Host<'a>,
    /// The manifest's `toolchain` blocks, and the name of the one that holds for now.
    blocks: &'a BTreeMap<&'static str, ToolChoices>,
    block: &'static str,
    pub found: Vec<Found>,
    pub missing: Vec<Missing>,
    /// Other reasons why the cell cannot be planned.
    pub refusals: Vec<Finding>,
}

impl<'a> Finder<'a> {
    pub fn new(host: &'a Host<'a>, blocks: &'a BTreeMap<&'static str, ToolChoices>) -> Self {
        Self { host, blocks, block: "", found: Vec::new(), missing: Vec::new(), refusals: Vec::new() }
    }

    /// From here on, roles and the version are those of this toolchain's block.
    pub fn turn_to(&mut self, toolchain: &'static str) {
        self.block = toolchain;
    }

    /// What the manifest's `toolchain` block names for this role.
    pub fn choice(&self, role: &str) -> Option<&'a Located<String>> {
        self.blocks.get(self.block)?.tools.get(role)
    }

    /// The value, or else nothing and a refusal.
    pub fn accept<T>(&mut self, result: Result<T, impl Into<Box<Finding>>>) -> Option<T> {
        result.map_err(|finding| self.refusals.push(*finding.into())).ok()
    }

    /// A name on `PATH`, or a path from `folder`, in which the command will see itself.
    pub fn users_program(&mut self, name: &str, folder: &FilePath, place: Option<&Place>) -> Option<Program> {
        if !name.contains('/') || name.starts_with('/') {
            return Some(Program { tool: self.host.tool(&self.named_at(name, place)?, &[]), file: None });
        }
        let path = folder.join(name);
        self.named_at(&format!("./{path}"), place)?;
        let tool = Tool::among_inputs(name).relying_on(&self.host.tool(path.as_ref(), &[]));
        Some(Program { tool, file: Some(File::source(&path).named(name)) })
    }

    /// This very program, for the actions that its hidden commands carry out.
    pub fn handheld(&mut self) -> Option<Tool> {
        let path = std::env::current_exe().unwrap_or_default();
        let found = self.host.which(&path.to_string_lossy()).or_else(|| self.program(&path.to_string_lossy()))?;
        Some(Tool { search: [].into(), ..self.host.tool(&found, &[]) })
    }

    /// The program that the manifest chose for `role`, or else `default`.
    pub fn chosen(&mut self, role: &str, default: &str) -> Option<PathBuf> {
        let name = self.choice(role).map_or(default, |choice| &choice.value).to_owned();
        self.for_role(role, &name)
    }

    /// A program whose name follows from the manifest's choice for `role`, which is blamed if it is missing.
    pub fn for_role(&mut self, role: &str, name: &str) -> Option<PathBuf> {
        self.named_at(name, self.choice(role).map(|choice| choice.place.clone()).as_ref())
    }

    pub fn program(&mut self, name: &str) -> Option<PathBuf> {
        self.named_at(name, None)
    }

    pub fn named_at(&mut self, name: &str, place: Option<&Place>) -> Option<PathBuf> {
        let path = self.host.which(name);
        match &path {
            Some(path) => self.have(name, path),
            None => {
                let whereabouts = if name.contains('/') { "is no executable file" } else { "is not on PATH" };
                let finding = Finding::error(Code::ToolMissing, format!("`{name}` {whereabouts}")).at(place);
                let lacks_mode = name.contains('/') && self.host.files.is_file(name);
                let fix = lacks_mode.then(|| format!("run `chmod +x {name}`"));
                self.lack(name, Finding { fix, ..finding }, Remedy::for_program(name));
            }
        }
        path
    }

    pub fn have(&mut self, name: &str, path: &Path) {
        self.found.push(Found { name: name.into(), path: path.into() });
    }

    pub fn lack(&mut self, name: &str, mut finding: Finding, remedies: Vec<Remedy>) {
        finding.fix = finding.fix.or_else(|| Some(install::advice(&remedies)));
        let missing = Missing { name: name.into(), finding, remedies };
        if !self.missing.contains(&missing) {
            self.missing.push(missing);
        }
    }

    /// Holds a toolchain's main program to the manifest's `version`, in which "3.1" admits 3.1.6.
    pub fn version(&mut self, program: &Path) -> Option<String> {
        let (name, wanted) =
            (program.display().to_string(), self.blocks.get(self.block).and_then(|block| block.version.clone()));
        let finding = match (self.host.version(program), wanted) {
            (Some(version), Some(wanted)) if !format!("{version}.").starts_with(&format!("{}.", wanted.value)) => {
                Finding::error(Code::ToolMissing, format!("{name} is version {version}, not {}", wanted.value))
                    .fix(format!("put version {} first on PATH, or write `version \"{version}\"`", wanted.value))
                    .at(&wanted.place)
            }
            (None, Some(wanted)) => Finding::error(Code::ToolMissing, format!("`{name} --version` gives no version"))
                .fix("mend its installation, or remove `version`")
                .at(&wanted.place),
            (version, _) => return Some(version.unwrap_or_default()),
        };
        self.lack(&name, finding, Vec::new());
        None
    }
}
