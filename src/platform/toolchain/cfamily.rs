//! What the C, C++ and assembly toolchains share: compiling, archiving, and the inputs of a link.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::{Action, Arg, Command, Depfile, Dir, File, FilePath, Graph, Listed, Offer};
use crate::model::Cell;
use crate::platform::{Compiled, Materials, Product};

/// Those of every toolchain that compiles C.
pub const EXTENSIONS: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "C"];
/// The same, and those of assembly.
pub const WITH_ASSEMBLY: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "C", "S", "s", "sx"];
pub const NODES: &[&str] = &["sources", "includes", "defines", "flags", "link-flags", "deps"];

/// The folder in which a linker or an archiver finds a target's objects.
const OBJECTS: &str = "_objects";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Language {
    C,
    Cxx,
    /// Assembly that goes through the preprocessor.
    Macros,
    Assembly,
}

impl Language {
    fn of(source: &FilePath) -> Self {
        match source.extension() {
            "c" => Self::C,
            "S" | "sx" => Self::Macros,
            "s" => Self::Assembly,
            _ => Self::Cxx,
        }
    }

    /// One `flags` list serves all of a target's languages, but a standard belongs to one.
    fn takes(self, flag: &Arg) -> bool {
        let Arg::Text(flag) = flag else { return true };
        if !flag.starts_with("-std=") {
            return true;
        }
        let language = if flag.contains("++") { Self::Cxx } else { Self::C };
        self == language
    }
}

pub fn is_cxx(source: &FilePath) -> bool {
    Language::of(source) == Language::Cxx && EXTENSIONS.contains(&source.extension())
}

#[derive(Clone)]
pub struct Compiler {
    /// The start of every command: the driver, and the flags that the device decides.
    pub c: Command,
    pub cxx: Option<Command>,
    pub ar: Command,
    /// GNU's assembler lists the files that `.include` and `.incbin` read. LLVM's cannot.
    pub has_gnu_assembler: bool,
    pub inline_hooks: Option<InlineHooks>,
}

/// The header that comes before each of a traced twin's sources.
#[derive(Clone)]
pub struct InlineHooks {
    pub text: &'static str,
    /// Whether they work only where the compiler inlines them.
    pub need_inlining: bool,
}

/// What the compiles of one cell have in common.
struct CompileContext {
    flags: Vec<Arg>,
    inputs: Vec<File>,
    generated_headers: Offer,
    header_folders: Vec<FilePath>,
    purpose: &'static str,
}

impl CompileContext {
    fn new(compiler: &Compiler, cell: &Cell, materials: &Materials, deps: &[&Product]) -> Self {
        let recipe = &cell.recipe;
        let names = |flags: &[String], file: &File| flags.iter().any(|flag| flag.contains(&*file.name));
        let is_for_linker = |file: &&File| names(&recipe.link_flags, file) && !names(&recipe.flags, file);
        let mut inputs: Vec<_> = materials.inputs.iter().filter(|file| !is_for_linker(file)).cloned().collect();

        let mut flags: Vec<Arg> = recipe.defines.iter().map(|define| format!("-D{define}").into()).collect();
        let mut generated_headers = materials.beside_sources.clone();
        let mut header_folders = Vec::new();
        for folder in materials.includes.iter().chain(deps.iter().flat_map(|dep| &dep.compiled.includes)) {
            if let Some(files) = &folder.generated {
                flags.push(Arg::Scratch("-I".into(), format!("/{}", folder.path)));
                generated_headers.extend_from_slice(files);
            } else {
                flags.push(format!("-I{}", folder.path.as_argument()).into());
                header_folders.push(folder.path.clone());
            }
        }
        generated_headers.sort_by(|a, b| a.name.cmp(&b.name));
        generated_headers.dedup();
        header_folders.extend(folders_in(&recipe.flags));

        for flag in &recipe.flags {
            // These would cut our own depfile short.
            let is_for_make = flag.starts_with("-MM") || flag.starts_with("-Wp,-M");
            if !is_for_make {
                flags.push(locate_generated(flag, &inputs));
            }
        }

        let (for_twin, header) = compiler.twin_flags(cell);
        let purpose = if for_twin.is_empty() { "" } else { cell.variant.purpose };
        flags.extend(for_twin);
        inputs.extend(header);

        Self { flags, inputs, generated_headers: Offer::new(generated_headers), header_folders, purpose }
    }

    /// Plans one run of the compiler on `input`, which is `source` or was made from it.
    fn plan(
        &self,
        verb: &str,
        source: &File,
        mut command: Command,
        input: File,
        output: &str,
        graph: &mut Graph,
    ) -> File {
        let is_in_project = command.dir == Dir::Project;
        let path = if is_in_project && input.producer().is_some() {
            Arg::in_scratch(&input.name)
        } else {
            input.name.as_argument().into()
        };

        let mut inputs = vec![input];
        inputs.extend_from_slice(&self.inputs);
        let mut offered = self.generated_headers.clone();
        if is_in_project {
            command.header_folders = Some(self.header_folders.clone());
            if inputs.iter().chain(offered.files()).any(|file| file.producer().is_some()) {
                command = command.arg(Arg::Scratch("-ffile-prefix-map=".into(), "/=".into()));
            }
        } else {
            // No depfile will say which of them were read.
            inputs.extend_from_slice(std::mem::take(&mut offered).files());
        }

        let command = command.arg(path).arg("-o").arg(Arg::in_scratch(output));
        let label = format!("{verb} {}{}", source.name, self.purpose);
        graph.produce(Action { offered, ..Action::new(label, inputs, &[output], command.into()) })
    }
}

