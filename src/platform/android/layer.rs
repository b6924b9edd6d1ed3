//! Compiles the layer, together with the watcher or the profiler, and the program that hosts it.

use super::names;
use crate::engine::{Action, Command, File, Graph};
use crate::model::{Arch, Cell};
use crate::platform::native::instruments::{self, Instrument};

pub const HOST: &str = "_host";

/// They become one file, in which each may use those before it.
const SOURCES: &str = concat!(
    include_str!("layer/own.c"),
    include_str!("layer/obstacles.c"),
    include_str!("layer/image.c"),
    include_str!("layer/binding.c"),
    include_str!("layer/relocations.c"),
    include_str!("layer/libraries.c"),
    include_str!("layer/tls.c"),
    include_str!("layer/dl.c"),
    include_str!("layer/libc/characters.c"),
    include_str!("layer/libc/streams.c"),
    include_str!("layer/libc/allocating.c"),
    include_str!("layer/libc/strings.c"),
    include_str!("layer/libc/files.c"),
    include_str!("layer/libc/checks.c"),
    include_str!("layer/libc/locks.c"),
    include_str!("layer/libc/threads.c"),
    include_str!("layer/libc/signals.c"),
    include_str!("layer/libc/jumps.c"),
    include_str!("layer/libc/system.c"),
    include_str!("layer/libc/floats.c"),
    include_str!("layer/libc/network.c"),
    include_str!("layer/libc/regex.c"),
    include_str!("layer/libc/cxx.c"),
    include_str!("layer/log.c"),
    include_str!("layer/properties.c"),
    include_str!("layer/assets.c"),
    include_str!("layer/java.c"),
    include_str!("layer/start.c"),
);

fn headers() -> [File; 3] {
    [
        File::embedded("layer.h", include_str!("layer/layer.h")),
        File::embedded("host.h", include_str!("layer/host.h")),
        File::embedded("instrument.h", include_str!("layer/instrument.h")),
    ]
}

/// `cc` builds for glibc, with the phone's way of passing floats. Returns the program and its library.
pub fn plan(cell: &Cell, arch: Arch, cc: &Command, graph: &mut Graph) -> [File; 2] {
    let flags = ["-O2", "-fPIC", "-fvisibility=hidden", "-fno-builtin", "-fno-plt", "-funwind-tables"];
    let command = cc.clone().args(flags).args(instruments::PLAIN_GLIBC).args(["-c", "layer.c", "names.c"]);
    let mut inputs = Vec::from(headers());
    inputs.extend([
        File::embedded("layer.c", SOURCES),
        File::embedded("names.c", include_str!("layer/names.c")),
        File::embedded("names.inc", names::as_c(arch)),
    ]);
    let compile = Action::new("compile the layer for Android".into(), inputs, &["layer.o", "names.o"], command.into());
    let compile = graph.add(compile);

    let mut instrument = Instrument::of(cell);
    instrument.sources.push(if cell.variant.is_sampled() {
        include_str!("layer/profiled.c")
    } else {
        include_str!("layer/watched.c")
    });
    // Only an unwinder that is linked in finds the layer's files. Beside a JVM, nothing is preloaded, so the library has to
    // reach its own functions directly.
    instrument.flags.retain(|flag| *flag != "-shared-libgcc");
    instrument.flags.extend(["-static-libgcc", "-Wl,-Bsymbolic-functions,-z,defs", "layer.o", "names.o", "-lm"]);
    instrument.inputs = [graph.outputs(compile), headers().into()].concat();

    let command = cc.clone().args(["-O2", "-fPIE", "-pie", "-rdynamic", "host.c", "-o", HOST]);
    let inputs = vec![File::embedded("host.c", include_str!("layer/host.c")), headers()[1].clone()];
    let host = graph.produce(Action::new("compile the layer's host".into(), inputs, &[HOST], command.into()));
    [host, instrument.compile(cc, graph)]
}
