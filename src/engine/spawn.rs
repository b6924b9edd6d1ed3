//! A command's surroundings: its inputs copied in beforehand, and its outputs and all that it read collected afterwards.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::fact::{Aspect, Fact, Glance};
use super::listed::SeenAs;
use super::observe::{Before, Reading, Recorder, Setting, Sighting, Start};
use super::perform::{ReadyAction, Resolved};
use super::scratch::{Link, Scratch, ScratchSpace};
use super::{Action, Artifact, Command, Dir, Ending, File, Outcome, Results, Workspace};
use super::{codec, process, shell};

const REPORT_LIMIT: u64 = 64 << 20;

impl Workspace {
    /// `known` are its `lasting_facts`.
    pub(super) fn spawn(
        &self,
        command: &Command,
        ready: &ReadyAction,
        known: Option<Vec<Fact>>,
    ) -> Result<(Outcome, Reading)> {
        if let Some(known) = known
            && let Some(done) = self.spawn_as_before(command, ready, known)?
        {
            return Ok(done);
        }
        if command.is_observed
            && let Some(done) = self.spawn_once(command, ready, true)?
        {
            return Ok(done);
        }
        Ok(self.spawn_once(command, ready, false)?.expect("only being observed can spoil a command"))
    }

    /// GNU's linker asks about each object some twenty times, so observing a large link takes as long as the link. It is
    /// not observed again while it would search as before. Nothing, if its depfile shows that it has read something new.
    fn spawn_as_before(
        &self,
        command: &Command,
        ready: &ReadyAction,
        known: Vec<Fact>,
    ) -> Result<Option<(Outcome, Reading)>> {
        let Some((outcome, listed)) = self.spawn_once(command, ready, false)? else { return Ok(None) };
        let is_known = |Sighting { path, .. }: &Sighting| {
            let of_facts = known.iter().map(|fact| Path::new(&fact.path));
            of_facts.chain(command.tool.parts.iter().map(PathBuf::as_path)).any(|known| known == Path::new(path))
        };
        if !listed.sightings.iter().all(is_known) {
            return Ok(None);
        }
        let again = |Fact { aspect, path, state }| Sighting { aspect, path, before: Before::Known(state) };
        Ok(Some((outcome, Reading { sightings: known.into_iter().map(again).collect(), is_observed: true, ..listed })))
    }

