//! Reads a manifest and the files that it includes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::device::{self, Declaration};
use super::node::{self, Args, Node, Problems, Word};
use super::paths::Folder;
use super::target::{self, Target};
use super::{Manifest, step, tree};
use crate::engine::{FilePath, Files};
use crate::model::{Place, Problem, Step, ToolChoices, ToolchainSpec, units};

const LARGEST_FILE: u64 = units::MIB;
const DEEPEST_INCLUDE: usize = 16;

pub struct Loader<'a> {
    files: &'a Files,
    out: &'a FilePath,
    specs: &'a [&'static ToolchainSpec],
    problems: &'a mut Problems,
    /// The files being read, outermost first, and all that have been.
    open: Vec<PathBuf>,
    read: HashSet<PathBuf>,
    /// Every declared name, by kind of node, even where the rest of the node is wrong.
    pub names: HashMap<(String, String), Place>,
    /// False once a file could not be parsed: names that seem unknown may then be declared in it.
    pub whole: bool,
    devices: Vec<Declaration>,
    targets: Vec<Target>,
    steps: Vec<Step>,
    tools: BTreeMap<&'static str, ToolChoices>,
}

impl<'a> Loader<'a> {
    pub fn new(
        files: &'a Files,
        out: &'a FilePath,
        specs: &'a [&'static ToolchainSpec],
        problems: &'a mut Problems,
    ) -> Self {
        Self {
            files,
            out,
            specs,
            problems,
            open: Vec::new(),
            read: HashSet::new(),
            names: HashMap::new(),
            whole: true,
            devices: Vec::new(),
            targets: Vec::new(),
            steps: Vec::new(),
            tools: BTreeMap::new(),
        }
    }

    pub fn finish(self) -> Manifest {
        let devices = if self.whole { device::inherit(&self.devices, self.problems) } else { Vec::new() };
        Manifest { devices, targets: self.targets, steps: self.steps, tools: self.tools, ..Manifest::default() }
    }

    pub fn file(&mut self, path: &FilePath, included_at: Option<&Place>) {
        let top = tree::top_of(path);
        let identity = self.files.root().join(path).canonicalize().unwrap_or_default();
        if self.open.contains(&identity) || self.open.len() > DEEPEST_INCLUDE {
            let message = format!("including `{path}` forms a cycle, or nests more than {DEEPEST_INCLUDE} files");
            return self.problems.add(included_at.unwrap_or(&top), Problem::new(message, "remove this `include`"));
        }
        if !self.read.insert(identity.clone()) {
            return;
        }
        let _ = self.files.stat(path);
        let text = read_text(&self.files.root().join(path)).map_err(|problem| self.problems.add(&top, problem));
        let Some(nodes) = text.ok().and_then(|text| tree::parse(path, &text, self.problems)) else {
            self.whole = false;
            return;
        };
        self.open.push(identity);
        let folder = Folder { files: self.files, out: self.out, path: path.parent() };
        for node in
            node::known(&nodes, "node", &[], &["device", "target", "step", "toolchain", "include"], self.problems)
        {
            self.node(node, &folder);
        }
        self.open.pop();
    }

    fn node(&mut self, node: &Node, folder: &Folder) {
        match node.name() {
            "include" => {
                for word in node.leaf(Args::Some, &[], self.problems) {
                    let files = self.problems.read(word, |text| folder.files(text));
                    self.whole &= files.is_some();
                    for path in files.map(|files| files.value).unwrap_or_default() {
                        // `include "*.kdl"` need not leave out the file that says it.
                        if *path != *word.place.file || folder.path.join(&word.value) == path {
                            self.file(&path, Some(&word.place));
                        }
                    }
                }
            }
            "device" => {
                let (is_new, device) = (self.declare(node), device::read(node, self.problems));
                self.devices.extend(device.filter(|_| is_new));
            }
            "target" => {
                let (is_new, target) = (self.declare(node), target::read(node, folder, self.specs, self.problems));
                self.targets.extend(target.filter(|_| is_new));
            }
            "step" => {
                let (is_new, step) = (self.declare(node), step::read(node, folder, self.problems));
                self.steps.extend(step.filter(|_| is_new));
            }
            _ => {
                self.declare(node);
                self.toolchain(node, folder);
            }
        }
    }

    fn declare(&mut self, node: &Node) -> bool {
        let Some(name) = node.args.first() else { return true };
        match self.names.insert((node.name().into(), name.value.clone()), name.place.clone()) {
            Some(first) => self.problems.repeated(&format!("{} \"{}\"", node.name(), name.value), &name.place, &first),
            None => return true,
        }
        false
    }

    fn toolchain(&mut self, node: &Node, folder: &Folder) {
        let name = node.head(Args::One, &[], self.problems).first();
        let spec = name.and_then(|word| self.problems.read(word, |name| target::find_toolchain(name, self.specs)));
        let Some(spec) = spec.map(|spec| spec.value) else { return };
        let mut choices = ToolChoices::default();
        for child in node.block(&[spec.tools, &["version"]].concat(), &[], self.problems) {
            let Some(word) = child.leaf(Args::One, &[], self.problems).first() else { continue };
            match child.name() {
                "version" => choices.version = Some(word.clone()),
                tool => drop(choices.tools.insert(tool.into(), program(word, folder))),
            }
        }
        self.tools.insert(spec.name, choices);
    }
}

fn program(word: &Word, folder: &Folder) -> Word {
    match folder.path.join(&word.value) {
        _ if !word.value.contains('/') => word.clone(),
        path if path.contains('/') => word.with(path.to_string()),
        path => word.with(format!("./{path}")),
    }
}

fn read_text(path: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(Problem::new(format!("cannot read this file: {error}"), "check its name and permissions")),
        Ok(size) if size as u64 > LARGEST_FILE => {
            let message = format!("a manifest file can be at most {}", units::size(LARGEST_FILE));
            Err(Problem::new(message, "split it with `include`"))
        }
        // UTF-16 of plain ASCII is valid UTF-8, but for its NULs.
        Ok(_) => (String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
            .ok_or_else(|| Problem::new("this file is not UTF-8 text", "save it as UTF-8")),
    }
}
