//! The functions of an ELF file and their instructions.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use object::{
    File, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind, SymbolKind,
};

use super::arm::{self, Flow, Instruction, Isa, Mode};
use super::elf;

/// A section's index and an address in it. In an object file, each section starts at 0.
pub type Position = (usize, u64);

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub start: Position,
    /// Hand-written assembly often leaves this 0.
    pub size: u64,
    /// Where the next function starts, or the section ends. Code without a name may lie before that.
    pub limit: u64,
}

/// ARM's mapping symbols say what kind of code or data follows them.
pub fn mode_of(symbol: &object::Symbol) -> Option<Mode> {
    match symbol.name().ok()?.split('.').next()? {
        "$a" => Some(Mode::A32),
        "$t" => Some(Mode::Thumb),
        "$x" => Some(Mode::A64),
        "$d" => Some(Mode::Data),
        _ => None,
    }
}

/// Returns where a symbol is and where its section ends, unless it lies outside the code.
fn position(file: &File, symbol: &object::Symbol) -> Option<(Position, u64)> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let address = elf::code_address(file, symbol);
    let end = section.address().checked_add(section.size())?;
    if section.kind() != SectionKind::Text || !(section.address()..end).contains(&address) {
        return None;
    }
    Some(((section.index().0, address), end))
}

fn read_functions(file: &File, modes: &BTreeMap<Position, Mode>) -> Vec<Function> {
    let mut symbols = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(elf::is_function) {
        if let Some((start, section_end)) = position(file, &symbol)
            && (symbol.kind() == SymbolKind::Text || modes.get(&start) != Some(&Mode::Data))
        {
            symbols.push((start, section_end, symbol));
        }
    }
    symbols.sort_by_key(|(start, _, symbol)| (*start, !symbol.is_global(), symbol.size() == 0));
    symbols.dedup_by_key(|(start, ..)| *start);

    let mut functions = Vec::with_capacity(symbols.len());
    for (index, (start, section_end, symbol)) in symbols.iter().enumerate() {
        let mut limit = match symbols.get(index + 1) {
            Some((next, ..)) if next.0 == start.0 => next.1,
            _ => *section_end,
        };
        // In a file that may be stripped, what follows a function need not belong to it.
        if symbol.size() > 0 && file.symbol_table().is_none() {
            limit = limit.min(start.1.saturating_add(symbol.size()));
        }
        let name = elf::demangle(symbol.name().unwrap_or_default());
        functions.push(Function { name, start: *start, size: symbol.size(), limit });
    }
    functions
}

/// What a relocation refers to.
#[derive(Default)]
struct Referent<'a> {
    symbol: &'a str,
    /// Nothing, for a place outside the section.
    address: Option<u64>,
}

/// Corrects an instruction whose operand the linker will fill.
fn apply_relocation(instruction: &mut Instruction, referent: &Referent) {
    if let Flow::Jump(target) | Flow::Call(target) = &mut instruction.flow {
        *target = referent.address;
        if !referent.symbol.is_empty()
            && let Some(operand) = instruction.text.rfind('#')
        {
            instruction.text.replace_range(operand.., referent.symbol);
        }
    } else {
        // The linker will put another number there.
        let written = instruction.effects.iter().filter_map(arm::Effect::target);
        instruction.effects = written.map(arm::Effect::Clobber).collect();
    }
}

pub struct MachineCode<'a> {
    pub file: &'a File<'a>,
    /// In order, and under one name each.
    pub functions: Vec<Function>,
    modes: BTreeMap<Position, Mode>,
}

impl<'a> MachineCode<'a> {
    pub fn of(file: &'a File<'a>) -> Self {
        let mark = |symbol: object::Symbol| Some((position(file, &symbol)?.0, mode_of(&symbol)?));
        let modes = file.symbols().filter_map(mark).collect();
        Self { file, functions: read_functions(file, &modes), modes }
    }

    /// Section by section.
    pub fn groups(&self) -> impl Iterator<Item = &[Function]> {
        self.functions.chunk_by(|a, b| a.start.0 == b.start.0)
    }

