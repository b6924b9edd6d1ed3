//! A cell as it ships, and the twins of it that are built to learn more.
//! A twin may explain or fail a cell, never pass one.

use super::units::{GIB, MIB, WASM_PAGE};
use super::{Cell, Key, Layer, Named, Origin, Platform, Settings, Value};

/// What a twin has more of stack.
const STACK_LIFT: u64 = 16 * MIB;
/// The least heap that a twin is measured in. Past it, Emscripten writes other JavaScript.
const LIFTED_CAP: u64 = 2 * GIB - WASM_PAGE;
/// Room for any static data. Memory that is not touched costs nothing.
const LIFTED_INITIAL: u64 = 512 * MIB;
/// The same for most devices, so that they share the core library that measures them.
const LIFTED_POOL: u64 = 1 << 15;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Variant {
    Shipped,
    /// Keeps its functions' names.
    Named,
    /// Has its limits lifted, and counts what it allocates.
    Measuring,
    /// Has the device's heap, and records who holds each block.
    Leaks,
    /// The very same bytes, run under a debugger.
    Stepped,
    /// The very same bytes, run under a profiler.
    Sampled,
    /// Reports each call and each return.
    Traced,
    /// A program that a plugin builds into another, and that never reaches the device as it is.
    Wrapped,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ProfileMode {
    Sample,
    Trace,
}

impl Named for ProfileMode {
    const WHAT: &str = "mode";
    const NAMES: &[(&str, Self)] = &[("sample", Self::Sample), ("trace", Self::Trace)];
}

impl Variant {
    pub fn has_shipped_bytes(self) -> bool {
        matches!(self, Self::Shipped | Self::Stepped | Self::Sampled)
    }

    pub fn keeps_names(self) -> bool {
        matches!(self, Self::Named | Self::Leaks | Self::Traced)
    }

    pub fn profile_mode(self) -> Option<ProfileMode> {
        match self {
            Self::Sampled => Some(ProfileMode::Sample),
            Self::Traced => Some(ProfileMode::Trace),
            _ => None,
        }
    }

    /// Sets a twin's actions apart from the cell's own, as in "link game.js to measure it".
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Shipped | Self::Stepped | Self::Sampled | Self::Wrapped => "",
            Self::Named => " with names",
            Self::Measuring => " to measure it",
            Self::Leaks => " to trace its allocations",
            Self::Traced => " to trace its calls",
        }
    }
}

/// The sizes that a cell is really built and run with.
#[derive(Clone, Copy)]
pub struct Limits {
    pub initial: u64,
    pub cap: u64,
    pub growth: bool,
    pub stack: u64,
    /// How much higher in a twin's memory its heap starts.
    pub lift: u64,
}

impl Limits {
    pub fn of(settings: &Settings) -> Self {
        let [initial, stack] = [Key::HeapInitial, Key::Stack].map(|key| settings.number(key));
        Self { initial, cap: settings.cap(), growth: settings.flag(Key::HeapGrowth), stack, lift: 0 }
    }

    /// The stack's size in a wasm memory, where frames are aligned to 16 bytes.
    pub fn wasm_stack(&self) -> u64 {
        self.stack.max(16) / 16 * 16
    }
}

/// A size in whole pages of wasm. It is rounded down, so that a limit is never exceeded.
pub fn wasm_size(size: u64) -> u64 {
    // The most that a 32-bit module can declare with its size still fitting 32 bits.
    size.clamp(WASM_PAGE, 4 * GIB - WASM_PAGE) / WASM_PAGE * WASM_PAGE
}

impl Cell {
    pub fn twin(&self, variant: Variant) -> Self {
        Self { variant, built_as: self.built_as.as_ref().map(|maker| maker.twin(variant).into()), ..self.clone() }
    }

    /// Whether its twins are the same module, with the limits that it was linked with.
    pub fn has_fixed_limits(&self) -> bool {
        self.platform.is_wasm() && self.recipe.is_prebuilt()
    }

    /// A program that a plugin turns into this one. To a twin it must not set the limit of the heap.
    pub fn wrapped(&self, program: Self) -> Self {
        let cap = || Value::Size(LIFTED_CAP);
        let lifted = [(Key::MemoryLimit, cap()), (Key::HeapMax, cap()), (Key::HeapGrowth, Value::Flag(true))];
        let lifted = Layer(lifted.map(|(key, value)| (key, value, Origin::Default)).into());
        let settings =
            program.settings.overridden([&lifted].into_iter().filter(|_| self.variant == Variant::Measuring));
        Self { settings, ..program.twin(Variant::Wrapped) }
    }

    /// Whether a module's memory starts as small as its data allows. The size to which it grows is what a twin
    /// measures, and one that is wrapped shares the cap with the program around it.
    pub fn starts_small(&self) -> bool {
        self.variant == Variant::Measuring
            || (self.variant == Variant::Wrapped && self.settings.is_default(Key::HeapInitial))
    }

    /// Whether Emscripten writes JavaScript. That has the same heap, but its functions do not keep their frames.
    pub fn is_javascript(&self) -> bool {
        self.platform == Platform::Emscripten
            && self.maker().settings.wasm_features().is_none()
            && !matches!(self.variant, Variant::Leaks | Variant::Traced)
    }

    /// The size that one of Mono's pools is really built with.
    pub fn pool(&self, key: Key) -> u64 {
        let own = self.settings.number(key);
        if self.variant == Variant::Measuring { LIFTED_POOL.max(2 * own) } else { own }
    }

    pub fn limits(&self) -> Limits {
        let own @ Limits { initial, cap, stack, .. } = Limits::of(&self.settings);
        // In wasm, the stack and the page of a twin's counters lie below the heap.
        let lift = if self.platform.is_wasm() { STACK_LIFT + WASM_PAGE } else { 0 };
        let roomy = Limits { initial: initial + lift, cap: cap + lift, stack: stack + STACK_LIFT, lift, ..own };
        match self.variant {
            Variant::Shipped | Variant::Named | Variant::Stepped | Variant::Sampled | Variant::Wrapped => own,
            Variant::Leaks | Variant::Traced => roomy,
            Variant::Measuring => {
                let initial = initial.max(LIFTED_INITIAL + stack) + lift;
                Limits { initial, cap: LIFTED_CAP.max(2 * cap).max(initial), growth: true, ..roomy }
            }
        }
    }
}
