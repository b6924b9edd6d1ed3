//! What is known of the registers and the stack at one instruction, and the rule for unwinding that follows from it.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use super::rule::{Place, Rule, Via};
use super::value::Value;
use crate::binary::arm::{D8, Effect, Isa, REGISTERS, Register, Signature, Source, UNFOLLOWED};

/// A set of registers, with a bit for each.
pub type Registers = u64;

/// Why a state has no rule.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Loss {
    Frame,
    ReturnAddress,
}

/// Most instructions change nothing that is known, so neighbours share their facts and the rule that follows from them.
#[derive(Clone)]
pub struct State(Rc<Facts>);

#[derive(Clone)]
pub struct Facts {
    isa: Isa,
    registers: [Value; REGISTERS],
    /// With their addresses, the oldest first: a later copy of a saved register may be a local variable.
    /// Only values that matter to unwinding are kept.
    slots: Vec<(Value, Value)>,
    signature: Option<Signature>,
    rule: OnceCell<Result<Rc<Rule>, Loss>>,
}

impl Deref for State {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

impl State {
    pub fn at_entry(isa: Isa) -> Self {
        let mut registers = std::array::from_fn(|register| Value::Entry(register as Register));
        registers[usize::from(isa.sp())] = Value::Stack(0);
        registers[usize::from(UNFOLLOWED)] = Value::Unknown;
        // What is left of the first 32 on armv7 is the program counter, or no register at all.
        if isa == Isa::Arm {
            registers[15..usize::from(D8)].fill(Value::Unknown);
        }
        Self(Rc::new(Facts { isa, registers, slots: Vec::new(), signature: None, rule: OnceCell::new() }))
    }

