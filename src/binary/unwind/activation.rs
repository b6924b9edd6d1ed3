//! The code of a section, as it runs from each place that is called. A caller learns from that what a call does.
//!
//! Hand-written helpers keep no calling convention: they change registers that their callers have saved, leave others
//! alone that their callers rely on, push what their callers pop, and return to wherever they are told.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::frame::{Registers, State};
use super::paths::{self, Exit, Paths};
use super::value::Value;
use crate::binary::arm::{Instruction, Isa};
use crate::binary::code::Function;

/// Past this depth of calls, a callee is taken to keep the convention.
const DEEPEST_CALL: usize = 24;

pub struct Section<'a> {
    pub isa: Isa,
    pub instructions: &'a [Instruction],
    pub functions: &'a [Function],
    /// Whether an instruction is known to be a call that does not return.
    pub is_last_call: &'a dyn Fn(&Instruction) -> bool,
    /// The functions, by the indices of their first instructions.
    starts: HashMap<usize, &'a Function>,
    /// By the same. There is nothing for one that is being followed.
    activations: RefCell<HashMap<usize, Option<Rc<Activation>>>>,
    depth: Cell<usize>,
}

/// All that runs from one entry on, in terms of the state at that entry.
pub struct Activation {
    pub entry: usize,
    pub paths: Paths,
    /// One for each place that it may go on at. There are none if nothing can be said for sure.
    pub exits: Vec<Exit>,
    guarantee: OnceCell<Guarantee>,
}

/// What a caller's table can count on at every instruction of a callee.
#[derive(Clone, Copy)]
pub struct Guarantee {
    pub recoverable: Registers,
    /// How much of the caller's stack it pops.
    pub popped: i32,
}

impl<'a> Section<'a> {
    pub fn new(
        isa: Isa,
        functions: &'a [Function],
        instructions: &'a [Instruction],
        is_last_call: &'a dyn Fn(&Instruction) -> bool,
    ) -> Self {
        let (starts, activations) = (HashMap::default(), RefCell::default());
        let mut section = Self { isa, instructions, functions, is_last_call, starts, activations, depth: Cell::new(0) };
        section.starts = functions.iter().filter_map(|each| Some((section.index_of(each.start.1)?, each))).collect();
        section
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    pub fn function_from(&self, index: usize) -> Option<&'a Function> {
        self.starts.get(&index).copied()
    }

    pub fn function_around(&self, index: usize) -> Option<&'a Function> {
        let address = self.instructions[index].address;
        self.functions[..self.functions.partition_point(|function| function.start.1 <= address)].last()
    }

    /// Nothing, where the calls go round in a circle or too deep.
    pub fn activation(&self, entry: usize) -> Option<Rc<Activation>> {
        if let Some(known) = self.activations.borrow().get(&entry) {
            return known.clone();
        }
        if self.depth.get() == DEEPEST_CALL {
            return None;
        }

        self.activations.borrow_mut().insert(entry, None);
        self.depth.set(self.depth.get() + 1);
        let paths = paths::follow(self, entry);
        self.depth.set(self.depth.get() - 1);

        let exits = summarise(self.isa, &paths);
        let activation = Rc::new(Activation { entry, paths, exits, guarantee: OnceCell::new() });
        self.activations.borrow_mut().insert(entry, Some(activation.clone()));
        Some(activation)
    }
}

/// Merges the exits that have the same target.
fn summarise(isa: Isa, paths: &Paths) -> Vec<Exit> {
    if !paths.faults.is_empty() {
        return Vec::new();
    }
    let (known, unknown): (Vec<_>, Vec<_>) = paths.exits().partition(|exit| exit.target != Value::Unknown);
    let mut all: Vec<Exit> = known.into_iter().cloned().collect();
    let by_convention =
        |state: &State, index| Exit { index, target: Value::Entry(isa.lr()), state: state.across_call() };

    // A jump to who knows where is one by a table, or else a last call.
    if !paths.has_table || all.is_empty() {
        let at_entry = State::at_entry(isa);
        let state_of = |exit: &Exit| if exit.state.is_torn_down() { exit.state.clone() } else { at_entry.clone() };
        all.extend(unknown.into_iter().map(|exit| by_convention(&state_of(exit), exit.index)));
    }
    if let Some(index) = paths.leaves_unseen {
        all.push(by_convention(&State::at_entry(isa), index));
    }

    all.sort_by_key(|exit| exit.index);
    let mut merged: Vec<Exit> = Vec::new();
    for exit in all {
        match merged.iter_mut().find(|other| other.target == exit.target) {
            Some(other) => _ = other.state.meet(&exit.state),
            None => merged.push(exit),
        }
    }
    if merged.iter().all(|exit| exit.state.depth().is_some()) { merged } else { Vec::new() }
}

impl Activation {
    /// Whether a caller sees what the calling convention promises.
    pub fn keeps_convention(&self, isa: Isa) -> bool {
        let is_usual = |exit: &Exit| {
            exit.target == Value::Entry(isa.lr())
                && exit.state.depth() == Some(0)
                && exit.state.changed().next().is_none()
        };
        self.exits.iter().all(is_usual)
    }

    /// Whether it makes sense as a function of its own, which a jump can stand for a call of.
    pub fn is_whole(&self) -> bool {
        let is_sound = |state: &State| state.rule().is_ok() && state.depth().is_none_or(|depth| depth >= 0);
        let returns_in_place = self.exits.iter().all(|exit| exit.state.depth() == Some(0));
        !self.exits.is_empty() && returns_in_place && self.paths.states.values().all(is_sound)
    }

    pub fn guarantee(&self) -> Guarantee {
        *self.guarantee.get_or_init(|| {
            let mut guarantee = Guarantee { recoverable: Registers::MAX, popped: 0 };
            for state in
                self.paths.states.values().chain(self.paths.calls.values()).chain(self.paths.last_calls.values())
            {
                guarantee.recoverable &= state.recoverable();
                guarantee.popped = guarantee.popped.max(state.depth().map_or(0, i32::saturating_neg));
            }
            guarantee
        })
    }
}
