//! The nodes of a target that hand work to other programs: `command`, `package`, `post` and those of a plugin.

use super::node::{self, Args, Node, Word};
use super::step::output_name;
use super::target::Reader;
use crate::model::{Input, Package, Placeholder, PluginNode, Post, Template, Words, mistake};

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
