//! Settings merged property by property, each remembering where it came from.

use std::collections::BTreeMap;

use super::units::{self, KIB, MIB};
use super::{
    Abi, AotRules, Arch, Browser, Cpu, CpuFeatures, Key, Layer, Named, Origin, Os, Place, Runtime, Screen, Unwind,
    Value, Version, WasmEngine, wasm_features,
};

/// Each setting that another spells out. Whoever writes the first anew does not mean to inherit the second.
const DETAILS: [(Key, Key); 4] =
    [(Key::Browser, Key::WasmFeatures), (Key::Cpu, Key::CpuFeatures), (Key::Os, Key::Kernel), (Key::Arch, Key::Abis)];

/// The first Linux that does.
const ANSWERS_ID_REGISTERS: Version = Version([4, 11, 0, 0]);
/// The first API level that does, and the oldest kernel that Android has given the means.
const TAGS_POINTERS: (u32, Version) = (30, Version([4, 14, 0, 0]));

#[derive(Clone, Debug)]
struct Entry {
    value: Value,
    origin: Origin,
    /// Which layer gave it, counting from 1. Of two settings that conflict, the later one is blamed.
    rank: usize,
}

#[derive(Clone, Debug)]
pub struct Settings(BTreeMap<Key, Entry>);

impl Settings {
    pub fn merge<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Self {
        Self(BTreeMap::new()).overridden(layers)
    }

