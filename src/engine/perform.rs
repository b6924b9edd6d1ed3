//! One action from start to end: compute its key, look for a result, or else run it and store one.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::files::FileTime;
use super::graph::Node;
use super::outcome::Blob;
use super::scratch::Scratch;
use super::store::{self, Stored};
use super::{Action, Artifact, Command, Digest, Dir, Ending, File, Finished, Outcome, Results, Work, Workspace};
use super::{depfile, process};

const REPORT_LIMIT: u64 = 1 << 20;

/// A file whose contents are now known.
pub(super) struct Resolved<'a> {
    pub file: &'a File,
    pub blob: Blob,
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

    /// Writes exactly the contents that were resolved, or fails.
    pub(super) fn copy(&self, input: &Resolved, mut to: impl Write) -> io::Result<()> {
        match &input.file.artifact {
            Artifact::Output(..) => self.store.copy(&input.blob, to),
            Artifact::Embedded(text) => to.write_all(text.as_bytes()),
            Artifact::Source(path) => match Digest::of_copy(fs::File::open(self.root().join(path))?, to)? {
                (digest, _) if digest == input.blob.digest => Ok(()),
                _ => Err(io::Error::other("it was edited during the build")),
            },
        }
    }

    /// `starting` is called if the action has to run.
    pub(super) fn perform(&self, node: &Node, results: &Results, starting: impl FnOnce()) -> Finished {
        self.try_perform(node, results, starting).unwrap_or_else(|error| Finished {
            outcome: Outcome::new(Ending::Error(format!("{error:#}"))),
            cached: false,
            accepted: false,
        })
    }

    fn try_perform(&self, node: &Node, results: &Results, starting: impl FnOnce()) -> Result<Finished> {
        let started = FileTime::now();
        let inputs = self.resolve_all(&node.action, results)?;
        let contents: Vec<_> = inputs.iter().map(|input| input.blob).collect();
        let code = match node.action.work {
            Work::Call(_) => Some(self.own_code()?),
            Work::Spawn(_) => None,
        };
        let key = Digest::of_value(&(node.description, contents, code));
        if let Some(outcome) = self.look_up(key).filter(|outcome| node.accepts(outcome)) {
            return Ok(Finished { outcome, cached: true, accepted: true });
        }

        starting();
        let (outcome, read_in_place) = match &node.action.work {
            Work::Spawn(command) => self.spawn(command, &node.action, &inputs)?,
            Work::Call(builtin) => {
                let clock = Instant::now();
                let report = Some(builtin.call(&self.read_all(&inputs)?)?);
                (Outcome { report, duration: clock.elapsed(), ..Outcome::new(Ending::Exit(0)) }, Vec::new())
            }
        };
        let accepted = node.accepts(&outcome) && outcome.outputs.len() == node.action.outputs.len();
        let discovered: Vec<_> =
            read_in_place.into_iter().map(|path| (self.files.digest(path.as_ref()), path)).collect();
        // After an edit in mid-run, nobody knows which contents the tool saw.
        let steady = !discovered.iter().any(|(_, path)| self.files.written_since(path.as_ref(), started));
        if accepted && steady && !super::interrupt::requested() {
            let discovered = discovered.into_iter().map(|(digest, path)| (path, digest)).collect();
            self.store
                .record(key, Stored { discovered, outcome: outcome.clone() })
                .context("cannot write the cache")?;
        }
        Ok(Finished { outcome, cached: false, accepted })
    }

    fn resolve_all<'a>(&self, action: &'a Action, results: &Results) -> Result<Vec<Resolved<'a>>> {
        action.inputs.iter().map(|input| self.resolve(input, results)).collect()
    }

    fn read_all<'a>(&self, inputs: &[Resolved<'a>]) -> Result<Vec<(&'a super::FilePath, Vec<u8>)>> {
        let read = |input: &Resolved<'a>| {
            let mut bytes = Vec::new();
            self.copy(input, &mut bytes).with_context(|| format!("cannot read {}", input.file.name))?;
            Ok((&input.file.name, bytes))
        };
        inputs.iter().map(read).collect()
    }

    /// A builtin's code is this program, so its results are only as good as this build of it.
    fn own_code(&self) -> Result<Digest> {
        Ok(self.files.blob(&std::env::current_exe()?).context("cannot read handheld's own program")?.digest)
    }

    fn look_up(&self, key: Digest) -> Option<Outcome> {
        let holds = |stored: &Stored| {
            stored.discovered.iter().all(|(path, digest)| self.files.digest(path.as_ref()) == *digest)
                && stored.outcome.outputs.iter().all(|blob| self.store.has(blob))
        };
        self.store.results(key).into_iter().find(holds).map(|stored| stored.outcome)
    }

    /// Returns the scratch folder, and the inputs that the command reads where they are.
    fn stage(&self, command: &Command, action: &Action, inputs: &[Resolved]) -> Result<(Scratch, Vec<String>)> {
        let scratch = Scratch::new(self.scratch(), &action.inputs).context("cannot make a scratch folder")?;
        let mut in_place = Vec::new();
        for input in inputs {
            let name = &input.file.name;
            let is_source = matches!(input.file.artifact, Artifact::Source(_));
            if name.is_absolute() || (is_source && command.dir == Dir::Project) {
                in_place.push(name.to_string());
            } else {
                let copied = store::create(&scratch.path().join(name), &input.blob).and_then(|to| self.copy(input, to));
                copied.with_context(|| format!("cannot copy {name}"))?;
            }
        }
        for output in &action.outputs {
            fs::create_dir_all(scratch.path().join(output.parent()))?;
        }
        Ok((scratch, in_place))
    }

    fn spawn(&self, command: &Command, action: &Action, inputs: &[Resolved]) -> Result<(Outcome, Vec<String>)> {
        let (scratch, mut read) = self.stage(command, action, inputs)?;
        let tool = command.tool.path.display();
        let mut outcome = process::run(command, self.root(), &scratch).with_context(|| format!("cannot run {tool}"))?;
        outcome.report = command.report.as_ref().and_then(|name| read_report(&scratch.path().join(name)).ok());

        match action.outputs.iter().find(|name| !scratch.path().join(name).is_file()) {
            Some(name) if outcome.succeeded() => outcome.ending = Ending::Error(format!("{tool} did not write {name}")),
            Some(_) => {}
            None => {
                let outputs = action.outputs.iter().map(|name| self.store.take(&scratch.path().join(name)));
                outcome.outputs = outputs.collect::<io::Result<_>>().context("cannot write the cache")?;
            }
        }
        for name in command.depfiles.iter().filter(|_| outcome.succeeded()) {
            let Ok(text) = fs::read_to_string(scratch.path().join(name)) else {
                bail!("{tool} did not list the files that it read");
            };
            let is_outside_scratch = |path: &String| match Path::new(path) {
                path if path.is_absolute() => !path.starts_with(scratch.temporary()),
                _ => command.dir == Dir::Project,
            };
            read.extend(depfile::prerequisites(&text).into_iter().filter(is_outside_scratch));
        }
        read.sort();
        read.dedup();
        Ok((outcome, read))
    }

    /// Runs a command whose inputs are built, on this process's terminal. Nothing is captured or cached.
    pub fn run_attached(&self, action: &Action, results: &Results) -> Result<Ending> {
        let Work::Spawn(command) = &action.work else { bail!("{} is not a command", action.label) };
        let (scratch, _) = self.stage(command, action, &self.resolve_all(action, results)?)?;
        process::run_attached(command, &scratch).with_context(|| format!("cannot run {}", command.tool.path.display()))
    }
}

fn read_report(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(REPORT_LIMIT).read_to_end(&mut bytes)?;
    Ok(bytes)
}
