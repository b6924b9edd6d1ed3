//! Tells instructions from the data that lies among them, with or without symbols.
//!
//! A sweep goes through the bytes in order, in runs. A run is believed once it ends as code does, in a call, a jump or a
//! label, with every word an instruction. Its branches then give labels, and its loads mark literals. After anything else,
//! nothing is decoded until the next label or function. Each further sweep starts with what the last has learnt.

mod guess;
mod marks;
mod text;

use std::ops::Range;

pub use self::text::{Region, Text};

use self::guess::guess_mode;
use self::marks::{ARM, DECLARED_DATA, FUNCTION, LABEL, LITERAL, Marks, POINTED_AT, THUMB, UNREACHED, at, mode_flag};
use super::Mode;
use super::control::{self, Control, Step};
use super::meaning::Dictionary;

/// Less than half of all words are A64 instructions, so this many in a row are no accident.
const CONVINCING: usize = 12;
/// `ret`, `bx lr` and `mov pc, lr`, after which a sweep that is lost tries again.
const RETURNS: [(Mode, u32); 3] = [(Mode::A64, 0xd65f_03c0), (Mode::A32, 0xe12f_ff1e), (Mode::A32, 0xe1a0_f00e)];

const THUMB_RETURN: u32 = 0x4770;

/// One of those, or a `pop` of the program counter.
fn is_return((mode, word): (Mode, u32)) -> bool {
    let pops_pc = match mode {
        Mode::A32 => word & 0x0fff_8000 == 0x08bd_8000 || word == 0xe49d_f004,
        Mode::Thumb => word >> 8 == 0xbd || word & 0xffff_8000 == 0xe8bd_8000 || word == 0xf85d_fb04,
        _ => false,
    };
    pops_pc || RETURNS.contains(&(mode, word)) || (mode, word) == (Mode::Thumb, THUMB_RETURN)
}

/// An instruction that needs a feature, or names x18.
#[derive(Clone, Copy)]
pub struct Notable {
    pub address: u64,
    pub mode: Mode,
    pub word: u32,
}

#[derive(Clone, Copy, PartialEq, Default)]
enum Origin {
    #[default]
    Unknown,
    /// A symbol may stand on a table too.
    Function,
    Label,
}

/// Instructions that are not believed yet.
#[derive(Default)]
struct Run {
    origin: Origin,
    /// Its first and its last instruction.
    start: u64,
    last: Option<(Mode, u32)>,
    /// Without padding.
    bytes: u64,
    has_unknown_word: bool,
    notable: Vec<Notable>,
    marks: Vec<(Range<u64>, u8)>,
}

/// A run that is believed.
pub struct Stretch {
    pub start: u64,
    pub bytes: u64,
    pub ends_in_return: bool,
    /// Where its calls and branches lead.
    pub targets: Vec<u64>,
}

pub struct Sweep<'a> {
    text: &'a Text<'a>,
    pub dictionary: Dictionary,
    marks: Marks<'a>,
    run: Run,
    pub notable: Vec<Notable>,
    /// In order. They are kept only if the sweep was asked for them.
    pub stretches: Option<Vec<Stretch>>,
    /// In bytes. Padding and known data count as neither.
    pub decoded: u64,
    pub undecoded: u64,
}

impl<'a> Sweep<'a> {
    pub fn of(text: &'a Text<'a>) -> anyhow::Result<Self> {
        Self::new(text, false)
    }

    pub fn with_stretches(text: &'a Text<'a>) -> anyhow::Result<Self> {
        Self::new(text, true)
    }

    fn new(text: &'a Text<'a>, keeps_stretches: bool) -> anyhow::Result<Self> {
        let mut sweep = Self {
            text,
            dictionary: Dictionary::new(text.is_64_bit)?,
            marks: Marks::of(text),
            run: Run::default(),
            notable: Vec::new(),
            stretches: None,
            decoded: 0,
            undecoded: 0,
        };
        // Thumb has few words that are no instruction, so it takes longer to settle.
        let sweeps = if text.is_64_bit || text.is_declared() { 2 } else { 4 };
        for count in 0..sweeps {
            if count > 0 {
                sweep = Self { marks: sweep.marks.into_next(), notable: Vec::new(), decoded: 0, undecoded: 0, ..sweep };
            }
            if keeps_stretches && count + 1 == sweeps {
                sweep.stretches = Some(Vec::new());
            }
            for index in 0..text.regions.len() {
                sweep.region(index);
            }
        }
        Ok(sweep)
    }