    /// With further layers on top, and the defaults that follow from them.
    pub fn overridden<'a>(&self, layers: impl IntoIterator<Item = &'a Layer>) -> Self {
        let mut settings = self.clone();
        settings.0.retain(|_, entry| entry.rank > 0);
        let top = settings.0.values().map(|entry| entry.rank).max().unwrap_or(0);
        for (layer, rank) in layers.into_iter().zip(top + 1..) {
            for (key, value, origin) in &layer.0 {
                settings.0.insert(*key, Entry { value: value.clone(), origin: origin.clone(), rank });
            }
        }
        for (whole, detail) in DETAILS {
            if settings.rank(whole) > settings.rank(detail) {
                settings.0.remove(&detail);
            }
        }
        settings.add_defaults();
        settings
    }

    fn add_defaults(&mut self) {
        if let Some(arch) = self.arch() {
            self.imply(Key::Cpu, Value::Cpu(&Cpu::default_for(arch).model), Origin::Default);
        }
        if self.arch() == Some(Arch::Armv7) {
            self.imply(Key::D32, Value::Flag(true), Origin::Default);
            let origin = if self.flag(Key::D32) { Origin::Default } else { Origin::Implied(Key::D32) };
            self.imply(Key::Neon, Value::Flag(self.flag(Key::D32)), origin);
        }
        if let Some(browser) = self.browser() {
            self.imply(Key::WasmFeatures, Value::Features(browser.features()), Origin::Implied(Key::Browser));
        }
        if self.lacks(Key::Jit) {
            self.imply(Key::Emulator, Value::Emulator(WasmEngine::Jsc), Origin::Implied(Key::Jit));
        } else if self.browser().is_some_and(Browser::is_safari) {
            self.imply(Key::Emulator, Value::Emulator(WasmEngine::Jsc), Origin::Implied(Key::Browser));
        }
        if let Some(limit) = self.memory_limit() {
            self.imply(Key::HeapMax, Value::Size(limit), Origin::Implied(Key::MemoryLimit));
        }
        if self.get(Key::WasmFeatures).is_none() {
            self.imply(Key::WasmFeatures, Value::Features(wasm_features().collect()), Origin::Default);
        }
        for key in Key::all() {
            if let Some(value) = key.default() {
                self.imply(key, value, Origin::Default);
            }
        }
        self.imply(Key::HeapInitial, Value::Size((16 * MIB).min(self.number(Key::HeapMax))), Origin::Default);
    }

    fn imply(&mut self, key: Key, value: Value, origin: Origin) {
        self.0.entry(key).or_insert(Entry { value, origin, rank: 0 });
    }

    pub(super) fn rank(&self, key: Key) -> usize {
        self.0.get(&key).map_or(0, |entry| entry.rank)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Value, &Origin)> {
        self.0.iter().map(|(&key, entry)| (key, &entry.value, &entry.origin))
    }

    pub fn get(&self, key: Key) -> Option<&Value> {
        self.0.get(&key).map(|entry| &entry.value)
    }

    /// As the JSON report and plugins get it.
    pub fn json(&self, key: Key) -> serde_json::Value {
        use serde_json::json;
        match self.get(key) {
            Some(Value::Flag(flag)) => json!(flag),
            Some(Value::Size(number) | Value::Count(number)) => json!(number),
            Some(Value::Thousandths(number)) => json!(f64::from(*number) / 1000.0),
            Some(Value::Features(_)) => json!(self.wasm_features()),
            Some(Value::Command(words)) => json!(words),
            Some(Value::Abis(abis)) => abis.iter().map(|abi| abi.name()).collect(),
            other => json!(other.map(Value::to_string)),
        }
    }

    pub fn origin(&self, key: Key) -> &Origin {
        self.0.get(&key).map_or(&Origin::Default, |entry| &entry.origin)
    }

    pub fn is_default(&self, key: Key) -> bool {
        self.rank(key) == 0
    }

    /// The line of the user's manifest that decided this setting.
    pub fn place(&self, key: Key) -> Option<&Place> {
        match self.origin(key) {
            Origin::Written(place) if !place.is_built_in() => Some(place),
            Origin::Implied(cause) => self.place(*cause),
            _ => None,
        }
    }

    /// A size or a count; 0 if it is not set.
    pub fn number(&self, key: Key) -> u64 {
        match self.get(key) {
            Some(Value::Size(number) | Value::Count(number)) => *number,
            _ => 0,
        }
    }

    pub fn flag(&self, key: Key) -> bool {
        self.get(key) == Some(&Value::Flag(true))
    }

    /// Whether a feature has been taken away.
    pub fn lacks(&self, key: Key) -> bool {
        self.get(key) == Some(&Value::Flag(false))
    }

    pub fn arch(&self) -> Option<Arch> {
        let Value::Arch(arch) = self.get(Key::Arch)? else { return None };
        Some(*arch)
    }

    pub fn cpu(&self) -> Option<&'static Cpu> {
        let Value::Cpu(model) = self.get(Key::Cpu)? else { return None };
        Cpu::find(model, self.arch()?).ok()
    }

    /// All that the device's CPU has, which may be more or less than its model.
    pub fn cpu_features(&self) -> CpuFeatures {
        let mut features = self.cpu().map(Cpu::features).unwrap_or_default();
        if let Some(Value::CpuFeatures(changes)) = self.get(Key::CpuFeatures) {
            for change in changes {
                change.apply(&mut features);
            }
        }
        for (key, feature) in [(Key::Neon, "neon"), (Key::D32, "d32")] {
            if self.lacks(key) {
                features.remove(feature);
            }
        }
        features
    }

    pub fn os(&self) -> Option<Os> {
        let Value::Os(os) = self.get(Key::Os)? else { return None };
        Some(*os)
    }

    pub fn kernel(&self) -> Option<Version> {
        let Value::Version(version) = self.get(Key::Kernel)? else { return None };
        Some(*version)
    }

    /// Whether the kernel of a 64-bit device answers a program's reads of the ID registers.
    pub fn answers_id_registers(&self) -> bool {
        let is_apples = self.os().is_some_and(|os| os.name.is_apples());
        !is_apples && self.kernel().is_none_or(|kernel| kernel >= ANSWERS_ID_REGISTERS)
    }

    /// Whether the address of each block of the heap has a tag in its top byte.
    pub fn has_heap_tags(&self) -> bool {
        if self.arch() != Some(Arch::Arm64) || self.lacks(Key::HeapTags) {
            return false;
        }
        let has_level = self.os().and_then(Os::api_level).is_some_and(|level| level >= TAGS_POINTERS.0);
        self.flag(Key::HeapTags) || (has_level && self.kernel().is_none_or(|kernel| kernel >= TAGS_POINTERS.1))
    }

    /// In the order in which Android's installer tries them.
    pub fn abis(&self) -> &[Abi] {
        match self.get(Key::Abis) {
            Some(Value::Abis(abis)) => abis,
            _ => self.arch().map(Abi::default_for).unwrap_or_default(),
        }
    }

    pub fn browser(&self) -> Option<Browser> {
        let Value::Browser(browser) = self.get(Key::Browser)? else { return None };
        Some(*browser)
    }

    pub fn screen(&self) -> Screen {
        let (Some(&Value::Screen(width, height)), Some(&Value::Thousandths(scale))) =
            (self.get(Key::Screen), self.get(Key::Scale))
        else {
            unreachable!("both have defaults")
        };
        Screen { width, height, scale: f64::from(scale) / 1000.0 }
    }

    /// The browser that a page gets here: the `emulator` if that is one, and otherwise the nearest to the device's.
    pub fn page_engine(&self) -> WasmEngine {
        match self.wasm_engine() {
            engine if engine.is_browser() => engine,
            _ if self.lacks(Key::Jit) || self.browser().is_some_and(Browser::is_safari) => WasmEngine::Webkit,
            _ => WasmEngine::Chromium,
        }
    }

    /// Whether the user chose a setting, and neither a default nor the catalogue did.
    pub fn is_users(&self, key: Key) -> bool {
        match self.origin(key) {
            Origin::CommandLine => true,
            Origin::Implied(cause) => self.is_users(*cause),
            _ => self.place(key).is_some(),
        }
    }

    pub fn triple(&self) -> Option<&str> {
        let Value::Triple(triple) = self.get(Key::Triple)? else { return None };
        Some(triple)
    }

    pub fn memory_limit(&self) -> Option<u64> {
        self.get(Key::MemoryLimit).map(|_| self.number(Key::MemoryLimit))
    }

    /// Nothing, if the browser has no wasm at all.
    pub fn wasm_features(&self) -> Option<&[&'static str]> {
        let Value::Features(features) = self.get(Key::WasmFeatures)? else { return None };
        let lacks_wasm =
            self.is_default(Key::WasmFeatures) && self.browser().is_some_and(|browser| !browser.has_wasm());
        if lacks_wasm { None } else { Some(features) }
    }

    pub fn unwind(&self) -> Unwind {
        match self.get(Key::Unwind) {
            Some(Value::Unwind(unwind)) => *unwind,
            _ => Unwind::None,
        }
    }

    pub fn runtime(&self) -> Runtime {
        match self.get(Key::Runtime) {
            Some(Value::Runtime(runtime)) => *runtime,
            _ => Runtime::Mono,
        }
    }

    /// Whether C# runs on Mono with no JIT, and so with pools of trampolines.
    pub fn is_full_aot(&self) -> bool {
        self.runtime() == Runtime::Mono && self.flag(Key::AotOnly)
    }

    pub fn has_interpreter(&self) -> bool {
        self.is_full_aot() && self.flag(Key::Interpreter)
    }

    /// Nothing, where C# has a JIT. Only Mono ever has one.
    pub fn aot_rules(&self) -> Option<AotRules> {
        if self.runtime() == Runtime::Mono && !self.flag(Key::AotOnly) {
            return None;
        }
        Some(AotRules { runtime: self.runtime(), has_interpreter: self.has_interpreter() })
    }

    /// The setting that takes C#'s JIT away.
    pub fn aot_key(&self) -> Key {
        if self.runtime() == Runtime::Mono { Key::AotOnly } else { Key::Runtime }
    }

    pub fn wasm_engine(&self) -> WasmEngine {
        match self.get(Key::Emulator) {
            Some(Value::Emulator(engine)) => *engine,
            _ => WasmEngine::Node,
        }
    }

    /// The setting that caps the heap.
    pub fn cap_key(&self) -> Key {
        if self.flag(Key::HeapGrowth) { Key::HeapMax } else { Key::HeapInitial }
    }

    pub fn cap(&self) -> u64 {
        self.number(self.cap_key())
    }

    /// A guess at what would do where `current` did not, or why nothing can. `needed` is a lower bound.
    pub fn raised(&self, key: Key, current: u64, needed: Option<u64>) -> Result<u64, String> {
        if !matches!(self.get(key), Some(Value::Size(_))) {
            return Ok(current.saturating_mul(2).max(128));
        }

        let needed = needed.unwrap_or(0);
        let limit = self.memory_limit().unwrap_or(u64::MAX);
        if needed > limit || current >= limit {
            return Err(format!("the device's `memory-limit` is {}, so the program must use less", units::size(limit)));
        }

        let proposed = current.saturating_mul(2).max(needed.saturating_add(needed / 4)).min(units::LARGEST_SIZE);
        let unit = if proposed < MIB { 16 * KIB } else { MIB };
        Ok(proposed.next_multiple_of(unit).min(limit))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::model::Findings;

    fn parse(assignments: &[&str]) -> Result<Layer, Findings> {
        let assignments: Vec<_> = assignments.iter().map(|text| text.to_string()).collect();
        Layer::from_assignments(&assignments)
    }

    pub fn command_line(assignments: &[&str]) -> Layer {
        parse(assignments).unwrap()
    }

    /// Makes a layer as if all of it stood on one line of a manifest.
    pub fn written(line: usize, assignments: &[&str]) -> Layer {
        let place = Place { file: "mobile.kdl".into(), line, text: "".into(), span: 0..0 };
        let mut layer = command_line(assignments);
        for (_, _, origin) in &mut layer.0 {
            *origin = Origin::Written(place.clone());
        }
        layer
    }

    fn settings(assignments: &[&str]) -> Settings {
        Settings::merge([&written(1, assignments)])
    }

    #[test]
    fn a_later_layer_wins_property_by_property() {
        let merged =
            Settings::merge([&written(1, &["heap.max=64MiB", "heap.initial=8MiB"]), &written(2, &["heap.max=32MiB"])]);
        assert_eq!(merged.number(Key::HeapMax), 32 * MIB);
        assert_eq!(merged.place(Key::HeapMax).unwrap().line, 2);
        assert_eq!(merged.number(Key::HeapInitial), 8 * MIB);
        assert_eq!(merged.place(Key::HeapInitial).unwrap().line, 1);
        assert_eq!(merged.number(Key::Stack), MIB);
        assert!(merged.is_default(Key::Stack));
    }

    #[test]
    fn the_memory_limit_implies_the_heap() {
        let small = settings(&["memory-limit=8MiB"]);
        assert_eq!(small.cap(), 8 * MIB);
        assert_eq!(small.number(Key::HeapInitial), 8 * MIB);
        assert_eq!(small.place(Key::HeapMax).unwrap().line, 1);

        let large = small.overridden([&command_line(&["memory-limit=1GiB"])]);
        assert_eq!(large.cap(), 1024 * MIB);
        assert_eq!(large.number(Key::HeapInitial), 16 * MIB);
    }

    #[test]
    fn the_architecture_implies_the_cpu() {
        let armv7 = settings(&["arch=armv7"]);
        assert_eq!(armv7.cpu().unwrap().model, "cortex-a9");
        assert!(armv7.flag(Key::Neon));
        assert!(settings(&["arch=armv7", "cpu.d32=false"]).lacks(Key::Neon));
        assert_eq!(settings(&["arch=arm64"]).get(Key::Neon), None);
    }

    #[test]
    fn a_new_cpu_system_or_architecture_does_not_inherit_the_details_of_the_old() {
        let phone = settings(&[
            "os=android 8.1",
            "os.kernel=3.10",
            "arch=arm64",
            "abis=arm64-v8a,armeabi-v7a",
            "cpu=cortex-a53",
            "cpu.features=+armv8.2-a -aes",
        ]);
        assert!(phone.cpu_features().contains("lse") && !phone.cpu_features().contains("aes"));
        assert_eq!((phone.abis().len(), phone.kernel().unwrap().to_string()), (2, "3.10".into()));

        let other = phone.overridden([&command_line(&["os=android 14", "arch=arm64", "cpu=cortex-a57"])]);
        assert!(!other.cpu_features().contains("lse") && other.cpu_features().contains("aes"));
        assert_eq!((other.abis(), other.kernel()), (&[Abi::Arm64][..], None));
    }

    #[test]
    fn safari_and_the_lack_of_a_jit_imply_jsc() {
        assert_eq!(settings(&["browser=chrome 90"]).wasm_engine(), WasmEngine::Node);
        assert_eq!(settings(&["browser=safari 15"]).wasm_engine(), WasmEngine::Jsc);
        assert_eq!(settings(&["emulator.jit=false"]).wasm_engine(), WasmEngine::Jsc);
        assert_eq!(settings(&["browser=safari 15", "emulator=node"]).wasm_engine(), WasmEngine::Node);
    }

    #[test]
    fn a_browser_replaces_only_the_features_that_it_inherits() {
        let list = written(1, &["wasm-features=simd"]);
        let browser = written(2, &["browser=safari 13.4"]);
        assert_eq!(Settings::merge([&list, &browser]).wasm_features().unwrap(), ["mutable-globals", "multi-value"]);
        assert_eq!(Settings::merge([&browser, &list]).wasm_features().unwrap(), ["simd"]);
        assert_eq!(settings(&["browser=safari 9.3"]).wasm_features(), None);
        assert_eq!(settings(&["browser=safari 9.3", "wasm-features=simd"]).wasm_features().unwrap(), ["simd"]);
    }

    #[test]
    fn a_raised_size_stays_within_the_memory_limit() {
        let limited = settings(&["memory-limit=100MiB"]);
        assert_eq!(limited.raised(Key::HeapMax, 16 * MIB, None), Ok(32 * MIB));
        assert_eq!(limited.raised(Key::HeapMax, 16 * MIB, Some(40 * MIB)), Ok(50 * MIB));
        assert_eq!(limited.raised(Key::HeapMax, 64 * MIB, None), Ok(100 * MIB));
        assert!(limited.raised(Key::HeapMax, 64 * MIB, Some(101 * MIB)).is_err());
        assert_eq!(limited.raised(Key::ImtTrampolines, 8, None), Ok(128));
    }

    #[test]
    fn assignments_are_normalised_and_read_back() {
        let layer =
            command_line(&[" stack = 64k", "aot-only=#true", "browser=Safari:12.5", "wasm-features=simd,bigint"]);
        let normal = ["stack=64KiB", "aot-only=true", "browser=safari 12.5", "wasm-features=bigint,simd"];
        assert_eq!(layer.assignments(), normal);
        assert_eq!(command_line(&normal).assignments(), normal);
    }

    #[test]
    fn every_bad_assignment_is_reported() {
        let errors = parse(&["stack", "stack=1MiB", "stak=1MiB", "heap.max=lots"]).unwrap_err();
        let messages: Vec<_> = errors.into_iter().map(|finding| finding.message).collect();
        let expected = [
            "`--set stack`: it has no value",
            "`--set stak=1MiB`: unknown setting `stak`",
            "`--set heap.max=lots`: `lots` is not a size",
        ];
        assert_eq!(messages, expected);
    }
}
