//! What a command read, where it could not be observed: the files in its depfiles, and the headers that it may have tried.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use camino::Utf8Path;

use super::fact::Aspect;
use super::includes::Includes;
use super::observe::{Before, Reading, Sighting};
use super::offer::Query;
use super::perform::ReadyAction;
use super::scratch::Scratch;
use super::spawn::is_in_place;
use super::{Command, Depfile, Dir, FilePath, Listed, Workspace, depfile};

/// A larger generated file is not searched for directives.
const LONGEST_TEXT: u64 = 8 << 20;
/// How many parts the name in an `#include <a/b/c.h>` of a system's header is taken to have.
const DEEPEST: usize = 3;

/// A depfile names the command's folders by these paths, which on a worker are not this machine's.
#[derive(Clone, Copy)]
pub(super) struct SeenAs<'a> {
    pub scratch: &'a Path,
    pub temporary: &'a Path,
}

impl Workspace {
    /// The project's files that a compiler may read.
    pub(super) fn includes_of(&self, command: &Command, ready: &ReadyAction) -> Includes {
        let Some(search) = &command.header_folders else { return Includes::default() };
        let (in_place, copied): (Vec<_>, Vec<_>) = ready.files().partition(|input| is_in_place(command, input.file));
        let named = command.args.iter().map(|arg| FilePath::new(arg.to_string().trim_start_matches("-include")));
        let texts = copied.iter().filter(|input| input.blob.size < LONGEST_TEXT);
        let generated = texts.filter_map(|input| self.contents(input).ok());
        Includes::find(
            in_place.iter().map(|input| input.file.name.clone()).chain(named).collect(),
            generated,
            search,
            &self.files,
        )
    }

    /// For a command that has succeeded, or that has no depfiles.
    pub(super) fn listed_reading(
        &self,
        command: &Command,
        ready: &ReadyAction,
        scratch: &Scratch,
        seen_as: SeenAs,
    ) -> Result<Reading> {
        let mut reading = Reading::default();
        if ready.offered.is_some() {
            reading.offered.push(if command.depfiles.is_empty() { Query::Everything } else { Query::Names });
        }
        let mut paths = BTreeSet::new();
        for depfile in &command.depfiles {
            for path in self.read_depfile(depfile, command, scratch, seen_as)? {
                if let Ok(name) = Utf8Path::new(&path).strip_prefix(seen_as.scratch) {
                    reading.offered.push(Query::Path(FilePath::new(name.as_str())));
                } else if !Path::new(&path).starts_with(seen_as.temporary)
                    && (command.dir == Dir::Project || path.starts_with('/'))
                {
                    self.refuse_output(&path)?;
                    paths.insert(path);
                }
            }
        }

        if let Some(search) = &command.header_folders {
            let of_system = paths.iter().filter(|path| path.starts_with('/'));
            let names =
                of_system.flat_map(|path| path.rmatch_indices('/').take(DEEPEST).map(|(at, _)| &path[at + 1..]));
            let earlier: Vec<_> = names.flat_map(|name| search.iter().map(|folder| folder.join(name))).collect();
            let tried = self.includes_of(command, ready).tried.into_iter().chain(earlier);
            paths.extend(tried.filter(|path| !self.files.is_output(path)).map(|path| path.to_string()));
        }
        for path in paths {
            if command.header_folders.is_none() && self.root().join(&path).is_dir() {
                reading.sightings.push(Sighting {
                    aspect: Aspect::Entries,
                    path: path.clone().into(),
                    before: Before::Unseen,
                });
            }
            reading.sightings.push(Sighting { aspect: Aspect::Contents, path: path.into(), before: Before::Unseen });
        }
        Ok(reading)
    }

    fn read_depfile(
        &self,
        depfile: &Depfile,
        command: &Command,
        scratch: &Scratch,
        seen_as: SeenAs,
    ) -> Result<Vec<String>> {
        let text = fs::read_to_string(scratch.path().join(&depfile.name))
            .with_context(|| format!("{} did not list the files that it read", command.tool.name))?;
        let mut paths = depfile::prerequisites(&text);
        if depfile.lists == Listed::FilesAmongWords {
            paths.extend(depfile::lines(&text));
        }

        let mut read = Vec::new();
        for path in paths {
            let is_own = Path::new(&path).starts_with(seen_as.temporary);
            if is_own || depfile.lists == Listed::Paths || self.root().join(&path).is_file() {
                read.push(path);
            } else if depfile.lists == Listed::Files {
                self.disturb();
                bail!("{path} was removed while it was being read");
            }
        }
        Ok(read)
    }
}
