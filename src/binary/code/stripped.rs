//! The functions of a linked ELF file that has no symbols but those that it exports.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use object::{BinaryFormat, File, Object, ObjectKind, ObjectSection};

use super::{Function, MachineCode, Position, in_order};
use crate::binary::arm::sweep::{Stretch, Sweep};
use crate::binary::instructions::text;
use crate::binary::little_endian;

/// A linker's stub, for a far jump or around a CPU's erratum, is no longer than this.
const LONGEST_STUB: u64 = 16;

impl MachineCode<'_> {
    pub fn is_stripped(&self) -> bool {
        self.file.format() == BinaryFormat::Elf
            && self.file.kind() != ObjectKind::Relocatable
            && self.file.symbol_table().is_none()
    }

    /// Adds the functions that its tables and its calls show, and those in the code that no table covers. `described`
    /// are the starts of the tables, each with whether it is a part of another function. Returns false if its code
    /// cannot be read.
    pub fn add_nameless(
        &mut self,
        described: &[(Position, bool)],
        has_table: &dyn Fn(Position) -> bool,
    ) -> Result<bool> {
        let Some(((text, _), section)) = text::read(self.file)?.zip(self.file.section_by_name(".text")) else {
            return Ok(false);
        };
        let at = |address: u64| (section.index().0, address);
        let mut sweep = Sweep::with_stretches(&text)?;
        let stretches = sweep.stretches.take().unwrap_or_default();

        let mut functions = std::mem::take(&mut self.functions);
        let in_text = described.iter().filter(|(start, _)| start.0 == section.index().0);
        functions.extend(in_text.map(|&(start, is_part)| Function { is_part, ..Function::nameless(start) }));

        // By their starts, each with its stretches.
        let mut bare: BTreeMap<u64, Vec<&Stretch>> = BTreeMap::new();
        let mut current = None;
        for stretch in stretches.iter().filter(|each| each.start.wrapping_sub(section.address()) < section.size()) {
            if has_table(at(stretch.start)) {
                current = None;
                // On armv7 a linker gives neighbours with equal frames one entry.
                if !self.file.is_64() && sweep.starts_function(stretch.start) {
                    functions.push(Function::nameless(at(stretch.start)));
                }
                continue;
            }
            if current.is_none() || sweep.may_start_function(stretch.start) {
                current = Some(stretch.start);
            }
            bare.entry(current.unwrap_or(stretch.start)).or_default().push(stretch);
        }

        let of_toolchain = reached_at_start_up(self.file, &stretches, &bare);
        let is_stub = |own: &[&Stretch]| own.iter().all(|each| each.bytes <= LONGEST_STUB && !each.ends_in_return);
        for (&start, own) in &bare {
            if !of_toolchain.contains(&start) && !is_stub(own) {
                functions.push(Function::nameless(at(start)));
            }
        }
        self.functions = in_order(self.file, functions);
        Ok(true)
    }
}

/// The C runtime's own start and end have no tables, and nothing unwinds through them.
fn reached_at_start_up(file: &File, stretches: &[Stretch], bare: &BTreeMap<u64, Vec<&Stretch>>) -> BTreeSet<u64> {
    let word = if file.is_64() { 8 } else { 4 };
    let mut pending = vec![file.entry()];
    for list in [".init_array", ".fini_array"].iter().filter_map(|name| file.section_by_name(name)) {
        pending.extend(list.data().unwrap_or_default().chunks_exact(word).map(little_endian));
        let relocations = file.dynamic_relocations().into_iter().flatten();
        let own = relocations.filter(|(at, _)| at.wrapping_sub(list.address()) < list.size());
        pending.extend(own.map(|(_, relocation)| relocation.addend() as u64));
    }
    if let Some(init) = file.section_by_name(".init") {
        let own = stretches.iter().filter(|each| each.start.wrapping_sub(init.address()) < init.size());
        pending.extend(own.flat_map(|each| &each.targets));
    }

    let mut reached = BTreeSet::new();
    while let Some(address) = pending.pop() {
        let holds = |own: &[&Stretch]| own.iter().any(|each| (address & !1).wrapping_sub(each.start) < each.bytes);
        if let Some((&start, own)) = bare.range(..=address & !1).next_back()
            && holds(own)
            && reached.insert(start)
        {
            pending.extend(own.iter().flat_map(|each| &each.targets));
        }
    }
    reached
}
