//! C and C++ to wasm and its JavaScript. The heap and the stack are link flags only, so devices share objects.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use super::data_count;
use super::lower::Babel;
use crate::binary::js;
use crate::engine::{Action, Arg, Command, Digest, File, Graph};
use crate::host::{Finder, emscripten_configuration};
use crate::model::units::{GIB, WASM_PAGE};
use crate::model::{
    Browser, Cell, Findings, Key, Kind, Limits, Settings, ToolchainSpec, Value, Version, regex, wasm_size,
};
use crate::platform::toolchain::cfamily::{self, Compiler};
use crate::platform::toolchain::{BuildEnv, Sdk, Toolchain};
use crate::platform::wasm::{Abi, Linked};
use crate::platform::{Materials, Product, is_module};

pub static SPEC: ToolchainSpec = ToolchainSpec {
    name: "emscripten",
    builds_for: |platform| platform.name == super::SPEC.name,
    extensions: cfamily::EXTENSIONS,
    nodes: &["sources", "includes", "defines", "flags", "link-flags", "deps", "preload"],
    may_be_c: true,
    plugin: None,
    tools: &["cc", "cxx", "ar", "node", "jsc", "chromium", "webkit"],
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
pub const DEBIAN_NODE_MODULES: &str = "/usr/share/nodejs";

const MAP: &str = "_linker.map";
/// emcc 3.1.6 drops the option `--Map` wherever it can see it, as in a file that starts a `-Wl,`.
const MAP_REQUEST: (&str, &str) = ("_map.rsp", "--Map=_linker.map");
/// Emscripten's script uses `globalThis` wherever it runs, and Babel rewrites only syntax.
const GLOBAL_THIS: (&str, &str) = (
    "_global-this.js",
    "if (typeof globalThis == 'undefined') (function (scope) { scope.globalThis = scope; })\
     (typeof self == 'object' ? self : typeof global == 'object' ? global : this);\n",
);
const PRELOADED: &str = "_preloaded";

pub struct Emcc {
    compiler: Compiler,
    version: Option<Version>,
    accepted: Accepted,
    /// Whether it would call a Babel that it does not have, as Debian's does for this cell's browser.
    cannot_transpile: bool,
    /// Whether its script uses `globalThis`, which this cell's browser may lack.
    needs_global_this: bool,
    babel: Option<Babel>,
}

/// What differs in the flags that one version of Emscripten takes. The default suits any that is known to be old.
#[derive(Default)]
pub struct Accepted {
    /// For each browser, the least `MIN_…_VERSION` with which it links.
    oldest: HashMap<String, u64>,
    /// Whether it has `STACK_SIZE`. Those that do refuse the older name under `-sSTRICT`.
    has_stack_size: bool,
}

impl Accepted {
    /// `feature_matrix` is the text of the installation's file of that name.
    fn read(feature_matrix: &str, version: Option<Version>) -> Self {
        let pattern = regex(r"(?m)^OLDEST_SUPPORTED_(\w+) = (\d+)");
        let floors = pattern.captures_iter(feature_matrix);
        let oldest = floors.filter_map(|found| Some((found[1].to_lowercase(), found[2].parse().ok()?))).collect();
        Self { oldest, has_stack_size: version >= Version::parse("3.1.27") }
    }

    /// Where that is later than the browser, the checks of the output decide whether it will do.
    fn min_version(&self, browser: Browser) -> u64 {
        // With assertions, the script compares it with the user agent.
        let stated = Browser { version: browser.stated_version(), ..browser };
        let [major, minor, patch, _] = stated.at_least_es6().0.map(u64::from);
        let own = if browser.is_safari() { major * 10_000 + minor * 100 + patch } else { major };
        // Emscripten has bulk memory from Safari 15, which got it only in 15.1.
        let own = if browser.is_safari() && own / 100 == 1500 { 140_100 } else { own };
        own.max(self.oldest.get(browser.name).copied().unwrap_or(0))
    }
}

pub fn find(cell: &Cell, finder: &mut Finder) -> Result<Emcc, Findings> {
    finder.turn_to(SPEC.name);
    let prefix = finder.emscripten_prefix();
    let cc = finder.emcc(&prefix);
    // The other parts come with whichever version is installed in its place.
    if finder.wanted_version().is_some() {
        cc.clone()?;
    }
    let cxx = finder.chosen("cxx", &format!("{prefix}em++"));
    let ar = finder.chosen("ar", &format!("{prefix}emar"));
    let is_program = cell.kind == Kind::Program && cell.platform.name == super::SPEC.name;
    let babel = if is_program { Babel::find(cell, finder) } else { Ok(None) };
    // All are looked for before the first error is returned, so that all that is missing is named at once.
    let (cc, cxx, ar, babel) = (cc?, cxx?, ar?, babel?);

    let installation = finder.host.emscripten(&cc);
    let version = finder.version(&cc)?;
    let command = |program: &Path| {
        let mut tool = finder.host.tool(program, &[]).relying_on(&installation);
        // For an installation whose parts cannot be found.
        tool.identity = Digest::of_value(&(tool.identity, &version));
        let mut command = Command::new(&tool).env("NODE_PATH", DEBIAN_NODE_MODULES);
        for (name, value) in emscripten_configuration() {
            command = command.env(name, value);
        }
        command
    };
    // `flags` reach both the compiler and the linker, and each warns of the other's. conda-forge has no
    // Binaryen of the version that its Emscripten expects.
    let driver = |program| command(program).args(["-Wno-unused-command-line-argument", "-Wno-version-check"]);
    let compiler = Compiler {
        c: driver(&cc),
        cxx: Some(driver(&cxx)),
        ar: command(&ar),
        has_gnu_assembler: false,
        inline_hooks: None,
    };
    let version = Version::parse(&version);
    let feature_matrix = installation.parts.iter().find(|part| part.ends_with("tools/feature_matrix.py"));
    let has_own_babel = feature_matrix
        .and_then(|path| path.ancestors().nth(2))
        .is_some_and(|root| finder.host.files.is_file(root.join("node_modules/.bin/babel")));
    let is_old = cell.settings.browser().is_some_and(|browser| !browser.has_syntax("operators.logical_or_assignment"));
    let needs_global_this = is_old && version >= Version::parse("3.1.51");
    let cannot_transpile = needs_global_this && !has_own_babel;
    let feature_matrix = feature_matrix.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    let accepted = Accepted::read(&feature_matrix, version);
    Ok(Emcc { compiler, version, accepted, cannot_transpile, needs_global_this, babel })
}

/// The link flags that hold a program to a device.
pub fn device_flags(settings: &Settings, limits: Limits, has_wasm: bool, accepted: &Accepted) -> Vec<String> {
    let pages = |size: u64| wasm_size(if has_wasm { size } else { size.min(2 * GIB - WASM_PAGE) });
    let mut flags = vec![
        format!("-sINITIAL_MEMORY={}", pages(limits.initial)),
        format!("-s{}={}", if accepted.has_stack_size { "STACK_SIZE" } else { "TOTAL_STACK" }, limits.wasm_stack()),
        format!("-sALLOW_MEMORY_GROWTH={}", u8::from(limits.growth)),
        // With the stack first in memory, an overflow traps rather than overwriting data. Emscripten's own check
        // would look for its cookie in the wrong place.
        "-Wl,--stack-first".into(),
        "-sSTACK_OVERFLOW_CHECK=0".into(),
    ];
    if limits.growth {
        flags.push(format!("-sMAXIMUM_MEMORY={}", pages(limits.cap)));
        flags.push(match settings.get(Key::HeapStep) {
            Some(Value::Percent(step)) => format!("-sMEMORY_GROWTH_GEOMETRIC_STEP={:.2}", f64::from(*step) / 100.0),
            _ => format!("-sMEMORY_GROWTH_LINEAR_STEP={}", pages(settings.number(Key::HeapStep))),
        });
    }
    if !has_wasm {
        flags.push("-sWASM=0".into());
    }
    if let Some(browser) = settings.browser() {
        flags.push(format!("-sMIN_{}_VERSION={}", browser.name.to_uppercase(), accepted.min_version(browser)));
    }
    flags
}

/// These come first, so that the user's flags can change them.
fn default_flags(cell: &Cell, is_standalone: bool) -> Vec<Arg> {
    let mut flags = vec!["-sENVIRONMENT=web,webview,worker,node,shell".into()];
    if cell.recipe.needs_main() {
        flags.push("-sIGNORE_MISSING_MAIN=0".into());
        if !is_standalone {
            flags.push("-sEXIT_RUNTIME=1".into());
        }
    }
    if cell.recipe.uses_threads() {
        // This is the size in 3.1.6. Later versions follow `stack`, but nothing measures or guards a thread's.
        flags.push("-sDEFAULT_PTHREAD_STACK_SIZE=2MB".into());
    }
    flags
}

impl Emcc {
    fn is_before(&self, version: &str) -> bool {
        self.version < Version::parse(version)
    }

    /// The last flags of a link.
    fn link_flags(&self, cell: &Cell) -> Vec<String> {
        let is_javascript = Abi::Emscripten.is_javascript(cell);
        let mut flags = Vec::new();
        if cell.variant.keeps_names {
            // Below -O2, the link inlines nothing.
            flags.extend(["-O1", "--profiling-funcs", "--closure=0"].map(String::from));
        }
        if is_javascript && self.is_before("3.1.55") {
            // These versions would write the memory's contents to a file of their own.
            flags.extend(["--memory-init-file", "0"].map(String::from));
        }
        if self.cannot_transpile {
            // That leaves the script's syntax to `lower`.
            flags.push("-sPOLYFILL=0".into());
        }
        flags.extend(device_flags(&cell.settings, cell.limits(), !is_javascript, &self.accepted));
        flags
    }

    /// The object that a twin is linked with: one that counts its allocations, or one that reports its calls.
    fn instrument(&self, cell: &Cell, graph: &mut Graph) -> Option<File> {
        let mut cc = self.compiler.c.clone();
        if cell.recipe.uses_threads() {
            cc = cc.arg("-pthread");
        }
        if !cell.variant.counts_allocations() {
            return cfamily::trace_hooks(cell, &cc, include_str!("hooks.c"), graph);
        }

        let mut compile = cfamily::for_any_link(&cc);
        if cell.variant.keeps_ledger {
            compile = compile.arg("-DKEEPS_LEDGER");
        }
        if !cell.toolchain.compiles() {
            compile = compile.arg("-DHAS_NO_MAP");
        }
        let compile = compile.args(["-fno-builtin", "-c", "tally.c", "-o", "_tally.o"]);
        let source = File::embedded("tally.c", include_str!("tally.c"));
        let label = format!("compile the counters{}", cell.variant.purpose);
        Some(graph.produce(Action::new(label, vec![source], &["_tally.o"], compile.into())))
    }

    fn lower(&self, cell: &Cell, files: &mut [File], graph: &mut Graph) {
        if let Some(babel) = &self.babel
            && cell.variant.has_shipped_bytes
        {
            for script in files.iter_mut().filter(|file| js::is_script(&file.name)) {
                *script = babel.lower(script, graph);
            }
        }
    }

    /// The endings of the files that a link writes.
    fn outputs(&self, cell: &Cell, link: &Command) -> Vec<&'static str> {
        let mut endings = vec!["js"];
        if !Abi::Emscripten.is_javascript(cell) && !turns_on(&link.args, "SINGLE_FILE") {
            endings.push("wasm");
            if turns_on(&link.args, "-gsource-map") {
                endings.push("wasm.map");
            }
            if link.args.iter().any(|flag| flag.to_string() == "-gseparate-dwarf") {
                endings.push("wasm.debug.wasm");
            }
            if turns_on(&link.args, "--emit-symbol-map") {
                endings.push("js.symbols");
            }
        }
        if turns_on(&link.args, "--preload-file") {
            endings.push("data");
        }
        if (turns_on(&link.args, "-pthread") || turns_on(&link.args, "USE_PTHREADS")) && self.is_before("3.1.68") {
            endings.push("worker.js");
        }
        endings
    }
}

