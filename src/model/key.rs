//! The settings that exist, how each is spelled, and the values that it takes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::units::{self, KIB};
use super::{Arch, Browser, Cpu, Named, Placeholder, Problem, Template, WasmEngine, unknown, wasm_features};

const EXAMPLE_TRIPLE: &str = "aarch64-linux-android21";
const MOST_TRAMPOLINES: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Key {
    Arch,
    Cpu,
    Neon,
    D32,
    PageSize,
    MemoryLimit,
    Browser,
    WasmFeatures,
    HeapInitial,
    HeapMax,
    HeapGrowth,
    HeapStep,
    Stack,
    AotOnly,
    Interpreter,
    MethodTrampolines,
    RgctxTrampolines,
    ImtTrampolines,
    GsharedvtTrampolines,
    Unwind,
    Annotate,
    Emulator,
    Jit,
    Triple,
    Runner,
}

/// A name is a manifest node, or a node and one of its properties.
impl Named for Key {
    const WHAT: &str = "setting";
    const NAMES: &[(&str, Self)] = &[
        ("arch", Self::Arch),
        ("cpu", Self::Cpu),
        ("cpu.neon", Self::Neon),
        ("cpu.d32", Self::D32),
        ("page-size", Self::PageSize),
        ("memory-limit", Self::MemoryLimit),
        ("browser", Self::Browser),
        ("wasm-features", Self::WasmFeatures),
        ("heap.initial", Self::HeapInitial),
        ("heap.max", Self::HeapMax),
        ("heap.growth", Self::HeapGrowth),
        ("heap.step", Self::HeapStep),
        ("stack", Self::Stack),
        ("aot-only", Self::AotOnly),
        ("aot-only.interpreter", Self::Interpreter),
        ("trampolines.method", Self::MethodTrampolines),
        ("trampolines.rgctx", Self::RgctxTrampolines),
        ("trampolines.imt", Self::ImtTrampolines),
        ("trampolines.gsharedvt", Self::GsharedvtTrampolines),
        ("unwind", Self::Unwind),
        ("unwind.annotate", Self::Annotate),
        ("emulator", Self::Emulator),
        ("emulator.jit", Self::Jit),
        ("triple", Self::Triple),
        ("runner", Self::Runner),
    ];
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Unwind {
    None,
    Auto,
    Exidx,
    Cfi,
    Both,
}

impl Named for Unwind {
    const WHAT: &str = "kind of unwind table";
    const NAMES: &[(&str, Self)] =
        &[("none", Self::None), ("auto", Self::Auto), ("exidx", Self::Exidx), ("cfi", Self::Cfi), ("both", Self::Both)];
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Value {
    Flag(bool),
    Size(u64),
    Count(u64),
    Percent(u32),
    Arch(Arch),
    Cpu(&'static str),
    Browser(Browser),
    Features(Vec<&'static str>),
    Unwind(Unwind),
    Emulator(WasmEngine),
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
            Self::Arch(arch) => f.write_str(arch.name()),
            Self::Cpu(model) => f.write_str(model),
            Self::Browser(browser) => write!(f, "{browser}"),
            Self::Features(features) => f.write_str(&features.join(",")),
            Self::Unwind(unwind) => f.write_str(unwind.name()),
            Self::Emulator(engine) => f.write_str(engine.name()),
            Self::Triple(triple) => f.write_str(triple),
            Self::Command(words) => f.write_str(&crate::engine::shell::joined(words.iter())),
        }
    }
}

impl Key {
    pub fn node(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    pub fn property(self) -> Option<&'static str> {
        self.name().split_once('.').map(|(_, property)| property)
    }

