//! Adds the tables that an object file lacks. Its code, and the tables that it has, stay as they are.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use object::{BinaryFormat, Object, ObjectKind, ObjectSymbol, SymbolKind, elf};

use super::audit;
use super::exidx::{self, CANNOT_UNWIND, LOOK_BACK};
use super::object_file::{ObjectFile, Relocation};
use super::present::Present;
use super::proof::{self, Row};
use super::rule::Rule;
use super::{Kind, Tables, cfi, cfi_writer, directives, findings};
use crate::binary::arm::{Instruction, Isa, Signature};
use crate::binary::code::{self, Function, MachineCode};
use crate::model::Finding;

#[derive(Default)]
pub struct Annotated {
    pub bytes: Vec<u8>,
    pub functions: usize,
    /// The directives that say the same in a source.
    pub directives: String,
    /// For the functions that still lack a table.
    pub findings: Vec<Finding>,
}

/// Code from an address on, with one rule. Nothing, for code that nothing is known to reach.
pub struct Stretch<'a> {
    pub start: u64,
    pub rule: Option<&'a Rule>,
    /// Whether it follows a call, whose return address is its start.
    follows_call: bool,
}

fn stretches<'a>(code: &[Instruction], rows: &'a [Row]) -> Vec<Stretch<'a>> {
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut rows = rows.iter().peekable();
    let mut follows_call = false;
    for instruction in code {
        let row = rows.next_if(|row| row.instruction.address == instruction.address);
        let rule = row.map(|row| &*row.rule);
        if (row.is_some() || !instruction.is_padding()) && stretches.last().is_none_or(|last| last.rule != rule) {
            stretches.push(Stretch { start: instruction.address, rule, follows_call });
        }
        follows_call = row.is_some_and(|row| row.is_call);
    }
    stretches
}

pub fn has_key_b(stretches: &[Stretch]) -> bool {
    stretches.iter().filter_map(|stretch| stretch.rule).any(|rule| rule.signature == Some(Signature::KeyB))
}

/// A Mach-O file stays as it is, and gets only the directives.
pub fn annotate(name: &str, bytes: &[u8], tables: Tables) -> Result<Annotated> {
    let file = object::File::parse(bytes)?;
    ensure!(
        file.kind() == ObjectKind::Relocatable,
        "it is linked already; annotate its objects or archives, and link again"
    );
    let is_elf = file.format() == BinaryFormat::Elf;
    let isa = match Isa::of(&file) {
        Some(isa) if file.is_little_endian() && (is_elf || isa == Isa::Arm64) => isa,
        _ => anyhow::bail!("only code for armv7 and arm64 can be annotated, and of Apple's only that for arm64"),
    };
    let mut addresses = file.symbols().filter(|symbol| symbol.section_index().is_some()).map(|symbol| symbol.address());
    ensure!(addresses.all(|address| address <= u32::MAX.into()), "a symbol lies over 4GiB into its section");

    let code = MachineCode::of(&file);
    let present = Present::read(&file, tables)?;
    if code.functions.is_empty() {
        return Ok(Annotated { bytes: bytes.to_vec(), ..Annotated::default() });
    }

    let mut editor =
        if is_elf { Some(Editor { file: ObjectFile::read(bytes)?, isa, common_entries: [None; 2] }) } else { None };
    let mut annotated = Annotated::default();
    let gaps = |function: &Function| -> Vec<_> {
        present.kinds().filter_map(|kind| Some((kind, present.gap(kind, function, &code)?))).collect()
    };
    for functions in code.groups() {
        if functions.iter().all(|function| audit::is_exempt(function) || gaps(function).is_empty()) {
            continue;
        }
        let section = functions[0].start.0;
        let instructions =
            code.instructions(section)?.context("it has been stripped of the symbols that tell code from data")?;
        let anchor = editor.as_mut().map(|editor| editor.anchor(&file, section)).unwrap_or_default();

        let mut entries: Vec<IndexEntry> = Vec::new();
        let proofs = proof::prove(isa, functions, &instructions, &|_| false);
        for function in functions {
            let proof = proofs.of(function);
            let mut kinds = Vec::new();
            let mut unfilled = Vec::new();
            for (kind, gap) in gaps(function) {
                if findings::obstacle(kind, function, &proof).is_none() {
                    kinds.push(kind);
                } else {
                    unfilled.push((kind, gap));
                }
            }

            // A function that gets no entry must not be unwound by one that is added before it.
            if unfilled.iter().any(|(kind, _)| *kind == Kind::Exidx) && !keeps_its_entry(&present, function, &entries) {
                entries.push((function.start.1, None));
            }
            if !unfilled.is_empty() && !audit::is_exempt(function) {
                annotated.findings.push(findings::missing(name, function, &unfilled, Some(&proof)));
            }
            let Ok(rows) = &proof else { continue };
            if kinds.is_empty() {
                continue;
            }

            let own = audit::code_of(function, &instructions);
            let stretches = stretches(own, rows);
            if kinds.contains(&Kind::Exidx) {
                entries.extend(index_entries(&stretches));
                annotated.findings.extend(findings::blind_spot(name, function, rows));
            }
            if kinds.contains(&Kind::Cfi)
                && let Some(editor) = &mut editor
            {
                editor.describe(function, &stretches, end_of(function, own, rows), anchor);
            }
            annotated.functions += 1;
            annotated.directives += &directives::of(isa, name, function, &kinds, own, &stretches);
        }
        if entries.iter().any(|(_, words)| words.is_some())
            && let Some(editor) = &mut editor
        {
            editor.index(section, entries, anchor);
        }
    }

    annotated.findings.extend(findings::nameless(name, &code));
    annotated.bytes = match editor {
        Some(editor) if annotated.functions > 0 => editor.file.write(),
        _ => bytes.to_vec(),
    };
    Ok(annotated)
}

