//! What a toolchain gets for one cell, and what it plans from that, as dependents and emulators see it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use super::emulator::Emulator;
use super::suite::Suite;
use crate::engine::{ActionId, Arg, Command, File, FilePath};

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
    /// By the name of a source: the flags that it alone has.
    pub source_flags: HashMap<FilePath, Vec<String>>,
    /// The other outputs of the steps that make sources, such as a parser's header.
    pub beside_sources: Vec<File>,
    pub includes: Vec<HeaderFolder>,
    pub inputs: Vec<File>,
    /// Each under the path at which the program finds it.
    pub preloaded: Vec<File>,
    /// For each of the cell's runs: its `files`.
    pub run_files: Vec<Vec<File>>,
    /// The same for each of its tests.
    pub test_files: Vec<File>,
    /// The reports of the actions that `Toolchain::questions` has named so far.
    pub answers: HashMap<ActionId, Vec<u8>>,
}

#[derive(Clone)]
pub struct Product {
    /// The program or library itself.
    pub main: File,
    /// The other files of its output folder.
    pub beside: Vec<File>,
    /// What the finished files say of themselves, for the emulator. It is not made if they do not suit the device.
    pub read_back: Option<File>,
    /// What its emulator makes for its runs, such as copies of its files with traps in them.
    pub prepared: Vec<File>,
    pub compiled: Compiled,
    pub detail: Option<Arc<dyn Detail>>,
    pub suite: Option<Suite>,
    /// For files that the platform's own emulator cannot take: the one that can, or why none does.
    pub emulator: Option<Result<Arc<dyn Emulator>, &'static str>>,
}

/// What C and its kin leave to inspections, editors and dependents, on any platform.
#[derive(Clone, Default)]
pub struct Compiled {
    /// The project's own objects before linking, named for their sources; and the files that others made.
    pub objects: Vec<File>,
    /// For what is linked: those, and its libraries' too.
    pub linked_objects: Vec<File>,
    /// For each object: the compiler and its flags.
    pub commands: Vec<Arc<Command>>,
    /// The sources whose own flags choose a CPU. A test at run time is meant to guard their code.
    pub beyond_cpu: Vec<FilePath>,
    /// The header folders that dependents get.
    pub includes: Vec<HeaderFolder>,
    /// The folder into which a CMake project has installed itself.
    pub installed: Option<File>,
    /// What a static library leaves to whoever links it.
    pub link_flags: Vec<String>,
    pub link_inputs: Vec<File>,
    pub has_cxx: bool,
}

/// What only a product's own platform understands.
pub trait Detail: Any + Send + Sync {
    /// The files that a run needs of the build, and that are not published.
    fn unpublished(&self) -> Vec<&File>;
}

impl Product {
    pub fn new(main: File) -> Self {
        Self {
            main,
            beside: Vec::new(),
            read_back: None,
            prepared: Vec::new(),
            compiled: Compiled::default(),
            detail: None,
            suite: None,
            emulator: None,
        }
    }

    /// All that is published, with `main` first.
    pub fn files(&self) -> impl Iterator<Item = &File> + Clone {
        [&self.main].into_iter().chain(&self.beside)
    }

    /// What runs in place of one of its files: the copy among `prepared`, if there is one.
    pub fn stand_in<'a>(&'a self, file: &'a File) -> &'a File {
        self.prepared.iter().find(|own| own.name == file.name).unwrap_or(file)
    }

    /// Whether it has no program, and `main` only lists the tests.
    pub fn is_only_tests(&self) -> bool {
        self.suite.as_ref().is_some_and(|suite| suite.listing.artifact == self.main.artifact)
    }

    /// Replaces what is published. The first of `files` is the program or library, so there has to be one.
    pub fn with_files(self, mut files: Vec<File>) -> Self {
        Self { main: files.remove(0), beside: files, ..self }
    }

    pub fn with_detail(self, detail: impl Detail) -> Self {
        Self { detail: Some(Arc::new(detail)), ..self }
    }

    /// Gives nothing for a product of another platform.
    pub fn detail<T: Detail>(&self) -> Option<&T> {
        let detail: &dyn Any = self.detail.as_deref()?;
        detail.downcast_ref()
    }

    /// A library's file among a link's inputs, and how the linker is told of it. `path` gives a name's argument.
    pub fn for_linker(&self, path: impl Fn(&str, &str) -> Arg) -> (File, Vec<Arg>) {
        let name = self.main.name.file_name();
        let file = self.main.named(&format!("_libraries/{name}"));
        // Named by its path, a shared library without a soname would be looked for at that path.
        let args = if is_shared(&file) {
            vec![path("-L", "_libraries"), format!("-l:{name}").into()]
        } else {
            vec![path("", &file.name)]
        };
        (file, args)
    }
}

impl Compiled {
    /// Notes the objects that a link with these libraries takes in.
    pub fn linked_with(self, deps: &[&Product]) -> Self {
        let of_deps = deps.iter().flat_map(|dep| &dep.compiled.objects);
        Self { linked_objects: self.objects.iter().chain(of_deps).cloned().collect(), ..self }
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

/// Keeps the first file of each name.
pub fn each_once(mut files: Vec<File>) -> Vec<File> {
    let mut seen = foldhash::HashSet::default();
    files.retain(|file| seen.insert(file.name.clone()));
    files
}