/// The compiler runs in the project's folder, so a flag that names a generated file is pointed at the scratch folder.
fn locate_generated(flag: &str, inputs: &[File]) -> Arg {
    for input in inputs {
        if input.producer().is_some()
            && let Some(start) = flag.find(&*input.name)
        {
            let (before, path) = flag.split_at(start);
            return Arg::Scratch(before.into(), format!("/{path}"));
        }
    }
    flag.into()
}

/// The folders in which raw flags make the compiler look.
fn folders_in(flags: &[String]) -> Vec<FilePath> {
    let mut folders = Vec::new();
    for (index, flag) in flags.iter().enumerate() {
        if flag.starts_with("-include") || flag.starts_with("-imacros") {
            folders.push(FilePath::new("."));
            continue;
        }
        match ["-I", "-iquote", "-isystem", "-idirafter"].iter().find_map(|option| flag.strip_prefix(option)) {
            Some("") => folders.extend(flags.get(index + 1).map(|next| FilePath::new(next))),
            Some(attached) => folders.push(FilePath::new(attached)),
            None => {}
        }
    }
    folders
}

impl Compiler {
    /// What a twin's compiles have more, and the header that those flags name.
    pub fn twin_flags(&self, cell: &Cell) -> (Vec<Arg>, Option<File>) {
        if cell.variant.keeps_ledger {
            // So that each function of the source has a frame, which can be unwound.
            return (["-fno-inline", "-fno-optimize-sibling-calls", "-funwind-tables"].map(Arg::from).into(), None);
        }
        if !cell.variant.is_traced() {
            return (Vec::new(), None);
        }

        // Hooks that the program defines itself get other names, and are never called.
        let mut flags: Vec<Arg> = vec![
            "-finstrument-functions".into(),
            "-D__cyg_profile_func_enter=own_profile_func_enter".into(),
            "-D__cyg_profile_func_exit=own_profile_func_exit".into(),
        ];
        let Some(hooks) = &self.inline_hooks else { return (flags, None) };

        let level = cell.recipe.flags.iter().rfind(|flag| flag.starts_with("-O"));
        if hooks.need_inlining && level.is_none_or(|level| level == "-O0") {
            flags.push("-O1".into());
        }
        let header = File::embedded("_hooks.h", hooks.text);
        flags.extend(["-include".into(), Arg::in_scratch(&header.name)]);
        (flags, Some(header))
    }

    pub fn compile(&self, cell: &Cell, materials: &Materials, deps: &[&Product], graph: &mut Graph) -> Compiled {
        let context = CompileContext::new(self, cell, materials, deps);
        let mut compiled = Compiled {
            includes: materials.includes.clone(),
            link_flags: cell.recipe.link_flags.clone(),
            link_inputs: materials.inputs.clone(),
            has_cxx: materials.sources.iter().any(|source| is_cxx(&source.name)),
            ..Compiled::default()
        };
        let mut drivers = HashMap::new();
        for source in &materials.sources {
            let language = Language::of(&source.name);
            let driver = drivers.entry((language, is_cxx(&source.name))).or_insert_with_key(|&(_, is_cxx)| {
                Arc::new(self.driver(is_cxx).args(context.flags.iter().filter(|flag| language.takes(flag)).cloned()))
            });
            let mut driver = driver.clone();
            if let Some(own) = materials.source_flags.get(&source.name) {
                driver = Arc::new(with_own_flags(&driver, own, language));
                if own.iter().any(|flag| flag.starts_with("-m")) {
                    compiled.beyond_cpu.push(source.name.clone());
                }
            }
            compiled.objects.push(self.object(source, &driver, &context, graph));
            compiled.commands.push(driver);
        }
        compiled
    }

    fn driver(&self, is_cxx: bool) -> Command {
        match &self.cxx {
            Some(cxx) if is_cxx => cxx.clone(),
            _ => self.c.clone(),
        }
    }

    fn object(&self, source: &File, driver: &Command, context: &CompileContext, graph: &mut Graph) -> File {
        let language = Language::of(&source.name);
        let mut input = source.clone();
        let mut command = driver.clone().arg("-c");

        if self.has_gnu_assembler {
            if language != Language::Assembly {
                command = list_headers(command);
            }
            // gcc would ask for every link on the way to each header, which is most of what there is to observe.
            command = list_assembler_files(command.arg("-fno-canonical-system-headers"));
        } else {
            // What cannot be tracked is assembled among its declared inputs alone, and so cannot go stale.
            match language {
                Language::C | Language::Cxx => command = list_headers(command),
                Language::Macros => {
                    let preprocess = list_headers(driver.clone().arg("-E"));
                    input = context.plan("preprocess", source, preprocess, input, "preprocessed.s", graph);
                }
                Language::Assembly => {}
            }
        }
        context.plan("compile", source, command, input, "object.o", graph).named(&source.name)
    }