/// Whether the entry that covered a function still does. Two functions may share an entry on purpose.
fn keeps_its_entry(present: &Present, function: &Function, added: &[IndexEntry]) -> bool {
    let Some(((_, start), _)) = present.entry_start(function.start) else { return false };
    added.last().is_none_or(|(last, _)| *last < start)
}

/// Returns where a function ends, without the padding that nothing reaches.
fn end_of(function: &Function, code: &[Instruction], rows: &[Row]) -> u64 {
    let last_real = code.iter().rfind(|instruction| !instruction.is_padding());
    let reached_end = rows.last().map_or(0, |row| row.instruction.end());
    last_real.map_or(function.start.1, Instruction::end).max(reached_end)
}

/// Each but the first starts a little early, where libgcc will look for it.
fn index_entries(stretches: &[Stretch]) -> Vec<IndexEntry> {
    let mut entries = Vec::new();
    for (number, stretch) in stretches.iter().enumerate() {
        let early = if number == 0 || stretch.follows_call || stretch.rule.is_none() { 0 } else { LOOK_BACK };
        let steps = stretch.rule.and_then(|rule| exidx::steps(rule).ok());
        entries.push((stretch.start - early, steps.map(|steps| exidx::encode(&steps))));
    }
    entries.dedup_by(|later, earlier| later.1 == earlier.1);
    entries
}

struct Editor {
    file: ObjectFile,
    isa: Isa,
    /// Where ours are in `.eh_frame`: the usual one, and that for the second signing key.
    common_entries: [Option<usize>; 2],
}

/// A symbol, and its address.
type Anchor = (u32, u64);

/// An address, and the words that unwind from there on. Without words, the code cannot be unwound.
type IndexEntry = (u64, Option<Vec<u32>>);

impl Editor {
    /// A relocation needs a symbol to count from, which no other file may replace.
    fn anchor(&mut self, file: &object::File, section: usize) -> Anchor {
        let is_anchor = |symbol: &object::Symbol| {
            symbol.section_index().is_some_and(|index| index.0 == section)
                && (symbol.kind() == SymbolKind::Section || code::mode_of(symbol).is_some())
        };
        match file.symbols().find(is_anchor) {
            Some(symbol) => (symbol.index().0 as u32, symbol.address()),
            None => (self.file.add_section_symbol(section), 0),
        }
    }

