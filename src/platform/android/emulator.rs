//! Android's files under qemu-user, on the layer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::app::{self, App, Installation};
use super::drivers::{self, Driver};
use super::{api_level, layer, observation};
use crate::binary::instructions::Traps;
use crate::engine::{Arg, Command, File, FilePath, Graph, Outcome, Tool};
use crate::host::{Finder, Java, Qemu, ndk};
use crate::model::{Abi, Arch, Cell, Code, Finding, Findings, Gap, Key, Limit, Named, Os, Run, Site, Variant};
use crate::platform::emulator::{Emulator, Observation, Profiling, Read, TIMEOUT_UNDER_QEMU};
use crate::platform::native::{self, ForPhones, instruments, preloaded::ProcessReport};
use crate::platform::toolchain::Context;
use crate::platform::{HeaderFolder, Product};

const LAYER: &str = "_layer";
const PROPERTIES: &str = "_layer/properties";
/// In `Product::prepared`, each driver has a folder below this one.
const DRIVERS: &str = "_drivers";

struct Layered {
    name: String,
    /// The cell that it was found for. Its twins differ in nothing that is installed.
    cell: Cell,
    qemu: Qemu,
    traps: Option<Traps>,
    compilers: ForPhones,
    /// Only if a driver needs it.
    java: Option<Java>,
    handheld: Tool,
    cxx_runtime: Option<File>,
    drivers: Vec<Driver>,
    includes: Vec<HeaderFolder>,
}

/// A twin has the same files, so nothing can be compiled into them.
pub fn has_twin(variant: Variant) -> bool {
    !variant.is_stepped && !variant.is_traced()
}

fn arch_of(cell: &Cell) -> Arch {
    cell.settings.arch().expect("the device has an arch")
}

pub fn find(context: &Context, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
    let (cell, arch) = (context.cell, arch_of(context.cell));
    let drivers = Driver::all(cell)?;
    let qemu = native::cpu::find_qemu(cell, finder);
    let compilers = ForPhones::find(cell, drivers.iter().any(Driver::has_cxx), finder);
    let java = if drivers.iter().any(Driver::is_java) { Some(Java::find(finder, arch)) } else { None };
    let (qemu, compilers, java) = (qemu?, compilers?, java.transpose()?);

    let cxx_runtime = ndk::cxx_runtime(Abi::default_for(arch)[0]).filter(|path| finder.host.files.is_file(path));
    let with_java = java.as_ref().map(|java| format!(" and OpenJDK {}", java.version)).unwrap_or_default();
    Ok(Arc::new(Layered {
        name: format!("{}, with a layer over glibc{with_java}", qemu.name),
        cell: cell.clone(),
        // A profiler takes the watcher's place, and gives the program qemu's own answers about the CPU.
        traps: if cell.variant.is_sampled() { None } else { native::cpu::traps(cell, Some(qemu.model)) },
        qemu,
        compilers,
        java,
        handheld: finder.handheld()?,
        cxx_runtime: cxx_runtime.map(|path| File::source(&FilePath::new(&path.to_string_lossy()))),
        drivers,
        includes: context.materials.includes.clone(),
    }))
}

/// What `getprop` would show, as far as the manifest tells.
fn properties(cell: &Cell) -> String {
    let (settings, level) = (&cell.settings, api_level(cell));
    let abis = |is_wanted: fn(Abi) -> bool| {
        let names: Vec<_> = settings.abis().iter().filter(|&&abi| is_wanted(abi)).map(|abi| abi.name()).collect();
        names.join(",")
    };
    let version = settings.os().filter(|os| os.api_level().is_some()).unwrap_or(Os::android(level)).version.to_string();
    let release = if level >= 28 { version.split('.').next().unwrap_or_default() } else { &version };
    let all = [
        ("ro.build.version.sdk", level.to_string()),
        ("ro.build.version.release", release.into()),
        ("ro.build.version.codename", "REL".into()),
        ("ro.build.version.preview_sdk", "0".into()),
        ("ro.build.type", "user".into()),
        ("ro.debuggable", "0".into()),
        ("ro.product.model", cell.device.value.clone()),
        ("ro.product.device", cell.device.value.clone()),
        ("ro.product.cpu.abi", Abi::default_for(arch_of(cell))[0].name().into()),
        ("ro.product.cpu.abilist", abis(|_| true)),
        ("ro.product.cpu.abilist32", abis(|abi| !abi.is_64_bit())),
        ("ro.product.cpu.abilist64", abis(Abi::is_64_bit)),
        ("ro.product.cpu.pagesize.max", settings.number(Key::PageSize).to_string()),
    ];
    all.map(|(name, value)| format!("{name}={value}\n")).concat()
}

impl Layered {
    fn installation(&self, product: &Product) -> Installation {
        Installation::of(&self.cell, product, self.traps.as_ref())
    }

