//! A device's settings in the words of Mono, MSBuild and Unity.

use super::images;
use crate::model::units::MIB;
use crate::model::{Key, LEAST_MONO_HEAP, Limits, POOLS, Runtime, Settings, Value, wasm_size};
use crate::platform::flags::{Flags, Format, HEAP};
use crate::platform::web;

pub const FORMATS: &[Format] = &[
    Format { name: "mono", has_lines: false, write: |settings, _| Ok(mono(settings)) },
    Format { name: "msbuild", has_lines: true, write: |settings, _| Ok(msbuild(settings)) },
    Format { name: "unity", has_lines: true, write: |settings, _| Ok(unity(settings)) },
];

const FROM_11: &str =
    "$([MSBuild]::VersionGreaterThanOrEquals($([MSBuild]::ValueOrDefault('$(TargetFrameworkVersion)', '0')), '11.0'))";

fn mono(settings: &Settings) -> Flags {
    Flags { items: for_mono(settings), carried: [of_aot(settings), vec![settings.cap_key(), Key::HeapGrowth]].concat() }
}

fn msbuild(settings: &Settings) -> Flags {
    let carried = [&of_aot(settings)[..], &HEAP, &[Key::Stack, Key::Browser, Key::WasmFeatures, Key::Runtime]].concat();
    Flags { items: for_msbuild(settings, Limits::of(settings)), carried }
}

fn unity(settings: &Settings) -> Flags {
    Flags { items: for_unity(settings, Limits::of(settings)), carried: [&HEAP[..], &[Key::Runtime]].concat() }
}

fn of_aot(settings: &Settings) -> Vec<Key> {
    let mut keys = Vec::new();
    if settings.is_full_aot() {
        keys.extend(POOLS.iter().map(|pool| pool.key));
        keys.push(Key::Interpreter);
    }
    keys.push(Key::AotOnly);
    keys
}

/// A device with a JIT has no pools, as it makes its trampolines as it goes.
fn pools(settings: &Settings) -> Option<String> {
    if !settings.is_full_aot() {
        return None;
    }
    Some(images::pool_options(|key| settings.number(key)).join(","))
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
    let growth = web::device_flags(settings, limits, true, &Default::default())
        .into_iter()
        .filter(|flag| flag.contains("MEMORY_GROWTH"));
    let browser = vec![
        set("WasmBuildNative", "true".into()),
        set("EmccInitialHeapSize", wasm_size(limits.initial).to_string()),
        set("EmccMaximumHeapSize", wasm_size(limits.cap).to_string()),
        set("EmccStackSize", limits.wasm_stack().to_string()),
        append("EmccExtraLDFlags", " ", growth.collect::<Vec<_>>().join(" ")),
        set("WasmEnableSIMD", has("simd")),
        set("WasmEnableExceptionHandling", has("legacy-exceptions")),
        // From .NET 11 it asks for the final form of wasm's exceptions, which browsers got later.
        format!(
            "  <WasmEnableExceptionHandling Condition=\"{FROM_11}\">{}</WasmEnableExceptionHandling>",
            has("exceptions")
        ),
        set("RunAOTCompilation", settings.flag(Key::AotOnly).to_string()),
    ];

    // The variable replaces the SDK's own value, so that is repeated.
    let heap = format!("--setenv=MONO_GC_PARAMS=nursery-size=512k,major=marksweep,{}", heap_size(settings));
    let options = pools(settings).map(|pools| format!("--aot={pools}")).into_iter().chain([heap]);
    let ios = vec![
        set("UseInterpreter", settings.has_interpreter().to_string()),
        append("AppBundleExtraOptions", " ", options.collect::<Vec<_>>().join(" ")),
    ];

    let mut lines = vec!["<Project>".into()];
    lines.extend(property_group("browser", &browser));
    if settings.runtime() == Runtime::NativeAot {
        for system in ["ios", "android"] {
            lines.extend(property_group(system, &[set("PublishAot", "true".into())]));
        }
    } else {
        lines.extend(property_group("ios", &ios));
    }
    if let Some(pools) = pools(settings) {
        // From .NET 11, Android has CoreCLR unless it is told otherwise, and only Mono has pools.
        let android = [set("UseMonoRuntime", "true".into()), append("AndroidAotAdditionalArguments", ",", pools)];
        lines.extend(property_group("android", &android));
    }
    lines.push("</Project>".into());
    lines
}

/// The lines that make MSBuild set these properties for one system only.
fn property_group(system: &str, properties: &[String]) -> Vec<String> {
    let condition = format!("$(RuntimeIdentifier.StartsWith('{system}')) Or $(TargetFramework.Contains('-{system}'))");
    let mut lines = vec![format!("  <PropertyGroup Condition=\"{condition}\">")];
    lines.extend(properties.iter().map(|property| format!("  {property}")));
    lines.push("  </PropertyGroup>".into());
    lines
}

fn for_unity(settings: &Settings, limits: Limits) -> Vec<String> {
    let megabytes = |size: u64| (size / MIB).max(1).to_string();
    let set = |name: &str, value: &str| format!("PlayerSettings.WebGL.{name} = {value};");

    let mut lines =
        vec![set("initialMemorySize", &megabytes(limits.initial)), set("maximumMemorySize", &megabytes(limits.cap))];
    if !limits.growth {
        lines.push(set("memoryGrowthMode", "WebGLMemoryGrowthMode.None"));
    } else if let Some(Value::Percent(step)) = settings.get(Key::HeapStep) {
        lines.push(set("memoryGrowthMode", "WebGLMemoryGrowthMode.Geometric"));
        lines.push(set("geometricMemoryGrowthStep", &format!("{:.2}f", f64::from(*step) / 100.0)));
    } else {
        lines.push(set("memoryGrowthMode", "WebGLMemoryGrowthMode.Linear"));
        lines.push(set("linearMemoryGrowthStep", &megabytes(settings.number(Key::HeapStep))));
    }
    // Unity has made its option for Mono's pools obsolete, and has only IL2CPP on iOS.
    if settings.runtime() == Runtime::Il2cpp {
        let target = "UnityEditor.Build.NamedBuildTarget.Android";
        lines.push(format!("PlayerSettings.SetScriptingBackend({target}, ScriptingImplementation.IL2CPP);"));
    }
    lines
}
