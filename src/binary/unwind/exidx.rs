//! ARM's exception index: pairs of words, a start address and then how to unwind from there to the next start.
//!
//! An entry is a little program that moves a pointer up the stack and pops registers (EHABI, section 10.3).

use std::collections::BTreeMap;

use anyhow::Result;
use object::{File, Object, ObjectSection, SectionIndex};

use super::relocation::Pointers;
use super::rule::{Place, Rule, Via};
use crate::binary::arm::{D8, Isa, Register};
use crate::binary::code::Position;

pub const CANNOT_UNWIND: u32 = 1;
/// libgcc looks an address up this much lower, as it takes each for a return address.
pub const LOOK_BACK: u64 = 2;
/// The first three bytes of a short entry whose program refuses to unwind.
const REFUSAL: u32 = 0x80_8000;
const FINISH: u8 = 0xb0;
const SP: Register = 13;
const LR: Register = 14;
const POP_SP: u32 = 1 << SP;

pub enum Entry {
    CannotUnwind,
    /// Nothing, for one that no rule can stand for, such as that of a signal's frame.
    Unwinds(Option<Rule>),
}

/// By start.
pub struct Index(BTreeMap<Position, Entry>);

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> + Clone {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

impl Index {
    pub fn read(file: &File) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for table in file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".ARM.exidx"))) {
            let pointers = Pointers::of(file, &table, 31);
            let words: Vec<_> = words(table.data()?).collect();
            let target = |index: usize| {
                let field = 4 * index as u64;
                let distance = (words[index] as i32) << 1 >> 1;
                pointers.target(field, table.address().wrapping_add(field).wrapping_add_signed(distance.into()))
            };
            for index in (0..words.len() / 2).map(|entry| 2 * entry) {
                let entry = match words[index + 1] {
                    CANNOT_UNWIND => Entry::CannotUnwind,
                    word if word >> 8 == REFUSAL => Entry::CannotUnwind,
                    word @ 0x8000_0000.. => Entry::Unwinds(decode(&word.to_be_bytes()[1..])),
                    _ => match target(index + 1).and_then(|at| long_program(file, at)).as_deref() {
                        Some([0x80, 0, ..]) => Entry::CannotUnwind,
                        program => Entry::Unwinds(program.and_then(decode)),
                    },
                };
                if let Some(start) = target(index) {
                    entries.insert(start, entry);
                }
            }
        }
        Ok(Self(entries))
    }

    /// Those of the entries that can unwind.
    pub fn starts(&self) -> impl Iterator<Item = Position> {
        self.0.iter().filter(|(_, entry)| matches!(entry, Entry::Unwinds(_))).map(|(&start, _)| start)
    }

    /// With where it starts.
    pub fn entry(&self, position: Position) -> Option<(Position, &Entry)> {
        self.0.range((position.0, 0)..=position).next_back().map(|(&start, entry)| (start, entry))
    }

    /// What libgcc would use, and then what a profiler that does not look back would. Either may be what was meant.
    pub fn rules(&self, (section, address): Position, function_start: u64) -> Vec<&Rule> {
        let rule = |address| match self.entry((section, address)) {
            Some((_, Entry::Unwinds(rule))) => rule.as_ref(),
            _ => None,
        };
        let Some(own) = rule(address) else { return Vec::new() };
        match rule(address.saturating_sub(LOOK_BACK).max(function_start)) {
            Some(earlier) => vec![earlier, own],
            None => vec![own],
        }
    }
}

/// An entry of `.ARM.extab`.
fn long_program(file: &File, (section, address): Position) -> Option<Vec<u8>> {
    let section = file.section_by_index(SectionIndex(section)).ok()?;
    let offset = address.checked_sub(section.address())? as usize;
    let mut bytes = words(section.data().ok()?.get(offset..)?).flat_map(u32::to_be_bytes);
    let count = match bytes.next()? {
        0x80 => 3,
        0x81 | 0x82 => 2 + 4 * usize::from(bytes.next()?),
        // The rest of the address of a personality routine, such as C++'s.
        _ => 3 + 4 * usize::from(bytes.nth(3)?),
    };
    Some(bytes.take(count).collect())
}

