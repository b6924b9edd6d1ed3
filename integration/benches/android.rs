//! What the layer for Android costs, on Lua. Prints the table in docs/android.md.
//!
//!     cargo bench --bench android

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;
#[path = "../tests/registry.rs"]
mod registry;

use std::cell::Cell;

use measure::{LUA_SCRIPT, Tree, compare};

/// Each phone, its NDK's triple, and the command line that runs a Linux program for it with no watcher.
const CASES: [(&str, &str, &str); 2] = [
    ("nexus-5", "armv7a-linux-androideabi21", "qemu-arm -cpu cortex-a15 -L /usr/arm-linux-gnueabi"),
    ("nexus-5x", "aarch64-linux-android21", "qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu"),
];

fn main() {
    let space = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (tree, sources, round) =
        (Tree::for_handheld(space.path()), registry::sources("lua-src", "lua-5.4"), Cell::new(0));
    tree.write("host.c", include_str!("../programs/lua_host.c"));
    tree.write("script.lua", LUA_SCRIPT);
    tree.shell(concat!("'", env!("CARGO_MANIFEST_DIR"), "/integration/android/ndk.sh' ndk"));

    println!(
        "| Device | On the layer | The Linux build, watched | Ratio | The Linux build, with no watcher | Ratio |\n|---|---|---|---|---|---|"
    );
    for (phone, triple, qemu) in CASES {
        let run_on = |device: &str| {
            round.set(round.get() + 1);
            let manifest = format!(
                r#"device "linux" extends="{phone}"
                device "android" extends="{phone}" {{ triple "{triple}"; }}
                target "lua" toolchain="native" {{
                    sources "host.c" "{sources}/*.c"; includes "{sources}"; flags "-O2"
                    run "r" {{ args "{LUA_SCRIPT}"; env ROUND="{}"; }}
                }}
                {}"#,
                round.get(),
                if device == "linux" { r#"toolchain "native" { cc "clang"; }"# } else { "" }
            );
            tree.write("mobile.kdl", manifest);
            tree.shell(&format!(r#"ANDROID_NDK_HOME=$PWD/ndk "$HANDHELD" build -d {device} --trace trace.json"#));
            tree.traced("run ")
        };
        let plain = || tree.shell(&format!(r#"{qemu} out/linux/lua/lua "$(cat script.lua)""#));
        let [layered, watched, plain] = compare(7, [&|| run_on("android"), &|| run_on("linux"), &plain]);
        let ratios = [watched, plain].map(|peer| format!("{peer:.1?} | {:.2}", layered.div_duration_f64(peer)));
        println!("| `{phone}` | {layered:.1?} | {} |", ratios.join(" | "));
    }
}
