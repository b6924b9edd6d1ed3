//! One row of an unwind table, in terms that all formats share.

use crate::binary::arm::{Isa, Register, Signature};

/// Where the caller's value of a register is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Place {
    /// At this offset from the caller's stack pointer.
    Slot(i32),
    Register(Register),
    Lost,
}

/// For a stack pointer that has been aligned, or moved by a register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Via {
    /// The word at this offset from the base.
    Load(i32),
    /// The base plus this register.
    Plus(Register),
}

/// How to get from an instruction to its caller: one row of a table.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Rule {
    /// The caller's stack pointer is this register, or what `via` makes of it, plus `offset`.
    pub base: Register,
    pub via: Option<Via>,
    pub offset: i32,
    /// The registers that do not hold their caller's values, in order.
    pub moved: Vec<(Register, Place)>,
    /// That of the return address.
    pub signature: Option<Signature>,
}

impl Rule {
    pub fn at_entry(isa: Isa) -> Self {
        Self { base: isa.sp(), via: None, offset: 0, moved: Vec::new(), signature: None }
    }

    pub fn place(&self, register: Register) -> Place {
        self.moved.iter().find(|(moved, _)| *moved == register).map_or(Place::Register(register), |&(_, place)| place)
    }

    /// Like `sp + 16`, or `[sp + 8] + 16`.
    pub fn stack(&self, isa: Isa) -> String {
        let base = isa.name(self.base);
        match self.via {
            None => format!("{base} + {}", self.offset),
            Some(Via::Load(at)) => format!("[{base} + {at}] + {}", self.offset),
            Some(Via::Plus(other)) => format!("{base} + {} + {}", isa.name(other), self.offset),
        }
    }

    pub fn lost(&self) -> impl Iterator<Item = Register> {
        self.moved.iter().filter(|(_, place)| *place == Place::Lost).map(|&(register, _)| register)
    }
}
