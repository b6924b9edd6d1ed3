//! Real compiles: one program as wasm, for devices that differ only in their heaps.

use std::fmt::Write;
use std::path::Path;

use crate::measure::{Tree, compare, row};

const DEVICES: usize = 8;
/// What handheld links with, but for the maximum.
const LINK_FLAGS: &str = "-O2 -sENVIRONMENT=web,webview,worker,node,shell -sIGNORE_MISSING_MAIN=0 -sEXIT_RUNTIME=1 \
    -sINITIAL_MEMORY=16MB -sTOTAL_STACK=1MB -sALLOW_MEMORY_GROWTH=1 -Wl,--stack-first -sSTACK_OVERFLOW_CHECK=0";

fn mebibytes(device: usize) -> usize {
    32 + 16 * device
}

fn manifest(devices: usize) -> String {
    let device = |index| format!("device \"d{index}\" {{ heap max=\"{}MiB\"; }}\n", mebibytes(index));
    (0..devices).map(device).collect::<String>()
        + r#"target "app" toolchain="emscripten" { sources "src/*.c"; flags "-O2"; }"#
}

/// A small project that is already built.
pub fn many_devices(root: &Path, devices: usize) -> Tree {
    let tree = Tree::for_handheld(root);
    tree.write("mobile.kdl", manifest(devices));
    tree.write("src/hello.c", include_str!("../../programs/hello.c"));
    tree.time("build --no-validate");
    tree
}

fn ninja_file(sources: &[String], compiler: &str, objects_are_shared: bool) -> String {
    let mut text = format!(
        "rule cc\n  command = {compiler} -O2 -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n\
         rule link\n  command = emcc $in {LINK_FLAGS} -sMAXIMUM_MEMORY=$max -o $out\n"
    );
    for device in 0..DEVICES {
        let folder = if objects_are_shared { "out/objects".into() } else { format!("out/d{device}") };
        if device == 0 || !objects_are_shared {
            for source in sources {
                writeln!(text, "build {folder}/{source}.o: cc src/{source}").unwrap();
            }
        }
        let objects: Vec<_> = sources.iter().map(|source| format!("{folder}/{source}.o")).collect();
        writeln!(text, "build out/d{device}/app.js: link {}\n  max = {}MB", objects.join(" "), mebibytes(device))
            .unwrap();
    }
    text
}

pub fn lua(root: &Path) {
    let ours = Tree::for_handheld(&root.join("handheld"));
    let [separate, shared, ccache] = ["separate", "shared", "ccache"].map(|name| Tree::for_ninja(&root.join(name)));
    let files = crate::lua_files();
    for tree in [&ours, &separate, &shared, &ccache] {
        files.iter().for_each(|(name, bytes)| tree.write(&format!("src/{name}"), bytes));
    }
    let mut sources: Vec<_> = files.into_iter().map(|(name, _)| name).filter(|name| name.ends_with(".c")).collect();
    sources.sort();
    ours.write("mobile.kdl", manifest(DEVICES));
    separate.write("build.ninja", ninja_file(&sources, "emcc", false));
    shared.write("build.ninja", ninja_file(&sources, "emcc", true));
    ccache.write("build.ninja", ninja_file(&sources, "ccache emcc", false));

    let peers = [&separate, &shared, &ccache].map(|tree| move || tree.time_clean(""));
    let [ours, separate, shared, ccache] =
        compare(3, [&|| ours.time_clean("build --no-validate"), &peers[0], &peers[1], &peers[2]]);
    let case = format!("Lua as wasm for {DEVICES} heaps, clean");
    row(&case, ours, "Ninja, a folder for each device", separate);
    row(&case, ours, "Ninja, objects shared by hand", shared);
    row(&case, ours, "Ninja with ccache, a folder for each device", ccache);
}
