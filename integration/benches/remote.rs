//! What a server saves, and what a large file costs. Prints the table in docs/reference/remote.md.
//!
//!     cargo bench --bench remote

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;
#[path = "../tests/registry.rs"]
mod registry;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/server.rs"]
mod server;

use std::path::Path;

use measure::{Tree, compare, row};
use server::Server;

fn main() {
    let (space, server) = (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), Server::start(&[]));
    let tree = |name| Tree::for_handheld(&space.path().join(name));
    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    example(&tree("example"), &server);
    lua(&tree("lua"), &server);
    large_file(&tree("large"), &server);
}

fn example(tree: &Tree, server: &Server) {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    tree.write("mobile.kdl", include_str!("../../mobile.kdl"));
    tree.shell(&format!("mkdir integration && cp -r '{}/integration/example' integration", checkout.display()));
    tree.shell("\"$HANDHELD\" doctor --install-missing");
    let (clean, cached) = (tree.time_clean("build"), format!("build --remote-cache {}", server.url()));
    tree.time(&cached);
    let [warm] = compare(3, [&|| tree.time_clean(&format!("{cached} --report r.json"))]);
    assert_eq!(actions(tree)["ran"], 0);
    row("The root `mobile.kdl`, from a warm server", warm, "a clean build", clean);
}

fn actions(tree: &Tree) -> serde_json::Value {
    serde_json::from_slice::<serde_json::Value>(&std::fs::read(tree.root.join("r.json")).unwrap()).unwrap()["actions"]
        .take()
}

fn lua(tree: &Tree, server: &Server) {
    tree.write("host.c", include_str!("../programs/lua_host.c"));
    tree.shell(&format!("cp -r '{}' lua", registry::sources("lua-src", "lua-5.4")));
    let body = r#"sources "host.c" "lua/*.c"; includes "lua"; flags "-O2"; run "r" { args "print(1)"; }"#;
    for (title, toolchain) in [("arm64", "native"), ("wasm", "emscripten")] {
        tree.write(
            "mobile.kdl",
            format!(r#"device "d" {{ arch "arm64"; }}; target "lua" toolchain="{toolchain}" {{ {body} }}"#),
        );
        let here = tree.time_clean("build");
        tree.shell("rm -rf local && cp -r out/d local");
        let there = tree.time_clean(&format!("build --remote-executor {} --report r.json", server.url()));
        tree.shell("diff -r local out/d");
        let counts = actions(tree);
        assert!(counts["ran-remotely"].as_u64() > Some(33), "the compiles must run there: {counts}");
        let case = format!(
            "Lua for {title}: {} of {} actions on workers, the same bytes",
            counts["ran-remotely"], counts["total"]
        );
        row(&case, there, "a local build", here);
    }
}

fn large_file(tree: &Tree, server: &Server) {
    let peaks = |size: &str| {
        tree.write(
            "mobile.kdl",
            format!(r#"step "s" {{ command "sh" "-c" "head -c {size} /dev/urandom > $0" "{{output}}"; output "f"; }}"#),
        );
        [1, 0].map(|ran| {
            tree.reset();
            let peak = tree.peak_mebibytes(&format!("build --remote-cache {} --report r.json", server.url()));
            assert_eq!(actions(tree)["ran"], ran);
            peak
        })
    };
    let (large, small) = (peaks("1G"), peaks("16M"));
    for ((way, large), small) in ["sending", "fetching"].into_iter().zip(large).zip(small) {
        println!("| Peak memory, {way} 1 GiB | {large:.0} MiB | 16 MiB: {small:.0} MiB | {:.2} |", large / small);
    }
}
