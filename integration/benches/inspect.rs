//! What inspecting a file for every built-in device costs. Prints the table in docs/reference/inspect.md.
//!
//!     cargo bench --bench inspect

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;

use measure::{Tree, compare, row};

const JSC: &str = "jsc-android@294992.0.0";
/// Its module has over 30 MB.
const DUCKDB: &str = "@duckdb/duckdb-wasm@1.29.0";

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let tree = Tree::for_handheld(folder.path());
    for package in [JSC, DUCKDB] {
        let packed = std::process::Command::new("npm")
            .args(["pack", "--ignore-scripts", "--silent", package])
            .current_dir(&tree.root)
            .output();
        tree.shell(&format!("tar -xzf {}", String::from_utf8(packed.unwrap().stdout).unwrap()));
    }
    tree.shell("unzip -q package/dist/org/webkit/*/*/*.aar 'jni/arm*'");

    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    for (case, file, peer) in [
        ("`libjsc.so` for arm64", "jni/arm64-v8a/libjsc.so", "llvm-objdump -d"),
        ("`libjsc.so` for armv7", "jni/armeabi-v7a/libjsc.so", "llvm-objdump -d --triple=thumbv7"),
        ("DuckDB's module", "package/dist/duckdb-eh.wasm", "wasm-validate --enable-all"),
    ] {
        // Some device refuses each of them.
        let inspect = || tree.shell(&format!("\"$HANDHELD\" inspect {file} -d '*'; test $? = 1"));
        let [ours, theirs] = compare(5, [&inspect, &|| tree.shell(&format!("{peer} {file}"))]);
        let size = std::fs::metadata(tree.root.join(file)).unwrap().len() / 1_000_000;
        row(&format!("{case}, {size} MB"), ours, &format!("`{peer}`"), theirs);
    }
}
