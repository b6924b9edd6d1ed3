//! What is known of the registers and the stack at one instruction, and the rule for unwinding that follows from it.

use crate::inspect::machine::{D8, Effect, Isa, REGISTERS, Register, SCRATCH, Source};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Value {
    Unknown,
    /// What a register held when the function was entered.
    Entry(Register),
    /// The stack pointer at that time, plus this.
    Stack(i32),
    Number(i32),
    /// The way back from a local subroutine, as the index of an instruction.
    Return(u32),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Place {
    /// At this offset from the caller's stack pointer.
    Slot(i32),
    Register(Register),
    Lost,
}

/// How to get from an instruction to its caller: one row of a table.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Rule {
    /// The caller's stack pointer is this register plus `offset`.
    pub base: Register,
    pub offset: i32,
    /// The registers that do not hold their caller's values, in order.
    pub moved: Vec<(Register, Place)>,
    /// Whether the return address carries a signature.
    pub is_signed: bool,
}

impl Rule {
    pub fn at_entry(isa: Isa) -> Self {
        Self { base: isa.sp(), offset: 0, moved: Vec::new(), is_signed: false }
    }

    pub fn place(&self, register: Register) -> Place {
        self.moved.iter().find(|(moved, _)| *moved == register).map_or(Place::Register(register), |&(_, place)| place)
    }

    pub fn lost(&self) -> impl Iterator<Item = Register> {
        self.moved.iter().filter(|(_, place)| *place == Place::Lost).map(|&(register, _)| register)
    }
}

#[derive(Clone, PartialEq)]
pub struct State {
    isa: Isa,
    registers: [Value; REGISTERS],
    /// By offset, the highest first. Only values that matter to unwinding are kept.
    slots: Vec<(i32, Value)>,
    is_signed: bool,
}

