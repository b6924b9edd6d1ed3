//! Outputs whose names are not known until their command has run, such as a bundler's.
//!
//! The action's last output is a listing of the files that matched, with their digests, so it stands for them all in
//! keys. Their blobs follow it in the outcome, which has their names too.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::scratch::{self, Link, Scratch};
use super::{Action, ActionId, Artifact, Command, File, FilePath, Graph, Outcome, ROOT, Results};

const LISTING: &str = "_gathered";
const COPIES: &str = "gathered";
const MOST_FILES: usize = 100_000;

/// The files that a command leaves beside its named outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gather {
    /// In the scratch folder. The files' names, and the patterns, start from here.
    pub folder: FilePath,
    /// With none, it takes whatever the command has made, however that has ended, and also where that is nothing.
    pub patterns: Vec<String>,
    /// Patterns for what is left out.
    pub except: Vec<String>,
}

impl Gather {
    pub fn matching(folder: FilePath, patterns: Vec<String>) -> Self {
        Self { folder, patterns, except: Vec::new() }
    }

    pub fn all_made_except(except: &[&str]) -> Self {
        Self {
            except: except.iter().map(|&pattern| pattern.into()).collect(),
            ..Self::matching(FilePath::new("."), Vec::new())
        }
    }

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

    /// Finds the files and writes their listing. Returns their paths and names. `is_known` tells those that are not to be
    /// gathered, by their names in the scratch folder. With a `link`, the folder is one that stays.
    pub(super) fn list(
        &self,
        scratch: &Scratch,
        link: Option<&Link>,
        is_known: impl Fn(&FilePath) -> bool,
    ) -> Result<(Vec<PathBuf>, Vec<FilePath>)> {
        let top = scratch.path().join(&self.folder);
        let except = self.except.iter().map(|pattern| Self::matcher(pattern)).collect::<Result<Vec<_>, _>>()?;
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.path().strip_prefix(&top).is_ok_and(|name| !except.iter().any(|matcher| matcher.is_match(name)))
        };
        let mut names = Vec::new();
        for entry in WalkDir::new(&top).follow_links(true).into_iter().filter_entry(is_wanted).flatten() {
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&top)?;
                names.push(FilePath::new(name.to_str().with_context(|| format!("{} is not UTF-8", name.display()))?));
            }
        }

        let mut matched = if self.patterns.is_empty() { names.clone() } else { Vec::new() };
        for pattern in &self.patterns {
            let matcher = Self::matcher(pattern)?;
            let before = matched.len();
            matched.extend(names.iter().filter(|name| matcher.is_match(name)).cloned());
            ensure!(matched.len() > before, "it wrote nothing that matches {}", self.folder.join(pattern));
        }
        matched.retain(|name| &**name != LISTING && !is_known(&self.folder.join(name)));
        matched.sort();
        matched.dedup();
        ensure!(matched.len() <= MOST_FILES, "it wrote over {MOST_FILES} files that match");

        let mut paths: Vec<_> = matched.iter().map(|name| top.join(name)).collect();
        if let Some(link) = link
            && self.patterns.is_empty()
        {
            paths = relocated(&paths, link, scratch.temporary())?;
        }
        let mut listing = String::new();
        for (name, path) in matched.iter().zip(&paths) {
            let (digest, _) = super::Digest::of_copy(fs::File::open(path)?, std::io::sink())?;
            listing += &format!("{digest} {name:?}\n");
        }
        fs::write(scratch.path().join(LISTING), listing)?;
        Ok((paths, matched))
    }
}

/// The paths of a build's folder and of those above it up to `outer`, the longest first, each with what a test calls it.
pub fn relocations(folder: &Path, outer: &Path) -> Vec<(String, String)> {
    let folders = folder.ancestors().take_while(|above| above.starts_with(outer)).zip(0..);
    folders.map(|(above, levels)| (above.to_string_lossy().into(), ROOT.to_owned() + &"/..".repeat(levels))).collect()
}

/// Copies files into `temporary`. A build writes its folder's path into tests, to find their data, and that path will be
/// gone when they run. So another takes its place, with slashes to keep the length.
fn relocated(paths: &[PathBuf], link: &Link, temporary: &Path) -> Result<Vec<PathBuf>> {
    let mut replacements = Vec::new();
    for (old, new) in relocations(&link.work, &link.outer).into_iter().filter(|(old, new)| old.len() >= new.len()) {
        replacements.push((regex::bytes::Regex::new(&regex::escape(&old))?, format!("{new:/<0$}", old.len())));
    }
    let copies = temporary.join(COPIES);
    scratch::remove(&copies)?;
    fs::create_dir(&copies)?;

    let copy = |(number, path): (usize, &PathBuf)| {
        let copy = copies.join(number.to_string());
        let mut bytes = fs::read(path)?;
        for (old, new) in &replacements {
            if let Cow::Owned(replaced) = old.replace_all(&bytes, new.as_bytes()) {
                bytes = replaced;
            }
        }
        fs::write(&copy, bytes)?;
        fs::set_permissions(&copy, fs::metadata(path)?.permissions())?;
        Ok(copy)
    };
    paths.iter().enumerate().map(copy).collect()
}

impl Action {
    pub(super) fn has_all_outputs(&self, outcome: &Outcome) -> bool {
        // A remote cache may have given the names.
        let are_plain = outcome.gathered.iter().all(|name| name.is_below() && FilePath::new(name) == *name);
        are_plain && outcome.outputs.len() == self.outputs.len() + outcome.gathered.len()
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
        let names = self.get(id).map(|finished| finished.outcome.gathered().to_vec()).unwrap_or_default();
        let member = move |(name, index): (FilePath, u32)| File {
            name: folder.join(&name),
            artifact: Artifact::Output(id, index),
        };
        names.into_iter().zip(listing + 1..).map(member)
    }
}
