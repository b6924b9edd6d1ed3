//! A folder in which another build system builds again and again, so that it redoes only what an edit has reached.
//!
//! Such a system goes by times, and by what it was told. So an input gets a new time whenever its contents differ, and the
//! tree remembers which programs have read it. Where one of those does not come back to a changed file, or anything else
//! is in doubt, the tree is emptied and the command runs from the start.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::codec::Bytes;
use super::fact::Fact;
use super::fingerprint::{FileTime, Fingerprint};
use super::observe::{Inside, Reader, Readers, Reading, Sighting};
use super::offer::{Answer, Query, Stock};
use super::outcome::Blob;
use super::perform::{ReadyAction, Resolved};
use super::scratch::{self, Scratch};
use super::spawn::{Ran, Site, is_in_place};
use super::stage::time_of_first_inputs;
use super::store::{TREES, on_disk};
use super::{Command, Digest, Ending, FilePath, Outcome, Workspace, codec, create_folders, interrupt, without_links};

/// A command has this variable if files have come or gone where it has looked for some.
pub const NEW_FILES: &str = "HANDHELD_NEW_FILES";
const RECORD: &str = "record-1";
const CONTENTS: &str = "tree";

/// What is known of a tree in which a command has come to its own end. There is none while one runs.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    survey: Survey,
    levels_up: usize,
    /// The folder of the link by which commands find it. Build systems write that path down.
    link: Option<PathBuf>,
    is_observed: bool,
    has_links: bool,
    /// What was copied in.
    inputs: BTreeMap<FilePath, Blob>,
    /// These two hold all that its commands have read, outside it and among those inputs.
    facts: Vec<Fact>,
    asked: BTreeMap<Query, Asked>,
}

#[derive(Serialize, Deserialize)]
struct Asked {
    answer: Answer,
    readers: Readers,
}

/// Differs once anything in a folder has been touched.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Survey {
    digest: Option<Digest>,
    pub bytes: u64,
}

pub(super) fn survey(folder: &Path) -> Survey {
    let (mut all, mut bytes) = (Vec::new(), 0);
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
        let Ok(found) = rustix::fs::lstat(entry.path()) else { continue };
        bytes += on_disk(found.st_size.unsigned_abs());
        all = codec::append(all, &(Bytes(entry.file_name().as_bytes()), Fingerprint::from(found)));
    }
    Survey { digest: Some(Digest::of_bytes(&all)), bytes }
}

impl Asked {
    fn was_opened(&self) -> bool {
        self.readers.keys().any(|reader| reader.has_opened)
    }

    /// Whether all who have made something of the old answer have come back for the new one.
    fn is_made_up_by(&self, answer: Answer, readers: &Readers) -> bool {
        let is_edit = matches!((self.answer, answer), (Answer::File(_), Answer::File(_)));
        let has_come_back = |(reader, &before): (&Reader, &usize)| {
            let now = readers.get(reader).copied().unwrap_or(0);
            // No build system knows who has looked for a header in vain, so every one of them has to be seen again.
            if self.answer == Answer::Missing { now >= before } else { now > 0 }
        };
        self.readers.iter().filter(|(reader, _)| reader.has_opened || !is_edit).all(has_come_back)
    }
}

impl Record {
    /// Takes in what a command has asked. False if there is a change that it has not taken notice of.
    fn add(&mut self, mut now: BTreeMap<Query, Readers>, stock: &Stock) -> bool {
        let mut is_up_to_date = true;
        self.asked.retain(|query, asked| {
            let answer = stock.answer(query);
            if answer == asked.answer {
                return true;
            }
            if asked.is_made_up_by(answer, now.get(query).unwrap_or(&Readers::new())) {
                let is_edit = matches!((asked.answer, answer), (Answer::File(_), Answer::File(_)));
                asked.answer = answer;
                return is_edit;
            }
            // It stays as it was, for the next command to make up.
            now.remove(query);
            is_up_to_date = false;
            true
        });

        for (query, readers) in now {
            let answer = stock.answer(&query);
            let known = &mut self.asked.entry(query).or_insert(Asked { answer, readers: Readers::new() }).readers;
            for (reader, count) in readers {
                known.entry(reader).and_modify(|most| *most = count.max(*most)).or_insert(count);
            }
        }
        is_up_to_date
    }

    fn has_new_files(&self, stock: &Stock) -> bool {
        if !self.is_observed {
            return !self.inputs.keys().eq(stock.files().iter().map(|(file, _)| &file.name));
        }
        let has_moved = |(query, asked): (&Query, &Asked)| {
            !matches!(asked.answer, Answer::File(_)) && stock.answer(query) != asked.answer
        };
        self.asked.iter().any(has_moved)
    }

