//! ARM's exception index: pairs of words, a start address and then how to unwind from there to the next start.

use std::collections::BTreeMap;

use anyhow::Result;
use object::{File, Object, ObjectSection};

use super::function::{self, Function, Position};

const CANNOT_UNWIND: [u8; 4] = 1u32.to_le_bytes();

/// Whether each entry can unwind, by its start.
pub struct Index(BTreeMap<Position, bool>);

impl Index {
    pub fn read(file: &File) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for table in file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".ARM.exidx"))) {
            let targets = function::targets(file, &table, 31)?;
            for (entry, offset) in table.data()?.chunks_exact(8).zip((0..).step_by(8)) {
                entries.extend(targets.get(&offset).map(|&start| (start, entry[4..] != CANNOT_UNWIND)));
            }
        }
        Ok(Self(entries))
    }

    /// What is wrong with a function's entry. `functions` are all of the file's, in order.
    pub fn gap(&self, function: &Function, functions: &[Function]) -> Option<String> {
        let (section, offset) = function.start;
        let Some((&start, &can_unwind)) = self.0.range((section, 0)..=function.start).next_back() else {
            return Some("has no exidx entry".into());
        };
        // An entry has no end, so a function without one is silently unwound as the one before it.
        let owner = &functions[functions.partition_point(|other| other.start < start)];
        if owner.start != function.start && offset - owner.start.1 >= owner.size {
            return Some(format!("has no exidx entry, and would be unwound by that of `{}`", owner.name));
        }
        (!can_unwind).then(|| "is marked `cantunwind`".into())
    }
}
