use crate::project::{Project, assert_has};

const ARCHES: &str = r#"
    device "v7" { arch "armv7"; }
    device "v8" { arch "arm64"; }
    device "pc" { arch "x86_64"; }
"#;

#[test]
fn libraries_of_each_kind_link_with_gcc_and_clang_everywhere() {
    for cc in ["gcc", "clang"] {
        let project = Project::sharing_cache(&format!(
            r#"{ARCHES}
            toolchain "native" {{ cc "{cc}"; }}
            target "base" toolchain="native" kind="library" {{ sources "base/*.cpp"; includes "base"; defines "HIDDEN"; devices "pc"; }}
            target "plug" toolchain="native" kind="shared" {{ sources "plug.c" "table.s" "stub.S"; deps "base"; inputs "table.inc"; devices "pc"; }}
            target "app" toolchain="native" {{ sources "main.c"; deps "plug"; unwind "auto"; }}
            "#
        ));
        project.write("base/base.h", "int caught(int);");
        project
            .write("base/base.cpp", "extern \"C\" int caught(int n) { try { throw n; } catch (int m) { return m; } }");
        project.write("plug.c", "#include \"base.h\"\nextern int table;\nint plug(void) { return caught(table); }");
        project.write("table.s", ".include \"table.inc\"\n.section .note.GNU-stack, \"\", %progbits\n");
        project.write("table.inc", ".data\n.global table\ntable: .long 49\n");
        project.write("stub.S", "#define NOTE .note.GNU-stack\n.section NOTE, \"\", %progbits\n");
        let main = "#include <math.h>\n#include \"base.h\"\n#ifdef HIDDEN\n#error\n#endif\nint plug(void);\nint main(void) { return cbrt(plug() - 22) < 2.9; }";
        project.write("main.c", main);
        let report = project.json("build", 0);
        assert_eq!(report.statuses(), "base/pc built, plug/pc built, app/v7 passed, app/v8 passed, app/pc passed");
        assert_eq!(report.cell("app/v7")["outputs"], serde_json::json!(["out/v7/app/app", "out/v7/app/libplug.so"]));
        project.sh("qemu-arm -L /usr/arm-linux-gnueabihf out/v7/app/app");

        project.write("table.inc", ".data\n.global table\ntable: .long 23\n");
        project.json("build app -d v8", 1).cell("app/v8").error("unexpected-exit");
    }
}

#[test]
fn a_failed_library_fails_its_dependents() {
    let project = Project::sharing_cache(
        r#"
        device "d" { arch "arm64"; }
        target "lib" toolchain="native" kind="library" { sources "lib.c"; }
        target "app" toolchain="native" { sources "hello.c"; deps "lib"; }
        "#,
    );
    project.write("lib.c", "oops");
    assert_eq!(project.json("build", 1).statuses(), "lib/d failed, app/d failed");
    let report = project.json("build app", 1);
    assert_has(report.cell("app/d").error("action-failed").text("message"), "compile lib.c");
    assert_eq!(report["actions"]["blocked"], 6);
}

