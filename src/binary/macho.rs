//! Apple's objects, libraries and programs, alone, in archives, or several for different CPUs in one fat file.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use object::read::macho::{FatArch, LoadCommandVariant, MachHeader, MachOFatFile, MachOFile, Segment};
use object::{Endianness, File, Object, ObjectSection, ObjectSegment, ObjectSymbol, macho};

use super::archive;
use super::instructions::Survey;
use crate::model::Version;

/// The flags of a section that is all instructions, or partly.
pub const HAS_INSTRUCTIONS: u32 = 0x8000_0400;
/// That of a symbol's description.
pub const IS_THUMB: u16 = 8;
/// A Java class starts as a fat file does, and then has a version that is above this.
const MOST_SLICES: u32 = 32;

/// By their numbers in `LC_BUILD_VERSION`, from 1.
const PLATFORMS: [&str; 12] = [
    "macOS",
    "iOS",
    "tvOS",
    "watchOS",
    "bridgeOS",
    "Mac Catalyst",
    "the iOS simulator",
    "the tvOS simulator",
    "the watchOS simulator",
    "DriverKit",
    "visionOS",
    "the visionOS simulator",
];

pub fn is_thin(bytes: &[u8]) -> bool {
    matches!(bytes, [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..])
}

pub fn is_fat(bytes: &[u8]) -> bool {
    let [0xca, 0xfe, 0xba, 0xbe | 0xbf, rest @ ..] = bytes else { return false };
    rest.first_chunk().is_some_and(|count| u32::from_be_bytes(*count) <= MOST_SLICES)
}

pub struct LoadSegment {
    pub name: String,
    pub address: u64,
    pub offset: u64,
    pub is_writable_code: bool,
}

/// One object, library or program.
#[derive(Default)]
pub struct Image {
    pub name: String,
    /// As Apple's tools call it, like `arm64e`.
    pub arch: &'static str,
    pub is_program: bool,
    /// Like "iOS", with the oldest version that it was built for. Old objects and bare assembly name none.
    pub platform: Option<(&'static str, Version)>,
    /// An object has none.
    pub segments: Vec<LoadSegment>,
    /// Those that the loader insists on.
    pub libraries: Vec<String>,
    /// Without the first underscore.
    pub imports: HashSet<String>,
    /// The names of the Objective-C methods that it has or calls.
    pub selectors: HashSet<String>,
    pub survey: Survey,
}

#[derive(Default)]
pub struct Contents {
    pub images: Vec<Image>,
    /// The names of an archive's members that are bitcode, and of those that are of no known kind.
    pub bitcode: Vec<String>,
    pub unknown: Vec<String>,
}

impl Contents {
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self> {
        let mut contents = Self::default();
        for (_, slice) in slices(bytes)? {
            if !archive::is_archive(slice) {
                contents.images.extend(Image::read(name, slice)?);
                continue;
            }
            for member in archive::members(name, slice)? {
                if is_thin(member.bytes) {
                    let image = Image::read(&member.name, member.bytes);
                    contents.images.extend(image.with_context(|| member.name.clone())?);
                } else if member.is_bitcode() {
                    contents.bitcode.push(member.name);
                } else if !member.holds_no_code() {
                    contents.unknown.push(member.name);
                }
            }
        }
        Ok(contents)
    }
}

/// The name of its CPU, if it is one of a fat file's, and its bytes.
pub type Slice<'a> = (Option<&'static str>, &'a [u8]);

/// Those of a fat file, or else the whole.
pub fn slices(bytes: &[u8]) -> Result<Vec<Slice<'_>>> {
    match bytes.get(3) {
        Some(0xbe) if is_fat(bytes) => fat_slices::<macho::FatArch32>(bytes),
        Some(0xbf) if is_fat(bytes) => fat_slices::<macho::FatArch64>(bytes),
        _ => Ok(vec![(None, bytes)]),
    }
}

fn fat_slices<Fat: FatArch>(bytes: &[u8]) -> Result<Vec<Slice<'_>>> {
    let file = MachOFatFile::<Fat>::parse(bytes)?;
    ensure!(!file.arches().is_empty(), "it is a fat file with nothing in it");
    let slice = |arch: &Fat| Ok((Some(arch_name(arch.cputype(), arch.cpusubtype())), arch.data(bytes)?));
    file.arches().iter().map(slice).collect()
}

fn arch_name(cpu: macho::CpuType, subtype: macho::CpuSubtype) -> &'static str {
    match (cpu, subtype.id().0) {
        (macho::CPU_TYPE_ARM64, 2) => "arm64e",
        (macho::CPU_TYPE_ARM64, _) => "arm64",
        (macho::CPU_TYPE_ARM64_32, _) => "arm64_32",
        (macho::CPU_TYPE_ARM, 11) => "armv7s",
        (macho::CPU_TYPE_ARM, 12) => "armv7k",
        (macho::CPU_TYPE_ARM, 6) => "armv6",
        (macho::CPU_TYPE_ARM, _) => "armv7",
        (macho::CPU_TYPE_X86_64, _) => "x86_64",
        (macho::CPU_TYPE_X86, _) => "i386",
        _ => "an unknown CPU",
    }
}

