//! Writes rules as DWARF call frame information.

use gimli::constants;

use super::cfi::dwarf_number;
use super::rule::{Place, Rule, Via};
use crate::binary::arm::{Isa, Register};

/// What turns one row into the next: one `.cfi_` directive.
pub enum Change {
    Base(Register, i32),
    /// The whole instruction that defines the caller's stack pointer by an expression.
    Expression(Vec<u8>),
    Moved(Register, Place),
    Signature,
}

/// `None` is a row for code that nothing is known to reach, from which there is no way out.
pub fn changes(isa: Isa, old: &Rule, new: Option<&Rule>) -> (Vec<Change>, Rule) {
    let new = new.cloned().unwrap_or_else(|| Rule { moved: vec![(isa.lr(), Place::Lost)], ..old.clone() });

    let mut changes = Vec::new();
    if (old.base, old.via, old.offset) != (new.base, new.via, new.offset) {
        changes.push(match new.via {
            Some(via) => Change::Expression(expression(new.base, via, new.offset)),
            None => Change::Base(new.base, new.offset),
        });
    }
    for register in isa.kept().chain([isa.lr()]) {
        if old.place(register) != new.place(register) {
            changes.push(Change::Moved(register, new.place(register)));
        }
    }
    if old.signature != new.signature {
        changes.push(Change::Signature);
    }
    (changes, new)
}

fn expression(base: Register, via: Via, offset: i32) -> Vec<u8> {
    let mut operations = Vec::new();
    let mut write = |opcode: u8, number: Option<i32>| {
        operations.push(opcode);
        if let Some(number) = number {
            leb128::write::signed(&mut operations, number.into()).expect("a vector takes it");
        }
    };
    match via {
        Via::Load(at) => {
            write(constants::DW_OP_breg0.0 + base, Some(at));
            write(constants::DW_OP_deref.0, None);
            write(constants::DW_OP_consts.0, Some(offset));
        }
        Via::Plus(other) => {
            write(constants::DW_OP_breg0.0 + base, Some(offset));
            write(constants::DW_OP_breg0.0 + other, Some(0));
        }
    }
    write(constants::DW_OP_plus.0, None);
    [vec![constants::DW_CFA_def_cfa_expression.0, operations.len() as u8], operations].concat()
}

fn record(mut body: Vec<u8>, isa: Isa) -> Vec<u8> {
    body.resize((body.len() + 4).next_multiple_of(isa.word() as usize) - 4, constants::DW_CFA_nop.0);
    [(body.len() as u32).to_le_bytes().to_vec(), body].concat()
}

/// For `.eh_frame`: addresses relative to their fields, and distances in bytes.
pub fn common_entry(isa: Isa, has_key_b: bool) -> Vec<u8> {
    let pointers = constants::DW_EH_PE_pcrel.0 | constants::DW_EH_PE_sdata4.0;
    let augmentation: &[u8] = if has_key_b { b"zRB" } else { b"zR" };
    let head = [&[0, 0, 0, 0, 1], augmentation, &[0, 1, 1, isa.lr(), 1, pointers]].concat();
    record([&head[..], &[constants::DW_CFA_def_cfa.0, isa.sp(), 0]].concat(), isa)
}

/// `rows` are by offset. `behind` is how far before this record its common entry starts.
pub fn description(isa: Isa, rows: &[(u64, Option<&Rule>)], length: u64, behind: usize) -> Vec<u8> {
    let mut bytes = [behind as u32 + 4, 0, length as u32].map(u32::to_le_bytes).concat();
    bytes.push(0);

    let mut rule = Rule::at_entry(isa);
    let mut at = 0;
    for &(offset, next) in rows {
        let (changes, next) = changes(isa, &rule, next);
        rule = next;
        if changes.is_empty() {
            continue;
        }
        write_advance(&mut bytes, offset - at);
        at = offset;
        for change in changes {
            write_change(&mut bytes, isa, change);
        }
    }
    record(bytes, isa)
}

fn write_advance(bytes: &mut Vec<u8>, distance: u64) {
    if distance < 64 {
        bytes.push(constants::DW_CFA_advance_loc.0 | distance as u8);
    } else {
        bytes.push(constants::DW_CFA_advance_loc4.0);
        bytes.extend((distance as u32).to_le_bytes());
    }
}

fn write_change(bytes: &mut Vec<u8>, isa: Isa, change: Change) {
    let (opcode, registers, number) = match change {
        Change::Expression(instruction) => return bytes.extend(instruction),
        Change::Base(base, offset) => (constants::DW_CFA_def_cfa_sf, vec![base], Some(offset)),
        Change::Moved(register, Place::Slot(offset)) => {
            (constants::DW_CFA_offset_extended_sf, vec![register], Some(offset))
        }
        Change::Moved(register, Place::Lost) => (constants::DW_CFA_undefined, vec![register], None),
        Change::Moved(register, Place::Register(same)) if same == register => {
            (constants::DW_CFA_restore_extended, vec![register], None)
        }
        Change::Moved(register, Place::Register(holder)) => (constants::DW_CFA_register, vec![register, holder], None),
        Change::Signature => (constants::DW_CFA_AARCH64_negate_ra_state, Vec::new(), None),
    };

    bytes.push(opcode.0);
    for register in registers {
        leb128::write::unsigned(bytes, dwarf_number(isa, register).into()).expect("a vector takes it");
    }
    if let Some(number) = number {
        leb128::write::signed(bytes, number.into()).expect("a vector takes it");
    }
}