fn decode(mut program: &[u8]) -> Option<Rule> {
    let mut frame = Unwinding { rule: Rule::at_entry(Isa::Arm), popped: BTreeMap::new() };
    while let Some(&opcode) = program.split_off_first() {
        let low = u32::from(opcode & 7);
        match opcode {
            FINISH => break,
            0x00..=0x3f => frame.skip(4 * i32::from(opcode) + 4)?,
            0x40..=0x7f => frame.skip(-4 * i32::from(opcode & 0x3f) - 4)?,
            0x80..=0x8f => {
                let mask = u32::from(opcode & 15) << 12 | take_operand(&mut program)? << 4;
                match mask {
                    0 => return None,
                    POP_SP => frame.pop_sp()?,
                    _ => frame.pop_core(mask)?,
                }
            }
            0x90..=0x9f if frame.popped.is_empty() && frame.rule.via.is_none() => {
                frame.rule.base = opcode & 15;
                frame.rule.offset = 0;
            }
            0xa0..=0xaf => frame.pop_core(((2 << low) - 1) << 4 | u32::from(opcode & 8) << 11)?,
            0xb1 => frame.pop_core(take_operand(&mut program)?)?,
            0xb2 => {
                let words = leb128::read::unsigned(&mut program).ok().filter(|&words| words < 1 << 28)?;
                frame.skip(0x204 + 4 * words as i32)?;
            }
            0xb3 | 0xc8 | 0xc9 => {
                let range = take_operand(&mut program)?;
                let bank = if opcode == 0xc8 { 16 } else { 0 };
                frame.pop_doubles(bank + (range >> 4), (range & 15) + 1)?;
            }
            0xb8..=0xbf | 0xd0..=0xd7 => frame.pop_doubles(8, low + 1)?,
            _ => return None,
        }
        // These undo `fstmx`, which stores one word more than its doubles.
        if matches!(opcode, 0xb3 | 0xb8..=0xbf) {
            frame.skip(4)?;
        }
    }
    frame.into_rule()
}

fn take_operand(program: &mut &[u8]) -> Option<u32> {
    program.split_off_first().map(|&byte| u32::from(byte))
}

/// The effect of an entry's program so far. A step gives nothing if the offset overflows.
struct Unwinding {
    rule: Rule,
    /// Each register's offset counts from the rule's base.
    popped: BTreeMap<Register, i32>,
}

impl Unwinding {
    fn skip(&mut self, bytes: i32) -> Option<()> {
        self.rule.offset = self.rule.offset.checked_add(bytes)?;
        Some(())
    }

    fn pop_sp(&mut self) -> Option<()> {
        if self.rule.via.is_some() || !self.popped.is_empty() {
            return None;
        }
        self.rule.via = Some(Via::Load(std::mem::take(&mut self.rule.offset)));
        Some(())
    }

    fn pop_core(&mut self, mask: u32) -> Option<()> {
        for register in 0..16 {
            if mask >> register & 1 == 1 {
                self.popped.insert(register, self.rule.offset);
                self.skip(4)?;
            }
        }
        Some(())
    }

    fn pop_doubles(&mut self, first: u32, count: u32) -> Option<()> {
        for double in first..first + count {
            if (8..16).contains(&double) {
                self.popped.insert(D8 + double as u8 - 8, self.rule.offset);
            }
            self.skip(8)?;
        }
        Some(())
    }

    fn into_rule(self) -> Option<Rule> {
        let Self { mut rule, mut popped } = self;
        if popped.contains_key(&SP) {
            return None;
        }
        if let Some(pc) = popped.remove(&15) {
            popped.insert(LR, pc);
        }
        rule.moved =
            popped.iter().map(|(&register, &at)| (register, Place::Slot(at.wrapping_sub(rule.offset)))).collect();
        Some(rule)
    }
}

