//! What a platform's own toolchain lends to a build that someone else runs, and makes of that build's files.

use std::path::{Path, PathBuf};

use super::cfamily::{self, Compiler};
use super::{Context, Dependency, Toolchain, emscripten, mono, native, wasi};
use crate::engine::{Arg, Command, Dir, File, FilePath, Graph, Tool};
use crate::host::Finder;
use crate::manifest::Folder;
use crate::model::{
    Arch, Cell, Finding, HeaderFolder, Key, Kind, Materials, Placeholder, Platform, Product, Template, for_shell,
};
use crate::unwind::Tables;

/// The folder that `{out}` names.
pub const OUTPUT_FOLDER: &str = "_out";

pub trait Kit: Toolchain {
    fn offer(&self, cell: &Cell, graph: &mut Graph) -> Offer;

    fn offer_libraries(&self, offer: &mut Offer, deps: &[&Product]) {
        for library in deps {
            let (file, args) = library.for_linker(|flag, path| Arg::Scratch(flag.into(), format!("/{path}")));
            offer.libraries.extend(args.into_iter().chain(library.link_flags.iter().map(Arg::from)));
            offer.inputs.extend([file].into_iter().chain(library.link_inputs.iter().cloned()));
        }
    }

    /// Adds to a product of bare files what it needs to be run.
    fn adopt(
        &self,
        _cell: &Cell,
        product: Product,
        _deps: &[&Product],
        _graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        Ok(product)
    }
}

/// A device's compilers and flags.
#[derive(Default)]
pub struct Offer {
    /// Each with the arguments that it cannot do without.
    pub cc: Option<Command>,
    pub cxx: Option<Command>,
    pub ar: Option<Command>,
    pub is_csharp: bool,
    pub cflags: Vec<Arg>,
    pub ldflags: Vec<Arg>,
    pub libraries: Vec<Arg>,
    /// The files that the flags name.
    pub inputs: Vec<File>,
}

