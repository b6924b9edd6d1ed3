//! C and C++ to wasm and its JavaScript. The heap and the stack are link flags only, so devices share objects.

use std::time::Duration;

use super::Toolchain;
use super::cfamily::Compiler;
use crate::engine::{Action, Command, Digest, FilePath, Graph};
use crate::host::{Finder, emscripten_configuration};
use crate::model::units::{GIB, WASM_PAGE};
use crate::model::{
    Cell, Failures, Finding, Key, Kind, Materials, Platform, Product, Settings, ToolchainSpec, Value, Version,
};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "emscripten",
    platform: Platform::Emscripten,
    kinds: &[Kind::Program, Kind::Library],
    extensions: &["c", "cc", "cpp", "cxx", "c++", "C"],
    unused_nodes: &["references"],
    tools: &["cc", "cxx", "ar", "node"],
    managed_flags: &[
        (r" -s ?(INITIAL_MEMORY|TOTAL_MEMORY|INITIAL_HEAP)\b|--initial-(memory|heap)\b", Key::HeapInitial),
        (r" -s ?(MAXIMUM_MEMORY|WASM_MEM_MAX|BINARYEN_MEM_MAX)\b|--max-memory\b", Key::HeapMax),
        (r" -s ?(NO_)?ALLOW_MEMORY_GROWTH\b", Key::HeapGrowth),
        (r" -s ?MEMORY_GROWTH_(GEOMETRIC_|LINEAR_)?STEP\b", Key::HeapStep),
        (r" -s ?(TOTAL_STACK|STACK_SIZE|STACK_OVERFLOW_CHECK)\b|stack-size=", Key::Stack),
        (r" -s ?((NO_)?WASM|MIN_(SAFARI|CHROME|FIREFOX)_VERSION)\b", Key::Browser),
    ],
};

/// Debian's emcc cannot find its own JavaScript modules under another distributor's node.
const DEBIAN_NODE_MODULES: &str = "/usr/share/nodejs";
/// The most that a 32-bit module can declare with its size still fitting 32 bits.
const LARGEST_MEMORY: u64 = 4 * GIB - WASM_PAGE;

struct Emscripten {
    compiler: Compiler,
    version: Option<Version>,
}

pub fn find(_cell: &Cell, _sources: &[&FilePath], finder: &mut Finder) -> Option<Box<dyn Toolchain>> {
    let chosen = finder.choice("cc").and_then(|cc| cc.value.strip_suffix("emcc")).unwrap_or_default().to_owned();
    let cc = finder.chosen("cc", "emcc");
    let (cxx, ar) = (finder.chosen("cxx", &format!("{chosen}em++")), finder.chosen("ar", &format!("{chosen}emar")));
    let (cc, cxx, ar) = (cc?, cxx?, ar?);
    let installation = finder.host.emscripten(&cc);
    let version = finder.version(&cc)?;
    let command = |program: &std::path::Path| {
        let mut tool = finder.host.tool(program, &[]).relying_on(&installation);
        // For an installation whose parts cannot be found.
        tool.identity = Digest::of_value(&(tool.identity, &version));
        let command = Command::new(&tool).env("NODE_PATH", DEBIAN_NODE_MODULES);
        emscripten_configuration().fold(command, |command, (name, value)| command.env(name, value))
    };
    // `flags` reach both the compiler and the linker, and each warns of the other's.
    let driver = |program| command(program).arg("-Wno-unused-command-line-argument");
    let compiler = Compiler { c: driver(&cc), cxx: Some(driver(&cxx)), ar: command(&ar), has_gnu_assembler: false };
    Some(Box::new(Emscripten { compiler, version: Version::parse(&version) }))
}

impl Emscripten {
    fn is_before(&self, version: &str) -> bool {
        self.version < Version::parse(version)
    }

