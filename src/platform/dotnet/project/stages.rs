//! Plans a project as far as the answers so far allow.

use std::collections::BTreeMap;

use super::description::{self, Project, Role};
use super::roslyn::{Compiled, Roslyn, Unit};
use super::{DotnetToolchain, MONOS_LIBRARY};
use crate::binary::dotnet::Identity;
use crate::engine::{ActionId, File, FilePath, Graph};
use crate::model::{Cell, Code, CsharpProject, Finding, Findings, Kind, Place, regex};
use crate::platform::dotnet::builtins::{CompiledAhead, Identify};
use crate::platform::dotnet::closure::{self, Closure, Search};
use crate::platform::dotnet::drivers::Driver;
use crate::platform::dotnet::{Assemblies, Assembly, CORE_LIBRARY, Managed, images, references, sdk_runtime};
use crate::platform::{Materials, Product, each_once};

/// The types that today's compiler expects, and that Mono's class library lacks.
const HELPERS: &str = "Handheld.CompilerSupport";

/// Packages whose types Mono has in its core library, where the compiler would find each twice.
const IN_CORE_LIBRARY: [&str; 5] = [
    "System.Buffers",
    "System.Memory",
    "System.Threading.Tasks.Extensions",
    "Microsoft.Bcl.AsyncInterfaces",
    "Microsoft.Bcl.HashCode",
];

/// Those that a new project has, so that a driver can be written like its `Program.cs`.
const DRIVERS_USINGS: &str = "global using System; global using System.Collections.Generic; global using System.IO; \
    global using System.Linq; global using System.Threading; global using System.Threading.Tasks;";

pub enum Halt {
    Asks(Vec<ActionId>),
    Fails(Findings),
}

impl From<Findings> for Halt {
    fn from(findings: Findings) -> Self {
        Self::Fails(findings)
    }
}

pub struct Stages<'a> {
    toolchain: &'a DotnetToolchain,
    cell: &'a Cell,
    materials: &'a Materials,
    deps: &'a [&'a Product],
    place: &'a Place,
    /// Each after those that it refers to.
    projects: Vec<Project>,
    /// Whether each is a part of the program, and not only of a generator.
    is_shipped: Vec<bool>,
    drivers: Vec<Driver>,
    /// The assemblies of packages and of `Reference` items, by their files' stems.
    finished: BTreeMap<String, (File, Identity)>,
}

fn answers<'a>(materials: &'a Materials, questions: &[ActionId]) -> Result<Vec<&'a [u8]>, Halt> {
    let open: Vec<_> = questions.iter().filter(|id| !materials.answers.contains_key(id)).copied().collect();
    if !open.is_empty() {
        return Err(Halt::Asks(open));
    }
    Ok(questions.iter().map(|id| &*materials.answers[id]).collect())
}

fn refusal(message: String, fix: &str, place: &Place) -> Findings {
    Finding::error(Code::BadInput, message).fix(fix).at(place).into()
}

/// The first of the compiler's errors, without its guess at the cause.
fn first_error(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let line = log.lines().find(|line| line.contains("error ")).unwrap_or_default();
    let line = regex(r" \(are you missing .*| and no accessible extension method .*").replace(line, "");
    format!("against Mono's class library, the compiler says: {}", line.trim_start_matches("./"))
}

