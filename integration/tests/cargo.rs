use crate::project::{Project, assert_has};

const MAIN: &str = "fn main() { std::hint::black_box(vec![1u8; size::MIB << 20]); }";

fn package(name: &str, more: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{more}\n")
}

/// A workspace in rust/, of the program `app` and the library `size`.
fn workspace(manifest: &str) -> Project {
    let project = Project::new(manifest).with_rust();
    project.write("rust/Cargo.toml", "[workspace]\nmembers = [\"app\", \"size\"]\nresolver = \"2\"\n[profile.web]\ninherits = \"release\"\nopt-level = \"z\"\n");
    project.write(
        "rust/app/Cargo.toml",
        package("app", "[dependencies]\nsize = { path = \"../size\" }\n[features]\nlarge = [\"size/large\"]"),
    );
    project
        .write("rust/app/src/main.rs", MAIN)
        .write("rust/size/Cargo.toml", package("size", "[features]\nlarge = []"));
    project.write(
        "rust/size/src/lib.rs",
        r#"pub const MIB: usize = if cfg!(feature = "large") { 40 } else { 8 };
        #[no_mangle] pub extern "C" fn hold(mib: usize) -> usize { std::hint::black_box(vec![1u8; mib << 20]).len() >> 20 }"#,
    );
    project
}

#[test]
fn a_program_is_held_to_the_cap_and_fitted_as_wasm_and_native() {
    let project = workspace(
        r#"
        device "arm" { arch "arm64"; heap max="32MiB"; }
        device "old" { arch "armv7"; heap max="32MiB"; }
        device "pc" { arch "x86_64"; heap max="32MiB"; }
        target "web" toolchain="cargo" platform="wasm" { devices "arm"; package "app" manifest="rust/Cargo.toml" profile="web"; }
        target "wasi" toolchain="cargo" platform="wasi" { devices "arm"; package "app" manifest="rust/Cargo.toml"; }
        target "app" toolchain="cargo" platform="native" { package "app" manifest="rust/Cargo.toml"; }
        "#,
    );
    assert_eq!(
        project.json("build", 0).statuses(),
        "web/arm passed, wasi/arm passed, app/arm passed, app/old passed, app/pc passed"
    );
    project.settle("build");
    assert!(project.sh("readelf -h out/arm/app/app").contains("AArch64") && project.has("out/arm/web/web.wasm"));
    project.manifest(&project.read("mobile.kdl").replace(".toml\"", ".toml\" features=\"large\""));
    project.json("build", 1).list("cells").iter().for_each(|cell| drop(cell.error("heap-exhausted")));
    for cell in project.json("fit --write", 0).list("cells") {
        assert!((40 << 20..42 << 20).contains(&cell.number("/fit/heap.max/needed")), "{cell:?}");
    }
    project.json("build", 0);
}

#[test]
fn whatever_cargo_reads_makes_it_run_again() {
    let project = workspace(
        r#"device "d" { arch "x86_64"; heap max="32MiB"; }
        target "app" toolchain="cargo" platform="native" { package "app" manifest="rust/Cargo.toml"; }"#,
    );
    project.write("older.rs", "pub const MIB: usize = 64;").sh("touch -d 2001-01-01 older.rs");
    project.settle("build");
    project.sh("cp rust/size/src/lib.rs first.rs && mv older.rs rust/size/src/lib.rs");
    project.json("build", 1).cell("app/d").error("heap-exhausted");

    project.write("rust/size/src/lib.rs", r#"pub const MIB: usize = include!(concat!(env!("OUT_DIR"), "/n"));"#);
    project.write(
        "rust/size/build.rs",
        r#"fn main() { std::fs::copy("n.txt", std::env::var("OUT_DIR").unwrap() + "/n").unwrap(); }"#,
    );
    project.write("rust/size/n.txt", "1").settle("build");
    project.write("rust/size/n.txt", "64").json("build", 1);

    let watching = r#"fn main() {
        println!("cargo:rerun-if-changed=../.size\ncargo:rerun-if-changed=../sizes");
        let large = std::fs::exists("../.size").unwrap() || std::fs::read_dir("../sizes").unwrap().count() > 1;
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/n", if large { "64" } else { "1" }).unwrap();
    }"#;
    project.write("rust/size/build.rs", watching).write("rust/sizes/first", "");
    for late in ["rust/.size", "rust/sizes/second"] {
        project.settle("build");
        project.write(late, "").json("build", 1);
        project.sh(&format!("rm {late}"));
    }

    project.sh("rm rust/size/build.rs && cp first.rs rust/size/src/lib.rs");
    project.settle("build");
    project
        .write("rust/size/Cargo.toml", package("size", "[features]\nlarge = []\ndefault = [\"large\"]"))
        .json("build", 1);
}

