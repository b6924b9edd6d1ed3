//! Reads finished files and holds them to a device. Flags are never trusted to have done what they ask.

pub mod archive;
pub mod code;
pub mod dotnet;
pub mod elf;
pub mod instructions;
pub mod machine;
pub mod wasm;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::engine::{Action, Builtin, Digest, File, FilePath, Outcome, Work};
use crate::model::{Code, Finding};

/// Its fields are all that it knows of the device. Its findings name settings but no lines, as cells share them.
pub trait Inspector: Serialize + Send + Sync + 'static {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>>;
}

/// Inspects each file by itself.
pub fn each(
    files: &[(&FilePath, Vec<u8>)],
    inspect: impl Fn(&FilePath, &[u8]) -> Result<Vec<Finding>>,
) -> Result<Vec<Finding>> {
    let found = files.iter().map(|(name, bytes)| inspect(name, bytes).with_context(|| format!("cannot read {name}")));
    Ok(found.collect::<Result<Vec<_>>>()?.concat())
}

struct Inspection<T>(T);

impl<T: Inspector> Builtin for Inspection<T> {
    fn identity(&self) -> Digest {
        Digest::of_value(&(std::any::type_name::<T>(), &self.0))
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.0.inspect(inputs)?)?)
    }
}

pub fn action(label: String, inspector: impl Inspector, files: Vec<File>) -> Action {
    let action = Action::new(label, files, &[], Work::Call(Arc::new(Inspection(inspector))));
    Action { estimate: Duration::from_millis(10), ..action }
}

/// What an action from [`action`] found. Nothing, if it could not tell.
pub fn report(outcome: &Outcome) -> Option<Vec<Finding>> {
    postcard::from_bytes(outcome.report.as_ref()?).ok()
}

/// The same, where not being able to tell is an error.
pub fn findings(outcome: &Outcome) -> Vec<Finding> {
    report(outcome)
        .unwrap_or_else(|| vec![Finding::error(Code::ActionFailed, format!("an inspection {}", outcome.ending))])
}
