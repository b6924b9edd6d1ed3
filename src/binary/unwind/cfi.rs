//! Reads DWARF call frame information, in `.eh_frame` or `.debug_frame`, and Apple's compact form of it.

use std::collections::BTreeMap;

use anyhow::Result;
use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, RegisterRule};
use gimli::{Operation, UnwindContext, UnwindSection, UnwindTableRow, Vendor};
use object::{File, Object, ObjectSection, Section};

use super::compact;
use super::relocation::Pointers;
use super::rule::{Place, Rule, Via};
use crate::binary::arm::{D8, Isa, Register, Signature};
use crate::binary::code::Position;

/// In a frame description, the start address follows the length and the pointer to its common entry.
pub const START_FIELD: u64 = 8;

pub fn dwarf_number(isa: Isa, register: Register) -> u16 {
    let first_double = if isa == Isa::Arm { 256 } else { 64 };
    if register < D8 { register.into() } else { first_double + u16::from(register - D8 + 8) }
}

struct Description {
    length: u64,
    /// From each offset on.
    rows: Vec<(u64, Row)>,
}

enum Row {
    Rule(Rule),
    NoCaller,
    /// No rule can stand for it, as for an expression.
    Unreadable,
}

/// gimli refuses the augmentations `B` and `G`. Like `S` they carry no data, so this copy has that instead.
/// Returns the true augmentations too, by the offsets of their common entries.
fn with_known_augmentations(table: &[u8]) -> (Vec<u8>, BTreeMap<usize, &[u8]>) {
    const AUGMENTATION_FIELD: usize = 9;
    let mut copy = table.to_vec();
    let mut augmentations = BTreeMap::new();
    let mut at = 0;
    while let Some(&word) = table.get(at..).and_then(<[u8]>::first_chunk) {
        let length = u32::from_le_bytes(word);
        let is_common = table.get(at + 4..at + 8) == Some(&[0; 4]);
        if is_common
            && length > 0
            && let Some(rest) = table.get(at + AUGMENTATION_FIELD..)
        {
            let letters = rest.split(|&byte| byte == 0).next().unwrap_or_default();
            for letter in &mut copy[at + AUGMENTATION_FIELD..][..letters.len()] {
                if matches!(*letter, b'B' | b'G') {
                    *letter = b'S';
                }
            }
            augmentations.insert(at, letters);
        }
        at += 4 + length as usize;
    }
    (copy, augmentations)
}

/// By start.
pub struct Frames(BTreeMap<Position, Description>);

impl Frames {
    pub fn read(file: &File, with_debug_frame: bool) -> Result<Self> {
        let address_size = if file.is_64() { 8 } else { 4 };
        let mut frames = Self(BTreeMap::new());
        for section in file.sections() {
            if matches!(section.name(), Ok(".eh_frame" | "__eh_frame")) {
                let (data, augmentations) = with_known_augmentations(section.data()?);
                let mut table = EhFrame::new(&data, LittleEndian);
                table.set_address_size(address_size);
                table.set_vendor(Vendor::AArch64);
                frames.add(file, &section, &table, &augmentations)?;
            } else if with_debug_frame && section.name() == Ok(".debug_frame") {
                let is_plain = section.compressed_file_range()?.format == object::CompressionFormat::None;
                anyhow::ensure!(is_plain, "its `.debug_frame` is compressed; compile it without `-gz`");
                let mut table = DebugFrame::new(section.data()?, LittleEndian);
                table.set_address_size(address_size);
                frames.add(file, &section, &table, &BTreeMap::new())?;
            }
        }
        // An unwinder looks at these first.
        for compact::Entry { start, length, rule } in compact::entries(file)? {
            let rows = rule.into_iter().map(|rule| (0, Row::Rule(rule))).collect();
            frames.0.insert(start, Description { length, rows });
        }
        Ok(frames)
    }

    fn add<'a, T: UnwindSection<EndianSlice<'a, LittleEndian>>>(
        &mut self,
        file: &File,
        section: &Section,
        table: &T,
        augmentations: &BTreeMap<usize, &[u8]>,
    ) -> Result<()> {
        let pointers = Pointers::of(file, section, 32);
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let mut entries = table.entries(&bases);
        let mut context = UnwindContext::new();
        while let Some(entry) = entries.next()? {
            let CieOrFde::Fde(partial) = entry else { continue };
            let frame = partial.parse(T::cie_from_offset)?;
            let Some(start) = pointers.target(frame.offset() as u64 + START_FIELD, frame.initial_address()) else {
                continue;
            };
            let letters = augmentations.get(&frame.cie().offset()).copied().unwrap_or_default();
            let key = if letters.contains(&b'B') { Signature::KeyB } else { Signature::KeyA };
            // The frame of a signal is no function's, so it gets no rows.
            let is_signal_frame = letters.contains(&b'S');

            let mut program = frame.rows(table, &bases, &mut context)?;
            let mut rows = Vec::new();
            let mut end = 0;
            while !is_signal_frame && let Some(row) = program.next_row().transpose() {
                let Ok(row) = row else {
                    rows.push((end, Row::Unreadable));
                    break;
                };
                end = row.end_address().wrapping_sub(frame.initial_address());
                let return_column = frame.cie().return_address_register();
                let read = match row.register(return_column) {
                    Some(RegisterRule::Undefined) => Row::NoCaller,
                    _ => {
                        let stack = way_to_stack(row.cfa(), table, frame.cie().encoding());
                        let rule = stack.and_then(|stack| rule_of(Isa::of(file), stack, row, return_column, key));
                        rule.map_or(Row::Unreadable, Row::Rule)
                    }
                };
                rows.push((row.start_address().wrapping_sub(frame.initial_address()), read));
            }
            self.0.insert(start, Description { length: frame.len(), rows });
        }
        Ok(())
    }

