//! The second way to run a command: on a worker. Only a success counts, with tools and headers like ours.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::Remote;

use super::script::{self, Layout, PROJECT, SCRATCH, SCRIPT, STATUS, STDERR, STDOUT, Status, TOOLS};
use super::server::{Content, Listing, RemoteScript, Server, Upload};
use crate::engine::includes::Includes;
use crate::engine::listed::SeenAs;
use crate::engine::observe::Reading;
use crate::engine::perform::{ReadyAction, Resolved};
use crate::engine::scratch::Scratch;
use crate::engine::spawn::is_in_place;
use crate::engine::{Artifact, Command, Digest, Dir, Ending, FilePath, Outcome, Workspace};

/// The shell gives these for a time limit and for signals too, so they cannot be told apart.
const FIRST_DOUBTFUL_CODE: i32 = 124;
/// The shell gives 128 plus the signal's number for a command that was killed.
const FIRST_SIGNAL_CODE: i32 = 128;
/// A command that prints more runs here, where the middle is dropped as it comes.
const LONGEST_TEXT: u64 = 8 << 20;

/// A command that is ready to be sent.
pub struct PreparedCommand {
    script: RemoteScript,
    depth: String,
    /// The files that are to come back, by number.
    wanted: Vec<FilePath>,
    /// The project's files that go along.
    sent: BTreeMap<FilePath, Digest>,
    /// If a header may not have been sent, a failure on the worker is not worth a warning.
    may_lack_headers: bool,
}

pub enum RemoteResult {
    Done(Outcome, Reading),
    /// It has to run here, and this is the warning to give if it then succeeds.
    Failed(String),
    NotRun,
}

impl Workspace {
    fn upload_of(&self, input: &Resolved) -> Upload {
        let content = match &input.file.artifact {
            Artifact::Source(path) => Content::File(self.root().join(path)),
            Artifact::Output(..) | Artifact::Folder(..) | Artifact::Member(..) => {
                Content::File(self.store.path_of(&input.blob))
            }
            Artifact::Embedded(text) => Content::Bytes(text.as_bytes().into()),
        };
        Upload { blob: input.blob, content }
    }

    /// As in `-L/opt/lib`. What a search does not find there is in no depfile, so the names in them must be the same.
    fn folders_named_by(&self, command: &Command) -> Vec<(String, Digest)> {
        let texts = command.args.iter().chain(command.env.iter().map(|(_, value)| value)).map(ToString::to_string);
        let mut folders = BTreeSet::new();
        for text in texts {
            for piece in text.split([',', '=', ':', ' ', '\'']).chain([&*text]) {
                let option = piece.strip_prefix('-').map(|rest| rest.trim_start_matches(char::is_alphabetic));
                let path = option.unwrap_or(piece);
                if path.starts_with('/') && path != "/" && Path::new(path).is_dir() {
                    folders.insert(path.to_owned());
                }
            }
        }
        folders.iter().map(|folder| (folder.clone(), self.digest_of_listing(folder))).collect()
    }

    /// Gives the digest of what `ls -A` prints for a folder, which is what the script compares it with.
    fn digest_of_listing(&self, folder: &str) -> Digest {
        let names: BTreeSet<_> = self.files.list(folder).keys().cloned().collect();
        let lines: String = names.into_iter().map(|name| name + "\n").collect();
        Digest::of_bytes(lines.as_bytes())
    }

    /// Returns the checksums of this machine's files that the command relies on, and the paths of the absent ones.
    /// Gives nothing if the workers are known to lack one, or `sha256sum` would have to escape its name.
    fn machine_files(
        &self,
        command: &Command,
        ready: &ReadyAction,
        lacking: &HashSet<PathBuf>,
    ) -> Option<(String, Vec<String>)> {
        let parts = command.tool.parts.iter().map(PathBuf::as_path);
        let inputs = ready.inputs.iter().map(|input| Path::new(&*input.file.name));
        let paths: BTreeSet<_> = parts.chain(inputs).filter(|path| path.is_absolute()).collect();

        let mut checksums = String::new();
        let mut absent = Vec::new();
        for path in paths {
            let name = path.to_str()?;
            if name.contains(['\n', '\\']) || lacking.contains(path) {
                return None;
            }
            match self.files.digest(path) {
                Some(digest) => checksums += &format!("{digest}  {name}\n"),
                None => absent.push(name.to_owned()),
            }
        }
        Some((checksums, absent))
    }

