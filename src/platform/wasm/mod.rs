//! What the platforms that run wasm share: the engines, their watcher, and the inspection of a module.

mod embedded;
mod emulator;
mod launch;
mod watched;

use anyhow::ensure;

pub use embedded::{interpret, start_module};
pub use emulator::WasmEmulator;

use super::{Detail, Inspection, Product, inspection, is_module};
use crate::binary::js::{self, Scripts};
use crate::binary::wasm::{Layout, Module, Users};
use crate::engine::{Action, Builtin, Digest, File, FilePath, Graph};
use crate::model::{Cell, Code, Finding, Key, Kind, Limit, Variant, WasmEngine};

pub const RUN_FAILURES: &str = include_str!("run-failures.kdl");

/// What a module expects of whoever runs it.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Abi {
    /// Emscripten's script, which loads it.
    Emscripten,
    Wasi,
    /// Nothing, or the imports that a driver gives it.
    Bare,
}

/// What a link that handheld ran leaves beside a module.
pub struct Linked {
    /// The linker's map, from which the watcher learns where the program keeps its break and its `errno`.
    pub map: File,
    /// For a profile of a module that keeps no names: nearly the same one, with them.
    pub named_module: Option<File>,
}

impl Detail for Linked {
    fn unpublished(&self) -> Vec<&File> {
        self.named_module.iter().chain([&self.map]).collect()
    }
}

impl Abi {
    /// What runs a cell: the setting, unless that is only a default, or the engine cannot run it.
    pub fn engine(self, cell: &Cell) -> WasmEngine {
        let settings = &cell.settings;
        let recipe = &cell.recipe;
        let wanted = settings.wasm_engine();
        let is_chosen = !settings.is_default(Key::Emulator) || settings.lacks(Key::Jit);
        let needs_script = self == Self::Emscripten || recipe.has_driver();
        // Someone else's link may have left out what jsc needs.
        let may_need_node = recipe.uses_threads() || recipe.has_driver() || !cell.toolchain.compiles();

        // Only node has WASI.
        let is_in_page = self != Self::Wasi && (wanted.is_browser() || recipe.needs_page());
        // The profiler and the ledger read V8's call stacks.
        if cell.variant.profile.is_some() {
            return if is_in_page { WasmEngine::Chromium } else { WasmEngine::Node };
        }
        if is_in_page {
            return if cell.variant.keeps_ledger { WasmEngine::Chromium } else { settings.page_engine() };
        }
        if cell.variant.keeps_ledger {
            return WasmEngine::Node;
        }
        if is_chosen && wanted == WasmEngine::Node {
            return WasmEngine::Node;
        }
        if is_chosen && wanted == WasmEngine::Jsc && self != Self::Wasi {
            return WasmEngine::Jsc;
        }

        if !needs_script {
            WasmEngine::Embedded
        } else if wanted == WasmEngine::Jsc && !may_need_node {
            WasmEngine::Jsc
        } else {
            WasmEngine::Node
        }
    }

    /// Whether a browser takes over from the bare engine, once a run has shown that the program needs a page.
    pub fn may_hand_over(self, cell: &Cell) -> bool {
        let is_bare = matches!(self.engine(cell), WasmEngine::Node | WasmEngine::Jsc);
        is_bare && self != Self::Wasi && cell.settings.is_default(Key::Emulator)
    }

    /// Whether Emscripten writes JavaScript. That has the same heap, but its functions do not keep their frames.
    pub fn is_javascript(self, cell: &Cell) -> bool {
        let needs_frames = cell.variant.keeps_ledger || cell.variant.is_traced();
        self == Self::Emscripten && cell.maker().settings.wasm_features().is_none() && !needs_frames
    }

    pub fn inspections(self, cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
        let mut module = Module::on(&cell.settings, Some(self.engine(cell)));
        let mut files: Vec<_> = product.files().filter(|file| is_module(file)).cloned().collect();
        if self == Self::Emscripten && cell.kind == Kind::Program && !is_module(&product.main) {
            module.expects_module = !self.is_javascript(cell);
            module.script = Some(product.main.name.clone());
            files.push(product.main.clone());
        }
        let mut inspection = Inspection::new("the module", module);
        if !files.is_empty() {
            inspection = inspection.holding(Limit::WasmFeatures);
        }
        files.extend_from_slice(&product.compiled.linked_objects);
        let mut inspections = vec![(inspection, files)];
        if self == Self::Emscripten
            && let Some(browser) = cell.settings.browser()
        {
            let scripts = product.files().filter(|file| js::is_script(&file.name)).cloned().collect();
            inspections.push((Inspection::new("the script", Scripts { browser }), scripts));
        }
        inspections
    }

    /// Plans the reading of a module's layout. The linker's map says more, where there is one.
    pub fn read_back(self, cell: &Cell, product: &Product, graph: &mut Graph) -> Option<File> {
        if cell.kind != Kind::Program || product.detail::<Linked>().is_some() {
            return None;
        }
        let module = match product.files().find(|file| is_module(file)) {
            Some(module) => module,
            // Emscripten's script may hold its module, or need none.
            None if self == Self::Emscripten => return None,
            None => &product.main,
        };
        Some(inspection::read_back(LayoutReader, &product.main, vec![module.clone()], graph))
    }

    pub fn limits(self, cell: &Cell) -> Vec<Limit> {
        let mut limits = vec![Limit::Heap, Limit::Stack];
        if !self.is_javascript(cell) {
            limits.push(Limit::WasmFeatures);
        }
        if self == Self::Emscripten && cell.settings.browser().is_some() {
            limits.push(Limit::Javascript);
        }
        // Only a page can draw.
        if self.engine(cell).is_browser() {
            limits.push(Limit::GraphicsMemory);
        }
        limits
    }
}

/// A release build keeps no names, so a twin that does shows who uses a feature.
pub fn name_culprits(
    findings: &[Finding],
    cell: &Cell,
    shipped: &Product,
    twin: &mut dyn FnMut(Variant) -> Option<Product>,
) -> Option<Action> {
    if !findings.iter().any(|finding| finding.code == Code::WasmFeature && finding.symbol.is_none()) {
        return None;
    }
    let named = twin(Variant::NAMED)?;
    let modules = shipped.files().chain(named.files()).filter(|file| is_module(file)).cloned().collect();
    let inspection = Inspection::new("the users of features", Users(Module::on(&cell.settings, None)));
    Some(inspection.action(format!("find who uses the wasm features of {}", cell.name()), modules))
}

/// Whether handheld has a say in how the program's C is compiled and linked, which a ledger and a trace need.
pub fn can_instrument(cell: &Cell) -> bool {
    cell.toolchain.may_be_c && !cell.recipe.is_prebuilt()
}

/// Gives a `Layout` as JSON.
struct LayoutReader;

impl Builtin for LayoutReader {
    fn identity(&self) -> Digest {
        Digest::of_value(&std::any::type_name::<Self>())
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> anyhow::Result<Vec<u8>> {
        let (name, bytes) = &inputs[0];
        ensure!(
            name.extension() == "wasm" && bytes.starts_with(b"\0asm"),
            "there is no module; name a .wasm file in `output`"
        );
        Ok(serde_json::to_vec(&Layout::read(bytes)?)?)
    }
}
