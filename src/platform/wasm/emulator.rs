//! Wasm on a JavaScript engine or on handheld's own interpreter, inside a watcher that sees refused allocations.

use std::sync::Arc;
use std::time::Duration;

use super::launch::Launcher;
use super::watched::ModuleReport;
use super::{Abi, Linked};
use crate::binary::wasm::{Names, counting};
use crate::engine::{Action, Builtin, Command, Digest, File, FilePath, Graph, Outcome, Work};
use crate::host::Finder;
use crate::model::{Cell, Code, Finding, Findings, Gap, Instructions, Key, Limit, Named, Run, Site};
use crate::platform::emulator::{Emulator, Observation, Profiling, Read, TIMEOUT, TIMEOUT_WITHOUT_JIT, not_enforced};
use crate::platform::page::{self, PageReport};
use crate::platform::{Product, is_module};

pub struct WasmEmulator {
    abi: Abi,
    launcher: Launcher,
}

impl WasmEmulator {
    pub fn find(abi: Abi, cell: &Cell, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
        Ok(Arc::new(Self { abi, launcher: Launcher::find(abi.engine(cell), cell, finder)? }))
    }

    fn page_report(&self, outcome: &Outcome) -> Option<PageReport> {
        if self.launcher.is_page() { PageReport::of(outcome) } else { None }
    }

    fn module_report(&self, outcome: &Outcome) -> Option<ModuleReport> {
        if self.launcher.is_page() {
            serde_json::from_value(self.page_report(outcome)?.program?).ok()
        } else {
            ModuleReport::of(outcome)
        }
    }
}

impl Emulator for WasmEmulator {
    fn name(&self) -> &str {
        &self.launcher.name
    }

    fn default_timeout(&self) -> Duration {
        if self.launcher.has_jit { TIMEOUT } else { TIMEOUT_WITHOUT_JIT }
    }

    fn holds(&self, _cell: &Cell) -> Vec<Limit> {
        let mut limits = vec![Limit::Heap, Limit::Stack, Limit::Javascript];
        if self.launcher.is_page() {
            limits.push(Limit::GraphicsMemory);
        }
        limits
    }

    fn grace(&self) -> Duration {
        if self.launcher.is_page() { page::GRACE } else { Duration::ZERO }
    }

    fn pictures(&self, run: &Run) -> Vec<FilePath> {
        if self.launcher.is_page() { page::pictures(run) } else { Vec::new() }
    }

    fn gaps(&self, cell: &Cell) -> Vec<Finding> {
        let settings = &cell.settings;
        let is_emscripten = self.abi == Abi::Emscripten;

        let mut findings = Vec::new();
        if self.abi.is_javascript(cell) {
            let message = "in JavaScript output, a large frame can overflow the stack unseen";
            findings.push(not_enforced(Gap::NeverHeld(Limit::Stack), Key::Stack, message));
        }
        let engine = self.abi.engine(cell);
        if !settings.is_default(Key::Emulator) && settings.wasm_engine() != engine && !cell.variant.is_twin {
            let message = format!("{} cannot run this target, so {} did", settings.wasm_engine().name(), engine.name());
            let warning = Finding::warning(Code::NotEnforced, message).setting(Key::Emulator);
            findings.push(warning.fix("give the target an `emulator` of its own"));
        }
        // Only the linker's map shows where `errno` is. Rust ends a program whose allocation fails.
        let has_map = is_emscripten && cell.toolchain.compiles();
        if !has_map && self.abi != Abi::Bare && cell.toolchain.may_be_c {
            let message = "`malloc` refuses a request of 2GiB or more without a trace";
            findings.push(not_enforced(Gap::BlindSpot, settings.cap_key(), message));
        }
        if is_emscripten {
            findings.extend(page::library_gap(cell, self.launcher.is_page()));
        }
        if self.launcher.is_page() {
            findings.extend(page::gaps(cell));
        }
        if is_emscripten && cell.variant.keeps_ledger && cell.recipe.uses_threads() {
            let message = "in wasm, only what the main thread allocates and frees is traced";
            findings.push(Finding::warning(Code::NotEnforced, message));
        }
        findings
    }

    fn prepare(&self, cell: &Cell, product: &Product, graph: &mut Graph) -> Vec<File> {
        let (Some(module), true) = (product.files().find(|file| is_module(file)), cell.counts_instructions()) else {
            return Vec::new();
        };
        let label = format!("make a copy of {} that counts its instructions", module.name);
        let action = Action::new(label, vec![module.clone()], &["_copy"], Work::Call(Arc::new(Counting)));
        vec![graph.produce(action).named(&module.name)]
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        self.launcher.launch(self.abi, product, cell, run, files)
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        let page = self.page_report(outcome);
        let mut seen = match self.module_report(outcome) {
            Some(watched) => watched.observation(self.abi, outcome, cell, run),
            // The page's own report says what became of it.
            None if page.is_some() => Observation { is_blind: true, ..Observation::of(outcome) },
            None => Observation::unwatched(outcome, "watch it with `handheld run`"),
        };
        if let Some(page) = page {
            page.add_to(&mut seen, cell, run);
        }
        seen
    }

    fn sites(&self, outcome: &Outcome, product: &Product, _read: Read) -> Vec<Site> {
        self.module_report(outcome).map(|watched| watched.sites(product.main.name.stem())).unwrap_or_default()
    }

    fn name_functions(&self, counted: &mut Instructions, product: &Product, read: Read) {
        let module = product.files().find(|file| is_module(file));
        let names = module.and_then(|module| function_names(module, product, read).ok()).unwrap_or_default();
        let named = counted.functions.iter().filter_map(|(index, &count)| Some((names.of(index.parse().ok()?), count)));
        counted.functions = Instructions::new(named, Vec::new()).functions;
    }

    fn profiling(&self, _cell: &Cell, product: &Product, read: Read) -> Result<Profiling, Findings> {
        let mut names = None;
        if let Some(module) = product.files().find(|file| is_module(file)) {
            let unreadable = |error| Finding::error(Code::ActionFailed, format!("cannot read the module: {error:#}"));
            names = Some(function_names(module, product, read).map_err(unreadable)?);
        }
        Ok(Profiling { names, stops_at_until: true, ..Profiling::default() })
    }
}

struct Counting;

impl Builtin for Counting {
    fn identity(&self) -> Digest {
        Digest::of_value(std::any::type_name::<Self>())
    }

    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> anyhow::Result<Vec<u8>> {
        counting(&inputs[0].1)
    }
}

fn function_names(module: &File, product: &Product, read: Read) -> anyhow::Result<Names> {
    let bytes = read(module)?;
    let named_module = product.detail::<Linked>().and_then(|linked| linked.named_module.as_ref());
    let named_bytes = named_module.map(read).transpose()?;
    Names::read(&bytes, named_bytes.as_deref())
}
