//! The settings that exist. `Key::declaration` is their one table.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::units::{self, KIB, MIB};
use super::value::Type;
use super::{Findings, Named, Unwind, Value, WasmEngine};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize, strum::VariantArray)]
pub enum Key {
    Os,
    Kernel,
    Arch,
    Abis,
    Cpu,
    CpuFeatures,
    Cores,
    Neon,
    D32,
    PageSize,
    MemoryLimit,
    Browser,
    WasmFeatures,
    Screen,
    Scale,
    HeapInitial,
    HeapMax,
    HeapGrowth,
    HeapStep,
    HeapTags,
    Stack,
    ThreadStack,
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
    Runtime,
}

impl Key {
    /// Its name, the type of its value, and its default. A name is a manifest node, or a node and one of its
    /// properties. `Settings` adds the defaults that follow from other settings.
    fn declaration(self) -> (&'static str, Type, Option<Value>) {
        match self {
            Self::Os => ("os", Type::Os, None),
            Self::Kernel => ("os.kernel", Type::Version, None),
            Self::Arch => ("arch", Type::Arch, None),
            Self::Abis => ("abis", Type::Abis, None),
            Self::Cpu => ("cpu", Type::Cpu, None),
            Self::CpuFeatures => ("cpu.features", Type::CpuFeatures, None),
            Self::Cores => ("cpu.cores", Type::Cores, None),
            Self::Neon => ("cpu.neon", Type::Flag, None),
            Self::D32 => ("cpu.d32", Type::Flag, None),
            Self::PageSize => ("page-size", Type::PageSize, Some(Value::Size(4 * KIB))),
            Self::MemoryLimit => ("memory-limit", Type::Size, None),
            Self::Browser => ("browser", Type::Browser, None),
            Self::WasmFeatures => ("wasm-features", Type::Features, None),
            Self::Screen => ("screen", Type::Screen, Some(Value::Screen(360, 640))),
            Self::Scale => ("screen.scale", Type::Scale, Some(Value::Thousandths(2000))),
            Self::HeapInitial => ("heap.initial", Type::Size, None),
            Self::HeapMax => ("heap.max", Type::Size, Some(Value::Size(256 * MIB))),
            Self::HeapGrowth => ("heap.growth", Type::Flag, Some(Value::Flag(true))),
            Self::HeapStep => ("heap.step", Type::SizeOrPercent, Some(Value::Percent(20))),
            Self::HeapTags => ("heap.tags", Type::Flag, None),
            Self::Stack => ("stack", Type::Size, Some(Value::Size(MIB))),
            Self::ThreadStack => ("thread-stack", Type::Size, None),
            Self::AotOnly => ("aot-only", Type::Flag, Some(Value::Flag(false))),
            Self::Interpreter => ("aot-only.interpreter", Type::Flag, Some(Value::Flag(false))),
            Self::MethodTrampolines => ("trampolines.method", Type::Count, Some(Value::Count(4096))),
            Self::RgctxTrampolines => ("trampolines.rgctx", Type::Count, Some(Value::Count(4096))),
            Self::ImtTrampolines => ("trampolines.imt", Type::Count, Some(Value::Count(512))),
            Self::GsharedvtTrampolines => ("trampolines.gsharedvt", Type::Count, Some(Value::Count(512))),
            Self::Unwind => ("unwind", Type::Unwind, Some(Value::Unwind(Unwind::None))),
            Self::Annotate => ("unwind.annotate", Type::Flag, Some(Value::Flag(false))),
            Self::Emulator => ("emulator", Type::Emulator, Some(Value::Emulator(WasmEngine::Node))),
            Self::Jit => ("emulator.jit", Type::Flag, Some(Value::Flag(true))),
            Self::Triple => ("triple", Type::Triple, None),
            Self::Runner => ("runner", Type::Command, None),
            Self::Runtime => ("runtime", Type::Runtime, None),
        }
    }

    pub(super) fn value_type(self) -> Type {
        self.declaration().1
    }

    pub(super) fn default(self) -> Option<Value> {
        self.declaration().2
    }