impl Offer {
    pub fn of(compiler: &Compiler, cell: &Cell) -> Self {
        // Build systems leave flags out of some of their commands, but never a word of `CC`.
        let (target, device): (Vec<_>, Vec<_>) =
            compiler.c.args.iter().cloned().partition(|arg| arg.to_string().starts_with("--target="));
        let bare = |command: &Command| {
            let own = command.args.iter().skip(compiler.c.args.len()).cloned();
            Command { args: target.iter().cloned().chain(own).collect(), ..command.clone() }
        };
        let recipe = &cell.recipe;
        let both = || device.iter().cloned().chain(recipe.flags.iter().map(Arg::from));
        let defines = recipe.defines.iter().map(|define| format!("-D{define}").into());
        let (for_twin, header) = cfamily::twin_flags(cell);
        let no_paths = Arg::Scratch("-ffile-prefix-map=".into(), "=.".into());
        Self {
            cc: Some(bare(&compiler.c)),
            cxx: compiler.cxx.as_ref().map(bare),
            ar: Some(compiler.ar.clone()),
            cflags: both().chain(defines).chain(for_twin).chain([no_paths]).collect(),
            ldflags: both().chain(recipe.link_flags.iter().map(Arg::from)).collect(),
            inputs: header.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn link_with(&mut self, object: Option<File>) {
        self.ldflags.extend(object.iter().map(|object| Arg::in_scratch(&object.name)));
        self.inputs.extend(object);
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        [&self.cc, &self.cxx, &self.ar].into_iter().flatten().map(|command| &command.tool)
    }

    /// Programs go by their names, and are found on the command's `PATH`: keys hold no paths.
    pub fn values(&self, placeholder: Placeholder) -> Vec<Arg> {
        let words = |command: &Option<Command>| {
            let all = command
                .iter()
                .flat_map(|command| [(&*command.tool.name).into()].into_iter().chain(command.args.clone()));
            all.collect()
        };
        match placeholder {
            Placeholder::Cc => words(&self.cc),
            Placeholder::Cxx => words(&self.cxx),
            Placeholder::Ar => words(&self.ar),
            Placeholder::Cflags => self.cflags.clone(),
            Placeholder::Ldflags => [&self.ldflags[..], &self.libraries].concat(),
            _ => Vec::new(),
        }
    }

    /// Gives a command the tools, and the usual variables.
    pub fn equip(&self, mut command: Command) -> Command {
        use Placeholder::{Ar, Cc, Cflags, Cxx, Ldflags};
        let variables: &[_] = match self.is_csharp {
            true => &[("MCS", Cc), ("CSC", Cc), ("MCSFLAGS", Cflags)],
            false => &[
                ("CC", Cc),
                ("CXX", Cxx),
                ("AR", Ar),
                ("CFLAGS", Cflags),
                ("CXXFLAGS", Cflags),
                ("ASFLAGS", Cflags),
                ("LDFLAGS", Ldflags),
            ],
        };
        command.tool = with_tools(&command.tool, self.tools());
        command.env.extend(self.cc.iter().flat_map(|cc| cc.env.clone()));
        command.env.extend(variables.iter().map(|&(name, value)| (name.into(), for_shell(self.values(value)))));
        // `make` puts `LDFLAGS` before the objects, where a library is passed over.
        let libraries = ["LDLIBS", "LIBS"].into_iter().filter(|_| !self.libraries.is_empty());
        libraries.fold(command, |command, name| command.env(name, for_shell(self.libraries.clone())))
    }
}

/// A program that starts others, which it must find by their names.
pub fn with_tools<'a>(program: &Tool, others: impl Iterator<Item = &'a Tool>) -> Tool {
    let (mut tool, mut search) = (program.clone(), Vec::<PathBuf>::new());
    for other in others {
        tool = tool.relying_on(other);
        search.extend(other.search.iter().cloned());
    }
    search.extend(program.search.iter().cloned());
    // These end every `PATH`. At its start they would hide the others.
    search.retain(|folder| !["/usr/bin", "/bin"].map(Path::new).contains(&&**folder));
    search.dedup();
    Tool { search: search.into(), ..tool }
}

/// The command of another build system. `program` is nothing where the first word is a placeholder for a compiler.
pub fn command(program: Option<&Tool>, words: &[&Template], offer: &Offer, cell: &Cell) -> Command {
    let values = |placeholder| match placeholder {
        Placeholder::Out => vec![Arg::in_scratch(OUTPUT_FOLDER)],
        Placeholder::Device => vec![(&cell.device.value).into()],
        other => offer.values(other),
    };
    let mut args = words.iter().flat_map(|word| word.expand(&values));
    let first = args.next().map(|first| first.to_string()).unwrap_or_default();
    let tool = program.or_else(|| offer.tools().find(|tool| *tool.name == first));
    let tool = tool.cloned().unwrap_or_else(|| Tool::among_inputs(&first));
    Command { args: args.collect(), dir: Dir::Tree, shares_jobs: true, ..Command::new(&tool) }
}

/// A platform's part in a build that is not handheld's own.
pub struct Foreign {
    /// Nothing, where files need no tool to be run.
    kit: Option<Box<dyn Kit>>,
    /// For each dependency, whether it can be linked. A plugin may have others.
    is_linked: Vec<bool>,
    /// The files of each folder in `includes`, its libraries' too, by their names in it.
    headers: Vec<Vec<File>>,
    /// Where dependents see the headers that the build makes.
    made_headers: FilePath,
}

impl Foreign {
    /// `compiles` says whether the build needs the platform's compilers.
    pub fn find(context: &Context, compiles: bool, finder: &mut Finder) -> Option<Self> {
        let cell = context.cell;
        let is_emulated = cell.kind == Kind::Program && cell.settings.triple().is_none();
        let kit: Option<Box<dyn Kit>> = match cell.platform {
            Platform::Mono => Some(Box::new(mono::find(context, finder)?)),
            Platform::Native if compiles || is_emulated => Some(Box::new(native::find(context, finder)?)),
            Platform::Emscripten if compiles => Some(Box::new(emscripten::find(context, finder)?)),
            Platform::Wasi | Platform::Wasm if compiles => Some(Box::new(wasi::find(context, finder)?)),
            _ => None,
        };
        let root = Folder { files: finder.host.files, path: FilePath::new(".") };
        let contents = |folder: &HeaderFolder| {
            let listed = || {
                root.tree(&folder.path)
                    .into_iter()
                    .flat_map(|(_, paths)| paths)
                    .map(|path| File::source(&path))
                    .collect()
            };
            let files: Vec<File> = folder.generated.clone().unwrap_or_else(listed);
            files.iter().map(|file| file.named(&file.name.seen_from(&folder.path))).collect()
        };
        let links = |dep: &Dependency| {
            let is_invoked = (cell.platform, dep.cell.kind) == (Platform::Mono, Kind::Shared);
            dep.cell.kind != Kind::Program && (cell.platform.can_link(dep.cell.platform) || is_invoked)
        };
        let of_deps = context
            .deps
            .iter()
            .filter(|dep| links(dep))
            .filter_map(|dep| dep.product)
            .flat_map(|product| &product.includes);
        let headers = context.materials.includes.iter().chain(of_deps).filter(|_| compiles).map(contents).collect();
        Some(Self {
            kit,
            is_linked: context.deps.iter().map(links).collect(),
            headers,
            made_headers: FilePath::new(crate::engine::OUT).join("_headers").join(&cell.target.value),
        })
    }

