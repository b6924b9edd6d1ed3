//! A finished wasm module: the memory that it declares, and the features that it uses.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use serde::Serialize;
use wasmparser::types::{EntityType, Types};
use wasmparser::{KnownCustom, Name, Operator, Parser, Payload, TypeRef, ValType, Validator, WasmFeatures};

use super::Inspector;
use crate::engine::FilePath;
use crate::model::units::{self, WASM_PAGE};
use crate::model::{Cell, Code, Finding, Key, Named};

/// `bigint` is not here: it concerns the boundary with JavaScript, which no validator sees.
const FEATURES: [(&str, WasmFeatures); 17] = [
    ("mutable-globals", WasmFeatures::MUTABLE_GLOBAL),
    ("multi-value", WasmFeatures::MULTI_VALUE),
    ("sign-extension", WasmFeatures::SIGN_EXTENSION),
    ("bulk-memory", WasmFeatures::BULK_MEMORY),
    ("saturating-float-to-int", WasmFeatures::SATURATING_FLOAT_TO_INT),
    ("reference-types", WasmFeatures::REFERENCE_TYPES),
    ("threads", WasmFeatures::THREADS),
    ("legacy-exceptions", WasmFeatures::LEGACY_EXCEPTIONS),
    ("simd", WasmFeatures::SIMD),
    ("extended-const", WasmFeatures::EXTENDED_CONST),
    ("function-references", WasmFeatures::FUNCTION_REFERENCES),
    ("tail-calls", WasmFeatures::TAIL_CALL),
    ("gc", WasmFeatures::GC),
    ("exceptions", WasmFeatures::EXCEPTIONS),
    ("relaxed-simd", WasmFeatures::RELAXED_SIMD),
    ("multi-memory", WasmFeatures::MULTI_MEMORY),
    ("memory64", WasmFeatures::MEMORY64),
];

#[derive(Serialize)]
pub struct Module {
    cap: u64,
    cap_setting: &'static str,
    features: Vec<&'static str>,
    features_setting: &'static str,
}

impl Module {
    pub fn for_cell(cell: &Cell) -> Self {
        let settings = &cell.settings;
        let features_setting = if settings.is_default(Key::WasmFeatures) { Key::Browser } else { Key::WasmFeatures };
        Self {
            cap: settings.cap(),
            cap_setting: settings.cap_key().name(),
            features: settings.wasm_features().unwrap_or_default().to_vec(),
            features_setting: features_setting.name(),
        }
    }

    fn check_memory(&self, name: &FilePath, types: &Types, outline: &Outline) -> Vec<Finding> {
        let types = types.as_ref();
        let mut findings = Vec::new();
        for memory in (0..types.memory_count()).map(|index| types.memory_at(index)) {
            let maximum = memory.maximum.map(|pages| pages.saturating_mul(WASM_PAGE));
            if maximum.is_none_or(|maximum| maximum > self.cap) {
                let maximum = maximum.map_or("no maximum".into(), |bytes| format!("up to {}", units::size(bytes)));
                let message = format!("{name} declares {maximum} of memory, but the cap is {}", units::size(self.cap));
                let fix = "remove the flag, or the line of a response file, that sets the memory's size";
                findings.push(Finding::error(Code::HeapOverLimit, message).setting(self.cap_setting).fix(fix));
            }
            if memory.shared {
                let message = format!("{name} can start threads, whose stacks are not held to `stack`");
                findings.push(Finding::warning(Code::NotEnforced, message).setting(Key::Stack));
            }
            if memory.shared || outline.grows_by_itself {
                let why = if memory.shared { "runs in several threads" } else { "grows its memory by itself" };
                let message = format!("{name} {why}, so a refused allocation may go unseen");
                findings.push(Finding::warning(Code::NotEnforced, message).setting(self.cap_setting));
            }
        }
        findings
    }

