//! Wasm on a JavaScript engine or on handheld's own interpreter, inside a watcher that sees refused allocations.

mod embedded;
mod launch;
mod watched;

use std::sync::Arc;
use std::time::Duration;

use super::{Emulator, Observation, not_enforced};
use crate::engine::{Command, File, Outcome};
use crate::host::Finder;
use crate::model::{Cell, Finding, Key, Named, Platform, Product, Run, Site, Variant};
pub use embedded::interpret;
use launch::Launcher;
use watched::Watched;

/// An interpreter takes some fifteen times as long as a JIT.
const TIMEOUT_WITHOUT_JIT: Duration = Duration::from_secs(15 * 60);

pub fn find(cell: &Cell, finder: &mut Finder) -> Option<Arc<dyn Emulator>> {
    Some(Arc::new(Launcher::find(cell, finder)?))
}

impl Emulator for Launcher {
    fn name(&self) -> &str {
        &self.name
    }

    fn default_timeout(&self) -> Duration {
        if self.has_jit { super::TIMEOUT } else { TIMEOUT_WITHOUT_JIT }
    }

    fn unenforced(&self, cell: &Cell) -> Vec<Finding> {
        let settings = &cell.settings;
        let mut findings = Vec::new();
        if cell.is_javascript() {
            findings
                .push(not_enforced(Key::Stack, "in JavaScript output, a large frame can overflow the stack unseen"));
        }
        let (engine, is_emscripten) = (cell.wasm_engine(), cell.platform == Platform::Emscripten);
        if !settings.is_default(Key::Emulator) && settings.wasm_engine() != engine && cell.variant == Variant::Shipped {
            let message = format!("{} cannot run this target, so {} did", settings.wasm_engine().name(), engine.name());
            findings.push(not_enforced(Key::Emulator, &message).fix("give the target an `emulator` of its own"));
        }
        // Only the linker's map shows where `errno` is. Rust ends a program whose allocation fails.
        if !(is_emscripten && cell.toolchain.compiles()) && cell.platform != Platform::Wasm && cell.toolchain.may_be_c {
            findings
                .push(not_enforced(settings.cap_key(), "`malloc` refuses a request of 2GiB or more without a trace"));
        }
        if is_emscripten && settings.browser().is_some_and(|browser| browser.at_least_es6() != browser.version) {
            findings.push(
                not_enforced(Key::Browser, "the JavaScript is ES6, which this browser may not read")
                    .fix("transpile it to ES5, with polyfills, before you ship it"),
            );
        }
        findings
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        self.launch(product, cell, run, files)
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
        match Watched::of(outcome) {
            Some(watched) => watched.observation(outcome, cell, run),
            None => Observation::unwatched(outcome, "watch it with `handheld run`"),
        }
    }

    fn sites(&self, outcome: &Outcome, product: &Product, _read: &dyn Fn(&File) -> Option<Vec<u8>>) -> Vec<Site> {
        Watched::of(outcome).map(|watched| watched.sites(product.files[0].name.stem())).unwrap_or_default()
    }
}
