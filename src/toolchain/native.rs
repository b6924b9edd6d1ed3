//! C, C++ and assembly for Linux on armv7, arm64 and x86_64, with gcc or clang.

use std::path::{Path, PathBuf};

use super::Toolchain;
use super::cfamily::{self, Compiler};
use super::watcher::Watcher;
use crate::engine::{Action, Command, Depfile, File, FilePath, Graph};
use crate::host::{Finder, Remedy};
use crate::model::{
    Arch, Cell, Code, Failures, Finding, Key, Kind, Materials, Named, Platform, Product, Sysroot, ToolchainSpec,
    Variant, links_statically,
};
use crate::unwind::Tables;

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "native",
    platform: Platform::Native,
    kinds: &[Kind::Program, Kind::Library, Kind::Shared],
    extensions: &["c", "cc", "cpp", "cxx", "c++", "C", "S", "s", "sx"],
    unused_nodes: &["references", "preload", "driver", "until frames"],
    tools: &["cc", "cxx", "ar"],
    managed_flags: &[
        (r"[ ,]-m(cpu|arch|fpu)=", Key::Cpu),
        (r" (--target=|-target |-m32\b)", Key::Arch),
        (r"(max|common)-page-size=", Key::PageSize),
        (r"stack-size=", Key::Stack),
    ],
};

const CXX_RUNTIME: &str = "libstdc++.so.6";

struct Native {
    compiler: Compiler,
    sysroot: Sysroot,
    /// The cross compiler's, if any source is C++.
    cxx_runtime: Option<FilePath>,
}

pub fn find(cell: &Cell, sources: &[&FilePath], finder: &mut Finder) -> Option<Box<dyn Toolchain>> {
    let arch = cell.settings.arch()?;
    let cc_name = finder.choice("cc").map_or("gcc", |choice| &choice.value).to_owned();
    let cxx_name = finder.choice("cxx").map_or_else(|| cxx_beside(&cc_name), |choice| choice.value.clone());
    let cxx_role = if finder.choice("cxx").is_some() { "cxx" } else { "cc" };
    let ar_name = finder.choice("ar").map_or("ar", |choice| &choice.value).to_owned();

    let cc = Driver::find(finder, "cc", &cc_name, arch);
    let cxx =
        sources.iter().any(|source| cfamily::is_cxx(source)).then(|| Driver::find(finder, cxx_role, &cxx_name, arch));
    let ar = finder.for_role("ar", &cross_name(finder, &ar_name, arch));
    let cc = cc?;
    let libc = cc.library(finder, "libc.so.6", "crti.o", "gcc");
    let (cxx, cxx_runtime) = match cxx {
        Some(cxx) => {
            (cxx.as_ref()?.library(finder, CXX_RUNTIME, "libstdc++.so", "g++").map(|runtime| (cxx, Some(runtime))))?
        }
        None => (None, None),
    };
    let cxx_runtime = cxx_runtime.filter(|_| !arch.is_host()).map(|path| FilePath::new(&path.to_string_lossy()));
    finder.version(&cc.program)?;
    let compiler = Compiler {
        c: cc.command(finder, cell, "cc1"),
        cxx: cxx.map(|cxx| cxx.command(finder, cell, "cc1plus")),
        ar: Command::new(&finder.host.tool(&ar?, &[])),
        has_gnu_assembler: !cc.is_clang,
    };
    Some(Box::new(Native { compiler, sysroot: sysroot(finder, &libc?, arch), cxx_runtime }))
}

/// The start of a command line for gcc, for a toolchain that needs a little C.
pub(super) fn c_compiler(cell: &Cell, finder: &mut Finder) -> Option<Command> {
    let cc = Driver::find(finder, "cc", "gcc", cell.settings.arch()?)?;
    cc.library(finder, "libc.so.6", "crti.o", "gcc")?;
    Some(cc.command(finder, cell, "cc1"))
}

