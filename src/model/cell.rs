//! One target on one device, with everything about it resolved.

use std::sync::Arc;

use super::{
    Arch, Code, Finding, Key, Layer, Located, Named, Origin, Place, PlatformSpec, Recipe, Setting, Settings,
    ToolchainSpec, Value, Variant,
};
use crate::engine::FilePath;

const MEASURE: &str = " (`handheld fit` measures it)";

#[derive(
    Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Program,
    Library,
    Shared,
}

impl Named for Kind {
    const WHAT: &str = "kind";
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
pub struct Cell {
    pub target: Located<String>,
    pub device: Located<String>,
    pub toolchain: &'static ToolchainSpec,
    pub platform: &'static PlatformSpec,
    pub kind: Kind,
    pub settings: Settings,
    pub recipe: Recipe,
    pub variant: Variant,
    /// With `build-for`: the cell of the device whose bytes this one gets.
    pub built_as: Option<Arc<Cell>>,
    /// Why it has the ABI of the emulator's system, where its device has another. The planner finds that out.
    pub abi_obstacle: Option<String>,
}

impl Cell {
    /// "target/device", as reports name it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.target.value, self.device.value)
    }

    /// The cell that toolchains build.
    pub fn maker(&self) -> &Self {
        self.built_as.as_deref().unwrap_or(self)
    }

    /// The same cell, once a run has shown that it needs a page.
    pub fn in_page(&self) -> Self {
        Self { recipe: Recipe { reached_for_page: true, ..self.recipe.clone() }, ..self.clone() }
    }

    /// That of the manifest file in which the target stands.
    pub fn folder(&self) -> FilePath {
        self.target.place.folder()
    }

    /// Why this device cannot take this target.
    pub fn obstacle(&self) -> Option<String> {
        if let (Some(wanted), Some(os)) = (self.platform.os, self.settings.os())
            && os.name != wanted
        {
            return Some(format!(
                "it is for {}, and device \"{}\" runs {}",
                wanted.title(),
                self.device.value,
                os.name.title()
            ));
        }
        if !self.platform.needs_arch {
            return None;
        }
        let Some(arch) = self.settings.arch() else {
            return Some(format!("device \"{}\" has no `arch`, so it takes only wasm targets", self.device.value));
        };
        let maker = self.maker();
        if maker.settings.arch() != Some(arch) {
            return Some(format!("it is built for \"{}\", which has another `arch`", maker.device.value));
        }
        None
    }

    /// Whether the manifest says that the program gets by when an allocation is refused.
    pub fn copes_with_refusal(&self) -> bool {
        self.recipe.allows.iter().any(|allow| allow.code.value == Code::HeapExhausted)
    }

    /// Gives a finding its line, unless it has one.
    pub fn locate(&self, mut finding: Finding) -> Finding {
        if finding.place.is_none() {
            let place = match finding.setting.and_then(Setting::key) {
                Some(key) => self.place_for(key),
                None => &self.target.place,
            };
            finding.place = Some(place.clone());
        }
        finding
    }

    /// Gives a finding its line, and turns it into a note if the manifest allows it.
    pub fn review(&self, finding: Finding) -> Finding {
        let mut finding = self.locate(finding);
        if let Some(allow) = self.recipe.allows.iter().find(|allow| allow.matches(&finding)) {
            finding.allow(allow.reason.as_deref());
        }
        finding
    }

    /// The line on which a setting is written, or the one under which it would be.
    fn place_for(&self, key: Key) -> &Place {
        let block = if self.device.place.is_built_in() { &self.target.place } else { &self.device.place };
        self.settings.place(key).unwrap_or(block)
    }

    /// Says how to give a setting another value.
    pub fn edit(&self, key: Key, value: &Value) -> String {
        let written = key.written(value);
        let device = &self.device.value;
        match self.settings.origin(key) {
            Origin::CommandLine => format!("try `--set {key}={value}`"),
            Origin::Written(place) if !place.is_built_in() => format!("try `{written}`"),
            _ if self.device.place.is_built_in() => format!("add `on \"{device}\" {{ {written}; }}` to the target"),
            _ => format!("add `{written}` to device \"{device}\""),
        }
    }

    /// Completes a finding about a limit that was too low. `needed` is a lower bound: the program was cut short.
    pub fn exceeded(&self, mut finding: Finding, key: Key, needed: Option<u64>) -> Finding {
        let current = self.settings.number(key);
        // What was built into the bytes holds before this device's own limit does.
        if self.platform.builds_limits_in
            && let Some(maker) = &self.built_as
            && (key.node() == "trampolines" || maker.settings.number(key) < current)
        {
            return maker.exceeded(finding, key, needed).at(maker.place_for(key));
        }

        let advice = match self.settings.raised(key, current, needed) {
            Ok(proposed) => self.edit(key, &key.with_number(proposed)) + MEASURE,
            Err(why) => why,
        };
        finding.message = format!("{}; `{key}` is {}", finding.message, key.with_number(current));
        finding.fix = match finding.fix {
            Some(other) => Some(format!("{advice}, or {other}")),
            None => Some(advice),
        };
        finding.setting(key)
    }
}
