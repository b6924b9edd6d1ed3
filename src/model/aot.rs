//! The limits of Mono: its least heap, and its pools of trampolines.

use serde::{Deserialize, Serialize};

use super::Key;
use super::units::MIB;

/// The collector raises a lower cap to this.
pub const LEAST_MONO_HEAP: u64 = 16 * MIB;

pub struct Pool {
    pub key: Key,
    /// The AOT compiler's option.
    pub option: &'static str,
    pub used_by: &'static str,
    /// The least that `fit` proposes. A terminal, a locale or an exception takes some that no run may have.
    pub floor: u64,
}

impl Pool {
    pub fn name(&self) -> &'static str {
        self.key.property().unwrap_or_default()
    }
}

/// In the order of the runtime's own numbers.
pub const POOLS: [Pool; 4] = [
    Pool {
        key: Key::MethodTrampolines,
        option: "ntrampolines",
        used_by: "delegates and the first calls of methods",
        floor: 1024,
    },
    Pool {
        key: Key::RgctxTrampolines,
        option: "nrgctx-trampolines",
        used_by: "delegates to static generic methods, and other calls into shared generic code",
        floor: 64,
    },
    Pool {
        key: Key::ImtTrampolines,
        option: "nimt-trampolines",
        used_by: "interfaces with many methods, for each class that implements them",
        floor: 64,
    },
    Pool {
        key: Key::GsharedvtTrampolines,
        option: "ngsharedvt-trampolines",
        used_by: "generic methods on value types that the compiler never saw them with",
        floor: 64,
    },
];

/// A pool that only a core library with the interpreter has. No setting governs it.
pub struct InterpreterPool {
    pub name: &'static str,
    pub used_by: &'static str,
    pub remedy: &'static str,
}

/// The runtime's numbers for these follow those of `POOLS`.
pub const INTERPRETER_POOLS: [InterpreterPool; 2] = [
    InterpreterPool {
        name: "ftnptr-arg",
        used_by: "interpreted methods that compiled or native code calls",
        remedy: "make fewer such methods, or give your app's AOT compiler a larger `nftnptr-arg-trampolines=`",
    },
    // Mono 6.8 and 6.12 read any value of its option as 0.
    InterpreterPool {
        name: "unbox-arbitrary",
        used_by: "interpreted methods of structures that are called through an interface or `object`",
        remedy: "make those structures classes, or declare them in the source so that they are compiled",
    },
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PoolUse {
    pub used: u64,
    pub limit: u64,
    /// Of code and data, for one trampoline.
    pub bytes_each: u64,
}

impl PoolUse {
    /// A pool that is fuller gets a warning, and only such a pool is raised.
    pub fn has_room(used: u64, limit: u64) -> bool {
        used * 10 <= limit * 9
    }
}

/// Turns the runtime's `Game.Box<int>/Lid:Open<T>` into `Game.Box.Lid.Open`.
pub fn managed_name(method: &str) -> String {
    let mut name = String::new();
    let mut depth = 0;
    for character in method.chars() {
        match character {
            // The names that the compiler makes up start with one.
            '<' if depth > 0 || !name.ends_with('.') => depth += 1,
            '>' if depth > 0 => depth -= 1,
            ':' | '/' if depth == 0 => name.push('.'),
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    name
}