    /// Whether a function starts at an address, or may.
    pub fn may_start_function(&self, address: u64) -> bool {
        self.marks.flags_at(address) & (FUNCTION | UNREACHED) != 0
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.marks.flags_at(address) & FUNCTION != 0
    }

    fn end_run(&mut self, is_code: bool) {
        if is_code {
            self.decoded += self.run.bytes;
            if let Some(stretches) = &mut self.stretches
                && self.run.bytes > 0
            {
                let targets =
                    self.run.marks.iter().filter(|(_, flags)| flags & LABEL != 0).map(|(range, _)| range.start);

                let (start, bytes) = (self.run.start, self.run.bytes);
                stretches.push(Stretch {
                    start,
                    bytes,
                    ends_in_return: self.run.last.is_some_and(is_return),
                    targets: targets.collect(),
                });
            }
            self.notable.append(&mut self.run.notable);
            while let Some((range, flags)) = self.run.marks.pop() {
                self.marks.mark(range, flags);
            }
        } else {
            self.undecoded += self.run.bytes;
            self.run.notable.clear();
            self.run.marks.clear();
        }
        (self.run.origin, self.run.bytes, self.run.has_unknown_word) = (Origin::Unknown, 0, false);
    }

    /// Ends a run that came up against something, which data could have done as well.
    fn cut_run(&mut self, is_at_boundary: bool) {
        let is_long = self.text.is_64_bit && self.run.bytes >= 4 * CONVINCING as u64;
        // Mach-O does not tell a table's symbol from a function's, and a short table may well be all instructions.
        let is_whole_function = self.run.origin == Origin::Function && is_at_boundary && !self.text.is_64_bit;
        let has_good_start = self.run.origin == Origin::Label || is_whole_function;
        if !self.text.is_declared() && self.run.origin != Origin::Label {
            // A use of x18 is an error, so it takes more than a good guess.
            self.run.notable.retain(|each| self.dictionary.meaning(each.mode, each.word).needs_feature);
        }
        self.end_run(self.text.is_declared() || ((is_long || has_good_start) && !self.run.has_unknown_word));
    }

    fn region(&mut self, index: usize) {
        let Region { address: base, bytes } = self.text.regions[index];
        let mut mode = if self.text.is_64_bit { Mode::A64 } else { Mode::Thumb };
        // What came before: padding does not count.
        let mut last = Control::End(None);
        let mut is_lost = false;
        let mut conditional = 0;

        let mut offset = 0;
        while offset < bytes.len() {
            let (address, flags) = (base + offset as u64, self.marks.in_region(index, offset));
            let is_entry = flags & (FUNCTION | LABEL) != 0;
            let falls_through = !is_lost && !matches!(last, Control::End(_) | Control::Call(_) | Control::Trap);
            let is_literal = flags & LITERAL != 0 && !(is_entry && flags & (THUMB | ARM) != 0);
            if is_literal || (flags & DECLARED_DATA != 0 && !falls_through && !is_entry) {
                self.cut_run(true);
                last = Control::End(None);
                offset += 2;
                continue;
            }

            if is_entry {
                self.enter(flags);
                is_lost = false;
            } else if !falls_through && !self.text.is_declared() && !self.text.is_64_bit && flags & POINTED_AT != 0 {
                if self.marks.mark_offset_table(address, mode) {
                    continue;
                }
                is_lost = true;
            }
            if is_lost && !self.text.is_64_bit && self.has_wide_push(address, mode) {
                (is_lost, last) = (false, Control::End(None));
            }
            if is_lost {
                let has_returned =
                    RETURNS.iter().any(|&(own, word)| own == mode && self.text.word(address) == Some(word));
                let size = if mode == Mode::Thumb || address % 4 != 0 { 2 } else { 4 };
                if bytes[offset..].iter().take(size).any(|&byte| byte != 0 && byte != 0xd4) {
                    self.undecoded += size as u64;
                }
                is_lost = !has_returned;
                offset += size;
                continue;
            }

            let is_new_start = matches!(last, Control::End(_)) && self.run.bytes == 0;
            if is_new_start && !is_entry {
                self.marks.mark(at(address), UNREACHED);
            }
            if !self.text.is_64_bit && flags & (THUMB | ARM) != 0 {
                mode = if flags & THUMB != 0 { Mode::Thumb } else { Mode::A32 };
            } else if !self.text.is_64_bit && !self.text.is_declared() && (is_new_start || flags & FUNCTION != 0) {
                mode = guess_mode(self.text, address, mode);
            }

            let Some(mut step) = control::step(mode, &bytes[offset..], address) else { break };
            // A wide instruction cannot span a place that is known to start something.
            let spans_start =
                step.size == 4 && self.marks.in_region(index, offset + 2) & (FUNCTION | LABEL | LITERAL) != 0;
            if conditional > 0 && mode == Mode::Thumb {
                conditional -= 1;
                if let Control::End(target) = step.control {
                    step.control = target.map_or(Control::Next, |(target, _)| Control::Branch(target));
                }
            }

            if (spans_start && mode == Mode::Thumb) || !self.take(address, mode, step) {
                self.cut_run(false);
                if flags & DECLARED_DATA == 0 {
                    self.undecoded += step.size;
                }
                is_lost = !self.text.is_declared();
                last = Control::End(None);
                offset += if spans_start { 2 } else { step.size as usize };
                continue;
            }
            match step.control {
                Control::Padding => {}
                Control::Table(width) => {
                    self.marks.mark_branch_table(address, width);
                    last = Control::End(None);
                }
                Control::IfThen(count) => (conditional, last) = (count, Control::Next),
                control => last = control,
            }
            offset += step.size as usize;
        }
        self.cut_run(true);
    }

