//! Files that a command may read or leave alone, such as a whole project. They are no part of its key: its result holds
//! while those that it asked about are the same.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::outcome::Blob;
use super::{ActionId, Digest, File, FilePath};

/// Many actions can share one. Of two files with the same name, the later counts.
#[derive(Clone, Default)]
pub struct Offer(Option<Arc<Offered>>);

struct Offered {
    files: Vec<File>,
    producers: BTreeSet<ActionId>,
    hash: u64,
}

impl Offer {
    pub fn new(files: Vec<File>) -> Self {
        if files.is_empty() {
            return Self(None);
        }
        let producers = files.iter().filter_map(File::producer).collect();
        let hash = foldhash::quality::FixedState::default().hash_one(&files);
        Self(Some(Arc::new(Offered { files, producers, hash })))
    }

    pub fn files(&self) -> &[File] {
        self.0.as_ref().map_or(&[], |offered| &offered.files)
    }

    pub fn producers(&self) -> impl Iterator<Item = ActionId> {
        self.0.iter().flat_map(|offered| offered.producers.iter().copied())
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.files(), other.files()) || self.files() == other.files()
    }
}

impl Eq for Offer {}

impl Hash for Offer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ref().map(|offered| offered.hash).hash(state);
    }
}

/// What a command can have learned of the files that it was offered.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub enum Query {
    /// A file's contents, or that there is a folder or nothing.
    Path(FilePath),
    /// The names in a folder.
    Entries(FilePath),
    /// The names of them all.
    Names,
    /// Their names and contents, for a command of which nothing is known.
    Everything,
}

impl Query {
    /// In words, for one whose answer has changed.
    pub fn change(&self) -> String {
        match self {
            Self::Path(name) => format!("{name} changed"),
            Self::Entries(folder) => format!("the names in {folder} changed"),
            Self::Names => "a file that it may read has come or gone".into(),
            Self::Everything => "a file that it may read changed".into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Answer {
    Missing,
    Folder,
    File(Blob),
    Digest(Digest),
}

/// An offer's files with their contents, and with each gathered folder replaced by what it holds.
#[derive(Default)]
pub struct Stock(Vec<(File, Blob)>);

impl Stock {
    pub fn new(mut files: Vec<(File, Blob)>) -> Self {
        files.reverse();
        files.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        files.dedup_by(|(later, _), (first, _)| later.name == first.name);
        Self(files)
    }

    pub fn files(&self) -> &[(File, Blob)] {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&(File, Blob)> {
        Some(&self.0[self.0.binary_search_by(|(file, _)| (*file.name).cmp(name)).ok()?])
    }

    /// The files at any depth in a folder, each with its name from there.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &FilePath)> {
        let start = if folder == "." { String::new() } else { format!("{folder}/") };
        let first = self.0.partition_point(|(file, _)| *file.name < *start);
        let named =
            self.0[first..].iter().map_while(move |(file, _)| Some((file.name.strip_prefix(&start)?, &file.name)));
        named.filter(|(rest, _)| !rest.starts_with("../"))
    }

    /// The names in a folder, in order.
    pub fn entries(&self, folder: &str) -> BTreeSet<&str> {
        self.below(folder).filter_map(|(rest, _)| rest.split('/').next()).collect()
    }

    pub fn at(&self, name: &str) -> Answer {
        match self.get(name) {
            Some(&(_, blob)) => Answer::File(blob),
            None if name == "." || name.ends_with("..") || self.below(name).next().is_some() => Answer::Folder,
            None => Answer::Missing,
        }
    }

    pub fn answer(&self, query: &Query) -> Answer {
        let names = || self.0.iter().map(|(file, _)| &file.name);
        Answer::Digest(match query {
            Query::Path(name) => return self.at(name),
            Query::Entries(folder) => Digest::of_value(&self.entries(folder)),
            Query::Names => Digest::of_value(&Vec::from_iter(names())),
            Query::Everything => Digest::of_value(&Vec::from_iter(names().zip(self.0.iter().map(|(_, blob)| blob)))),
        })
    }

    /// What a look at a path comes to. All that lies in a folder which was not offered counts as that folder.
    pub fn query_for(&self, name: &FilePath, is_listing: bool) -> Query {
        let ends = name.match_indices('/').map(|(end, _)| end).chain([name.len()]);
        match ends.map(|end| &name[..end]).find(|start| self.at(start) != Answer::Folder) {
            Some(start) => Query::Path(FilePath::new(start)),
            None if is_listing => Query::Entries(name.clone()),
            None => Query::Path(name.clone()),
        }
    }

    /// How many folders above the command's own its files reach.
    pub fn levels_up(&self) -> usize {
        self.0.iter().map(|(file, _)| file.name.levels_up()).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stock(files: &[(&str, &str)]) -> Stock {
        let entry = |&(name, text): &(&str, &str)| (File::embedded(name, ""), Blob::of_bytes(text.as_bytes()));
        Stock::new(files.iter().map(entry).collect())
    }

    #[test]
    fn an_answer_changes_only_with_what_was_asked() {
        let before = stock(&[("a/b", "1"), ("a.c", "1"), ("../up", "1")]);
        let edited = stock(&[("a/b", "0"), ("a.c", "1"), ("../up", "1"), ("a/b", "2")]);
        let grown = stock(&[("a/b", "1"), ("a.c", "1"), ("../up", "1"), ("a/new/file", "1")]);
        let differs = |name, is_listing, after: &Stock| {
            let query = before.query_for(&FilePath::new(name), is_listing);
            before.answer(&query) != after.answer(&query)
        };

        assert!(differs("a/b", false, &edited) && !differs("a.c", false, &edited) && !differs("a", true, &edited));
        assert!(differs("a", true, &grown) && differs("a/new/other/deep", false, &grown));
        assert!(!differs(".", true, &grown) && !differs("a", false, &grown) && !differs("../up", false, &grown));
        assert_eq!(edited.at("a/b"), Answer::File(Blob::of_bytes(b"2")));
        assert_eq!(Vec::from_iter(before.entries(".")), ["a", "a.c"]);
    }
}
