//! One action from start to end: compute its key, look for a result, or else run it and store one.

use std::fs;
use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::codec::{self, Bytes};
use super::fingerprint::FileTime;
use super::graph::Node;
use super::journal::Entry;
use super::outcome::Blob;
use super::store::{Discovered, REFRESH, Stored};
use super::{Action, Artifact, Builtin, Digest, Ending, File, Outcome, Policy, Results, Work, Workspace};
use super::{interrupt, key, rivals};

/// A result with more output than this stays out of the journal, which every build reads.
const JOURNALLED_OUTPUT: usize = 4096;

pub struct Finished {
    pub outcome: Outcome,
    pub accepted: bool,
    /// Nothing, for a result from the cache.
    pub attempt: Option<Box<Attempt>>,
}

pub struct Attempt {
    pub started: Instant,
    pub ended: Instant,
    /// Why no stored result would do, if the policy asks.
    pub reason: Option<String>,
}

/// A file whose contents are now known.
pub(super) struct Resolved<'a> {
    pub file: &'a File,
    pub blob: Blob,
}

/// An action whose inputs are ready.
pub(super) struct Task<'a> {
    pub node: &'a Node,
    pub inputs: Vec<Resolved<'a>>,
    pub offered: Vec<Resolved<'a>>,
}

impl Task<'_> {
    fn offered_digest(&self, path: &str) -> Option<Digest> {
        self.offered.iter().find(|input| &*input.file.name == path).map(|input| input.blob.digest)
    }
}

