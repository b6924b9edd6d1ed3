//! One target on one device, with everything about it resolved.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::GlobMatcher;

use super::units::{self, KIB, MIB};
use super::{
    Arch, Code, Finding, Input, Key, Layer, Located, Named, Origin, Place, Settings, Severity, Value, Variant,
};
use crate::engine::FilePath;

const MEASURE: &str = " (`handheld fit` measures it)";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Program,
    Library,
    Shared,
}

impl Named for Kind {
    const WHAT: &str = "kind";
    const NAMES: &[(&str, Self)] = &[("program", Self::Program), ("library", Self::Library), ("shared", Self::Shared)];
}

/// What a toolchain's outputs run on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Platform {
    Emscripten,
    Native,
    Mono,
}

/// What a manifest may say to a toolchain. Checking it needs none of the toolchain's programs.
#[derive(Debug)]
pub struct ToolchainSpec {
    pub name: &'static str,
    pub platform: Platform,
    pub kinds: &'static [Kind],
    pub extensions: &'static [&'static str],
    /// Nodes of a target that mean nothing to it.
    pub unused_nodes: &'static [&'static str],
    /// The tools that a `toolchain` block may choose.
    pub tools: &'static [&'static str],
    /// Regular expressions for raw flags that would set a managed setting. Flags are joined by spaces to be matched.
    pub managed_flags: &'static [(&'static str, Key)],
}

/// A `toolchain` block.
#[derive(Clone, Default, Debug)]
pub struct ToolChoices {
    /// A name to look for on `PATH`, or, if it has a slash, a path from the project's folder.
    pub tools: BTreeMap<String, Located<String>>,
    pub version: Option<Located<String>>,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub name: String,
    pub place: Place,
    pub is_abstract: bool,
    pub tags: Vec<String>,
    /// Its ancestors' settings, then its own.
    pub layers: Vec<Layer>,
}

impl Device {
    pub fn settings(&self, overrides: &Layer) -> Settings {
        Settings::merge(self.layers.iter().chain([overrides]))
    }

    /// Selectors ask this of every device, so it does without merging the rest.
    pub fn arch(&self, overrides: &Layer) -> Option<Arch> {
        let values = self.layers.iter().chain([overrides]).flat_map(|layer| &layer.0);
        values.rev().find_map(|(_, value, _)| if let Value::Arch(arch) = value { Some(*arch) } else { None })
    }
}

#[derive(Clone, Debug)]
pub enum Reference {
    File(FilePath),
    /// One of the runtime's own assemblies, such as `System.Core`.
    Framework(String),
}

#[derive(Clone, Debug)]
pub struct Run {
    /// Nothing, for the run of a program that declares none.
    pub name: Option<String>,
    pub place: Place,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub exit: Option<Located<i32>>,
    pub stdout: Option<Located<String>>,
    pub timeout: Option<Located<Duration>>,
    pub until: Option<Located<Until>>,
    /// A script that loads the program, and is run in its place.
    pub driver: Option<FilePath>,
    /// What the program finds, each list from the folder that the names of its files start from.
    pub files: Vec<(FilePath, Vec<Input>)>,
}

/// When a program that never exits has done enough.
#[derive(Clone, Debug)]
pub enum Until {
    Frames(u32),
    Stdout(String),
}

/// Files that are packaged with a program.
#[derive(Clone, Debug)]
pub struct Preload {
    pub files: Vec<Input>,
    /// The file or folder that `at` stands for. Nothing, for a step's.
    pub base: Option<FilePath>,
    pub at: String,
}

impl Run {
    pub fn plain(place: &Place) -> Self {
        let (args, env, files) = Default::default();
        let (name, exit, stdout, timeout, until, driver) = Default::default();
        Self { name, place: place.clone(), args, env, exit, stdout, timeout, until, driver, files }
    }

    pub fn awaited_text(&self) -> Option<&str> {
        let Until::Stdout(text) = &self.until.as_ref()?.value else { return None };
        Some(text)
    }

    pub fn awaited_frames(&self) -> Option<u32> {
        let Until::Frames(frames) = self.until.as_ref()?.value else { return None };
        Some(frames)
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        self.name.as_ref().map_or("the program".into(), |name| format!("run \"{name}\""))
    }
}

#[derive(Clone, Debug)]
pub struct Allow {
    pub code: Located<Code>,
    pub symbol: Option<GlobMatcher>,
    pub reason: Option<String>,
}

impl Allow {
    pub fn matches(&self, finding: &Finding) -> bool {
        let symbol_matches = |glob: &GlobMatcher| finding.symbol.as_ref().is_some_and(|symbol| glob.is_match(symbol));
        self.code.value == finding.code && self.symbol.as_ref().is_none_or(symbol_matches)
    }
}

/// What a target, or one of its `on` blocks, says beside settings.
#[derive(Clone, Default, Debug)]
pub struct Recipe {
    pub sources: Vec<Input>,
    pub includes: Vec<Input>,
    pub inputs: Vec<Input>,
    pub preloads: Vec<Preload>,
    /// Those that any of its lists of files names.
    pub steps: Vec<Located<String>>,
    pub defines: Vec<String>,
    pub flags: Vec<String>,
    pub link_flags: Vec<String>,
    pub deps: Vec<Located<String>>,
    pub references: Vec<Located<Reference>>,
    pub runs: Vec<Run>,
    pub allows: Vec<Allow>,
    pub size_budget: Option<Located<u64>>,
    /// Patterns for the functions that a debugger steps through beside those in assembly.
    pub stepped: Vec<String>,
}