    pub fn archive(&self, cell: &Cell, compiled: Compiled, graph: &mut Graph) -> Product {
        let name = format!("lib{}.a", cell.target.value);
        let (command, objects) = with_objects(self.ar.clone().args(["qcsD", &name]), &compiled.objects);
        let archive = graph.produce(Action::new(format!("archive {name}"), objects, &[&name], command.into()));
        Product { compiled, ..Product::new(archive) }
    }

    /// The objects, the libraries and the user's flags. The caller adds the device's flags last, so that they win.
    pub fn link(&self, cell: &Cell, own: &Compiled, deps: &[&Product]) -> (Command, Vec<File>) {
        let mut parts = vec![own];
        parts.extend(deps.iter().map(|dep| &dep.compiled));

        let has_cxx = parts.iter().any(|part| part.has_cxx);
        let (mut command, mut inputs) = with_objects(self.driver(has_cxx), &own.objects);
        for dep in deps {
            let (library, args) = dep.for_linker(|flag, path| format!("{flag}{path}").into());
            command = command.args(args);
            inputs.push(library);
        }
        let command = command
            .args(cell.recipe.flags.iter().filter(|flag| !flag.starts_with("-std=")))
            .args(parts.iter().flat_map(|part| &part.link_flags));

        for input in parts.iter().flat_map(|part| &part.link_inputs) {
            if !inputs.contains(input) {
                inputs.push(input.clone());
            }
        }
        (command, inputs)
    }
}

/// gcc warns where `-march` and `-mcpu` disagree, so a source's own choice takes the place of the device's.
fn with_own_flags(driver: &Command, flags: &[String], language: Language) -> Command {
    let chooses_cpu = |flag: &str| flag.starts_with("-march=") || flag.starts_with("-mcpu=");
    let mut driver = driver.clone();
    if flags.iter().any(|flag| chooses_cpu(flag)) {
        driver.args.retain(|flag| !chooses_cpu(&flag.to_string()));
    }
    driver.args(flags.iter().map(Arg::from).filter(|flag| language.takes(flag)))
}

/// Starts the compile of an object of ours for a twin. Relocatable code fits every link, whatever flags a script gives it.
pub fn for_any_link(cc: &Command) -> Command {
    cc.clone().args(["-O2", "-fPIC"])
}

/// The object through which a traced twin reports its calls.
pub fn trace_hooks(cell: &Cell, cc: &Command, source: &'static str, graph: &mut Graph) -> Option<File> {
    if !cell.variant.is_traced() {
        return None;
    }
    let command = for_any_link(cc).args(["-DHANDHELD_OUT_OF_LINE", "-c", "hooks.c", "-o", "_hooks.o"]);
    let inputs = vec![File::embedded("hooks.c", source)];
    Some(graph.produce(Action::new("compile the hooks".into(), inputs, &["_hooks.o"], command.into())))
}

/// The C++ driver that goes with a C one.
pub fn cxx_beside(cc: &str) -> String {
    let (folder, name) = cc.split_at(cc.rfind('/').map_or(0, |slash| slash + 1));
    for (c, cxx) in [("clang", "clang++"), ("gcc", "g++"), ("cc", "c++")] {
        if name.contains(c) {
            return format!("{folder}{}", name.replacen(c, cxx, 1));
        }
    }
    "g++".into()
}

/// Linkers quote their objects in errors, so those keep their sources' names. A number tells equal names apart.
fn with_objects(command: Command, objects: &[File]) -> (Command, Vec<File>) {
    let mut counts = HashMap::new();
    let mut inputs = Vec::with_capacity(objects.len());
    for object in objects {
        let name = object.name.file_name();
        let number = counts.entry(name).and_modify(|count| *count += 1).or_insert(0);
        inputs.push(object.named(&format!("{OBJECTS}/{number}/{name}.o")));
    }
    let command = command.args(inputs.iter().map(|input| &*input.name));
    (Command { input_folder: Some(FilePath::new(OBJECTS)), ..command }, inputs)
}

fn list_headers(command: Command) -> Command {
    with_depfile(command.args(["-MD", "-MF"]), "headers.d", Listed::Files)
}

fn list_assembler_files(command: Command) -> Command {
    with_depfile(command.args(["-pipe", "-Xassembler", "--MD", "-Xassembler"]), "assembler.d", Listed::FilesAmongWords)
}

fn with_depfile(mut command: Command, name: &str, lists: Listed) -> Command {
    command.dir = Dir::Project;
    command.depfiles.push(Depfile { name: FilePath::new(name), lists });
    command.arg(Arg::in_scratch(name))
}