    /// `push` with a list of 16 bits. Functions start so, and few constants look like it.
    fn has_wide_push(&self, address: u64, mode: Mode) -> bool {
        let Some(word) = self.text.word(address) else { return false };
        let word = if mode == Mode::Thumb { word.rotate_left(16) } else { word };
        word & 0xffff_a000 == 0xe92d_0000
    }

    fn enter(&mut self, flags: u8) {
        if flags & FUNCTION != 0 {
            self.cut_run(true);
        } else {
            self.end_run(true);
        }
        if flags & LABEL != 0 {
            self.run.origin = Origin::Label;
        } else if flags & POINTED_AT == 0 {
            self.run.origin = Origin::Function;
        }
    }

    /// Adds an instruction to the run, and ends that if it is the last. Returns false if it is no instruction.
    fn take(&mut self, address: u64, mode: Mode, Step { word, size, control }: Step) -> bool {
        if control == Control::Padding {
            return true;
        }
        let mark = match control {
            Control::Branch(target) => Some((at(target), LABEL | mode_flag(mode))),
            Control::End(Some((target, mode))) => Some((at(target), LABEL | mode_flag(mode))),
            Control::Call(Some((target, mode))) => Some((at(target), FUNCTION | LABEL | mode_flag(mode))),
            Control::Literal(target, size) => Some((target..target.saturating_add(size), LITERAL)),
            Control::Address(target) => Some((at(target), POINTED_AT)),
            _ => None,
        };
        if let Some((range, flags)) = mark {
            // An A64 branch that the linker has yet to fill in points at itself, so it is never out of range.
            if flags & LABEL != 0
                && (self.text.is_linked || self.text.is_64_bit)
                && !self.text.is_declared()
                && self.text.locate(range.start).is_none()
            {
                return false;
            }
            // In an object, a field that the linker will fill points at its own instruction, or nearly.
            let is_unfilled =
                !self.text.is_linked && (address..=address + 8).contains(&range.start) && flags != LITERAL;
            // Where the assembler has marked the code, only a branch to what it took for data is news.
            let is_news = !self.text.is_declared()
                || (flags & LABEL != 0 && self.marks.flags_at(range.start) & DECLARED_DATA != 0);
            if is_news && !is_unfilled && range.start != address {
                self.run.marks.push((range, flags));
            }
        }

        let is_wide_branch = mode == Mode::Thumb && matches!(control, Control::Call(_) | Control::Branch(_));
        if size == 4 && control != Control::Trap && !is_wide_branch {
            let meaning = self.dictionary.meaning(mode, word);
            if !meaning.is_known && !meaning.needs_feature {
                return false;
            }
            self.run.has_unknown_word |= !meaning.is_known;
            if meaning.needs_feature || meaning.names_x18 {
                self.run.notable.push(Notable { address, mode, word });
            }
        }

        if self.run.bytes == 0 {
            self.run.start = address;
        }
        self.run.last = Some((mode, word));
        self.run.bytes += size;
        match control {
            Control::Call(_) | Control::End(_) | Control::Table(_) => self.end_run(true),
            Control::Trap => self.cut_run(false),
            _ => {}
        }
        true
    }
}
