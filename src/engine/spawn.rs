//! A command's surroundings: where it runs and who observes it, and its outputs and all that it read collected afterwards.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashSet;

use super::fact::{Aspect, Fact, Glance};
use super::listed::SeenAs;
use super::observe::{Before, Inside, OFFERED_LIST, Reading, Recorder, Setting, Sighting, Start};
use super::perform::{ReadyAction, Resolved};
use super::scratch::{Link, Scratch};
use super::{Action, Artifact, Command, Dir, Ending, File, FilePath, Outcome, Results, Workspace, process, shell};

const REPORT_LIMIT: u64 = 64 << 20;

/// What may be made of an action's earlier runs.
#[derive(Clone, Copy)]
pub(super) struct Past<'a> {
    /// False under `--rerun`.
    pub is_trusted: bool,
    /// The action's key as it is now.
    pub key: &'a [u8],
}

/// Where a command runs.
pub(super) struct Site<'a> {
    pub scratch: &'a Scratch<'a>,
    pub link: Option<&'a Link>,
    pub inside: Option<Inside>,
    pub is_observed: bool,
}

pub(super) struct Ran {
    pub outcome: Outcome,
    pub reading: Reading,
    pub recorder: Option<Recorder>,
}

impl Workspace {
    pub(super) fn spawn(&self, command: &Command, ready: &ReadyAction, past: Past) -> Result<(Outcome, Reading)> {
        if past.is_trusted
            && let Some(known) = self.lasting_facts(ready, past.key)
            && let Some(done) = self.spawn_as_before(command, ready, known)?
        {
            return Ok(done);
        }

        let attempt = |is_observed| match command.tree {
            Some(name) => self.spawn_in_tree(name, command, ready, is_observed, past.is_trusted),
            None => self.spawn_in_scratch(command, ready, is_observed),
        };
        if command.is_observed
            && self.files.observer.prepare()
            && let Some(done) = attempt(true)?
        {
            return Ok(done);
        }
        Ok(attempt(false)?.expect("only being observed can spoil a command"))
    }

    /// GNU's linker asks about each object some twenty times, so observing a large link takes as long as the link. It is
    /// not observed again while it would search as before. Nothing, if its depfile shows that it has read something new.
    fn spawn_as_before(
        &self,
        command: &Command,
        ready: &ReadyAction,
        known: Vec<Fact>,
    ) -> Result<Option<(Outcome, Reading)>> {
        let Some((outcome, listed)) = self.spawn_in_scratch(command, ready, false)? else { return Ok(None) };
        let is_known = |Sighting { path, .. }: &Sighting| {
            let of_facts = known.iter().map(|fact| Path::new(&fact.path));
            of_facts.chain(command.tool.parts.iter().map(PathBuf::as_path)).any(|known| known == Path::new(path))
        };
        if !listed.sightings.iter().all(is_known) {
            return Ok(None);
        }
        let sightings = known.into_iter().map(Sighting::from).collect();
        Ok(Some((outcome, Reading { sightings, is_observed: true, ..listed })))
    }

    /// Nothing, if being observed may have been what went wrong.
    fn spawn_in_scratch(
        &self,
        command: &Command,
        ready: &ReadyAction,
        is_observed: bool,
    ) -> Result<Option<(Outcome, Reading)>> {
        let kept = self.keep_inputs(command, ready);
        let mut scratch = self.stage(self.scratch_space()?, command, ready, kept.as_ref(), is_observed)?;
        let link = if command.dir == Dir::Tree { Some(scratch.link(None)?) } else { None };
        let stager = if command.folder.is_some() && is_observed { Some(self.stager(&scratch)) } else { None };
        let inside = ready.offered.as_ref().map(|stock| Inside::new(stock, scratch.inner_path(), stager));

        let site = Site { scratch: &scratch, link: link.as_ref(), inside, is_observed };
        let Some(Ran { outcome, reading, .. }) = self.run_at(site, command, ready)? else { return Ok(None) };
        if let Some(kept) = &kept {
            self.check_kept(kept)?;
        }
        scratch.is_reusable = outcome.succeeded();
        Ok(Some((outcome, reading)))
    }

