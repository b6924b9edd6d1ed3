//! A finished wasm module: the memory that it declares, and the features that it uses.

mod contents;
mod counting;
mod layout;
mod names;
mod outline;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use wasmparser::{MemoryType, Parser, Payload};

pub use contents::Contents;
pub use counting::{COUNT_OF, counting};
pub use layout::Layout;
pub use names::{Names, readable};

use super::Inspector;
use crate::engine::FilePath;
use crate::model::units::{self, WASM_PAGE};
use crate::model::{Code, Finding, Gap, Key, Limit, Settings, Severity, WasmEngine, regex};

/// JavaScriptCore's interpreter has no vector instructions.
const NEED_JIT: [&str; 2] = ["simd", "relaxed-simd"];

const LARGEST_PROBE: usize = 1024;

#[derive(Serialize)]
pub struct Module {
    cap: u64,
    cap_setting: Key,
    /// Whether the user wrote the cap, and so means the module to keep to it.
    is_cap_chosen: bool,
    features: Vec<&'static str>,
    features_setting: Key,
    /// Those that the browser has, but not without its JIT.
    lost_with_jit: Vec<&'static str>,
    has_wasm: bool,
    /// Whether to add what the watcher of a run cannot see.
    will_run: bool,
    /// Whether the emulator sees a refusal that the module's own `memory.grow` gets.
    sees_growth: bool,
    /// The script that loads it, and that may hold it.
    pub script: Option<FilePath>,
    /// False where that script is meant to be all JavaScript.
    pub expects_module: bool,
}

#[derive(Clone)]
pub struct Admission {
    /// What `WebAssembly.validate` answers. A 64-bit integer that JavaScript cannot take fails only later.
    pub is_valid: bool,
    pub refusal: Option<Finding>,
    /// For a memory that starts over the cap, or a shared one whose maximum is.
    pub too_large: Option<Finding>,
    /// Whether it has a memory that no script can look at.
    pub hides_memory: bool,
}

impl Module {
    /// `engine` is the one that will run it, if any will.
    pub fn on(settings: &Settings, engine: Option<WasmEngine>) -> Self {
        let features_setting = if settings.is_default(Key::WasmFeatures) { Key::Browser } else { Key::WasmFeatures };
        let is_lost = |feature: &&str| settings.lacks(Key::Jit) && NEED_JIT.contains(feature);
        let (lost_with_jit, features) = settings.wasm_features().unwrap_or_default().iter().copied().partition(is_lost);
        Self {
            lost_with_jit,
            has_wasm: settings.wasm_features().is_some(),
            will_run: engine.is_some(),
            sees_growth: engine == Some(WasmEngine::Embedded),
            script: None,
            expects_module: true,
            cap: settings.cap(),
            cap_setting: settings.cap_key(),
            is_cap_chosen: settings.is_users(settings.cap_key()),
            features,
            features_setting,
        }
    }

    fn check(&self, name: &str, bytes: &[u8]) -> Result<Vec<Finding>> {
        Ok(self.findings(name, &Contents::read(bytes)?))
    }

    pub fn findings(&self, name: &str, contents: &Contents) -> Vec<Finding> {
        if !self.has_wasm {
            let finding =
                Finding::error(Code::WasmFeature, format!("{name} is wasm, which the device's browser lacks"));
            return vec![
                finding.setting(Key::Browser).fix("build JavaScript for this device with Emscripten, or leave it out"),
            ];
        }

        let mut findings = self.check_memory(name, contents);
        if !self.will_run {
            findings.retain(|finding| finding.gap.is_none());
        }
        for (feature, function) in contents.beyond(&self.features) {
            findings.push(self.feature_finding(name, feature, function));
        }
        findings
    }

    fn check_memory(&self, name: &str, Contents { memories, outline, .. }: &Contents) -> Vec<Finding> {
        let mut findings = Vec::new();
        for &memory in memories {
            findings.extend(self.check_size(name, memory));
            if memory.shared {
                let message = format!("{name} can start threads, whose stacks are not held to `stack`");
                findings.push(Finding::not_enforced(Gap::NeverHeld(Limit::Stack), message).setting(Key::Stack));
            }
            if memory.shared || (outline.grows_by_itself && !self.sees_growth) {
                let why = if memory.shared { "runs in several threads" } else { "grows its memory by itself" };
                let message = format!("{name} {why}, so a refused allocation may go unseen");
                findings.push(Finding::not_enforced(Gap::BlindSpot, message).setting(self.cap_setting));
            }
        }
        findings
    }

    /// A phone sets aside the whole maximum of a shared memory, and of any other only what it has grown to.
    fn check_size(&self, name: &str, memory: MemoryType) -> Option<Finding> {
        let initial = memory.initial.saturating_mul(WASM_PAGE);
        let maximum = memory.maximum.map(|pages| pages.saturating_mul(WASM_PAGE));
        if maximum.is_some_and(|maximum| maximum <= self.cap) {
            return None;
        }

        let cap = units::size(self.cap);
        let declared = maximum.map_or("no maximum".into(), |bytes| format!("up to {}", units::size(bytes)));
        let kind = if memory.shared { "shared memory" } else { "memory" };
        let message = format!("{name} declares {declared} of {kind}, but the cap is {cap}");
        let fix = "link it with a maximum no higher than the cap, and no other flag that sets the memory's size";
        let finding = Finding::error(Code::HeapOverLimit, message).setting(self.cap_setting).fix(fix);
        Some(if initial >= self.cap {
            let message = format!("{name} starts with {} of memory, but the cap is {cap}", units::size(initial));
            Finding { message, ..finding }.fix("link it with a smaller initial memory")
        } else if memory.shared || (self.is_cap_chosen && !self.will_run) {
            finding
        } else if self.will_run {
            Finding { severity: Severity::Note, fix: None, ..finding }
        } else {
            Finding { severity: Severity::Warning, ..finding }.fix("a `run` shows how much it really takes")
        })
    }