    /// Nothing, if being observed may have been what went wrong.
    fn spawn_once(&self, command: &Command, ready: &ReadyAction, observes: bool) -> Result<Option<(Outcome, Reading)>> {
        let space = self.scratch_space()?;
        let mark = space.room.mark();
        let kept = self.keep_inputs(command, ready);
        let is_copied = |input: &&Resolved| kept.as_ref().is_none_or(|kept| !kept.has(input));
        let mut scratch = self.stage(space, command, &ready.node.action, ready.files().filter(is_copied))?;
        if let Some(kept) = &kept {
            kept.link_into(&scratch).map_err(|error| self.store.unwritable(error))?;
        }
        let make_flags = if command.shares_jobs { Some(&*self.jobs.flags) } else { None };

        let mut recorded = None;
        let supervise = |process: &mut std::process::Command, link: Option<&Link>| {
            let mut capture = |start: Start| {
                process::capture_started(process, start, command.timeout, &mut |_| {
                    space.room.look();
                    true
                })
            };
            let folder = if command.dir == Dir::Project { self.root() } else { scratch.path() };
            let recorder = Recorder::new(&self.files.viewpoint, folder);
            let mut recorder = recorder.with_scratch(scratch.temporary(), &space.room, !ready.offered.is_empty());
            recorder.alias = link.and_then(|link| Some(link.outer.parent()?.into()));
            if observes && let Some((outcome, recorder)) = self.files.observer.record(recorder, &mut capture) {
                recorded = Some(recorder);
                return outcome;
            }
            capture(&process::start)
        };
        let outcome = process::run(command, self.root(), &scratch, make_flags, supervise);
        if recorded.as_ref().is_some_and(|recorder| recorder.needs_privileges) {
            return Ok(None);
        }
        let outcome = outcome.with_context(|| format!("cannot run {}", command.tool.name))?;
        space.room.check_since(mark)?;
        if let Some(kept) = &kept {
            self.check_kept(kept)?;
        }

        let outcome = self.collect(command, ready, outcome, &scratch)?;
        let was_interrupted = recorded.as_ref().is_some_and(|recorder| recorder.was_interrupted);
        if was_interrupted && outcome.ending != Ending::TimedOut && !self.is_abandoned() && !ready.is_met_by(&outcome) {
            return Ok(None);
        }

        let mut reading = Reading::default();
        if recorded.as_ref().is_none_or(|recorder| recorder.is_incomplete) && outcome.succeeded() {
            let seen_as = SeenAs { scratch: scratch.path(), temporary: scratch.temporary() };
            reading = self.listed_reading(command, ready, &scratch, seen_as)?;
        }
        if let Some(recorder) = recorded {
            reading.is_observed = !recorder.is_incomplete;
            reading.offered.extend(recorder.names_read_in(scratch.path()).map(String::from));
            reading.sightings.extend(self.observed(command, &recorder)?);
        }
        scratch.is_reusable = outcome.succeeded();
        Ok(Some((outcome, reading)))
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
    ) -> Result<Outcome> {
        outcome.report = read_report(command, scratch);
        let names = &ready.node.action.outputs;
        let mut outputs: Vec<_> = names.iter().map(|name| scratch.path().join(name)).collect();
        if let Some(gather) = &command.gather
            && outcome.succeeded()
        {
            match gather.list(scratch.path(), names) {
                Ok((gathered, report)) => {
                    outputs.extend(gathered);
                    outcome.report = Some(report);
                }
                Err(error) => outcome.ending = Ending::Error(format!("{error:#}")),
            }
        }
        if let Some(absent) = outputs.iter().position(|path| !path.is_file()) {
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
        let scratch = self.stage(space, command, &ready.node.action, ready.files()).ok()?;
        Some(shell::pasteable(&process::isolated(command, self.root(), &scratch, None), &command.inherited))
    }

    fn stage<'a, 's>(
        &self,
        space: &'s ScratchSpace,
        command: &Command,
        action: &Action,
        inputs: impl Iterator<Item = &'a Resolved<'a>>,
    ) -> Result<Scratch<'s>> {
        let copied: Vec<_> =
            inputs.filter(|input| !is_in_place(command, input.file)).flat_map(Resolved::unfolded).collect();
        let names = copied.iter().map(|input| &input.file.name);
        let scratch = space.take(names.chain(&action.outputs)).map_err(|error| self.store.unwritable(error))?;

        let modified = if command.dir == Dir::Tree { Some(SystemTime::now() - Duration::from_secs(1)) } else { None };
        for input in &copied {
            self.stage_input(input, &scratch, modified).with_context(|| format!("cannot copy {}", input.file.name))?;
        }
        Ok(scratch)
    }

    fn stage_input(&self, input: &Resolved, scratch: &Scratch, modified: Option<SystemTime>) -> Result<()> {
        let file = codec::replace(&scratch.path().join(&input.file.name), input.blob.mode())?;
        self.copy(input, &file)?;
        if let Some(time) = modified {
            file.set_modified(time)?;
        }
        Ok(())
    }

    /// Makes ready a command whose inputs are built, for `supervise` to run. Nothing is cached.
    pub fn run_supervised(
        &self,
        action: &Action,
        results: &Results,
        supervise: impl FnOnce(&mut std::process::Command) -> std::io::Result<Outcome>,
    ) -> Result<Outcome> {
        let Some(command) = &action.command() else { bail!("{} is not a command", action.label) };
        let scratch =
            self.stage(self.scratch_space()?, command, action, self.resolve_all(&action.inputs, results)?.iter())?;
        let outcome = process::run(command, self.root(), &scratch, None, |process, _| supervise(process))
            .with_context(|| format!("cannot run {}", command.tool.name))?;
        Ok(Outcome { report: read_report(command, &scratch), ..outcome })
    }

    /// Runs a command whose inputs are built, on this process's terminal. Nothing is cached or captured.
    pub fn run_attached(&self, action: &Action, results: &Results) -> Result<Outcome> {
        let Some(command) = &action.command() else { bail!("{} is not a command", action.label) };
        let scratch =
            self.stage(self.scratch_space()?, command, action, self.resolve_all(&action.inputs, results)?.iter())?;
        let ending =
            process::run_attached(command, &scratch).with_context(|| format!("cannot run {}", command.tool.name))?;
        Ok(Outcome { report: read_report(command, &scratch), ..Outcome::new(ending) })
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
