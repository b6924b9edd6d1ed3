//! The nodes of a target that hand work to other programs: `command`, `package`, `project`, `post` and those of a plugin.

use std::io::Read;
use std::path::Path;

use super::node::{self, Args, Node, Word};
use super::step::output_name;
use super::target::Reader;
use crate::engine::{FilePath, Files};
use crate::model::{CsharpProject, Input, Package, Placeholder, PluginNode, Post, Template, Words, mistake, regex};

impl Reader<'_> {
    fn words(&mut self, words: &[Word], known: &[Placeholder]) -> Words {
        self.problems.read_all(words, |text| Template::parse(text, known))
    }

    pub fn command(&mut self, node: &Node) -> Words {
        let words = node.leaf(Args::Some, &["keep"], self.problems);
        self.words(words, Placeholder::OF_BUILDS)
    }

    pub fn post(&mut self, node: &Node) -> Post {
        let words = node.head(Args::Some, &[], self.problems);
        let mut outputs = Vec::new();
        for child in node.block(&[], &["output"], self.problems) {
            let names = child.leaf(Args::Some, &[], self.problems);
            outputs.extend(self.problems.read_all(names, output_name).into_iter().map(|name| name.value));
        }

        let command = self.words(words, Placeholder::OF_POSTS);
        let has =
            |placeholder| command.iter().flat_map(|word| word.value.placeholders()).any(|used| used == placeholder);
        if !has(Placeholder::Input) && command.len() == words.len() {
            self.problems.add(node.place(), mistake("this `post` is not given its input", "add \"{input}\""));
        }
        if has(Placeholder::Out) && outputs.is_empty() {
            let fix = "name them in a block, like `{ output \"game.js\" \"game_bg.wasm\"; }`";
            self.problems.add(node.place(), mistake("this `post` does not say which files it writes", fix));
        }
        Post { command, outputs }
    }

    pub fn package(&mut self, node: &Node) -> Option<Package> {
        let properties = ["manifest", "profile", "features", "default-features", "bin"];
        let name = node.leaf(Args::One, &properties, self.problems).first()?.clone();
        let written = node.property("manifest").cloned().unwrap_or_else(|| name.with("Cargo.toml".into()));
        let manifest = self.problems.read(&written, |text| self.folder.file(text))?.value;
        let text = |property| node.property(property).map(|word| word.value.clone());
        Some(Package {
            name,
            manifest,
            profile: text("profile").unwrap_or("release".into()),
            features: text("features"),
            default_features: node::flag(node, "default-features", self.problems).unwrap_or(true),
            bin: node.property("bin").cloned(),
        })
    }

    pub fn project(&mut self, node: &Node) -> Option<CsharpProject> {
        let word = node.leaf(Args::One, &["configuration", "framework"], self.problems).first()?;
        let path = self.problems.read(word, |text| self.folder.file(text))?;
        if path.value.extension() != "csproj" {
            let fix = "name one project's .csproj; `handheld init` writes a target for each of a solution's";
            self.problems.add(&word.place, mistake(format!("{} is no C# project", path.value), fix));
            return None;
        }
        let mut name = |property| Some(self.problems.read(node.property(property)?, node::name)?.value);
        Some(CsharpProject {
            configuration: name("configuration").unwrap_or("Release".into()),
            framework: name("framework"),
            looks_like_program: looks_like_program(&path.value, self.folder.files),
            gives_kind: false,
            path,
        })
    }

    /// A plugin reads no folders, so `sources` reaches it with its patterns expanded.
    pub fn plugin_node(&mut self, node: &Node) -> PluginNode {
        if node.name() == "sources" {
            let name = |input| match input {
                Input::Path(path) => path.seen_from(&self.folder.path).to_string(),
                Input::Step(name) => format!("step:{name}"),
            };
            let args = self.files(node, &mut Vec::new()).into_iter().map(name).collect();
            return PluginNode { name: node.name.clone(), args, properties: Vec::new() };
        }

        let names: Vec<_> = node.properties.iter().map(|(name, _)| name.as_str()).collect();
        PluginNode {
            name: node.name.clone(),
            args: node.leaf(Args::Any, &names, self.problems).iter().map(|word| word.value.clone()).collect(),
            properties: node.properties.iter().map(|(name, word)| (name.clone(), word.value.clone())).collect(),
        }
    }
}

/// The text of one of MSBuild's files, without its comments.
pub fn msbuild_text(path: &FilePath, files: &Files) -> String {
    let mut text = String::new();
    if files.is_file(path)
        && let Ok(file) = std::fs::File::open(files.root().join(path))
    {
        // MSBuild says what is wrong with a file that cannot be read.
        let _ = encoding_rs_io::DecodeReaderBytes::new(file).read_to_string(&mut text);
    }
    regex("(?s)<!--.*?-->").replace_all(&text, "").into()
}

/// Goes by the first `OutputType` in a project, or else in a `Directory.Build.props` above it.
pub fn looks_like_program(project: &FilePath, files: &Files) -> bool {
    let folders = Path::new(&**project).ancestors().skip(1);
    let shared = folders.map(|folder| FilePath::new(&folder.join("Directory.Build.props").to_string_lossy()));
    for path in [project.clone()].into_iter().chain(shared) {
        if let Some(found) = regex(r"(?i)<OutputType\b[^>]*>\s*(\w*)").captures(&msbuild_text(&path, files)) {
            return found[1].to_lowercase().ends_with("exe");
        }
    }
    false
}
