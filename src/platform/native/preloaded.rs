//! The watcher that is loaded before a native program or Mono: what it is told, and what it reports.

use std::ffi::CStr;

use crate::binary::elf::source_name;
use crate::engine::{Arg, Command, FilePath, Outcome};
use crate::model::units::MIB;
use crate::model::{Cell, Code, Finding, Gap, Key, Parts, Run, Usage};
use crate::platform::emulator::{Backtrace, not_enforced};

pub const REPORT: &str = "_watch.bin";
const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
/// The most that the C library and the watcher write to for themselves.
const SYSTEMS_SHARE: u64 = 2 * MIB;

/// The option that keeps qemu from loading the library into itself. Without qemu, it is a variable.
/// The library has its bare name, as neither can hold every path.
pub fn for_qemu(library: &str) -> [String; 2] {
    ["-E".into(), format!("LD_PRELOAD={library}")]
}

/// `folder` is that of the libraries, after the scratch folder's path. qemu hands its own environment on.
pub fn configure(command: Command, folder: &str, cell: &Cell, run: &Run) -> Command {
    let mut search_path = folder.to_owned();
    if let Some((_, own)) = run.env.iter().find(|(name, _)| name == SEARCH_PATH) {
        search_path = format!("{folder}:{own}");
    }

    let limits = cell.limits();
    let mut command = command
        .env(SEARCH_PATH, Arg::Scratch(String::new(), search_path))
        .env("HANDHELD_REPORT", Arg::in_scratch(REPORT))
        .env("HANDHELD_CAP", limits.cap.to_string())
        .env("HANDHELD_STACK", limits.stack.to_string())
        .env("HANDHELD_THREAD_STACK", limits.thread_stack.to_string())
        .env("HANDHELD_PAGE", cell.settings.number(Key::PageSize).to_string())
        .env("HANDHELD_COPES", u8::from(cell.copes_with_refusal()).to_string())
        .env("HANDHELD_AOT_ONLY", u8::from(cell.settings.flag(Key::AotOnly)).to_string());
    if let Some(text) = run.awaited_text() {
        command = command.env("HANDHELD_UNTIL", text);
    }
    Command { report: Some(FilePath::new(REPORT)), ..command }
}

/// Takes some of the watcher's numbers off the front of its file. Every architecture is little-endian.
pub fn take_words<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let (words, _) = bytes.split_off(..8 * N)?.as_chunks();
    Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
}

/// Takes a C string in a field of `length` bytes off the front of the watcher's file.
pub fn take_text(bytes: &mut &[u8], length: usize) -> Option<String> {
    let field = bytes.split_off(..length)?;
    Some(CStr::from_bytes_until_nul(field).ok()?.to_string_lossy().into())
}

/// `struct incident` in watcher.h says what these mean.
pub struct Incident {
    pub call: String,
    pub reason: i64,
    pub value: u64,
    pub backtrace: Backtrace,
}

impl Incident {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let call = take_text(bytes, 16)?;
        let [reason, value] = take_words(bytes)?;
        let name = |line: &str| if line.starts_with('[') { line.into() } else { source_name(line) };
        let backtrace = Backtrace(take_text(bytes, 1024)?.lines().map(name).collect());
        Some(Self { call, reason: reason as i64, value, backtrace })
    }
}

/// `struct obstacle` in watcher.h says what these mean.
pub struct Obstacle {
    pub kind: u64,
    pub subject: String,
    pub file: String,
}

impl Obstacle {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let [kind] = take_words(bytes)?;
        Some(Self { kind, subject: take_text(bytes, 256)?, file: take_text(bytes, 256)? })
    }
}

/// `struct report` in watcher.h says what these mean.
pub struct ProcessReport<'a> {
    peak: u64,
    static_data: u64,
    pub footprint: u64,
    asked: u64,
    dirtied: u64,
    main_stack: [u64; 2],
    thread_stack: [u64; 2],
    pub chosen_stack: u64,
    pub thread_stacks: u64,
    pub finished: bool,
    pub stopped: bool,
    started_others: bool,
    made_code: bool,
    pub heap_series: Vec<u64>,
    pub crash: Incident,
    pub split_page: Incident,
    pub lost_tag: Incident,
    pub obstacle: Obstacle,
    /// A ledger, or the figures of Mono.
    pub rest: &'a [u8],
}

impl<'a> ProcessReport<'a> {
    pub fn of(outcome: &'a Outcome) -> Option<Self> {
        let mut rest = outcome.report.as_deref()?;
        let [peak, static_data, footprint, asked, dirtied] = take_words(&mut rest)?;
        let (main_stack, thread_stack) = (take_words(&mut rest)?, take_words(&mut rest)?);
        let [chosen_stack, thread_stacks] = take_words(&mut rest)?;
        let [finished, stopped, started_others, made_code] = take_words(&mut rest)?.map(|word| word != 0);
        let [_changes, _coarseness, heap_series @ ..] = take_words::<66>(&mut rest)?;
        let heap_series = heap_series.into_iter().filter(|&held| held > 0).collect();

        Some(Self {
            peak,
            static_data,
            footprint,
            asked,
            dirtied,
            main_stack,
            thread_stack,
            chosen_stack,
            thread_stacks,
            finished,
            stopped,
            started_others,
            made_code,
            heap_series,
            crash: Incident::take(&mut rest)?,
            split_page: Incident::take(&mut rest)?,
            lost_tag: Incident::take(&mut rest)?,
            obstacle: Obstacle::take(&mut rest)?,
            rest,
        })
    }

    /// What holds for any program.
    pub fn causes(&self, cell: &Cell) -> Vec<Finding> {
        let mut causes = Vec::new();
        if self.started_others {
            let message = "the processes that the program starts are not held to its limits";
            causes.push(not_enforced(Gap::Unwatched, cell.settings.cap_key(), message));
        }
        if self.made_code {
            let message = "it tried to make code at run time, which the device forbids";
            let fix = "turn off what asks for an executable page, such as a library's JIT, in an `on` block";
            causes.push(Finding::error(Code::WritableExecutable, message).setting(Key::AotOnly).fix(fix));
        }
        causes
    }

    /// What it wrote to, if that is more than the watcher's account explains.
    pub fn unaccounted_peak(&self) -> Option<u64> {
        if self.dirtied > self.footprint + SYSTEMS_SHARE { Some(self.dirtied) } else { None }
    }

    pub fn usage(&self, cell: &Cell) -> Usage {
        let peak = self.unaccounted_peak().unwrap_or(self.peak);
        let live = peak.saturating_sub(self.static_data);
        let fragmentation = self.footprint.saturating_sub(peak);

        let (mut main_stack, mut thread_stack) = (self.main_stack, self.thread_stack);
        if cell.settings.get(Key::ThreadStack).is_none() {
            // Then `stack` governs them all.
            main_stack = [main_stack[0].max(thread_stack[0]), main_stack[1] | thread_stack[1]];
            thread_stack = [0, 0];
        }
        let seen = |figure: u64| if figure > 0 { Some(figure) } else { None };
        Usage {
            heap: Some(peak),
            heap_series: self.heap_series.clone(),
            asked: seen(self.asked),
            stack: seen(main_stack[0]),
            overflowed: main_stack[1] != 0,
            thread_stack: seen(thread_stack[0]),
            thread_overflowed: thread_stack[1] != 0,
            parts: Some(Parts { static_data: self.static_data, live, fragmentation, ..Parts::default() }),
            ..Usage::default()
        }
    }
}