    fn description(&self, (section, address): Position) -> Option<(u64, &Description)> {
        let (&(_, start), description) = self.0.range((section, 0)..=(section, address)).next_back()?;
        // A function with no instructions, such as one that is unreachable, has a description of length 0.
        let offset = address - start;
        if offset < description.length.max(1) { Some((offset, description)) } else { None }
    }

    /// The start of each description, with whether that is the middle of a function, by its frame.
    pub fn starts(&self, isa: Option<Isa>) -> impl Iterator<Item = (Position, bool)> {
        self.0.keys().map(move |&start| (start, isa.is_some_and(|isa| self.rule(start) != Some(&Rule::at_entry(isa)))))
    }

    pub fn cover(&self, position: Position) -> bool {
        self.description(position).is_some()
    }

    fn row(&self, position: Position) -> Option<&Row> {
        let (offset, description) = self.description(position)?;
        Some(&description.rows[..description.rows.partition_point(|row| row.0 <= offset)].last()?.1)
    }

    pub fn rule(&self, position: Position) -> Option<&Rule> {
        if let Row::Rule(rule) = self.row(position)? { Some(rule) } else { None }
    }

    pub fn is_unreadable(&self, position: Position) -> bool {
        matches!(self.row(position), Some(Row::Unreadable))
    }

    /// Whether an unwinder would stop here.
    pub fn end_at(&self, position: Position) -> bool {
        !self.cover(position) || matches!(self.row(position), Some(Row::NoCaller))
    }
}

/// x86_64 has no `Isa`, as its code is not read. Its return address has this column.
pub const X86_64_RETURN: Register = 16;
const X86_64_KEPT: [Register; 6] = [3, 6, 12, 13, 14, 15];

fn core(register: gimli::Register) -> Option<Register> {
    u8::try_from(register.0).ok().filter(|&register| register < D8)
}

/// Of expressions, it knows the two forms that a `Via` has.
fn way_to_stack<'a>(
    cfa: &CfaRule<usize>,
    table: &impl UnwindSection<EndianSlice<'a, LittleEndian>>,
    encoding: gimli::Encoding,
) -> Option<(Register, Option<Via>, i32)> {
    let expression = match cfa {
        CfaRule::RegisterAndOffset { register, offset } => {
            return Some((core(*register)?, None, (*offset).try_into().ok()?));
        }
        CfaRule::Expression(expression) => expression.get(table).ok()?,
    };
    let mut operations = expression.operations(encoding);
    let Operation::RegisterOffset { register: base, offset: mut total, .. } = operations.next().ok()?? else {
        return None;
    };
    let mut via = None;
    while let Some(operation) = operations.next().ok()? {
        let (index, more) = match operation {
            Operation::Deref { .. } if via.is_none() => {
                via = Some(Via::Load(std::mem::take(&mut total).try_into().ok()?));
                continue;
            }
            Operation::PlusConstant { value } => {
                total = total.checked_add(value.try_into().ok()?)?;
                continue;
            }
            Operation::SignedConstant { value } => (None, value),
            Operation::RegisterOffset { register, offset, .. } if via.is_none() => (Some(core(register)?), offset),
            _ => return None,
        };
        let Operation::Plus = operations.next().ok()?? else { return None };
        via = via.or(index.map(Via::Plus));
        total = total.checked_add(more)?;
    }
    Some((core(base)?, via, total.try_into().ok()?))
}

fn rule_of(
    isa: Option<Isa>,
    (base, via, offset): (Register, Option<Via>, i32),
    row: &UnwindTableRow<usize>,
    return_column: gimli::Register,
    key: Signature,
) -> Option<Rule> {
    let is_signed =
        isa == Some(Isa::Arm64) && row.register(gimli::AArch64::RA_SIGN_STATE) == Some(RegisterRule::Constant(1));
    let mut rule = Rule { base, via, offset, moved: Vec::new(), signature: if is_signed { Some(key) } else { None } };

    let lr = isa.map_or(X86_64_RETURN, Isa::lr);
    let kept = isa.map_or(&X86_64_KEPT[..], Isa::kept_registers);
    for &register in kept.iter().chain(&[lr]) {
        let own = gimli::Register(isa.map_or(register.into(), |isa| dwarf_number(isa, register)));
        let column = if register == lr { return_column } else { own };
        let mut described = row.register(column);
        // gcc describes a double on armv7 as two singles, which are numbered from 64.
        if described.is_none() && isa == Some(Isa::Arm) && register >= D8 {
            described = row.register(gimli::Register(64 + 2 * (column.0 - 256)));
        }
        let place = match described {
            None | Some(RegisterRule::SameValue) => Place::Register(core(column).unwrap_or(register)),
            Some(RegisterRule::Offset(offset)) => Place::Slot(offset.try_into().ok()?),
            Some(RegisterRule::Register(holder)) => core(holder).map_or(Place::Lost, Place::Register),
            _ => Place::Lost,
        };
        if place != Place::Register(register) {
            rule.moved.push((register, place));
        }
    }
    if rule.place(lr) == Place::Lost { None } else { Some(rule) }
}