    /// Runs a command among its inputs, and takes its outputs. Nothing, as for `spawn_in_scratch`.
    pub(super) fn run_at(&self, site: Site, command: &Command, ready: &ReadyAction) -> Result<Option<Ran>> {
        let Site { scratch, link, inside, is_observed } = site;
        let room = &self.scratch_space()?.room;
        let mark = room.mark();
        let make_flags = if command.shares_jobs { Some(&*self.jobs.flags) } else { None };

        let mut recorded = None;
        let supervise = |process: &mut std::process::Command| {
            let folder = process.get_current_dir().unwrap_or(scratch.path()).to_owned();
            let mut capture = |start: Start| {
                process::capture_started(process, start, command.timeout, &mut |_| {
                    room.look();
                    true
                })
            };
            if !is_observed {
                return capture(&process::start);
            }
            let recorder = Recorder::new(&self.files.viewpoint, &folder).with_scratch(scratch, link, room, inside);
            let (outcome, recorder) =
                self.files.observer.record(recorder, &mut capture).ok_or(io::ErrorKind::Unsupported)?;
            recorded = Some(recorder);
            outcome
        };
        let outcome = process::run(command, self.root(), scratch, link, make_flags, supervise);
        let was_hindered = |recorder: &Recorder| {
            recorder.needs_privileges
                || (recorder.is_incomplete && (command.folder.is_some() || command.tree.is_some()))
        };
        if is_observed && recorded.as_ref().is_none_or(was_hindered) {
            return Ok(None);
        }
        let outcome = outcome.with_context(|| format!("cannot run {}", command.tool.name))?;
        room.check_since(mark)?;
        if let Some(stager) = recorded.as_mut().and_then(|recorder| recorder.inside.as_mut()?.stager.take()) {
            self.check_staged(stager)?;
        }

        let outcome = self.collect(command, ready, outcome, scratch, link)?;
        let was_interrupted = recorded.as_ref().is_some_and(|recorder| recorder.was_interrupted);
        if was_interrupted && outcome.ending != Ending::TimedOut && !self.is_abandoned() && !ready.is_met_by(&outcome) {
            return Ok(None);
        }

        let mut reading = Reading::default();
        let is_listed = recorded.as_ref().is_none_or(|recorder| recorder.is_incomplete);
        if is_listed && (outcome.succeeded() || command.depfiles.is_empty()) {
            let seen_as = SeenAs { scratch: scratch.path(), temporary: scratch.temporary() };
            reading = self.listed_reading(command, ready, scratch, seen_as)?;
        }
        if let Some(recorder) = &recorded {
            reading.is_observed = !recorder.is_incomplete;
            reading.offered.extend(recorder.inside.iter().flat_map(Inside::asked).map(|(query, _)| query.clone()));
            reading.sightings.extend(self.observed(command, recorder)?);
        }
        Ok(Some(Ran { outcome, reading, recorder: recorded }))
    }

    fn observed(&self, command: &Command, recorder: &Recorder) -> Result<Vec<Sighting>> {
        let (root, tool) = (self.root(), &command.tool);
        let is_told_root = tool.search.iter().chain([&*tool.path]).any(|path| path.starts_with(root));
        let texts = command.args.iter().chain(command.env.iter().map(|(_, value)| value));
        let names_root = || texts.map(ToString::to_string).any(|text| text.contains(&*root.to_string_lossy()));
        let mut sightings = recorder.sightings(&Setting {
            parts: &tool.parts,
            ignored: &self.own_folders,
            finds_root: is_told_root && !names_root(),
            is_in_project: command.dir == Dir::Project,
        });

        if !command.depfiles.is_empty() {
            let in_output =
                |sighting: &mut Sighting| sighting.path.to_str().is_some_and(|path| self.files.is_output(path));
            for sighting in sightings.extract_if(.., in_output) {
                if let (Aspect::Contents, Before::Seen(Glance::File(_), _)) = (sighting.aspect, sighting.before) {
                    self.refuse_output(&sighting.path.to_string_lossy())?;
                }
            }
        }
        Ok(sightings)
    }

    /// For a compiler or a linker. Such a file would be the last build's, or there only by luck.
    pub(super) fn refuse_output(&self, path: &str) -> Result<()> {
        ensure!(!self.files.is_output(path), "it read {path} from the output folder, rather than as a declared input");
        Ok(())
    }

