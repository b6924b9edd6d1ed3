//! Where an object file's functions are, and where its tables point.

use std::collections::HashMap;

use anyhow::Result;
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Section, SectionKind, SymbolKind};

use crate::inspect::elf;

/// clang adds this to C++ objects, and nothing unwinds through it.
const NEVER_RETURNS: &str = "__clang_call_terminate";

/// A section's index, and an offset in it.
pub type Position = (usize, u64);

pub struct Function {
    pub name: String,
    pub start: Position,
    /// Hand-written assembly often leaves this 0.
    pub size: u64,
}

/// In order, and under one name each.
pub fn all(file: &File) -> Vec<Function> {
    let position = |symbol: &object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let offset = elf::code_address(file, symbol);
        (section.kind() == SectionKind::Text && offset < section.size()).then_some((section.index().0, offset))
    };
    // ARM's mapping symbols mark the data among the code.
    let is_data_mark =
        |symbol: &object::Symbol| symbol.name().is_ok_and(|name| name == "$d" || name.starts_with("$d."));
    let data: Vec<_> = file.symbols().filter(is_data_mark).filter_map(|symbol| position(&symbol)).collect();

    let mut symbols: Vec<_> =
        file.symbols().filter(elf::is_function).filter_map(|s| Some((position(&s)?, s))).collect();
    symbols.retain(|(start, symbol)| {
        (symbol.kind() == SymbolKind::Text || !data.contains(start)) && symbol.name() != Ok(NEVER_RETURNS)
    });
    symbols.sort_by_key(|(start, symbol)| (*start, !symbol.is_global(), symbol.size() == 0));
    symbols.dedup_by_key(|(start, _)| *start);
    let function = |(start, symbol): (Position, object::Symbol)| Function {
        name: elf::demangle(symbol.name().unwrap_or_default()),
        start,
        size: symbol.size(),
    };
    symbols.into_iter().map(function).collect()
}

/// What each relocated field of a table points to, by the field's offset.
///
/// `addend_bits` is the width of an addend that is kept in the field itself, as it is on armv7.
pub fn targets(file: &File, table: &Section, addend_bits: u32) -> Result<HashMap<u64, Position>> {
    let data = table.data()?;
    let target = |(offset, relocation): (u64, object::Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let symbol = file.symbol_by_index(index).ok()?;
        let addend = match relocation.has_implicit_addend() {
            true => {
                i32::from_le_bytes(*data.get(offset as usize..)?.first_chunk()?) << (32 - addend_bits)
                    >> (32 - addend_bits)
            }
            false => relocation.addend() as i32,
        };
        Some((offset, (symbol.section_index()?.0, elf::code_address(file, &symbol).checked_add_signed(addend.into())?)))
    };
    Ok(table.relocations().filter_map(target).collect())
}
