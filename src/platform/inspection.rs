//! A look at finished files that runs nothing. A build plans it as an action.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::binary::Inspector;
use crate::engine::{Action, Builtin, Digest, File, FilePath, Graph, Outcome, Work};
use crate::model::{Finding, Limit};

const ESTIMATE: Duration = Duration::from_millis(10);

pub struct Inspection {
    /// What it looks at, such as "the unwind tables".
    pub what: &'static str,
    /// The limit that it holds the files to all by itself, with no run.
    pub holds: Option<Limit>,
    /// Whether the device would not even start files that it finds an error in, so that they are not run.
    pub gates_runs: bool,
    identity: Digest,
    inspector: Box<dyn Inspector>,
}

impl Inspection {
    pub fn new<T: Inspector + Serialize>(what: &'static str, inspector: T) -> Self {
        let identity = Digest::of_value(&(std::any::type_name::<T>(), &inspector));
        Self { what, holds: None, gates_runs: false, identity, inspector: Box::new(inspector) }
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

/// Plans the action that makes sure that finished files are of the kind that a device takes. Its output tells the
/// emulator about them.
pub fn read_back(reader: impl Builtin + 'static, main: &File, files: Vec<File>, graph: &mut Graph) -> File {
    let action = Action::new(format!("read {} back", main.name), files, &["_read-back"], Work::Call(Arc::new(reader)));
    graph.produce(Action { estimate: ESTIMATE, ..action })
}