    /// Takes the report and the outputs that a command has left in `scratch`.
    pub(super) fn collect(
        &self,
        command: &Command,
        ready: &ReadyAction,
        mut outcome: Outcome,
        scratch: &Scratch,
        link: Option<&Link>,
    ) -> Result<Outcome> {
        outcome.report = read_report(command, scratch);
        let names = &ready.node.action.outputs;
        let mut outputs: Vec<_> = names.iter().map(|name| scratch.path().join(name)).collect();
        if let Some(gather) = &command.gather
            && (outcome.succeeded() || gather.patterns.is_empty())
        {
            let mut known: HashSet<_> = names.iter().chain(&command.report).cloned().collect();
            if gather.patterns.is_empty() {
                // A test may have changed a file that it was offered, but a build does not pass on its sources.
                let given: Vec<_> = if link.is_some() { ready.files().collect() } else { ready.inputs.clone() };
                known.extend(given.iter().flat_map(Resolved::unfolded).map(|input| input.file.name.clone()));
                known.insert(FilePath::new(OFFERED_LIST));
            }
            match gather.list(scratch, link, |name| known.contains(name)) {
                Ok((paths, names)) => {
                    outputs.extend(paths);
                    outcome.gathered = names;
                }
                Err(error) => outcome.ending = Ending::Error(format!("{error:#}")),
            }
        }
        if let Some(absent) = outputs.iter().position(|path| !path.is_file()) {
            outcome.gathered.clear();
            if outcome.succeeded() {
                outcome.ending = Ending::Error(format!("{} did not write {}", command.tool.name, names[absent]));
            }
        } else {
            let stored = self.store.take_all(&outputs, scratch.temporary(), self.has_restarted());
            outcome.outputs = stored.map_err(|error| self.store.unwritable(error))?;
        }
        Ok(outcome)
    }

    /// Nothing, unless commands are to be shown.
    pub(super) fn pasteable(&self, ready: &ReadyAction) -> Option<String> {
        let space = self.kept_scratch.as_ref()?;
        let command = &ready.node.action.command()?;
        let scratch = self.stage(space, command, ready, None, false).ok()?;
        let root = command.folder.as_ref().map(|_| scratch.path());
        Some(shell::pasteable(&process::isolated(command, self.root(), &scratch, None), &command.inherited, root))
    }

    fn stage_uncached(&self, action: &Action, results: &Results) -> Result<(Command, Scratch<'_>)> {
        let Some(command) = action.command() else { bail!("{} is not a command", action.label) };
        let (space, inputs) = (self.scratch_space()?, self.resolve_all(&action.inputs, results)?);
        let scratch = self.stage_files(space, &command, &action.outputs, &inputs)?;
        Ok((command, scratch))
    }

    /// Makes ready a command whose inputs are built, for `supervise` to run. Nothing is cached.
    pub fn run_supervised(
        &self,
        action: &Action,
        results: &Results,
        supervise: impl FnOnce(&mut std::process::Command) -> std::io::Result<Outcome>,
    ) -> Result<Outcome> {
        let (command, scratch) = &self.stage_uncached(action, results)?;
        let outcome = process::run(command, self.root(), scratch, None, None, supervise)
            .with_context(|| format!("cannot run {}", command.tool.name))?;
        Ok(Outcome { report: read_report(command, scratch), ..outcome })
    }

    /// Runs a command whose inputs are built, on this process's terminal. Nothing is cached or captured.
    pub fn run_attached(&self, action: &Action, results: &Results) -> Result<Outcome> {
        let (command, scratch) = &self.stage_uncached(action, results)?;
        let ending =
            process::run_attached(command, scratch).with_context(|| format!("cannot run {}", command.tool.name))?;
        Ok(Outcome { report: read_report(command, scratch), ..Outcome::new(ending) })
    }
}

/// Whether the command reads an input where it is, and not a copy.
pub(super) fn is_in_place(command: &Command, file: &File) -> bool {
    file.name.is_absolute() || (command.dir == Dir::Project && matches!(file.artifact, Artifact::Source(_)))
}

fn read_report(command: &Command, scratch: &Scratch) -> Option<Vec<u8>> {
    let file = fs::File::open(scratch.path().join(command.report.as_ref()?)).ok()?;
    let mut bytes = Vec::new();
    file.take(REPORT_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
