//! What a command asks of the files that it was offered. For a test, each is copied in only as it is asked for.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::filter::Intent;
use crate::engine::offer::{Answer, Query, Stock};
use crate::engine::{FilePath, Store, codec};

/// A command that starts in a `folder` finds the names of all its offered files here, as JSON.
pub const OFFERED_LIST: &str = "_offered.json";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Reader {
    /// The file name of its program.
    pub program: String,
    /// False if it has only asked whether a file is there, or for its time.
    pub has_opened: bool,
}

/// How many processes of each kind have asked something.
pub type Readers = BTreeMap<Reader, usize>;

pub struct Inside {
    stock: Arc<Stock>,
    /// The command's folder, from the one that holds it and its temporary files.
    work: FilePath,
    asked: HashMap<Query, HashSet<(Reader, u32)>>,
    /// By thread, where it matters who asks.
    programs: Option<HashMap<u32, String>>,
    pub stager: Option<Stager>,
}

/// Copies offered files into a scratch folder, each at most once.
pub struct Stager {
    project: PathBuf,
    store: Store,
    folder: PathBuf,
    done: HashSet<FilePath>,
    /// The first file that could not be copied, and why, unless it has changed or been lost.
    pub failure: Option<(FilePath, Option<io::Error>)>,
}

impl Stager {
    pub fn new(project: &Path, store: Store, folder: &Path) -> Self {
        Self { project: project.into(), store, folder: folder.into(), done: HashSet::default(), failure: None }
    }

    /// The folders above it have to be there.
    fn bring(&mut self, name: &FilePath, stock: &Stock) {
        if !self.done.insert(name.clone()) {
            return;
        }
        let path = self.folder.join(name);
        let is_whole = match stock.get(name) {
            // A declared input of the same name comes first.
            _ if path.symlink_metadata().is_ok() => Ok(true),
            Some((file, blob)) => codec::replace(&path, blob.mode())
                .and_then(|copy| self.store.copy_artifact(&file.artifact, blob, &self.project, copy)),
            None if &**name == OFFERED_LIST => {
                codec::replace(&path, 0o666).and_then(|mut list| list.write_all(&names_as_json(stock))).map(|()| true)
            }
            None if stock.at(name) == Answer::Folder => fs::create_dir(&path).map(|()| true),
            None => Ok(true),
        };
        if !matches!(is_whole, Ok(true)) && self.failure.is_none() {
            self.failure = Some((name.clone(), is_whole.err()));
        }
    }

    pub fn bring_all(&mut self, stock: &Stock) {
        for (file, _) in stock.files() {
            self.bring(&file.name, stock);
        }
        self.bring(&FilePath::new(OFFERED_LIST), stock);
    }
}

fn names_as_json(stock: &Stock) -> Vec<u8> {
    let names: Vec<_> = stock.files().iter().map(|(file, _)| &file.name).collect();
    serde_json::to_vec(&names).expect("they are plain text")
}

impl Inside {
    pub fn new(stock: &Arc<Stock>, work: FilePath, stager: Option<Stager>) -> Self {
        Self { stock: stock.clone(), work, asked: HashMap::default(), programs: None, stager }
    }

    /// It also notes which programs ask.
    pub fn with_readers(self) -> Self {
        Self { programs: Some(HashMap::default()), ..self }
    }

    /// Call it for a thread that is about to start another program.
    pub(super) fn forget(&mut self, thread: u32) {
        if let Some(programs) = &mut self.programs {
            programs.remove(&thread);
        }
    }

    /// `path` starts from the folder that holds the command's, and may have `..` in it.
    pub(super) fn note(&mut self, path: &str, intent: Intent, thread: u32) {
        let name = FilePath::new(path).seen_from(&self.work);
        if self.stager.is_some() {
            self.stage(path, &name, intent);
        }

        let mut reader = Reader { program: String::new(), has_opened: false };
        if let Some(programs) = &mut self.programs {
            reader.program.clone_from(programs.entry(thread).or_insert_with(|| program_of(thread)));
            reader.has_opened = matches!(intent, Intent::Open { .. } | Intent::OpenHow { .. } | Intent::Execute);
        }
        let query =
            if &*name == OFFERED_LIST { Query::Names } else { self.stock.query_for(&name, intent == Intent::List) };
        self.asked.entry(query).or_default().insert((reader, thread));
    }

    fn stage(&mut self, path: &str, name: &FilePath, intent: Intent) {
        let (Some(stager), stock) = (&mut self.stager, &*self.stock) else { return };
        for end in path.match_indices('/').map(|(end, _)| end).chain([path.len()]) {
            stager.bring(&FilePath::new(&path[..end]).seen_from(&self.work), stock);
        }
        match intent {
            Intent::List => stock.entries(name).into_iter().for_each(|entry| stager.bring(&name.join(entry), stock)),
            // A folder that is moved takes its files along.
            Intent::Remove => {
                for (_, file) in stock.below(name) {
                    stager.bring(file, stock);
                    self.asked.entry(Query::Path(file.clone())).or_default();
                }
            }
            // The kernel follows a link with no call that could be seen.
            Intent::CreateLink => stager.bring_all(stock),
            _ => {}
        }
    }

    pub fn asked(&self) -> impl Iterator<Item = (&Query, Readers)> {
        self.asked.iter().map(|(query, processes)| {
            let mut readers = Readers::new();
            for (reader, _) in processes {
                *readers.entry(reader.clone()).or_default() += 1;
            }
            (query, readers)
        })
    }
}

fn program_of(thread: u32) -> String {
    let path = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
