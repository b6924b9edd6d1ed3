//! Compiles the library that is loaded before a native program, or before Mono, to watch it.

use crate::engine::{Action, Command, File, Graph};

const LIBRARY: &str = "_watcher.so";

/// The files as one, so that the compiler can inline across them.
macro_rules! joined {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../toolchains/native/watcher/", $name)),)*) };
}

#[derive(Clone, Copy)]
pub enum Watcher {
    Native,
    WithLedger,
    Mono,
}

impl Watcher {
    /// `cc` is the C compiler for the device.
    pub fn plan(self, cc: &Command, graph: &mut Graph) -> File {
        let (name, source, flags): (_, _, &[_]) = match self {
            Self::Native => ("the watcher", joined!("process.c", "until.c", "heap.c", "mappings.c", "stacks.c"), &[]),
            Self::WithLedger => (
                "the watcher with its ledger",
                joined!("process.c", "until.c", "heap.c", "mappings.c", "stacks.c", "ledger.c"),
                &["-DKEEPS_LEDGER", "-funwind-tables", "-shared-libgcc"],
            ),
            Self::Mono => ("the watcher of Mono", joined!("process.c", "until.c", "../../mono/watcher.c"), &[]),
        };
        let command = (cc.clone().args(flags.iter().copied()))
            .args(["-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-builtin", "-fno-plt", "-U_FORTIFY_SOURCE"])
            .args(["-U_FILE_OFFSET_BITS", "-U_TIME_BITS", "-Wl,-z,now", "watcher.c", "-o", LIBRARY]);
        let inputs = vec![File::embedded("watcher.c", source), File::embedded("watcher.h", joined!("watcher.h"))];
        graph.produce(Action::new(format!("compile {name}"), inputs, &[LIBRARY], command.into()))
    }
}
