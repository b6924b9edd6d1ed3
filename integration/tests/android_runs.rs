//! Android's own files under a device's limits.

use serde_json::json;

use crate::ndk::{ABIS, RECENT, cases, fixture, shipped};
use crate::project::{Project, Report, assert_has};

const CELLS: [&str; 2] = ["sdk/v8", "sdk/v7"];

fn statuses_of_runs(cell: &Report) -> String {
    cell.list("runs").iter().map(|run| run.text("status")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_pass_holds_the_limits_and_says_that_it_was_a_layer() {
    let project = cases(RECENT, "driver.c", "small");
    for cell in project.json("build --require-passed --require-held heap,stack,cpu,page-size", 0).list("cells") {
        assert_has(cell.text("emulator"), "a layer over glibc");
        assert_has(&cell["not-held"].to_string(), "no Scudo, ART or linker namespaces");
    }
    project.settle("build");
    project.write("other.c", "int sdk_play(void) { return 1; }").jni("libsdk.so", "other.c").aar();
    assert_eq!(project.json("build", 1).statuses(), "sdk/v8 failed, sdk/v7 failed");
}

#[test]
fn each_limit_fails_the_run_that_breaks_it() {
    let report = cases(RECENT, "driver.c", "large deep thread guard tag crash").json("build", 1);
    let everywhere = ["large heap-exhausted", "deep stack-overflow", "thread stack-overflow"];
    let on_arm64 = ["guard page-alignment guard", "tag abi-violation strip_tag"];
    let crash = ["crash unexpected-exit crash"];
    let without_stack =
        |blame: Vec<String>| blame.into_iter().map(|line| line.replace(" descend", "")).collect::<Vec<_>>();
    assert_eq!(without_stack(report.blame("sdk/v8")), [&everywhere[..], &on_arm64, &crash].concat());
    assert_eq!(without_stack(report.blame("sdk/v7")), [&everywhere[..], &crash].concat());
}

#[test]
fn a_limit_of_the_layers_is_no_pass_and_no_error() {
    let project = cases(RECENT, "driver.c", "nothing uncovered unknown phone");
    for cell in project.json("build", 0).list("cells") {
        assert_eq!((cell.text("status"), &*statuses_of_runs(&cell)), ("built", "passed not-run not-run not-run"));
        for (run, cause) in cell.list("runs")[1..].iter().zip(["`tcdrain`", "`no_such_function`", "/system/fonts"]) {
            assert_has(run.text("reason"), cause);
        }
    }
    project.json("build --require-passed", 1);
}

#[test]
fn fit_leaks_and_profile_see_into_the_library() {
    for cell in cases(RECENT, "driver.c", "small deep").json("fit", 0).list("cells") {
        assert!((20 << 20..21 << 20).contains(&cell.number("/fit/heap.max/needed")), "{cell:?}");
        assert!((10_000 << 10..11_000 << 10).contains(&cell.number("/fit/stack/needed")), "{cell:?}");
    }
    for cell in cases(RECENT, "driver.c", "lose").json("leaks sdk", 1).list("cells") {
        let site = &cell.list("sites")[0];
        assert_eq!((&site["stack"][0], &site["stack"][1]), (&json!("fill"), &json!("lose_blocks")));
        assert_eq!((site.number("/blocks"), &site["growing"]), (200, &json!(true)));
    }
    cases(RECENT, "driver.c", "nothing").json("leaks sdk", 0);
    let project = cases(RECENT, "driver.c", "spin");
    for device in ["v8", "v7"] {
        let functions = project.json(&format!("profile sdk -d {device}"), 0).list("functions");
        assert_eq!(functions[0]["name"], "spin");
        assert!(functions.iter().any(|function| function["name"] == "main"), "{functions:?}");
    }
}

#[test]
fn a_backtrace_on_armv7_calls_no_personality_routine_of_the_librarys() {
    let source = r#"void *malloc(unsigned size);
        void *take(void) { return malloc(100); }
        __attribute__((visibility("hidden"))) void personality(void) { __builtin_trap(); }
        __asm__(".arm; .text; .type start, %function; start: .fnstart; .personality personality; .save {r4, lr}; push {r4, lr};"
                "bl take; pop {r4, pc}; .fnend; .size start, . - start; .section .init_array, \"aw\"; .word start; .text");"#;
    let project = shipped(RECENT, r#""jni/armeabi-v7a/liba.so""#, "");
    project.write("a.c", source).sh("mkdir -p jni/armeabi-v7a");
    project.ndk_cc(ABIS[1].1, "-shared -fPIC -funwind-tables a.c -o jni/armeabi-v7a/liba.so");
    let cell = project.json("leaks sdk -d v7", 0).cell("sdk/v7");
    assert_has(&cell["sites"].to_string(), r#"["take","start""#);
}

#[test]
fn a_jar_brings_the_libraries_in_its_lib_folder() {
    let project = cases(RECENT, "driver.c", "small");
    project.sh("mv jni lib && zip -qr sdk.jar lib");
    project.manifest(&project.read("mobile.kdl").replace("sdk.aar", "sdk.jar"));
    assert_eq!(project.json("build", 0).statuses(), "sdk/v8 passed, sdk/v7 passed");
}

#[test]
fn with_no_run_each_library_is_loaded_on_the_devices_cpu() {
    let source = r#"__attribute__((constructor)) static void start(void) { __asm__("sdot v0.4s, v1.16b, v2.16b"); }"#;
    let project = shipped("device \"nexus-5x\"\ndevice \"pixel-8\"\ndevice \"iphone-8\"", r#""*.so""#, "");
    project.android("liba.so", "int one;", "").android("libb.so", source, "-march=armv8.2-a+dotprod");
    project.sh("rm stub.so");
    let report = project.json("build", 1);
    assert_eq!(report.statuses(), "sdk/nexus-5x failed, sdk/pixel-8 passed, sdk/iphone-8 skipped");
    assert!(!report.cell("sdk/nexus-5x").findings("error", "illegal-instruction").is_empty());
}

#[test]
fn what_the_static_checks_refuse_is_not_run() {
    let project = shipped(r#"device "pixel-8""#, r#""liba.so""#, "");
    project.android("liba.so", "int one;", "-Wl,-z,max-page-size=4096,-z,common-page-size=4096");
    let cell = project.json("build", 1).cell("sdk/pixel-8");
    cell.error("page-alignment");
    assert_eq!(statuses_of_runs(&cell), "not-run");

    project.write("liba.so", "<html>Not found</html>");
    assert_has(project.json("build", 2).cell("sdk/pixel-8").error("bad-input").text("message"), "liba.so");
}

#[test]
fn code_of_the_devices_second_abi_is_not_run() {
    let project = shipped(r#"device "nexus-5x""#, r#""liba.so""#, "");
    project.android("liba.so", "int one;", "--target=armv7a-linux-androideabi24");
    let cell = project.json("build", 0).cell("sdk/nexus-5x");
    assert_eq!(cell.text("status"), "built");
    assert_has(cell.list("runs")[0].text("reason"), "armeabi-v7a");
}

#[test]
fn the_log_properties_and_assets_come_from_the_device_and_the_package() {
    let project = shipped(RECENT, r#""a.apk""#, "");
    project.jni("libsdk.so", &format!("'{}' -llog -landroid", fixture("services.c")));
    project
        .write("assets/levels/1.txt", "abcdefg")
        .write("assets/levels/2.txt", "")
        .write("assets/levels/more/3.txt", "");
    project.sh("mv jni lib && zip -qr a.apk lib assets");
    for (device, (abi, _)) in ["v8", "v7"].into_iter().zip(ABIS) {
        let expected = format!(
            "I/tag: plain\nD/tag: 0 1.5\nE/tag: buffer\nE/tag: buffer 2\nW/tag: list\nE/own: list\nI/own: system 3\n\
             level 35, 2 15, 0, ro.product.cpu.abi={abi}, more\ncalled ro.product.model={device} 0\n\
             1.txt 2.txt 3 cde 7 2 ab 7 1 1\n"
        );
        assert_eq!(project.run(&format!("run sdk -d {device}"), 0).0, expected);
    }
}

fn program(source: &str, flags: &str, run: &str) -> Project {
    let project = shipped(r#"device "pixel-8""#, r#""tool""#, &format!("run \"r\" {{ {run}; }}"));
    project.write("tool.c", source).ndk_cc(ABIS[0].1, &format!("tool.c {flags} -Wl,-z,max-page-size=16384 -o tool"));
    project
}

#[test]
fn a_program_gets_its_arguments_and_can_be_stopped() {
    let source = r#"static __thread int count __attribute__((aligned(64))) = 2;
        int main(int given, char **words) { printf("%s %s %d\n", words[1], getenv("WORD"), ++count + given); for (;;) sleep(1); }"#;
    let project = program(source, "", r#"args "a b"; env WORD="c"; until stdout="a b c 5""#);
    project.json("build --require-passed --require-held heap", 0);
}

#[test]
fn a_program_without_a_libc_runs_and_is_not_said_to_be_held() {
    let source = r#"__asm__(".globl _start\n_start: mov x0, 1; adr x1, 1f; mov x2, 3; mov x8, 64; svc 0\n"
        "ldr x0, [sp]; mov x8, 94; svc 0\n1: .ascii \"hi\\n\"");"#;
    for flags in ["-nostdlib -static", "-nostdlib -pie"] {
        let project = program(source, flags, r#"args "a" "b"; expect stdout="hi" exit=3"#);
        let cell = project.json("build --require-passed", 0).cell("sdk/pixel-8");
        assert!(!cell["held"].to_string().contains("heap"), "{cell:?}");
        assert_has(&cell["not-held"].to_string(), "uses no libc.so");
        project.json("build --require-held heap", 1);
    }
}

#[test]
fn a_driver_that_names_nothing_of_the_librarys_is_told_so() {
    let project = cases(RECENT, "driver.c", "nothing");
    project.write("other.c", "int other;").jni("libsdk.so", "other.c").aar();
    let report = project.json("build", 1);
    for cell in CELLS {
        assert_eq!(report.blame(cell), ["nothing load-refused sdk_play"]);
    }
}
