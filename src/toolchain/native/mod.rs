//! C, C++ and assembly for armv7, arm64 and x86_64, with gcc or clang: for Linux, or for a device's own `triple`.

mod driver;

use std::path::Path;

use super::cfamily::{self, Compiler};
use super::kit::{Kit, Offer};
use super::{Context, Toolchain, watcher};
use crate::engine::{Action, Arg, Command, Depfile, File, FilePath, Graph, Listed, Tool};
use crate::host::Finder;
use crate::model::{
    Arch, Cell, Failures, Finding, Key, Kind, Materials, Platform, Product, Settings, Sysroot, ToolchainSpec, Variant,
    is_shared,
};
use crate::unwind::Tables;
pub(super) use driver::cxx_beside;
use driver::{Driver, System};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "native",
    platforms: &[Platform::Native],
    extensions: &["c", "cc", "cpp", "cxx", "c++", "C", "S", "s", "sx"],
    nodes: cfamily::NODES,
    may_be_c: true,
    plugin: None,
    tools: &["cc", "cxx", "ar"],
    managed_flags: &[
        (r"[ ,]-m(cpu|arch|fpu)=", Key::Cpu),
        (r" (--target=|-target |-m32\b)", Key::Arch),
        (r"(max|common)-page-size=", Key::PageSize),
        (r"stack-size=", Key::Stack),
    ],
};

const CXX_RUNTIME: &str = "libstdc++.so.6";

pub struct Native {
    compiler: Compiler,
    /// Also where it is not installed.
    cxx_name: String,
    /// For the watcher, which has to run on any CPU.
    plain_cc: Command,
    /// Nothing, for a `triple`.
    sysroot: Option<Sysroot>,
    /// The cross compiler's, if there may be C++.
    cxx_runtime: Option<FilePath>,
}

pub fn find(context: &Context, finder: &mut Finder) -> Option<Native> {
    finder.turn_to(SPEC.name);
    let (cell, arch) = (context.cell, context.cell.settings.arch()?);
    let system = System { arch, triple: cell.settings.triple() };
    let chosen = |role| finder.choice(role).map(|choice| choice.value.clone());
    let cc_name = chosen("cc").unwrap_or_else(|| system.usual_compiler(finder));
    let (cxx_role, cxx_name) = chosen("cxx").map_or_else(|| ("cc", cxx_beside(&cc_name)), |name| ("cxx", name));
    let (cxx_name, ar_name) = (system.cross_name(finder, &cxx_name), chosen("ar"));

    let cc = Driver::find(finder, "cc", &cc_name, system);
    // Another build system may want it, but most do without.
    let wants_cxx = context.has_cxx() || (!cell.toolchain.compiles() && finder.host.which(&cxx_name).is_some());
    let cxx = wants_cxx.then(|| Driver::find(finder, cxx_role, &cxx_name, system));
    let ar_name =
        ar_name.map_or_else(|| system.usual_archiver(finder, cc.as_ref()), |name| system.cross_name(finder, &name));
    let ar = finder.for_role("ar", &ar_name);
    let cc = cc?;
    let is_emulated = system.triple.is_none();
    let libc = is_emulated.then(|| cc.library(finder, "libc.so.6", "crti.o", "gcc"));
    let cxx = unless_missing(cxx)?;
    let cxx_runtime = cxx.as_ref().filter(|_| is_emulated && context.has_cxx());
    let cxx_runtime = unless_missing(cxx_runtime.map(|cxx| cxx.library(finder, CXX_RUNTIME, "libstdc++.so", "g++")))?;
    finder.version(&cc.program)?;
    let (plain_cc, flags) = (cc.command(finder, "cc1"), compile_flags(&cell.settings, cell.kind));
    let compiler = Compiler {
        c: plain_cc.clone().args(&flags),
        cxx: cxx.map(|cxx| cxx.command(finder, "cc1plus").args(&flags)),
        ar: Command::new(&finder.host.tool(&ar?, &[])),
        has_gnu_assembler: !cc.is_clang,
    };
    Some(Native {
        compiler,
        cxx_name,
        plain_cc,
        sysroot: unless_missing(libc)?.map(|libc| sysroot(finder, &libc, arch)),
        cxx_runtime: cxx_runtime.filter(|_| !arch.is_host()).map(|path| FilePath::new(&path.to_string_lossy())),
    })
}

/// Nothing, for what was looked for and not found.
fn unless_missing<T>(sought: Option<Option<T>>) -> Option<Option<T>> {
    sought.map_or(Some(None), |found| found.map(Some))
}

/// The start of a command line for gcc, for a toolchain that needs a little C.
pub(super) fn c_compiler(arch: Arch, finder: &mut Finder) -> Option<Command> {
    let cc = Driver::find(finder, "cc", "gcc", System { arch, triple: None })?;
    cc.library(finder, "libc.so.6", "crti.o", "gcc")?;
    Some(cc.command(finder, "cc1"))
}

/// For a device that has an `arch`.
pub fn compile_flags(settings: &Settings, kind: Kind) -> Vec<String> {
    let cpu = settings.cpu().expect("a cell's CPU suits its architecture");
    let mut flags = cpu.compiler_flags(!settings.lacks(Key::Neon), !settings.lacks(Key::D32));
    // Any library may end up in a shared one.
    flags.extend((kind != Kind::Program).then(|| "-fPIC".into()));
    if let Some((tables, arch)) = Tables::required(settings).zip(settings.arch()) {
        flags.push("-fasynchronous-unwind-tables".into());
        // On armv7, compilers write CFI only as debug information.
        flags.extend(tables.need_debug_frame(arch).then(|| "-g1".into()));
    }
    flags
}

