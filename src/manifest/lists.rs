//! A target's lists of files and of flags.

use super::node::{Args, Node, Word};
use super::step;
use super::target::{Reader, define};
use crate::engine::FilePath;
use crate::model::{Input, Key, Recipe, SourceFlags, ToolchainSpec, listing, mistake, regex};

impl Reader<'_> {
    pub fn sources(&mut self, node: &Node, recipe: &mut Recipe) {
        // Only C and its kin are compiled one file at a time.
        let takes_block = self.takes("includes");
        let check = if takes_block { Node::head } else { Node::leaf };
        let words = check(node, Args::Some, &["exclude"], self.problems);
        let sources: Vec<_> = self.files_by_word(node, words, self.toolchain, &mut recipe.steps).concat();
        recipe.sources.extend_from_slice(&sources);

        let mut flags = Vec::new();
        let children = if takes_block { node.block(&[], &["flags", "defines"], self.problems) } else { Vec::new() };
        for child in children {
            if child.name() == "flags" {
                flags.extend(self.flags(child, Some(Key::Cpu), &mut recipe.inputs));
            } else {
                flags.extend(self.list(child, define).into_iter().map(|define| format!("-D{}", define.value)));
            }
        }
        if !flags.is_empty() {
            recipe.source_flags.push(SourceFlags { sources, flags });
        }
    }

    pub fn files(&mut self, node: &Node, steps: &mut Vec<Word>) -> Vec<Input> {
        let words = node.leaf(Args::Some, &["exclude"], self.problems);
        self.files_by_word(node, words, None, steps).concat()
    }

    /// The files that each of a node's `words` names. `compiler` is the toolchain that must know their language, if any must.
    pub fn files_by_word(
        &mut self,
        node: &Node,
        words: &[Word],
        compiler: Option<&ToolchainSpec>,
        steps: &mut Vec<Word>,
    ) -> Vec<Vec<Input>> {
        let exclude =
            node.property("exclude").and_then(|word| self.problems.read(word, |text| self.folder.matcher(text)));
        let is_excluded = |path: &FilePath| exclude.as_ref().is_some_and(|exclude| (exclude.value)(path));

        let mut all = vec![Vec::new(); words.len()];
        let mut excluded_any = false;
        for (word, files) in words.iter().zip(&mut all) {
            if let Some(step) = step_input(word, steps) {
                files.push(step);
                continue;
            }
            let Some(found) = self.problems.read(word, |text| self.folder.files(text)) else { continue };
            let (dropped, kept): (Vec<_>, Vec<_>) = found.value.into_iter().partition(is_excluded);
            excluded_any |= !dropped.is_empty();
            if let Some(spec) = compiler
                && let Some(path) = kept.iter().find(|path| !spec.extensions.contains(&path.extension()))
            {
                let known = listing(spec.extensions.iter().map(|extension| format!(".{extension}")));
                let fix = format!("it takes {known} files; headers are found by themselves");
                self.problems.add(&found.place, mistake(format!("{} cannot compile `{path}`", spec.name), fix));
            }
            files.extend(kept.into_iter().map(Input::Path));
        }

        if let Some(exclude) = exclude
            && !excluded_any
            && all.iter().any(|files| !files.is_empty())
        {
            let problem = mistake("`exclude` matches none of these files", "it starts from the manifest's folder too");
            self.problems.warn(&exclude.place, problem);
        }
        all
    }

    /// Response files and absolute paths join `inputs` unasked: a tool would find them without, and nothing would tell.
    /// They may set what `free` manages.
    pub fn flags(&mut self, node: &Node, free: Option<Key>, inputs: &mut Vec<Input>) -> Vec<String> {
        let words = node.leaf(Args::Some, &[], self.problems);
        let flags: Vec<_> = words.iter().map(|word| word.value.clone()).collect();
        for flag in flags.iter().filter(|flag| flag.starts_with(['@', '/'])) {
            let path = FilePath::new(flag.strip_prefix('@').unwrap_or(flag));
            if !self.folder.files.is_output(&path) && self.folder.files.is_file(&path) {
                inputs.push(Input::Path(path));
            }
        }

        let joined = format!(" {}", flags.join(" "));
        for (pattern, key) in self.managed_flags.iter().filter(|(_, key)| Some(*key) != free) {
            for found in regex(pattern).find_iter(&joined) {
                let word = flag_at(words, found.end()).expect("a match ends inside a flag");
                let message = format!("`{}` sets what the setting `{key}` manages", word.value);
                self.problems.add(&word.place, mistake(message, format!("remove it, and set `{key}` instead")));
            }
        }
        flags
    }
}

/// Finds the flag that reaches `offset` in the text that has a space before each flag.
fn flag_at(flags: &[Word], offset: usize) -> Option<&Word> {
    let mut end = 0;
    for flag in flags {
        end += 1 + flag.value.len();
        if end >= offset {
            return Some(flag);
        }
    }
    None
}

pub fn step_input(word: &Word, steps: &mut Vec<Word>) -> Option<Input> {
    let step = step::reference(word)?;
    steps.push(step.clone());
    Some(Input::Step(step.value))
}