    /// What was made from a file that has gone would stay behind.
    fn has_lost_source(&self, stock: &Stock) -> bool {
        let was_read = |name: &FilePath| {
            !self.is_observed || self.asked.get(&Query::Path(name.clone())).is_some_and(Asked::was_opened)
        };
        self.inputs.keys().any(|name| stock.get(name).is_none() && was_read(name))
    }

    /// Whether an input is to be replaced that the build has changed, moved or made for itself.
    fn would_overwrite_work(&self, stock: &Stock, folder: &Path) -> bool {
        let digest_of = |name| fs::File::open(folder.join(name)).and_then(|file| Digest::of_copy(file, io::sink()));
        stock.files().iter().any(|(file, blob)| {
            let old = self.inputs.get(&file.name);
            old != Some(blob) && digest_of(&file.name).ok().map(|(digest, _)| digest) != old.map(|old| old.digest)
        })
    }
}

enum Attempt {
    Done(Box<Outcome>, Reading),
    /// It has not given what it would have in an empty tree.
    Outdated,
    /// Being observed may have been what went wrong.
    Hindered,
}

/// One command's hold on its tree.
struct Tree<'a> {
    workspace: &'a Workspace,
    folder: PathBuf,
    command: &'a Command,
    ready: &'a ReadyAction<'a>,
    /// Its inputs and all that it is offered.
    stock: Arc<Stock>,
    is_observed: bool,
}

impl Workspace {
    /// Nothing, if being observed may have been what went wrong.
    pub(super) fn spawn_in_tree(
        &self,
        name: Digest,
        command: &Command,
        ready: &ReadyAction,
        is_observed: bool,
        is_trusted: bool,
    ) -> Result<Option<(Outcome, Reading)>> {
        let name = Digest::of_value(&(self.root(), name, command.tool.identity));
        let folder = without_links(&self.store.root).join(TREES).join(name.to_string());
        let _lock = lock(&folder).map_err(|error| self.store.unwritable(error))?;

        let given: Vec<_> = ready.files().filter(|input| !is_in_place(command, input.file)).collect();
        let files = given.iter().rev().flat_map(Resolved::unfolded).map(|input| (input.file.clone(), input.blob));
        let stock = Arc::new(Stock::new(files.collect()));
        let tree = Tree { workspace: self, folder, command, ready, stock, is_observed };

        let mut record = if is_trusted { tree.usable_record() } else { None };
        loop {
            match tree.attempt(record.take())? {
                Attempt::Done(outcome, reading) => return Ok(Some((*outcome, reading))),
                Attempt::Hindered => return Ok(None),
                Attempt::Outdated => {}
            }
        }
    }
}

