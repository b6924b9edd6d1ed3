//! Bytes to instructions, by way of Capstone.

use std::cell::RefCell;

use anyhow::{Result, anyhow};
use capstone::arch::arm::ArmCC;
use capstone::arch::{ArchDetail, BuildsCapstone, BuildsCapstoneExtraMode, arm, arm64};
use capstone::{Capstone, CsResult, Insn};
use foldhash::HashMap;

use super::{Flow, Instruction, Mode, a32, a64, operand};
use crate::binary::little_endian;

/// Bounds the memory of each thread's `KNOWN`.
const MOST_KNOWN: usize = 1 << 16;

/// By their instruction set, their size and their bits.
type Known = HashMap<(Mode, usize, u64), Instruction>;

thread_local! {
    /// Capstone searches a list of names for each A64 alias, such as `mov`, and code repeats the same few words.
    static KNOWN: RefCell<Known> = RefCell::default();
}

/// Decodes all of `code`, which starts at `address`. `literal` gives the word at an address of the section.
pub fn decode(mode: Mode, code: &[u8], address: u64, literal: &dyn Fn(u64) -> Option<i32>) -> Result<Vec<Instruction>> {
    let all = match mode {
        Mode::A32 | Mode::Thumb => KNOWN.with_borrow_mut(|known| decode_a32(mode, code, address, literal, known)),
        Mode::A64 => KNOWN.with_borrow_mut(|known| decode_a64(code, address, known)),
        Mode::Data => Ok(Vec::new()),
    };
    all.map_err(|error| anyhow!("the disassembler failed: {error}"))
}

fn decode_a32(
    mode: Mode,
    code: &[u8],
    address: u64,
    literal: &dyn Fn(u64) -> Option<i32>,
    known: &mut Known,
) -> CsResult<Vec<Instruction>> {
    let set = if mode == Mode::Thumb { arm::ArchMode::Thumb } else { arm::ArchMode::Arm };
    // A new one each time, as it remembers an unfinished IT block.
    let disassembler = Capstone::new().arm().mode(set).detail(true).build()?;

    let mut all = Vec::with_capacity(code.len() / 2);
    let mut done = 0;
    // How many instructions of an IT block are still to come. They take their conditions from it.
    let mut conditional: usize = 0;
    while done < code.len() {
        let (rest, address) = (&code[done..], address + done as u64);
        let is_narrow = mode == Mode::Thumb && rest.get(1).is_none_or(|&high| high < 0xe8);
        let bytes = &rest[..rest.len().min(if is_narrow { 2 } else { 4 })];
        let key = (mode, bytes.len(), little_endian(bytes));

        let mut instruction = match known.get(&key) {
            Some(instruction) if conditional == 0 => Instruction { address, ..instruction.clone() },
            _ => match disassembler.disasm_iter(bytes, address)?.next() {
                Some(raw) => lower_a32(&disassembler, &raw, mode, literal),
                None => decode_armv8(mode, set, bytes, address)?,
            },
        };
        if starts_it_block(&instruction) {
            conditional = instruction.name.len() - 1;
        } else if conditional > 0 {
            conditional -= 1;
        } else if !a32::shows_an_address(&instruction) && known.len() < MOST_KNOWN {
            known.entry(key).or_insert_with(|| instruction.clone());
        }

        done += bytes.len();
        a32::recognise_call(all.last(), &mut instruction);
        all.push(instruction);
    }
    Ok(all)
}

/// Ciphers have ARMv8's instructions behind a test at run time. Told of those, Capstone would refuse some of ARMv7's.
fn decode_armv8(mode: Mode, set: arm::ArchMode, bytes: &[u8], address: u64) -> CsResult<Instruction> {
    let disassembler =
        Capstone::new().arm().mode(set).extra_mode([arm::ArchExtraMode::V8].into_iter()).detail(true).build()?;
    let mut decoded = disassembler.disasm_iter(bytes, address)?;
    Ok(decoded.next().map_or_else(|| unknown(address, bytes), |raw| lower_a32(&disassembler, &raw, mode, &|_| None)))
}

fn decode_a64(code: &[u8], start: u64, known: &mut Known) -> CsResult<Vec<Instruction>> {
    let disassembler = Capstone::new().arm64().mode(arm64::ArchMode::Arm).build()?;
    let mut all = Vec::with_capacity(code.len().div_ceil(4));
    for (index, bytes) in code.chunks(4).enumerate() {
        all.push(decode_a64_word(&disassembler, bytes, start + 4 * index as u64, known)?);
    }
    Ok(all)
}

fn decode_a64_word(disassembler: &Capstone, bytes: &[u8], address: u64, known: &mut Known) -> CsResult<Instruction> {
    let key = (Mode::A64, bytes.len(), little_endian(bytes));
    if let Some(instruction) = known.get(&key) {
        return Ok(Instruction { address, ..instruction.clone() });
    }

    let mut decoded = disassembler.disasm_iter(bytes, address)?;
    let Some(raw) = decoded.next() else { return Ok(unknown(address, bytes)) };
    let mut instruction = read(&raw);
    a64::lower(&mut instruction, &operand::split(raw.op_str().unwrap_or_default()));

    if !a64::shows_an_address(&instruction) && known.len() < MOST_KNOWN {
        known.insert(key, instruction.clone());
    }
    Ok(instruction)
}

fn unknown(address: u64, bytes: &[u8]) -> Instruction {
    let text = format!(".inst 0x{}", bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>());
    let name = if bytes.iter().all(|&byte| byte == 0) { "udf" } else { ".inst" };
    Instruction { flow: Flow::Unknown, ..plain(address, bytes.len(), name, text) }
}

fn read(raw: &Insn) -> Instruction {
    let mnemonic = raw.mnemonic().unwrap_or_default();
    let operands = raw.op_str().unwrap_or_default();
    let text = if operands.is_empty() { mnemonic.into() } else { [mnemonic, operands].join(" ") };
    plain(raw.address(), raw.len(), mnemonic.split('.').next().unwrap_or_default(), text)
}

fn plain(address: u64, size: usize, name: &str, text: String) -> Instruction {
    Instruction {
        address,
        size: size as u64,
        text,
        name: name.into(),
        condition: None,
        sets_flags: false,
        effects: Vec::new(),
        flow: Flow::Next,
        callee: None,
        cases: Vec::new(),
    }
}

fn starts_it_block(instruction: &Instruction) -> bool {
    instruction.name.strip_prefix("it").is_some_and(|rest| rest.chars().all(|letter| "te".contains(letter)))
}

fn lower_a32(disassembler: &Capstone, raw: &Insn, mode: Mode, literal: &dyn Fn(u64) -> Option<i32>) -> Instruction {
    let mut instruction = read(raw);
    if let Ok(detail) = disassembler.insn_detail(raw)
        && let ArchDetail::ArmDetail(arm) = detail.arch_detail()
        && !starts_it_block(&instruction)
    {
        instruction.sets_flags = arm.update_flags();
        if !matches!(arm.cc(), ArmCC::ARM_CC_AL | ArmCC::ARM_CC_INVALID) {
            instruction.condition = Some(arm.cc() as u8 - 1);
            instruction.name.truncate(instruction.name.len().saturating_sub(2));
        }
    }

    let pc = if mode == Mode::Thumb { (raw.address() + 4) & !3 } else { raw.address() + 8 };
    let operands = operand::split(raw.op_str().unwrap_or_default());
    a32::lower(&mut instruction, &operands, &|offset| literal(pc.checked_add_signed(offset.into())?));
    instruction
}
