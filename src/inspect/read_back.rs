//! Makes sure that finished files are of the kind that a device takes, and tells its emulator about them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectKind};
use serde::Serialize;

use super::{archive, dotnet, elf, wasm};
use crate::engine::{Action, Builtin, Digest, File, FilePath, Graph, Work};
use crate::model::{Arch, Cell, Kind, Platform, Product, is_module};

/// What is read back from a native program into which nothing can be loaded.
pub const STATIC: &[u8] = b"static";

#[derive(Serialize)]
enum ReadBack {
    /// Gives `STATIC`, or nothing.
    Native { arch: Arch, is_program: bool },
    /// Gives a `wasm::Layout` as JSON.
    Module,
    /// The names of all the assemblies that are there. Gives nothing.
    Assemblies(Vec<String>),
}

pub fn plan(cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
    let (is_program, is_foreign) = (cell.kind == Kind::Program, !cell.toolchain.compiles());
    let (read_back, files) = match cell.platform {
        Platform::Native if is_program || is_foreign => {
            (ReadBack::Native { arch: cell.settings.arch()?, is_program }, product.files[..1].to_vec())
        }
        Platform::Mono if is_foreign => {
            let own = product.assemblies.values().filter(|assembly| assembly.is_own);
            (
                ReadBack::Assemblies(product.assemblies.keys().cloned().collect()),
                own.map(|own| own.file.clone()).collect(),
            )
        }
        // The linker's map says more.
        platform if platform.is_wasm() && is_program && product.for_watcher.is_none() => {
            let module = product.files.iter().find(|file| is_module(file));
            (
                ReadBack::Module,
                vec![module.or(product.files.first().filter(|_| platform != Platform::Emscripten))?.clone()],
            )
        }
        _ => return None,
    };
    let action = Action::new(
        format!("read {} back", product.files[0].name),
        files,
        &["_read-back"],
        Work::Call(Arc::new(read_back)),
    );
    Some(graph.produce(Action { estimate: Duration::from_millis(10), ..action }))
}

impl Builtin for ReadBack {
    fn identity(&self) -> Digest {
        Digest::of_value(&("read back", self))
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> Result<Vec<u8>> {
        let (first, bytes) = &inputs[0];
        match self {
            &Self::Native { arch, is_program: false } if archive::is_archive(bytes) => {
                let members = archive::members(first, bytes)?;
                let objects = members.iter().filter(|member| member.bytes.starts_with(b"\x7fELF"));
                objects.into_iter().try_for_each(|member| {
                    elf::require_arch(&member.name, &object::File::parse(member.bytes)?, arch)
                })?;
                Ok(Vec::new())
            }
            &Self::Native { arch, is_program } => {
                ensure!(
                    bytes.starts_with(b"\x7fELF"),
                    "it is not an ELF file; name the program or library first in `output`"
                );
                let file = object::File::parse(&**bytes)?;
                elf::require_arch("it", &file, arch)?;
                ensure!(
                    !is_program || (file.kind() != ObjectKind::Relocatable && file.entry() != 0),
                    "it is no program; give the target a `kind`"
                );
                if let Some(soname) = elf::soname(&file).filter(|soname| !is_program && soname != first.file_name()) {
                    bail!("its users would look for `{soname}`; give that file as the first `output`");
                }
                Ok(if elf::has_loader(&file) { Vec::new() } else { STATIC.into() })
            }
            Self::Module => {
                ensure!(
                    first.extension() == "wasm" && bytes.starts_with(b"\0asm"),
                    "there is no module; name a .wasm file in `output`"
                );
                Ok(serde_json::to_vec(&wasm::Layout::read(bytes)?)?)
            }
            Self::Assemblies(known) => {
                for (name, bytes) in inputs {
                    let identity = dotnet::identify(bytes).with_context(|| format!("cannot read {name}"))?;
                    if let Some(absent) = identity.refers_to.iter().find(|wanted| !known.contains(wanted)) {
                        bail!(
                            "{name} refers to `{absent}`; add `references \"{absent}\"`, or name its file in `output`"
                        );
                    }
                }
                Ok(Vec::new())
            }
        }
    }
}