    /// What a browser makes of bytes that a page hands it. It refuses a damaged module itself, so that is an error here.
    pub fn at_run_time(&self, name: &str, bytes: &[u8]) -> Result<Admission> {
        let contents = Contents::read(bytes)?;
        let lacking = contents.beyond(&self.features).into_iter().next();
        let Contents { memories, outline, .. } = contents;
        let mut set_aside =
            memories.into_iter().filter(|memory| memory.shared || memory.initial.saturating_mul(WASM_PAGE) > self.cap);
        Ok(Admission {
            is_valid: lacking.as_ref().is_none_or(|(feature, _)| *feature == "bigint"),
            refusal: lacking.map(|(feature, function)| self.feature_finding(name, feature, function)),
            too_large: set_aside.find_map(|memory| self.check_size(name, memory)),
            hides_memory: outline.defines_memory && !outline.exports_memory,
        })
    }

    fn feature_finding(&self, name: &str, feature: &str, function: Option<String>) -> Finding {
        let user = function.as_ref().map(|function| format!(", in `{function}`")).unwrap_or_default();
        let (engine, setting) = if self.lost_with_jit.contains(&feature) {
            ("jsc without its JIT", Key::Jit)
        } else {
            ("the device's browser", self.features_setting)
        };
        let message = format!("{name} uses the wasm feature `{feature}`{user}, which {engine} lacks");
        let fix = "build it without that feature for this device, and its libraries too: \
                   move the flag into an `on` block, or let the page choose between two modules";
        Finding { symbol: function, ..Finding::error(Code::WasmFeature, message) }.setting(setting).fix(fix)
    }
}

fn imports(object: &[u8], function: &str) -> bool {
    for payload in Parser::new(0).parse_all(object).map_while(Result::ok) {
        if let Payload::ImportSection(section) = payload {
            return section.into_imports().flatten().any(|import| import.name == function);
        }
    }
    false
}

fn has_exports(module: &[u8]) -> bool {
    Parser::new(0).parse_all(module).map_while(Result::ok).any(|payload| matches!(payload, Payload::ExportSection(_)))
}

/// The modules that a script holds as base64, as under `-sSINGLE_FILE`.
fn inlined(script: &[u8]) -> Vec<Vec<u8>> {
    let text = String::from_utf8_lossy(script);
    let pattern = regex("AGFzbQEAAA[A-Za-z0-9+/]*=*");
    pattern.find_iter(&text).filter_map(|found| BASE64_STANDARD.decode(found.as_str()).ok()).collect()
}

/// Those of them that are no probes for a feature. A small module beside a large one is, and one that exports nothing.
pub fn main_modules(script: &[u8], has_module: bool) -> Vec<Vec<u8>> {
    let mut modules = inlined(script);
    let is_large = |module: &Vec<u8>| module.len() > LARGEST_PROBE;
    let has_large = has_module || modules.iter().any(is_large);
    modules.retain(|module| is_large(module) || (!has_large && has_exports(module)));
    modules
}

impl Module {
    fn check_script(&self, name: &str, script: &[u8], has_module: bool) -> Result<Vec<Finding>> {
        let modules = main_modules(script, has_module);
        let mut findings = Vec::new();
        for module in &modules {
            findings.extend(self.check(&format!("the module inside {name}"), module)?);
        }

        if self.expects_module && !has_module && modules.is_empty() {
            let message = "no module was found in its script, so none is checked for features or limits";
            let warning = Finding::not_enforced(Gap::Escaped(Limit::WasmFeatures), message);
            findings.push(
                warning.setting(Key::WasmFeatures).fix("remove `-sSINGLE_FILE`, or add the .wasm file to `output`"),
            );
        }
        Ok(findings)
    }
}

/// Reads modules, the scripts that load them, and any objects that they were linked from.
impl Inspector for Module {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let is_linked = |(name, _): &(&FilePath, _)| !self.will_run || name.extension() == "wasm";
        let (modules, others) = files.split_at(files.partition_point(is_linked));
        let mut findings = super::each(modules, |name, bytes| self.check(name, bytes))?;
        if let Some((name, script)) = others.iter().find(|(name, _)| self.script.as_ref() == Some(name)) {
            findings.extend(self.check_script(name, script, !modules.is_empty())?);
        }

        if others.iter().any(|(_, object)| imports(object, "calloc")) {
            let message = "a `calloc` whose size overflows is refused without a trace; only `fit` and `leaks` see that";
            let finding = Finding::not_enforced(Gap::BlindSpot, message).setting(self.cap_setting);
            findings.push(finding.fix("run `handheld fit --check`"));
        }
        Ok(findings)
    }
}

/// The features that a module should not use, each with a function that uses it in a twin that keeps its names.
#[derive(Serialize)]
pub struct Users(pub Module);

impl Inspector for Users {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        let [(name, shipped), (_, twin)] = files else { return Ok(Vec::new()) };
        let lacking = |bytes| -> Result<_> { Ok(Contents::read(bytes)?.beyond(&self.0.features)) };
        let users_in_twin: HashMap<_, _> = lacking(twin)?.into_iter().collect();

        let mut findings = Vec::new();
        for (feature, user) in lacking(shipped)? {
            let user = user.or_else(|| users_in_twin.get(&feature)?.clone());
            findings.push(self.0.feature_finding(name, feature, user));
        }
        Ok(findings)
    }
}
