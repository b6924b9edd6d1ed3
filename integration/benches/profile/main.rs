//! What profiling costs. Prints the table in docs/profiling.md.
//!
//!     cargo bench --bench profile

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../measure.rs"]
mod measure;
#[path = "../../tests/registry.rs"]
mod registry;

use std::fs;
use std::time::Duration;

use measure::{Tree, compare, row, time_and_memory};

const SCRIPT: &str = "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end fib(31) \
    local t = {} for i = 1, 100000 do t[i] = tostring(i * 7919 % 100003) end table.sort(t)";
const ROUNDS: &str = "30000000";
/// Each with its qemu, its CPU and its C library.
const ARCHS: [(&str, &str, &str, &str); 2] = [
    ("armv7", "qemu-arm", "cortex-a9", "arm-linux-gnueabihf"),
    ("arm64", "qemu-aarch64", "cortex-a53", "aarch64-linux-gnu"),
];

fn main() {
    let space = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (tree, lua) = (Tree::for_handheld(space.path()), registry::sources("lua-src", "lua-5.4"));
    tree.write("host.c", include_str!("../../programs/lua_host.c"));
    tree.write("calls.c", include_str!("calls.c"));
    tree.write("count.c", include_str!("count.c"));
    let devices =
        ARCHS.map(|(arch, ..)| format!("device \"{arch}\" {{ arch \"{arch}\"; unwind \"auto\"; }}\n")).concat();
    let targets = format!(
        r#"target "calls" toolchain="native" {{ sources "calls.c"; flags "-O2"; run "r" {{ args "{ROUNDS}"; }}; }}
        target "long" toolchain="native" {{ sources "calls.c"; flags "-O2"; run "r" {{ args "2000000000"; }}; }}
        target "lua" toolchain="native" {{
            sources "host.c" "{lua}/*.c"; includes "{lua}"; flags "-O2"; run "r" {{ args "{SCRIPT}"; }}
        }}"#
    );
    tree.write("mobile.kdl", devices + &targets);
    tree.time("build --no-validate");
    tree.shell("cc -O2 -shared -fPIC count.c -o count.so");

    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    for (arch, qemu, cpu, triple) in ARCHS {
        for (target, title, argument) in [("calls", "small calls", ROUNDS), ("lua", "Lua", SCRIPT)] {
            let plain = format!("{qemu} -cpu {cpu} -L /usr/{triple} out/{arch}/{target}/{target} '{argument}'");
            let profile = format!("profile {target} -d {arch}");
            let [ours, theirs] =
                [&format!("\"$HANDHELD\" {profile}"), &plain].map(|line| instructions(&tree, qemu, line));
            println!(
                "| Sampled, {title}, {arch} | {ours:.0} M instructions | the plain run: {theirs:.0} M | {:.4} |",
                ours / theirs
            );

            let trace = format!("{profile} --mode trace --max-size 2GiB");
            tree.time(&trace);
            let [ours, theirs] = compare(5, [&|| tree.time(&trace), &|| tree.shell(&plain)]);
            row(&format!("Traced, {title}, {arch}"), ours, "the plain run", theirs);
        }
    }
    read_large(&tree);
}

/// In millions, of the last program that a command line runs under `qemu`.
fn instructions(tree: &Tree, qemu: &str, line: &str) -> f64 {
    let root = tree.root.display();
    tree.write(
        &format!("counting/{qemu}"),
        format!("#!/bin/sh\nexec /usr/bin/{qemu} -plugin '{root}/count.so,to={root}/count' \"$@\"\n"),
    );
    tree.shell(&format!("chmod +x counting/*; PATH=\"$PWD/counting:$PATH\" {line}"));
    fs::read_to_string(tree.root.join("count")).unwrap().parse::<f64>().unwrap() / 1e6
}

fn read_large(tree: &Tree) {
    tree.time("profile long -d arm64 --mode trace --max-size 2GiB --duration 20m -o whole");
    tree.shell("test $(stat -c %s whole) -gt 2147000000 && head -c 256M whole > eighth");
    let read = |name: &str| -> (Duration, f64) {
        let path = tree.root.join(name);
        time_and_memory(&[env!("CARGO_BIN_EXE_handheld"), "profile", "report", path.to_str().unwrap()], 0)
    };
    let [ours, theirs] = compare(3, [&|| read("whole").0, &|| read("eighth").0]);
    row("`profile report`, 2 GiB", ours, "its first eighth", theirs);
    let [ours, theirs] = ["whole", "eighth"].map(|name| read(name).1);
    println!("| Its peak memory | {ours:.0} MiB | its first eighth: {theirs:.0} MiB | {:.2} |", ours / theirs);
}
