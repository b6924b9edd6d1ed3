//! Reads finished files and holds them to a device. Flags are never trusted to have done what they ask.

pub mod archive;
pub mod code;
pub mod dotnet;
pub mod elf;
pub mod instructions;
pub mod machine;
pub mod read_back;
pub mod wasm;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::engine::{Action, Builtin, Digest, File, FilePath, Outcome, Work};
use crate::model::{Code, Finding};

/// Its fields are all that it knows of the device. Its findings name settings but no lines, as cells share them.
pub trait Inspector: Send + Sync + 'static {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>>;
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Inspects each file by itself.
pub fn each(
    files: &[(&FilePath, Vec<u8>)],
    inspect: impl Fn(&FilePath, &[u8]) -> Result<Vec<Finding>>,
) -> Result<Vec<Finding>> {
    let found = files.iter().map(|(name, bytes)| inspect(name, bytes).with_context(|| format!("cannot read {name}")));
    Ok(found.collect::<Result<Vec<_>>>()?.concat())
}

/// The same for objects, and then for what was made of them. A linked file holds its objects' functions again, and the
/// toolchain's own, which nobody can mend.
pub fn each_with_linked(
    files: &[(&FilePath, Vec<u8>)],
    inspect: impl Fn(&FilePath, &[u8]) -> Result<Vec<Finding>>,
) -> Result<Vec<Finding>> {
    let mut findings: Vec<Finding> = Vec::new();
    let is_linked = |bytes: &[u8]| {
        object::File::parse(bytes).is_ok_and(|file| object::Object::kind(&file) != object::ObjectKind::Relocatable)
    };
    let has_objects = files.iter().any(|(_, bytes)| !is_linked(bytes));
    for file in files {
        let mut found = each(std::slice::from_ref(file), &inspect)?;
        if is_linked(&file.1) {
            let is_news = |finding: &Finding| match &finding.symbol {
                Some(symbol) => {
                    !symbol.starts_with("__") && findings.iter().all(|known| known.symbol != finding.symbol)
                }
                None => !has_objects,
            };
            found.retain(is_news);
        }
        findings.extend(found);
    }
    Ok(findings)
}

/// An inspector as work that can be cached.
pub struct Inspection {
    identity: Digest,
    pub inspector: Box<dyn Inspector>,
}

impl Inspection {
    pub fn new<T: Inspector + Serialize>(inspector: T) -> Self {
        Self { identity: Digest::of_value(&(std::any::type_name::<T>(), &inspector)), inspector: Box::new(inspector) }
    }

    pub fn action(self, label: String, files: Vec<File>) -> Action {
        let action = Action::new(label, files, &[], Work::Call(Arc::new(self)));
        Action { estimate: Duration::from_millis(10), ..action }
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

/// What an [`Inspection`] found. Nothing, if it could not tell.
pub fn report(outcome: &Outcome) -> Option<Vec<Finding>> {
    postcard::from_bytes(outcome.report.as_ref()?).ok()
}

/// The same, where not being able to tell is an error.
pub fn findings(outcome: &Outcome) -> Vec<Finding> {
    report(outcome)
        .unwrap_or_else(|| vec![Finding::error(Code::ActionFailed, format!("an inspection {}", outcome.ending))])
}
