//! The static checks that a device asks for. A build and `handheld inspect` both make those in `on`.

use crate::inspect::{Inspection, dotnet, elf, instructions, wasm};
use crate::model::{Key, Settings, WasmEngine};
use crate::unwind::Tables;

/// The files that a check reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// Wasm modules. In a build, the objects that they were linked from follow them.
    Module,
    /// The target's own .NET assemblies.
    Assembly,
    /// Machine code in any ELF file. A build gives the objects, so that a finding names its source.
    Code,
    /// ELF programs and shared libraries.
    Linked,
}

pub struct StaticCheck {
    /// For the action's label.
    pub what: &'static str,
    pub subject: Subject,
    pub inspection: Inspection,
}

/// `engine` is the one that will run a module, if any will.
pub fn on(settings: &Settings, engine: Option<WasmEngine>) -> Vec<StaticCheck> {
    let needs_jit = dotnet::NeedsJit { has_interpreter: settings.has_interpreter() };
    let all = [
        ("the module", Subject::Module, Some(Inspection::new(wasm::Module::on(settings, engine)))),
        ("the unwind tables", Subject::Code, Tables::required(settings).map(Inspection::new)),
        ("the instructions", Subject::Code, instructions::Lacking::on(settings).map(Inspection::new)),
        ("the segments", Subject::Linked, Some(Inspection::new(elf::Loadable::on(settings)))),
        ("the IL", Subject::Assembly, settings.flag(Key::AotOnly).then(|| Inspection::new(needs_jit))),
    ];
    let wanted =
        |(what, subject, inspection): (_, _, Option<_>)| Some(StaticCheck { what, subject, inspection: inspection? });
    all.into_iter().filter_map(wanted).collect()
}
