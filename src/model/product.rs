//! What a toolchain gets for one cell, and what it plans from that, as dependents and emulators see it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::engine::{Arg, Command, File, FilePath, Tool};

#[derive(Clone, Debug)]
pub struct HeaderFolder {
    pub path: FilePath,
    /// What a step puts there, if it is a step's folder.
    pub generated: Option<Vec<File>>,
}

/// A cell's files, with each step replaced by its outputs.
#[derive(Default)]
pub struct Materials {
    pub sources: Vec<File>,
    /// The other outputs of the steps that make sources, such as a parser's header.
    pub beside_sources: Vec<File>,
    pub includes: Vec<HeaderFolder>,
    pub inputs: Vec<File>,
    /// Each under the path at which the program finds it.
    pub preloaded: Vec<File>,
    /// For each of the cell's runs: its `files`.
    pub run_files: Vec<Vec<File>>,
}

/// The system libraries that a native program was linked against, and so must run with.
#[derive(Clone, Debug)]
pub struct Sysroot {
    /// Nothing, for this machine's own.
    pub path: Option<PathBuf>,
    /// Its files, as a part of the emulator that loads them.
    pub libraries: Tool,
}

#[derive(Clone, Debug)]
pub struct Assembly {
    pub file: File,
    /// Simple names, such as `System.Core`.
    pub refers_to: Vec<String>,
    /// The project's or a third party's, and not of the class library.
    pub is_own: bool,
}

#[derive(Clone, Default, Debug)]
pub struct Product {
    /// What the output folder holds. The first is the program or library itself.
    pub files: Vec<File>,
    /// What the watcher of a run needs of the toolchain. It is not published.
    pub for_watcher: Option<File>,
    /// For a profile of a module that keeps no names: nearly the same one, with them.
    pub named_module: Option<File>,
    /// What the finished files say of themselves, for the emulator. There is none if they do not suit the device.
    pub read_back: Option<File>,
    /// The project's own objects before linking, named for their sources; and the files that others made.
    pub objects: Vec<File>,
    /// For what is linked: those, and its libraries' too.
    pub linked_objects: Vec<File>,
    /// For each object: the compiler and its flags.
    pub compile_commands: Vec<Command>,
    /// The header folders that dependents get.
    pub includes: Vec<HeaderFolder>,
    /// What a static library leaves to whoever links it.
    pub link_flags: Vec<String>,
    pub link_inputs: Vec<File>,
    pub has_cxx: bool,
    pub sysroot: Option<Sysroot>,
    /// Those of the cross compiler that its runs need, and that the emulator's system may lack.
    pub system_libraries: Vec<File>,
    /// For .NET: its own assembly, and all that it refers to at any depth.
    pub assemblies: BTreeMap<String, Assembly>,
}

impl Product {
    /// The native program or library itself, and the libraries beside it.
    pub fn native_code(&self) -> Vec<File> {
        self.files[..1].iter().chain(self.files[1..].iter().filter(|file| is_shared(file))).cloned().collect()
    }

    /// A library's file among a link's inputs, and how the linker is told of it. `path` gives a name's argument.
    pub fn for_linker(&self, path: impl Fn(&str, &str) -> Arg) -> (File, Vec<Arg>) {
        let name = self.files[0].name.file_name();
        let file = self.files[0].named(&format!("_libraries/{name}"));
        // Named by its path, a shared library without a soname would be looked for at that path.
        let args = match is_shared(&file) {
            true => vec![path("-L", "_libraries"), format!("-l:{name}").into()],
            false => vec![path("", &file.name)],
        };
        (file, args)
    }
}

/// Like `libz.so` or `libz.so.1`.
pub fn is_shared(file: &File) -> bool {
    file.name.file_name().split('.').skip(1).any(|part| part == "so")
}

/// Emscripten's copy of a module for debuggers is never loaded.
pub fn is_module(file: &File) -> bool {
    file.name.extension() == "wasm" && !file.name.ends_with(".wasm.debug.wasm")
}