impl Workspace {
    pub(super) fn resolve<'a>(&self, file: &'a File, results: &Results) -> Result<Resolved<'a>> {
        let blob = match &file.artifact {
            Artifact::Source(path) => self.files.blob(path.as_ref()).with_context(|| format!("cannot read {path}"))?,
            Artifact::Output(..) => results.blob(file).with_context(|| format!("{} was not built", file.name))?,
            Artifact::Embedded(text) => {
                Blob { digest: Digest::of_bytes(text.as_bytes()), size: text.len() as u64, executable: false }
            }
        };
        Ok(Resolved { file, blob })
    }

    pub(super) fn resolve_all<'a>(&self, files: &'a [File], results: &Results) -> Result<Vec<Resolved<'a>>> {
        files.iter().map(|file| self.resolve(file, results)).collect()
    }

    /// Writes exactly the contents that were resolved. If they are no longer to be had, the build has to start over.
    pub(super) fn copy(&self, input: &Resolved, mut to: impl Write) -> Result<()> {
        let (is_whole, mishap) = match &input.file.artifact {
            Artifact::Embedded(text) => return Ok(to.write_all(text.as_bytes())?),
            Artifact::Output(..) => (self.store.copy(&input.blob, to)?, "it keeps being lost from the cache"),
            Artifact::Source(path) => {
                let (digest, _) = Digest::of_copy(fs::File::open(self.root().join(path))?, to)?;
                (digest == input.blob.digest, "it keeps being edited")
            }
        };
        if !is_whole {
            self.disturb();
            bail!(mishap);
        }
        Ok(())
    }

    /// Nothing, if the build was stopped before the action could start. `starting` is called if it has to run.
    pub(super) fn perform(
        &self,
        node: &Node,
        results: &Results,
        policy: Policy,
        starting: impl FnOnce(),
    ) -> Option<Finished> {
        let mut attempt = None;
        let begin = |reason| {
            attempt = Some((Instant::now(), reason));
            if !policy.dry_run {
                starting();
            }
        };
        let (outcome, accepted) = self.try_perform(node, results, policy, begin).unwrap_or_else(|error| {
            attempt.get_or_insert((Instant::now(), None));
            Some((Outcome::new(Ending::Error(format!("{error:#}"))), false))
        })?;
        let attempt = attempt.map(|(started, reason)| Box::new(Attempt { started, ended: Instant::now(), reason }));
        Some(Finished { outcome, accepted, attempt })
    }

    fn try_perform(
        &self,
        node: &Node,
        results: &Results,
        policy: Policy,
        begin: impl FnOnce(Option<String>),
    ) -> Result<Option<(Outcome, bool)>> {
        let action = &node.action;
        let task = Task {
            node,
            inputs: self.resolve_all(&action.inputs, results)?,
            offered: self.resolve_all(&action.offered, results)?,
        };
        let code = matches!(action.work, Work::Call(_)).then(|| self.own_code()).transpose()?;
        let key = key::complete(&node.description, task.inputs.iter().map(|input| input.blob).collect(), code);
        if let Some(outcome) = (!policy.rerun).then(|| self.look_up(&task, &key)).flatten() {
            return Ok(Some((outcome, true)));
        }

        let reason =
            policy.explain.then(|| if policy.rerun { "`--rerun` was given".into() } else { self.reason(&task, &key) });
        if policy.dry_run {
            begin(reason);
            return Ok(Some((Outcome::new(Ending::Error("it was not run".into())), false)));
        }
        let Some(_token) = self.jobs.acquire().filter(|_| !self.is_stopping()) else { return Ok(None) };
        begin(reason);
        let started = FileTime::now();
        let (outcome, read) = match &action.work {
            Work::Spawn(command) => self.spawn(command, &task)?,
            Work::Call(builtin) => (self.call(&**builtin, &task)?, Vec::new()),
        };
        let accepted = node.accepts(&outcome) && outcome.outputs.len() == action.outputs.len();
        let discovered = self.discover(&task, read, started);
        let (is_storable, discovered) =
            (accepted && discovered.is_some() && !interrupt::requested(), discovered.unwrap_or_default());
        let stored = Stored { discovered, outcome };
        if is_storable {
            self.store.record(Digest::of_bytes(&key), &stored).context("cannot write the cache")?;
        } else if policy.rerun {
            // What passed once has now been seen to fail.
            self.store.revoke(Digest::of_bytes(&key));
        }
        self.note(node, &key, &stored, is_storable);
        Ok(Some((stored.outcome, accepted)))
    }

    /// A builtin's code is this program, so its results are only as good as this build of it.
    fn own_code(&self) -> Result<Digest> {
        let path = std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into());
        Ok(self.files.blob(&path).context("cannot read handheld's own program")?.digest)
    }

    fn call(&self, builtin: &dyn Builtin, task: &Task) -> Result<Outcome> {
        let (started, mut inputs) = (Instant::now(), Vec::new());
        for input in &task.inputs {
            let mut bytes = Vec::new();
            self.copy(input, &mut bytes).with_context(|| format!("cannot read {}", input.file.name))?;
            inputs.push((&input.file.name, bytes));
        }
        Ok(Outcome {
            report: Some(builtin.call(&inputs)?),
            duration: started.elapsed(),
            ..Outcome::new(Ending::Exit(0))
        })
    }

    fn note(&self, node: &Node, key: &[u8], stored: &Stored, is_stored: bool) {
        let outcome = &stored.outcome;
        let is_short = outcome.stdout.len() + outcome.stderr.len() <= JOURNALLED_OUTPUT;
        let result = is_stored.then(|| codec::encode(&(&stored.discovered, is_short.then_some(outcome))));
        let entry = Entry {
            key: Bytes(key),
            result: result.as_deref().map(Bytes),
            duration: outcome.duration,
            refreshed: FileTime::now(),
        };
        self.journal.set(node.slot, &entry);
    }

    fn look_up(&self, task: &Task, key: &[u8]) -> Option<Outcome> {
        let holds = |stored: &Stored| {
            self.changes(task, &stored.discovered).next().is_none() && task.node.accepts(&stored.outcome)
        };
        let entry = self.journal.get(task.node.slot).filter(|entry| entry.key.0 == key && !self.is_wary());
        let noted = entry.and_then(|entry| Some((entry.refreshed, noted_result(&entry)?)));
        if let Some((refreshed, (discovered, Some(outcome)))) = noted
            && let Some(stored) = Some(Stored { discovered, outcome }).filter(holds)
        {
            // Its files may have been evicted, but they are only missed if something has to read them.
            if refreshed.distance(FileTime::now()) >= REFRESH {
                self.store.refresh(Digest::of_bytes(key), &stored.outcome);
                self.note(task.node, key, &stored, true);
            }
            return Some(stored.outcome);
        }
        let digest = Digest::of_bytes(key);
        let is_whole = |blob: &Blob| !self.is_wary() || self.store.copy(blob, io::sink()).unwrap_or(false);
        let is_complete = |stored: &Stored| {
            self.store.refresh(digest, &stored.outcome) && stored.outcome.outputs.iter().all(is_whole)
        };
        let stored = self.store.results(digest).into_iter().filter(holds).find(is_complete)?;
        self.note(task.node, key, &stored, true);
        Some(stored.outcome)
    }

    /// How the files that an action once discovered differ now, in words.
    fn changes<'a>(&'a self, task: &'a Task, discovered: &'a Discovered) -> impl Iterator<Item = String> + 'a {
        let now = |path: &str| task.offered_digest(path).or_else(|| self.files.digest(path.as_ref()));
        let edited = discovered.files.iter().filter(move |(path, digest)| now(path) != *digest);
        let rivals = std::iter::once_with(|| self.rivals(&task.node.action, &discovered.files)).flatten();
        let appeared = rivals.filter(|rival| !discovered.rivals.contains(rival));
        edited.map(|(path, _)| format!("{path} changed")).chain(appeared.map(|path| format!("{path} appeared")))
    }

    fn rivals(&self, action: &Action, read: &[(String, Option<Digest>)]) -> Vec<String> {
        let Work::Spawn(command) = &action.work else { return Vec::new() };
        let Some(search) = &command.header_folders else { return Vec::new() };
        rivals::find(read.iter().map(|(path, _)| path.as_str()), search, &self.files, |path| self.is_output(path))
    }

    /// Nothing, after an edit in mid-run: nobody knows which contents the tool saw.
    fn discover(&self, task: &Task, read: Vec<String>, started: FileTime) -> Option<Discovered> {
        let now = |path: &str| {
            task.offered_digest(path).or_else(|| Some(self.files.current_blob(path.as_ref()).ok()?.digest))
        };
        let files: Vec<_> =
            read.into_iter().map(|path| (now(&path), path)).map(|(digest, path)| (path, digest)).collect();
        let rivals = self.rivals(&task.node.action, &files);
        let mut in_place =
            files.iter().map(|(path, _)| path).filter(|path| task.offered_digest(path).is_none()).chain(&rivals);
        let was_edited = in_place.any(|path| self.files.written_since(path.as_ref(), started));
        // Once only: a file whose time is in the future always looks just edited.
        if was_edited && !self.is_wary() {
            self.disturb();
        }
        let tool = if let Work::Spawn(command) = &task.node.action.work { Some(&command.tool.path) } else { None };
        let has_same_tool = tool.is_none_or(|path| path.is_relative() || self.files.is_steady(path));
        (!was_edited && has_same_tool).then_some(Discovered { files, rivals })
    }

    fn reason(&self, task: &Task, key: &[u8]) -> String {
        let Some(entry) = self.journal.get(task.node.slot) else { return "it has not run here before".into() };
        let (noted, mut reasons) = (noted_result(&entry), key::differences(entry.key.0, key));
        let discovered = noted.iter().flat_map(|(discovered, _)| self.changes(task, discovered));
        reasons.extend(key::some_of(
            discovered
                .filter(|change| !reasons.iter().any(|reason| reason.contains(change.trim_end_matches(" changed")))),
        ));
        match noted {
            _ if !reasons.is_empty() => reasons.join("; "),
            None => "it failed, or was disturbed, the last time".into(),
            Some((_, Some(outcome))) if !task.node.accepts(&outcome) => "its last result is no longer accepted".into(),
            Some(_) => "its result is no longer in the cache".into(),
        }
    }
}

fn noted_result(entry: &Entry) -> Option<(Discovered, Option<Outcome>)> {
    postcard::from_bytes(entry.result?.0).ok()
}