    fn java(&self) -> &Java {
        self.java.as_ref().expect("it was found for the driver")
    }

    fn driver_number(&self, driver: &Driver) -> usize {
        self.drivers.iter().position(|own| own == driver).expect("each run's driver is known")
    }
}

impl Emulator for Layered {
    fn name(&self) -> &str {
        &self.name
    }

    fn default_timeout(&self) -> Duration {
        TIMEOUT_UNDER_QEMU
    }

    fn holds(&self, _cell: &Cell) -> Vec<Limit> {
        native::WATCHED_LIMITS.into()
    }

    fn gaps(&self, _cell: &Cell) -> Vec<Finding> {
        let message = "it ran on a layer over glibc, with no Scudo, ART or linker namespaces";
        let note = Finding::note(Code::NotEnforced, message).setting(Key::Os).fix("check it on a real device too");
        let mut gaps = vec![Finding { gap: Some(Gap::NeverHeld(Limit::Os)), ..note }];
        gaps.extend(native::qemu_gap(&self.qemu));
        gaps
    }

    fn prepare(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Vec<File> {
        let [contents, app] =
            self.installation(product).plan(product, self.cxx_runtime.as_ref(), &self.handheld, graph);
        let layer = layer::plan(cell, arch_of(cell), &self.compilers.plain_cc, graph);
        let mut files = Vec::from(layer.map(|file| file.named(&format!("{LAYER}/{}", file.name))));
        for (number, driver) in self.drivers.iter().enumerate() {
            let made = if driver.is_java() {
                driver.compile_java(self.java(), &app, graph)
            } else {
                let library = driver.compile_c(cell, &self.compilers.compiler, &self.includes, &app, graph);
                vec![library.named(&format!("driver-{number}.so"))]
            };
            files.extend(made.iter().map(|file| file.named(&format!("{DRIVERS}/{number}/{}", file.name))));
        }
        files.extend([contents, app]);
        files
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let driver = Driver::of(run);
        let own_folder = driver.as_ref().map(|driver| format!("{DRIVERS}/{}/", self.driver_number(driver)));
        let mut inputs = files.to_vec();
        inputs.push(File::embedded(PROPERTIES, properties(cell)));
        for file in &product.prepared {
            if !file.name.starts_with(DRIVERS) {
                inputs.push(file.clone());
            } else if let Some(name) = own_folder.as_ref().and_then(|folder| file.name.strip_prefix(folder)) {
                inputs.push(file.named(&format!("{}/{name}", drivers::FOLDER)));
            }
        }

        let in_driver = |name: &str| Arg::in_scratch(&format!("{}/{name}", drivers::FOLDER));
        let (mut system, mut preloaded) = (&self.compilers.sysroot, Some(instruments::LIBRARY));
        let what = match &driver {
            None => vec!["app".into()],
            Some(driver) if driver.is_java() => {
                // The JVM's own memory is not the libraries'.
                (system, preloaded) = (&self.java().system, None);
                let jvm = self.java().jvm.to_string_lossy();
                vec!["java".into(), jvm.into(), in_driver("classes"), driver.main_class().into()]
            }
            Some(driver) => vec!["driver".into(), in_driver(&format!("driver-{}.so", self.driver_number(driver)))],
        };
        let command = native::watched_command(&self.qemu, system, preloaded, LAYER, cell, run);
        let command = command.args([&format!("{LAYER}/{}", layer::HOST), app::FOLDER, PROPERTIES].map(Arg::in_scratch));
        (command.args(what).args(&run.args), inputs)
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        observation::of(outcome, cell, run)
    }

    fn sites(&self, outcome: &Outcome, product: &Product, read: Read) -> Vec<Site> {
        let Some(watched) = ProcessReport::of(outcome) else { return Vec::new() };
        let mut code = HashMap::new();
        for driver in
            product.prepared.iter().filter(|file| file.name.starts_with(DRIVERS) && file.name.extension() == "so")
        {
            code.extend(read(driver).map(|bytes| (driver.name.file_name().to_owned(), bytes)));
        }
        let mut keep = |path: &FilePath, bytes| {
            code.extend(path.strip_prefix("lib/").map(|name| (name.to_owned(), bytes)));
            Ok(())
        };
        // A file that cannot be read only leaves its functions without names.
        let installation = self.installation(product);
        let mut app = App::new(&installation, &mut keep);
        for file in product.files() {
            let _ = read(file).and_then(|bytes| app.add(&file.name, bytes));
        }
        native::ledger::sites(watched.rest, "", &|name, _| code.get(name).cloned())
    }

    fn profiling(&self, cell: &Cell, _product: &Product, _read: Read) -> Result<Profiling, Findings> {
        Ok(Profiling { arch: cell.settings.arch(), needs_ticks: true, ..Profiling::default() })
    }
}
