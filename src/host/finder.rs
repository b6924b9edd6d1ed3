//! Looks for the tools of one cell, and keeps a list of what it found and what it did not.
//!
//! Callers ask for all their tools before they give up on any, so that one pass names everything that is missing.
//! An error names one tool, and `missing` has them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Host, Remedy, install};
use crate::engine::{File, FilePath, Tool};
use crate::model::{Code, Finding, Findings, Located, Place, ToolChoices, extend_unique};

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
    /// What `--install-missing` brings too, though a build can do without it.
    pub wished: Vec<Remedy>,
}

impl<'a> Finder<'a> {
    pub fn new(host: &'a Host<'a>, blocks: &'a BTreeMap<&'static str, ToolChoices>) -> Self {
        Self { host, blocks, block: "", found: Vec::new(), missing: Vec::new(), wished: Vec::new() }
    }

    /// From here on, roles and the version are those of this toolchain's block.
    pub fn turn_to(&mut self, toolchain: &'static str) {
        self.block = toolchain;
    }

    /// What the manifest's `toolchain` block names for this role.
    pub fn choice(&self, role: &str) -> Option<&'a Located<String>> {
        self.blocks.get(self.block)?.tools.get(role)
    }

    /// A name on `PATH`, or a path from `folder`, in which the command will see itself.
    pub fn users_program(&mut self, name: &str, folder: &FilePath, place: Option<&Place>) -> Result<Program, Findings> {
        if !name.contains('/') || name.starts_with('/') {
            return Ok(Program { tool: self.host.tool(&self.named_at(name, place)?, &[]), file: None });
        }
        let path = folder.join(name);
        self.named_at(&format!("./{path}"), place)?;
        let tool = Tool::among_inputs(name).relying_on(&self.host.tool(path.as_ref(), &[]));
        Ok(Program { tool, file: Some(File::source(&path).named(name)) })
    }

    /// This very program, for the actions that its hidden commands carry out.
    pub fn handheld(&mut self) -> Result<Tool, Findings> {
        let path = std::env::current_exe().unwrap_or_default();
        let name = path.to_string_lossy();
        // Unless it has gone, it is not listed among the tools.
        let found = match self.host.which(&name) {
            Some(found) => found,
            None => self.program(&name)?,
        };
        Ok(Tool { search: [].into(), ..self.host.tool(&found, &[]) })
    }

    /// The program that the manifest chose for `role`, or else `default`.
    pub fn chosen(&mut self, role: &str, default: &str) -> Result<PathBuf, Findings> {
        let name = self.choice(role).map_or(default, |choice| &choice.value).to_owned();
        self.for_role(role, &name)
    }

    /// A program whose name follows from the manifest's choice for `role`, which is blamed if it is missing.
    pub fn for_role(&mut self, role: &str, name: &str) -> Result<PathBuf, Findings> {
        self.named_at(name, self.choice(role).map(|choice| choice.place.clone()).as_ref())
    }

    pub fn program(&mut self, name: &str) -> Result<PathBuf, Findings> {
        self.named_at(name, None)
    }

    pub fn named_at(&mut self, name: &str, place: Option<&Place>) -> Result<PathBuf, Findings> {
        if let Some(path) = self.host.which(name) {
            self.have(name, &path);
            return Ok(path);
        }
        let problem = if name.contains('/') { "is no executable file" } else { "is not on PATH" };
        let mut finding = Finding::error(Code::ToolMissing, format!("`{name}` {problem}")).at(place);
        if name.contains('/') && self.host.files.is_file(name) {
            finding = finding.fix(format!("run `chmod +x {name}`"));
        }
        Err(self.lack(name, finding, Remedy::for_program(name)))
    }

    pub fn have(&mut self, name: &str, path: &Path) {
        self.found.push(Found { name: name.into(), path: path.into() });
    }

    /// Notes a missing tool, and returns the error for it.
    pub fn lack(&mut self, name: &str, mut finding: Finding, remedies: Vec<Remedy>) -> Findings {
        if finding.fix.is_none() {
            finding.fix = Some(install::advice(&remedies));
        }
        let missing = Missing { name: name.into(), finding: finding.clone(), remedies };
        if !self.missing.contains(&missing) {
            self.missing.push(missing);
        }
        finding.into()
    }

    /// All that has been found missing, and then the rest of `error`.
    pub fn with_missing(&self, error: Findings) -> Findings {
        let mut all: Vec<_> = self.missing.iter().map(|missing| missing.finding.clone()).collect();
        extend_unique(&mut all, error.clone());
        Findings::check(all).err().unwrap_or(error)
    }

    /// The `version` in the manifest's `toolchain` block.
    pub fn wanted_version(&self) -> Option<&'a Located<String>> {
        self.blocks.get(self.block)?.version.as_ref()
    }

    /// Holds a toolchain's main program to the manifest's `version`.
    pub fn version(&mut self, program: &Path) -> Result<String, Findings> {
        if let Some(wanted) = self.wanted_version()
            && !self.has_wanted_version(program)
        {
            let finding = self.wrong_version(program, wanted);
            return Err(self.lack(&program.display().to_string(), finding, Vec::new()));
        }
        Ok(self.host.version(program).unwrap_or_default())
    }

    /// "3.1" admits 3.1.6.
    pub(super) fn has_wanted_version(&self, program: &Path) -> bool {
        let Some(wanted) = self.wanted_version() else { return true };
        self.host.version(program).is_some_and(|own| format!("{own}.").starts_with(&format!("{}.", wanted.value)))
    }

    pub(super) fn wrong_version(&self, program: &Path, wanted: &Located<String>) -> Finding {
        let name = program.display();
        let finding = match self.host.version(program) {
            Some(version) => {
                Finding::error(Code::ToolMissing, format!("{name} is version {version}, not {}", wanted.value))
                    .fix(format!("put version {} first on PATH, or write `version \"{version}\"`", wanted.value))
            }
            None => Finding::error(Code::ToolMissing, format!("`{name} --version` gives no version"))
                .fix(format!("install version {}, or remove `version`", wanted.value)),
        };
        finding.at(&wanted.place)
    }
}