impl State {
    pub fn at_entry(isa: Isa) -> Self {
        let mut state = Self { isa, registers: [Value::Unknown; REGISTERS], slots: Vec::new(), is_signed: false };
        isa.kept().chain([isa.lr()]).for_each(|register| state.set(register, Value::Entry(register)));
        state.set(isa.sp(), Value::Stack(0));
        state
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    pub fn set(&mut self, register: Register, value: Value) {
        // A signal may overwrite what has been popped.
        if let (true, Value::Stack(old), Value::Stack(new)) = (register == self.isa.sp(), self.get(register), value) {
            self.slots.retain(|&(offset, _)| offset >= new || new <= old);
        }
        self.registers[usize::from(register)] = value;
    }

    /// How far the stack pointer has moved, if that is known.
    pub fn depth(&self) -> Option<i32> {
        if let Value::Stack(offset) = self.get(self.isa.sp()) { Some(offset.wrapping_neg()) } else { None }
    }

    fn slot(&self, offset: i32) -> Value {
        self.slots.iter().find(|slot| slot.0 == offset).map_or(Value::Unknown, |slot| slot.1)
    }

    fn size_of(&self, value: Value) -> i32 {
        if matches!(value, Value::Entry(D8..)) { 8 } else { self.isa.word() }
    }

    /// A store through a pointer that is not known to lead into the frame is taken to leave the saved registers alone.
    pub fn apply(&mut self, effect: Effect) {
        let value = |source| match source {
            Source::Register(register) => self.get(register),
            Source::Number(number) => Value::Number(number),
        };
        let address = |offset: i32| {
            if let Value::Stack(base) = self.get(SCRATCH) { Some(base.wrapping_add(offset)) } else { None }
        };
        match effect {
            Effect::Add(to, left, right) => self.set(to, sum(value(left), value(right))),
            Effect::Subtract(to, left, right) => {
                let negated = if let Value::Number(number) = value(right) {
                    Value::Number(number.wrapping_neg())
                } else {
                    Value::Unknown
                };
                self.set(to, sum(value(left), negated));
            }
            Effect::SetTop(to, top) => match self.get(to) {
                Value::Number(low) => self.set(to, Value::Number(top << 16 | low & 0xffff)),
                _ => self.set(to, Value::Unknown),
            },
            Effect::Clobber(to) => self.set(to, Value::Unknown),
            Effect::Load(to, offset) => self.set(to, address(offset).map_or(Value::Unknown, |at| self.slot(at))),
            Effect::Store(from, offset, size) => {
                let (Some(at), stored) = (address(offset), from.map_or(Value::Unknown, |from| self.get(from))) else {
                    return;
                };
                let mut slots = std::mem::take(&mut self.slots);
                slots.retain(|&(other, held)| {
                    other >= at.saturating_add(size) || other.saturating_add(self.size_of(held)) <= at
                });
                if !matches!(stored, Value::Unknown | Value::Number(_)) && size >= self.size_of(stored) {
                    slots.insert(slots.partition_point(|slot| slot.0 > at), (at, stored));
                }
                self.slots = slots;
            }
            Effect::Sign => self.is_signed = !self.is_signed,
        }
    }

    /// What holds inside a function that is called from here, and after it.
    pub fn across_call(&self) -> Self {
        let mut state = Self { registers: [Value::Unknown; REGISTERS], ..self.clone() };
        for register in self.isa.kept().chain([self.isa.sp()]) {
            state.registers[usize::from(register)] = self.get(register);
        }
        state
    }

    /// Keeps what holds on both paths. True if that is less than before.
    pub fn meet(&mut self, other: &Self) -> bool {
        let before = self.slots.len();
        self.slots.retain(|slot| other.slots.contains(slot));
        let mut has_changed = self.slots.len() < before;
        for (ours, theirs) in self.registers.iter_mut().zip(other.registers) {
            if *ours != theirs && *ours != Value::Unknown {
                (*ours, has_changed) = (Value::Unknown, true);
            }
        }
        has_changed
    }

    /// The rule that holds here, or why there is none.
    pub fn rule(&self) -> Result<Rule, &'static str> {
        let isa = self.isa;
        let bases = [isa.sp()].into_iter().chain(isa.frame_pointers().iter().copied()).chain(isa.kept()).chain(0..D8);
        let from_stack =
            |base| if let Value::Stack(at) = self.get(base) { Some((base, at.wrapping_neg())) } else { None };
        let (base, offset) =
            bases.filter(|&base| base < D8).find_map(from_stack).ok_or("no register shows where the frame is")?;
        if base == isa.sp() && offset < 0 {
            return Err("the stack pointer is above the frame");
        }
        let place = |register: Register| {
            let slot = self.slots.iter().find(|slot| slot.1 == Value::Entry(register)).map(|slot| Place::Slot(slot.0));
            let holder =
                [register].into_iter().chain(0..SCRATCH).find(|&holder| self.get(holder) == Value::Entry(register));
            slot.or(holder.map(Place::Register)).unwrap_or(Place::Lost)
        };
        let mut moved: Vec<_> = isa.kept().chain([isa.lr()]).map(|register| (register, place(register))).collect();
        moved.retain(|&(register, place)| place != Place::Register(register));
        moved.sort_by_key(|&(register, _)| register);
        let rule = Rule { base, offset, moved, is_signed: self.is_signed };
        if rule.place(isa.lr()) == Place::Lost { Err("the return address is in no known place") } else { Ok(rule) }
    }

    /// What a table's rule gets wrong here. Nothing is said of what is not known.
    pub fn refute(&self, table: &Rule, own: &Rule) -> Option<String> {
        let isa = self.isa;
        match self.get(table.base) {
            Value::Stack(at) if at.wrapping_add(table.offset) == 0 => {}
            Value::Unknown if table.base != isa.sp() && !isa.frame_pointers().contains(&table.base) => return None,
            _ => {
                let (said, truth) = (isa.name(table.base), isa.name(own.base));
                return Some(format!(
                    "has the caller's stack at {said} + {}, where it is at {truth} + {}",
                    table.offset, own.offset
                ));
            }
        }
        let is_wrong = |&register: &Register| match table.place(register) {
            _ if own.place(register) == Place::Lost => false,
            Place::Slot(offset) => self.slot(offset) != Value::Entry(register),
            Place::Register(holder) => self.get(holder) != Value::Entry(register),
            Place::Lost => false,
        };
        let wrong: Vec<_> =
            [isa.lr()].into_iter().chain(isa.kept()).filter(is_wrong).map(|register| isa.name(register)).collect();
        (!wrong.is_empty()).then(|| format!("looks for {} in the wrong place", crate::model::listing(wrong)))
    }
}

fn sum(left: Value, right: Value) -> Value {
    match (left, right) {
        (value, Value::Number(0)) => value,
        (Value::Stack(at), Value::Number(more)) | (Value::Number(more), Value::Stack(at)) => {
            Value::Stack(at.wrapping_add(more))
        }
        (Value::Number(left), Value::Number(right)) => left.checked_add(right).map_or(Value::Unknown, Value::Number),
        _ => Value::Unknown,
    }
}
