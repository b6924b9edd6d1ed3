//! The work on assemblies that handheld does itself, as actions.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::Assemblies;
use crate::binary::{Inspector, dotnet};
use crate::engine::{Action, ActionId, Builtin, Digest, File, FilePath, Graph, Work};
use crate::model::{Cell, Finding, Gap, Runtime, listing};

fn action(label: String, inputs: Vec<File>, outputs: &[&str], work: impl Builtin + 'static) -> Action {
    Action { estimate: Duration::from_millis(50), ..Action::new(label, inputs, outputs, Work::Call(Arc::new(work))) }
}

fn identity<T: Serialize>(work: &T) -> Digest {
    Digest::of_value(&(std::any::type_name::<T>(), work))
}

/// Makes sure that someone else's assemblies refer to none but these. It gives nothing.
#[derive(Serialize)]
pub struct References(pub Vec<String>);

impl Builtin for References {
    fn identity(&self) -> Digest {
        identity(self)
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        for (name, bytes) in inputs {
            let identity = dotnet::identify(bytes).with_context(|| format!("cannot read {name}"))?;
            let absent: Vec<_> = identity.imports.keys().filter(|wanted| !self.0.contains(wanted)).collect();
            if !absent.is_empty() {
                let names = listing(absent.iter().map(|name| format!("`{name}`")));
                let words: String = absent.iter().map(|name| format!(" \"{name}\"")).collect();
                bail!("{name} refers to {names}; add `references{words}`, or name the files in `output`");
            }
        }
        Ok(Vec::new())
    }
}

#[derive(Serialize)]
struct WithoutDynamicCode;

impl Builtin for WithoutDynamicCode {
    fn identity(&self) -> Digest {
        identity(self)
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        dotnet::deny_dynamic_code(&inputs[0].1)
    }
}

/// A copy of the core library that tells programs that there is no JIT.
pub fn without_dynamic_code(core: &File, graph: &mut Graph) -> File {
    graph.produce(action(
        format!("turn dynamic code off in {}", core.name),
        vec![core.clone()],
        &[&core.name],
        WithoutDynamicCode,
    ))
}

/// Writes what the compiler of IL2CPP or NativeAOT would know, for a watcher to hold a run to.
#[derive(Serialize)]
pub struct CompiledAhead;

impl CompiledAhead {
    pub const FILE: &str = "_compiled-ahead";

    pub fn plan(cell: &Cell, all: &Assemblies, graph: &mut Graph) -> Option<File> {
        if cell.settings.runtime() == Runtime::Mono {
            return None;
        }
        let own = all.values().filter(|assembly| assembly.is_own).map(|assembly| assembly.file.clone()).collect();
        Some(graph.produce(action(format!("list the generics of {}", cell.target.value), own, &[Self::FILE], Self)))
    }
}

impl Builtin for CompiledAhead {
    fn identity(&self) -> Digest {
        identity(self)
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        // Each line has a line feed on either side, so that a watcher can search for it whole.
        Ok(format!("\n{}\n", dotnet::compiled_ahead(inputs)?.join("\n")).into_bytes())
    }
}

/// Reports an assembly's `Identity`, or nothing if its file is empty.
#[derive(Serialize)]
pub struct Identify {
    /// Whether it was compiled against another class library, so that each of its imports has to be looked for.
    pub with_types: bool,
}

impl Identify {
    pub fn plan(self, file: &File, graph: &mut Graph) -> ActionId {
        graph.add(action(format!("read the references of {}", file.name.file_name()), vec![file.clone()], &[], self))
    }
}

impl Builtin for Identify {
    fn identity(&self) -> Digest {
        identity(self)
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        let bytes = &inputs[0].1;
        if bytes.is_empty() && !self.with_types {
            return Ok(Vec::new());
        }
        let identity = if self.with_types { dotnet::read_imports(bytes)? } else { dotnet::identify(bytes)? };
        super::closure::check_name(&identity.name)?;
        Ok(postcard::to_stdvec(&identity)?)
    }
}

/// Warns of what planning has found that the class library lacks.
#[derive(Serialize)]
pub struct Lacking(pub Vec<String>);

impl Inspector for Lacking {
    fn inspect(&self, _files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let fix = "a run that reaches such code fails here; refer to a build for .NET Standard, or use `toolchain=\"dotnet\"`";
        Ok(self.0.iter().map(|sentence| Finding::not_enforced(Gap::BlindSpot, sentence).fix(fix)).collect())
    }
}
