//! A cell as it ships, and the twins of it that are built to learn more.
//! A twin may explain or fail a cell, never pass one.

use super::units::{GIB, MIB, WASM_PAGE};
use super::{Cell, Key, Layer, Named, Origin, Settings, Value};

/// What a twin has more of stack.
const STACK_LIFT: u64 = 16 * MIB;
/// The least heap that a twin is measured in. Past it, Emscripten writes other JavaScript.
const LIFTED_CAP: u64 = 2 * GIB - WASM_PAGE;
/// Room for any static data. Memory that is not touched costs nothing.
const LIFTED_INITIAL: u64 = 512 * MIB;
/// The same for most devices, so that they share the core library that measures them.
const LIFTED_POOL: u64 = 1 << 15;

/// How a cell is built and run. Tasks choose one of the constants below, and all other code asks for a property.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Variant {
    /// Sets its actions apart from the cell's own, as in "link game.js to measure it".
    pub purpose: &'static str,
    pub is_twin: bool,
    pub has_shipped_bytes: bool,
    /// Whether its functions keep their names.
    pub keeps_names: bool,
    room: Room,
    /// Whether it records who holds each block of memory.
    pub keeps_ledger: bool,
    /// Whether it runs under a debugger.
    pub is_stepped: bool,
    pub profile: Option<ProfileMode>,
    /// Whether a plugin builds it into another program, so that it never reaches the device as it is.
    pub is_wrapped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Room {
    /// The device's own limits.
    Own,
    /// The device's heap, with more stack for the instruments.
    Padded,
    /// Far more than the device has.
    Lifted,
}

#[derive(
    Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum ProfileMode {
    Sample,
    Trace,
}

impl Named for ProfileMode {
    const WHAT: &str = "mode";
}

impl Variant {
    pub const SHIPPED: Self = Self {
        purpose: "",
        is_twin: false,
        has_shipped_bytes: true,
        keeps_names: false,
        room: Room::Own,
        keeps_ledger: false,
        is_stepped: false,
        profile: None,
        is_wrapped: false,
    };
    const SAME_BYTES: Self = Self { is_twin: true, ..Self::SHIPPED };
    const OTHER_BYTES: Self = Self { has_shipped_bytes: false, ..Self::SAME_BYTES };

    pub const NAMED: Self = Self { purpose: " with names", keeps_names: true, ..Self::OTHER_BYTES };
    pub const MEASURING: Self = Self { purpose: " to measure it", room: Room::Lifted, ..Self::OTHER_BYTES };
    pub const LEAKS: Self =
        Self { purpose: " to trace its allocations", room: Room::Padded, keeps_ledger: true, ..Self::NAMED };
    pub const TRACED: Self =
        Self { purpose: " to trace its calls", room: Room::Padded, profile: Some(ProfileMode::Trace), ..Self::NAMED };
    pub const SAMPLED: Self = Self { profile: Some(ProfileMode::Sample), ..Self::SAME_BYTES };
    pub const STEPPED: Self = Self { is_stepped: true, ..Self::SAME_BYTES };
    const WRAPPED: Self = Self { is_wrapped: true, ..Self::OTHER_BYTES };

    pub fn lifts_limits(self) -> bool {
        self.room == Room::Lifted
    }

    pub fn counts_allocations(self) -> bool {
        self.lifts_limits() || self.keeps_ledger
    }

    /// Whether it reports each call and each return.
    pub fn is_traced(self) -> bool {
        self.profile == Some(ProfileMode::Trace)
    }

    pub fn is_sampled(self) -> bool {
        self.profile == Some(ProfileMode::Sample)
    }
}

/// The sizes that a cell is really built and run with.
#[derive(Clone, Copy)]
pub struct Limits {
    pub initial: u64,
    pub cap: u64,
    pub growth: bool,
    pub stack: u64,
    pub thread_stack: u64,
    /// How much higher in a twin's memory its heap starts.
    pub lift: u64,
}

impl Limits {
    pub fn of(settings: &Settings) -> Self {
        Self {
            initial: settings.number(Key::HeapInitial),
            cap: settings.cap(),
            growth: settings.flag(Key::HeapGrowth),
            stack: settings.number(Key::Stack),
            thread_stack: settings.number(if settings.get(Key::ThreadStack).is_some() {
                Key::ThreadStack
            } else {
                Key::Stack
            }),
            lift: 0,
        }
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

    /// Counting takes time, so it is done only where there is a budget.
    pub fn counts_instructions(&self) -> bool {
        self.recipe.budget.instructions.is_some() && !self.variant.is_twin
    }

    /// Whether its twins are the same module, with the limits that it was linked with.
    pub fn has_fixed_limits(&self) -> bool {
        self.platform.has_linear_memory && self.recipe.is_prebuilt()
    }

    /// A program that a plugin turns into this one. To a twin it must not set the limit of the heap.
    pub fn wrapped(&self, program: Self) -> Self {
        let mut wrapped = program.twin(Variant::WRAPPED);
        if self.variant.lifts_limits() {
            let lifted = Layer(vec![
                (Key::MemoryLimit, Value::Size(LIFTED_CAP), Origin::Default),
                (Key::HeapMax, Value::Size(LIFTED_CAP), Origin::Default),
                (Key::HeapGrowth, Value::Flag(true), Origin::Default),
            ]);
            wrapped.settings = program.settings.overridden([&lifted]);
        }
        wrapped
    }

    /// Whether a module's memory starts as small as its data allows. The size to which it grows is what a twin
    /// measures, and one that is wrapped shares the cap with the program around it.
    pub fn starts_small(&self) -> bool {
        self.variant.lifts_limits() || (self.variant.is_wrapped && self.settings.is_default(Key::HeapInitial))
    }

    /// The size that one of Mono's pools is really built with.
    pub fn pool(&self, key: Key) -> u64 {
        let own = self.settings.number(key);
        if self.variant.lifts_limits() { LIFTED_POOL.max(2 * own) } else { own }
    }

    pub fn limits(&self) -> Limits {
        let own = Limits::of(&self.settings);
        let Limits { initial, cap, stack, .. } = own;

        // In wasm, the stack and the page of a twin's counters lie below the heap.
        let lift = if self.platform.has_linear_memory { STACK_LIFT + WASM_PAGE } else { 0 };
        let padded = Limits {
            initial: initial + lift,
            cap: cap + lift,
            stack: stack + STACK_LIFT,
            thread_stack: own.thread_stack + STACK_LIFT,
            lift,
            ..own
        };
        match self.variant.room {
            Room::Own => own,
            Room::Padded => padded,
            // A web folder is measured by its memories' sizes, which more room at the start would add to.
            Room::Lifted if self.platform.has_linear_memory && !self.platform.builds_limits_in => {
                Limits { cap: LIFTED_CAP.max(2 * cap), growth: true, ..own }
            }
            Room::Lifted => {
                let initial = initial.max(LIFTED_INITIAL + stack) + lift;
                Limits { initial, cap: LIFTED_CAP.max(2 * cap).max(initial), growth: true, ..padded }
            }
        }
    }
}
