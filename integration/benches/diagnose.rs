//! What reading a log of 1 GB costs. Prints the table in docs/existing-builds.md.
//!
//!     cargo bench --bench diagnose

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;

use std::cell::Cell;
use std::io::{BufWriter, Write};
use std::time::Duration;

use measure::{compare, row, time_and_memory};

fn main() {
    let mut log = BufWriter::new(tempfile::NamedTempFile::new().unwrap());
    for line in 0..10_000_000 {
        writeln!(
            log,
            "01-02 12:00:01.{line:07}  4711  4712 I game    : loaded texture {line:07} of level 3 in 16 ms, memory fine"
        )
        .unwrap();
    }
    writeln!(log, "Ran out of trampolines of type 2 in 'mscorlib.dll' (128)").unwrap();
    let log = log.into_inner().unwrap();
    let (path, peaks) = (log.path().to_str().unwrap(), [Cell::new(0.0), Cell::new(0.0)]);
    let run = |who: usize, words: &[&str], exit_code| -> Duration {
        let (time, mebibytes) = time_and_memory(words, exit_code);
        peaks[who].set(mebibytes);
        time
    };
    let ours = || run(0, &[env!("CARGO_BIN_EXE_handheld"), "diagnose", path], 1);
    let grep = || run(1, &["grep", "-nE", "Ran out of trampolines|Cannot enlarge memory|Attempting to JIT", path], 0);
    let [ours, theirs] = compare(3, [&ours, &grep]);
    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    row("Time", ours, "`grep -E` for three of the texts", theirs);
    let [ours, theirs] = peaks.map(Cell::into_inner);
    println!("| Peak memory | {ours:.0} MiB | {theirs:.0} MiB | {:.1} |", ours / theirs);
}
