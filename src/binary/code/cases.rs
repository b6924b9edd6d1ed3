//! Where Thumb's `tbb` and `tbh` lead. Their tables of offsets follow them in the code.

use crate::binary::arm::{self, Instruction};

/// A compiler tests the index just before it jumps.
const LOOK_BACK: usize = 4;

/// `read` gives the bytes between two addresses.
pub fn add_cases<'a>(all: &mut [Instruction], read: impl Fn(u64, u64) -> Option<&'a [u8]>) {
    for index in 0..all.len() {
        if all[index].name.starts_with("tb")
            && let Some(cases) = cases_of(all, index, &read)
        {
            all[index].cases = cases;
        }
    }
}

/// Nothing, unless the table's length is certain and each of its entries leads to an instruction.
fn cases_of<'a>(all: &[Instruction], index: usize, read: impl Fn(u64, u64) -> Option<&'a [u8]>) -> Option<Vec<u64>> {
    let jump = &all[index];
    let width = match jump.name.as_str() {
        "tbb" => 1,
        "tbh" => 2,
        _ => return None,
    };
    let register = jump.text.split_once("[pc, ")?.1.split([',', ']']).next()?;
    let test = all[..index].iter().rev().take(LOOK_BACK).find(|each| each.name == "cmp")?;
    let highest = arm::number(test.text.split_once(&format!(" {register}, "))?.1)?;

    let end = jump.end() + (u64::from(u16::try_from(highest).ok()?) + 1) * width;
    if end > all.get(index + 1)?.address {
        return None;
    }
    let offset = |entry: &[u8]| entry.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let cases: Vec<_> =
        read(jump.end(), end)?.chunks(width as usize).map(|entry| jump.end() + 2 * offset(entry)).collect();
    let is_instruction = |case: &u64| all.binary_search_by_key(case, |each| each.address).is_ok();
    if cases.iter().all(is_instruction) { Some(cases) } else { None }
}
