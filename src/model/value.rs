//! The values that settings take, and how each type of them is read from words.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::units::{self, KIB, MIB};
use super::{
    Abi, Arch, Browser, Cpu, FeatureChange, Findings, Key, Named, Os, Placeholder, Runtime, Template, Version,
    WasmEngine, mistake, unknown, wasm_features,
};

const EXAMPLE_TRIPLE: &str = "aarch64-linux-android21";
const LARGEST_COUNT: u64 = 1_000_000;
const MOST_CORES: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Unwind {
    None,
    Auto,
    Exidx,
    Cfi,
    Both,
}

impl Named for Unwind {
    const WHAT: &str = "kind of unwind table";
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Value {
    Flag(bool),
    Size(u64),
    Count(u64),
    Percent(u32),
    Thousandths(u32),
    /// A width and a height.
    Screen(u32, u32),
    Os(Os),
    Version(Version),
    Arch(Arch),
    Abis(Vec<Abi>),
    Cpu(&'static str),
    CpuFeatures(Vec<FeatureChange>),
    Browser(Browser),
    Features(Vec<&'static str>),
    Unwind(Unwind),
    Emulator(WasmEngine),
    Runtime(Runtime),
    Triple(String),
    Command(Vec<String>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Size(bytes) => f.write_str(&units::size(*bytes)),
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Thousandths(number) => write!(f, "{}", f64::from(*number) / 1000.0),
            Self::Screen(width, height) => write!(f, "{width}x{height}"),
            Self::Os(os) => write!(f, "{os}"),
            Self::Version(version) => write!(f, "{version}"),
            Self::Arch(arch) => f.write_str(arch.name()),
            Self::Abis(abis) => f.write_str(&abis.iter().map(|abi| abi.name()).collect::<Vec<_>>().join(",")),
            Self::CpuFeatures(changes) => {
                f.write_str(&changes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
            }
            Self::Cpu(model) => f.write_str(model),
            Self::Browser(browser) => write!(f, "{browser}"),
            Self::Features(features) => f.write_str(&features.join(",")),
            Self::Unwind(unwind) => f.write_str(unwind.name()),
            Self::Emulator(engine) => f.write_str(engine.name()),
            Self::Runtime(runtime) => f.write_str(runtime.name()),
            Self::Triple(triple) => f.write_str(triple),
            Self::Command(words) => f.write_str(&crate::engine::shell::joined(words.iter())),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Type {
    Flag,
    Size,
    PageSize,
    SizeOrPercent,
    Count,
    Cores,
    Screen,
    Scale,
    Os,
    Version,
    Arch,
    Abis,
    Cpu,
    CpuFeatures,
    Browser,
    Features,
    Unwind,
    Emulator,
    Runtime,
    Triple,
    Command,
}

impl Type {
    /// Reads a value from the words that follow the name of `key`.
    pub fn parse(self, key: Key, words: &[&str]) -> Result<Value, Findings> {
        let single = |example: Value| match words {
            [word] => Ok(*word),
            _ => Err(mistake(format!("`{key}` takes one value"), format!("write it like `{}`", key.written(&example)))),
        };
        match self {
            Self::Flag => parse_flag(key, single(Value::Flag(true))?),
            Self::Size => {
                let example = if matches!(key, Key::Stack | Key::ThreadStack) { 256 * KIB } else { 64 * MIB };
                units::parse_size(single(Value::Size(example))?).map(Value::Size)
            }
            Self::PageSize => parse_page_size(single(Value::Size(16 * KIB))?),
            Self::SizeOrPercent => match single(Value::Percent(20))? {
                word if word.ends_with('%') => units::parse_percent(word).map(Value::Percent),
                word => units::parse_size(word).map(Value::Size),
            },
            Self::Count => parse_count(key, single(Value::Count(1024))?),
            Self::Cores => match single(Value::Count(8))?.parse() {
                Ok(count @ 1..=MOST_CORES) => Ok(Value::Count(count)),
                _ => Err(mistake(format!("`{key}` is a number from 1 to {MOST_CORES}"), "write it like `cpu cores=8`")),
            },
            Self::Screen => parse_screen(words),
            Self::Scale => parse_scale(single(Value::Thousandths(2000))?),
            Self::Os => match words {
                [name, version] => Os::parse(name, version).map(Value::Os),
                _ => Err(mistake("`os` takes a name and a version", r#"write `os "android" "8.1"`"#)),
            },
            Self::Version => parse_version(single(Value::Version(Version([4, 9, 0, 0])))?),
            Self::Abis => parse_abis(words),
            Self::CpuFeatures => parse_cpu_features(words),
            Self::Arch => Arch::parse(single(Value::Arch(Arch::Arm64))?).map(Value::Arch),
            Self::Cpu => Cpu::parse_model(single(Value::Cpu("cortex-a53"))?).map(Value::Cpu),
            Self::Browser => match words {
                [name, version] => Browser::parse(name, version).map(Value::Browser),
                _ => Err(mistake("`browser` takes a name and a version", r#"write `browser "safari" "12.5"`"#)),
            },
            Self::Features => parse_features(words),
            Self::Unwind => Unwind::parse(single(Value::Unwind(Unwind::Auto))?).map(Value::Unwind),
            Self::Emulator => WasmEngine::parse(single(Value::Emulator(WasmEngine::Jsc))?).map(Value::Emulator),
            Self::Runtime => Runtime::parse(single(Value::Runtime(Runtime::Il2cpp))?).map(Value::Runtime),
            Self::Triple => parse_triple(single(Value::Triple(EXAMPLE_TRIPLE.into()))?),
            Self::Command => parse_runner(words),
        }
    }

    /// The words in the text that follows `=` in a `--set`.
    pub fn split(self, text: &str) -> Vec<String> {
        match self {
            Self::Os | Self::Abis | Self::Browser | Self::Features | Self::Screen => {
                text.split([' ', ',', ':']).filter(|word| !word.is_empty()).map(String::from).collect()
            }
            Self::Command => shlex::split(text).unwrap_or_default(),
            _ => vec![text.trim().trim_matches('"').into()],
        }
    }
}

fn parse_flag(key: Key, word: &str) -> Result<Value, Findings> {
    match word.trim_start_matches('#').parse() {
        Ok(flag) => Ok(Value::Flag(flag)),
        Err(_) => Err(mistake(format!("`{key}` cannot be `{word}`"), "write `#true` or `#false`")),
    }
}

fn parse_count(key: Key, word: &str) -> Result<Value, Findings> {
    match word.parse() {
        Ok(count @ ..=LARGEST_COUNT) => Ok(Value::Count(count)),
        _ => Err(mistake(
            format!("`{key}` cannot be `{word}`"),
            format!("write a whole number from 0 to {LARGEST_COUNT}"),
        )),
    }
}

/// Takes `360 640` and `360x640`.
fn parse_screen(words: &[&str]) -> Result<Value, Findings> {
    let sides: Vec<_> = words.iter().flat_map(|word| word.split('x')).map(str::parse).collect();
    match sides[..] {
        [Ok(width @ 100..=2000), Ok(height @ 100..=2000)] => Ok(Value::Screen(width, height)),
        _ => Err(mistake(
            "`screen` takes a width and a height, each from 100 to 2000 CSS pixels",
            "write it like `screen 360 640 scale=2`",
        )),
    }
}

fn parse_scale(word: &str) -> Result<Value, Findings> {
    match word.parse::<f64>() {
        Ok(scale @ 1.0..=4.0) => Ok(Value::Thousandths((scale * 1000.0).round() as u32)),
        _ => Err(mistake(format!("`scale` cannot be `{word}`"), "write a number from 1 to 4, like 2.625")),
    }
}

fn parse_version(word: &str) -> Result<Value, Findings> {
    match Version::parse(word) {
        Some(version) => Ok(Value::Version(version)),
        None => Err(mistake(format!("`{word}` is not a version"), r#"write one like "4.9""#)),
    }
}

fn parse_abis(words: &[&str]) -> Result<Value, Findings> {
    if words.is_empty() {
        return Err(mistake("`abis` takes at least one name", r#"write `abis "arm64-v8a" "armeabi-v7a"`"#));
    }
    words.iter().map(|word| Abi::parse(word)).collect::<Result<_, _>>().map(Value::Abis)
}

fn parse_cpu_features(words: &[&str]) -> Result<Value, Findings> {
    let changes = words.iter().flat_map(|word| word.split([' ', ','])).filter(|word| !word.is_empty());
    changes.map(FeatureChange::parse).collect::<Result<_, _>>().map(Value::CpuFeatures)
}

fn parse_page_size(word: &str) -> Result<Value, Findings> {
    let size = units::parse_size(word)?;
    if !size.is_power_of_two() || !(4 * KIB..=64 * KIB).contains(&size) {
        return Err(mistake(format!("`{word}` is no page size"), "write a power of two from 4KiB to 64KiB"));
    }
    Ok(Value::Size(size))
}

fn parse_triple(text: &str) -> Result<Value, Findings> {
    if !text.contains('-') || !text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err(mistake(format!("`{text}` is no triple"), format!("write one like \"{EXAMPLE_TRIPLE}\"")));
    }
    Ok(Value::Triple(text.into()))
}

fn parse_runner(words: &[&str]) -> Result<Value, Findings> {
    let templates = words.iter().map(|word| Template::parse(word, Placeholder::OF_RUNNERS));
    let templates = templates.collect::<Result<Vec<_>, _>>()?;
    if templates.iter().skip(1).flat_map(Template::placeholders).all(|used| used != Placeholder::Program) {
        let fix = r#"write it like `runner "./run.sh" "{program}" "{args}"`"#;
        return Err(mistake("a runner has to be given the `{program}`", fix));
    }
    Ok(Value::Command(words.iter().map(|&word| word.into()).collect()))
}

fn parse_features(words: &[&str]) -> Result<Value, Findings> {
    if let Some(name) = words.iter().find(|&&word| !wasm_features().any(|feature| feature == word)) {
        return Err(unknown("wasm feature", name, wasm_features()));
    }
    Ok(Value::Features(wasm_features().filter(|feature| words.contains(feature)).collect()))
}
