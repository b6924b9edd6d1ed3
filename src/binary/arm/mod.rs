//! A32, Thumb-2 and A64 code as instructions, each with what it does to registers, the stack and the flow of control.

mod a32;
mod a64;
mod control;
mod decoder;
pub mod features;
pub mod meaning;
mod operand;
pub mod sweep;

pub use decoder::decode;
pub use operand::wide_number as number;

/// The core registers by their numbers, and then those below.
pub type Register = u8;
/// d8 to d15, the floating-point registers that a function must give back.
pub const D8: Register = 32;
/// Stands for a register that is not followed, of which nothing is ever known.
pub const UNFOLLOWED: Register = 40;
pub const REGISTERS: usize = 41;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Isa {
    Arm,
    Arm64,
}

impl Isa {
    pub fn of(file: &object::File) -> Option<Self> {
        match object::Object::architecture(file) {
            object::Architecture::Arm => Some(Self::Arm),
            object::Architecture::Aarch64 => Some(Self::Arm64),
            _ => None,
        }
    }

    fn choose<T>(self, arm: T, arm64: T) -> T {
        if self == Self::Arm { arm } else { arm64 }
    }

    pub fn sp(self) -> Register {
        self.choose(13, 31)
    }

    pub fn lr(self) -> Register {
        self.choose(14, 30)
    }

    pub fn word(self) -> i32 {
        self.choose(4, 8)
    }

    pub fn frame_pointers(self) -> &'static [Register] {
        self.choose(&[11, 7], &[29])
    }

    /// Those that a call leaves as they were, with d8 to d15 last.
    pub fn kept_registers(self) -> &'static [Register] {
        const ARM: &[Register] = &[4, 5, 6, 7, 8, 9, 10, 11, 32, 33, 34, 35, 36, 37, 38, 39];
        const ARM64: &[Register] = &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 32, 33, 34, 35, 36, 37, 38, 39];
        self.choose(ARM, ARM64)
    }

    pub fn kept(self) -> impl Iterator<Item = Register> + Clone {
        self.kept_registers().iter().copied()
    }

    /// The same, with a bit for each.
    pub fn kept_set(self) -> u64 {
        0xff << D8 | self.choose(0xff << 4, 0x7ff << 19)
    }

    pub fn is_kept(self, register: Register) -> bool {
        self.kept_set() >> register & 1 == 1
    }

    pub fn name(self, register: Register) -> String {
        match register {
            _ if register == self.sp() => "sp".into(),
            14 if self == Self::Arm => "lr".into(),
            D8.. => format!("d{}", register - D8 + 8),
            _ => format!("{}{register}", self.choose("r", "x")),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Source {
    Register(Register),
    Number(i32),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Effect {
    Add(Register, Source, Source),
    Subtract(Register, Source, Source),
    /// Sets the upper 16 of its 32 bits.
    SetTop(Register, i32),
    Clobber(Register),
    /// Sets it to an address in the code.
    Point(Register, u64),
    /// Takes the address for the instruction's loads and stores, before any of them changes its register.
    Address(Register),
    /// From that address plus an offset.
    Load(Register, i32),
    /// This many bytes to that address plus an offset. Nothing, for what is no whole register that we follow.
    Store(Option<Register>, i32, i32),
    /// Signs the return address, or takes its signature off.
    Sign(Signature),
}

/// The key with which a return address is signed, against the stack pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Signature {
    KeyA,
    KeyB,
}

impl Effect {
    fn copy(to: Register, from: Source) -> Self {
        Self::Add(to, from, Source::Number(0))
    }

    pub fn target(&self) -> Option<Register> {
        match *self {
            Self::Add(to, ..)
            | Self::Subtract(to, ..)
            | Self::SetTop(to, _)
            | Self::Clobber(to)
            | Self::Point(to, _)
            | Self::Load(to, _) => Some(to),
            Self::Address(_) | Self::Store(..) | Self::Sign(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Flow {
    Next,
    /// Nothing, for a place outside the section.
    Jump(Option<u64>),
    Call(Option<u64>),
    /// To the address in a register.
    Through(Register),
    /// A system call, which may not return.
    System,
    Stop,
    /// The disassembler does not know it.
    Unknown,
}

/// ARM's own numbers, in which a condition and its opposite differ in the lowest bit.
pub type Condition = u8;
/// That of a branch which tests a register.
pub const OTHER_CONDITION: Condition = 16;

#[derive(Clone)]
pub struct Instruction {
    pub address: u64,
    pub size: u64,
    pub text: String,
    /// The mnemonic, without a condition or a width.
    pub name: String,
    pub condition: Option<Condition>,
    pub sets_flags: bool,
    pub effects: Vec<Effect>,
    pub flow: Flow,
    /// For a call through a register: that register.
    pub callee: Option<Register>,
    /// For a jump through a table that could be read: where it may lead.
    pub cases: Vec<u64>,
}

impl Instruction {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// Whether an operand is the whole or a part of a register.
    pub fn mentions(&self, isa: Isa, register: Register) -> bool {
        let operands = self.text.split_once(' ').map_or("", |(_, operands)| operands);
        operands.split([' ', ',', '{', '}', '[', ']', '!']).any(|word| match isa {
            Isa::Arm => a32::overlapped(word).contains(&register),
            Isa::Arm64 => a64::overlapped(word) == Some(register),
        })
    }

    /// What assemblers fill gaps with.
    pub fn is_padding(&self) -> bool {
        ["nop", "udf"].contains(&&*self.name)
            || ["mov r8, r8", "mov r0, r0", "movs r0, r0", "andeq r0, r0, r0"].contains(&&*self.text)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Mode {
    A32,
    Thumb,
    A64,
    Data,
}