#[test]
fn an_illegal_instruction_is_traced_to_its_function() {
    for (arch, lacks, has, instruction) in [
        ("armv7", r#""cortex-a9""#, "cortex-a15", ".arch armv7ve\nsdiv r0, r0, r0\nbx lr"),
        (
            "armv7",
            r#""cortex-a9" neon=#false d32=#false"#,
            "cortex-a9 --set cpu.neon=true --set cpu.d32=true",
            ".syntax unified\n.fpu neon\n.thumb\n.thumb_func\nfancy:\nvadd.i32 d0, d0, d0\nbx lr",
        ),
        ("arm64", r#""cortex-a53""#, "cortex-a76", ".arch armv8.2-a+dotprod\nsdot v0.4s, v0.16b, v0.16b\nret"),
        ("x86_64", r#""core2duo""#, "Nehalem", "popcnt %eax, %eax\nret"),
    ] {
        let project = Project::sharing_cache(&format!(
            r#"
            device "d" {{
                arch "{arch}"
                cpu {lacks}
            }}
            target "lib" toolchain="native" kind="shared" {{ sources "fancy.s"; }}
            target "plain" toolchain="native" {{ sources "main.c" "fancy.s"; }}
            target "static" toolchain="native" {{ sources "main.c" "fancy.s"; link-flags "-static"; }}
            target "dynamic" toolchain="native" {{ sources "main.c"; deps "lib"; }}
            "#
        ));
        let label = if instruction.contains("fancy:") { "" } else { "fancy:" };
        project.write("fancy.s", format!(".global fancy\n.type fancy, %function\n{label}\n{instruction}\n.section .note.GNU-stack, \"\", %progbits\n"));
        project.write("main.c", "void fancy(void);\nint main(void) { fancy(); return 0; }");
        let report = project.json("build", 1);
        for cell in ["plain/d", "static/d", "dynamic/d"] {
            let error = report.cell(cell).error("illegal-instruction");
            assert_eq!((error.text("symbol"), error.text("setting")), ("fancy", "cpu"), "{arch} {cell}");
            assert_eq!(error["line"], project.line_of("cpu "));
        }
        project.json(&format!("build --set cpu={has}"), 0);
    }
}

#[test]
fn the_cpu_reaches_the_compiler() {
    let project = Project::sharing_cache(
        r#"target "app" toolchain="native" { sources "main.c"; devices "motorola-xoom" "nexus-5"; }"#,
    );
    project.write("main.c", "volatile int a = 6, b = 3;\nint main(void) { return a / b - 2; }");
    assert_eq!(project.json("build", 0).statuses(), "app/motorola-xoom passed, app/nexus-5 passed");
    let main = |device| project.sh(&format!("arm-linux-gnueabihf-objdump --disassemble=main out/{device}/app/app"));
    assert!(main("nexus-5").contains("sdiv") && !main("motorola-xoom").contains("sdiv"));
    assert_has(&project.sh("readelf -A out/motorola-xoom/app/app"), "VFPv3-D16");
}

#[test]
fn the_page_size_reaches_the_linker_and_is_read_back() {
    let manifest =
        r#"device "d" { arch "x86_64"; page-size "16KiB"; }; target "app" toolchain="native" { sources "hello.c"; }"#;
    let project = Project::sharing_cache(manifest);
    project.json("build", 0);
    assert!(project.sh("readelf -lW out/d/app/app | grep LOAD").lines().all(|line| line.ends_with("0x4000")));
    project.script("small-pages", r#"exec gcc "$@" -Wl,-z,max-page-size=4096"#);
    project.manifest(&format!("{manifest}\ntoolchain \"native\" {{ cc \"./small-pages\"; }}"));
    assert_eq!(project.json("build", 1).cell("app/d").error("page-alignment")["setting"], "page-size");
}

#[test]
fn under_aot_only_no_page_is_written_and_then_run() {
    let runs = ["both", "later", "jump"].map(|way| format!("run \"{way}\" {{ args \"{way}\"; }}; ")).concat();
    let project = Project::everywhere("aot-only #true;", &format!("sources \"main.c\" \"bare.s\"; {runs}"));
    project.manifest(&project.read("mobile.kdl").replacen(" \"bare.s\"", "", 1));
    project.write("bare.s", ".data\n").write(
        "main.c",
        "#include <sys/mman.h>
        int main(int argc, char **argv) {
            void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | (argv[1][0] == 'b' ? PROT_EXEC : 0), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (argv[1][0] == 'l') mprotect(page, 4096, PROT_READ | PROT_EXEC);
            if (argv[1][0] == 'j') ((void (*)(void))page)();
            return 0;
        }",
    );
    for cell in project.json("build native", 1).list("cells") {
        assert_eq!(cell.failed_runs("writable-executable"), ["both", "later", "jump"], "{:#}", cell.0);
    }
    project.manifest(&project.read("mobile.kdl").replace("\"jump\"; }", "\"plain\"; }"));
    project.json("build native --set aot-only=false", 0);
}

#[test]
fn under_aot_only_the_files_ask_for_no_such_page() {
    for (flags, source, words) in
        [(r#"link-flags "-Wl,-z,execstack""#, "", "stack"), ("", ".section .jit, \"awx\"\nnop\n", "segment")]
    {
        let project = Project::one_cell(
            "native",
            r#"arch "arm64"; aot-only #true"#,
            &format!("sources \"hello.c\" \"more.s\"; {flags}"),
        );
        project.write("more.s", source);
        assert_has(project.json("build", 1).cell("app/d").error("writable-executable").text("message"), words);
        project.json("build --set aot-only=false", 0);
    }
}