/// One step of an entry's program.
pub enum Step {
    From(Register),
    Skip(i32),
    /// Goes on from the address that it pops.
    PopSp,
    /// Core registers or doubles, in rising order.
    Pop(Vec<Register>),
}

/// The steps that carry out a rule, or why there are none.
pub fn steps(rule: &Rule) -> Result<Vec<Step>, String> {
    let mut slots = Vec::new();
    for &(register, place) in &rule.moved {
        match place {
            Place::Slot(offset) if (offset % 4, rule.offset % 4) == (0, 0) => slots.push((offset, register)),
            Place::Lost => {}
            Place::Register(holder) => {
                let (name, holder) = (Isa::Arm.name(register), Isa::Arm.name(holder));
                return Err(format!(
                    "{name} is kept in {holder}, which exidx cannot say; push it in place of that copy, or ask for CFI"
                ));
            }
            Place::Slot(_) => return Err("the frame is too odd for exidx; keep the stack aligned to words".into()),
        }
    }
    slots.sort();
    if rule.offset % 4 != 0
        || rule.offset.unsigned_abs() >= 1 << 28
        || slots.iter().any(|slot| slot.0.unsigned_abs() >= 1 << 16)
    {
        return Err("the frame is too large or too odd for exidx".into());
    }

    let mut steps = Vec::new();
    if rule.base != SP {
        steps.push(Step::From(rule.base));
    }
    match rule.via {
        Some(Via::Load(at)) if at % 4 == 0 && at.unsigned_abs() < 1 << 16 => {
            if at != 0 {
                steps.push(Step::Skip(at));
            }
            steps.push(Step::PopSp);
        }
        Some(Via::Load(_)) => {
            return Err("the old stack pointer lies too far away for exidx; keep it in a register".into());
        }
        Some(Via::Plus(distance)) => {
            let name = Isa::Arm.name(distance);
            return Err(format!(
                "the frame's size is in {name}, which exidx cannot say; keep the old sp there and end with `mov sp, {name}`, or ask for CFI"
            ));
        }
        None => {}
    }
    let mut at = -rule.offset;
    for (offset, register) in slots {
        if offset != at {
            steps.push(Step::Skip(offset - at));
        }
        let follows = |last: Register| if register < D8 { last < register } else { last + 1 == register };
        match steps.last_mut() {
            Some(Step::Pop(group)) if group.last().is_some_and(|&last| follows(last)) => group.push(register),
            _ => steps.push(Step::Pop(vec![register])),
        }
        at = offset + if register < D8 { 4 } else { 8 };
    }
    if at != 0 {
        steps.push(Step::Skip(-at));
    }
    Ok(steps)
}

