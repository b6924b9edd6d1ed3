//! What watching a run and fitting it cost, on Lua. Prints the table in docs/memory.md.
//!
//!     cargo bench --bench memory

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;
#[path = "../tests/registry.rs"]
mod registry;

use std::cell::Cell;
use std::process::{Command, Stdio};
use std::time::Instant;

use measure::{LUA_SCRIPT, Tree, compare, row};

struct Case {
    title: &'static str,
    toolchain: &'static str,
    device: &'static str,
    /// The command line that runs the output with no watcher.
    plain: &'static str,
}

const CASES: [Case; 4] = [
    Case { title: "wasm on node", toolchain: "emscripten", device: "{}", plain: "node --no-experimental-fetch lua.js" },
    Case { title: "wasm on jsc", toolchain: "emscripten", device: r#"{ emulator "jsc"; }"#, plain: "jsc lua.js --" },
    Case {
        title: "armv7 as nexus-5",
        toolchain: "native",
        device: r#"extends="nexus-5""#,
        plain: "qemu-arm -cpu cortex-a15 -L /usr/arm-linux-gnueabi lua",
    },
    Case {
        title: "arm64 as pixel-8",
        toolchain: "native",
        device: r#"extends="pixel-8""#,
        plain: "qemu-aarch64 -cpu max,pauth-impdef=on,sve-default-vector-length=16 -L /usr/aarch64-linux-gnu lua",
    },
];

fn main() {
    let space = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (tree, sources, round) =
        (Tree::for_handheld(space.path()), registry::sources("lua-src", "lua-5.4"), Cell::new(0));
    tree.write("host.c", include_str!("../programs/lua_host.c"));
    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    for Case { title, toolchain, device, plain } in CASES {
        // The objects stay cached, and the link and the run do not.
        let afresh = |args: &str| {
            round.set(round.get() + 1);
            let round = round.get();
            let manifest = format!(
                r#"device "d" {device}
                target "lua" toolchain="{toolchain}" {{
                    sources "host.c" "{sources}/*.c"; includes "{sources}"; flags "-O2"; link-flags "-DROUND={round}"
                    run "r" {{ args "{LUA_SCRIPT}"; env ROUND="{round}"; }}
                }}"#
            );
            tree.write("mobile.kdl", manifest);
            tree.time(args)
        };
        let unwatched = || {
            let mut words = plain.split(' ');
            let mut command = Command::new(words.next().unwrap());
            command.args(words).arg(LUA_SCRIPT).current_dir(tree.root.join("out/d/lua")).stdout(Stdio::null());
            let started = Instant::now();
            assert!(command.status().unwrap().success());
            started.elapsed()
        };
        let watched = || {
            afresh("build --trace trace.json");
            tree.traced("run ")
        };
        let [watched, plain, link, fit] =
            compare(5, [&watched, &unwatched, &|| tree.traced("link "), &|| afresh("fit")]);
        row(&format!("Watched run, {title}"), watched, "the plain run", plain);
        row(&format!("`fit`, {title}"), fit, "one link and the plain run", link + plain);
    }
}
