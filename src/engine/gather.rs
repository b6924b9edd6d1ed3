//! Outputs whose names are not known until their command has run, such as a bundler's.
//!
//! The action's last output is a listing of the files that matched, with their digests, so it stands for them all in
//! keys. Their blobs follow it in the outcome, and their names are the outcome's report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Action, ActionId, Artifact, Command, File, FilePath, Graph, Outcome, Results};

const LISTING: &str = "_gathered";
const MOST_FILES: usize = 100_000;

/// The files that a command leaves beside its named outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gather {
    /// In the scratch folder. The files' names, and the patterns, start from here.
    pub folder: FilePath,
    pub patterns: Vec<String>,
}

impl Gather {
    /// As in a shell, `*` stays within one folder.
    pub fn matcher(pattern: &str) -> Result<GlobMatcher, globset::Error> {
        Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
    }

    /// Adds a command's action. Returns its named outputs, and a folder that holds the rest.
    pub fn add(self, mut action: Action, graph: &mut Graph) -> (Vec<File>, File) {
        let command = action.command().expect("only a command writes files of its own");
        action.work = Command { gather: Some(self), ..command }.into();
        let index = action.outputs.len() as u32;
        action.outputs.push(FilePath::new(LISTING));

        let id = graph.add(action);
        let mut named = graph.outputs(id);
        named.pop();
        (named, File { name: FilePath::new("."), artifact: Artifact::Folder(id, index) })
    }

    /// Finds the files and writes their listing. Returns their paths, and the report that names them.
    pub(super) fn list(&self, scratch: &Path, named: &[FilePath]) -> Result<(Vec<PathBuf>, Vec<u8>)> {
        let top = scratch.join(&self.folder);
        let mut names = Vec::new();
        for entry in WalkDir::new(&top).follow_links(true).into_iter().flatten() {
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&top)?;
                names.push(FilePath::new(name.to_str().with_context(|| format!("{} is not UTF-8", name.display()))?));
            }
        }

        let mut matched = Vec::new();
        for pattern in &self.patterns {
            let matcher = Self::matcher(pattern)?;
            let before = matched.len();
            matched.extend(names.iter().filter(|name| matcher.is_match(name)).cloned());
            ensure!(matched.len() > before, "it wrote nothing that matches {}", self.folder.join(pattern));
        }
        matched.retain(|name| !named.contains(&self.folder.join(name)));
        matched.sort();
        matched.dedup();
        ensure!(matched.len() <= MOST_FILES, "it wrote over {MOST_FILES} files that match");

        let mut listing = String::new();
        for name in &matched {
            let (digest, _) = super::Digest::of_copy(std::fs::File::open(top.join(name))?, std::io::sink())?;
            listing += &format!("{digest} {name:?}\n");
        }
        std::fs::write(scratch.join(LISTING), listing)?;
        Ok((matched.iter().map(|name| top.join(name)).collect(), postcard::to_stdvec(&matched)?))
    }
}

fn gathered_names(outcome: &Outcome) -> Option<Vec<FilePath>> {
    let names: Vec<FilePath> = postcard::from_bytes(outcome.report.as_ref()?).ok()?;
    // A remote cache may have given them.
    if names.iter().all(|name| name.is_below() && FilePath::new(name) == *name) { Some(names) } else { None }
}

impl Action {
    pub(super) fn has_all_outputs(&self, outcome: &Outcome) -> bool {
        let gathered = match self.command() {
            Some(command) if command.gather.is_some() => gathered_names(outcome).map(|names| names.len()),
            _ => Some(0),
        };
        gathered.is_some_and(|count| outcome.outputs.len() == self.outputs.len() + count)
    }
}

impl Results {
    /// Replaces each folder among the files with those that it holds.
    pub fn unfolded<'a>(&self, files: impl IntoIterator<Item = &'a File>) -> Vec<File> {
        let mut all = Vec::new();
        for file in files {
            match file.artifact {
                Artifact::Folder(id, listing) => all.extend(self.members(&file.name, id, listing)),
                _ => all.push(file.clone()),
            }
        }
        all
    }

    fn members(&self, folder: &FilePath, id: ActionId, listing: u32) -> impl Iterator<Item = File> {
        let names = self.get(id).and_then(|finished| gathered_names(&finished.outcome())).unwrap_or_default();
        let member = move |(name, index): (FilePath, u32)| File {
            name: folder.join(&name),
            artifact: Artifact::Output(id, index),
        };
        names.into_iter().zip(listing + 1..).map(member)
    }
}
