//! What the C, C++ and assembly toolchains share: compiling, archiving, and the inputs of a link.

use crate::engine::{Action, Arg, Command, Depfile, Dir, File, FilePath, Graph, Listed};
use crate::model::{Cell, Materials, Platform, Product, Variant};

/// Those of every toolchain that compiles C.
pub const EXTENSIONS: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "C"];
pub const NODES: &[&str] = &["sources", "includes", "defines", "flags", "link-flags", "deps"];

#[derive(Clone, Copy, PartialEq)]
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
        !flag.starts_with("-std=") || self == if flag.contains("++") { Self::Cxx } else { Self::C }
    }
}

pub fn is_cxx(source: &FilePath) -> bool {
    Language::of(source) == Language::Cxx && EXTENSIONS.contains(&source.extension())
}

pub struct Compiler {
    /// The start of every command: the driver, and the flags that the device decides.
    pub c: Command,
    pub cxx: Option<Command>,
    pub ar: Command,
    /// GNU's assembler lists the files that `.include` and `.incbin` read. LLVM's cannot.
    pub has_gnu_assembler: bool,
}

/// What the compiles of one cell have in common.
struct Context {
    flags: Vec<Arg>,
    inputs: Vec<File>,
    generated_headers: Vec<File>,
    header_folders: Vec<FilePath>,
    purpose: &'static str,
}

impl Context {
    fn new(cell: &Cell, materials: &Materials, deps: &[&Product]) -> Self {
        let recipe = &cell.recipe;
        let names = |flags: &[String], file: &File| flags.iter().any(|flag| flag.contains(&*file.name));
        let is_for_linker = |file: &&File| names(&recipe.link_flags, file) && !names(&recipe.flags, file);
        let inputs: Vec<_> = materials.inputs.iter().filter(|file| !is_for_linker(file)).cloned().collect();

        let mut flags: Vec<Arg> = recipe.defines.iter().map(|define| format!("-D{define}").into()).collect();
        let (mut generated_headers, mut header_folders) = (materials.beside_sources.clone(), Vec::new());
        for folder in materials.includes.iter().chain(deps.iter().flat_map(|dep| &dep.includes)) {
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
        // The compiler runs in the project's folder, but generated files are in the scratch folder.
        let locate = |flag: &String| {
            let mut generated = inputs.iter().filter(|input| input.producer().is_some());
            match generated.find_map(|input| flag.find(&*input.name)).map(|start| flag.split_at(start)) {
                Some((before, path)) => Arg::Scratch(before.into(), format!("/{path}")),
                None => flag.into(),
            }
        };
        // These would cut our own depfile short.
        let is_for_make = |flag: &&String| flag.starts_with("-MM") || flag.starts_with("-Wp,-M");
        flags.extend(recipe.flags.iter().filter(|flag| !is_for_make(flag)).map(locate));
        let (for_twin, header) = twin_flags(cell);
        let purpose = if for_twin.is_empty() { "" } else { cell.variant.purpose() };
        flags.extend(for_twin);
        let inputs = inputs.into_iter().chain(header).collect();
        Self { flags, inputs, generated_headers, header_folders, purpose }
    }
}

/// What a twin's compiles have more, and the header that those flags name.
pub fn twin_flags(cell: &Cell) -> (Vec<Arg>, Option<File>) {
    let flags: &[_] = match cell.variant {
        // So that each function of the source has a frame, which can be unwound.
        Variant::Leaks => &["-fno-inline", "-fno-optimize-sibling-calls", "-funwind-tables"],
        // Hooks that the program defines itself get other names, and are never called.
        Variant::Traced => &[
            "-finstrument-functions",
            "-D__cyg_profile_func_enter=own_profile_func_enter",
            "-D__cyg_profile_func_exit=own_profile_func_exit",
        ],
        _ => &[],
    };
    let mut flags: Vec<Arg> = flags.iter().map(|&flag| flag.into()).collect();
    let hooks = super::watcher::inline_hooks(cell);
    if let Some(hooks) = &hooks {
        let level = cell.recipe.flags.iter().rfind(|flag| flag.starts_with("-O"));
        let must_inline = cell.platform == Platform::Wasi && level.is_none_or(|level| level == "-O0");
        flags.extend(must_inline.then(|| "-O1".into()));
        flags.extend(["-include".into(), Arg::in_scratch(&hooks.name)]);
    }
    (flags, hooks)
}

/// The folders in which raw flags make the compiler look.
fn folders_in(flags: &[String]) -> Vec<FilePath> {
    let folder = |(index, flag): (usize, &String)| {
        if ["-include", "-imacros"].iter().any(|option| flag.starts_with(option)) {
            return Some(FilePath::new("."));
        }
        let attached =
            ["-I", "-iquote", "-isystem", "-idirafter"].iter().find_map(|option| flag.strip_prefix(option))?;
        Some(FilePath::new(if attached.is_empty() { flags.get(index + 1)? } else { attached }))
    };
    flags.iter().enumerate().filter_map(folder).collect()
}

impl Compiler {
    /// Returns a product that has its objects but no files yet.
    pub fn compile(&self, cell: &Cell, materials: &Materials, deps: &[&Product], graph: &mut Graph) -> Product {
        let context = Context::new(cell, materials, deps);
        let mut product = Product {
            includes: materials.includes.clone(),
            link_flags: cell.recipe.link_flags.clone(),
            link_inputs: materials.inputs.clone(),
            has_cxx: materials.sources.iter().any(|source| is_cxx(&source.name)),
            ..Product::default()
        };
        for source in &materials.sources {
            let flags = context.flags.iter().filter(|flag| Language::of(&source.name).takes(flag)).cloned();
            let driver = self.driver(is_cxx(&source.name)).args(flags);
            product.objects.push(self.object(source, driver.clone(), &context, graph));
            product.compile_commands.push(driver);
        }
        product
    }