    /// Nothing, for a command that can only run here.
    pub(in crate::engine) fn prepare_for_worker(
        &self,
        command: &Command,
        ready: &ReadyAction,
    ) -> Option<PreparedCommand> {
        let remote = self.remote_for(ready).filter(|remote| remote.settings.executor.is_some())?;
        // It needs this machine's registry, phone or whole project.
        if !command.inherited.is_empty() || (command.dir == Dir::Project && command.header_folders.is_none()) {
            return None;
        }
        if command.folder.is_some() || command.tree.is_some() {
            return None;
        }
        // A worker is told each file by name.
        if command.gather.is_some() || ready.files().any(|input| input.file.is_folder()) {
            return None;
        }
        // `env` would take it for a variable.
        if command.tool.path.to_str()?.contains('=') {
            return None;
        }

        let searched = self.folders_named_by(command);
        let lacking = remote.lacking.lock().unwrap().clone();
        if searched.iter().any(|(folder, _)| lacking.contains(Path::new(folder))) {
            return None;
        }
        let (checksums, absent) = self.machine_files(command, ready, &lacking)?;

        let copied: Vec<_> = ready.files().filter(|input| !is_in_place(command, input.file)).collect();
        let Includes { files: own, may_lack_headers, tests_macro, .. } = self.includes_of(command, ready);
        if tests_macro {
            return None;
        }
        let outputs = &ready.node.action.outputs;
        let is_there = |folder: &&FilePath| !folder.is_absolute() && self.root().join(folder).is_dir();
        let header_folders: Vec<_> = command.header_folders.iter().flatten().filter(is_there).cloned().collect();

        let names = copied.iter().map(|input| &input.file.name);
        let levels = names.chain(&own).chain(outputs).chain(&header_folders).map(FilePath::levels_up).max();
        let depth = vec!["_"; levels.unwrap_or(0) + 1].join("/");
        let place = |top: &str, name: &FilePath| FilePath::new(top).join(&depth).join(name).to_string();

        let mut inputs: BTreeMap<_, _> =
            copied.iter().map(|input| (place(SCRATCH, &input.file.name), self.upload_of(input))).collect();
        let mut sent = BTreeMap::new();
        for name in own {
            let blob = self.files.current_blob(name.as_ref()).ok()?;
            inputs.insert(place(PROJECT, &name), Upload { blob, content: Content::File(self.root().join(&name)) });
            sent.insert(name, blob.digest);
        }

        let depfiles = command.depfiles.iter().map(|depfile| &depfile.name);
        let wanted: Vec<_> = outputs.iter().chain(depfiles).chain(&command.report).cloned().collect();
        let output_folders: BTreeSet<_> = outputs.iter().map(FilePath::parent).collect();
        let layout = Layout {
            depth: &depth,
            wanted: &wanted,
            scratch_folders: &Vec::from_iter(output_folders),
            project_folders: &header_folders,
            searched: &searched,
            absent: &absent,
        };
        inputs.insert(SCRIPT.into(), script::write(command, &layout).into_bytes().into());
        inputs.insert(TOOLS.into(), checksums.into_bytes().into());

        let outputs =
            (0..wanted.len()).map(|index| index.to_string()).chain([STATUS, STDOUT, STDERR].map(String::from));
        let script = RemoteScript { path: SCRIPT, inputs, outputs: outputs.collect(), timeout: command.timeout };
        Some(PreparedCommand { script, depth, wanted, sent, may_lack_headers })
    }

