//! `target` nodes and their `on` blocks.

use super::lists::step_input;
use super::node::{self, Args, Node, Problems, Word};
use super::paths::Folder;
use super::selector::Selector;
use super::{run, setting};
use crate::engine::FilePath;
use crate::model::{
    Budget, Findings, Framework, Input, Key, Kind, Layer, Located, Named, PlatformSpec, Preload, Recipe, Reference,
    ToolchainSpec, listing, mistake, unknown,
};

const LISTS: [&str; 13] = [
    "sources",
    "includes",
    "defines",
    "flags",
    "link-flags",
    "inputs",
    "preload",
    "deps",
    "references",
    "output",
    "post",
    "run",
    "allow",
];
const SINGLES: [&str; 6] = ["budget", "build-for", "command", "package", "project", "tests"];
/// Those of them that every toolchain takes.
const COMMON: [&str; 7] = ["inputs", "post", "run", "tests", "allow", "budget", "build-for"];

/// The nodes that a platform has to list in order to take them.
const OF_SOME_PLATFORMS: [&str; 12] = [
    "tests",
    "budget instructions",
    "driver",
    "driver files",
    "until frames",
    "play",
    "env",
    "budget download",
    "references",
    "post",
    "includes",
    "link-flags",
];

/// The names that any target may hold, for suggestions.
pub fn common_nodes<'a>() -> impl Iterator<Item = &'a str> {
    COMMON.into_iter().chain(["devices", "on", "deps", "flags"]).chain(setting::single_nodes())
}

pub struct Target {
    pub name: Word,
    pub toolchain: &'static ToolchainSpec,
    pub platform: &'static PlatformSpec,
    pub kind: Kind,
    pub devices: Vec<Located<Selector>>,
    pub own: Block,
    pub on: Vec<(Vec<Located<Selector>>, Block)>,
}

#[derive(Default)]
pub struct Block {
    pub settings: Layer,
    pub recipe: Recipe,
    /// Whether it names what the target is made from, even files that could not be found.
    pub has_sources: bool,
}

impl Target {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        [&self.own].into_iter().chain(self.on.iter().map(|(_, block)| block))
    }
}