    fn driver(&self, is_cxx: bool) -> Command {
        self.cxx.as_ref().filter(|_| is_cxx).unwrap_or(&self.c).clone()
    }

    fn object(&self, source: &File, driver: Command, context: &Context, graph: &mut Graph) -> File {
        let mut run = |verb: &str, mut command: Command, input: File, output: &str| {
            let is_in_project = command.dir == Dir::Project;
            let path = if is_in_project && input.producer().is_some() {
                Arg::in_scratch(&input.name)
            } else {
                input.name.as_argument().into()
            };
            let mut inputs: Vec<_> = [input].into_iter().chain(context.inputs.iter().cloned()).collect();
            let mut offered = context.generated_headers.clone();
            if is_in_project {
                command.header_folders = Some(context.header_folders.clone());
                if inputs.iter().chain(&offered).any(|file| file.producer().is_some()) {
                    command = command.arg(Arg::Scratch("-ffile-prefix-map=".into(), "/=".into()));
                }
            } else {
                // No depfile will say which of them were read.
                inputs.append(&mut offered);
            }
            let command = command.arg(path).arg("-o").arg(Arg::in_scratch(output));
            let action =
                Action::new(format!("{verb} {}{}", source.name, context.purpose), inputs, &[output], command.into());
            graph.produce(Action { offered, ..action })
        };

        let (language, mut input) = (Language::of(&source.name), source.clone());
        let mut command = driver.clone().arg("-c");
        match language {
            Language::Macros | Language::Assembly if !self.has_gnu_assembler => {
                // What cannot be tracked is assembled among its declared inputs alone, and so cannot go stale.
                if language == Language::Macros {
                    input = run("preprocess", list_headers(driver.arg("-E")), input, "preprocessed.s");
                }
            }
            Language::Assembly => command = list_assembler_files(command),
            _ if self.has_gnu_assembler => command = list_assembler_files(list_headers(command)),
            _ => command = list_headers(command),
        }
        run("compile", command, input, "object.o").named(&source.name)
    }

    pub fn archive(&self, cell: &Cell, product: Product, graph: &mut Graph) -> Product {
        let (name, objects) = (format!("lib{}.a", cell.target.value), link_names(&product.objects));
        let command = self.ar.clone().args(["qcsD", &name]).args(objects.iter().map(|object| &*object.name));
        let archive = graph.produce(Action::new(format!("archive {name}"), objects, &[&name], command.into()));
        Product { files: vec![archive], ..product }
    }

    /// The objects, the libraries and the user's flags. The caller adds the device's flags last, so that they win.
    pub fn link(&self, cell: &Cell, own: &Product, deps: &[&Product]) -> (Command, Vec<File>) {
        let products = || [own].into_iter().chain(deps.iter().copied());
        let (libraries, named): (Vec<_>, Vec<_>) =
            deps.iter().map(|dep| dep.for_linker(|flag, path| format!("{flag}{path}").into())).unzip();
        let mut inputs = link_names(&own.objects);
        let command = (self.driver(products().any(|product| product.has_cxx)))
            .args(inputs.iter().map(|input| &*input.name))
            .args(named.concat())
            .args(cell.recipe.flags.iter().filter(|flag| !flag.starts_with("-std=")))
            .args(products().flat_map(|product| &product.link_flags));
        inputs.extend(libraries);
        for input in products().flat_map(|product| &product.link_inputs) {
            if !inputs.contains(input) {
                inputs.push(input.clone());
            }
        }
        (command, inputs)
    }
}

/// Linkers quote these in their errors, so they keep their sources' names.
fn link_names(objects: &[File]) -> Vec<File> {
    let name =
        |(index, object): (usize, &File)| object.named(&format!("_objects/{index}/{}.o", object.name.file_name()));
    objects.iter().enumerate().map(name).collect()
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