/// Waits for another action that builds in the same tree.
fn lock(folder: &Path) -> io::Result<fs::File> {
    create_folders(folder)?;
    let handle = fs::File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

impl Tree<'_> {
    fn scratch(&self, record: &Record) -> Result<Scratch<'_>> {
        Ok(self.workspace.scratch_space()?.adopt(self.folder.join(CONTENTS), record.levels_up, record.has_links))
    }

    fn usable_record(&self) -> Option<Record> {
        let record: Record = codec::load(&self.folder.join(RECORD))?;
        let scratch = self.scratch(&record).ok()?;
        let is_usable = record.is_observed == self.is_observed
            && record.levels_up == self.stock.levels_up()
            && record.survey == survey(scratch.temporary())
            && record.facts.iter().all(|fact| self.workspace.files.holds(fact))
            && !record.has_lost_source(&self.stock)
            && !record.would_overwrite_work(&self.stock, scratch.path());
        if is_usable { Some(record) } else { None }
    }

    /// Without a record, it starts from an empty tree.
    fn attempt(&self, earlier: Option<Record>) -> Result<Attempt> {
        let workspace = self.workspace;
        let unwritable = |error| workspace.store.unwritable(error);
        scratch::remove(&self.folder.join(RECORD)).map_err(unwritable)?;

        let is_fresh = earlier.is_none();
        let (levels_up, is_observed) = (self.stock.levels_up(), self.is_observed);
        let mut record = earlier.unwrap_or(Record { levels_up, is_observed, ..Record::default() });
        let scratch = self.scratch(&record)?;
        if is_fresh {
            scratch::remove(scratch.temporary()).map_err(unwritable)?;
            create_folders(scratch.path()).map_err(unwritable)?;
        }
        let link = match scratch.link(record.link.as_deref()) {
            Ok(link) => link,
            Err(_) if !is_fresh => return Ok(Attempt::Outdated),
            Err(error) => return Err(error.into()),
        };

        let mut command = self.command.clone();
        if !is_fresh && record.has_new_files(&self.stock) {
            command = command.env(NEW_FILES, "1");
        }
        self.bring_up_to_date(
            &mut record,
            &scratch,
            if is_fresh { time_of_first_inputs() } else { SystemTime::now() },
        )?;

        let started = FileTime::now();
        let inside = Some(Inside::new(&self.stock, scratch.inner_path(), None).with_readers());
        let site = Site { scratch: &scratch, link: Some(&link), inside, is_observed };
        let Some(Ran { outcome, mut reading, recorder }) = workspace.run_at(site, &command, self.ready)? else {
            return Ok(Attempt::Hindered);
        };

        let asked = recorder.iter().flat_map(|recorder| &recorder.inside).flat_map(Inside::asked);
        let is_up_to_date = record.add(asked.map(|(query, readers)| (query.clone(), readers)).collect(), &self.stock);
        if !is_up_to_date && outcome.succeeded() {
            return Ok(Attempt::Outdated);
        }
        reading.offered.extend(record.asked.keys().cloned());
        reading.sightings.extend(record.facts.drain(..).map(Sighting::from));

        let has_ended_by_itself =
            matches!(outcome.ending, Ending::Exit(_) | Ending::Error(_)) && !interrupt::requested();
        if has_ended_by_itself && let Some(facts) = workspace.files.confirm(reading.sightings.clone(), started) {
            let has_links = recorder.is_some_and(|recorder| recorder.has_made_links);
            let survey = survey(scratch.temporary());
            workspace.store.added.fetch_add(survey.bytes.saturating_sub(record.survey.bytes), Relaxed);
            let record = Record { survey, facts, has_links, link: Some(link.folder().into()), ..record };
            // Failing to save costs only time.
            let _ = codec::save(&self.folder.join(RECORD), &record);
        }
        Ok(Attempt::Done(outcome.into(), reading))
    }

    /// Copies in what is new, with this time, and takes out what has gone.
    fn bring_up_to_date(&self, record: &mut Record, scratch: &Scratch, time: SystemTime) -> Result<()> {
        for name in record.inputs.keys().filter(|name| self.stock.get(name).is_none()) {
            scratch::remove(&scratch.path().join(name))?;
        }
        record.inputs.retain(|name, _| self.stock.get(name).is_some());
        for entry @ (file, blob) in self.stock.files() {
            if record.inputs.insert(file.name.clone(), *blob) != Some(*blob) {
                self.workspace.stage_input(&entry.into(), scratch, Some(time))?;
            }
        }

        // An output that was left behind must not pass for this command's work.
        for output in &self.ready.node.action.outputs {
            let path = scratch.path().join(output);
            scratch::remove(&path)?;
            create_folders(path.parent().unwrap_or(&path))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::File;

    fn stock(text: Option<&str>) -> Stock {
        Stock::new(text.map(|text| (File::embedded("v.h", ""), Blob::of_bytes(text.as_bytes()))).into_iter().collect())
    }

    /// Each reader is a program, whether it opened the file, and how often it ran.
    fn asking(readers: &[(&str, bool, usize)]) -> BTreeMap<Query, Readers> {
        let reader =
            |&(program, has_opened, count): &(&str, _, _)| (Reader { program: program.into(), has_opened }, count);
        [(Query::Path(FilePath::new("v.h")), readers.iter().map(reader).collect())].into()
    }

    #[test]
    fn every_program_that_opened_an_edited_file_has_to_open_it_again() {
        let mut record = Record::default();
        assert!(record.add(asking(&[("cmake", true, 1), ("cc1", true, 5), ("make", false, 2)]), &stock(Some("1"))));
        assert!(!record.add(asking(&[("cc1", true, 5)]), &stock(Some("2"))));
        assert!(!record.add(asking(&[]), &stock(Some("2"))), "the debt stays");
        assert!(record.add(asking(&[("cmake", true, 1), ("cc1", true, 1)]), &stock(Some("2"))));
    }

    #[test]
    fn every_process_that_missed_a_file_has_to_look_again() {
        let mut record = Record::default();
        record.add(asking(&[("cc1", true, 2)]), &stock(None));
        assert!(!record.add(asking(&[("cc1", true, 1)]), &stock(Some("new"))));
        assert!(record.add(asking(&[("cc1", true, 2)]), &stock(Some("new"))));
    }
}
