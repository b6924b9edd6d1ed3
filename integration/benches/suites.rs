//! Test suites against CMake and CTest under the same qemu, and what counting costs. Prints the table in docs/tests.md.
//!
//!     cargo bench --bench suites

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;
#[path = "../tests/registry.rs"]
mod registry;

use std::cell::Cell;
use std::fs;
use std::path::Path;

use measure::{LUA_SCRIPT, Tree, compare, row};

const MANIFEST: &str = r#"plugin "cmake"
    device "d" { arch "arm64"; }
    target "t" toolchain="cmake" platform="native" { tests "ctest"; }"#;
const CONFIGURE: &str = "cmake -B ../build -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
    '-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-cpu;cortex-a53;-L;/usr/aarch64-linux-gnu'";
const BUILD_AND_TEST: &str = "cmake --build ../build -j2 && ctest --test-dir ../build -j2";

/// Two copies of a project that `fill` writes, each built once.
fn built_twice(root: &Path, fill: impl Fn(&Tree)) -> [Tree; 2] {
    let [ours, peers] = ["ours", "peers"].map(|name| Tree::for_handheld(&root.join(name)));
    for tree in [&ours, &peers] {
        tree.write("mobile.kdl", MANIFEST);
        fill(tree);
    }
    ours.time("build");
    peers.shell(&format!("{CONFIGURE} && {BUILD_AND_TEST}"));
    [ours, peers]
}

/// Adds a variable to a source, so that all that is made of it differs.
fn edit(tree: &Tree, name: &str) {
    let text = fs::read_to_string(tree.root.join(name)).unwrap();
    tree.write(name, format!("{text}\nextern int edit{0};\nint edit{0} = 1;\n", text.len()));
}

fn cjson(root: &Path) {
    let fetch = concat!("'", env!("CARGO_MANIFEST_DIR"), "/integration/debian-source.sh' cjson .");
    // CTest uses its emulator only for a test that names a target, and cJSON's name their files.
    let name_targets =
        r#"sed -i 's,COMMAND "\(\./\|${CMAKE_CURRENT_BINARY_DIR}/\),COMMAND ",' CMakeLists.txt tests/CMakeLists.txt"#;
    let [ours, peers] = built_twice(root, |tree| _ = tree.shell(&format!("{fetch} && {name_targets}")));
    for (name, rounds, case) in [
        ("cJSON.c", 3, "cJSON, after an edit that reaches all 19 tests"),
        ("tests/parse_hex4.c", 9, "cJSON, after an edit to one test"),
    ] {
        let build = || {
            edit(&ours, name);
            ours.time("build")
        };
        let peer = || {
            edit(&peers, name);
            peers.shell(BUILD_AND_TEST)
        };
        let [build, peer] = compare(rounds, [&build, &peer]);
        row(case, build, "`cmake --build` and `ctest`", peer);
    }
}

fn small_tests(root: &Path) {
    let [ours, peers] = built_twice(root, |tree| {
        tree.write("t.c", "#include <stdio.h>\nint main(int n, char **words) { return puts(words[n - 1]) < 0; }\n");
        tree.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(t C)\nenable_testing()\nadd_executable(t t.c)\n\
             foreach(n RANGE 1 200)\nadd_test(NAME t${n} COMMAND t ${n})\nendforeach()\n",
        );
    });
    let [ours, peer] =
        compare(5, [&|| ours.time("build --repeat 1"), &|| peers.shell("ctest --test-dir ../build -j2")]);
    row("200 small tests", ours, "`ctest -j2`", peer);
}

fn counting(root: &Path) {
    let (tree, sources, round) = (Tree::for_handheld(root), registry::sources("lua-src", "lua-5.4"), Cell::new(0));
    tree.write("host.c", include_str!("../programs/lua_host.c"));
    for (toolchain, engine) in [("native", "qemu"), ("emscripten", "node")] {
        let run = |budget: &str| {
            round.set(round.get() + 1);
            let manifest = format!(
                r#"device "d" {{ arch "arm64"; }}
                target "lua" toolchain="{toolchain}" {{
                    sources "host.c" "{sources}/*.c"; includes "{sources}"; flags "-O1"
                    run "r" {{ args "{LUA_SCRIPT}"; env ROUND="{}"; }}
                    {budget}
                }}"#,
                round.get()
            );
            tree.write("mobile.kdl", manifest);
            tree.time("build")
        };
        let [counted, plain] = compare(5, [&|| run("budget instructions=1000000000000"), &|| run("")]);
        row(&format!("A run of Lua on {engine}, counted"), counted, "the same, not counted", plain);
    }
}

fn main() {
    let space = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    cjson(&space.path().join("cjson"));
    small_tests(&space.path().join("small"));
    counting(&space.path().join("counting"));
}
