//! A large record that grows by batches, so that a small change is a small write.
//!
//! Like any record it only saves work. A batch that is cut short or damaged is dropped, with all that follow it.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::codec;

const HEADER: &[u8] = b"handheld log 1\n";
/// Each batch starts with its length and its checksum.
const FRAME: usize = 12;
/// Below this, outdated batches are not worth a rewrite.
const SLACK: usize = 64 << 10;

pub struct Log {
    path: PathBuf,
    bytes: Vec<u8>,
    batches: Vec<Range<usize>>,
}

fn framed(start: &[u8], value: &impl Serialize) -> Vec<u8> {
    let mut bytes = codec::append([start, &[0; FRAME]].concat(), value);
    let (frame, body) = bytes[start.len()..].split_at_mut(FRAME);
    frame[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
    frame[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    bytes
}

fn batch_at(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let (length, rest) = bytes.get(start..)?.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let body = rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    let is_whole = !body.is_empty() && crc32fast::hash(body) == u32::from_le_bytes(*checksum);
    if is_whole { Some(start + FRAME..start + FRAME + body.len()) } else { None }
}

impl Log {
    /// One that is not read, for `rewrite`.
    pub fn empty(path: PathBuf) -> Self {
        Self { path, bytes: Vec::new(), batches: Vec::new() }
    }

    pub fn read(path: PathBuf) -> Self {
        let bytes = fs::read(&path).ok().filter(|bytes| bytes.starts_with(HEADER)).unwrap_or_default();
        let batches =
            std::iter::successors(batch_at(&bytes, HEADER.len()), |last| batch_at(&bytes, last.end)).collect();
        Self { path, bytes, batches }
    }

    /// From the oldest.
    pub fn batches<'a, T: Deserialize<'a>>(&'a self) -> impl Iterator<Item = T> {
        self.batches.iter().map_while(|range| postcard::from_bytes(&self.bytes[range.clone()]).ok())
    }

    /// Where a part of a batch lies, for `part` to give it again.
    pub fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        start..start + part.len()
    }

    pub fn part(&self, range: &Range<usize>) -> &[u8] {
        &self.bytes[range.clone()]
    }

    /// False if the record has to be rewritten instead: it is no longer as it was read, or has grown too much.
    pub fn append(&self, batch: &impl Serialize) -> bool {
        let (Some(first), Some(last)) = (self.batches.first(), self.batches.last()) else { return false };
        let bytes = framed(&[], batch);
        if last.end - first.end + bytes.len() > first.len() / 2 + SLACK {
            return false;
        }
        let Ok(mut file) = fs::File::options().append(true).open(&self.path) else { return false };
        file.metadata().is_ok_and(|found| found.len() == last.end as u64) && file.write_all(&bytes).is_ok()
    }

    pub fn rewrite(&self, all: &impl Serialize) -> io::Result<()> {
        codec::replace(&self.path, 0o666)?.write_all(&framed(HEADER, all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_drops_a_batch_and_those_after_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let read = || Log::read(path.clone());
        assert!(!read().append(&"none"));
        read().rewrite(&"a").unwrap();
        assert!(read().append(&"b") && read().append(&"c") && !read().append(&"d".repeat(2 * SLACK)));
        assert_eq!(read().batches::<&str>().collect::<String>(), "abc");

        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            fs::write(&path, flipped).unwrap();
            let left: String = read().batches::<&str>().collect();
            assert!("ab".starts_with(&left) && !read().append(&"e"), "{at}");
        }
    }
}