/// Whether the last flag that names this option, or this `-s` setting, turns it on.
fn turns_on(flags: &[Arg], option: &str) -> bool {
    let mut is_on = false;
    for flag in flags.iter().map(ToString::to_string) {
        let (name, value) = flag.split_once('=').unwrap_or((&flag, "1"));
        if name.strip_prefix("-s").unwrap_or(name) == option {
            is_on = value != "0";
        }
    }
    is_on
}

impl Toolchain for Emcc {
    fn plan(
        &self,
        cell: &Cell,
        materials: &Materials,
        deps: &[&Product],
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let compiled = self.compiler.compile(cell, materials, deps, graph);
        if cell.kind == Kind::Library {
            return Ok(self.compiler.archive(cell, compiled, graph));
        }

        let (mut command, mut inputs) = self.compiler.link(cell, &compiled, deps);
        command.args.splice(..0, default_flags(cell, turns_on(&command.args, "STANDALONE_WASM")));
        if !materials.preloaded.is_empty() {
            command = command.args(["--preload-file".into(), format!("{PRELOADED}@/")]);
            inputs.extend(materials.preloaded.iter().map(|file| file.named(&format!("{PRELOADED}/{}", file.name))));
        }
        inputs.push(File::embedded(MAP_REQUEST.0, MAP_REQUEST.1));
        if self.needs_global_this {
            command = command.args(["--extern-pre-js", GLOBAL_THIS.0]);
            inputs.push(File::embedded(GLOBAL_THIS.0, GLOBAL_THIS.1));
        }
        let names: Vec<_> =
            self.outputs(cell, &command).iter().map(|ending| format!("{}.{ending}", cell.target.value)).collect();
        let instrument = self.instrument(cell, graph);
        let command = command
            .args(instrument.iter().map(|object| &*object.name))
            .args(self.link_flags(cell))
            .arg(format!("-Wl,--stack-first,@{}", MAP_REQUEST.0))
            .args(["-o", &names[0]]);
        inputs.extend(instrument);

        let mut named_module = None;
        if (cell.variant.is_sampled() || cell.counts_instructions())
            && let Some(module) = names.iter().find(|name| name.ends_with(".wasm"))
        {
            let label = format!("link {} with names", names[0]);
            let command = command.clone().arg("--profiling-funcs");
            named_module = Some(graph.produce(Action::new(label, inputs.clone(), &[module], command.into())));
        }
        let outputs: Vec<_> = names.iter().map(String::as_str).chain([MAP]).collect();
        let link = Action::new(format!("link {}{}", names[0], cell.variant.purpose), inputs, &outputs, command.into());
        let link = graph.add(Action { estimate: Duration::from_secs(2), ..link });

        let mut files = graph.outputs(link);
        let lacks_bulk_memory =
            cell.settings.wasm_features().is_some_and(|features| !features.contains(&"bulk-memory"));
        if lacks_bulk_memory && !self.is_before("4") && cell.variant.has_shipped_bytes {
            for module in files.iter_mut().filter(|file| is_module(file)) {
                *module = data_count::remove(module, graph);
            }
        }

        self.lower(cell, &mut files, graph);

        let map = files.pop().expect("it is the last output");
        let main = files.remove(0);
        let product = Product { beside: files, compiled: compiled.linked_with(deps), ..Product::new(main) };
        Ok(product.with_detail(Linked { map, named_module }))
    }
}

