//! `diagnose`: finds the failures that findings stand for in a log from somewhere else.

mod known;
mod lines;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};

use self::known::Known;
use super::files::refusal;
use crate::model::{Advice, Device, Finding, Findings, Key, Place, Setting, Settings, Sighting, regex};

const MOST_FINDINGS: usize = 100;
/// Of a line, around the words that were recognised.
const CONTEXT: usize = 60;
/// How much of a file tells whether it is text.
const START: usize = 8 << 10;

struct LogReader<'a> {
    name: &'a str,
    known: &'a mut Known,
    device: Option<&'a Device>,
    settings: &'a Settings,
    found: Vec<Found>,
    unfinished: Option<Unfinished>,
}

/// A report whose next lines may tell which failure it is, as dyld's do.
struct Unfinished {
    /// Its lines so far, as one.
    text: String,
    line: usize,
    continued_by: String,
}

/// A failure, at the first line that shows it.
struct Found {
    finding: Finding,
    /// How many lines show it, and the last of them.
    times: u64,
    last_line: usize,
}

impl Found {
    fn is_same(&self, other: &Finding) -> bool {
        self.finding.code == other.code && self.finding.setting == other.setting && self.finding.symbol == other.symbol
    }

    fn into_finding(mut self) -> Finding {
        if self.times > 1 {
            self.finding.message += &format!(" ({} times, up to line {})", self.times, self.last_line);
        }
        self.finding
    }
}

/// Returns the number of lines too. `settings` are the device's, or else the defaults.
pub fn diagnose(path: &Path, device: Option<&Device>, settings: &Settings) -> Result<(Vec<Finding>, usize), Findings> {
    let name = path.display().to_string();
    let mut known = Known::new();
    let reader = LogReader::new(&name, &mut known, device, settings);
    let read = if name == "-" { reader.read(&mut io::stdin()) } else { reader.read_file(path) };
    let (findings, lines) = read.map_err(|error| refusal(&name, &error))?;
    Ok((findings, lines))
}

impl<'a> LogReader<'a> {
    fn new(name: &'a str, known: &'a mut Known, device: Option<&'a Device>, settings: &'a Settings) -> Self {
        Self { name, known, device, settings, found: Vec::new(), unfinished: None }
    }

    fn read_file(self, path: &Path) -> Result<(Vec<Finding>, usize)> {
        self.read(&mut File::open(path)?)
    }

    fn read(mut self, log: &mut dyn Read) -> Result<(Vec<Finding>, usize)> {
        let mut start = Vec::new();
        let count = lines::for_each(log, |piece, line| {
            if start.len() < START {
                start.extend(piece.iter().chain(b"\n"));
            }
            if !self.continue_report(piece) && self.known.may_be_in(piece) {
                self.start_report(&String::from_utf8_lossy(piece), line);
            }
        })?;
        self.finish_report();

        ensure!(!is_binary(&start) || !self.found.is_empty(), "it is not text; unpack it, or save it as UTF-8");
        Ok((self.found.into_iter().map(Found::into_finding).collect(), count))
    }

    fn start_report(&mut self, text: &str, line: usize) {
        match self.known.sight(text, self.settings) {
            Some((_, Some(continued_by))) => {
                self.unfinished = Some(Unfinished { text: text.into(), line, continued_by })
            }
            Some((sighting, None)) => self.note(sighting, text, line),
            None => {}
        }
    }

    /// Returns whether the piece is a part of the report before it. If not, that report is finished.
    fn continue_report(&mut self, piece: &[u8]) -> bool {
        let Some(report) = &mut self.unfinished else { return false };
        let text = String::from_utf8_lossy(piece);
        if text.trim().is_empty() {
            return true;
        }

        // A line that names a symbol or a library of its own is another report, with all its parts on one line.
        let goes_on = report.text.len() < lines::PIECE
            && regex(&report.continued_by).is_match(&text)
            && self.known.sight(&text, self.settings).is_none_or(|(sighting, _)| sighting.finding.symbol.is_none());
        if goes_on {
            report.text.push(' ');
            report.text.push_str(&text);
        } else {
            self.finish_report();
        }
        goes_on
    }

