//! What a profiler inside the program says, as platform/native/profiler/profiler.h has it, to a recording.

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Options;
use super::calls::Calls;
use super::loaded::Loaded;
use super::recording::{End, Writer};
use crate::binary::little_endian;
use crate::binary::wasm::{Names, readable};
use crate::model::{Arch, managed_name};

const HELLO: u64 = 0;
const REGISTERS: u64 = 1;
const CALLS: u64 = 2;
const NAME: u64 = 3;
const STACK: u64 = 4;
const UNTIL: u64 = 5;
const LOADED: u64 = 6;

/// How often a native thread is sampled, and a traced one reads the clock.
pub const TICK: Duration = Duration::from_millis(1);

/// What it takes to make a `Session`, on the thread that will own it.
pub struct Listener {
    writer: Writer,
    /// Nothing, for wasm.
    arch: Option<Arch>,
    wasm_names: Names,
    pub window: Range<Duration>,
}

impl Listener {
    pub fn new(writer: Writer, arch: Option<Arch>, wasm_names: Names, options: &Options) -> Self {
        let window = options.delay..options.duration.map_or(Duration::MAX, |duration| options.delay + duration);
        Self { writer, arch, wasm_names, window }
    }
}

pub struct Session {
    own: Listener,
    /// When the program said hello, and its process.
    pub hello: Option<(Instant, u64)>,
    loaded: Option<Loaded>,
    calls: Calls,
    /// The functions that the profiler has named, by its numbers for them. Nothing, for those that are left out.
    named: HashMap<u64, Option<u32>>,
    /// The time of the samples so far. Those of V8 come late, so they have no other clock.
    sampled: Duration,
    main: Option<u32>,
}

impl Session {
    pub fn new(own: Listener) -> Self {
        let microseconds = |time: Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let calls = Calls::new(microseconds(own.window.start)..microseconds(own.window.end));
        Self { own, hello: None, loaded: None, calls, named: HashMap::default(), sampled: Duration::ZERO, main: None }
    }

    pub fn writer(&mut self) -> &mut Writer {
        &mut self.own.writer
    }

    pub fn into_writer(self) -> Writer {
        self.own.writer
    }

    /// True if the program waits for an answer.
    pub fn take(&mut self, message: &[u8]) -> bool {
        let Some((head, rest)) = message.split_at_checked(16) else { return false };
        let kind = little_endian(&head[..8]);
        let number = little_endian(&head[8..]);
        match kind {
            HELLO => {
                self.loaded = self.own.arch.map(|arch| Loaded::new(arch, number, little_endian(rest)));
                self.hello = Some((Instant::now(), number));
                return self.loaded.is_some();
            }
            LOADED => {
                if let Some(loaded) = &mut self.loaded {
                    loaded.read_mappings();
                }
                return true;
            }
            REGISTERS => self.registers(number, rest),
            CALLS => self.take_calls(number, rest),
            NAME => self.name(number, &String::from_utf8_lossy(rest)),
            STACK => self.stack(number, rest),
            UNTIL => {
                self.own.writer.end.get_or_insert(End::Until);
            }
            _ => {}
        }
        false
    }

    fn registers(&mut self, top: u64, sample: &[u8]) {
        let Some(loaded) = &mut self.loaded else { return };
        let writer = &mut self.own.writer;
        let mut functions = Vec::new();
        let is_cut = loaded.walk(sample, top, |name| functions.push(writer.function(name)));
        if !functions.is_empty() {
            writer.sample(&functions, TICK.as_micros() as u64, is_cut);
        }
    }

    pub fn take_calls(&mut self, thread: u64, bytes: &[u8]) {
        let Listener { writer, arch, wasm_names, .. } = &mut self.own;
        let name = |word: u64| match &mut self.loaded {
            Some(loaded) => loaded.name(if *arch == Some(Arch::Armv7) { word } else { word >> 1 }),
            None => wasm_names.at(word >> 1),
        };
        if arch.map(Arch::word) == Some(8) {
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            self.calls.take(thread, words, writer, name);
        } else {
            let words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word).into());
            self.calls.take(thread, words, writer, name);
        }
    }

    fn name(&mut self, number: u64, given: &str) {
        let name = if self.own.arch.is_some() { mono_name(given) } else { wasm_name(given, &self.own.wasm_names) };
        let function = name.as_ref().map(|name| self.own.writer.function(name));
        if name.as_deref() == Some("main") {
            self.main = function;
        }
        self.named.insert(number, function);
    }

    fn stack(&mut self, microseconds: u64, numbers: &[u8]) {
        self.sampled += Duration::from_micros(microseconds);
        let now = match self.hello {
            Some((began, _)) if self.own.arch.is_some() => began.elapsed(),
            _ => self.sampled,
        };

        let mut functions: Vec<_> =
            numbers.chunks(8).filter_map(|number| *self.named.get(&little_endian(number))?).collect();
        if let Some(main) = functions.iter().position(|&function| Some(function) == self.main) {
            functions.truncate(main + 1);
        }

        if now >= self.own.window.end {
            self.own.writer.end.get_or_insert(End::Duration);
        } else if now >= self.own.window.start && !functions.is_empty() {
            self.own.writer.sample(&functions, microseconds, false);
        }
    }
}

/// Mono's wrappers between native and managed code are no methods of the program, so most of them get no name.
fn mono_name(given: &str) -> Option<String> {
    if given.contains("__icall_wrapper") {
        None
    } else if given.starts_with("(wrapper ") {
        given.strip_prefix("(wrapper managed-to-native) ").map(managed_name)
    } else {
        Some(managed_name(given))
    }
}

/// The engine's wrappers between JavaScript and wasm are no functions of the program, so they get no name.
fn wasm_name(given: &str, names: &Names) -> Option<String> {
    if given.contains("-to-wasm") || given.contains("wasm-to-") {
        return None;
    }
    let numbered = given.strip_prefix("wasm-function[").or(given.strip_prefix("$func"));
    match numbered.and_then(|rest| rest.trim_end_matches(']').parse().ok()) {
        Some(index) => Some(names.of(index)),
        None => Some(readable(given.trim_start_matches('$'))),
    }
}
