//! A32, Thumb-2 and A64 code as instructions, each with what it does to registers, the stack and the flow of control.

mod a32;
mod a64;
mod operand;

use anyhow::{Result, anyhow};
use capstone::arch::arm::ArmCC;
use capstone::arch::{ArchDetail, BuildsCapstone, arm, arm64};
use capstone::{Capstone, Insn};

/// The core registers by their numbers, and then those below.
pub type Register = u8;
/// d8 to d15, the floating-point registers that a function must give back.
pub const D8: Register = 32;
/// Holds an address while the register that it came from is loaded.
pub const SCRATCH: Register = 40;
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

    /// Those that a call leaves as they were.
    pub fn kept(self) -> impl Iterator<Item = Register> + Clone {
        self.choose(4..12, 19..30).chain(D8..D8 + 8)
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
    /// From `SCRATCH` plus an offset.
    Load(Register, i32),
    /// This many bytes to `SCRATCH` plus an offset. Nothing, for what is no whole register that we follow.
    Store(Option<Register>, i32, i32),
    /// Signs the return address, or takes its signature off.
    Sign,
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
            | Self::Load(to, _) => Some(to),
            Self::Store(..) | Self::Sign => None,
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
}

impl Instruction {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// What assemblers fill gaps with.
    pub fn is_padding(&self) -> bool {
        ["nop", "udf"].contains(&&*self.name)
            || ["mov r8, r8", "mov r0, r0", "movs r0, r0", "andeq r0, r0, r0"].contains(&&*self.text)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    A32,
    Thumb,
    A64,
    Data,
}

/// Decodes all of `code`, which starts at `address`. `literal` gives the word at an address of the section.
pub fn decode(mode: Mode, code: &[u8], address: u64, literal: &dyn Fn(u64) -> Option<i32>) -> Result<Vec<Instruction>> {
    let builder = Capstone::new();
    let disassembler = match mode {
        Mode::A32 => builder.arm().mode(arm::ArchMode::Arm).detail(true).build(),
        Mode::Thumb => builder.arm().mode(arm::ArchMode::Thumb).detail(true).build(),
        Mode::A64 => builder.arm64().mode(arm64::ArchMode::Arm).build(),
        Mode::Data => return Ok(Vec::new()),
    };
    let disassembler = disassembler.map_err(|error| anyhow!("cannot start the disassembler: {error}"))?;
    let (mut all, mut done) = (Vec::<Instruction>::new(), 0);
    while done < code.len() {
        let mut decoded =
            disassembler.disasm_iter(&code[done..], address + done as u64).map_err(|error| anyhow!("{error}"))?;
        while let Some(raw) = decoded.next() {
            done += raw.len();
            all.push(lower(&disassembler, &raw, mode, literal));
        }
        if let Some(rest) = code.get(done..).filter(|rest| !rest.is_empty()) {
            let is_narrow = mode == Mode::Thumb && rest.get(1).is_none_or(|&high| high < 0xe8);
            let bytes = &rest[..rest.len().min(if is_narrow { 2 } else { 4 })];
            let text = format!(".inst 0x{}", bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>());
            let name = if bytes.iter().all(|&byte| byte == 0) { "udf" } else { ".inst" };
            all.push(Instruction { flow: Flow::Unknown, ..plain(address + done as u64, bytes.len(), name, text) });
            done += bytes.len();
        }
    }
    Ok(all)
}

fn plain(address: u64, size: usize, name: &str, text: String) -> Instruction {
    let (condition, sets_flags, effects) = Default::default();
    Instruction {
        address,
        size: size as u64,
        text,
        name: name.into(),
        condition,
        sets_flags,
        effects,
        flow: Flow::Next,
    }
}

fn lower(disassembler: &Capstone, raw: &Insn, mode: Mode, literal: &dyn Fn(u64) -> Option<i32>) -> Instruction {
    let (mnemonic, operands) = (raw.mnemonic().unwrap_or_default(), raw.op_str().unwrap_or_default());
    let text = format!("{mnemonic} {operands}").trim_end().to_owned();
    let mut instruction = plain(raw.address(), raw.len(), mnemonic.split('.').next().unwrap_or_default(), text);
    if mode == Mode::A64 {
        a64::lower(&mut instruction, &operand::split(operands));
        return instruction;
    }
    if let Ok(detail) = disassembler.insn_detail(raw)
        && let ArchDetail::ArmDetail(arm) = detail.arch_detail()
        && instruction.name != "it"
        && !instruction.name.starts_with("itt")
        && !instruction.name.starts_with("ite")
    {
        instruction.sets_flags = arm.update_flags();
        if !matches!(arm.cc(), ArmCC::ARM_CC_AL | ArmCC::ARM_CC_INVALID) {
            instruction.condition = Some(arm.cc() as u8 - 1);
            instruction.name.truncate(instruction.name.len().saturating_sub(2));
        }
    }
    let pc = if mode == Mode::Thumb { (raw.address() + 4) & !3 } else { raw.address() + 8 };
    a32::lower(&mut instruction, &operand::split(operands), &|offset| literal(pc.checked_add_signed(offset.into())?));
    instruction
}
