//! The tables and heaps of an assembly's metadata (ECMA-335, II.22 and II.24).

use anyhow::{Context, Result};
use object::pe::{IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR, ImageCor20Header};
use object::read::pe::{ImageNtHeaders, PeFile, PeFile32, PeFile64, SectionTable};
use object::{FileKind, LittleEndian, ReadRef};

#[derive(Clone, Copy)]
enum Column {
    Bytes(usize),
    Text,
    Guid,
    Blob,
    /// A row of one of these tables. Low bits say which, so a set of several has fewer bits left for the row.
    Row(&'static [u8]),
}

use Column::{Blob, Bytes, Guid, Row, Text};

/// Stands for a tag that names no table.
const UNUSED: u8 = 0x3f;
const TYPE_DEF_OR_REF: Column = Row(&[0x02, 0x01, 0x1b]);
const METHOD_DEF_OR_REF: Column = Row(&[0x06, 0x0a]);
const HAS_ATTRIBUTE: Column = Row(&[
    0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14, 0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28,
    0x2a, 0x2c, 0x2b,
]);
const IMPLEMENTATION: Column = Row(&[0x26, 0x23, 0x27]);

pub const TYPE_REF: u8 = 0x01;
pub const TYPE_DEF: u8 = 0x02;
pub const FIELD: u8 = 0x04;
pub const METHOD_DEF: u8 = 0x06;
pub const INTERFACE_IMPL: u8 = 0x09;
pub const MEMBER_REF: u8 = 0x0a;
pub const CUSTOM_ATTRIBUTE: u8 = 0x0c;
pub const STANDALONE_SIG: u8 = 0x11;
pub const TYPE_SPEC: u8 = 0x1b;
pub const ASSEMBLY: u8 = 0x20;
pub const ASSEMBLY_REF: u8 = 0x23;
pub const EXPORTED_TYPE: u8 = 0x27;
pub const NESTED_CLASS: u8 = 0x29;
pub const METHOD_SPEC: u8 = 0x2b;
/// No table: its "rows" are offsets among the texts that code loads.
pub const USER_STRING: u8 = 0x70;

/// Tables follow each other with no index, so finding one takes the width of all before it.
const TABLES: [&[Column]; METHOD_SPEC as usize + 1] = [
    &[Bytes(2), Text, Guid, Guid, Guid],                                  // Module
    &[Row(&[0x00, 0x1a, 0x23, 0x01]), Text, Text],                        // TypeRef
    &[Bytes(4), Text, Text, TYPE_DEF_OR_REF, Row(&[0x04]), Row(&[0x06])], // TypeDef
    &[Row(&[0x04])],                                                      // FieldPtr
    &[Bytes(2), Text, Blob],                                              // Field
    &[Row(&[0x06])],                                                      // MethodPtr
    &[Bytes(8), Text, Blob, Row(&[0x08])],                                // MethodDef
    &[Row(&[0x08])],                                                      // ParamPtr
    &[Bytes(4), Text],                                                    // Param
    &[Row(&[0x02]), TYPE_DEF_OR_REF],                                     // InterfaceImpl
    &[Row(&[0x02, 0x01, 0x1a, 0x06, 0x1b]), Text, Blob],                  // MemberRef
    &[Bytes(2), Row(&[0x04, 0x08, 0x17]), Blob],                          // Constant
    &[HAS_ATTRIBUTE, Row(&[UNUSED, UNUSED, 0x06, 0x0a, UNUSED]), Blob],   // CustomAttribute
    &[Row(&[0x04, 0x08]), Blob],                                          // FieldMarshal
    &[Bytes(2), Row(&[0x02, 0x06, 0x20]), Blob],                          // DeclSecurity
    &[Bytes(6), Row(&[0x02])],                                            // ClassLayout
    &[Bytes(4), Row(&[0x04])],                                            // FieldLayout
    &[Blob],                                                              // StandAloneSig
    &[Row(&[0x02]), Row(&[0x14])],                                        // EventMap
    &[Row(&[0x14])],                                                      // EventPtr
    &[Bytes(2), Text, TYPE_DEF_OR_REF],                                   // Event
    &[Row(&[0x02]), Row(&[0x17])],                                        // PropertyMap
    &[Row(&[0x17])],                                                      // PropertyPtr
    &[Bytes(2), Text, Blob],                                              // Property
    &[Bytes(2), Row(&[0x06]), Row(&[0x14, 0x17])],                        // MethodSemantics
    &[Row(&[0x02]), METHOD_DEF_OR_REF, METHOD_DEF_OR_REF],                // MethodImpl
    &[Text],                                                              // ModuleRef
    &[Blob],                                                              // TypeSpec
    &[Bytes(2), Row(&[0x04, 0x06]), Text, Row(&[0x1a])],                  // ImplMap
    &[Bytes(4), Row(&[0x04])],                                            // FieldRva
    &[Bytes(8)],                                                          // EncLog
    &[Bytes(4)],                                                          // EncMap
    &[Bytes(16), Blob, Text, Text],                                       // Assembly
    &[Bytes(4)],                                                          // AssemblyProcessor
    &[Bytes(12)],                                                         // AssemblyOs
    &[Bytes(12), Blob, Text, Text, Blob],                                 // AssemblyRef
    &[Bytes(4), Row(&[0x23])],                                            // AssemblyRefProcessor
    &[Bytes(12), Row(&[0x23])],                                           // AssemblyRefOs
    &[Bytes(4), Text, Blob],                                              // File
    &[Bytes(8), Text, Text, IMPLEMENTATION],                              // ExportedType
    &[Bytes(8), Text, IMPLEMENTATION],                                    // ManifestResource
    &[Row(&[0x02]), Row(&[0x02])],                                        // NestedClass
    &[Bytes(4), Row(&[0x02, 0x06]), Text],                                // GenericParam
    &[METHOD_DEF_OR_REF, Blob],                                           // MethodSpec
];

/// A row of a table, counting from 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token {
    pub table: u8,
    pub row: usize,
}

