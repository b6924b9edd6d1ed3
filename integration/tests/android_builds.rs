//! Android's files as a build makes them: by a `command`, or for a device's `triple`.

use crate::ndk::{RECENT, fixture, shipped};
use crate::project::{Project, assert_has};

const WITH_TRIPLES: &str = r#"
    device "v8" extends="pixel-8" { triple "aarch64-linux-android30"; memory-limit "64MiB"; }
    device "v7" extends="nexus-5" { triple "armv7a-linux-androideabi21"; memory-limit "64MiB"; }
"#;
const RUNS: &str = r#"run "small" { args "small"; expect stdout="gave 0"; }; run "large" { args "large"; }"#;

fn with_sources(project: Project) -> Project {
    project.sh(&format!("cp '{}' '{}' .", fixture("cases.c"), fixture("driver.c")));
    project.with_ndk()
}

#[track_caller]
fn assert_ran_on_the_layer(project: &Project, args: &str) {
    let report = project.json(args, 1);
    for cell in report.list("cells") {
        assert_has(cell.text("emulator"), "a layer over glibc");
        assert_eq!(cell.list("runs")[0]["status"], "passed");
        assert_eq!(report.blame(&cell.name()), ["large heap-exhausted"]);
    }
}

#[test]
fn one_command_makes_the_package_for_every_device() {
    let body = r#"command "./gradlew"; inputs "gradlew" "cases.c"
        run "r" { driver "driver.c"; args "small"; expect stdout="gave 0"; }"#;
    let project = with_sources(shipped(RECENT, r#""build/sdk.aar""#, body)).with_own_cache();
    project.script(
        "gradlew",
        r#"set -e; bin=$ANDROID_NDK_HOME/toolchains/llvm/prebuilt/linux-x86_64/bin
        mkdir -p build jni/arm64-v8a jni/armeabi-v7a
        "$bin"/aarch64-linux-android21-clang -shared -fPIC -Wl,-z,max-page-size=16384 cases.c -o jni/arm64-v8a/libsdk.so
        "$bin"/armv7a-linux-androideabi21-clang -shared -fPIC cases.c -o jni/armeabi-v7a/libsdk.so
        zip -qr build/sdk.aar jni"#,
    );
    let timeline = project.json("build --require-passed", 0).list("timeline");
    assert_eq!(
        timeline.iter().filter(|span| span.text("action").contains("the command of")).count(),
        1,
        "{timeline:?}"
    );
}

#[test]
fn a_command_gets_the_ndks_compiler_if_it_asks() {
    let body = format!(
        r#"command "{{cc}}" "{{cflags}}" "cases.c" "driver.c" "{{ldflags}}" "-o" "tool"; inputs "*.c"; {RUNS}"#
    );
    let devices = r#"device "v8" extends="pixel-8" { os "android" "11"; memory-limit "64MiB"; }"#;
    assert_ran_on_the_layer(&with_sources(shipped(devices, r#""tool""#, &body)), "build");
}

#[test]
fn sources_and_cmake_projects_run_for_a_triple() {
    let project = with_sources(Project::sharing_cache(&format!(
        r#"plugin "cmake"{WITH_TRIPLES}
        target "sdk" toolchain="native" kind="shared" {{ sources "cases.c"; }}
        target "app" toolchain="native" {{ sources "driver.c"; deps "sdk"; {RUNS} }}
        target "made" toolchain="cmake" platform="native" {{ output "made"; {RUNS} }}"#
    )));
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(made C)\nadd_executable(made cases.c driver.c)",
    );
    project.json("build app made", 1).list("cells").iter().filter(|cell| cell["target"] != "sdk").for_each(|cell| {
        assert_has(cell.text("emulator"), "a layer over glibc");
        assert_eq!(cell.list("runs")[0]["status"], "passed");
        cell.error("heap-exhausted");
    });
    assert_has(&project.sh("readelf -l out/v8/app/app"), "/system/bin/linker64");
}

#[test]
fn a_crate_runs_with_rusts_own_library_for_android() {
    let project = Project::sharing_cache(&format!(
        r#"{WITH_TRIPLES} target "app" toolchain="cargo" platform="native" {{ devices "v8"; package "app"; {RUNS} }}"#
    ));
    project.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"").write(
        "src/main.rs",
        r#"fn main() {
            let size = if std::env::args().any(|word| word == "large") { 80 << 20 } else { 1 << 20 };
            let thread = std::thread::spawn(move || std::panic::resume_unwind(Box::new(vec![1u8; size])));
            println!("gave {}", thread.join().is_ok() as u8);
        }"#,
    );
    assert_ran_on_the_layer(&project.with_ndk().with_rust(), "build");
}