impl Sdk for Emcc {
    fn build_env(&self, cell: &Cell, graph: &mut Graph) -> BuildEnv {
        let mut env = BuildEnv::of(&self.compiler, cell);
        env.ldflags.splice(..0, default_flags(cell, false));
        env.link_with(self.instrument(cell, graph));
        env.ldflags.extend(self.link_flags(cell).into_iter().map(Arg::from));
        env
    }

    /// What another build system links is its own affair, unless no flags could make that suit the browser.
    fn adopt(&self, cell: &Cell, product: Product, _deps: &[&Product], graph: &mut Graph) -> Result<Product, Findings> {
        let mut files: Vec<_> = product.files().cloned().collect();
        let lacks_es6 = cell.settings.browser().is_some_and(|browser| browser.at_least_es6() != browser.version);
        if lacks_es6 || self.cannot_transpile {
            self.lower(cell, &mut files, graph);
        }
        Ok(product.with_files(files))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_browser_is_asked_for_that_is_older_than_the_installation_supports() {
        let matrix = "OLDEST_SUPPORTED_CHROME = 85  # August 2020\nOLDEST_SUPPORTED_SAFARI = 150000\n";
        let (new, old) =
            (Accepted::read(matrix, Version::parse("4.0.20")), Accepted::read("", Version::parse("3.1.6")));
        let asked = |accepted: &Accepted, name, version| accepted.min_version(Browser::parse(name, version).unwrap());
        assert_eq!([asked(&new, "safari", "12.5"), asked(&old, "safari", "12.5")], [150_000, 120_500]);
        assert_eq!([asked(&new, "chrome", "42"), asked(&new, "chrome", "106")], [85, 106]);
        assert_eq!(asked(&new, "safari", "16.7"), 160_600);
        assert_eq!(asked(&old, "safari", "15"), 140_100);
        assert!(new.has_stack_size && !old.has_stack_size);
    }

    #[test]
    fn the_last_flag_for_a_setting_decides() {
        let is_on = |flags: &[&str]| turns_on(&Vec::from_iter(flags.iter().copied().map(Arg::from)), "SINGLE_FILE");
        assert!(is_on(&["-sSINGLE_FILE"]) && is_on(&["-s", "SINGLE_FILE=1"]));
        assert!(!is_on(&["-sSINGLE_FILE=1", "-sSINGLE_FILE=0"]));
        assert!(!is_on(&["-sSINGLE_FILE_BINARY_ENCODE=1"]));
    }
}