    fn device_flags(&self, settings: &Settings) -> Vec<String> {
        let has_wasm = settings.wasm_features().is_some();
        let largest = if has_wasm { LARGEST_MEMORY } else { 2 * GIB - WASM_PAGE };
        // Rounded down, so that the limit is never exceeded.
        let pages = |key| settings.number(key).clamp(WASM_PAGE, largest) / WASM_PAGE * WASM_PAGE;
        let mut flags = vec![
            format!("-sINITIAL_MEMORY={}", pages(Key::HeapInitial)),
            format!("-sTOTAL_STACK={}", settings.number(Key::Stack).max(16) / 16 * 16),
            format!("-sALLOW_MEMORY_GROWTH={}", u8::from(settings.flag(Key::HeapGrowth))),
        ];
        if settings.flag(Key::HeapGrowth) {
            flags.push(format!("-sMAXIMUM_MEMORY={}", pages(Key::HeapMax)));
            flags.push(match settings.get(Key::HeapStep) {
                Some(Value::Percent(step)) => format!("-sMEMORY_GROWTH_GEOMETRIC_STEP={:.2}", f64::from(*step) / 100.0),
                _ => format!("-sMEMORY_GROWTH_LINEAR_STEP={}", pages(Key::HeapStep)),
            });
        }
        if has_wasm {
            // With the stack first in memory, an overflow traps rather than overwriting data. Emscripten's own check
            // would look for its cookie in the wrong place.
            flags.extend(["-Wl,--stack-first", "-sSTACK_OVERFLOW_CHECK=0"].map(String::from));
        } else {
            flags.push("-sWASM=0".into());
            flags.extend(
                self.is_before("3.1.55").then(|| ["--memory-init-file", "0"].map(String::from)).into_iter().flatten(),
            );
        }
        if let Some(browser) = settings.browser() {
            let [major, minor, patch, _] = browser.at_least_es6().0.map(u64::from);
            let version = if browser.name == "safari" { major * 10_000 + minor * 100 + patch } else { major };
            flags.push(format!("-sMIN_{}_VERSION={version}", browser.name.to_uppercase()));
        }
        flags
    }

    /// The endings of the files that a link writes.
    fn outputs(&self, cell: &Cell, link: &Command) -> Vec<&'static str> {
        let has = |names: &[&str]| names.iter().any(|name| turns_on(link, name));
        let has_wasm = cell.settings.wasm_features().is_some() && !has(&["SINGLE_FILE"]);
        let outputs = [
            ("js", true),
            ("wasm", has_wasm),
            ("wasm.map", has_wasm && has(&["-gsource-map"])),
            ("data", has(&["--preload-file"])),
            ("worker.js", has(&["-pthread", "USE_PTHREADS"]) && self.is_before("3.1.68")),
        ];
        outputs.into_iter().filter(|(_, is_written)| *is_written).map(|(ending, _)| ending).collect()
    }
}

fn turns_on(command: &Command, option: &str) -> bool {
    let flags = command.args.iter().map(ToString::to_string);
    flags.into_iter().any(|flag| flag.trim_start_matches("-s").starts_with(option) && !flag.ends_with("=0"))
}

impl Toolchain for Emscripten {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Box<Finding>> {
        let product = self.compiler.compile(cell, materials, deps, graph);
        if cell.kind == Kind::Library {
            return Ok(self.compiler.archive(cell, product, graph));
        }
        let (mut command, inputs) = self.compiler.link(cell, &product, deps);
        // First, so that the user's flags can change them.
        let defaults = ["-sENVIRONMENT=web,webview,worker,node,shell", "-sIGNORE_MISSING_MAIN=0"].into_iter();
        let exits = (!turns_on(&command, "STANDALONE_WASM")).then_some("-sEXIT_RUNTIME=1");
        command.args.splice(..0, defaults.chain(exits).map(Into::into));
        let names: Vec<_> =
            self.outputs(cell, &command).iter().map(|ending| format!("{}.{ending}", cell.target.value)).collect();
        let command = command.args(self.device_flags(&cell.settings)).args(["-o", &names[0]]);
        let outputs: Vec<_> = names.iter().map(String::as_str).collect();
        let link = Action::new(format!("link {}", names[0]), inputs, &outputs, command.into());
        let link = graph.add(Action { estimate: Duration::from_secs(2), ..link });
        Ok(Product { files: graph.outputs(link), ..product })
    }

    fn explain(&self, output: &str, cell: &Cell) -> Option<Finding> {
        Failures::recognise(include_str!("../../toolchains/emscripten/build-failures.kdl"), output, cell)
    }
}
