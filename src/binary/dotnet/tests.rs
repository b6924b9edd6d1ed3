use super::metadata::{ASSEMBLY, ASSEMBLY_REF, MEMBER_REF, METHOD_DEF, TYPE_DEF, TYPE_REF, compressed};
use super::*;
use crate::binary::testing::{damaged, inspect, put};
use crate::model::{AotRules, Runtime};

/// The one section has this address, and the same offset in the file.
const SECTION: usize = 0x160;
const CLI_HEADER_SIZE: usize = 72;

/// Makes the assembly `Game`, whose method `Game.Rules.Run` constructs a type of `System.Reflection.Emit`.
fn assembly(constructed: &str) -> Vec<u8> {
    let strings = format!("\0Game\0Rules\0Run\0mscorlib\0System.Reflection.Emit\0.ctor\0{constructed}\0");
    let text = |name: &str| strings.find(&format!("\0{name}\0")).unwrap() + 1;

    // Each table has one row, which is given in words of 16 bits.
    let rows: [(u8, &[usize]); 6] = [
        (TYPE_REF, &[1 << 2 | 2, text(constructed), text("System.Reflection.Emit")]),
        (TYPE_DEF, &[0, 0, text("Rules"), text("Game"), 0, 1, 1]),
        (METHOD_DEF, &[SECTION + CLI_HEADER_SIZE, 0, 0, 0, text("Run"), 0, 1]),
        (MEMBER_REF, &[1 << 3 | 1, text(".ctor"), 0]),
        (ASSEMBLY, &[0, 0, 0, 0, 0, 0, 0, 0, 0, text("Game"), 0]),
        (ASSEMBLY_REF, &[0, 0, 0, 0, 0, 0, 0, text("mscorlib"), 0, 0]),
    ];
    let mut tables = Vec::new();
    put(&mut tables, 8, &[0, rows.iter().map(|(table, _)| 1 << table).sum(), 0]);
    put(&mut tables, 4, &[1; 6]);
    for (_, row) in rows {
        put(&mut tables, 2, row);
    }

    const ROOT_SIZE: usize = 52;
    let mut metadata = b"BSJB".to_vec();
    put(&mut metadata, 4, &[0, 0, 0, 2 << 16]);
    put(&mut metadata, 4, &[ROOT_SIZE, tables.len()]);
    metadata.extend(b"#~\0\0");
    put(&mut metadata, 4, &[ROOT_SIZE + tables.len(), strings.len()]);
    metadata.extend(b"#Strings\0\0\0\0");
    metadata.extend(tables);
    metadata.extend(strings.bytes());

    // After a tiny header come `newobj`, `pop` and `ret`.
    let body = [7 << 2 | 2, 0x73, 1, 0, 0, MEMBER_REF, 0x26, 0x2a];
    let mut section = Vec::new();
    put(&mut section, 4, &[CLI_HEADER_SIZE, 0, SECTION + CLI_HEADER_SIZE + body.len(), metadata.len()]);
    section.resize(CLI_HEADER_SIZE, 0);
    section.extend(body);
    section.extend(metadata);
    portable_executable(&section)
}

/// Wraps a section that starts with the CLI header in the headers of a 32-bit PE file.
fn portable_executable(section: &[u8]) -> Vec<u8> {
    let mut file = b"MZ".to_vec();
    file.resize(60, 0);
    put(&mut file, 4, &[64]);
    file.extend(b"PE\0\0");
    put(&mut file, 2, &[0x14c, 1, 0, 0, 0, 0, 0, 0, 224, 0]);

    // Of the optional header, only the magic number and the CLI header's directory matter.
    put(&mut file, 2, &[0x10b]);
    file.extend([0; 90]);
    put(&mut file, 4, &[16]);
    file.extend([0; 14 * 8]);
    put(&mut file, 4, &[SECTION, CLI_HEADER_SIZE, 0, 0]);

    file.extend(b".text\0\0\0");
    put(&mut file, 4, &[section.len(), SECTION, section.len(), SECTION, 0, 0, 0, 0]);
    file.extend(section);
    file
}

fn on_mono(has_interpreter: bool) -> NeedsJit {
    NeedsJit { rules: AotRules { runtime: Runtime::Mono, has_interpreter }, interprets_trees: false }
}

#[test]
fn an_assembly_gives_its_name_and_references() {
    let identity = identify(&assembly("Label")).unwrap();
    assert_eq!(identity.name, "Game");
    assert_eq!(Vec::from_iter(identity.imports.keys()), ["mscorlib"]);
}

#[test]
fn emitting_code_needs_a_jit_unless_there_is_an_interpreter() {
    let check = |has_interpreter, constructed| inspect(&on_mono(has_interpreter), &assembly(constructed)).unwrap();
    let findings = check(false, "DynamicMethod");
    assert_eq!(findings.len(), 1);
    assert_eq!(findings[0].message, "`Game.Rules.Run` in input makes code with Reflection.Emit, which needs a JIT");
    assert_eq!(check(true, "DynamicMethod"), []);
    assert_eq!(check(false, "Label"), []);
}

#[test]
fn a_compressed_number_takes_one_two_or_four_bytes() {
    let mut bytes: &[u8] = &[0x7f, 0xae, 0x57, 0xc0, 0x00, 0x40, 0x00, 0x80];
    assert_eq!(compressed(&mut bytes), Some(0x7f));
    assert_eq!(compressed(&mut bytes), Some(0x2e57));
    assert_eq!(compressed(&mut bytes), Some(0x4000));
    assert_eq!(compressed(&mut bytes), None);
}

#[test]
fn damaged_metadata_is_told_from_another_kind_of_file() {
    let error = |bytes: &[u8]| identify(bytes).err().unwrap().to_string();
    assert_eq!(error(b"some text that is no program"), "it is not a .NET assembly");

    let whole = assembly("Label");
    let root = whole.windows(4).position(|window| window == b"BSJB").unwrap();
    let count_of_type_refs = root + 52 + 24;
    for at in [root, count_of_type_refs] {
        let mut bytes = whole.clone();
        bytes[at] = 0xff;
        assert_eq!(error(&bytes), "its metadata is damaged");
    }
}

#[test]
fn damage_gives_no_panic() {
    for bytes in damaged(&assembly("DynamicMethod")) {
        let _ = identify(&bytes);
        let _ = inspect(&on_mono(false), &bytes);
        let _ =
            read_imports(&bytes).map(|identity| identity.imports.values().for_each(|types| _ = look_up(&bytes, types)));
        let _ = deny_dynamic_code(&bytes);
        let _ = Assembly::read(&bytes).map(|assembly| generics::instantiated(&[assembly]));
    }
}