    /// Reads a value from the words that follow the setting's name.
    pub fn value(self, words: &[&str]) -> Result<Value, Findings> {
        self.value_type().parse(self, words)
    }

    pub fn node(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    pub fn property(self) -> Option<&'static str> {
        self.name().split_once('.').map(|(_, property)| property)
    }

    /// The manifest text that gives this setting a single value.
    pub fn written(self, value: &Value) -> String {
        format!("{} {}", self.node(), self.entry(value))
    }

    /// The same, without the node's name.
    pub fn entry(self, value: &Value) -> String {
        let value = match value {
            Value::Flag(flag) => format!("#{flag}"),
            Value::Count(_) | Value::Thousandths(_) => value.to_string(),
            Value::Screen(width, height) => format!("{width} {height}"),
            other => format!("\"{other}\""),
        };
        match self.property() {
            Some(property) => format!("{property}={value}"),
            None => value,
        }
    }

    /// A figure that was measured for a setting that is a size or a count.
    pub fn measurement(self, number: u64) -> String {
        if self.value_type() == Type::Count { number.to_string() } else { units::rough_size(number) }
    }

    /// For a setting that is a size or a count.
    pub fn with_number(self, number: u64) -> Value {
        if self.value_type() == Type::Count { Value::Count(number) } else { Value::Size(number) }
    }
}

impl From<Key> for &'static str {
    fn from(key: Key) -> Self {
        key.declaration().0
    }
}

impl Named for Key {
    const WHAT: &str = "setting";
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A part of a target that a finding can blame, but that `--set` cannot change.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Debug,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Clause {
    #[strum(serialize = "budget.size")]
    BudgetSize,
    #[strum(serialize = "budget.increase")]
    BudgetIncrease,
    #[strum(serialize = "budget.download")]
    BudgetDownload,
    #[strum(serialize = "budget.instructions")]
    BudgetInstructions,
    #[strum(serialize = "expect.exit")]
    ExpectExit,
    #[strum(serialize = "expect.stdout")]
    ExpectStdout,
    Timeout,
    Until,
    Play,
    Env,
    Files,
    Tests,
    /// All of the pools together.
    Trampolines,
}

impl Named for Clause {
    const WHAT: &str = "part of a target";
}

/// What a finding names as the thing to change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub enum Setting {
    Key(Key),
    Clause(Clause),
}

impl Setting {
    pub fn parse(name: &str) -> Option<Self> {
        Key::parse(name).map(Self::Key).or_else(|_| Clause::parse(name).map(Self::Clause)).ok()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Key(key) => key.name(),
            Self::Clause(clause) => clause.name(),
        }
    }

    pub fn key(self) -> Option<Key> {
        match self {
            Self::Key(key) => Some(key),
            Self::Clause(_) => None,
        }
    }
}

impl From<Key> for Setting {
    fn from(key: Key) -> Self {
        Self::Key(key)
    }
}

impl From<Clause> for Setting {
    fn from(clause: Clause) -> Self {
        Self::Clause(clause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_parses_back() {
        for key in Key::all() {
            assert_eq!(Setting::parse(key.name()), Some(Setting::Key(key)));
        }
        for clause in Clause::all() {
            assert_eq!(Setting::parse(clause.name()), Some(Setting::Clause(clause)));
        }
        assert_eq!(Key::parse("heap.mx").unwrap_err().advice(), "did you mean `heap.max`?");
    }

    #[test]
    fn every_default_is_of_its_keys_type() {
        for key in Key::all() {
            if let Some(default) = key.default() {
                assert_eq!(key.value(&[&default.to_string()]).unwrap(), default, "{key}");
            }
        }
    }

    #[test]
    fn a_setting_is_written_as_in_a_manifest() {
        assert_eq!(Key::HeapMax.written(&Value::Size(64 * MIB)), r#"heap max="64MiB""#);
        assert_eq!(Key::AotOnly.written(&Value::Flag(true)), "aot-only #true");
        assert_eq!(Key::ImtTrampolines.written(&Value::Count(64)), "trampolines imt=64");
    }
}