    fn edit(&mut self) -> &mut Facts {
        let facts = Rc::make_mut(&mut self.0);
        facts.rule.take();
        facts
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    fn sp(&self) -> Value {
        self.get(self.isa.sp())
    }

    /// Whether a rule may depend on where it is.
    fn matters(&self, value: Value) -> bool {
        match value {
            Value::Entry(register) => register == self.isa.lr() || self.isa.is_kept(register),
            Value::Stack(_) | Value::Inner(_) | Value::Distance(_) => true,
            _ => false,
        }
    }

    pub fn set(&mut self, register: Register, value: Value) {
        let old = self.get(register);
        if old == value {
            return;
        }
        if !self.matters(old) && !self.matters(value) {
            Rc::make_mut(&mut self.0).registers[usize::from(register)] = value;
            return;
        }

        let facts = self.edit();
        if register == facts.isa.sp() {
            // A signal may overwrite what has been popped.
            let is_popped = |address: Value| match (address.above(value), value.above(old)) {
                (Some(height), Some(rise)) => height < 0 && rise > 0,
                (Some(height), None) => height < 0 && matches!(old, Value::Inner(_)),
                _ => matches!((address, old, value), (Value::Inner(_), Value::Inner(_), Value::Stack(_))),
            };
            facts.slots.retain(|&(address, _)| !is_popped(address));
        }
        facts.registers[usize::from(register)] = value;
    }

    /// What holds once an instruction has been carried out.
    pub fn after(&self, effects: &[Effect]) -> Self {
        let mut state = self.clone();
        let mut address = Value::Unknown;
        for &effect in effects {
            state.apply(effect, &mut address);
        }
        state
    }

    /// How far the stack pointer has moved, if that is known.
    pub fn depth(&self) -> Option<i32> {
        if let Value::Stack(offset) = self.sp() { Some(offset.wrapping_neg()) } else { None }
    }

    pub fn is_torn_down(&self) -> bool {
        self.depth() == Some(0) && self.get(self.isa.lr()) == Value::Entry(self.isa.lr())
    }

    /// Those that a function has to give back, and that do not hold what they did.
    pub fn changed(&self) -> impl Iterator<Item = Register> {
        self.isa.kept().filter(|&register| self.get(register) != Value::Entry(register))
    }

    fn load(&self, address: Value) -> Value {
        match (self.slots.iter().find(|slot| slot.0 == address), address) {
            (Some((_, Value::Overwritten(_))), _) => Value::Unknown,
            (Some(&(_, value)), _) => value,
            (None, Value::Stack(offset @ 0..)) => Value::Passed(offset),
            _ => Value::Unknown,
        }
    }

    fn size_of(&self, value: Value) -> i32 {
        if matches!(value, Value::Entry(D8..) | Value::Overwritten(D8..)) { 8 } else { self.isa.word() }
    }

    /// A store through a pointer that is not known to lead into the frame is taken to leave the saved registers alone.
    fn apply(&mut self, effect: Effect, address: &mut Value) {
        let value = |source| match source {
            Source::Register(register) => self.get(register),
            Source::Number(number) => Value::Number(number),
        };
        let (to, result) = match effect {
            Effect::Add(to, left, right) => (to, value(left).plus(value(right))),
            Effect::Subtract(to, left, right) => (to, value(left).minus(value(right))),
            Effect::SetTop(to, top) => match self.get(to) {
                Value::Number(low) => (to, Value::Number(top << 16 | low & 0xffff)),
                _ => (to, Value::Unknown),
            },
            Effect::Clobber(to) => (to, Value::Unknown),
            Effect::Point(to, target) => (to, Value::Code(target as u32)),
            Effect::Load(to, offset) => (to, self.load(address.offset_by(offset))),
            Effect::Address(base) => {
                *address = self.get(base);
                return;
            }
            Effect::Store(from, offset, size) => {
                self.store(address.offset_by(offset), size, from.map_or(Value::Unknown, |from| self.get(from)));
                return;
            }
            Effect::Sign(key) => {
                self.edit().signature = self.signature.xor(Some(key));
                return;
            }
        };
        if to == self.isa.sp() && !result.is_on_stack() {
            self.move_inward(effect);
        } else {
            self.set(to, result);
        }
    }

    /// The stack pointer gets a value that is not known. From here on, that is what `Value::Inner` counts from.
    fn move_inward(&mut self, effect: Effect) {
        let sp = self.isa.sp();
        let learnt = match (effect, self.sp()) {
            (Effect::Add(_, Source::Register(from), Source::Number(more)), _) => {
                Some((from, Value::Inner(more.wrapping_neg())))
            }
            (Effect::Subtract(_, Source::Register(from), Source::Register(step)), Value::Stack(at)) if from == sp => {
                Some((step, Value::Distance(at)))
            }
            _ => None,
        };

        let is_old = |value: Value| matches!(value, Value::Inner(_) | Value::Distance(_));
        let facts = self.edit();
        facts.slots.retain(|&(address, value)| !is_old(address) && !is_old(value));
        for value in facts.registers.iter_mut().filter(|value| is_old(**value)) {
            *value = Value::Unknown;
        }
        if let Some((register, value)) = learnt
            && !self.matters(self.get(register))
        {
            self.set(register, value);
        }
        self.edit().registers[usize::from(sp)] = Value::Inner(0);
    }

    fn store(&mut self, at: Value, size: i32, stored: Value) {
        if !at.is_on_stack() {
            return;
        }
        let is_apart = |&&(other, held): &&(Value, Value)| {
            other.above(at).is_none_or(|height| height >= size || height.saturating_add(self.size_of(held)) <= 0)
        };
        let is_kept = (self.matters(stored) || matches!(stored, Value::Return(_))) && size >= self.size_of(stored);
        if !is_kept && self.slots.iter().all(|slot| is_apart(&slot)) {
            return;
        }
        let mut slots = Vec::new();
        for slot in &self.slots {
            if is_apart(&slot) {
                slots.push(*slot);
            } else if !is_kept && let Some(remains) = slot.1.overwritten() {
                slots.push((slot.0, remains));
            }
        }
        if is_kept {
            slots.push((at, stored));
        }
        if slots != self.slots {
            self.edit().slots = slots;
        }
    }

    /// What holds inside a function that is called from here, and after it, if that keeps the calling convention.
    pub fn across_call(&self) -> Self {
        self.keeping(self.isa.kept_set(), 0)
    }

    /// The same for a function that leaves only these registers to be found, and pops this much of its caller's stack.
    pub fn keeping(&self, registers: Registers, popped: i32) -> Self {
        let mut state = self.clone();
        for register in (0..UNFOLLOWED).filter(|&register| registers >> register & 1 == 0 && register != self.isa.sp())
        {
            state.set(register, Value::Unknown);
        }
        if popped > 0 {
            let sp = self.sp();
            state.edit().slots.retain(|slot| slot.0.above(sp).is_none_or(|height| height >= popped));
        }
        state
    }

    /// The registers whose values at the entry an unwinder can get at from here.
    pub fn recoverable(&self) -> Registers {
        let mut registers = 0;
        for register in 0..UNFOLLOWED {
            let is_saved = || self.isa.is_kept(register) && self.place_of(register) != Place::Lost;
            if self.get(register) == Value::Entry(register) || is_saved() {
                registers |= 1 << register;
            }
        }
        registers
    }

    /// What a value of a function that was entered from here is to this one.
    pub fn meaning_of(&self, value: Value) -> Value {
        match value {
            Value::Entry(register) => self.get(register),
            Value::Passed(offset) => self.load(self.sp().offset_by(offset)),
            Value::Stack(offset) => self.sp().offset_by(offset),
            Value::Number(_) | Value::Code(_) => value,
            _ => Value::Unknown,
        }
    }

    /// What holds once a function that was entered from here has come to the state `exit`.
    pub fn through(&self, exit: &Self) -> Self {
        let mut state = self.clone();
        for register in 0..UNFOLLOWED {
            state.set(register, self.meaning_of(exit.get(register)));
        }
        // A helper may push what its caller pops.
        for &(address, value) in &exit.slots {
            if address.above(exit.sp()).is_some_and(|height| height >= 0) {
                state.store(self.meaning_of(address), exit.size_of(value), self.meaning_of(value));
            }
        }
        state
    }

    /// Keeps what holds on both paths. True if that is less than before.
    pub fn meet(&mut self, other: &Self) -> bool {
        if Rc::ptr_eq(&self.0, &other.0) {
            return false;
        }
        let mut has_changed = false;
        if !self.slots.iter().all(|slot| other.slots.contains(slot)) {
            let slots: Vec<_> = self.slots.iter().filter_map(|&slot| other.meet_slot(slot)).collect();
            if slots != self.slots {
                self.edit().slots = slots;
                has_changed = true;
            }
        }

        for index in 0..REGISTERS {
            let ours = self.registers[index];
            if ours != other.registers[index] && ours != Value::Unknown {
                let facts = if self.matters(ours) { self.edit() } else { Rc::make_mut(&mut self.0) };
                facts.registers[index] = Value::Unknown;
                has_changed = true;
            }
        }
        has_changed
    }

    /// What is left of another path's slot where that path meets this one.
    fn meet_slot(&self, (address, value): (Value, Value)) -> Option<(Value, Value)> {
        let &(_, own) = self.slots.iter().find(|slot| slot.0 == address)?;
        if own == value {
            return Some((address, value));
        }
        let remains = value.overwritten()?;
        if own.overwritten() == Some(remains) { Some((address, remains)) } else { None }
    }

    /// The registers that an instruction restores from their slots, although a store may have gone over those.
    pub fn restored_from_overwritten(&self, effects: &[Effect]) -> Registers {
        let (mut registers, mut address) = (0, Value::Unknown);
        for &effect in effects {
            match effect {
                Effect::Address(base) => address = self.get(base),
                Effect::Load(to, offset)
                    if self.slots.contains(&(address.offset_by(offset), Value::Overwritten(to))) =>
                {
                    registers |= 1 << to;
                }
                _ => {}
            }
        }
        registers
    }

    /// The rule that holds here, or why there is none.
    pub fn rule(&self) -> Result<Rc<Rule>, Loss> {
        self.rule.get_or_init(|| self.derive_rule().map(Rc::new)).clone()
    }

    fn derive_rule(&self) -> Result<Rule, Loss> {
        let isa = self.isa;
        let (base, via, at) = self.way_to_stack().ok_or(Loss::Frame)?;
        let mut moved = Vec::with_capacity(REGISTERS / 2);
        for register in isa.kept().chain([isa.lr()]) {
            let place = self.place_of(register);
            if place != Place::Register(register) {
                moved.push((register, place));
            }
        }
        moved.sort_by_key(|&(register, _)| register);
        let rule = Rule { base, via, offset: at.wrapping_neg(), moved, signature: self.signature };
        if rule.place(isa.lr()) == Place::Lost { Err(Loss::ReturnAddress) } else { Ok(rule) }
    }

    /// The simplest way to a `Value::Stack`, and the offset of that.
    fn way_to_stack(&self) -> Option<(Register, Option<Via>, i32)> {
        let isa = self.isa;
        let usual = [isa.sp()].into_iter().chain(isa.frame_pointers().iter().copied());
        let bases = usual.chain(isa.kept()).chain(0..D8).filter(|&base| base < D8);
        let way = |base, via| if let Value::Stack(at) = self.follow(base, via) { Some((base, via, at)) } else { None };
        if let Some(direct) = bases.clone().find_map(|base| way(base, None)) {
            return Some(direct);
        }

        let inner = bases.clone().filter(|&base| self.get(base).is_on_stack());
        let through_slot = |base| {
            let mut heights = self.slots.iter().filter_map(|slot| slot.0.above(self.get(base)));
            heights.find_map(|height| way(base, Some(Via::Load(height))))
        };
        let with_distance = |base| bases.clone().find_map(|other| way(base, Some(Via::Plus(other))));
        inner.clone().find_map(through_slot).or_else(|| inner.clone().find_map(with_distance))
    }

    fn follow(&self, base: Register, via: Option<Via>) -> Value {
        match via {
            None => self.get(base),
            Some(Via::Load(at)) => self.load(self.get(base).offset_by(at)),
            Some(Via::Plus(other)) => self.get(base).plus(self.get(other)),
        }
    }

    /// Finds the caller's value of a register. A slot comes first, as a call may change any copy in a register.
    fn place_of(&self, register: Register) -> Place {
        let wanted = Value::Entry(register);
        for &(address, value) in &self.slots {
            if let Value::Stack(offset) = address
                && value == wanted
            {
                return Place::Slot(offset);
            }
        }
        let mut holders = [register].into_iter().chain(0..REGISTERS as Register);
        holders.find(|&holder| self.get(holder) == wanted).map_or(Place::Lost, Place::Register)
    }

    /// What a table's rule gets wrong here. Nothing is said of what is not known.
    ///
    /// The function restores the `trusted` registers from slots that a store may reach. Compilers leave such stores on
    /// paths that cannot be taken, and if one were taken, the fault would be the code's and not the table's.
    pub fn mismatch(&self, table: &Rule, own: &Rule, is_call: bool, trusted: Registers) -> Option<String> {
        let isa = self.isa;
        if table == own {
            return None;
        }
        if table.signature != own.signature {
            return Some("is wrong about whether the return address is signed, or with which key".into());
        }

        let is_usual_base =
            table.via.is_none() && (table.base == isa.sp() || isa.frame_pointers().contains(&table.base));
        let is_clobbered = is_call && table.base != isa.sp() && !isa.is_kept(table.base);
        match self.follow(table.base, table.via) {
            Value::Stack(at) if at.wrapping_add(table.offset) == 0 => {}
            found if !matches!(found, Value::Stack(_)) && !is_usual_base && !is_clobbered => return None,
            _ => {
                return Some(format!(
                    "has the caller's stack at {}, where it is at {}",
                    table.stack(isa),
                    own.stack(isa)
                ));
            }
        }

        let is_trusted = |register: Register, offset| {
            trusted >> register & 1 == 1 && self.slots.contains(&(Value::Stack(offset), Value::Overwritten(register)))
        };
        let is_misplaced = |register: Register| match table.place(register) {
            Place::Slot(offset) if is_trusted(register, offset) => false,
            Place::Slot(offset) => self.load(Value::Stack(offset)) != Value::Entry(register),
            Place::Register(holder) => self.get(holder) != Value::Entry(register),
            Place::Lost => false,
        };
        let is_wrong = |&register: &Register| is_misplaced(register) && own.place(register) != Place::Lost;
        let wrong: Vec<_> =
            [isa.lr()].into_iter().chain(isa.kept()).filter(is_wrong).map(|register| isa.name(register)).collect();
        if wrong.is_empty() {
            return None;
        }
        Some(format!("looks for {} in the wrong place", crate::model::listing(wrong)))
    }
}