impl<'a> Stages<'a> {
    pub(super) fn plan(
        toolchain: &'a DotnetToolchain,
        cell: &'a Cell,
        materials: &'a Materials,
        deps: &'a [&'a Product],
        graph: &mut Graph,
    ) -> Result<Product, Halt> {
        let project = cell.recipe.project.as_ref().expect("the manifest was checked");
        let (dotnet, root, place) = (&toolchain.for_sdk.dotnet, &toolchain.root, &project.path.place);
        let drivers = Driver::all(cell)?;
        let inputs = each_once([&toolchain.unobserved[..], &materials.inputs].concat());
        let asking = description::ask(dotnet, project, cell.settings.runtime(), root, &inputs, graph);
        let projects = description::read(answers(materials, &[asking])?[0], asking, root, dotnet).ok_or_else(|| {
            let message = format!("MSBuild's description of {} cannot be read", project.path.value);
            refusal(message, "take tabs and line breaks out of its files' names and its properties", place)
        })?;

        let mut is_shipped = vec![false; projects.len()];
        is_shipped[projects.len() - 1] = true;
        for (index, each) in projects.iter().enumerate().rev() {
            for &library in &each.libraries {
                is_shipped[library] |= is_shipped[index];
            }
        }

        let mut stages =
            Self { toolchain, cell, materials, deps, place, projects, is_shipped, drivers, finished: BTreeMap::new() };
        stages.check(project)?;
        stages.identify_finished(graph)?;
        let mut product = match stages.on_mono(graph)? {
            Ok(product) => product,
            Err(why) => stages.on_sdk(why, graph)?,
        };
        product.beside = each_once([product.beside, stages.content()].concat());
        Ok(product)
    }

    fn main(&self) -> &Project {
        self.projects.last().expect("a description has a project")
    }

    fn shipped(&self) -> impl DoubleEndedIterator<Item = &Project> {
        self.projects.iter().zip(&self.is_shipped).filter(|(_, is_shipped)| **is_shipped).map(|(project, _)| project)
    }

    fn check(&self, written: &CsharpProject) -> Result<(), Findings> {
        for project in &self.projects {
            if let Err(error) = closure::check_name(project.name()) {
                let message = format!("cannot use the assembly of {}: {error}", project.path);
                return Err(refusal(message, "give the project another `AssemblyName`", self.place));
            }
        }

        let main = self.main();
        if main.is_program() && written.gives_kind {
            let message = format!("{} makes a program, though its own text does not say so", main.path);
            return Err(refusal(message, "give the target `kind=\"program\"`", self.place));
        }
        if !main.is_program() && self.cell.kind == Kind::Program && self.cell.recipe.needs_main() {
            let message = format!("{} makes a library, which cannot run by itself", main.path);
            return Err(refusal(message, "give each run a `driver`, or the target `kind=\"library\"`", self.place));
        }
        Ok(())
    }

    /// Where projects have different versions of one, that of the project nearest the program counts, as for NuGet.
    fn identify_finished(&mut self, graph: &mut Graph) -> Result<(), Halt> {
        let files = self.shipped().flat_map(|project| project.files(Role::Reference));
        let files: BTreeMap<_, _> = files.map(|file| (file.name.stem().to_owned(), file.clone())).collect();
        let questions: Vec<_> = files.values().map(|file| Identify { with_types: true }.plan(file, graph)).collect();
        for ((stem, file), answer) in files.into_iter().zip(answers(self.materials, &questions)?) {
            let identity = postcard::from_bytes(answer)
                .map_err(|error| closure::unusable(&file.name, &error.into(), self.place))?;
            self.finished.insert(stem, (file.named(file.name.file_name()), identity));
        }
        Ok(())
    }

    /// What the program copies beside itself.
    fn content(&self) -> Vec<File> {
        let items = self.shipped().rev().flat_map(|project| &project.items).filter(|item| item.role == Role::Content);
        items.filter(|item| FilePath::new(&item.name).is_below()).map(|item| item.file.named(&item.name)).collect()
    }

    fn managed_deps(&self) -> impl Iterator<Item = &Managed> {
        self.deps.iter().filter_map(|dep| dep.detail())
    }

    /// The product, or why Mono cannot take it.
    fn on_mono(&self, graph: &mut Graph) -> Result<Result<Product, String>, Halt> {
        if let Some(why) = self.managed_deps().find_map(|dep| dep.needs_sdk.clone()) {
            return Ok(Err(why));
        }
        let DotnetToolchain { for_mono: roslyn, aot, root, .. } = self.toolchain;
        let new_search = || Search::new(root, Some(&aot.mono.framework));

        let mut search = new_search();
        search.want(CORE_LIBRARY, self.place);
        for dep in self.managed_deps() {
            search.know(&dep.assemblies);
        }
        let is_needless = |name: &str| {
            let mut others = self.finished.values().filter(|(_, other)| !IN_CORE_LIBRARY.contains(&&*other.name));
            IN_CORE_LIBRARY.contains(&name) && others.all(|(_, other)| !other.imports.contains_key(name))
        };
        for (file, identity) in self.finished.values() {
            if search.in_class_library(&identity.name).is_some() {
                search.want(&identity.name, self.place);
            } else if !is_needless(&identity.name) {
                search.add(identity.clone(), file, true, self.place);
            }
        }
        let finished = self.without_own(search.finish()?);
        if !finished.missing.is_empty() {
            return Ok(Err(format!("for Mono {}", references::missing_assemblies(&finished.missing))));
        }
        if let Some(sentence) = references::lacking_members(&finished).into_iter().next() {
            return Ok(Err(sentence));
        }

        let sources = vec![File::embedded("CompilerSupport.cs", include_str!("CompilerSupport.cs"))];
        let helpers = roslyn.compile(Unit::plain(HELPERS, "the compiler's helper types", sources), graph);
        let mut known = finished.assemblies.clone();
        known.retain(|name, _| !MONOS_LIBRARY.contains(&&**name));
        known.insert(
            HELPERS.into(),
            Assembly { file: helpers.declarations.clone(), refers_to: Vec::new(), is_own: false },
        );
        let compiled = self.compile(roslyn, &known, graph);

        let mut questions = Vec::new();
        for each in compiled.iter().chain([&helpers]) {
            questions.extend([each.action, Identify { with_types: false }.plan(&each.assembly, graph)]);
        }
        let mut identities = Vec::new();
        for [log, answer] in answers(self.materials, &questions)?.as_chunks().0 {
            let Ok(identity) = postcard::from_bytes::<Identity>(answer) else { return Ok(Err(first_error(log))) };
            identities.push(identity);
        }

        let mut search = new_search();
        search.know(&finished.assemblies);
        let of_helpers = identities.pop().expect("they were asked about");
        if identities.iter().any(|identity| identity.imports.contains_key(HELPERS)) {
            search.add(of_helpers, &helpers.assembly, false, self.place);
        }
        for (identity, each) in identities.into_iter().zip(&compiled) {
            search.add(identity, &each.assembly, true, self.place);
        }
        let Closure { assemblies, missing, .. } = search.finish()?;
        if !missing.is_empty() {
            return Ok(Err(format!("for Mono {}", references::missing_assemblies(&missing))));
        }
        let managed = Managed { assemblies, drivers: self.drivers.clone(), ..Managed::default() };
        Ok(Ok(aot.finish(self.cell, self.main().name(), managed, self.deps, graph)))
    }

    /// A finished assembly may refer to one of the projects, and have a stale copy of that beside it.
    fn without_own(&self, mut closure: Closure) -> Closure {
        for project in self.shipped() {
            closure.assemblies.remove(project.name());
            closure.missing.retain(|wanted| wanted.name != project.name());
        }
        closure
    }

    fn on_sdk(&self, why: String, graph: &mut Graph) -> Result<Product, Findings> {
        let roslyn = &self.toolchain.for_sdk;
        let mut search = Search::new(&self.toolchain.root, None);
        for (file, identity) in self.finished.values() {
            search.add(identity.clone(), file, true, self.place);
        }
        let mut assemblies = self.without_own(search.finish()?).assemblies;
        for dep in self.managed_deps() {
            closure::merge(&mut assemblies, &dep.assemblies);
        }
        assemblies.retain(|name, assembly| (assembly.is_own || name == HELPERS) && !roslyn.dotnet.has_assembly(name));

        let mut known = assemblies.clone();
        known.remove(HELPERS);
        for Compiled { assembly: file, .. } in self.compile(roslyn, &known, graph) {
            assemblies.insert(file.name.stem().into(), Assembly { file, refers_to: Vec::new(), is_own: true });
        }

        let main = assemblies[self.main().name()].file.clone();
        let mut managed =
            Managed { assemblies, drivers: self.drivers.clone(), needs_sdk: Some(why.clone()), ..Managed::default() };
        let mut beside: Vec<_> =
            managed.shipped().map(|(_, own)| own.file.clone()).filter(|file| *file != main).collect();
        if self.cell.kind == Kind::Program {
            let sources = sdk_runtime::watcher_sources();
            managed.watcher =
                Some(roslyn.compile(Unit::plain(sdk_runtime::WATCHER, "the watcher of .NET", sources), graph).assembly);
            managed.for_runs.extend(managed.assemblies.values().map(|assembly| assembly.file.clone()));
            managed.for_runs.extend(CompiledAhead::plan(self.cell, &managed.assemblies, graph));
            beside.extend(images::native_libraries(self.deps));
        }
        let emulator = Some(sdk_runtime::emulator(&roslyn.dotnet, why, self.cell, self.deps));
        Ok(Product { beside, emulator, ..Product::new(main) }.with_detail(managed))
    }

    /// The projects that are shipped, and then the drivers. `known` are the assemblies that need no compiling.
    fn compile(&self, roslyn: &Roslyn, known: &Assemblies, graph: &mut Graph) -> Vec<Compiled> {
        let mut shipped: BTreeMap<usize, Compiled> = BTreeMap::new();
        for (index, project) in self.projects.iter().enumerate().filter(|(index, _)| self.is_shipped[*index]) {
            let mut unit = self.unit(project, roslyn, graph);
            unit.references.extend(project.libraries.iter().map(|library| shipped[library].declarations.clone()));
            unit.references.extend(self.references_of(project, known));
            if index + 1 == self.projects.len() {
                unit.options.extend(self.cell.recipe.defines.iter().map(|define| format!("-define:{define}").into()));
                unit.options.extend(self.cell.recipe.flags.iter().map(Into::into));
                unit.inputs.extend_from_slice(&self.materials.inputs);
            }
            shipped.insert(index, roslyn.compile(unit, graph));
        }

        let mut references: Vec<_> = shipped.values().map(|each| each.declarations.clone()).collect();
        references.extend(known.values().map(|assembly| assembly.file.clone()));
        let mut compiled: Vec<_> = shipped.into_values().collect();
        for driver in &self.drivers {
            let sources = [driver.sources(), vec![File::embedded("_usings.cs", DRIVERS_USINGS)]].concat();
            let mut unit = Unit::plain(&driver.name, &driver.title(), sources);
            (unit.is_program, unit.references) = (true, references.clone());
            self.add_sdks_generators(&mut unit, roslyn);
            compiled.push(roslyn.compile(unit, graph));
        }
        compiled
    }

    /// A project does not see the packages of those that use it.
    fn references_of(&self, project: &Project, known: &Assemblies) -> Vec<File> {
        let lists = |stem: &str| project.files(Role::Reference).any(|file| file.name.stem() == stem);
        let is_others = |name: &String| self.finished.iter().any(|(stem, (_, own))| own.name == *name && !lists(stem));
        let mut files: Vec<_> =
            known.iter().filter(|(name, _)| !is_others(name)).map(|(_, each)| each.file.clone()).collect();

        // Some packages have nothing for a program to take along, as the host that loads it has that.
        let is_contract_alone = |file: &&File| {
            let stem = file.name.stem();
            !lists(stem) && !self.toolchain.for_sdk.dotnet.has_assembly(stem)
        };
        files.extend(project.files(Role::Contract).filter(is_contract_alone).cloned());
        files
    }

    /// With its generators, but without its references.
    fn unit(&self, project: &Project, roslyn: &Roslyn, graph: &mut Graph) -> Unit {
        let mut unit = Unit::of(project, &self.toolchain.root);
        for &generator in &project.generators {
            unit.generators.extend(self.for_compiler(generator, graph));
        }
        if !project.property("TargetFramework").starts_with("netstandard") {
            self.add_sdks_generators(&mut unit, roslyn);
        }
        unit
    }

    /// Their code needs the SDK's class library.
    fn add_sdks_generators(&self, unit: &mut Unit, roslyn: &Roslyn) {
        if !roslyn.is_trial {
            let paths = roslyn.dotnet.generators.iter().map(|path| FilePath::new(&path.to_string_lossy()));
            unit.generators.extend(paths.map(|path| File::source(&path)));
        }
    }

    /// Compiles a project that the compiler itself loads. Returns its assembly, and then those of its libraries.
    fn for_compiler(&self, index: usize, graph: &mut Graph) -> Vec<File> {
        let (project, roslyn) = (&self.projects[index], &self.toolchain.for_sdk);
        let libraries: Vec<_> =
            project.libraries.iter().flat_map(|&library| self.for_compiler(library, graph)).collect();
        let mut unit = self.unit(project, roslyn, graph);
        let finished = project.files(Role::Reference).chain(project.files(Role::Contract));
        unit.references.extend(finished.filter(|file| !roslyn.dotnet.has_assembly(file.name.stem())).cloned());
        unit.references.extend_from_slice(&libraries);
        [vec![roslyn.compile(unit, graph).assembly], libraries].concat()
    }
}
