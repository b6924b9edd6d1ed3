//! One action from start to end: compute its key, look for a result, or else run it and store one.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::fingerprint::FileTime;
use super::graph::Node;
use super::observe::Reading;
use super::offer::{Answer, Query, Stock};
use super::outcome::Blob;
use super::remote::RemoteResult;
use super::results::Attempt;
use super::spawn::Past;
use super::store::Stored;
use super::{
    Artifact, Builtin, Caching, Digest, Ending, Fault, File, Finished, Offer, Outcome, Policy, Results, Work,
    Workspace, interrupt, key,
};

struct Performed {
    outcome: Outcome,
    accepted: bool,
    /// From a remote cache or a worker.
    is_remote: bool,
    is_listed: bool,
    advice: Option<String>,
}

impl Performed {
    fn found(stored: Stored, is_remote: bool) -> Self {
        Self {
            outcome: stored.outcome,
            accepted: true,
            is_remote,
            is_listed: stored.discovered.is_listed,
            advice: None,
        }
    }

    fn failure(error: &anyhow::Error) -> Self {
        let outcome = Outcome::new(Ending::Error(format!("{error:#}")));
        Self { outcome, accepted: false, is_remote: false, is_listed: false, advice: Fault::advice_for(error) }
    }
}

struct Run {
    started: FileTime,
    outcome: Outcome,
    reading: Reading,
    was_remote: bool,
}

/// A file whose contents are now known.
#[derive(Clone)]
pub(super) struct Resolved<'a> {
    pub file: &'a File,
    pub blob: Blob,
    /// For a folder, the files that it holds.
    members: Vec<(File, Blob)>,
}

impl<'a> From<&'a (File, Blob)> for Resolved<'a> {
    fn from((file, blob): &'a (File, Blob)) -> Self {
        Self { file, blob: *blob, members: Vec::new() }
    }
}

impl Resolved<'_> {
    /// Itself, or a folder's files.
    pub fn unfolded(&self) -> impl Iterator<Item = Resolved<'_>> {
        let own = if self.file.is_folder() { None } else { Some((self.file, self.blob)) };
        let members = self.members.iter().map(|(file, blob)| (file, *blob));
        own.into_iter().chain(members).map(|(file, blob)| Resolved { file, blob, members: Vec::new() })
    }
}

/// An action whose inputs are ready.
pub(super) struct ReadyAction<'a> {
    pub node: &'a Node,
    pub inputs: Vec<Resolved<'a>>,
    pub offered: Option<Arc<Stock>>,
}

impl ReadyAction<'_> {
    /// Its inputs, and then all that it is offered.
    pub fn files(&self) -> impl Iterator<Item = Resolved<'_>> {
        self.inputs.iter().cloned().chain(self.offered.iter().flat_map(|stock| stock.files()).map(Resolved::from))
    }

    pub fn answer(&self, query: &Query) -> Answer {
        self.offered.as_deref().unwrap_or(&Stock::default()).answer(query)
    }

    pub fn is_shared(&self) -> bool {
        self.node.action.caching == Caching::Shared
    }

    pub fn is_met_by(&self, outcome: &Outcome) -> bool {
        self.node.accepts(outcome) && self.node.action.has_all_outputs(outcome)
    }
}

