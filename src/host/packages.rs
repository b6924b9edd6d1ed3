//! What brings a missing tool.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Arch, table};

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "#0")]
    program: String,
    packages: String,
}

#[derive(Deserialize)]
struct Table {
    tool: Vec<Entry>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| table(include_str!("../../toolchains/packages.kdl")));

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Remedy {
    Package(&'static str),
    /// This version of Mono for another architecture, unpacked without root.
    MonoRuntime(Arch, String),
    /// The same for OpenJDK, with the version of this machine's C library.
    JavaRuntime(Arch, String),
    /// Debian 12's qemu, unpacked without root.
    QemuWithPlugins,
    /// A package of conda-forge, and the start of its version.
    Conda(&'static str, String),
}

impl Remedy {
    pub fn for_program(name: &str) -> Vec<Self> {
        let entries = TABLE.tool.iter().filter(|entry| entry.program == name);
        entries.flat_map(|entry| entry.packages.split(' ')).map(Self::Package).collect()
    }

    pub fn package(&self) -> Option<&'static str> {
        if let Self::Package(name) = self { Some(name) } else { None }
    }
}