#[test]
fn libraries_serve_c_and_drivers() {
    let project = workspace(
        r#"
        device "d" { arch "arm64"; heap max="32MiB"; }
        target "static" toolchain="cargo" platform="native" kind="library" { package "size" manifest="rust/Cargo.toml"; }
        target "shared" toolchain="cargo" platform="native" kind="shared" { package "size" manifest="rust/Cargo.toml"; }
        target "a" toolchain="native" { sources "main.c"; deps "static"; }
        target "b" toolchain="native" { sources "main.c"; deps "shared"; }
        target "idle" toolchain="cargo" platform="wasm" { package "size" manifest="rust/Cargo.toml"; }
        target "driven" toolchain="cargo" platform="wasm" {
            package "size" manifest="rust/Cargo.toml"
            post "wasm-opt" "--all-features" "-Oz" "{input}" "-o" "{output}"
            run "r" { driver "api.js"; }
        }
        "#,
    );
    project.write("main.c", "unsigned long hold(unsigned long); int main(void) { return hold(20) != 20; }");
    project.write("api.js", "try { require(process.argv[2]).hold(20); } catch {}");
    let statuses = "static/d built, shared/d built, a/d passed, b/d passed, idle/d built, driven/d passed";
    assert_eq!(project.json("build", 0).statuses(), statuses);
    project
        .json("build a b driven --set heap.max=16MiB", 1)
        .list("cells")
        .iter()
        .for_each(|cell| drop(cell.error("heap-exhausted")));
    assert_has(
        project.json("build idle --require-passed", 1).cell("idle/d").error("not-enforced").text("message"),
        "`driver`",
    );
}

#[test]
fn what_is_missing_or_misspelt_is_named() {
    let manifest = |device: &str, package: &str| {
        format!(
            "device \"d\" {{ {device}; }}\ntarget \"app\" toolchain=\"cargo\" platform=\"native\" {{\npackage {package} manifest=\"rust/Cargo.toml\"\n}}"
        )
    };
    let project = workspace(&manifest(r#"arch "x86_64""#, r#""ap""#));
    assert_eq!(project.json("build", 2).error("manifest").text("fix"), "did you mean `app`?");
    project.manifest(&manifest(r#"arch "x86_64""#, r#""size""#));
    assert_has(project.json("build", 2).error("manifest").text("fix"), "kind=");
    project.manifest(&manifest(r#"arch "arm64"; triple "aarch64-linux-ohos""#, r#""app""#));
    let missing = project.json("build", 3).cell("app/d").findings("error", "tool-missing").remove(0);
    assert!(missing.text("fix").contains("aarch64-unknown-linux-ohos`"), "{missing:?}");
    project.manifest(&manifest(r#"arch "x86_64""#, r#""app""#));
    project.write("rust/app/src/main.rs", "fn main() { 1 }");
    assert_has(project.json("build", 1).cell("app/d").error("action-failed").text("message"), "mismatched types");
    project.write("rust/app/Cargo.toml", "[package");
    assert_has(project.json("build", 1).cell("app/d").error("action-failed").text("message"), "unclosed table");
}

#[test]
fn no_configuration_of_cargo_lets_a_stale_program_pass() {
    let target = "device \"d\" { arch \"x86_64\"; }\ntarget \"app\" toolchain=\"cargo\" platform=\"native\" { package \"app\"; }";
    let project = Project::new(target).with_rust();
    project.write("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2021\"\n");
    project.write("src/main.rs", "fn main() {}").write("old.rs", "fn main() { std::process::exit(3) }");
    project.write(".cargo/config.toml", "include = [\"more.toml\"]\n[build]\nbuild-dir = \"elsewhere\"\n");
    project.write(".cargo/more.toml", "").settle("build");
    assert!(project.write(".cargo/more.toml", "[env]\nA = \"1\"\n").json("build", 0).ran() > 0);
    project.sh("touch -d 2001-01-01 old.rs && mv old.rs src/main.rs");
    project.json("build", 1).cell("app/d").error("unexpected-exit");
}