fn cxx_beside(cc: &str) -> String {
    let (folder, name) = cc.split_at(cc.rfind('/').map_or(0, |slash| slash + 1));
    let renames = [("clang", "clang++"), ("gcc", "g++"), ("cc", "c++")];
    let renamed = renames.iter().find(|(c, _)| name.contains(c)).map(|(c, cxx)| name.replacen(c, cxx, 1));
    renamed.map_or("g++".into(), |name| format!("{folder}{name}"))
}

/// GNU's tools serve one architecture each, so `gcc-12` stands for `aarch64-linux-gnu-gcc-12` and its like.
fn cross_name(finder: &Finder, name: &str, arch: Arch) -> String {
    let is_gnu = ["gcc", "g++", "ar"].contains(&name.split('-').next().unwrap_or_default());
    let is_own = arch.is_host() && finder.host.which(name).is_some();
    if is_gnu && !is_own { format!("{}-{name}", arch.triple()) } else { name.into() }
}

fn sysroot(finder: &Finder, libc: &Path, arch: Arch) -> Sysroot {
    let folder = libc.parent().unwrap_or(libc);
    let libraries = ["libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"].map(|name| folder.join(name));
    let root =
        folder.ancestors().find(|folder| folder.ends_with("lib") || folder.ends_with("lib64")).and_then(Path::parent);
    let is_own = arch.is_host() && root.is_none_or(|root| root == "/" || root == "/usr");
    Sysroot { path: root.filter(|_| !is_own).map(Path::to_owned), libraries: finder.host.tool(libc, &libraries) }
}

struct Driver {
    program: PathBuf,
    arch: Arch,
    is_clang: bool,
}

