//! The files that a native program has loaded under qemu: what its addresses are called, and how to unwind from each.

use std::fs;

use foldhash::HashMap;
use object::{Object, ObjectSegment};

use crate::binary::elf::Functions;
use crate::binary::unwind::walk::{Frame, Lookup, Unwinder};
use crate::model::Arch;

const OWN_LIBRARY: &str = "_watcher.so";
const THREAD_START: &str = "handheld_thread";
/// The C library's frames around `main` take less than this.
const STACK_OF_STARTUP: u64 = 1024;

struct Mapping {
    /// In the program's addresses.
    start: u64,
    end: u64,
    offset: u64,
    path: String,
}

struct Module {
    file: &'static object::File<'static>,
    functions: Functions,
    /// Read when it is first needed.
    unwinder: Option<Option<Unwinder<'static>>>,
}

/// What is known of one address.
#[derive(Clone)]
pub struct Location {
    pub name: String,
    /// Whether it is the profiler's own.
    is_ours: bool,
    lookup: Lookup,
}

pub struct Loaded {
    arch: Arch,
    pid: u64,
    /// How much higher qemu has the program's memory in its own.
    base: u64,
    mappings: Vec<Mapping>,
    modules: HashMap<String, Option<Module>>,
    /// By address, and by whether the frame is the innermost.
    locations: HashMap<(u64, bool), Location>,
}

impl Mapping {
    /// Reads a line of `/proc/PID/maps`, if it is that of a file. qemu has the program's memory `base` higher.
    fn parse(line: &str, base: u64) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let offset = fields.nth(1)?;
        let path = fields.nth(2)?.trim_start();
        if !path.starts_with('/') {
            return None;
        }

        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self {
            start: hex(start)?.wrapping_sub(base),
            end: hex(end)?.wrapping_sub(base),
            offset: hex(offset)?,
            path: path.into(),
        })
    }
}

impl Module {
    /// It is kept until the process ends, as each of its parts borrows from the one before.
    fn read(path: &str) -> Option<Self> {
        let bytes: &[u8] = fs::read(path).ok()?.leak();
        let file = Box::leak(Box::new(object::File::parse(bytes).ok()?));
        Some(Self { file, functions: Functions::of(file), unwinder: None })
    }
}

impl Loaded {
    /// `own_address` is where the program sees the profiler's library.
    pub fn new(arch: Arch, pid: u64, own_address: u64) -> Self {
        let mut loaded = Self {
            arch,
            pid,
            base: 0,
            mappings: Vec::new(),
            modules: HashMap::default(),
            locations: HashMap::default(),
        };
        loaded.read_mappings();
        let own = loaded.mappings.iter().find(|mapping| mapping.path.ends_with(OWN_LIBRARY) && mapping.offset == 0);
        loaded.base = own.map_or(0, |own| own.start.wrapping_sub(own_address));
        loaded.read_mappings();
        loaded
    }

    /// Once the program has ended, what was last seen stays.
    pub fn read_mappings(&mut self) {
        let listed = fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
        if !listed.is_empty() {
            self.mappings = listed.lines().filter_map(|line| Mapping::parse(line, self.base)).collect();
        }
    }

    /// The module that holds an address, with its file's name and its own address for that place.
    fn locate(&mut self, address: u64) -> Option<(&mut Module, &str, u64)> {
        let holds = |mapping: &Mapping| (mapping.start..mapping.end).contains(&address);
        if !self.mappings.iter().any(holds) {
            self.read_mappings();
        }
        let mapping = self.mappings.iter().find(|mapping| holds(mapping))?;
        let module =
            self.modules.entry(mapping.path.clone()).or_insert_with(|| Module::read(&mapping.path)).as_mut()?;
        let offset = mapping.offset + (address - mapping.start);
        let own = module.file.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            offset.checked_sub(start).filter(|&within| within < size).map(|within| segment.address() + within)
        })?;
        Some((module, mapping.path.rsplit('/').next()?, own))
    }

    pub fn name(&mut self, address: u64) -> String {
        match self.locate(address) {
            Some((module, file, own)) => module.functions.at(own).unwrap_or_else(|| format!("[{file}]")),
            None => "[unknown]".into(),
        }
    }

    fn location(&mut self, address: u64, is_innermost: bool) -> &Location {
        if !self.locations.contains_key(&(address, is_innermost)) {
            let name = self.name(address);
            let arch = self.arch;
            let mut location = Location { name, is_ours: false, lookup: Lookup::End };
            if let Some((module, file, own)) = self.locate(address) {
                location.is_ours = file == OWN_LIBRARY;
                location.lookup = match module.unwinder.get_or_insert_with(|| Unwinder::read(module.file, arch).ok()) {
                    Some(unwinder) => unwinder.lookup(own, is_innermost),
                    None => Lookup::NoTable,
                };
            }
            self.locations.insert((address, is_innermost), location);
        }
        &self.locations[&(address, is_innermost)]
    }

    /// Gives each function of a sample to `visit`, from the innermost. `top` is where the thread's stack starts.
    /// True if the last has no unwind table, so that its callers are lost.
    pub fn walk(&mut self, sample: &[u8], top: u64, mut visit: impl FnMut(&str)) -> bool {
        let Some(mut frame) = Frame::read(self.arch, sample) else { return false };
        for depth in 0..super::recording::DEEPEST {
            // A return address may lie just past the function that made the call.
            let location = self.location(frame.pc.wrapping_sub(u64::from(depth > 0)), depth == 0);
            if !location.is_ours {
                visit(&location.name);
            }
            if location.name == "main" || location.name == THREAD_START {
                break;
            }

            match &location.lookup {
                Lookup::Rule(rule) => {
                    if frame.leave(rule).is_none() {
                        break;
                    }
                }
                Lookup::NoTable => {
                    // In a stripped program, `main` was passed unseen.
                    let is_startup =
                        depth > 0 && location.name == "[libc.so.6]" && top.wrapping_sub(frame.sp()) < STACK_OF_STARTUP;
                    return !is_startup && !location.is_ours;
                }
                Lookup::End => break,
            }
        }
        false
    }
}
