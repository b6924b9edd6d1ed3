//! Instructions that were written as numbers. An assembler marks a `.word` as data, even where the code runs into it.

use std::collections::HashSet;

use anyhow::Result;

use crate::binary::arm::{self, Flow, Instruction, Mode};

/// After a call, more than this is taken for constants.
const MOST_AFTER_CALL: usize = 16;

/// Bytes that are marked as data, with the instruction set of the code around them.
pub struct Data<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    pub mode: Mode,
}

pub struct Surroundings<'a> {
    /// Whether a function starts at an address.
    pub is_start: &'a dyn Fn(u64) -> bool,
    pub is_relocated: &'a dyn Fn(u64) -> bool,
}

fn goes_on(instruction: &Instruction) -> bool {
    instruction.condition.is_some() || matches!(instruction.flow, Flow::Next | Flow::Call(_) | Flow::System)
}

/// Adds to `all`, which is in order, what of the data is reached by a jump, by a call, or from the instruction before it.
pub fn add_instructions(all: &mut Vec<Instruction>, data: &[Data], surroundings: &Surroundings) -> Result<()> {
    if data.is_empty() {
        return Ok(());
    }
    let target = |each: &Instruction| match each.flow {
        Flow::Jump(target) | Flow::Call(target) if !(surroundings.is_relocated)(each.address) => target,
        _ => None,
    };
    let targets: HashSet<_> = all.iter().filter_map(target).collect();

    let mut found = Vec::new();
    for each in data {
        let mut is_reached = runs_into(all, each, surroundings);
        let mut offset = 0;
        while offset < each.bytes.len() {
            let address = each.start + offset as u64;
            if !is_reached && !targets.contains(&address) && !(surroundings.is_start)(address) {
                offset += 2;
                continue;
            }
            for instruction in arm::decode(each.mode, &each.bytes[offset..], address, &|_| None)? {
                offset += instruction.size as usize;
                is_reached = goes_on(&instruction);
                found.push(instruction);
                if !is_reached {
                    break;
                }
            }
        }
    }
    if !found.is_empty() {
        all.append(&mut found);
        all.sort_by_key(|instruction| instruction.address);
    }
    Ok(())
}

fn runs_into(all: &[Instruction], data: &Data, surroundings: &Surroundings) -> bool {
    let (before, after) = all.split_at(all.partition_point(|each| each.address < data.start));
    let Some(last) = before.iter().rfind(|each| !each.is_padding() || !goes_on(each)) else { return false };
    if before.last().is_none_or(|next_to| next_to.end() != data.start) || !goes_on(last) {
        return false;
    }
    if !matches!(last.flow, Flow::Call(_) | Flow::System) {
        // A table of jumps follows the jump that uses it, even one with a condition.
        return !matches!(last.flow, Flow::Through(_)) || !last.text.contains("[pc");
    }

    // A call that does not return may have constants after it, which the code around it loads.
    let end = data.start + data.bytes.len() as u64;
    let is_within_function = after.first().is_some_and(|next| next.address == end && !(surroundings.is_start)(end));
    let loads_it =
        |each: &Instruction| literal_of(each, data.mode).is_some_and(|address| (data.start..end).contains(&address));
    is_within_function
        && data.bytes.len() <= MOST_AFTER_CALL
        && !(surroundings.is_relocated)(data.start)
        && !before.iter().rev().take(2048).chain(after.iter().take(2048)).any(loads_it)
}

/// The address that an instruction loads from or takes, if it counts from the program counter.
fn literal_of(instruction: &Instruction, mode: Mode) -> Option<u64> {
    let last = instruction.text.rsplit(' ').next()?.trim_end_matches(']');
    let number = arm::number(last).unwrap_or(0);
    if mode == Mode::A64 {
        let is_literal = !instruction.text.contains('[') && ["ldr", "ldrsw", "adr"].contains(&&*instruction.name);
        return if is_literal { Some(number as u64) } else { None };
    }
    let pc = if mode == Mode::Thumb { (instruction.address + 4) & !3 } else { instruction.address + 8 };
    let is_relative =
        instruction.name == "adr" || instruction.text.contains("[pc") || instruction.text.contains(" pc, #");
    let number = if instruction.name.starts_with("sub") { -number } else { number };
    if is_relative { pc.checked_add_signed(number) } else { None }
}
