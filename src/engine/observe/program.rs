//! What the kernel does by itself as it starts a program, with no call that a filter could see.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use foldhash::HashMap;
use object::elf::FileHeader64;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};

use crate::engine::fact::Glance;
use crate::engine::fingerprint::{FileTime, Fingerprint};

/// The kernel reads no more of a script's first line.
const START: u64 = 256;
/// ELF's number for the 32-bit code that this machine's kernel runs too.
const OTHER_MACHINE: u8 = if cfg!(target_arch = "x86_64") { 3 } else { 40 };

#[derive(Clone, Default)]
pub struct Program {
    /// A script's interpreter, or a program's dynamic loader.
    pub interpreter: Option<PathBuf>,
    /// Whether it runs as another user or group, which a filtered process cannot.
    pub gains_privileges: bool,
    pub has_other_calls: bool,
}

impl Program {
    /// A build starts the same few programs again and again, so each is read once while it is unchanged.
    pub fn at(path: &Path, glance: Glance) -> Self {
        static KNOWN: LazyLock<Mutex<HashMap<PathBuf, (Fingerprint, Program)>>> = LazyLock::new(Mutex::default);
        let Glance::File(fingerprint) = glance else { return Self::read(path) };
        if let Some((_, program)) = KNOWN.lock().unwrap().get(path).filter(|(known, _)| *known == fingerprint) {
            return program.clone();
        }
        let program = Self::read(path);
        if fingerprint.settled_by(FileTime::now()) {
            KNOWN.lock().unwrap().insert(path.into(), (fingerprint, program.clone()));
        }
        program
    }

    fn read(path: &Path) -> Self {
        let Some(found) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { return Self::default() };
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        let sets_user = found.mode() & libc::S_ISUID != 0 && found.uid() != user.as_raw();
        let sets_group = found.mode() & libc::S_ISGID != 0 && found.gid() != group.as_raw();

        let mut start = Vec::new();
        let _ = fs::File::open(path).and_then(|file| file.take(START).read_to_end(&mut start));
        let interpreter = match start.strip_prefix(b"#!") {
            Some(line) => {
                let name = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
                name.map(|name| OsStr::from_bytes(name).into())
            }
            None => loader_of(path),
        };
        Self {
            interpreter,
            gains_privileges: (sets_user || sets_group) && !user.is_root(),
            has_other_calls: start.starts_with(b"\x7fELF\x01") && start.get(18) == Some(&OTHER_MACHINE),
        }
    }
}

/// Finds the dynamic loader that a 64-bit ELF program names.
pub fn loader_of(program: &Path) -> Option<PathBuf> {
    let data = ReadCache::new(fs::File::open(program).ok()?);
    // Only the headers are read, as a compiler's symbols are many megabytes.
    let file = FileHeader64::<object::Endianness>::parse(&data).ok()?;
    let endian = file.endian().ok()?;
    let segments = file.program_headers(endian, &data).ok()?;
    let name = segments.iter().find_map(|segment| segment.interpreter(endian, &data).ok()?)?;
    Some(OsStr::from_bytes(name).into())
}