impl Driver {
    fn find(finder: &mut Finder, role: &str, name: &str, arch: Arch) -> Option<Self> {
        let program = finder.for_role(role, &cross_name(finder, name, arch))?;
        let is_clang = finder.host.ask(&program, &["--version"]).is_some_and(|answer| answer.contains("clang"));
        let driver = Self { program, arch, is_clang };
        let machine = driver.ask(finder, "-dumpmachine");
        if machine.as_ref().is_some_and(|machine| machine.starts_with(arch.machine())) {
            return Some(driver);
        }
        let message = match machine {
            Some(machine) => format!("`{name}` builds for {machine}, not for {}", arch.name()),
            None => format!("`{name}` does not answer `-dumpmachine` as gcc and clang do"),
        };
        let place = finder.choice(role).map(|choice| choice.place.clone());
        let finding = Finding::error(Code::ToolMissing, message).at(place.as_ref());
        finder.lack(name, finding.fix(r#"choose "gcc" or "clang", which serve every architecture"#), Vec::new());
        None
    }

    fn target(&self) -> Option<String> {
        self.is_clang.then(|| format!("--target={}", self.arch.triple()))
    }

    fn ask(&self, finder: &Finder, question: &str) -> Option<String> {
        let target = self.target();
        finder.host.ask(&self.program, &target.as_deref().into_iter().chain([question]).collect::<Vec<_>>())
    }

    /// A compiler can be installed without the files that `witness` stands for. clang takes them from gcc's packages.
    fn library(&self, finder: &mut Finder, name: &str, witness: &str, package_of: &str) -> Option<PathBuf> {
        let find =
            |name: &str| self.ask(finder, &format!("-print-file-name={name}")).filter(|path| path.starts_with('/'));
        let library = find(witness).and(find(name)).and_then(|path| Path::new(&path).canonicalize().ok());
        if library.is_none() {
            let name = format!("{name} for {}", self.arch.name());
            let finding = Finding::error(Code::ToolMissing, format!("{} cannot find {name}", self.program.display()));
            finder.lack(&name, finding, Remedy::for_program(&format!("{}-{package_of}", self.arch.triple())));
        }
        library
    }

    fn command(&self, finder: &Finder, cell: &Cell, compiler_proper: &str) -> Command {
        let part = |name: &&str| finder.host.which(&self.ask(finder, &format!("-print-prog-name={name}"))?);
        let parts: Vec<_> = [compiler_proper, "as", "ld", "collect2", "lto1"].iter().filter_map(part).collect();
        let settings = &cell.settings;
        let mut flags: Vec<String> = self.target().into_iter().collect();
        flags.extend(self.is_clang.then(|| "-Wno-unused-command-line-argument".into()));
        let cpu = settings.cpu().expect("a cell's CPU suits its architecture");
        flags.extend(cpu.compiler_flags(!settings.lacks(Key::Neon), !settings.lacks(Key::D32)));
        // Any library may end up in a shared one.
        flags.extend((cell.kind != Kind::Program).then(|| "-fPIC".into()));
        if let Some(tables) = Tables::required(settings) {
            flags.push("-fasynchronous-unwind-tables".into());
            // On armv7, compilers write CFI only as debug information.
            flags.extend(tables.need_debug_frame(self.arch).then(|| "-g1".into()));
        }
        Command::new(&finder.host.tool(&self.program, &parts)).args(flags)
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
        let (mut command, inputs) = self.compiler.link(cell, &product, deps);
        if cell.settings.flag(Key::AotOnly) {
            // As phones' linkers do, or one assembly file without a `.note.GNU-stack` makes the stack executable.
            command.args.insert(0, "-Wl,-z,noexecstack".into());
        }
        if !cell.variant.has_shipped_bytes() {
            // The watcher has to be loaded into a twin, and its ledger needs the symbols.
            let strips =
                |flag: &str| cell.variant == Variant::Leaks && ["-s", "-Wl,-s", "-Wl,--strip-all"].contains(&flag);
            command.args.retain(|flag| !links_statically(&flag.to_string()) && !strips(&flag.to_string()));
        }
        let mut name = cell.target.value.clone();
        if cell.kind == Kind::Shared {
            name = format!("lib{name}.so");
            command = command.args(["-shared".into(), format!("-Wl,-soname,{name}")]);
        }
        let shared: Vec<_> =
            deps.iter().map(|dep| dep.files[0].clone()).filter(|file| file.name.extension() == "so").collect();
        if !shared.is_empty() {
            command = command.arg("-Wl,-rpath,$ORIGIN");
        }
        // Phones' own toolchains link the maths library without being asked.
        command = command.args(["-Wl,--as-needed", "-lm", "-Wl,--dependency-file=_link.d"]);
        command.depfiles.push(Depfile { name: FilePath::new("_link.d"), is_exact: false });
        // In a folder of its own, as an input may have a folder of the program's name.
        let output = format!("_linked/{name}");
        let page_size = cell.settings.number(Key::PageSize);
        command = command.args([&format!("-Wl,-z,max-page-size={page_size}"), "-o", &output]);
        let linked = graph.produce(Action::new(
            format!("link {name}{}", cell.variant.purpose()),
            inputs,
            &[&output],
            command.into(),
        ));
        let watcher = if cell.variant == Variant::Leaks { Watcher::WithLedger } else { Watcher::Native };
        let has_cxx = product.has_cxx || deps.iter().any(|dep| dep.has_cxx);
        let cxx_runtime = self.cxx_runtime.iter().filter(|_| has_cxx).map(|path| File::source(path).named(CXX_RUNTIME));
        Ok(Product {
            linked_objects: [&product].iter().chain(deps).flat_map(|each| each.objects.clone()).collect(),
            system_libraries: cxx_runtime.collect(),
            files: [linked.named(&name)].into_iter().chain(shared).collect(),
            for_watcher: (cell.kind == Kind::Program && cell.variant != Variant::Stepped)
                .then(|| watcher.plan(&self.compiler.c, graph)),
            sysroot: Some(self.sysroot.clone()),
            includes: product.includes,
            objects: product.objects,
            compile_commands: product.compile_commands,
            ..Product::default()
        })
    }

    fn explain(&self, output: &str, cell: &Cell) -> Option<Finding> {
        Failures::recognise(include_str!("../../toolchains/native/build-failures.kdl"), output, cell)
    }
}
