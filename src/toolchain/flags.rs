//! A device's settings in the words of other build systems.

use super::{emscripten, mono, native, wasi};
use crate::model::units::MIB;
use crate::model::{Key, Kind, LEAST_MONO_HEAP, Limits, Named, POOLS, Platform, Problem, Settings, Value, wasm_size};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Emcc,
    Mono,
    Cc,
    Msbuild,
    Unity,
}

impl Named for Format {
    const WHAT: &str = "format";
    const NAMES: &[(&str, Self)] = &[
        ("emcc", Self::Emcc),
        ("mono", Self::Mono),
        ("cc", Self::Cc),
        ("msbuild", Self::Msbuild),
        ("unity", Self::Unity),
    ];
}

impl Format {
    pub fn usual(platform: Platform) -> Self {
        match platform {
            Platform::Emscripten => Self::Emcc,
            Platform::Mono => Self::Mono,
            _ => Self::Cc,
        }
    }
}

pub struct Flags {
    /// Arguments, or for msbuild and Unity, lines.
    pub items: Vec<String>,
    pub are_lines: bool,
    /// The settings that were written and that these do not carry.
    pub unused: Vec<Key>,
}

const HEAP: [Key; 4] = [Key::HeapInitial, Key::HeapMax, Key::HeapGrowth, Key::HeapStep];

/// `target` is the platform and kind of the target that they are for, if any.
pub fn of(settings: &Settings, format: Format, target: Option<(Platform, Kind)>) -> Result<Flags, Problem> {
    let limits = Limits::of(settings);
    let is_module = target.is_some_and(|(platform, _)| matches!(platform, Platform::Wasi | Platform::Wasm));
    let (items, mut used) = match format {
        Format::Emcc => {
            let flags = emscripten::device_flags(settings, limits, settings.wasm_features().is_some());
            (flags, [&HEAP[..], &[Key::Stack, Key::Browser]].concat())
        }
        Format::Cc if is_module => (vec![wasi::device_flags(limits, false)], [&HEAP[..3], &[Key::Stack]].concat()),
        Format::Cc if settings.arch().is_none() => {
            return Err(Problem::new("the device has no `arch`, so it takes no native code", "try `--format emcc`"));
        }
        Format::Cc => {
            let kind = target.map_or(Kind::Program, |(_, kind)| kind);
            let flags = [native::compile_flags(settings, kind), native::link_flags(settings)].concat();
            (flags, vec![Key::Cpu, Key::Neon, Key::D32, Key::PageSize, Key::Unwind, Key::AotOnly])
        }
        Format::Mono => (for_mono(settings), [of_aot(settings), vec![settings.cap_key(), Key::HeapGrowth]].concat()),
        Format::Msbuild => {
            let for_browser = [Key::Stack, Key::Browser, Key::WasmFeatures];
            (for_msbuild(settings, limits), [&of_aot(settings)[..], &HEAP, &for_browser].concat())
        }
        Format::Unity => {
            let pools = of_aot(settings).into_iter().filter(|key| key.node() == "trampolines");
            (for_unity(settings, limits), pools.chain(HEAP).collect())
        }
    };
    used.retain(|key| limits.growth || !matches!(key, Key::HeapMax | Key::HeapStep));
    // It gave the cap.
    used.extend((settings.is_default(Key::HeapMax) && used.contains(&Key::HeapMax)).then_some(Key::MemoryLimit));
    let unused = Key::all().filter(|key| !settings.is_default(*key) && !used.contains(key) && *key != Key::Arch);
    Ok(Flags { items, are_lines: matches!(format, Format::Msbuild | Format::Unity), unused: unused.collect() })
}

fn of_aot(settings: &Settings) -> Vec<Key> {
    let with_pools =
        POOLS.iter().map(|pool| pool.key).chain([Key::Interpreter]).filter(|_| settings.flag(Key::AotOnly));
    with_pools.chain([Key::AotOnly]).collect()
}

/// Nothing, where there is a JIT.
fn pools(settings: &Settings) -> Option<String> {
    settings.flag(Key::AotOnly).then(|| mono::pool_options(|key| settings.number(key)).join(","))
}