impl Token {
    pub fn from_operand(operand: u64) -> Self {
        Self { table: (operand >> 24) as u8, row: operand as usize & 0xff_ffff }
    }
}

struct Table<'a> {
    bytes: &'a [u8],
    row_count: usize,
    /// Where each column starts in a row, and then where the row ends.
    offsets: Vec<usize>,
}

pub struct Metadata<'a> {
    file: &'a [u8],
    sections: SectionTable<'a>,
    tables: Vec<Table<'a>>,
    strings: &'a [u8],
    blobs: &'a [u8],
    user_strings: &'a [u8],
}

impl<'a> Metadata<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let (root, sections) = find_root(file).context("it is not a .NET assembly")?;
        Self::from_root(file, sections, root).context("its metadata is damaged")
    }

    fn from_root(file: &'a [u8], sections: SectionTable<'a>, root: &'a [u8]) -> Option<Self> {
        Some(Self {
            file,
            sections,
            tables: tables(stream(root, &["#~", "#-"])?)?,
            strings: stream(root, &["#Strings"])?,
            blobs: stream(root, &["#Blob"]).unwrap_or_default(),
            user_strings: stream(root, &["#US"]).unwrap_or_default(),
        })
    }

    pub fn rows(&self, table: u8) -> impl Iterator<Item = Token> + use<> {
        (1..=self.tables[usize::from(table)].row_count).map(move |row| Token { table, row })
    }

    pub fn cell(&self, token: Token, column: usize) -> Option<u64> {
        let Table { bytes, offsets, .. } = self.tables.get(usize::from(token.table))?;
        let (start, end) = (*offsets.get(column)?, *offsets.get(column + 1)?);
        number(bytes, token.row.checked_sub(1)? * offsets.last()? + start, end - start)
    }

    /// Where a row starts in the file.
    pub fn offset_of(&self, token: Token) -> Option<usize> {
        let Table { bytes, offsets, .. } = self.tables.get(usize::from(token.table))?;
        Some(bytes.as_ptr().addr() - self.file.as_ptr().addr() + token.row.checked_sub(1)? * offsets.last()?)
    }

    pub fn text(&self, token: Token, column: usize) -> Option<&'a str> {
        text(self.strings, self.cell(token, column)? as usize)
    }

    pub fn blob(&self, token: Token, column: usize) -> Option<&'a [u8]> {
        let mut bytes = self.blobs.get(self.cell(token, column)? as usize..)?;
        let length = compressed(&mut bytes)?;
        bytes.get(..length)
    }

    pub fn user_string(&self, offset: usize) -> Option<String> {
        let mut bytes = self.user_strings.get(offset..)?;
        let length = compressed(&mut bytes)?;
        let units: Vec<_> = bytes.get(..length)?.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
        Some(String::from_utf16_lossy(&units))
    }

    /// The row that a column refers to.
    pub fn link(&self, token: Token, column: usize) -> Option<Token> {
        let Row(set) = TABLES.get(usize::from(token.table))?.get(column)? else { return None };
        let value = self.cell(token, column)? as usize;
        let tags = set.len().next_power_of_two();
        Some(Token { table: *set.get(value % tags)?, row: value / tags })
    }

    pub fn at_address(&self, address: u32) -> Option<&'a [u8]> {
        self.sections.pe_data_at(self.file, address)
    }
}