impl Workspace {
    pub(super) fn resolve<'a>(&self, file: &'a File, results: &Results) -> Result<Resolved<'a>> {
        let blob = match &file.artifact {
            Artifact::Source(path) => self.files.blob(path.as_ref()).with_context(|| format!("cannot read {path}"))?,
            Artifact::Output(..) | Artifact::Folder(..) | Artifact::Member(..) => {
                results.blob(file).with_context(|| format!("{} was not built", file.name))?
            }
            Artifact::Embedded(text) => Blob::of_bytes(text.as_bytes()),
        };
        let mut members = Vec::new();
        if file.is_folder() {
            for member in results.unfolded([file]) {
                let blob = self.resolve(&member, results)?.blob;
                members.push((member, blob));
            }
        }
        Ok(Resolved { file, blob, members })
    }

    pub(super) fn resolve_all<'a>(&self, files: &'a [File], results: &Results) -> Result<Vec<Resolved<'a>>> {
        let mut resolved = Vec::with_capacity(files.len());
        for file in files {
            resolved.push(self.resolve(file, results)?);
        }
        Ok(resolved)
    }

    /// Writes exactly the contents that were resolved. If they are no longer to be had, the build has to start over.
    pub(super) fn copy(&self, input: &Resolved, to: impl Write) -> Result<()> {
        if !self.store.copy_artifact(&input.file.artifact, &input.blob, self.root(), to)? {
            self.disturb();
            if input.file.producer().is_some() {
                bail!("it keeps being lost from the cache");
            }
            bail!("it keeps being edited");
        }
        Ok(())
    }

    fn stock_of(&self, offer: &Offer, results: &Results) -> Result<Option<Arc<Stock>>> {
        if offer.files().is_empty() {
            return Ok(None);
        }
        if let Some(known) = results.stocks.lock().unwrap().get(offer) {
            return Ok(Some(known.clone()));
        }
        let with_blob =
            |file: File| self.resolve(&file, results).map(|resolved| resolved.blob).map(|blob| (file, blob));
        let stock =
            Arc::new(Stock::new(results.unfolded(offer.files()).into_iter().map(with_blob).collect::<Result<_>>()?));
        results.stocks.lock().unwrap().insert(offer.clone(), stock.clone());
        Ok(Some(stock))
    }

    /// Gives no result if the build was stopped before the action could end, and no attempt if it did not have to run.
    /// `starting` is called if it has to.
    pub(super) fn perform(
        &self,
        node: &Node,
        results: &Results,
        policy: Policy,
        starting: impl FnOnce(Option<String>),
    ) -> (Option<Finished>, Option<Attempt>) {
        // These are the time at which the action began to run and the reason, once it is known that it has to.
        let mut begun = None;
        let mut starting = Some(starting);
        let begin = |ready: &ReadyAction, reason: &Option<String>| {
            if let Some(starting) = starting.take() {
                begun = Some((Instant::now(), reason.clone()));
                if !policy.dry_run {
                    starting(self.pasteable(ready));
                }
            }
        };
        let performed = match self.try_perform(node, results, policy, begin) {
            Ok(performed) => performed,
            Err(error) => {
                if begun.is_none() {
                    begun = Some((Instant::now(), None));
                }
                Some(Performed::failure(&error))
            }
        };

        let was_remote = performed.as_ref().is_some_and(|performed| performed.is_remote);
        let attempt = begun.map(|(started, reason)| Attempt { started, ended: Instant::now(), was_remote, reason });
        // An interrupt kills what is running, so that ending says nothing of the action.
        if attempt.is_some() && (interrupt::requested() || policy.dry_run) {
            return (None, attempt);
        }

        let was_fetched = was_remote && attempt.is_none();
        let finished = performed.map(|Performed { outcome, accepted, is_listed, advice, .. }| Finished {
            advice: advice.map(Box::from),
            outcome: results.keep(outcome, &self.store.root),
            accepted,
            was_fetched,
            is_listed,
        });
        (finished, attempt)
    }

    /// The action's result, if the journal has it. This is all that happens to most actions of a build.
    pub(super) fn recall(&self, node: &Node, results: &Results) -> Option<Finished> {
        if node.action.repetition > 0 {
            return None;
        }
        let (ready, key) = self.make_ready(node, results).ok()?;
        let Stored { discovered, outcome } = self.look_up_in_journal(&ready, &key)?;
        Some(Finished {
            outcome: results.keep(outcome, &self.store.root),
            accepted: true,
            was_fetched: false,
            is_listed: discovered.is_listed,
            advice: None,
        })
    }

    /// Gives its key too.
    fn make_ready<'a>(&self, node: &'a Node, results: &Results) -> Result<(ReadyAction<'a>, Vec<u8>)> {
        let action = &node.action;
        let inputs = self.resolve_all(&action.inputs, results)?;
        let code = match action.work {
            Work::Call(_) => Some(self.own_code()?),
            Work::Spawn(_) => None,
        };
        let key = key::of(action, inputs.iter().map(|input| input.blob), code);
        Ok((ReadyAction { node, inputs, offered: self.stock_of(&action.offered, results)? }, key))
    }

    fn try_perform(
        &self,
        node: &Node,
        results: &Results,
        policy: Policy,
        mut begin: impl FnMut(&ReadyAction, &Option<String>),
    ) -> Result<Option<Performed>> {
        let (ready, key) = self.make_ready(node, results)?;
        let is_repeated = node.action.repetition > 0;
        let rerun = policy.rerun || is_repeated;

        if !rerun && let Some(stored) = self.look_up(&ready, &key) {
            return Ok(Some(Performed::found(stored, false)));
        }
        let digest = Digest::of_bytes(&key);
        if !rerun && let Some(stored) = self.fetch(&ready, digest) {
            self.store.record(digest, &stored).map_err(|error| self.store.unwritable(error))?;
            self.write_journal(node, &key, &stored, true);
            return Ok(Some(Performed::found(stored, true)));
        }

        let reason = if !policy.explain {
            None
        } else if policy.rerun {
            Some("`--rerun` was given".into())
        } else if is_repeated {
            Some("`--repeat` was given".into())
        } else {
            Some(self.reason(&ready, &key))
        };
        if policy.dry_run {
            begin(&ready, &reason);
            return Ok(None);
        }

        let past = Past { is_trusted: !rerun, key: &key };
        let run = self.run(&ready, past, || begin(&ready, &reason));
        // It may have gone on without its inputs, and still ended well.
        if self.scratch_space()?.was_emptied() {
            self.disturb();
            bail!("the cache keeps being emptied while it runs");
        }
        let Some(Run { started, outcome, reading, was_remote }) = run? else { return Ok(None) };

        let accepted = ready.is_met_by(&outcome);
        let discovered = self.discover(&ready, reading, started);
        let is_storable = accepted && !is_repeated && discovered.is_some() && !interrupt::requested();
        let stored = Stored { discovered: discovered.unwrap_or_default(), outcome };
        if is_storable {
            self.store.record(digest, &stored).map_err(|error| self.store.unwritable(error))?;
            self.share(&ready, digest, &stored, false);
        } else if rerun && !accepted && !interrupt::requested() {
            // What passed once has now been seen to fail.
            self.withdraw_shared(&ready, digest, &stored);
            self.store.revoke(digest);
            if is_repeated {
                self.store.renew_identity();
            }
        }
        self.write_journal(node, &key, &stored, is_storable);
        Ok(Some(Performed { accepted, ..Performed::found(stored, was_remote) }))
    }

    /// On a worker if that can be done, and otherwise here. Nothing, if the build was stopped first.
    fn run(&self, ready: &ReadyAction, past: Past, mut begin: impl FnMut()) -> Result<Option<Run>> {
        let mut remote_failure = None;
        if let Some(command) = &ready.node.action.command() {
            let started = FileTime::now();
            if let Some(prepared) = self.prepare_for_worker(command, ready) {
                match self.run_on_worker(&prepared, command, ready, &mut begin)? {
                    RemoteResult::Done(outcome, reading) => {
                        return Ok(Some(Run { started, outcome, reading, was_remote: true }));
                    }
                    RemoteResult::Failed(warning) => remote_failure = Some(warning),
                    RemoteResult::NotRun => {}
                }
            }
        }

        let Some(_token) = self.jobs.acquire() else { return Ok(None) };
        if self.is_stopping() {
            return Ok(None);
        }
        begin();
        let started = FileTime::now();
        let (outcome, reading) = match &ready.node.action.work {
            Work::Spawn(packed) => self.spawn(&packed.unpack(), ready, past)?,
            Work::Call(builtin) => (self.call(&**builtin, ready)?, Reading::default()),
        };

        if let Some(remote) = &self.remote
            && let Some(warning) = remote_failure
            && ready.is_met_by(&outcome)
        {
            remote.warn(warning, false);
        }
        Ok(Some(Run { started, outcome, reading, was_remote: false }))
    }

    /// A builtin's code is this program, so its results are only as good as this build of it.
    fn own_code(&self) -> Result<Digest> {
        let path = match std::env::current_exe() {
            Ok(path) if path.exists() => path,
            _ => "/proc/self/exe".into(),
        };
        Ok(self.files.blob(&path).context("cannot read handheld's own program")?.digest)
    }

    fn call(&self, builtin: &dyn Builtin, ready: &ReadyAction) -> Result<Outcome> {
        let started = Instant::now();
        let unfolded = ready.inputs.iter().flat_map(Resolved::unfolded);
        let inputs = unfolded.map(|input| Ok((&input.file.name, self.contents(&input)?)));
        let answer = builtin.call(&inputs.collect::<Result<Vec<_>>>()?)?;

        let mut outcome = Outcome::new(Ending::Exit(0));
        if ready.node.action.outputs.is_empty() {
            outcome.report = Some(answer);
        } else {
            let scratch = self.scratch_space()?.take([].into_iter())?;
            let path = scratch.path().join("output");
            fs::write(&path, answer).map_err(|error| self.store.unwritable(error))?;
            if builtin.makes_program() {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
                    .map_err(|error| self.store.unwritable(error))?;
            }
            outcome.outputs = self
                .store
                .take_all(&[path], scratch.temporary(), self.has_restarted())
                .map_err(|error| self.store.unwritable(error))?;
        }
        Ok(Outcome { duration: started.elapsed(), ..outcome })
    }

    pub(super) fn contents(&self, input: &Resolved) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(input, &mut bytes).with_context(|| format!("cannot read {}", input.file.name))?;
        Ok(bytes)
    }

    /// The contents of a source, or of an output that has been built.
    pub fn read(&self, file: &File, results: &Results) -> Result<Vec<u8>> {
        self.contents(&self.resolve(file, results)?)
    }

    pub fn size(&self, file: &File, results: &Results) -> Result<u64> {
        Ok(self.resolve(file, results)?.blob.size)
    }
}
