//! Where the fields of a table point: by a relocation in an object file, and by an address in a linked one.

use std::collections::HashMap;

use object::{
    BinaryFormat, File, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, Section,
};

use crate::binary::code::Position;
use crate::binary::elf;

pub struct Pointers<'a> {
    file: &'a File<'a>,
    /// By the field's offset.
    relocated: HashMap<u64, Position>,
    /// The same for Mach-O, whose sections have addresses even in an object: what its symbols add to the field.
    added: HashMap<u64, u64>,
}

impl<'a> Pointers<'a> {
    /// `addend_bits` is the width of an addend that is kept in the field itself, as it is on armv7.
    pub fn of(file: &'a File<'a>, table: &Section, addend_bits: u32) -> Self {
        if file.format() == BinaryFormat::MachO {
            let address = |index| file.symbol_by_index(index).map_or(0, |symbol| symbol.address());
            let added = |(offset, relocation): (u64, object::Relocation)| {
                let RelocationTarget::Symbol(index) = relocation.target() else { return None };
                Some((offset, address(index).wrapping_sub(relocation.subtractor().map_or(0, address))))
            };
            return Self { file, relocated: HashMap::new(), added: table.relocations().filter_map(added).collect() };
        }

        let data = table.data().unwrap_or_default();
        let target = |(offset, relocation): (u64, object::Relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            // `R_ARM_NONE` lies on the same field, and only draws a personality routine into the link.
            let is_mark = matches!(relocation.flags(), RelocationFlags::Elf { r_type } if r_type.0 == 0);
            if is_mark {
                return None;
            }

            let symbol = file.symbol_by_index(index).ok()?;
            let addend = if relocation.has_implicit_addend() {
                let field = i32::from_le_bytes(*data.get(offset as usize..)?.first_chunk()?);
                let unused_bits = 32 - addend_bits;
                field << unused_bits >> unused_bits
            } else {
                relocation.addend() as i32
            };
            let address = elf::code_address(file, &symbol).checked_add_signed(addend.into())?;
            Some((offset, (symbol.section_index()?.0, address)))
        };
        Self { file, relocated: table.relocations().filter_map(target).collect(), added: HashMap::new() }
    }

    /// `address` is what the field says, which holds once the file is linked.
    pub fn target(&self, field: u64, address: u64) -> Option<Position> {
        let is_apples = self.file.format() == BinaryFormat::MachO;
        if self.file.kind() == ObjectKind::Relocatable && !is_apples {
            return self.relocated.get(&field).copied();
        }
        let address = address.wrapping_add(self.added.get(&field).copied().unwrap_or(0));
        let holds = |section: &Section| {
            (section.address() != 0 || is_apples) && address.wrapping_sub(section.address()) < section.size()
        };
        self.file.sections().find(holds).map(|section| (section.index().0, address))
    }
}
