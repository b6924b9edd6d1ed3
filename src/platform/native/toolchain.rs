//! C, C++ and assembly for armv7, arm64 and x86_64, with gcc or clang: for Linux, or for a device's own `triple`.

use std::path::Path;

use super::driver::Driver;
use super::flags::{compile_flags, link_flags, page_flag, stack_flag};
use super::{Os, Runnable, System, instruments};
use crate::binary::unwind::Tables;
use crate::engine::{Action, Arg, Command, Depfile, File, FilePath, Graph, Listed, Tool};
use crate::host::{Finder, Sysroot};
use crate::model::{Arch, Cell, Findings, Key, Kind, ToolchainSpec, Variant};
use crate::platform::toolchain::cfamily::{self, Compiler, InlineHooks, cxx_beside};
use crate::platform::toolchain::{BuildEnv, Context, Sdk, Toolchain};
use crate::platform::{Compiled, Materials, Product, each_once, is_shared};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "native",
    builds_for: |platform| platform.name == super::SPEC.name,
    extensions: cfamily::WITH_ASSEMBLY,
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

pub struct Cc {
    compiler: Compiler,
    /// Also where it is not installed.
    cxx_name: String,
    /// For the watcher, which has to run on any CPU.
    plain_cc: Command,
    /// There is none for a `triple`.
    sysroot: Option<Sysroot>,
    /// The cross compiler's, if there may be C++.
    cxx_runtime: Option<FilePath>,
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Cc, Findings> {
    finder.turn_to(SPEC.name);
    let cell = context.cell;
    let system = System::of(cell);

    let cc_name = match finder.choice("cc") {
        Some(choice) => choice.value.clone(),
        None => system.usual_compiler(finder),
    };
    let (cxx_role, cxx_name) = match finder.choice("cxx") {
        Some(choice) => ("cxx", choice.value.clone()),
        None => ("cc", cxx_beside(&cc_name)),
    };
    let cxx_name = system.cross_name(finder, &cxx_name);

    // Errors are returned as late as they can be, so that all that is missing is named at once.
    let cc = Driver::find(finder, "cc", &cc_name, system);
    // Another build system may want it, but most do without.
    let wants_cxx = context.has_cxx() || (!cell.toolchain.compiles() && finder.host.which(&cxx_name).is_some());
    let cxx = if wants_cxx { Some(Driver::find(finder, cxx_role, &cxx_name, system)) } else { None };
    let ar_name = match finder.choice("ar") {
        Some(choice) => system.cross_name(finder, &choice.value),
        None => system.usual_archiver(finder, cc.as_ref().ok()),
    };
    let ar = finder.for_role("ar", &ar_name);

    let cc = cc?;
    let libc = if system.is_emulated() { Some(cc.library(finder, "libc.so.6", "crti.o", "gcc")) } else { None };
    let cxx = cxx.transpose()?;
    let mut cxx_runtime = None;
    if let Some(cxx) = &cxx
        && system.is_emulated()
        && context.has_cxx()
    {
        // It has to be installed in any case, but only a cross compiler's is taken along.
        let path = cxx.library(finder, CXX_RUNTIME, "libstdc++.so", "g++")?;
        if !system.arch.is_host() {
            cxx_runtime = Some(FilePath::new(&path.to_string_lossy()));
        }
    }
    finder.version(&cc.program)?;

    let plain_cc = cc.command(finder, "cc1");
    let flags = compile_flags(&cell.settings, cell.kind);
    let compiler = Compiler {
        c: plain_cc.clone().args(&flags),
        cxx: cxx.map(|cxx| cxx.command(finder, "cc1plus").args(&flags)),
        ar: Command::new(&finder.host.tool(&ar?, &[])),
        has_gnu_assembler: !cc.is_clang,
        inline_hooks: Some(InlineHooks { text: instruments::HOOKS, need_inlining: false }),
    };
    let sysroot = libc.transpose()?.map(|libc| sysroot(finder, &libc, system.arch));
    Ok(Cc { compiler, cxx_name, plain_cc, sysroot, cxx_runtime })
}

/// The start of a command line for gcc, for a toolchain that needs a little C.
pub fn c_compiler(arch: Arch, finder: &mut Finder) -> Result<Command, Findings> {
    let cc = Driver::find(finder, "cc", "gcc", System { arch, os: Os::Linux })?;
    cc.library(finder, "libc.so.6", "crti.o", "gcc")?;
    Ok(cc.command(finder, "cc1"))
}

/// gcc for glibc, with the calling convention of a phone, whatever the manifest's own compilers are.
pub struct ForPhones {
    /// It has the device's flags, for a shared library.
    pub compiler: Compiler,
    pub plain_cc: Command,
    pub sysroot: Sysroot,
}

impl ForPhones {
    pub fn find(cell: &Cell, wants_cxx: bool, finder: &mut Finder) -> Result<Self, Findings> {
        finder.turn_to("");
        let arch = System::of(cell).arch;
        let system = System { arch, os: if arch == Arch::Armv7 { Os::SoftFloatLinux } else { Os::Linux } };
        let cc = Driver::find(finder, "cc", "gcc", system);
        let cxx = if wants_cxx { Some(Driver::find(finder, "cxx", "g++", system)) } else { None };
        let (cc, cxx) = (cc?, cxx.transpose()?);
        let libc = cc.library(finder, "libc.so.6", "crti.o", "gcc")?;

        let plain_cc = cc.command(finder, "cc1");
        let flags = compile_flags(&cell.settings, Kind::Shared);
        let compiler = Compiler {
            c: plain_cc.clone().args(&flags),
            cxx: cxx.map(|cxx| cxx.command(finder, "cc1plus").args(&flags)),
            ar: Command::new(&Tool::among_inputs("ar")),
            has_gnu_assembler: !cc.is_clang,
            inline_hooks: None,
        };
        Ok(Self { compiler, plain_cc, sysroot: sysroot(finder, &libc, arch) })
    }
}

/// The watcher has to be loaded into a twin, and its ledger needs the symbols.
fn suits(variant: Variant, flag: &Arg) -> bool {
    match &*flag.to_string() {
        "-static" | "--static" | "-static-pie" => variant.has_shipped_bytes,
        "-s" | "-Wl,-s" | "-Wl,--strip-all" => !variant.keeps_names,
        _ => true,
    }
}

fn shared_libraries(deps: &[&Product]) -> Vec<File> {
    let all = deps.iter().flat_map(|dep| dep.files()).filter(|file| is_shared(file));
    each_once(all.map(|file| file.named(file.name.file_name())).collect())
}

fn sysroot(finder: &Finder, libc: &Path, arch: Arch) -> Sysroot {
    let folder = libc.parent().unwrap_or(libc);
    let libraries = ["libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"].map(|name| folder.join(name));
    let root =
        folder.ancestors().find(|folder| folder.ends_with("lib") || folder.ends_with("lib64")).and_then(Path::parent);
    let is_own = arch.is_host() && root.is_none_or(|root| root == "/" || root == "/usr");
    let path = if is_own { None } else { root.map(Path::to_owned) };
    Sysroot { path, libraries: finder.host.tool(libc, &libraries) }
}

impl Cc {
    /// Adds what a program or shared library needs to be run.
    fn runnable(&self, cell: &Cell, mut product: Product, deps: &[&Product], graph: &mut Graph) -> Product {
        let mut detail = Runnable { watcher: None, sysroot: self.sysroot.clone(), cxx_runtime: None };
        if cell.kind == Kind::Program && !cell.variant.is_stepped && self.sysroot.is_some() {
            detail.watcher = Some(instruments::Instrument::of(cell).compile(&self.plain_cc, graph));
        }
        if product.compiled.has_cxx || deps.iter().any(|dep| dep.compiled.has_cxx) {
            detail.cxx_runtime = self.cxx_runtime.as_ref().map(|path| File::source(path).named(CXX_RUNTIME));
        }
        product.beside.extend(shared_libraries(deps));

        // What has been linked leaves nothing for its dependents to link.
        let Compiled { objects, commands, beyond_cpu, includes, .. } = product.compiled;
        let compiled = Compiled { objects, commands, beyond_cpu, includes, ..Compiled::default() }.linked_with(deps);
        Product { compiled, ..product }.with_detail(detail)
    }
}

impl Toolchain for Cc {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let mut compiled = self.compiler.compile(cell, materials, deps, graph);
        if cell.settings.flag(Key::Annotate)
            && let Some(tables) = Tables::required(&cell.settings)
        {
            for object in &mut compiled.objects {
                *object = tables.plan_annotation(object, graph);
            }
        }
        if cell.kind == Kind::Library {
            return Ok(self.compiler.archive(cell, compiled, graph));
        }

