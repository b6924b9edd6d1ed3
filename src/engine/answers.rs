//! What tools answer while a build is planned, such as their versions. An answer is kept like an action's result, and
//! holds while all that the tool read is unchanged.

use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::fingerprint::FileTime;
use super::observe::{Recorder, Setting, Start};
use super::store::{Discovered, Stored};
use super::{Digest, Files, Locations, Outcome, Store, process};

pub(super) struct Answers {
    store: Store,
    own_folders: Vec<PathBuf>,
    /// Whether stored answers are passed over, as under `--rerun`.
    pub asks_again: AtomicBool,
    /// A dry run never stores these.
    new: Mutex<Vec<(Digest, Stored)>>,
}

impl Answers {
    pub fn new(locations: &Locations) -> Self {
        Self {
            store: locations.store(),
            own_folders: locations.own_folders(),
            asks_again: false.into(),
            new: Mutex::default(),
        }
    }

    pub fn save(&self) {
        for (key, stored) in self.new.lock().unwrap().drain(..) {
            let _ = self.store.record(key, &stored);
        }
    }
}

impl Files {
    /// Runs a program with `input` on its stdin, unless its answer is known. It must have no environment but its own.
    pub fn ask(&self, command: &mut Command, input: &[u8], timeout: Duration) -> io::Result<Outcome> {
        let folder = command.get_current_dir().unwrap_or(self.root()).canonicalize()?;
        let (args, variables): (Vec<_>, Vec<_>) = (command.get_args().collect(), command.get_envs().collect());
        let key = Digest::of_value(&("answer 1", command.get_program(), args, variables, folder.as_os_str(), input));
        let holds = |stored: &Stored| stored.discovered.facts.iter().all(|fact| self.holds(fact));
        if !self.answers.asks_again.load(Relaxed)
            && let Some(stored) = self.answers.store.results(key).into_iter().find(holds)
        {
            return Ok(stored.outcome);
        }

        let mut run = |start: Start| {
            command.stdin(stdin_of(input)?);
            process::capture_started(command, start, Some(timeout), &mut |_| true)
        };
        let started = FileTime::now();
        let Some((outcome, recorder)) = self.observer.record(Recorder::new(&self.viewpoint, &folder), &mut run) else {
            return run(&process::start);
        };
        let has_succeeded = outcome.as_ref().is_ok_and(Outcome::succeeded);
        if recorder.needs_privileges || (recorder.was_interrupted && !has_succeeded) {
            return run(&process::start);
        }

        let setting = Setting { ignored: &self.answers.own_folders, is_in_project: true, ..Setting::default() };
        let (outcome, facts) = (outcome?, self.confirm(recorder.sightings(&setting), started));
        if has_succeeded
            && !recorder.is_incomplete
            && let Some(facts) = facts
        {
            let stored = Stored { discovered: Discovered { facts, ..Discovered::default() }, outcome: outcome.clone() };
            self.answers.new.lock().unwrap().push((key, stored));
        }
        Ok(outcome)
    }
}

/// A file, so that a program that never reads cannot block us.
fn stdin_of(input: &[u8]) -> io::Result<Stdio> {
    if input.is_empty() {
        return Ok(Stdio::null());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    Ok(file.into())
}
