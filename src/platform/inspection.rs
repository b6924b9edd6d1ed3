//! A look at finished files that runs nothing. A build plans it as an action.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::binary::Inspector;
use crate::engine::{Action, Builtin, Digest, File, FilePath, Graph, Outcome, Work};
use crate::model::{Finding, Limit};

const ESTIMATE: Duration = Duration::from_millis(10);
/// How many files one action inspects, where each is judged alone. An edit costs one such batch.
const BATCH: usize = 64;

pub struct Inspection {
    /// What it looks at, such as "the unwind tables".
    pub what: &'static str,
    /// The limit that it holds the files to all by itself, with no run.
    pub holds: Option<Limit>,
    /// Whether the device would not even start files that it finds an error in, so that they are not run.
    pub gates_runs: bool,
    /// Whether its findings in one file have nothing to do with the others.
    pub judges_each_alone: bool,
    identity: Digest,
    inspector: Box<dyn Inspector>,
}

impl Inspection {
    pub fn new<T: Inspector + Serialize>(what: &'static str, inspector: T) -> Self {
        let identity = Digest::of_value(&(std::any::type_name::<T>(), &inspector));
        Self {
            what,
            holds: None,
            gates_runs: false,
            judges_each_alone: false,
            identity,
            inspector: Box::new(inspector),
        }
    }

    pub fn holding(self, limit: Limit) -> Self {
        Self { holds: Some(limit), ..self }
    }

    pub fn before_runs(self) -> Self {
        Self { gates_runs: true, ..self }
    }

    pub fn action(self, label: String, files: Vec<File>) -> Action {
        Action { estimate: ESTIMATE, ..Action::new(label, files, &[], Work::Call(Arc::new(self))) }
    }

    /// The same, but where the files are many, it adds an action for each batch, and gives the one that joins their findings.
    pub fn in_batches(self, label: String, files: Vec<File>, graph: &mut Graph) -> Action {
        if !self.judges_each_alone || files.len() <= BATCH {
            return self.action(label, files);
        }
        let work = Work::Call(Arc::new(Batch(self)));
        let mut parts = Vec::new();
        for batch in files.chunks(BATCH) {
            let label = format!("{label}, from {}", batch[0].name);
            let action = Action::new(label, batch.to_vec(), &["findings"], work.clone());
            parts.push(graph.produce(Action { estimate: ESTIMATE, ..action }));
        }
        Action { estimate: ESTIMATE, ..Action::new(label, parts, &[], Work::Call(Arc::new(Join))) }
    }

    /// What an inspection's action found, if it could tell.
    pub fn findings(outcome: &Outcome) -> Option<Vec<Finding>> {
        postcard::from_bytes(outcome.report.as_ref()?).ok()
    }
}

impl Builtin for Inspection {
    fn identity(&self) -> Digest {
        self.identity
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.inspector.inspect(inputs)?)?)
    }
}

/// It never fails, as only the action that joins the batches is a cell's check.
struct Batch(Inspection);

impl Builtin for Batch {
    fn identity(&self) -> Digest {
        Digest::of_value(&("batch", self.0.identity))
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.0.inspector.inspect(inputs).map_err(|error| format!("{error:#}")))?)
    }
}

struct Join;

impl Builtin for Join {
    fn identity(&self) -> Digest {
        Digest::of_value("join findings")
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        let mut findings = Vec::new();
        for (_, bytes) in inputs {
            findings.extend(postcard::from_bytes::<Result<Vec<Finding>, String>>(bytes)?.map_err(anyhow::Error::msg)?);
        }
        // What is said of the whole target comes with each batch.
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert(finding.clone()));
        Ok(postcard::to_stdvec(&findings)?)
    }
}

/// Plans the action that makes sure that finished files are of the kind that a device takes. Its output tells the
/// emulator about them.
pub fn read_back(reader: impl Builtin + 'static, main: &File, files: Vec<File>, graph: &mut Graph) -> File {
    let action = Action::new(format!("read {} back", main.name), files, &["_read-back"], Work::Call(Arc::new(reader)));
    graph.produce(Action { estimate: ESTIMATE, ..action })
}