    fn check_features(&self, name: &FilePath, bytes: &[u8], types: &Types, outline: &Outline) -> Vec<Finding> {
        let lacking = |feature: &str, function: Option<String>| {
            let user = function.as_ref().map(|function| format!(", in `{function}`")).unwrap_or_default();
            let message = format!("{name} uses the wasm feature `{feature}`{user}, which the device's browser lacks");
            let fix = "move the flag that turns it on into an `on` block for the devices that have it";
            Finding { symbol: function, ..Finding::error(Code::WasmFeature, message) }
                .setting(self.features_setting)
                .fix(fix)
        };
        let mut findings = Vec::new();
        if let Err(refusal) = validate(bytes, |feature| self.features.contains(&feature)) {
            // A validator's error does not name the feature, so take away one at a time.
            for (feature, _) in FEATURES.iter().filter(|(feature, _)| !self.features.contains(feature)) {
                let is_kept =
                    |other: &str| other != *feature && (!other.ends_with(feature) || self.features.contains(&other));
                if let Err(error) = validate(bytes, is_kept) {
                    findings.push(lacking(feature, outline.function_at(error.offset())));
                }
            }
            if findings.is_empty() {
                findings.push(lacking(refusal.message(), outline.function_at(refusal.offset())));
            }
        }
        if !self.features.contains(&"bigint") {
            findings.extend(passes_i64(types).map(|function| lacking("bigint", Some(function))));
        }
        findings
    }
}

impl Inspector for Module {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        super::each(files, |name, bytes| {
            let (types, outline) = (validate(bytes, |_| true)?, Outline::read(bytes)?);
            Ok([self.check_memory(name, &types, &outline), self.check_features(name, bytes, &types, &outline)].concat())
        })
    }
}

fn validate(bytes: &[u8], has: impl Fn(&str) -> bool) -> wasmparser::Result<Types> {
    let mut features = FEATURES.iter().filter(|(name, _)| has(name)).fold(WasmFeatures::MVP, |all, one| all | one.1);
    // Both kinds of exceptions declare tags, which the validator ties to the later kind.
    if has("legacy-exceptions") {
        features |= WasmFeatures::EXCEPTIONS;
    }
    Validator::new_with_features(features).validate_all(bytes)
}

/// An imported function with a 64-bit integer in its signature. Exports only fail if JavaScript calls them.
fn passes_i64(types: &Types) -> Option<String> {
    types.as_ref().core_imports()?.find_map(|(_, name, entity)| {
        let EntityType::Func(id) = entity else { return None };
        let signature = types[id].unwrap_func();
        signature.params().iter().chain(signature.results()).any(|&ty| ty == ValType::I64).then(|| name.into())
    })
}

#[derive(Default)]
struct Outline {
    imported_functions: u32,
    bodies: Vec<Range<u64>>,
    names: HashMap<u32, String>,
    grows_by_itself: bool,
}

impl Outline {
    fn read(bytes: &[u8]) -> Result<Self> {
        let mut outline = Self::default();
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::ImportSection(imports) => {
                    let functions =
                        imports.into_imports().flatten().filter(|import| matches!(import.ty, TypeRef::Func(_)));
                    outline.imported_functions = functions.count().try_into()?;
                }
                Payload::CodeSectionEntry(body) => {
                    outline.bodies.push(body.range());
                    for operator in body.get_operators_reader()? {
                        outline.grows_by_itself |= matches!(operator?, Operator::MemoryGrow { .. });
                    }
                }
                Payload::CustomSection(section) => {
                    let KnownCustom::Name(subsections) = section.as_known() else { continue };
                    for subsection in subsections.map_while(Result::ok) {
                        if let Name::Function(names) = subsection {
                            let names = names.into_iter().map_while(Result::ok);
                            outline.names.extend(names.map(|naming| (naming.index, naming.name.into())));
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    /// Its name, if the module keeps names.
    fn function_at(&self, offset: u64) -> Option<String> {
        let defined = self.bodies.iter().position(|body| body.contains(&offset))?;
        self.names.get(&(self.imported_functions + defined as u32)).cloned()
    }
}
