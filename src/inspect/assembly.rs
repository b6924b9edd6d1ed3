//! Reads an assembly's name, and the names of those that it refers to, from its metadata (ECMA-335, II.24).

use anyhow::{Context, Result, bail};
use object::pe::{IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR, ImageCor20Header};
use object::read::pe::{ImageNtHeaders, PeFile, PeFile32, PeFile64};
use object::{FileKind, LittleEndian, ReadRef};

pub struct Identity {
    pub name: String,
    pub refers_to: Vec<String>,
}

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
const ASSEMBLY: usize = 0x20;
const ASSEMBLY_REF: usize = 0x23;

/// Tables follow each other with no index, so finding one takes the width of all before it.
const TABLES: [&[Column]; ASSEMBLY_REF + 1] = [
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
];

pub fn identify(bytes: &[u8]) -> Result<Identity> {
    let metadata = match FileKind::parse(bytes) {
        Ok(FileKind::Pe32) => metadata(&PeFile32::parse(bytes)?),
        Ok(FileKind::Pe64) => metadata(&PeFile64::parse(bytes)?),
        _ => bail!("it is not a .NET assembly"),
    };
    names(metadata.context("it is not a .NET assembly")?).context("its metadata is damaged")
}

fn metadata<'a, Headers: ImageNtHeaders>(file: &PeFile<'a, Headers>) -> Option<&'a [u8]> {
    let sections = file.section_table();
    let header = file.data_directory(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)?.data(file.data(), &sections).ok()?;
    let header: &ImageCor20Header = header.read_at(0).ok()?;
    sections.pe_data_at(file.data(), header.meta_data.virtual_address.get(LittleEndian))
}

fn names(metadata: &[u8]) -> Option<Identity> {
    let (tables, strings) = (stream(metadata, &["#~", "#-"])?, stream(metadata, &["#Strings"])?);
    let (heap_sizes, present) = (number(tables, 6, 1)?, number(tables, 8, 8)?);
    let (mut rows, mut at) = ([0; 64], 24);
    for table in (0..64).filter(|table| present >> table & 1 == 1) {
        rows[table] = number(tables, at, 4)? as usize;
        at += 4;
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
    let span = |columns: &[Column]| columns.iter().map(width).sum::<usize>();
    // In both tables, the name is the third column.
    let names_in = |table: usize| {
        let start = at + (0..table).map(|before| rows[before] * span(TABLES[before])).sum::<usize>();
        let name = |row| number(tables, start + row * span(TABLES[table]) + span(&TABLES[table][..2]), width(&Text));
        (0..rows[table]).map(|row| text(strings, name(row)? as usize).map(str::to_owned)).collect::<Option<Vec<_>>>()
    };
    Some(Identity { name: names_in(ASSEMBLY)?.pop()?, refers_to: names_in(ASSEMBLY_REF)? })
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

fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(bytes.get(at..)?.get(..width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn text(bytes: &[u8], at: usize) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(bytes.get(at..)?).ok()?.to_str().ok()
}
