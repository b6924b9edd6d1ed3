//! A platform's part in a build that someone else runs: its SDK's compilers, and taking in the files that come back.

use std::collections::BTreeSet;

use super::{BuildEnv, Context, Dependency, Sdk};
use crate::engine::{Arg, Artifact, Command, Dir, File, FilePath, Graph, Tool};
use crate::host::Finder;
use crate::manifest::Folder;
use crate::model::{Cell, Findings, Kind, Placeholder, Template};
use crate::platform::{self, HeaderFolder, Materials, Product, each_once};

/// The folder that `{out}` names.
pub const OUTPUT_FOLDER: &str = "_out";

/// The command of another build system. `program` is nothing where the first word is a placeholder for a compiler.
pub fn command(program: Option<&Tool>, words: &[&Template], env: &BuildEnv, cell: &Cell) -> Command {
    let values = |placeholder| match placeholder {
        Placeholder::Out => vec![Arg::in_scratch(OUTPUT_FOLDER)],
        Placeholder::Device => vec![(&cell.device.value).into()],
        other => env.values(other),
    };
    let mut args = words.iter().flat_map(|word| word.expand(&values));
    let first = args.next().map(|first| first.to_string()).unwrap_or_default();
    let tool = program.or_else(|| env.tools().find(|tool| *tool.name == first));
    let tool = tool.cloned().unwrap_or_else(|| Tool::among_inputs(&first));
    Command { args: args.collect(), dir: Dir::Tree, shares_jobs: true, ..Command::new(&tool) }
}

/// Whether a cell's `command` names a compiler or its flags.
pub fn asks_for_compilers(cell: &Cell) -> bool {
    let mut used = cell.recipe.command.iter().flatten().flat_map(|word| word.value.placeholders());
    used.any(|placeholder| !matches!(placeholder, Placeholder::Out | Placeholder::Device))
}

/// A platform's part in a build that is not handheld's own.
pub struct Foreign {
    /// There is none where nothing is compiled, and the files need no tool to be run.
    sdk: Option<Box<dyn Sdk>>,
    /// For each dependency, whether it can be linked. A plugin may have others.
    is_linked: Vec<bool>,
    /// The files of each folder in `includes`, its libraries' too, by their names in it.
    headers: Vec<Vec<File>>,
    /// Where dependents see the headers that the build makes.
    made_headers: FilePath,
}

impl Foreign {
    /// `compiles` says whether the build needs the platform's compilers.
    pub fn find(context: &Context, compiles: bool, finder: &mut Finder) -> Result<Self, Findings> {
        let cell = context.cell;
        let platform = platform::of(cell);
        let compiles = compiles && platform.lends_compilers(cell);
        let sdk =
            if compiles || platform.adopts_with_sdk(cell) { Some(platform.find_sdk(context, finder)?) } else { None };

        let links = |dep: &Dependency| {
            let is_invoked = cell.platform.can_load(dep.cell.platform) && dep.cell.kind == Kind::Shared;
            dep.cell.kind != Kind::Program && (cell.platform.can_link(dep.cell.platform) || is_invoked)
        };

        let mut headers = Vec::new();
        if compiles {
            let root = Folder { files: finder.host.files, path: FilePath::new(".") };
            headers.extend(context.materials.includes.iter().map(|folder| headers_in(folder, &root)));
            for dep in &context.deps {
                if links(dep)
                    && let Ok(product) = dep.product
                {
                    headers.extend(product.compiled.includes.iter().map(|folder| headers_in(folder, &root)));
                }
            }
        }

        Ok(Self {
            sdk,
            is_linked: context.deps.iter().map(links).collect(),
            headers,
            made_headers: FilePath::new(crate::engine::OUT).join("_headers").join(&cell.target.value),
        })
    }

    fn libraries<'a>(&self, deps: &[&'a Product]) -> Vec<&'a Product> {
        deps.iter().zip(&self.is_linked).filter(|(_, is_linked)| **is_linked).map(|(dep, _)| *dep).collect()
    }

    pub fn build_env(&self, cell: &Cell, deps: &[&Product], graph: &mut Graph) -> BuildEnv {
        let Some(sdk) = &self.sdk else { return BuildEnv::default() };
        let mut env = sdk.build_env(cell, graph);
        sdk.add_libraries(&mut env, &self.libraries(deps));
        for (number, files) in self.headers.iter().enumerate() {
            env.cflags.push(Arg::Scratch("-I".into(), format!("/_includes/{number}")));
            env.inputs.extend(files.iter().map(|file| file.named(&format!("_includes/{number}/{}", file.name))));
        }
        env
    }

    /// Makes a product of the build's files, of which the first is the program or library.
    pub fn adopt(
        &self,
        cell: &Cell,
        materials: &Materials,
        files: &[File],
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let mut files = below_common_folder(files);
        let headers = files.iter().filter(|file| matches!(file.name.extension(), "h" | "hh" | "hpp"));
        let (mut made, mut finished) = (Vec::new(), BTreeSet::new());
        for header in headers {
            let name = header.name.trim_start_matches("include/");
            match &header.artifact {
                // A compiler finds the project's own files where they are.
                Artifact::Source(path) => finished.extend(path.strip_suffix(name).map(FilePath::new)),
                _ => made.push(header.named(&self.made_headers.join(name))),
            }
        }

        let mut product = Product::new(files.remove(0));
        product.beside = files;
        product.compiled.link_flags = cell.recipe.link_flags.clone();
        product.compiled.includes = materials.includes.clone();
        product.compiled.includes.extend(finished.into_iter().map(|path| HeaderFolder { path, generated: None }));
        if !made.is_empty() {
            product.compiled.includes.push(HeaderFolder { path: self.made_headers.clone(), generated: Some(made) });
        }

        let product = platform::of(cell).adopt(cell, product, graph);
        match &self.sdk {
            Some(sdk) => sdk.adopt(cell, product, &self.libraries(deps), graph),
            None => Ok(product),
        }
    }
}

/// The files of a header folder, under the names that they have in it.
fn headers_in(folder: &HeaderFolder, root: &Folder) -> Vec<File> {
    let files = if let Some(generated) = &folder.generated {
        generated.clone()
    } else if let Ok((_, paths)) = root.tree(&folder.path) {
        paths.iter().map(File::source).collect()
    } else {
        Vec::new()
    };
    files.iter().map(|file| file.named(&file.name.seen_from(&folder.path))).collect()
}

/// A command's inputs, under the names that they have from the target's folder.
pub fn inputs_of(cell: &Cell, materials: &Materials) -> Vec<File> {
    let folder = cell.folder();
    let seen =
        |file: &File| if file.producer().is_some() { file.clone() } else { file.named(&file.name.seen_from(&folder)) };
    materials.inputs.iter().map(seen).collect()
}

fn below_common_folder(files: &[File]) -> Vec<File> {
    let mut folders = files[0].name.rmatch_indices('/').map(|(slash, _)| &files[0].name[..=slash]);
    let common = folders.find(|folder| files.iter().all(|file| file.name.starts_with(folder))).unwrap_or("");

    let renamed = |file: &File| {
        let name = FilePath::new(&file.name[common.len()..]);
        if name.is_below() { file.named(&name) } else { file.named(name.file_name()) }
    };
    each_once(files.iter().map(renamed).collect())
}