    fn describe(&mut self, function: &Function, stretches: &[Stretch], end: u64, (symbol, origin): Anchor) {
        let isa = self.isa;
        let table = match self.file.find(|section| section.name == ".eh_frame") {
            Some(table) => table,
            None => self.file.add(".eh_frame", elf::SHT_PROGBITS.0, elf::SHF_ALLOC.0, 0, isa.word() as u64),
        };
        let data = &mut self.file.sections[table].data;
        let common = *self.common_entries[usize::from(has_key_b(stretches))].get_or_insert_with(|| {
            let start = data.len();
            data.extend(cfi_writer::common_entry(isa, has_key_b(stretches)));
            start
        });

        let start = function.start.1;
        let rows: Vec<_> = stretches.iter().map(|stretch| (stretch.start - start, stretch.rule)).collect();
        let field = data.len() as u64 + cfi::START_FIELD;
        data.extend(cfi_writer::description(isa, &rows, end - start, data.len() - common));

        let kind = if isa == Isa::Arm { elf::R_ARM_REL32 } else { elf::R_AARCH64_PREL32 };
        let relocation = Relocation { offset: field, symbol, kind: kind.0, addend: start as i64 - origin as i64 };
        self.file.relocate(table, relocation, u32::MAX);
    }

    /// Merges entries into a section's index, which must stay in order. Of two with one start, the later counts.
    fn index(&mut self, section: usize, entries: Vec<IndexEntry>, (symbol, origin): Anchor) {
        let table = self.index_section(section);
        let mut merged = self.take_entries(table);

        let prel31 = |offset, symbol| Relocation { offset, symbol, kind: elf::R_ARM_PREL31.0, addend: 0 };
        let mut extab = None;
        for (start, words) in entries {
            let mut relocations = vec![prel31(0, symbol)];
            let second = match words.as_deref() {
                None => CANNOT_UNWIND,
                Some(&[word]) => word,
                Some(words) => {
                    let (extab, extab_symbol) = *extab.get_or_insert_with(|| self.add_extab(section));
                    relocations.push(prel31(4, extab_symbol));
                    let data = &mut self.file.sections[extab].data;
                    let offset = data.len() as u32;
                    data.extend(words.iter().flat_map(|word| word.to_le_bytes()));
                    offset
                }
            };
            let first = u64::from(start.wrapping_sub(origin) as u32 & 0x7fff_ffff);
            merged.insert(start, ((u64::from(second) << 32 | first).to_le_bytes(), relocations));
        }

        for (bytes, relocations) in merged.into_values() {
            let at = self.file.sections[table].data.len() as u64;
            self.file.sections[table].data.extend(bytes);
            for each in relocations {
                self.file.relocate(table, Relocation { offset: at + each.offset, ..each }, 0);
            }
        }
    }

    /// Finds the index of a section of code, or adds an empty one.
    fn index_section(&mut self, section: usize) -> usize {
        let kind = elf::SHT_ARM_EXIDX.0;
        if let Some(table) = self.file.find(|other| other.kind == kind && other.link as usize == section) {
            return table;
        }
        let name = self.table_name(".ARM.exidx", section);
        let table = self.file.add(&name, kind, elf::SHF_ALLOC.0 | elf::SHF_LINK_ORDER.0, section as u32, 4);
        self.file.join_group(table, section);
        table
    }

    /// Adds a section for the entries that are too long for the index, and returns it with its symbol.
    fn add_extab(&mut self, section: usize) -> (usize, u32) {
        let name = self.table_name(".ARM.extab", section);
        let extab = self.file.add(&name, elf::SHT_PROGBITS.0, elf::SHF_ALLOC.0, 0, 4);
        self.file.join_group(extab, section);
        (extab, self.file.add_section_symbol(extab))
    }

    fn table_name(&self, prefix: &str, section: usize) -> String {
        match self.file.sections[section].name.as_str() {
            ".text" => prefix.into(),
            name => format!("{prefix}{name}"),
        }
    }

    /// Empties an index, and returns its entries by their starts, each with relocations that count from the entry.
    fn take_entries(&mut self, table: usize) -> BTreeMap<u64, ([u8; 8], Vec<Relocation>)> {
        let data = std::mem::take(&mut self.file.sections[table].data);
        let relocations = self.file.take_relocations(table);
        let mut entries = BTreeMap::new();
        for (number, bytes) in data.as_chunks::<8>().0.iter().enumerate() {
            let own: Vec<_> = relocations
                .iter()
                .filter(|each| each.offset / 8 == number as u64)
                .map(|each| Relocation { offset: each.offset % 8, ..*each })
                .collect();
            let of_start = own.iter().find(|each| each.offset == 0 && each.kind == elf::R_ARM_PREL31.0);
            let origin = of_start.map_or(0, |each| self.file.symbol_address(each.symbol) & !1);
            let distance = i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) << 1 >> 1;
            entries.insert(origin.wrapping_add_signed(distance.into()), (*bytes, own));
        }
        entries
    }
}
