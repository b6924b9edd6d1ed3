//! Architectures and processor models.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Findings, Named, listing, mistake, table, unknown};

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
pub enum Arch {
    #[strum(serialize = "armv7")]
    Armv7,
    #[strum(serialize = "arm64")]
    Arm64,
    #[strum(serialize = "x86_64")]
    X86_64,
}

impl Named for Arch {
    const WHAT: &str = "architecture";
}

impl Arch {
    pub fn triple(self) -> &'static str {
        match self {
            Self::Armv7 => "arm-linux-gnueabihf",
            Self::Arm64 => "aarch64-linux-gnu",
            Self::X86_64 => "x86_64-linux-gnu",
        }
    }

    /// As qemu, Rust and the first part of a triple spell it.
    pub fn machine(self) -> &'static str {
        self.triple().split('-').next().unwrap_or_default()
    }

    /// The size of a pointer.
    pub fn word(self) -> usize {
        if self == Self::Armv7 { 4 } else { 8 }
    }

    pub fn is_that_of(self, triple: &str) -> bool {
        let is_arm64 = triple.starts_with("aarch64") || triple.starts_with("arm64");
        match self {
            Self::Arm64 => is_arm64,
            Self::Armv7 => !is_arm64 && (triple.starts_with("arm") || triple.starts_with("thumb")),
            Self::X86_64 => triple.starts_with("x86_64"),
        }
    }

    pub fn is_host(self) -> bool {
        self.machine() == std::env::consts::ARCH
    }
}

#[derive(Deserialize, Debug)]
pub struct Cpu {
    #[serde(rename = "#0")]
    pub model: String,
    arch: String,
    flag: String,
    fpu: Option<String>,
    vfp: Option<String>,
    has: Option<String>,
    /// Its number in `/proc/cpuinfo`.
    pub part: Option<String>,
}

/// A name for several features.
#[derive(Deserialize)]
struct Set {
    #[serde(rename = "#0")]
    name: String,
    has: String,
}

#[derive(Deserialize)]
struct Cpus {
    cpu: Vec<Cpu>,
    set: Vec<Set>,
}

static CPUS: LazyLock<Cpus> = LazyLock::new(|| table(include_str!("../../toolchains/cpus.kdl")));

/// The features of arm64 that both gcc and clang can add to a model, each with their word for it. SVE is left out, as
/// no phone's own toolchain turns it on for a whole program.
const EXTENSIONS: [(&str, &str); 12] = [
    ("crc", "crc"),
    ("lse", "lse"),
    ("aes", "aes"),
    ("sha2", "sha2"),
    ("sha3", "sha3"),
    ("sm4", "sm4"),
    ("fullfp16", "fp16"),
    ("fp16fml", "fp16fml"),
    ("dotprod", "dotprod"),
    ("rcpc", "rcpc"),
    ("i8mm", "i8mm"),
    ("bf16", "bf16"),
];

/// In LLVM's names.
pub type CpuFeatures = BTreeSet<&'static str>;

fn expand(names: &'static str) -> CpuFeatures {
    let mut features = CpuFeatures::new();
    for name in names.split_whitespace() {
        match CPUS.set.iter().find(|set| set.name == name) {
            Some(set) => features.extend(expand(&set.has)),
            None => features.extend([name]),
        }
    }
    features
}

pub fn all_cpu_features() -> CpuFeatures {
    expand("all")
}

/// A feature or a set of them, that a device has beyond its CPU's model or lacks.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct FeatureChange {
    name: &'static str,
    is_added: bool,
}

impl FeatureChange {
    /// Reads a word like `+i8mm` or `-crc`.
    pub fn parse(word: &str) -> Result<Self, Findings> {
        let name = word.strip_prefix(['+', '-']).unwrap_or(word);
        let known = || all_cpu_features().into_iter().chain(CPUS.set.iter().map(|set| set.name.as_str()));
        match known().find(|own| own.eq_ignore_ascii_case(name)) {
            Some(name) => Ok(Self { name, is_added: !word.starts_with('-') }),
            None => Err(unknown("CPU feature", name, known())),
        }
    }

    pub fn apply(self, features: &mut CpuFeatures) {
        for feature in expand(self.name) {
            if self.is_added {
                features.insert(feature);
            } else {
                features.remove(feature);
            }
        }
    }
}

impl fmt::Display for FeatureChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_added { '+' } else { '-' }, self.name)
    }
}

impl Cpu {
    fn of(arch: Arch) -> impl Iterator<Item = &'static Self> {
        CPUS.cpu.iter().filter(move |cpu| cpu.arch == arch.name())
    }

    pub fn default_for(arch: Arch) -> &'static Self {
        Self::of(arch).next().expect("every architecture has a CPU")
    }

    /// The model's name as qemu spells it.
    pub fn parse_model(text: &str) -> Result<&'static str, Findings> {
        let models = || CPUS.cpu.iter().map(|cpu| cpu.model.as_str());
        models().find(|model| model.eq_ignore_ascii_case(text)).ok_or_else(|| unknown("CPU model", text, models()))
    }

    pub fn find(model: &str, arch: Arch) -> Result<&'static Self, Findings> {
        Self::of(arch).find(|cpu| cpu.model == model).ok_or_else(|| {
            let models = listing(Self::of(arch).map(|cpu| format!("`{}`", cpu.model)));
            mistake(format!("`{model}` is no {} CPU", arch.name()), format!("set `cpu` to one of {models}"))
        })
    }

    pub fn features(&'static self) -> CpuFeatures {
        expand(self.has.as_deref().unwrap_or_default())
    }

    /// The models that have all of some features, with the fewest more first. It is itself the first, if it has them.
    pub fn covering(&'static self, features: &CpuFeatures) -> Vec<&'static Self> {
        let mut models = self.kin();
        models.retain(|model| model.features().is_superset(features));
        models.sort_by_key(|model| (model.model != self.model, model.features().len()));
        models
    }

    /// Itself, and then the models that have no feature which it lacks, with the most first.
    pub fn covered(&'static self) -> Vec<&'static Self> {
        let mut models = self.kin();
        models.retain(|model| model.features().is_subset(&self.features()));
        models.sort_by_key(|model| (model.model != self.model, std::cmp::Reverse(model.features().len())));
        models
    }

    /// Only the features of ARM's models are known, so no other model can stand in for another.
    fn kin(&'static self) -> Vec<&'static Self> {
        let is_kin = |model: &&Self| model.arch == self.arch && (model.has.is_some() || model.model == self.model);
        CPUS.cpu.iter().filter(is_kin).collect()
    }

    /// `features` are those of the device.
    pub fn compiler_flags(&'static self, features: &CpuFeatures) -> Vec<String> {
        let fpu = if features.contains("neon") {
            self.fpu.clone()
        } else if features.contains("d32") {
            self.vfp.clone()
        } else {
            self.vfp.as_ref().map(|vfp| format!("{vfp}-d16"))
        };

        let mut flags = vec![self.flag.clone()];
        if self.arch == Arch::Arm64.name() {
            let own = self.features();
            for (feature, extension) in EXTENSIONS {
                if own.contains(feature) != features.contains(feature) {
                    flags[0] += &format!("+{}{extension}", if own.contains(feature) { "no" } else { "" });
                }
            }
        }
        if let Some(fpu) = fpu {
            flags.push(format!("-mfpu={fpu}"));
        }
        flags
    }
}