        let (mut command, mut inputs) = self.compiler.link(cell, &compiled, deps);
        if let Some(hooks) = cfamily::trace_hooks(cell, &self.plain_cc, instruments::HOOKS, graph) {
            command = command.arg(&*hooks.name);
            inputs.push(hooks);
        }
        if let Some(flag) = stack_flag(&cell.settings) {
            command.args.insert(0, flag.into());
        }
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
        // With link-time optimisation it runs the compiler, and a response file may ask for that.
        let may_compile =
            |arg: &Arg| matches!(arg, Arg::Text(flag) if flag.starts_with("-flto") || flag.starts_with('@'));
        command.has_plain_inputs = !command.args.iter().any(may_compile);
        // In a folder of its own, as an input may have a folder of the program's name.
        let output = format!("_linked/{name}");
        command = command.args([&page_flag(&cell.settings), "-o", &output]);

        let label = format!("link {name}{}", cell.variant.purpose);
        let linked = graph.produce(Action::new(label, inputs, &[&output], command.into()));
        Ok(self.runnable(cell, Product { compiled, ..Product::new(linked.named(&name)) }, deps, graph))
    }
}

impl Sdk for Cc {
    fn build_env(&self, cell: &Cell, graph: &mut Graph) -> BuildEnv {
        let mut env = BuildEnv::of(&self.compiler, cell);
        env.link_with(cfamily::trace_hooks(cell, &self.plain_cc, instruments::HOOKS, graph));
        if self.compiler.cxx.is_none() {
            // Or `make` would take this machine's own.
            env.cxx = Some(Command::new(&Tool::among_inputs(&self.cxx_name)));
        }
        env.ldflags.retain(|flag| suits(cell.variant, flag));
        env.ldflags.extend(link_flags(&cell.settings).into_iter().map(Arg::from));
        env
    }

    fn adopt(&self, cell: &Cell, product: Product, deps: &[&Product], graph: &mut Graph) -> Result<Product, Findings> {
        Ok(if cell.kind == Kind::Library { product } else { self.runnable(cell, product, deps, graph) })
    }
}