    /// Reads a value from the words that follow the setting's name.
    pub fn value(self, words: &[&str]) -> Result<Value, Problem> {
        match (self, words) {
            (Self::WasmFeatures, _) => parse_features(words),
            (Self::Browser, [name, version]) => Browser::parse(name, version).map(Value::Browser),
            (Self::Browser, _) => {
                Err(Problem::new("`browser` takes a name and a version", r#"write `browser "safari" "12.5"`"#))
            }
            (Self::Runner, _) => parse_runner(words),
            (_, [word]) => self.single_value(word),
            _ => {
                let fix = format!("write it like `{}`", self.written(&self.example()));
                Err(Problem::new(format!("`{self}` takes one value"), fix))
            }
        }
    }

    fn single_value(self, word: &str) -> Result<Value, Problem> {
        match self.example() {
            Value::Arch(_) => Arch::parse(word).map(Value::Arch),
            Value::Cpu(_) => Cpu::parse_model(word).map(Value::Cpu),
            Value::Unwind(_) => Unwind::parse(word).map(Value::Unwind),
            Value::Emulator(_) => WasmEngine::parse(word).map(Value::Emulator),
            Value::Triple(_) => parse_triple(word),
            Value::Flag(_) => match word.trim_start_matches('#').parse() {
                Ok(flag) => Ok(Value::Flag(flag)),
                Err(_) => Err(Problem::new(format!("`{self}` cannot be `{word}`"), "write `#true` or `#false`")),
            },
            Value::Count(_) => match word.parse() {
                Ok(count @ ..=MOST_TRAMPOLINES) => Ok(Value::Count(count)),
                _ => Err(Problem::new(
                    format!("`{self}` cannot be `{word}`"),
                    format!("write a whole number from 0 to {MOST_TRAMPOLINES}"),
                )),
            },
            _ if self == Self::HeapStep && word.ends_with('%') => units::parse_percent(word).map(Value::Percent),
            _ => match units::parse_size(word)? {
                size if self == Self::PageSize && ![4, 8, 16, 32, 64].map(|n| n * KIB).contains(&size) => {
                    Err(Problem::new(format!("`{word}` is no page size"), "write a power of two from 4KiB to 64KiB"))
                }
                size => Ok(Value::Size(size)),
            },
        }
    }

    /// A value of the type that this setting takes.
    fn example(self) -> Value {
        match self {
            Self::Arch => Value::Arch(Arch::Arm64),
            Self::Cpu => Value::Cpu("cortex-a53"),
            Self::Unwind => Value::Unwind(Unwind::Auto),
            Self::Emulator => Value::Emulator(WasmEngine::Jsc),
            Self::Triple => Value::Triple(EXAMPLE_TRIPLE.into()),
            Self::Neon
            | Self::D32
            | Self::HeapGrowth
            | Self::AotOnly
            | Self::Interpreter
            | Self::Annotate
            | Self::Jit => Value::Flag(true),
            Self::PageSize => Value::Size(16 * KIB),
            Self::Stack => Value::Size(256 * KIB),
            _ if self.node() == "trampolines" => Value::Count(1024),
            _ => Value::Size(64 * units::MIB),
        }
    }

    /// The manifest text that gives this setting a single value.
    pub fn written(self, value: &Value) -> String {
        format!("{} {}", self.node(), self.entry(value))
    }

    /// The same, without the node's name.
    pub fn entry(self, value: &Value) -> String {
        let value = match value {
            Value::Flag(flag) => format!("#{flag}"),
            Value::Count(count) => count.to_string(),
            other => format!("\"{other}\""),
        };
        self.property().map(|property| format!("{property}=")).unwrap_or_default() + &value
    }

    /// A figure that was measured for a setting that is a size or a count.
    pub fn measurement(self, number: u64) -> String {
        if let Value::Count(_) = self.example() { number.to_string() } else { units::rough_size(number) }
    }

    /// For a setting that is a size or a count.
    pub fn with_number(self, number: u64) -> Value {
        if let Value::Count(_) = self.example() { Value::Count(number) } else { Value::Size(number) }
    }
}

fn parse_triple(text: &str) -> Result<Value, Problem> {
    match text.contains('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        true => Ok(Value::Triple(text.into())),
        false => Err(Problem::new(format!("`{text}` is no triple"), format!("write one like \"{EXAMPLE_TRIPLE}\""))),
    }
}

fn parse_runner(words: &[&str]) -> Result<Value, Problem> {
    let templates = words.iter().map(|word| Template::parse(word, Placeholder::OF_RUNNERS));
    let templates = templates.collect::<Result<Vec<_>, _>>()?;
    if templates.iter().skip(1).flat_map(Template::placeholders).all(|used| used != Placeholder::Program) {
        let fix = r#"write it like `runner "./run.sh" "{program}" "{args}"`"#;
        return Err(Problem::new("a runner has to be given the `{program}`", fix));
    }
    Ok(Value::Command(words.iter().map(|&word| word.into()).collect()))
}

fn parse_features(words: &[&str]) -> Result<Value, Problem> {
    if let Some(stranger) = words.iter().find(|&&word| !wasm_features().any(|feature| feature == word)) {
        return Err(unknown("wasm feature", stranger, wasm_features()));
    }
    Ok(Value::Features(wasm_features().filter(|feature| words.contains(feature)).collect()))
}