fn version(packed: macho::Version) -> Version {
    Version([packed.major().into(), packed.minor().into(), packed.update().into(), 0])
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl Image {
    /// Nothing, for a file of debugging information.
    fn read(name: &str, bytes: &[u8]) -> Result<Option<Self>> {
        ensure!(is_thin(bytes), "one of its slices is neither Mach-O nor an archive");
        let file = File::parse(bytes)?;
        let mut image = Self { name: name.into(), ..Self::default() };
        let holds_code = match &file {
            File::MachO32(file) => image.read_commands(file)?,
            File::MachO64(file) => image.read_commands(file)?,
            _ => bail!("it is not a Mach-O file"),
        };
        if !holds_code {
            return Ok(None);
        }

        for symbol in file.symbols().filter(ObjectSymbol::is_undefined) {
            let name = symbol.name_bytes()?;
            image.imports.insert(text(name.strip_prefix(b"_").unwrap_or(name)));
        }
        if let Some(section) = file.section_by_name("__objc_methname") {
            image.selectors = section.data()?.split(|&byte| byte == 0).map(text).collect();
        }
        image.survey = Survey::of(&file)?;
        Ok(Some(image))
    }

    fn read_commands<Mach: MachHeader<Endian = Endianness>>(&mut self, file: &MachOFile<Mach>) -> Result<bool> {
        let (header, endian) = (file.macho_header(), file.endian());
        let kind = header.filetype(endian);
        self.arch = arch_name(header.cputype(endian), header.cpusubtype(endian));
        self.is_program = kind == macho::MH_EXECUTE;

        let segments = if kind == macho::MH_OBJECT { Vec::new() } else { file.segments().collect() };
        for segment in segments.iter().map(|segment| segment.macho_segment()) {
            ensure!(segment.data(endian, file.data()).is_ok(), "it is cut short: a segment lies past its end");
            self.segments.push(LoadSegment {
                name: text(segment.name()),
                address: segment.vmaddr(endian).into(),
                offset: segment.fileoff(endian).into(),
                is_writable_code: segment.initprot(endian).contains(macho::VM_PROT_WRITE | macho::VM_PROT_EXECUTE),
            });
        }

        let mut commands = file.macho_load_commands()?;
        while let Some(command) = commands.next()? {
            let mut encryption = 0;
            match command.variant()? {
                LoadCommandVariant::BuildVersion(build, _) => {
                    let known = (build.platform.get(endian).0 as usize).checked_sub(1).and_then(|at| PLATFORMS.get(at));
                    let platform = known.copied().unwrap_or("an unknown platform");
                    self.platform.get_or_insert((platform, version(build.minos.get(endian))));
                }
                LoadCommandVariant::VersionMin(least) => {
                    // This older command leaves it to the CPU to tell a simulator.
                    let is_intels = matches!(self.arch, "x86_64" | "i386");
                    let platform = match command.cmd() {
                        macho::LC_VERSION_MIN_IPHONEOS if is_intels => "the iOS simulator",
                        macho::LC_VERSION_MIN_IPHONEOS => "iOS",
                        macho::LC_VERSION_MIN_WATCHOS => "watchOS",
                        macho::LC_VERSION_MIN_TVOS => "tvOS",
                        _ => "macOS",
                    };
                    self.platform.get_or_insert((platform, version(least.version.get(endian))));
                }
                LoadCommandVariant::Dylib(library) if command.cmd() != macho::LC_LOAD_WEAK_DYLIB => {
                    self.libraries.push(text(command.string(endian, library.dylib.name)?));
                }
                LoadCommandVariant::EncryptionInfo32(info) => encryption = info.cryptid.get(endian),
                LoadCommandVariant::EncryptionInfo64(info) => encryption = info.cryptid.get(endian),
                _ => {}
            }
            ensure!(
                encryption == 0,
                "it is encrypted, as the App Store delivers it; inspect the build that you upload"
            );
        }
        Ok(kind != macho::MH_DSYM)
    }
}

/// The contents of a load command's table.
fn table<'a>(file: &File<'a>, wanted: macho::LoadCommandType) -> Option<&'a [u8]> {
    let (mut commands, data) = match file {
        File::MachO32(file) => (file.macho_load_commands().ok()?, file.data()),
        File::MachO64(file) => (file.macho_load_commands().ok()?, file.data()),
        _ => return None,
    };
    while let Some(command) = commands.next().ok()? {
        if command.cmd() == wanted {
            return command.data::<macho::LinkeditDataCommand<_>>().ok()?.data(file.endianness(), data).ok();
        }
    }
    None
}

/// The address of the start of a linked file. Both tables below count from it.
pub fn text_address(file: &File) -> u64 {
    file.segments().find(|segment| segment.name() == Ok(Some("__TEXT"))).map_or(0, |segment| segment.address())
}

/// The linker lists them even in a stripped file. That of a Thumb function is odd.
pub fn function_starts(file: &File) -> Vec<u64> {
    let mut steps = table(file, macho::LC_FUNCTION_STARTS).unwrap_or_default();
    let mut address = text_address(file);
    let mut starts = Vec::new();
    while let Ok(step @ 1..) = leb128::read::unsigned(&mut steps) {
        address = address.wrapping_add(step);
        starts.push(address);
    }
    starts
}

pub fn data_in_code(file: &File) -> Vec<Range<u64>> {
    let base = text_address(file);
    let range = |entry: &[u8; 8]| {
        let start = base.wrapping_add(super::little_endian(&entry[..4]));
        start..start.saturating_add(super::little_endian(&entry[4..6]))
    };
    table(file, macho::LC_DATA_IN_CODE).unwrap_or_default().as_chunks().0.iter().map(range).collect()
}