    /// Those of an object that hold ARM code.
    pub fn sections_without_functions(&self) -> Vec<&'a str> {
        let mut names = Vec::new();
        if self.file.kind() != ObjectKind::Relocatable {
            return names;
        }

        for section in self.file.sections() {
            let index = section.index().0;
            let has_code = self.modes.range((index, 0)..(index + 1, 0)).any(|(_, mode)| *mode != Mode::Data);
            let has_function = self.function_at((index, u64::MAX)).is_some_and(|last| last.start.0 == index);
            if has_code
                && !has_function
                && let Ok(name) = section.name()
                && name.starts_with(".text")
            {
                names.push(name);
            }
        }
        names
    }

    pub fn function_at(&self, position: Position) -> Option<&Function> {
        self.functions[..self.functions.partition_point(|function| function.start <= position)].last()
    }

    /// Nothing, for code that cannot be read: that of x86_64, or of armv7 once it is stripped of its mapping symbols.
    pub fn instructions(&self, section: usize) -> Result<Option<Vec<Instruction>>> {
        self.instructions_in(section, 0..u64::MAX)
    }

    pub fn instructions_in(&self, section: usize, wanted: Range<u64>) -> Result<Option<Vec<Instruction>>> {
        let header = self.file.section_by_index(SectionIndex(section))?;
        let bytes = header.data()?;
        let base = header.address();
        let mut marks: Vec<_> =
            self.modes.range((section, 0)..(section + 1, 0)).map(|(&(_, at), &mode)| (at, mode)).collect();
        match Isa::of(self.file) {
            Some(Isa::Arm64) if marks.is_empty() => marks.push((base, Mode::A64)),
            Some(_) if !marks.is_empty() => {}
            _ => return Ok(None),
        }

        let relocated = self.relocated(&header);
        let offset = |address: u64| usize::try_from(address.checked_sub(base)?).ok();
        let slice = |start: u64, end: u64| bytes.get(offset(start)?..offset(end)?);
        let literal = |at: u64| {
            if relocated.contains_key(&at) {
                return None;
            }
            let word = slice(at, at.checked_add(4)?)?.first_chunk()?;
            Some(i32::from_le_bytes(*word))
        };

        let mut all = Vec::new();
        for (index, &(start, mode)) in marks.iter().enumerate() {
            let end = marks.get(index + 1).map_or(base.saturating_add(bytes.len() as u64), |next| next.0);
            let (start, end) = (start.max(wanted.start), end.min(wanted.end));
            if start < end {
                all.extend(arm::decode(mode, slice(start, end).unwrap_or_default(), start, &literal)?);
            }
        }

        for instruction in &mut all {
            if let Some(referent) = relocated.get(&instruction.address) {
                apply_relocation(instruction, referent);
            }
        }
        Ok(Some(all))
    }

    /// The fields that the linker will fill.
    fn relocated(&self, section: &object::Section) -> HashMap<u64, Referent<'a>> {
        let mut fields = HashMap::new();
        if self.file.kind() != ObjectKind::Relocatable {
            return fields;
        }

        for (at, relocation) in section.relocations() {
            // `R_ARM_NONE` and `R_ARM_V4BX` only leave a mark.
            let is_mark =
                matches!(relocation.flags(), object::RelocationFlags::Elf { r_type } if [0, 40].contains(&r_type.0));
            if !is_mark {
                fields.insert(at, self.referent(section, &relocation).unwrap_or_default());
            }
        }
        fields
    }

    fn referent(&self, section: &object::Section, relocation: &object::Relocation) -> Option<Referent<'a>> {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let symbol = self.file.symbol_by_index(index).ok()?;
        let address = if symbol.section_index() == Some(section.index()) {
            elf::code_address(self.file, &symbol).checked_add_signed(relocation.addend())
        } else {
            None
        };
        Some(Referent { symbol: symbol.name().unwrap_or_default(), address })
    }
}
