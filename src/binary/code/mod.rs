//! The functions of an ELF or Mach-O file and their instructions.

mod cases;
mod stripped;
mod words;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use object::{
    BinaryFormat, File, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
    SymbolKind, SymbolScope,
};

use super::arm::{self, Flow, Instruction, Isa, Mode};
use super::{elf, macho};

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
    pub linkage: Linkage,
    /// Whether it is a piece of another function, and is entered with that one's frame.
    pub is_part: bool,
}

/// Who may call a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    Public,
    /// The other objects of its library may.
    Hidden,
    Local,
}

impl Function {
    /// One that the symbols say nothing of.
    fn nameless(start: Position) -> Self {
        Self { name: format!("{:#x}", start.1), start, size: 0, limit: 0, linkage: Linkage::Local, is_part: false }
    }

    pub fn is_nameless(&self) -> bool {
        self.name.starts_with("0x")
    }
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
    let is_apples = file.format() == BinaryFormat::MachO;
    let mut functions = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(elf::is_function) {
        let name = symbol.name().unwrap_or_default();
        // Apple's assembler keeps some of its own labels.
        let is_temporary = is_apples && name.starts_with(['l', 'L']);
        if let Some((start, _)) = position(file, &symbol)
            && (symbol.kind() == SymbolKind::Text || modes.get(&start) != Some(&Mode::Data))
            && !is_temporary
        {
            let linkage = match symbol.scope() {
                SymbolScope::Dynamic => Linkage::Public,
                SymbolScope::Linkage => Linkage::Hidden,
                _ => Linkage::Local,
            };
            let name = elf::demangle(if is_apples { name.strip_prefix('_').unwrap_or(name) } else { name });
            functions.push(Function {
                is_part: name.contains(".cold") && !is_apples,
                name,
                start,
                size: symbol.size(),
                limit: 0,
                linkage,
            });
        }
    }
    if is_apples && let Some(text) = file.section_by_name("__text") {
        let starts =
            macho::function_starts(file).into_iter().filter(|start| start.wrapping_sub(text.address()) < text.size());
        functions.extend(starts.map(|start| Function::nameless((text.index().0, start))));
    }
    in_order(file, functions)
}

/// Gives each its limit, and keeps one name for each address.
fn in_order(file: &File, mut functions: Vec<Function>) -> Vec<Function> {
    functions.sort_by_key(|each| (each.start, each.linkage == Linkage::Local, each.size == 0, each.is_nameless()));
    functions.dedup_by_key(|function| function.start);

    for index in 0..functions.len() {
        let Function { start: (section, start), size, .. } = functions[index];
        let mut limit = match functions.get(index + 1) {
            Some(next) if next.start.0 == section => next.start.1,
            _ => file
                .section_by_index(SectionIndex(section))
                .map_or(start, |own| own.address().saturating_add(own.size())),
        };
        // In a file that may be stripped, what follows a function need not belong to it.
        if size > 0 && file.symbol_table().is_none() {
            limit = limit.min(start.saturating_add(size));
        }
        functions[index].limit = limit;
    }
    functions
}

/// The marks that ELF would have.
fn apples_modes(file: &File) -> BTreeMap<Position, Mode> {
    let mut modes = BTreeMap::new();
    let data = macho::data_in_code(file);
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let index = section.index().0;
        modes.insert((index, section.address()), Mode::A64);
        for range in data.iter().filter(|range| range.start.wrapping_sub(section.address()) < section.size()) {
            modes.extend([((index, range.start), Mode::Data), ((index, range.end), Mode::A64)]);
        }
    }
    modes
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
        let is_apples_arm64 = file.format() == BinaryFormat::MachO && Isa::of(file) == Some(Isa::Arm64);
        let modes = if is_apples_arm64 { apples_modes(file) } else { file.symbols().filter_map(mark).collect() };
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
        let mut data = Vec::new();
        for (index, &(start, mode)) in marks.iter().enumerate() {
            let end = marks.get(index + 1).map_or(base.saturating_add(bytes.len() as u64), |next| next.0);
            let (start, end) = (start.max(wanted.start), end.min(wanted.end));
            let bytes = slice(start, end).unwrap_or_default();
            if mode == Mode::Data && !bytes.is_empty() {
                let mut neighbours = marks[..index].iter().rev().chain(&marks[index..]).map(|mark| mark.1);
                let usual = if self.file.is_64() { Mode::A64 } else { Mode::A32 };
                data.push(words::Data {
                    start,
                    bytes,
                    mode: neighbours.find(|&mode| mode != Mode::Data).unwrap_or(usual),
                });
            } else if !bytes.is_empty() {
                all.extend(arm::decode(mode, bytes, start, &literal)?);
            }
        }

        let is_start =
            |address| self.function_at((section, address)).is_some_and(|own| own.start == (section, address));
        let is_relocated = |address| relocated.contains_key(&address);
        words::add_instructions(
            &mut all,
            &data,
            &words::Surroundings { is_start: &is_start, is_relocated: &is_relocated },
        )?;

        cases::add_cases(&mut all, slice);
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
                fields.insert(
                    section.address().wrapping_add(at),
                    self.referent(section, &relocation).unwrap_or_default(),
                );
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