    /// An error is the action's: the worker has other tools. `starting` is called once it is this one's turn.
    pub(in crate::engine) fn run_on_worker(
        &self,
        prepared: &PreparedCommand,
        command: &Command,
        ready: &ReadyAction,
        starting: impl FnOnce(),
    ) -> Result<RemoteResult> {
        let Some(remote) = &self.remote else { return Ok(RemoteResult::NotRun) };
        let space = self.scratch_space()?;
        let (mark, scratch) = (space.room.mark(), space.take(prepared.wanted.iter())?);
        let Some(duration) = self.execute_script(remote, prepared, &scratch, starting) else {
            return Ok(RemoteResult::NotRun);
        };

        let text = |name: &str| {
            String::from_utf8_lossy(&fs::read(scratch.temporary().join(name)).unwrap_or_default()).into_owned()
        };
        let label = &ready.node.action.label;
        let (code, their_scratch, their_temporary, read_there) = match Status::read(&text(STATUS), &prepared.depth) {
            Some(Status::Ran { code, scratch, own, read }) => (code, scratch, own, read),
            Some(Status::Differs(path)) => return differs(&path, &command.tool.name),
            Some(Status::Lacks(paths)) => {
                let path = &paths[0];
                let warning =
                    format!("the workers lack {path}, or hold other files there, so `{label}` and its like ran here");
                remote.warn(warning, false);
                remote.lacking.lock().unwrap().extend(paths.into_iter().map(PathBuf::from));
                return Ok(RemoteResult::NotRun);
            }
            None => {
                let warning = format!("a worker could not start `{label}`; it needs /bin/sh, coreutils and findutils");
                remote.warn(warning, false);
                return Ok(RemoteResult::NotRun);
            }
        };
        for (path, digest) in &read_there {
            if self.files.digest(path.as_ref()) != Some(*digest) {
                return differs(path, &command.tool.name);
            }
        }

        let [stdout, stderr] = [STDOUT, STDERR].map(|name| text(name).replace(&format!("{their_scratch}/"), ""));
        let said = stderr.lines().last().map(|line| format!(", saying: {line}")).unwrap_or_default();
        let outcome = Outcome { stdout, stderr, duration, ..Outcome::new(Ending::Exit(code)) };
        let seen_as = SeenAs { scratch: Path::new(&their_scratch), temporary: Path::new(&their_temporary) };
        space.room.check_since(mark)?;
        let has_succeeded = outcome.succeeded();
        let listed = || {
            if has_succeeded { self.listed_reading(command, ready, &scratch, seen_as) } else { Ok(Reading::default()) }
        };
        if let Ok(reading) = listed()
            && let Ok(outcome) = self.collect(command, ready, outcome, &scratch, None)
            && code < FIRST_DOUBTFUL_CODE
            && ready.is_met_by(&outcome)
        {
            if !self.saw_the_same(prepared, ready, &reading, &read_there) {
                return Ok(RemoteResult::NotRun);
            }
            return Ok(RemoteResult::Done(outcome, reading));
        }

        if code >= FIRST_SIGNAL_CODE || prepared.may_lack_headers {
            return Ok(RemoteResult::NotRun);
        }
        let warning = format!("`{label}` succeeded here, but not on a worker, where it exited with {code}{said}");
        Ok(RemoteResult::Failed(warning))
    }

    /// Runs the script on a worker, and downloads what it left into `scratch`. Returns the time taken, if it worked.
    fn execute_script(
        &self,
        remote: &Remote,
        prepared: &PreparedCommand,
        scratch: &Scratch,
        starting: impl FnOnce(),
    ) -> Option<Duration> {
        let address = remote.settings.executor.as_ref()?;
        let _turn = remote.wait_for_turn();
        if self.is_stopping() {
            return None;
        }

        let request = |server: &dyn Server| {
            starting();
            let started = Instant::now();
            let listing = match server.execute(&prepared.script)? {
                Ok(listing) => listing,
                Err(error) => {
                    remote.warn_of(error);
                    return Ok(None);
                }
            };
            if !self.receive(server, prepared, &listing, scratch)? {
                return Ok(None);
            }
            Ok(Some(started.elapsed()))
        };
        remote.call(address, request).flatten()
    }

    /// False if something could not be had.
    fn receive(
        &self,
        server: &dyn Server,
        prepared: &PreparedCommand,
        listing: &Listing,
        scratch: &Scratch,
    ) -> Result<bool> {
        let mut files = Vec::new();
        for (name, &blob) in listing {
            ensure!(prepared.script.outputs.contains(name), "a result has a file that was not asked for");
            match name.parse::<usize>() {
                Ok(index) => files.push((blob, scratch.path().join(&prepared.wanted[index]))),
                Err(_) if blob.size > LONGEST_TEXT => return Ok(false),
                Err(_) => files.push((blob, scratch.temporary().join(name))),
            }
        }
        if !self.check_or_warn(server.download(&files)?) {
            return Ok(false);
        }

        for (blob, path) in &files {
            if blob.executable {
                fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(true)
    }

    /// Whether the command would have read the same here.
    fn saw_the_same(
        &self,
        prepared: &PreparedCommand,
        ready: &ReadyAction,
        reading: &Reading,
        read_there: &[(String, Digest)],
    ) -> bool {
        reading.sightings.iter().all(|sighting| {
            let path = sighting.path.to_string_lossy();
            let here = self.files.current_blob(sighting.path.as_ref()).ok().map(|blob| blob.digest);
            let name = FilePath::new(&path);
            if !name.is_absolute() {
                return prepared.sent.get(&name).copied() == here;
            }
            here.is_none()
                || read_there.iter().any(|(there, _)| *there == path)
                || ready.inputs.iter().any(|input| input.file.name == name)
        })
    }
}

fn differs(path: &str, tool: &str) -> Result<RemoteResult> {
    bail!("the worker's {path} is not this machine's, so its {tool} may give other results; use one image for both")
}
