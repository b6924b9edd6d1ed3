//! Apple's compact unwind: a word for each function, which describes the frame of its body or points to CFI.

use anyhow::{Context, Result};
use object::{File, Object, ObjectSection};

use super::relocation::Pointers;
use super::rule::{Place, Rule};
use crate::binary::arm::{D8, Isa, Register};
use crate::binary::code::Position;
use crate::binary::{little_endian, macho};

const FRAMELESS: u32 = 2;
const WITH_FRAME: u32 = 4;

pub struct Entry {
    pub start: Position,
    pub length: u64,
    /// Nothing, for x86_64, whose code is not read.
    pub rule: Option<Rule>,
}

/// Those that describe a frame by themselves.
pub fn entries(file: &File) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for section in file.sections() {
        let pointers = || Pointers::of(file, &section, 32);
        let (words, pointers) = match section.name() {
            Ok("__compact_unwind") => (of_object(section.data()?), pointers()),
            Ok("__unwind_info") => (
                of_linked(section.data()?, macho::text_address(file)).context("its `__unwind_info` is damaged")?,
                pointers(),
            ),
            _ => continue,
        };
        for Word { field, address, length, encoding } in words {
            let mode = encoding >> 24 & 0xf;
            let is_own = if Isa::of(file) == Some(Isa::Arm64) {
                [FRAMELESS, WITH_FRAME].contains(&mode)
            } else {
                (1..=3).contains(&mode)
            };
            if is_own && let Some(start) = pointers.target(field, address) {
                found.push(Entry { start, length, rule: Isa::of(file).map(|_| rule_of(encoding)) });
            }
        }
    }
    Ok(found)
}

struct Word {
    /// Where its address lies in its section.
    field: u64,
    address: u64,
    length: u64,
    encoding: u32,
}

fn of_object(table: &[u8]) -> Vec<Word> {
    let word = |(entry, field): (&[u8; 32], u64)| Word {
        field,
        address: little_endian(&entry[..8]),
        length: little_endian(&entry[8..12]),
        encoding: little_endian(&entry[12..16]) as u32,
    };
    table.as_chunks().0.iter().zip((0..).step_by(32)).map(word).collect()
}

/// An index of pages, each of which lists functions by their distance from `base`. An entry ends where the next starts.
fn of_linked(table: &[u8], base: u64) -> Option<Vec<Word>> {
    const REGULAR_PAGE: usize = 2;
    let number = |at: usize, width: usize| Some(little_endian(table.get(at..)?.get(..width)?) as usize);
    let (common, common_count, index, index_count) = (number(4, 4)?, number(8, 4)?, number(20, 4)?, number(24, 4)?);

    let mut starts = Vec::new();
    for item in (0..index_count).map(|item| index + 12 * item) {
        let (first, page) = (number(item, 4)?, number(item + 4, 4)?);
        if page == 0 {
            starts.push((first, 0));
            break;
        }
        let (entries, count) = (page + number(page + 4, 2)?, number(page + 6, 2)?);
        // Each entry takes four bytes at least, so a damaged index cannot list more than this.
        if starts.len() + count > table.len() {
            return None;
        }
        for entry in 0..count {
            starts.push(if number(page, 4)? == REGULAR_PAGE {
                (number(entries + 8 * entry, 4)?, number(entries + 8 * entry + 4, 4)?)
            } else {
                let (distance, choice) = (number(entries + 4 * entry, 3)?, number(entries + 4 * entry + 3, 1)?);
                let at = match choice.checked_sub(common_count) {
                    Some(own) => page + number(page + 8, 2)? + 4 * own,
                    None => common + 4 * choice,
                };
                (first + distance, number(at, 4)?)
            });
        }
    }

    let word = |pair: &[(usize, usize)]| Word {
        field: u64::MAX,
        address: base.wrapping_add(pair[0].0 as u64),
        length: pair[1].0.saturating_sub(pair[0].0) as u64,
        encoding: pair[0].1 as u32,
    };
    Some(starts.windows(2).map(word).collect())
}

/// Each of the lowest bits stands for a pair of registers, which lie one below the other from the top of the frame.
fn rule_of(encoding: u32) -> Rule {
    let mut rule = Rule::at_entry(Isa::Arm64);
    let mut saved: Vec<Register> = Vec::new();
    if encoding >> 24 & 0xf == WITH_FRAME {
        (rule.base, rule.offset) = (29, 16);
        saved.extend([30, 29]);
    } else {
        rule.offset = 16 * (encoding >> 12 & 0xfff) as i32;
    }
    for (bit, first) in (0..5).zip((19..).step_by(2)).chain((8..12).zip((D8..).step_by(2))) {
        if encoding >> bit & 1 == 1 {
            saved.extend([first, first + 1]);
        }
    }
    rule.moved = saved.into_iter().zip(1..).map(|(register, number)| (register, Place::Slot(-8 * number))).collect();
    rule.moved.sort_by_key(|&(register, _)| register);
    rule
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_encoding_gives_the_places_that_apples_compiler_uses() {
        let framed = rule_of(0x0400_0101);
        assert_eq!((framed.base, framed.offset), (29, 16));
        let places = [30, 29, 19, 20, D8, D8 + 1].map(|register| framed.place(register));
        assert_eq!(places, [-8, -16, -24, -32, -40, -48].map(Place::Slot));

        let frameless = rule_of(0x0200_3002);
        assert_eq!((frameless.base, frameless.offset, frameless.place(21)), (31, 48, Place::Slot(-8)));
        assert_eq!(frameless.place(30), Place::Register(30));
    }
}
