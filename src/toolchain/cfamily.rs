//! What the C, C++ and assembly toolchains share: compiling, archiving, and the inputs of a link.

use crate::engine::{Action, Arg, Command, Dir, File, FilePath, Graph, Work};
use crate::model::{Cell, Product};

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
    fn takes(self, flag: &str) -> bool {
        !flag.starts_with("-std=") || self == if flag.contains("++") { Self::Cxx } else { Self::C }
    }
}

/// Whether the cell has C++ of its own to compile, or a library's to link.
pub fn needs_cxx(cell: &Cell, deps: &[&Cell]) -> bool {
    has_cxx(cell) || deps.iter().any(|dep| has_cxx(dep))
}

fn has_cxx(cell: &Cell) -> bool {
    cell.recipe.sources.iter().any(|source| Language::of(source) == Language::Cxx)
}

pub struct Compiler {
    /// The start of every command: the driver, and the flags that the device decides.
    pub c: Command,
    pub cxx: Option<Command>,
    pub ar: Command,
    /// GNU's assembler lists the files that `.include` and `.incbin` read. LLVM's cannot.
    pub has_gnu_assembler: bool,
}

impl Compiler {
    /// Returns a product that has its objects but no files yet.
    pub fn compile(&self, cell: &Cell, deps: &[&Product], graph: &mut Graph) -> Product {
        let recipe = &cell.recipe;
        let mut flags: Vec<String> = recipe.defines.iter().map(|define| format!("-D{define}")).collect();
        let includes = recipe.includes.iter().chain(deps.iter().flat_map(|dep| &dep.includes));
        flags.extend(includes.map(|folder| format!("-I{}", folder.as_argument())));
        flags.extend(recipe.flags.iter().cloned());

        let names = |flags: &[String], path: &FilePath| flags.iter().any(|flag| flag.contains(&**path));
        let is_for_linker = |path: &&FilePath| names(&recipe.link_flags, path) && !names(&recipe.flags, path);
        let inputs: Vec<_> = recipe.inputs.iter().filter(|path| !is_for_linker(path)).map(File::source).collect();
        Product {
            objects: recipe.sources.iter().map(|source| self.object(source, &flags, &inputs, graph)).collect(),
            includes: recipe.includes.clone(),
            link_flags: recipe.link_flags.clone(),
            link_inputs: recipe.inputs.iter().map(File::source).collect(),
            has_cxx: has_cxx(cell),
            ..Product::default()
        }
    }

    fn driver(&self, is_cxx: bool) -> Command {
        self.cxx.as_ref().filter(|_| is_cxx).unwrap_or(&self.c).clone()
    }

    fn object(&self, source: &FilePath, flags: &[String], inputs: &[File], graph: &mut Graph) -> File {
        let language = Language::of(source);
        let flags = flags.iter().filter(|flag| language.takes(flag));
        let driver = self.driver(language == Language::Cxx).args(flags);
        let mut run = |verb: &str, command: Command, input: File, output: &str| {
            let path = match (command.dir, input.producer()) {
                (Dir::Project, Some(_)) => Arg::in_scratch(&input.name),
                _ => input.name.as_argument().into(),
            };
            let command = command.arg(path).arg("-o").arg(Arg::in_scratch(output));
            let inputs = [input].into_iter().chain(inputs.iter().cloned()).collect();
            graph.produce(Action::new(format!("{verb} {source}"), inputs, &[output], Work::Spawn(command)))
        };

        let mut input = File::source(source);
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
        run("compile", command, input, "object.o").named(source)
    }

    pub fn archive(&self, cell: &Cell, product: Product, graph: &mut Graph) -> Product {
        let (name, objects) = (format!("lib{}.a", cell.target.value), link_names(&product.objects));
        let command = self.ar.clone().args(["qcsD", &name]).args(objects.iter().map(|object| &*object.name));
        let archive = graph.produce(Action::new(format!("archive {name}"), objects, &[&name], Work::Spawn(command)));
        Product { files: vec![archive], ..product }
    }

    /// The objects, the libraries and the user's flags. The caller adds the device's flags last, so that they win.
    pub fn link(&self, cell: &Cell, own: &Product, deps: &[&Product]) -> (Command, Vec<File>) {
        let products = || [own].into_iter().chain(deps.iter().copied());
        let libraries = deps.iter().map(|dep| dep.files[0].named(&format!("_libraries/{}", dep.files[0].name)));
        let mut inputs: Vec<_> = link_names(&own.objects).into_iter().chain(libraries).collect();
        let command = (self.driver(products().any(|product| product.has_cxx)))
            .args(inputs.iter().map(|input| &*input.name))
            .args(cell.recipe.flags.iter().filter(|flag| !flag.starts_with("-std=")))
            .args(products().flat_map(|product| &product.link_flags));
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
    with_depfile(command.args(["-MD", "-MF"]), "headers.d")
}

fn list_assembler_files(command: Command) -> Command {
    with_depfile(command.args(["-pipe", "-Xassembler", "--MD", "-Xassembler"]), "assembler.d")
}

fn with_depfile(mut command: Command, name: &str) -> Command {
    command.dir = Dir::Project;
    command.depfiles.push(FilePath::new(name));
    command.arg(Arg::in_scratch(name))
}