fn heap_size(settings: &Settings) -> String {
    format!("max-heap-size={}", settings.cap().max(LEAST_MONO_HEAP))
}

fn for_mono(settings: &Settings) -> Vec<String> {
    let mode = if settings.has_interpreter() { "full,interp" } else { "full" };
    let aot = pools(settings).map_or("--aot".into(), |pools| format!("--aot={mode},{pools}"));
    vec![aot, format!("--gc-params={}", heap_size(settings))]
}

fn for_msbuild(settings: &Settings, limits: Limits) -> Vec<String> {
    let set = |name: &str, value: String| format!("  <{name}>{value}</{name}>");
    let append = |name: &str, gap: &str, value: String| set(name, format!("$({name}){gap}{value}"));
    let has = |feature| settings.wasm_features().is_some_and(|features| features.contains(&feature)).to_string();
    let growth =
        emscripten::device_flags(settings, limits, true).into_iter().filter(|flag| flag.contains("MEMORY_GROWTH"));
    let browser = vec![
        set("WasmBuildNative", "true".into()),
        set("EmccInitialHeapSize", wasm_size(limits.initial).to_string()),
        set("EmccMaximumHeapSize", wasm_size(limits.cap).to_string()),
        set("EmccStackSize", limits.wasm_stack().to_string()),
        append("EmccExtraLDFlags", " ", growth.collect::<Vec<_>>().join(" ")),
        set("WasmEnableSIMD", has("simd")),
        set("WasmEnableExceptionHandling", has("legacy-exceptions")),
        set("RunAOTCompilation", settings.flag(Key::AotOnly).to_string()),
    ];
    // The variable replaces the SDK's own value, so that is repeated.
    let heap = format!("--setenv=MONO_GC_PARAMS=nursery-size=512k,major=marksweep,{}", heap_size(settings));
    let options = pools(settings).map(|pools| format!("--aot={pools}")).into_iter().chain([heap]);
    let ios = vec![
        set("UseInterpreter", settings.has_interpreter().to_string()),
        append("AppBundleExtraOptions", " ", options.collect::<Vec<_>>().join(" ")),
    ];
    let android =
        pools(settings).map(|pools| append("AndroidAotAdditionalArguments", ",", pools)).into_iter().collect();
    let groups = [("browser", browser), ("ios", ios), ("android", android)];
    let group = |(system, lines): (&str, Vec<String>)| {
        let start = format!(
            "<PropertyGroup Condition=\"$(RuntimeIdentifier.StartsWith('{system}')) Or $(TargetFramework.Contains('-{system}'))\">"
        );
        [start].into_iter().chain(lines).chain(["</PropertyGroup>".into()]).map(|line| format!("  {line}"))
    };
    let lines = groups.into_iter().filter(|(_, lines)| !lines.is_empty()).flat_map(group);
    ["<Project>".into()].into_iter().chain(lines).chain(["</Project>".into()]).collect()
}

fn for_unity(settings: &Settings, limits: Limits) -> Vec<String> {
    let megabytes = |size: u64| (size / MIB).max(1).to_string();
    let mode = |name: &str| ("memoryGrowthMode", format!("WebGLMemoryGrowthMode.{name}"));
    let mut web = vec![("initialMemorySize", megabytes(limits.initial)), ("maximumMemorySize", megabytes(limits.cap))];
    web.extend(match settings.get(Key::HeapStep) {
        _ if !limits.growth => vec![mode("None")],
        Some(Value::Percent(step)) => {
            vec![mode("Geometric"), ("geometricMemoryGrowthStep", format!("{:.2}f", f64::from(*step) / 100.0))]
        }
        _ => vec![mode("Linear"), ("linearMemoryGrowthStep", megabytes(settings.number(Key::HeapStep)))],
    });
    let aot = pools(settings)
        .map(|pools| format!("PlayerSettings.aotOptions = (PlayerSettings.aotOptions + \",{pools}\").TrimStart(',');"));
    web.into_iter().map(|(name, value)| format!("PlayerSettings.WebGL.{name} = {value};")).chain(aot).collect()
}
