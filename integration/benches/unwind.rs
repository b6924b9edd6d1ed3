//! What checking unwind tables costs, on glibc. Prints the table in docs/unwind.md.
//!
//!     cargo bench --bench unwind

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use measure::{compare, row};

fn time(program: &str, args: &[&str], exit_code: i32) -> Duration {
    let started = Instant::now();
    let status = Command::new(program).args(args).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    assert_eq!(status.code(), Some(exit_code), "{program}");
    started.elapsed()
}

fn main() {
    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    // armhf's has functions without tables.
    for (arch, triple, exit_code) in [("armhf", "arm-linux-gnueabihf", 1), ("arm64", "aarch64-linux-gnu", 0)] {
        let archive = format!("/usr/{triple}/lib/libc.a");
        let check = || time(env!("CARGO_BIN_EXE_handheld"), &["unwind", "check", &archive], exit_code);
        let disassemble = || time(&format!("{triple}-objdump"), &["-d", &archive], 0);
        let [ours, theirs] = compare(15, [&check, &disassemble]);
        row(&format!("`unwind check`, {arch} `libc.a`"), ours, "`objdump -d`", theirs);
    }
}
