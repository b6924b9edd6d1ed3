//! Paths and patterns in a manifest, and the files on disk that they name.

use globset::GlobMatcher;
use walkdir::WalkDir;

use super::selector::bad_glob;
use crate::engine::{FilePath, Files, Gather};
use crate::model::{Findings, mistake, nearest};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The folder of the manifest file being read.
#[derive(Clone)]
pub struct Folder<'a> {
    pub files: &'a Files,
    pub path: FilePath,
}

impl Folder<'_> {
    fn path_of(&self, text: &str) -> Result<FilePath, Findings> {
        let path = self.path.join(text);
        if self.files.is_output(&path.parent()) {
            let message = format!("`{text}` is in the output folder, where builds replace and remove files");
            return Err(mistake(message, "move it, or name what a step makes as \"step:NAME\""));
        }
        Ok(path)
    }

    pub fn directory(&self, text: &str) -> Result<FilePath, Findings> {
        let path = self.path_of(text)?;
        if self.files.stat(&path).is_ok_and(|found| found.is_dir()) {
            Ok(path)
        } else {
            Err(self.absent("folder", text))
        }
    }

    /// The files that a path or pattern names, in order. There is at least one.
    pub fn files(&self, text: &str) -> Result<Vec<FilePath>, Findings> {
        let path = self.path_of(text)?;
        match self.files.stat(&path) {
            Ok(found) if found.is_file() => return Ok(vec![path]),
            Ok(found) if found.is_dir() => {
                let fix = format!("name its files, like \"{}/*\"", text.trim_end_matches('/'));
                return Err(mistake(format!("`{text}` is a folder"), fix));
            }
            _ => {}
        }
        if !text.contains(WILDCARDS) {
            return Err(self.absent("file", text));
        }
        let found = self.walk(text)?;
        if found.is_empty() {
            return Err(mistake(format!("`{text}` matches no file"), "paths start from the manifest's folder"));
        }
        Ok(found)
    }

    /// A path that is no pattern.
    pub fn file(&self, text: &str) -> Result<FilePath, Findings> {
        let path = self.path_of(text)?;
        if self.files.is_file(&path) { Ok(path) } else { Err(self.absent("file", text)) }
    }

    /// A file, or a folder with all the files below it.
    pub fn tree(&self, text: &str) -> Result<(FilePath, Vec<FilePath>), Findings> {
        let path = self.path_of(text)?;
        let files = match self.files.stat(&path) {
            Ok(found) if found.is_file() => vec![path.clone()],
            Ok(_) => Self { path: path.clone(), ..self.clone() }.walk("**")?,
            Err(_) => return Err(self.absent("file or folder", text)),
        };
        if files.is_empty() {
            return Err(mistake(format!("the folder `{text}` holds no files"), "hidden files do not count"));
        }
        Ok((path, files))
    }

    pub fn matcher(&self, text: &str) -> Result<impl Fn(&FilePath) -> bool + use<>, Findings> {
        let (base, pattern) = self.split(text);
        let glob = compile(&pattern)?;
        let exact = self.path.join(text);
        Ok(move |path: &FilePath| *path == exact || below(path, &base).is_some_and(|rest| glob.is_match(rest)))
    }

    /// The folder of a file, or the one before a pattern's first wildcard.
    pub fn base_of(&self, text: &str) -> FilePath {
        let path = self.path.join(text);
        if self.files.is_file(&path) { path.parent() } else { self.split(text).0 }
    }

    /// The folder before the first wildcard, and the pattern below it.
    fn split(&self, text: &str) -> (FilePath, String) {
        let wildcard = text.find(WILDCARDS).unwrap_or(text.len());
        let (base, pattern) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        (self.path.join(base), pattern.into())
    }

    fn walk(&self, text: &str) -> Result<Vec<FilePath>, Findings> {
        let (base, pattern) = self.split(text);
        let glob = compile(&pattern)?;
        if !self.files.stat(&base).is_ok_and(|found| found.is_dir()) {
            return Ok(Vec::new());
        }

        let start = self.files.root().join(&base);
        let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
        let wants_hidden = pattern.split('/').any(|part| part.starts_with('.'));
        let walk = WalkDir::new(&start).follow_links(true).min_depth(1).max_depth(depth).into_iter();
        let is_visible = |entry: &walkdir::DirEntry| {
            let is_ours = entry.file_type().is_dir() && self.files.is_output(&entry.path().to_string_lossy());
            !is_ours && (wants_hidden || !entry.file_name().as_encoded_bytes().starts_with(b"."))
        };

        let mut found = Vec::new();
        for entry in walk.filter_entry(is_visible) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if error.loop_ancestor().is_some() => continue,
                // A link to nothing is skipped, but `Files` has to record it, as its target may appear later.
                Err(error) if error.io_error().is_some_and(|cause| cause.kind() == std::io::ErrorKind::NotFound) => {
                    if let Some(link) = error.path() {
                        let _ = self.files.stat(link);
                    }
                    continue;
                }
                Err(error) => {
                    return Err(mistake(format!("cannot search for `{text}`: {error}"), "narrow the pattern"));
                }
            };
            let rest = entry.path().strip_prefix(&start).expect("the walk stays below its start");
            // The walk reads a folder only after it has yielded it.
            if (entry.file_type().is_dir() && entry.depth() < depth) || entry.path_is_symlink() {
                let _ = self.files.stat(entry.path());
            }
            if entry.file_type().is_file() && glob.is_match(rest) {
                let not_text = || mistake(format!("the name of {} is not UTF-8", rest.display()), "rename the file");
                found.push(base.join(rest.to_str().ok_or_else(not_text)?));
            }
        }
        found.sort();
        Ok(found)
    }

    fn absent(&self, what: &str, text: &str) -> Findings {
        let path = self.path.join(text);
        let fix = if text.contains(|c: char| c == '\\' || c.is_control()) {
            "write paths with `/`".into()
        } else if let Some(name) = self.similar_sibling(&path) {
            let folder = text.trim_end_matches('/').trim_end_matches(path.file_name());
            format!("did you mean `{folder}{name}`?")
        } else {
            "paths start from the manifest's folder".into()
        };
        mistake(format!("there is no {what} `{text}`"), fix)
    }

    fn similar_sibling(&self, path: &FilePath) -> Option<String> {
        let entries = std::fs::read_dir(self.files.root().join(path.parent())).ok()?;
        let names: Vec<_> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let similar = nearest(path.file_name(), names.iter().map(String::as_str))?;
        if similar == path.file_name() { None } else { Some(similar.into()) }
    }
}

pub fn compile(pattern: &str) -> Result<GlobMatcher, Findings> {
    Gather::matcher(pattern).map_err(|error| bad_glob(pattern, &error))
}

fn below<'a>(path: &'a FilePath, base: &FilePath) -> Option<&'a str> {
    if &**base == "." { Some(path) } else { path.strip_prefix(&**base)?.strip_prefix('/') }
}