/// One word, which goes into the index itself, or several for `.ARM.extab`.
pub fn encode(steps: &[Step]) -> Vec<u32> {
    let mut program = Vec::new();
    for step in steps {
        match step {
            Step::From(register) => program.push(0x90 | register),
            Step::PopSp => program.extend([0x82, 0]),
            &Step::Skip(bytes @ 0x204..) => {
                program.push(0xb2);
                leb128::write::unsigned(&mut program, (bytes as u64 - 0x204) / 4).expect("a vector takes it");
            }
            Step::Skip(bytes) => {
                let direction = if *bytes < 0 { 0x40 } else { 0 };
                let words = bytes.unsigned_abs() / 4;
                program.extend((0..words).step_by(64).map(|done| direction | ((words - done).min(64) - 1) as u8));
            }
            Step::Pop(group) if group[0] >= D8 => {
                program.extend([0xc9, (group[0] - D8 + 8) << 4 | (group.len() as u8 - 1)])
            }
            Step::Pop(group) => {
                let mask = group.iter().fold(0u16, |mask, register| mask | 1 << (register - 4));
                let run = mask & !(1 << (LR - 4));
                if run != 0 && (run + 1).is_power_of_two() {
                    program.push(0xa0 | u8::from(group.contains(&LR)) << 3 | (run.count_ones() as u8 - 1));
                } else {
                    program.extend((0x8000 | mask).to_be_bytes());
                }
            }
        }
    }

    let more = program.len().saturating_sub(2).div_ceil(4);
    let mut bytes = if program.len() <= 3 { vec![0x80] } else { vec![0x81, more as u8] };
    bytes.extend(program);
    bytes.resize(bytes.len().next_multiple_of(4), FINISH);

    let mut words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word)).collect();
    // A long entry ends with an empty list of handlers.
    if words.len() > 1 {
        words.push(0);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(base: Register, offset: i32, slots: &[(Register, i32)]) -> Rule {
        let moved = slots.iter().map(|&(register, at)| (register, Place::Slot(at))).collect();
        Rule { base, via: None, offset, moved, signature: None }
    }

    #[test]
    fn programs_decode_to_their_rules() {
        let cases: [(&[u8], Rule); 10] = [
            (&[FINISH, 0xff], rule(SP, 0, &[])),
            (&[0x03, 0x40], rule(SP, 12, &[])),
            (&[0xb2, 0x01], rule(SP, 0x208, &[])),
            (&[0x01, 0xa9], rule(SP, 20, &[(4, -12), (5, -8), (LR, -4)])),
            (&[0x9b, 0x84, 0x80], rule(11, 8, &[(11, -8), (LR, -4)])),
            (&[0x88, 0x00], rule(SP, 4, &[(LR, -4)])),
            (&[0xb1, 0x08], rule(SP, 4, &[(3, -4)])),
            (&[0xc9, 0x81], rule(SP, 16, &[(D8, -16), (D8 + 1, -8)])),
            (&[0xc8, 0x80], rule(SP, 8, &[])),
            (&[0xb8], rule(SP, 12, &[(D8, -12)])),
        ];
        for (program, expected) in cases {
            assert_eq!(decode(program), Some(expected), "{program:x?}");
        }
    }

    #[test]
    fn a_program_that_no_rule_can_stand_for_gives_none() {
        assert_eq!(decode(&[0x80, 0x00]), None, "it refuses to unwind");
        assert_eq!(decode(&[0x84]), None, "it lacks an operand");
        assert_eq!(decode(&[0x82, 0x01]), None, "it pops sp among others");
        assert_eq!(decode(&[0xa8, 0x97]), None, "it changes its base after a pop");
        assert_eq!(decode(&[0xff]), None, "its opcode is spare");
        assert_eq!(decode(&[0xb2, 0xff, 0xff, 0xff, 0x7f].repeat(2)), None, "its offset overflows");
    }

    #[test]
    fn a_short_program_takes_one_word_and_a_long_one_ends_in_zero() {
        let short = rule(SP, 16, &[(4, -8), (LR, -4)]);
        assert_eq!(encode(&steps(&short).unwrap()), [0x8001_a8b0]);

        let long = rule(SP, 24, &[(4, -8), (LR, -4), (D8, -16)]);
        assert_eq!(encode(&steps(&long).unwrap()), [0x8101_01c9, 0x80a8_b0b0, 0]);
        assert_eq!(decode(&[0x01, 0xc9, 0x80, 0xa8, FINISH]), Some(long));
    }

    #[test]
    fn an_old_stack_pointer_in_the_frame_is_popped() {
        let aligned = Rule { via: Some(Via::Load(8)), ..rule(SP, 8, &[(4, -8), (LR, -4)]) };
        assert_eq!(encode(&steps(&aligned).unwrap()), [0x8101_0182, 0x00a8_b0b0, 0]);
        assert_eq!(decode(&[0x01, 0x82, 0x00, 0xa8]), Some(aligned));
    }

    #[test]
    fn a_rule_that_exidx_cannot_say_has_no_steps() {
        let in_register = Rule { moved: vec![(LR, Place::Register(4))], ..rule(SP, 0, &[]) };
        assert!(steps(&in_register).err().unwrap().starts_with("lr is kept in r4"));
        assert!(steps(&rule(SP, 6, &[])).err().unwrap().contains("too odd"));
    }
}
