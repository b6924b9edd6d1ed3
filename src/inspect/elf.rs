//! Programs and shared libraries for Linux.

use anyhow::Result;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Architecture, Object, ObjectSegment, ObjectSymbol, SymbolKind, elf};
use serde::Serialize;

use super::Inspector;
use crate::engine::FilePath;
use crate::model::{Code, Finding, Key, units};

/// Whether a loader with pages of this size can map the files.
#[derive(Serialize)]
pub struct PageAlignment(pub u64);

impl Inspector for PageAlignment {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        super::each(files, |name, bytes| {
            let least = object::File::parse(bytes)?.segments().map(|segment| segment.align()).min();
            let misaligned = least.filter(|&alignment| alignment < self.0).map(|alignment| {
                let (has, needs) = (units::size(alignment), units::size(self.0));
                Finding::error(Code::PageAlignment, format!("{name} is aligned to {has}, but pages are {needs}"))
                    .setting(Key::PageSize)
                    .fix("remove the linker script or flag that sets the alignment")
            });
            Ok(misaligned.into_iter().collect())
        })
    }
}

/// Whether the loader would give the files a page that can be both written and run.
#[derive(Serialize)]
pub struct WritableCode;

impl Inspector for WritableCode {
    fn inspect(&self, files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<Finding>> {
        super::each(files, |name, bytes| {
            let kinds = match object::File::parse(bytes)? {
                object::File::Elf32(file) => writable_code(&file),
                object::File::Elf64(file) => writable_code(&file),
                _ => Vec::new(),
            };
            let finding = |kind| {
                let (what, fix) = match kind {
                    elf::PT_GNU_STACK => (
                        "asks for an executable stack",
                        "remove `-z execstack`, and any nested function whose address is taken",
                    ),
                    _ => (
                        "has a segment that is both writable and executable",
                        "remove the section with the flags \"awx\", or the linker's `-N`",
                    ),
                };
                Finding::error(Code::WritableExecutable, format!("{name} {what}")).setting(Key::AotOnly).fix(fix)
            };
            Ok(kinds.into_iter().map(finding).collect())
        })
    }
}

/// The types of its program headers that ask for both.
fn writable_code<Header: FileHeader>(file: &ElfFile<Header>) -> Vec<elf::ProgramType> {
    let headers = file.elf_program_headers().iter();
    let both = headers.filter(|header| header.p_flags(file.endian()).contains(elf::PF_W | elf::PF_X));
    both.map(|header| header.p_type(file.endian()))
        .filter(|kind| [elf::PT_LOAD, elf::PT_GNU_STACK].contains(kind))
        .collect()
}

/// Where a function's code starts. On armv7, the lowest bit of its address only says that it is Thumb.
pub fn code_address<'a>(file: &object::File, symbol: &impl ObjectSymbol<'a>) -> u64 {
    symbol.address() & !u64::from(file.architecture() == Architecture::Arm)
}

/// Assembly that lacks `.type` still has to make its entry points global.
pub fn is_function<'a>(symbol: &impl ObjectSymbol<'a>) -> bool {
    symbol.kind() == SymbolKind::Text || (symbol.kind() == SymbolKind::Unknown && symbol.is_global())
}

/// A file's functions by their addresses: the start, whether it is global, the size and the name.
#[derive(Default)]
pub struct Functions(Vec<(u64, bool, u64, String)>);

impl Functions {
    pub fn of(file: &object::File) -> Self {
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let defined = symbols.filter(|symbol| is_function(symbol) && symbol.section_index().is_some());
        let entry = |symbol: object::Symbol| {
            Some((code_address(file, &symbol), symbol.is_global(), symbol.size(), symbol.name().ok()?.to_owned()))
        };
        let mut functions: Vec<_> = defined.filter_map(entry).collect();
        functions.sort();
        Self(functions)
    }

    /// The one that holds an address. One without a size reaches to the next.
    pub fn at(&self, address: u64) -> Option<String> {
        let (start, _, size, name) = self.0[..self.0.partition_point(|function| function.0 <= address)].last()?;
        // gcc names its copies of a function like `draw.constprop.0`.
        (*size == 0 || address - start < *size).then(|| demangle(name.split('.').next().unwrap_or(name)))
    }
}

pub fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into())
}
