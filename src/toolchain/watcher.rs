//! Compiles the library that is loaded before a native program, or before Mono, to watch or to profile it.

use crate::engine::{Action, Command, File, Graph};
use crate::model::{Cell, Platform, Variant};

const LIBRARY: &str = "_watcher.so";

/// The files as one, so that the compiler can inline across them.
macro_rules! joined {
    ($folder:literal: $($name:literal),*) => { concat!($(include_str!(concat!("../../toolchains/", $folder, "/", $name)),)*) };
}

const NATIVE_HOOKS: &str = joined!("profiler": "slot.h", "native-hooks.h");

/// `cc` is the C compiler for the device.
pub fn plan(cell: &Cell, cc: &Command, graph: &mut Graph) -> File {
    let (name, source, flags): (_, _, &[_]) = match (cell.platform, cell.variant) {
        (Platform::Mono, Variant::Sampled) => ("the profiler of Mono", joined!("profiler": "channel.c", "mono.c"), &[]),
        (Platform::Mono, _) => {
            ("the watcher of Mono", joined!("native/watcher": "process.c", "until.c", "../../mono/watcher.c"), &[])
        }
        (_, Variant::Sampled) => ("the sampler", joined!("profiler": "channel.c", "sampler.c"), &["-funwind-tables"]),
        (_, Variant::Traced) => ("the tracer", joined!("profiler": "channel.c", "tracer.c"), &[]),
        (_, Variant::Leaks) => (
            "the watcher with its ledger",
            joined!("native/watcher": "process.c", "until.c", "heap.c", "mappings.c", "stacks.c", "ledger.c"),
            &["-DKEEPS_LEDGER", "-funwind-tables", "-shared-libgcc"],
        ),
        _ => {
            ("the watcher", joined!("native/watcher": "process.c", "until.c", "heap.c", "mappings.c", "stacks.c"), &[])
        }
    };
    let command = (cc.clone().args(flags.iter().copied()))
        .args(["-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-builtin", "-fno-plt", "-U_FORTIFY_SOURCE"])
        .args(["-U_FILE_OFFSET_BITS", "-U_TIME_BITS", "-Wl,-z,now", "watcher.c", "-o", LIBRARY]);
    let mut inputs = vec![File::embedded("watcher.c", source)];
    match cell.variant.profile_mode() {
        Some(_) => inputs.extend([
            File::embedded("profiler.h", joined!("profiler": "profiler.h")),
            File::embedded("slot.h", joined!("profiler": "slot.h")),
        ]),
        None => inputs.push(File::embedded("watcher.h", joined!("native/watcher": "watcher.h"))),
    }
    graph.produce(Action::new(format!("compile {name}"), inputs, &[LIBRARY], command.into()))
}

/// The header that comes before each of a traced twin's sources.
pub fn inline_hooks(cell: &Cell) -> Option<File> {
    let text = match cell.platform {
        Platform::Wasi => joined!("profiler": "wasi-hooks.h"),
        Platform::Native => NATIVE_HOOKS,
        _ => return None,
    };
    (cell.variant == Variant::Traced).then(|| File::embedded("_hooks.h", text))
}

/// Compiles an object of ours for a twin. Relocatable code fits every link, whatever flags a script gives it.
pub fn for_any_link(cell: &Cell, cc: &Command) -> Command {
    let has_threads = cell.platform == Platform::Emscripten && cell.recipe.uses_threads();
    cc.clone().args(["-O2", "-fPIC"]).args(has_threads.then_some("-pthread"))
}

/// The object through which a traced twin reports its calls.
pub fn hooks(cell: &Cell, cc: &Command, graph: &mut Graph) -> Option<File> {
    (cell.variant == Variant::Traced).then(|| {
        let command = for_any_link(cell, cc).args(["-DHANDHELD_OUT_OF_LINE", "-c", "hooks.c", "-o", "_hooks.o"]);
        let source =
            if cell.platform == Platform::Native { NATIVE_HOOKS } else { joined!("profiler": "emscripten-hooks.c") };
        let inputs = vec![File::embedded("hooks.c", source)];
        graph.produce(Action::new("compile the hooks".into(), inputs, &["_hooks.o"], command.into()))
    })
}
