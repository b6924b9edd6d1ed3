//! What can be known of a register or a slot of the stack, in terms of the state in which a function was entered.

use crate::binary::arm::Register;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Value {
    Unknown,
    /// What a register held when the function was entered.
    Entry(Register),
    /// What lay at this offset above the stack pointer then.
    Passed(i32),
    /// The stack pointer at that time, plus this.
    Stack(i32),
    /// Where the stack pointer was last put by an amount that is not known, plus this. Aligning it does that.
    Inner(i32),
    /// How far `Inner(0)` lies below `Stack(0)`, plus this.
    Distance(i32),
    Number(i32),
    /// The lower 32 bits of an address in the code.
    Code(u32),
    /// The way back from a local subroutine, as the index of an instruction.
    Return(u32),
    /// Only in a slot: this register was saved there, and on some path a store has gone over it since.
    Overwritten(Register),
}

impl Value {
    pub fn is_on_stack(self) -> bool {
        matches!(self, Self::Stack(_) | Self::Inner(_))
    }

    /// What a slot that holds this is known to hold after a store over it.
    pub fn overwritten(self) -> Option<Self> {
        match self {
            Self::Entry(register) | Self::Overwritten(register) => Some(Self::Overwritten(register)),
            _ => None,
        }
    }

    pub fn offset_by(self, more: i32) -> Self {
        match self {
            _ if more == 0 => self,
            Self::Stack(at) => Self::Stack(at.wrapping_add(more)),
            Self::Inner(at) => Self::Inner(at.wrapping_add(more)),
            Self::Distance(at) => Self::Distance(at.wrapping_add(more)),
            Self::Number(number) => number.checked_add(more).map_or(Self::Unknown, Self::Number),
            _ => Self::Unknown,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (value, Self::Number(more)) | (Self::Number(more), value) => value.offset_by(more),
            (Self::Inner(at), Self::Distance(more)) | (Self::Distance(more), Self::Inner(at)) => {
                Self::Stack(at.wrapping_add(more))
            }
            _ => Self::Unknown,
        }
    }

    pub fn minus(self, other: Self) -> Self {
        match (self, other) {
            (value, Self::Number(less)) => value.offset_by(less.wrapping_neg()),
            (Self::Stack(at), Self::Distance(less)) => Self::Inner(at.wrapping_sub(less)),
            (Self::Stack(at), Self::Inner(less)) => Self::Distance(at.wrapping_sub(less)),
            _ => Self::Unknown,
        }
    }

    /// How far above another address it lies, if both count from the same place.
    pub fn above(self, other: Self) -> Option<i32> {
        match (self, other) {
            (Self::Stack(at), Self::Stack(from)) | (Self::Inner(at), Self::Inner(from)) => Some(at.wrapping_sub(from)),
            _ => None,
        }
    }
}