/// As phones' linkers do, or one assembly file without a `.note.GNU-stack` makes the stack executable.
fn stack_flag(settings: &Settings) -> Option<String> {
    settings.flag(Key::AotOnly).then(|| "-Wl,-z,noexecstack".into())
}

fn page_flag(settings: &Settings) -> String {
    format!("-Wl,-z,max-page-size={}", settings.number(Key::PageSize))
}

pub fn link_flags(settings: &Settings) -> Vec<String> {
    stack_flag(settings).into_iter().chain([page_flag(settings)]).collect()
}

/// The watcher has to be loaded into a twin, and its ledger needs the symbols.
fn suits(variant: Variant, flag: &Arg) -> bool {
    match &*flag.to_string() {
        "-static" | "--static" | "-static-pie" => variant.has_shipped_bytes(),
        "-s" | "-Wl,-s" | "-Wl,--strip-all" => !variant.keeps_names(),
        _ => true,
    }
}

fn shared_libraries(deps: &[&Product]) -> Vec<File> {
    let all = deps.iter().flat_map(|dep| &dep.files).filter(|file| is_shared(file));
    super::kit::each_once(all.map(|file| file.named(file.name.file_name())).collect())
}

fn sysroot(finder: &Finder, libc: &Path, arch: Arch) -> Sysroot {
    let folder = libc.parent().unwrap_or(libc);
    let libraries = ["libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"].map(|name| folder.join(name));
    let root =
        folder.ancestors().find(|folder| folder.ends_with("lib") || folder.ends_with("lib64")).and_then(Path::parent);
    let is_own = arch.is_host() && root.is_none_or(|root| root == "/" || root == "/usr");
    Sysroot { path: root.filter(|_| !is_own).map(Path::to_owned), libraries: finder.host.tool(libc, &libraries) }
}

impl Native {
    /// Adds what a program or shared library needs to be run.
    fn runnable(&self, cell: &Cell, mut product: Product, deps: &[&Product], graph: &mut Graph) -> Product {
        let is_watched = cell.kind == Kind::Program && cell.variant != Variant::Stepped && self.sysroot.is_some();
        let has_cxx = product.has_cxx || deps.iter().any(|dep| dep.has_cxx);
        let cxx_runtime = self.cxx_runtime.iter().filter(|_| has_cxx).map(|path| File::source(path).named(CXX_RUNTIME));
        product.files.extend(shared_libraries(deps));
        Product {
            linked_objects: [&product].iter().chain(deps).flat_map(|each| each.objects.clone()).collect(),
            system_libraries: cxx_runtime.collect(),
            files: product.files,
            for_watcher: is_watched.then(|| watcher::plan(cell, &self.plain_cc, graph)),
            sysroot: self.sysroot.clone(),
            includes: product.includes,
            objects: product.objects,
            compile_commands: product.compile_commands,
            ..Product::default()
        }
    }
}

impl Toolchain for Native {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        let mut product = self.compiler.compile(cell, materials, deps, graph);
        if let Some(tables) = Tables::required(&cell.settings).filter(|_| cell.settings.flag(Key::Annotate)) {
            product.objects.iter_mut().for_each(|object| *object = tables.plan_annotation(object, graph));
        }
        if cell.kind == Kind::Library {
            return Ok(self.compiler.archive(cell, product, graph));
        }
        let (command, mut inputs) = self.compiler.link(cell, &product, deps);
        let hooks = watcher::hooks(cell, &self.plain_cc, graph);
        let mut command = command.args(hooks.iter().map(|hooks| &*hooks.name));
        inputs.extend(hooks);
        command.args.splice(..0, stack_flag(&cell.settings).map(Arg::from));
        command.args.retain(|flag| suits(cell.variant, flag));
        let mut name = cell.target.value.clone();
        if cell.kind == Kind::Shared {
            name = format!("lib{name}.so");
            command = command.args(["-shared".into(), format!("-Wl,-soname,{name}")]);
        }
        if !shared_libraries(deps).is_empty() {
            command = command.arg("-Wl,-rpath,$ORIGIN");
        }
        // Phones' own toolchains link the maths library without being asked.
        command = command.args(["-Wl,--as-needed", "-lm", "-Wl,--dependency-file=_link.d"]);
        command.depfiles.push(Depfile { name: FilePath::new("_link.d"), lists: Listed::FilesAmongWords });
        // In a folder of its own, as an input may have a folder of the program's name.
        let output = format!("_linked/{name}");
        command = command.args([&page_flag(&cell.settings), "-o", &output]);
        let linked = graph.produce(Action::new(
            format!("link {name}{}", cell.variant.purpose()),
            inputs,
            &[&output],
            command.into(),
        ));
        Ok(self.runnable(cell, Product { files: vec![linked.named(&name)], ..product }, deps, graph))
    }

    fn explain(&self, output: &str, cell: &Cell) -> Option<Finding> {
        Failures::recognise(include_str!("../../../toolchains/native/build-failures.kdl"), output, cell)
    }
}

impl Kit for Native {
    fn offer(&self, cell: &Cell, graph: &mut Graph) -> Offer {
        let mut offer = Offer::of(&self.compiler, cell);
        offer.link_with(watcher::hooks(cell, &self.plain_cc, graph));
        if self.compiler.cxx.is_none() {
            // Or `make` would take this machine's own.
            offer.cxx = Some(Command::new(&Tool::among_inputs(&self.cxx_name)));
        }
        offer.ldflags.retain(|flag| suits(cell.variant, flag));
        offer.ldflags.extend(link_flags(&cell.settings).into_iter().map(Arg::from));
        offer
    }

    fn adopt(
        &self,
        cell: &Cell,
        product: Product,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        Ok(if cell.kind == Kind::Library { product } else { self.runnable(cell, product, deps, graph) })
    }
}
