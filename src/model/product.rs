//! What a toolchain plans for one cell, as its dependents and the emulators see it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::engine::{Digest, File, FilePath};

/// The system libraries that a native program was linked against, and so must run with.
#[derive(Clone, Debug)]
pub struct Sysroot {
    /// Nothing, for this machine's own.
    pub path: Option<PathBuf>,
    pub identity: Digest,
}

#[derive(Clone, Debug)]
pub struct Assembly {
    pub file: File,
    /// Simple names, such as `System.Core`.
    pub refers_to: Vec<String>,
}

#[derive(Clone, Default, Debug)]
pub struct Product {
    /// What the output folder holds. The first is the program or library itself.
    pub files: Vec<File>,
    /// The project's own objects before linking, named for their sources.
    pub objects: Vec<File>,
    /// The header folders that dependents get.
    pub includes: Vec<FilePath>,
    /// What a static library leaves to whoever links it.
    pub link_flags: Vec<String>,
    pub link_inputs: Vec<File>,
    pub has_cxx: bool,
    pub sysroot: Option<Sysroot>,
    /// For .NET: its own assembly, and all that it refers to at any depth.
    pub assemblies: BTreeMap<String, Assembly>,
}
