//! Steps from a frame of a running program to its caller's, by the tables of the file that holds the code.

use std::rc::Rc;

use anyhow::Result;
use foldhash::HashMap;
use object::{File, Object, ObjectSection, SectionKind};

use super::cfi::{Frames, X86_64_RETURN};
use super::exidx::{Entry, Index};
use super::proof;
pub use super::rule::Rule;
use super::rule::{Place, Via};
use crate::binary::arm::{D8, Isa, Register};
use crate::binary::code::{Linkage, MachineCode, Position};
use crate::binary::little_endian;
use crate::model::Arch;

/// A thread's registers by DWARF's numbers, and a copy of its stack.
pub struct Frame<'a> {
    arch: Arch,
    registers: [u64; D8 as usize],
    pub pc: u64,
    stack: &'a [u8],
    stack_start: u64,
}

fn sp_and_lr(arch: Arch) -> (Register, Register) {
    match arch {
        Arch::Armv7 => (Isa::Arm.sp(), Isa::Arm.lr()),
        Arch::Arm64 => (Isa::Arm64.sp(), Isa::Arm64.lr()),
        Arch::X86_64 => (7, X86_64_RETURN),
    }
}

impl<'a> Frame<'a> {
    /// `bytes` are the core registers as Linux gives them to a signal's handler, and then the stack.
    pub fn read(arch: Arch, bytes: &'a [u8]) -> Option<Self> {
        let numbers: Vec<usize> = match arch {
            Arch::Armv7 => (0..15).collect(),
            Arch::Arm64 => (0..32).collect(),
            Arch::X86_64 => vec![8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7],
        };
        let (given, stack) = bytes.split_at_checked((numbers.len() + 1) * arch.word())?;
        let mut values = given.chunks(arch.word()).map(little_endian);
        let mut registers = [0; D8 as usize];
        for (number, value) in numbers.into_iter().zip(&mut values) {
            registers[number] = value;
        }
        Some(Self {
            arch,
            pc: values.next()?,
            stack,
            stack_start: registers[usize::from(sp_and_lr(arch).0)],
            registers,
        })
    }

    pub fn sp(&self) -> u64 {
        self.registers[usize::from(sp_and_lr(self.arch).0)]
    }

    fn word_at(&self, address: u64) -> Option<u64> {
        let at = usize::try_from(address.checked_sub(self.stack_start)?).ok()?;
        Some(little_endian(self.stack.get(at..)?.get(..self.arch.word())?))
    }

    /// Becomes the caller's frame. Nothing, if the rule leads out of the copy of the stack, or nowhere.
    pub fn leave(&mut self, rule: &Rule) -> Option<()> {
        let (sp, lr) = sp_and_lr(self.arch);
        let before = self.registers;
        let base = *before.get(usize::from(rule.base))?;
        let base = match rule.via {
            None => base,
            Some(Via::Load(at)) => self.word_at(base.checked_add_signed(at.into())?)?,
            Some(Via::Plus(other)) => base.checked_add(*before.get(usize::from(other))?)?,
        };
        let caller_sp = base.checked_add_signed(rule.offset.into())?;
        for &(register, place) in rule.moved.iter().filter(|(register, _)| *register < D8) {
            self.registers[usize::from(register)] = match place {
                Place::Slot(offset) => {
                    let address = caller_sp.checked_add_signed(offset.into())?;
                    // A slot below the copy of the stack has been popped already.
                    if address < self.stack_start {
                        continue;
                    }
                    self.word_at(address)?
                }
                Place::Register(holder) => *before.get(usize::from(holder))?,
                Place::Lost => 0,
            };
        }
        // Neither a signature nor Thumb's bit is part of the address.
        let pc = self.registers[usize::from(lr)] & ((1 << 48) - 1) & !u64::from(self.arch == Arch::Armv7);
        let has_moved = caller_sp > self.sp() || (caller_sp == self.sp() && pc != self.pc);
        self.registers[usize::from(sp)] = caller_sp;
        self.pc = pc;
        if has_moved { Some(()) } else { None }
    }
}

#[derive(Clone)]
pub enum Lookup {
    Rule(Rc<Rule>),
    NoTable,
    /// The table says that there is no caller, or is one that cannot be followed.
    End,
}

/// The tables of one linked file.
pub struct Unwinder<'a> {
    arch: Arch,
    code: MachineCode<'a>,
    frames: Frames,
    index: Index,
    /// The true rule at each instruction of the functions that have been looked at, by their starts.
    proved: HashMap<u64, HashMap<u64, Rc<Rule>>>,
}

impl<'a> Unwinder<'a> {
    pub fn read(file: &'a File<'a>, arch: Arch) -> Result<Self> {
        let frames = Frames::read(file, true)?;
        let index = Index::read(file)?;
        Ok(Self { arch, code: MachineCode::of(file), frames, index, proved: HashMap::default() })
    }

    /// `address` is the file's own. Unless the frame is the innermost, it lies inside a call.
    pub fn lookup(&mut self, address: u64, is_innermost: bool) -> Lookup {
        let holds = |section: &object::Section| {
            section.kind() == SectionKind::Text && address.wrapping_sub(section.address()) < section.size()
        };
        let Some(section) = self.code.file.sections().find(holds) else { return Lookup::NoTable };
        let position = (section.index().0, address);
        if section.name().is_ok_and(|name| name.contains("plt")) {
            return Lookup::Rule(self.at_entry());
        }
        let table = match (self.frames.rule(position), self.index.entry(position)) {
            (Some(rule), _) | (_, Some((_, Entry::Unwinds(Some(rule))))) => Rc::new(rule.clone()),
            (_, Some((_, Entry::Unwinds(None)))) => return Lookup::End,
            _ => return if self.frames.cover(position) { Lookup::End } else { Lookup::NoTable },
        };
        if is_innermost && let Some(proved) = self.at_edge(position) {
            return Lookup::Rule(proved);
        }
        Lookup::Rule(table)
    }

    fn at_entry(&self) -> Rc<Rule> {
        let (base, lr) = sp_and_lr(self.arch);
        let (offset, moved) =
            if self.arch == Arch::X86_64 { (8, vec![(lr, Place::Slot(-8))]) } else { (0, Vec::new()) };
        Rc::new(Rule { base, via: None, offset, moved, signature: None })
    }

    /// ARM's tables need not hold in a prologue or an epilogue, where a sample often lands. The code itself says more.
    fn at_edge(&mut self, position: Position) -> Option<Rc<Rule>> {
        let (section, address) = position;
        let isa = Isa::of(self.code.file)?;
        let function = self.code.function_at(position)?;
        let start = function.start.1;

        let prove = || {
            let instructions = self.code.instructions_in(section, start..function.limit).ok()??;
            let rows =
                proof::prove(isa, std::slice::from_ref(function), &instructions, &|_| false).of(function).ok()?;
            Some(rows.into_iter().filter(|row| !row.is_call).map(|row| (row.instruction.address, row.rule)).collect())
        };
        let rules = self.proved.entry(start).or_insert_with(|| prove().unwrap_or_default());
        if let Some(rule) = rules.get(&address) {
            return Some(rule.clone());
        }
        // A private function in assembly may be jumped to with its caller's frame, and only the table knows.
        let has_own_frame = self.frames.rule(position).is_some() && function.linkage == Linkage::Local;
        if address == start && !function.is_part && !has_own_frame {
            return Some(self.at_entry());
        }
        None
    }
}
