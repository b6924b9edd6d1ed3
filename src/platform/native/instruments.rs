//! Compiles the library that is loaded before a native program, to watch or to profile it.

use crate::engine::{Action, Command, File, Graph};
use crate::model::{Cell, ProfileMode};

pub const LIBRARY: &str = "_watcher.so";

/// Through these, a traced twin reports its calls.
pub const HOOKS: &str = concat!(include_str!("profiler/slot.h"), include_str!("profiler/hooks.h"));
/// What every watcher starts with: the process's report, and `until`.
pub const WATCHER_CORE: &str = concat!(include_str!("watcher/process.c"), include_str!("watcher/until.c"));
/// What every profiler starts with.
pub const PROFILER_CORE: &str = include_str!("profiler/channel.c");
/// How the watcher stands in for the device's system.
const SYSTEM: &str = concat!(
    include_str!("watcher/heap.c"),
    include_str!("watcher/mappings.c"),
    include_str!("watcher/pages.c"),
    include_str!("watcher/dirty.c"),
    include_str!("watcher/stacks.c"),
    include_str!("watcher/faults.c"),
    include_str!("watcher/backtrace.c"),
    include_str!("watcher/system.c"),
);
/// So that it watches the constructors of all other libraries.
const FIRST: &str = "-Wl,-z,initfirst";

/// glibc's functions under their own names, with the types that phones have.
pub const PLAIN_GLIBC: [&str; 3] = ["-U_FORTIFY_SOURCE", "-U_FILE_OFFSET_BITS", "-U_TIME_BITS"];

pub struct Instrument {
    pub name: &'static str,
    /// They become one file, so that the compiler can inline across them.
    pub sources: Vec<&'static str>,
    pub flags: Vec<&'static str>,
    /// What those need beside the headers here.
    pub inputs: Vec<File>,
}

impl Instrument {
    pub fn new(name: &'static str, sources: &[&'static str], flags: &[&'static str]) -> Self {
        Self { name, sources: sources.into(), flags: flags.into(), inputs: Vec::new() }
    }

    /// The one for a native program.
    pub fn of(cell: &Cell) -> Self {
        match cell.variant.profile {
            Some(ProfileMode::Sample) => {
                Self::new("the sampler", &[PROFILER_CORE, include_str!("profiler/sampler.c")], &["-funwind-tables"])
            }
            Some(ProfileMode::Trace) => {
                Self::new("the tracer", &[PROFILER_CORE, include_str!("profiler/tracer.c")], &[])
            }
            None if cell.variant.keeps_ledger => Self::new(
                "the watcher with its ledger",
                &[WATCHER_CORE, include_str!("watcher/ledger.c"), SYSTEM],
                &["-DKEEPS_LEDGER", "-funwind-tables", "-shared-libgcc", FIRST],
            ),
            None => Self::new("the watcher", &[WATCHER_CORE, SYSTEM], &["-funwind-tables", "-static-libgcc", FIRST]),
        }
    }

    /// `cc` is the C compiler for the device.
    pub fn compile(self, cc: &Command, graph: &mut Graph) -> File {
        let command = cc.clone().args(["-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-builtin", "-fno-plt"]);
        let command = command.args(PLAIN_GLIBC).args(["-Wl,-z,now", "watcher.c", "-o", LIBRARY]).args(self.flags);
        let mut inputs = vec![
            File::embedded("watcher.c", self.sources.concat()),
            File::embedded("watcher.h", include_str!("watcher/watcher.h")),
            File::embedded("profiler.h", include_str!("profiler/profiler.h")),
            File::embedded("slot.h", include_str!("profiler/slot.h")),
        ];
        inputs.extend(self.inputs);
        graph.produce(Action::new(format!("compile {}", self.name), inputs, &[LIBRARY], command.into()))
    }
}