impl Recipe {
    pub fn all_flags(&self) -> impl Iterator<Item = &String> {
        self.flags.iter().chain(&self.link_flags)
    }

    pub fn uses_threads(&self) -> bool {
        self.all_flags().any(|flag| flag == "-pthread" || (flag.contains("USE_PTHREADS") && !flag.ends_with("=0")))
    }

    pub fn add(&mut self, other: &Self) {
        let other = other.clone();
        for (list, more) in
            [(&mut self.sources, other.sources), (&mut self.includes, other.includes), (&mut self.inputs, other.inputs)]
        {
            let mut seen: std::collections::HashSet<_> = list.iter().cloned().collect();
            list.extend(more.into_iter().filter(|path| seen.insert(path.clone())));
        }
        self.preloads.extend(other.preloads);
        self.steps.extend(other.steps);
        self.defines.extend(other.defines);
        self.flags.extend(other.flags);
        self.link_flags.extend(other.link_flags);
        self.deps.extend(other.deps);
        self.references.extend(other.references);
        self.runs.extend(other.runs);
        self.allows.extend(other.allows);
        self.size_budget = other.size_budget.or(self.size_budget.take());
    }
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub target: Located<String>,
    pub device: Located<String>,
    pub toolchain: &'static ToolchainSpec,
    pub kind: Kind,
    pub settings: Settings,
    pub recipe: Recipe,
    pub variant: Variant,
}

impl Cell {
    /// "target/device", as reports name it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.target.value, self.device.value)
    }

    /// Why this device cannot take this toolchain.
    pub fn obstacle(&self) -> Option<String> {
        (self.toolchain.platform != Platform::Emscripten && self.settings.arch().is_none())
            .then(|| format!("device \"{}\" has no `arch`, so it takes only wasm targets", self.device.value))
    }

    /// Whether the manifest says that the program gets by when an allocation is refused.
    pub fn copes_with_refusal(&self) -> bool {
        self.recipe.allows.iter().any(|allow| allow.code.value == Code::HeapExhausted)
    }

    /// Gives a finding its line, and turns it into a note if the manifest allows it.
    pub fn review(&self, mut finding: Finding) -> Finding {
        if finding.place.is_none() {
            let key = finding.setting.as_deref().and_then(|name| Key::parse(name).ok());
            finding.place = Some(key.map_or(&self.target.place, |key| self.home(key)).clone());
        }
        if let Some(allow) = self.recipe.allows.iter().find(|allow| allow.matches(&finding)) {
            let (first, rest) = finding.message.split_at(finding.message.find('\n').unwrap_or(finding.message.len()));
            let reason = allow.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            finding.message = format!("{first} (allowed{reason}){rest}");
            finding.severity = Severity::Note;
        }
        finding
    }

    /// The line on which a setting is written, or the one under which it would be.
    fn home(&self, key: Key) -> &Place {
        let block = if self.device.place.is_built_in() { &self.target.place } else { &self.device.place };
        self.settings.place(key).unwrap_or(block)
    }

    /// Says how to give a setting another value.
    pub fn edit(&self, key: Key, value: &Value) -> String {
        let (written, device) = (key.written(value), &self.device.value);
        match self.settings.origin(key) {
            Origin::CommandLine => format!("try `--set {key}={value}`"),
            Origin::Written(place) if !place.is_built_in() => format!("try `{written}`"),
            _ if self.device.place.is_built_in() => format!("add `on \"{device}\" {{ {written}; }}` to the target"),
            _ => format!("add `{written}` to device \"{device}\""),
        }
    }

    /// Completes a finding about a limit that was too low. `needed` is a lower bound: the program was cut short.
    pub fn exceeded(&self, mut finding: Finding, key: Key, needed: Option<u64>) -> Finding {
        let (current, needed) = (self.settings.number(key), needed.unwrap_or(0));
        let limit = self.settings.memory_limit().unwrap_or(u64::MAX);
        let (shown, advice) = match self.settings.get(key) {
            Some(Value::Size(_)) if needed > limit || current >= limit => {
                let limit = units::size(limit);
                (units::size(current), format!("the device's `memory-limit` is {limit}, so the program must use less"))
            }
            Some(Value::Size(_)) => {
                let proposed = (2 * current).max(needed.saturating_add(needed / 4)).min(limit).min(units::LARGEST_SIZE);
                let proposed = proposed.next_multiple_of(if proposed < MIB { 16 * KIB } else { MIB }).min(limit);
                (units::size(current), self.edit(key, &Value::Size(proposed)) + MEASURE)
            }
            _ => (current.to_string(), self.edit(key, &Value::Count((2 * current).max(128))) + MEASURE),
        };
        finding.message = format!("{}; `{key}` is {shown}", finding.message);
        finding.fix = Some(finding.fix.map_or(advice.clone(), |other| format!("{advice}, or {other}")));
        finding.setting(key)
    }
}