    fn finish_report(&mut self) {
        if let Some(Unfinished { text, line, .. }) = self.unfinished.take()
            && let Some((sighting, _)) = self.known.sight(&text, self.settings)
        {
            self.note(sighting, &text, line);
        }
    }

    fn note(&mut self, sighting: Sighting, text: &str, line: usize) {
        let words = sighting.words.clone();
        let has_figures = sighting.needed.is_some() || sighting.limit.is_some();
        let finding = self.advise(sighting);

        if let Some(known) = self.found.iter_mut().find(|known| known.is_same(&finding)) {
            // The pieces of a long line overlap, so one line can show a failure twice.
            if known.last_line != line {
                known.times += 1;
                known.last_line = line;
            }
            if has_figures && proposed(&finding) > proposed(&known.finding) {
                known.finding.fix = finding.fix;
                known.finding.advice = finding.advice;
            }
        } else if self.found.len() < MOST_FINDINGS {
            let place = self.place(text, line, words);
            self.found.push(Found { finding: finding.at(&place), times: 1, last_line: line });
        }
    }

    /// Quotes only the recognised words and what is around them, because a line can be very long.
    fn place(&self, text: &str, line: usize, words: Range<usize>) -> Place {
        let plain = |range: Range<usize>| text[range].replace(char::is_control, " ");
        let before = plain(text.floor_char_boundary(words.start.saturating_sub(CONTEXT))..words.start);
        let shown = plain(words.start..words.end.min(text.floor_char_boundary(words.start + 4 * CONTEXT)));
        let after = plain(words.end..text.floor_char_boundary(words.end + CONTEXT));

        let span = before.len()..before.len() + shown.len();
        let text = format!("{before}{shown}{}", after.trim_end());
        Place { file: self.name.into(), line, text: text.into(), span }
    }

    fn advise(&self, Sighting { mut finding, raise, needed, limit, .. }: Sighting) -> Finding {
        let mut proposed = None;
        if let Some(key) = raise {
            // What the program ran with counts, whatever the manifest says now.
            let mut current = limit;
            if current.is_none() && self.device.is_some() {
                current = Some(self.settings.number(key));
            }
            if let Some(current) = current {
                finding.message += &format!("; `{key}` was {}", key.with_number(current));
            }

            let guess = if needed.is_some() { 0 } else { self.settings.number(key) };
            match self.settings.raised(key, current.unwrap_or(guess), needed) {
                Ok(value) => {
                    finding.fix = Some(self.how_to_raise(key, value));
                    proposed = Some(value);
                }
                Err(why) => finding.fix = Some(why),
            }
            finding.setting = Some(key.into());
        }

        let key = finding.setting.and_then(Setting::key);
        let declared = self.device.map(|device| &device.place).filter(|place| !place.is_built_in());
        let place = key.and_then(|key| self.settings.place(key).or(declared)).cloned();
        Finding { advice: Some(Box::new(Advice { proposed, place })), ..finding }
    }

    fn how_to_raise(&self, key: Key, value: u64) -> String {
        let now = self.settings.number(key);
        if self.device.is_some() && value <= now {
            format!("the device has `{}` now; build it with that", key.written(&key.with_number(now)))
        } else {
            format!("try `{}` (`handheld fit` measures it)", key.written(&key.with_number(value)))
        }
    }
}

/// Compressed data has line ends by chance, even in its header. A log may have a stray NUL, or a stray byte of Latin-1.
fn is_binary(start: &[u8]) -> bool {
    let mut first_line = start.iter().take_while(|&&byte| byte != b'\n');
    first_line.any(|&byte| byte == 0) || (start.contains(&0) && str::from_utf8(start).is_err())
}

/// A finding for which no value would do counts as needing more than any other.
fn proposed(finding: &Finding) -> u64 {
    finding.advice.as_ref().and_then(|advice| advice.proposed).unwrap_or(u64::MAX)
}
