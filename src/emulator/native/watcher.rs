//! The library in `toolchains/native/watcher`: what it is told, and what it reports.

use crate::engine::{Arg, Command, File, FilePath, Outcome};
use crate::model::{Cell, Parts, Run, Usage};

const REPORT: &str = "_watch.bin";
const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// Adds to the options of qemu, which hands its own environment on.
pub fn load(command: Command, library: &File, cell: &Cell, run: &Run) -> Command {
    let limits = cell.limits();
    let own_path = run.env.iter().find(|(name, _)| name == SEARCH_PATH).map(|(_, path)| format!(":{path}"));
    // By its bare name, as neither `-E` nor `LD_PRELOAD` can hold every path.
    let command = (command.args(["-E".into(), format!("LD_PRELOAD={}", library.name)]))
        .env(SEARCH_PATH, Arg::Scratch(String::new(), own_path.unwrap_or_default()))
        .env("HANDHELD_REPORT", Arg::in_scratch(REPORT))
        .env("HANDHELD_CAP", limits.cap.to_string())
        .env("HANDHELD_STACK", limits.stack.to_string())
        .env("HANDHELD_COPES", u8::from(cell.copes_with_refusal()).to_string());
    let command = run.awaited_text().into_iter().fold(command, |command, text| command.env("HANDHELD_UNTIL", text));
    Command { report: Some(FilePath::new(REPORT)), ..command }
}

/// Takes some of the watcher's numbers off the front of its file. Every architecture is little-endian.
pub fn take_words<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let (words, _) = bytes.split_off(..8 * N)?.as_chunks();
    Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
}

/// `struct report` in watcher.h says what these mean.
pub struct Watched<'a> {
    peak: u64,
    static_data: u64,
    pub footprint: u64,
    asked: u64,
    stack: u64,
    overflowed: bool,
    pub chosen_stack: u64,
    pub thread_stacks: u64,
    pub finished: bool,
    pub stopped: bool,
    pub started_others: bool,
    pub ledger: &'a [u8],
}

impl<'a> Watched<'a> {
    pub fn of(outcome: &'a Outcome) -> Option<Self> {
        let mut rest = outcome.report.as_deref()?;
        let [peak, static_data, footprint, asked, stack, overflowed, chosen_stack, thread_stacks] =
            take_words(&mut rest)?;
        let [finished, stopped, started_others] = take_words(&mut rest)?.map(|word| word != 0);
        let overflowed = overflowed != 0 && chosen_stack == 0;
        Some(Self {
            peak,
            static_data,
            footprint,
            asked,
            stack,
            overflowed,
            chosen_stack,
            thread_stacks,
            finished,
            stopped,
            started_others,
            ledger: rest,
        })
    }

    pub fn usage(&self) -> Usage {
        let (live, fragmentation) =
            (self.peak.saturating_sub(self.static_data), self.footprint.saturating_sub(self.peak));
        Usage {
            heap: Some(self.peak),
            asked: (self.asked > 0).then_some(self.asked),
            stack: (self.stack > 0).then_some(self.stack),
            overflowed: self.overflowed,
            parts: Some(Parts { static_data: self.static_data, live, fragmentation, ..Parts::default() }),
            ..Usage::default()
        }
    }
}