    fn libraries<'a>(&self, deps: &[&'a Product]) -> Vec<&'a Product> {
        deps.iter().zip(&self.is_linked).filter(|(_, is_linked)| **is_linked).map(|(dep, _)| *dep).collect()
    }

    pub fn offer(&self, cell: &Cell, deps: &[&Product], graph: &mut Graph) -> Offer {
        let Some(kit) = &self.kit else { return Offer::default() };
        let mut offer = kit.offer(cell, graph);
        kit.offer_libraries(&mut offer, &self.libraries(deps));
        for (number, files) in self.headers.iter().enumerate() {
            offer.cflags.push(Arg::Scratch("-I".into(), format!("/_includes/{number}")));
            offer.inputs.extend(files.iter().map(|file| file.named(&format!("_includes/{number}/{}", file.name))));
        }
        offer
    }

    /// Makes a product of the build's files, of which the first is the program or library.
    pub fn adopt(
        &self,
        cell: &Cell,
        materials: &Materials,
        files: &[File],
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        let mut files = below_common_folder(files);
        let is_arm = cell.platform == Platform::Native && cell.settings.arch() != Some(Arch::X86_64);
        let is_annotated = is_arm && cell.settings.flag(Key::Annotate);
        if let Some(tables) = Tables::required(&cell.settings).filter(|_| is_annotated && cell.kind == Kind::Library) {
            files[0] = tables.plan_annotation(&files[0], graph);
        }
        let headers = files.iter().filter(|file| matches!(file.name.extension(), "h" | "hh" | "hpp"));
        let place = |file: &File| file.named(&self.made_headers.join(file.name.trim_start_matches("include/")));
        let made = Some(headers.map(place).collect::<Vec<_>>()).filter(|headers| !headers.is_empty());
        let made = made.map(|headers| HeaderFolder { path: self.made_headers.clone(), generated: Some(headers) });
        let mut product = Product {
            includes: materials.includes.iter().cloned().chain(made).collect(),
            link_flags: cell.recipe.link_flags.clone(),
            files,
            ..Product::default()
        };
        if cell.platform == Platform::Native {
            product.objects = product.native_code();
        }
        match &self.kit {
            Some(kit) => kit.adopt(cell, product, &self.libraries(deps), graph),
            None => Ok(product),
        }
    }

    pub fn explain(&self, output: &str, cell: &Cell) -> Option<Finding> {
        self.kit.as_ref()?.explain(output, cell)
    }

    pub fn warnings(&self, output: &str) -> Vec<Finding> {
        self.kit.iter().flat_map(|kit| kit.warnings(output)).collect()
    }
}

/// A command's inputs, each once, under the names that they have from the target's folder.
pub fn inputs_of(cell: &Cell, materials: &Materials) -> Vec<File> {
    let folder = cell.folder();
    let seen =
        |file: &File| if file.producer().is_some() { file.clone() } else { file.named(&file.name.seen_from(&folder)) };
    materials.inputs.iter().map(seen).collect()
}

pub fn each_once(mut files: Vec<File>) -> Vec<File> {
    let mut seen = foldhash::HashSet::default();
    files.retain(|file| seen.insert(file.name.clone()));
    files
}

fn below_common_folder(files: &[File]) -> Vec<File> {
    let folders = files[0].name.rmatch_indices('/').map(|(slash, _)| &files[0].name[..=slash]);
    let common = folders.into_iter().find(|folder| files.iter().all(|file| file.name.starts_with(folder)));
    let name = |file: &File| match FilePath::new(&file.name[common.map_or(0, str::len)..]) {
        name if name.is_below() => name,
        name => FilePath::new(name.file_name()),
    };
    each_once(files.iter().map(|file| file.named(&name(file))).collect())
}