pub fn find_toolchain(name: &str, specs: &[&'static ToolchainSpec]) -> Result<&'static ToolchainSpec, Findings> {
    let found = specs.iter().find(|spec| spec.name == name);
    found.copied().ok_or_else(|| unknown("toolchain", name, specs.iter().map(|spec| spec.name)))
}

pub fn read(
    node: &Node,
    folder: &Folder,
    specs: &[&'static ToolchainSpec],
    platforms: &[&'static PlatformSpec],
    problems: &mut Problems,
) -> Option<Target> {
    let name = node.head(Args::One, &["toolchain", "platform", "kind"], problems).first();
    let name = name.and_then(|word| problems.read(word, node::name));
    let toolchain = read_toolchain(node, specs, problems);
    let platform = toolchain.and_then(|spec| read_platform(node, spec, platforms, problems));
    let kind = read_kind(node, platform, problems);
    let of_platform = platform.and_then(|platform| find_toolchain(platform.toolchain, specs).ok());
    let managed_flags = of_platform.map_or(&[][..], |spec| spec.managed_flags);

    let mut reader = Reader { folder, toolchain, platform, managed_flags, kind, problems };
    let mut devices = Vec::new();
    let mut own = Block::default();
    let mut on = Vec::new();
    for child in reader.children(node, &["devices", "on"]) {
        match child.name() {
            "devices" => {
                let words = child.leaf(Args::Some, &[], reader.problems);
                devices.extend(reader.selectors(words));
            }
            "on" => {
                let words = child.head(Args::Some, &[], reader.problems);
                let selectors = reader.selectors(words);
                let mut block = Block::default();
                for node in reader.children(child, &[]) {
                    reader.read(node, &mut block);
                }
                if !selectors.is_empty() {
                    on.push((selectors, block));
                }
            }
            _ => reader.read(child, &mut own),
        }
    }
    let mut target = Target { name: name?, toolchain: toolchain?, platform: platform?, kind: kind?, devices, own, on };
    if node.property("kind").is_none() {
        take_kind_from_project(&mut target);
    }
    Some(target)
}

/// A project that makes a library gives its target that kind, unless the target has a run for a driver.
fn take_kind_from_project(target: &mut Target) {
    let has_runs = target.blocks().any(|block| !block.recipe.runs.is_empty());
    if let Some(project) = &mut target.own.recipe.project
        && !project.looks_like_program
        && !has_runs
    {
        project.gives_kind = true;
        target.kind = Kind::Library;
    }
}

fn read_toolchain(
    node: &Node,
    specs: &[&'static ToolchainSpec],
    problems: &mut Problems,
) -> Option<&'static ToolchainSpec> {
    let Some(word) = node.property("toolchain") else {
        let choices = listing(specs.iter().map(|spec| format!("`toolchain=\"{}\"`", spec.name)));
        problems.add(node.place(), mistake("a target needs a toolchain", format!("add one of {choices}")));
        return None;
    };
    Some(problems.read(word, |name| find_toolchain(name, specs))?.value)
}

fn read_kind(node: &Node, platform: Option<&PlatformSpec>, problems: &mut Problems) -> Option<Kind> {
    let Some(word) = node.property("kind") else { return Some(Kind::Program) };
    let kind = problems.read(word, Kind::parse)?.value;
    if let Some(platform) = platform
        && !platform.kinds.contains(&kind)
    {
        let message = format!("{} cannot build kind `{}`", platform.name, word.value);
        let fix = if platform.kinds.contains(&Kind::Library) { "write `kind=\"library\"`" } else { "remove `kind`" };
        problems.add(&word.place, mistake(message, fix));
        return None;
    }
    Some(kind)
}

fn read_platform(
    node: &Node,
    spec: &ToolchainSpec,
    platforms: &[&'static PlatformSpec],
    problems: &mut Problems,
) -> Option<&'static PlatformSpec> {
    let served: Vec<_> = platforms.iter().copied().filter(|platform| (spec.builds_for)(platform)).collect();
    let choices = listing(served.iter().map(|platform| format!("`platform=\"{}\"`", platform.name)));
    let parse = |text: &str| match platforms.iter().find(|platform| platform.name == text) {
        Some(&platform) if (spec.builds_for)(platform) => Ok(platform),
        Some(_) => Err(mistake(format!("{} cannot build for `{text}`", spec.name), format!("choose from {choices}"))),
        None => Err(unknown("platform", text, platforms.iter().map(|platform| platform.name))),
    };
    match (node.property("platform"), &served[..]) {
        (Some(word), _) => Some(problems.read(word, parse)?.value),
        (None, &[only]) => Some(only),
        (None, _) => {
            let message = format!("a target of the {} toolchain needs a platform", spec.name);
            problems.add(node.place(), mistake(message, format!("add one of {choices}")));
            None
        }
    }
}

/// The toolchain, platform and kind are absent where the manifest has them wrong. The rest is still checked.
pub(super) struct Reader<'a> {
    pub folder: &'a Folder<'a>,
    pub toolchain: Option<&'static ToolchainSpec>,
    pub platform: Option<&'static PlatformSpec>,
    pub managed_flags: &'static [(&'static str, Key)],
    kind: Option<Kind>,
    pub problems: &'a mut Problems,
}

impl Reader<'_> {
    fn children<'n>(&mut self, node: &'n Node, more: &[&str]) -> Vec<&'n Node> {
        let mut once = [setting::single_nodes(), SINGLES.into()].concat();
        let mut many = [&LISTS, more, &[setting::LIST]].concat();
        for child in &node.children {
            if self.is_plugins_own(child) && !many.contains(&child.name()) {
                once.retain(|name| *name != "tests" || child.name() != "tests");
                if !once.contains(&child.name()) {
                    many.push(child.name());
                }
            }
        }
        node.block(&once, &many, self.problems)
    }

    /// Whether the toolchain takes a node, if it is no setting.
    pub fn takes(&self, name: &str) -> bool {
        COMMON.contains(&name) || self.toolchain.is_none_or(|spec| spec.nodes.contains(&name))
    }

    fn is_for_plugin(&self, name: &str) -> bool {
        let is_setting = Key::all().any(|key| key.node() == name);
        self.toolchain.is_some_and(|spec| spec.plugin.is_some()) && !self.takes(name) && !is_setting
    }

    fn selectors(&mut self, words: &[Word]) -> Vec<Located<Selector>> {
        self.problems.read_all(words, Selector::parse)
    }

    pub fn misplaced(&self, name: &str) -> Option<Findings> {
        if name == Key::Arch.name() {
            return Some(mistake("a target cannot change `arch`", "set it on a device"));
        }

        let is_library = self.kind.is_some_and(|kind| kind != Kind::Program);
        if is_library && name == "run" {
            let fix = "move the `run` to a program that has it in `deps`; for a `driver`, remove `kind`";
            return Some(mistake("a library cannot run", fix));
        }
        if is_library && name == "tests" {
            return Some(mistake("a library cannot run", "give the `tests` a target of their own, with no `kind`"));
        }
        if is_library && name == "preload" {
            return Some(mistake("only a program has files packaged with it", "move the `preload` to the program"));
        }

        if let Some(spec) = self.toolchain
            && (LISTS.contains(&name) || SINGLES.contains(&name))
            && !self.takes(name)
        {
            return Some(mistake(format!("`{name}` means nothing to the {} toolchain", spec.name), "remove it"));
        }
        if let Some(platform) = self.platform
            && OF_SOME_PLATFORMS.contains(&name)
            && !platform.nodes.contains(&name)
        {
            return Some(mistake(format!("`{name}` means nothing to the {} platform", platform.name), "remove it"));
        }
        None
    }

    /// A plugin may know a `tests` node of its own.
    fn is_plugins_own(&self, node: &Node) -> bool {
        let names_framework = matches!(&node.args[..], [word] if Framework::parse(&word.value).is_ok());
        let is_others =
            self.toolchain.and_then(|spec| spec.plugin.as_ref()).is_some_and(|plugin| plugin.value != "cmake");
        self.is_for_plugin(node.name()) || (node.name() == "tests" && is_others && !names_framework)
    }

    fn read(&mut self, node: &Node, block: &mut Block) {
        if self.is_plugins_own(node) {
            block.recipe.plugin_nodes.push(self.plugin_node(node));
            return;
        }
        if let Some(problem) = self.misplaced(node.name()) {
            self.problems.add(node.place(), problem);
            return;
        }

        block.has_sources |= ["sources", "output", "package", "project"].contains(&node.name());
        let recipe = &mut block.recipe;
        match node.name() {
            "sources" => self.sources(node, recipe),
            "inputs" => recipe.inputs.extend(self.files(node, &mut recipe.steps)),
            "includes" => {
                for word in node.leaf(Args::Some, &[], self.problems) {
                    if let Some(step) = step_input(word, &mut recipe.steps) {
                        recipe.includes.push(step);
                    } else if let Some(folder) = self.problems.read(word, |text| self.folder.directory(text)) {
                        recipe.includes.push(Input::Path(folder.value));
                    }
                }
            }
            "defines" => recipe.defines.extend(self.list(node, define).into_iter().map(|define| define.value)),
            "flags" => recipe.flags.extend(self.flags(node, None, &mut recipe.inputs)),
            "link-flags" => recipe.link_flags.extend(self.flags(node, None, &mut recipe.inputs)),
            "deps" => recipe.deps.extend_from_slice(node.leaf(Args::Some, &[], self.problems)),
            "references" => {
                let folder = self.folder;
                for found in self.list(node, |text| references(text, folder)) {
                    recipe.references.extend(found.value.iter().map(|reference| found.with(reference.clone())));
                }
            }
            "command" => {
                recipe.command = Some(self.command(node));
                recipe.keeps_tree = node::flag(node, "keep", self.problems).unwrap_or(false);
            }
            "output" => recipe.outputs.extend(self.list(node, |text| Ok(FilePath::new(text)))),
            "package" => recipe.package = self.package(node),
            "project" => recipe.project = self.project(node),
            "post" => recipe.posts.push(self.post(node)),
            "build-for" => recipe.build_for = node.leaf(Args::One, &[], self.problems).first().cloned(),
            "preload" => recipe.preloads.extend(self.preload(node, &mut recipe.steps)),
            "run" => recipe.runs.push(self.run(node, &mut recipe.steps)),
            "tests" => recipe.tests = self.tests(node, &mut recipe.steps),
            "allow" => recipe.allows.extend(run::read_allow(node, self.problems)),
            "budget" => {
                recipe.budget = run::read_budget(node, self.problems);
                let Budget { download, instructions, .. } = &recipe.budget;
                for (name, written) in [("budget download", download), ("budget instructions", instructions)] {
                    if let Some((written, problem)) = written.as_ref().zip(self.misplaced(name)) {
                        self.problems.add(&written.place, problem);
                    }
                }
            }
            _ => setting::read(node, &mut block.settings, self.problems),
        }
    }

    fn preload(&mut self, node: &Node, steps: &mut Vec<Word>) -> Option<Preload> {
        let word = node.leaf(Args::One, &["at"], self.problems).first()?;
        let at = match node.property("at") {
            Some(at) => self.problems.read(at, mount_point)?.value,
            None => self.problems.read(word, |text| mount_point(text.trim_start_matches("step:")))?.value,
        };
        if let Some(step) = step_input(word, steps) {
            return Some(Preload { files: vec![step], base: None, at });
        }
        let (base, files) = self.problems.read(word, |text| self.folder.tree(text))?.value;
        Some(Preload { files: files.into_iter().map(Input::Path).collect(), base: Some(base), at })
    }

    pub fn list<T>(&mut self, node: &Node, parse: impl Fn(&str) -> Result<T, Findings>) -> Vec<Located<T>> {
        let words = node.leaf(Args::Some, &[], self.problems);
        self.problems.read_all(words, parse)
    }
}

fn mount_point(text: &str) -> Result<String, Findings> {
    let path = FilePath::new(text.trim_start_matches('/'));
    if path.levels_up() > 0 {
        return Err(mistake(format!("the program cannot find files at `{text}`"), "give a path like `at=\"/assets\"`"));
    }
    Ok(FilePath::new("/").join(&path).to_string())
}

pub fn define(text: &str) -> Result<String, Findings> {
    if text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return Ok(text.into());
    }
    Err(mistake(format!("`{text}` does not start with a name"), "write it like \"DEBUG\" or \"LEVELS=20\""))
}

fn references(text: &str, folder: &Folder) -> Result<Vec<Reference>, Findings> {
    let is_file = text.contains('/') || text.ends_with(".dll") || text.ends_with(".exe");
    if !is_file {
        return Ok(vec![Reference::Framework(node::name(text)?)]);
    }

    // Compilers' command lines name the class library like `System.Core.dll`, though there is no such file here.
    if let Some(name) = text.strip_suffix(".dll")
        && name.starts_with("System")
        && !name.contains('/')
        && folder.files(text).is_err()
    {
        return Ok(vec![Reference::Framework(node::name(name)?)]);
    }
    Ok(folder.files(text)?.into_iter().map(Reference::File).collect())
}