/// Whether it is meant to be one, though it may be damaged. A native library for Windows is not.
pub fn is_assembly(file: &[u8]) -> bool {
    find_root(file).is_some()
}

fn find_root(file: &[u8]) -> Option<(&[u8], SectionTable<'_>)> {
    match FileKind::parse(file).ok()? {
        FileKind::Pe32 => locate(&PeFile32::parse(file).ok()?),
        FileKind::Pe64 => locate(&PeFile64::parse(file).ok()?),
        _ => None,
    }
}

fn locate<'a, Headers: ImageNtHeaders>(file: &PeFile<'a, Headers>) -> Option<(&'a [u8], SectionTable<'a>)> {
    let sections = file.section_table();
    let header = file.data_directory(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)?.data(file.data(), &sections).ok()?;
    let header: &ImageCor20Header = header.read_at(0).ok()?;
    Some((sections.pe_data_at(file.data(), header.meta_data.virtual_address.get(LittleEndian))?, sections))
}

fn tables(stream: &[u8]) -> Option<Vec<Table<'_>>> {
    let heap_sizes = number(stream, 6, 1)?;
    let present = number(stream, 8, 8)?;
    let mut rest = stream.get(24..)?;
    let mut rows = [0; 64];
    for table in (0..64).filter(|table| present >> table & 1 == 1) {
        rows[table] = number(rest.split_off(..4)?, 0, 4)? as usize;
    }

    let width = |column: &Column| {
        let is_wide = match *column {
            Bytes(count) => return count,
            Text => heap_sizes & 1 != 0,
            Guid => heap_sizes & 2 != 0,
            Blob => heap_sizes & 4 != 0,
            Row(set) => set.iter().any(|&table| rows[usize::from(table)] * set.len().next_power_of_two() >= 1 << 16),
        };
        if is_wide { 4 } else { 2 }
    };

    let mut tables = Vec::new();
    for (columns, row_count) in TABLES.iter().zip(rows) {
        let mut offsets = vec![0];
        let mut row_size = 0;
        for column in *columns {
            row_size += width(column);
            offsets.push(row_size);
        }
        tables.push(Table { bytes: rest.split_off(..row_count * row_size)?, row_count, offsets });
    }
    Some(tables)
}

/// Takes a number of one, two or four bytes off the front.
pub fn compressed(bytes: &mut &[u8]) -> Option<usize> {
    let (length, mask) = match bytes.first()? {
        ..0x80 => (1, 0x7f),
        0x80..0xc0 => (2, 0x3fff),
        _ => (4, 0x1fff_ffff),
    };
    Some(bytes.split_off(..length)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)) & mask)
}

fn stream<'a>(metadata: &'a [u8], names: &[&str]) -> Option<&'a [u8]> {
    let after_version = 16 + number(metadata.strip_prefix(b"BSJB")?, 8, 4)? as usize;
    let mut at = after_version + 4;
    for _ in 0..number(metadata, after_version + 2, 2)? {
        let name = text(metadata, at + 8)?;
        if names.contains(&name) {
            return metadata.get(number(metadata, at, 4)? as usize..);
        }
        at += 8 + (name.len() + 1).next_multiple_of(4);
    }
    None
}

pub fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    bytes.get(at..)?.get(..width).map(crate::binary::little_endian)
}

fn text(bytes: &[u8], at: usize) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(bytes.get(at..)?).ok()?.to_str().ok()
}
