//! handheld against Ninja, on the same graphs in the same run. Prints the table of docs/reference/performance.md.
//!
//!     cargo bench --bench ninja [-- small large target devices lua observing]

mod copies;
#[path = "../measure.rs"]
mod measure;
mod native;
#[path = "../../tests/registry.rs"]
mod registry;
mod wasm;

use std::fs;

use copies::Copies;
use measure::{compare, row};

/// Lua's sources and a host for it, by their names.
fn lua_files() -> Vec<(String, Vec<u8>)> {
    let files = fs::read_dir(registry::sources("lua-src", "lua-5.4")).unwrap().map(Result::unwrap);
    let files = files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()));
    files.chain([("host.c".into(), include_bytes!("../../programs/lua_host.c").to_vec())]).collect()
}

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wants = |part: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == part);
    // On the disk that builds use, as the temporary folder may be in memory.
    let space = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");

    let mut no_ops = Vec::new();
    if wants("small") {
        let graph = Copies::new(&space.path().join("small"), 10_000);
        graph.clean(3);
        no_ops.push(graph.no_op(41));
        graph.one_edit(21);
    }
    if wants("large") {
        let graph = Copies::new(&space.path().join("large"), 100_000);
        graph.clean(1);
        no_ops.push(graph.no_op(11));
        graph.one_edit(5);
    }
    if let [small, large] = no_ops[..] {
        row("No-op, ten times the actions", large, "10,000 actions", small);
    }
    if wants("target") {
        native::large_target(&space.path().join("target"));
    }
    if wants("devices") {
        let [few, many] =
            [8, 80].map(|count| wasm::many_devices(&space.path().join(format!("{count} devices")), count));
        let [many, few] = compare(41, [&|| many.time("build --no-validate"), &|| few.time("build --no-validate")]);
        row("No-op, 80 devices", many, "8 devices", few);
    }
    if wants("lua") {
        wasm::lua(&space.path().join("lua"));
    }
    if wants("observing") {
        native::observing(&space.path().join("observing"));
    }
}
