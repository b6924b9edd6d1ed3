//! Assembly that keeps conventions of its own, stripped files, and Mach-O.

use crate::annotate::{ARM, ARM64, judged, symbols, viewer};
use crate::project::{Project, assert_has};

const MAIN: &str = r#"#include <execinfo.h>
    #include <stdio.h>
    typedef void Caller(void (*)(void));
    Caller with_helper, falling, aligned, old_sp_in_frame, numbers, own_kind;
    static void *in_main;
    static int reached;
    static void probe(void) {
        void *frames[16];
        for (int count = backtrace(frames, 16); count--;) reached += frames[count] == in_main;
    }
    int main(void) {
        Caller *all[] = {with_helper, falling, aligned, old_sp_in_frame, numbers, own_kind};
        in_main = __builtin_return_address(0);
    #ifdef __arm__
        in_main = (void *)((long)in_main & ~1L);
    #endif
        for (int index = 0; index < 6; index++) all[index](probe);
        printf("%d reached", reached);
    }"#;

#[test]
fn libgcc_and_stepping_agree_with_the_tables_of_private_conventions() {
    for (triple, source, flag, tables) in [
        (ARM, "helpers32.S", "-UTHUMB", "both"),
        (ARM, "helpers32.S", "-DTHUMB", "both"),
        (ARM, "helpers32.S", "-DONLY_CFI", "cfi"),
        (ARM64, "helpers64.S", "-UTHUMB", "cfi"),
    ] {
        // On armv7, libgcc reads only exidx.
        let expected = if flag == "-DONLY_CFI" { "reached" } else { "6 reached" };
        let target =
            format!(r#"sources "main.c" "{source}"; flags "{flag}"; run "r" {{ expect stdout="{expected}"; }}"#);
        let project = viewer(triple, &format!("\"{tables}\" annotate=#true"), &target);
        project.write("main.c", MAIN).json("build", 0);
        let cell = project.json("unwind verify app", 0).cell("app/d");
        let stepped = cell.list("stepped");
        assert!(stepped.len() >= 8 && stepped.iter().all(|each| each.number("/checked") > 0), "{:#}", cell.0);
    }
}

#[test]
fn what_exidx_cannot_say_is_named_with_a_change_to_the_source() {
    let project = viewer(ARM, "\"exidx\"", r#"sources "hello.c" "helpers32.S""#);
    project.sh(&format!("{ARM}-gcc -DONLY_CFI -c helpers32.S"));
    let report = project.json("unwind annotate helpers32.o -o out.o", 1);
    assert_eq!(symbols(&report, "unwind-missing"), ["own_kind"]);
    assert_has(&report.to_string(), "lr is kept in r12, which exidx cannot say; push it");
}

#[test]
fn a_table_of_jumps_leads_only_to_its_own_cases() {
    let body =
        ".syntax unified; .thumb; .thumb_func; .global g; g: cmp r0, #1; bhi 3f; push {r4, lr}; cmp r1, #1; bhi 2f
        tbb [pc, r1]; 0: .byte (1f - 0b) / 2, (2f - 0b) / 2; 1: bl h; 2: pop {r4, lr}; 3: bx r2";
    assert_has(&judged(ARM, &format!("bx lr; {body}"), "annotate --print", 0), ".save {r4, lr}");
}

#[test]
fn a_public_function_must_give_back_its_callers_registers() {
    let function = |name: &str, body: &str| {
        format!(".global {name}; .type {name}, %function; {name}: {body}; ret; .size {name}, . - {name}\n")
    };
    let project = Project::one_cell("native", r#"arch "arm64""#, r#"sources "hello.c" "code.s""#);
    let kept = function(
        "keeps",
        "str d8, [sp, -16]!; movi v8.16b, 0; ldr d8, [sp], 16; mov v15.16b, v15.16b; mov x9, v9.d[0]; fmov d9, 1.0; mov v9.d[0], x9",
    );
    project.write("code.s", kept.clone() + &function("inner", "mov x19, 0") + ".hidden inner\n");
    let cell = project.json("build", 0).cell("app/d");
    assert_eq!(cell.findings("warning", "abi-violation")[0]["symbol"], "inner");

    project.write("code.s", kept + &function("spoils", "nop; movi v9.16b, 0"));
    let error = project.json("build", 1).cell("app/d").error("abi-violation");
    assert_has(error.text("message"), "returns with d9 changed, which its caller expects back; it changes d9 at +0x4");
    project.sh(&format!("{ARM64}-as code.s -o code.o"));
    assert_eq!(symbols(&project.json("unwind check code.o", 1), "abi-violation"), ["spoils"]);
}

#[test]
fn a_stripped_library_is_judged_by_its_code() {
    for (triple, body) in [
        (ARM, "push {r4, lr}; blx r0; pop {r4, pc}"),
        (ARM, "thumb push {r8, lr}; blx r0; pop {r8, pc}"),
        (ARM64, "str x30, [sp, -16]!; blr x0; ldr x30, [sp], 16; ret"),
    ] {
        let project = Project::sharing_cache("");
        project.write("api.c", "void inner(void *); int api(void *each) { inner(each); return 1; }");
        let (mode, body) = body.strip_prefix("thumb ").map_or(("", body), |body| (".syntax unified; .thumb;", body));
        project
            .write("inner.s", format!("{mode} .global inner; .hidden inner; .type inner, %function; inner: {body}\n"));
        let link = format!("{triple}-gcc -O2 -funwind-tables -shared -fPIC -s api.c inner.o -o api.so");
        project.sh(&format!("{triple}-as --noexecstack inner.s -o inner.o && {link}"));
        assert_has(&project.run("unwind check api.so", 1).0, "the function at 0x");

        project.json("unwind annotate inner.o -o inner.o", 0);
        project.sh(&link);
        project.json("unwind check api.so", 0);
    }
}

#[test]
fn apples_objects_are_checked_and_get_directives() {
    let project = Project::sharing_cache("");
    let compile = |name: &str| project.sh(&format!("clang --target=arm64-apple-ios12 -O2 -funwind-tables -c {name}"));
    project.write("c.c", "int g(int); int f(int n) { return g(n) + g(n + 1) + n; } int leaf(int n) { return n * 3; }");
    compile("c.c");
    assert_eq!(project.json("unwind check c.o", 0).number("/coverage/0/compared"), 2);

    let source = |start: &str, table: &str, end: &str| {
        let lines = [
            ".globl _f",
            "_f:",
            start,
            "stp x19, x30, [sp, #-32]!",
            table,
            "blr x0",
            "ldp x19, x30, [sp], #32",
            "ret",
            end,
        ];
        project.write("a.s", lines.join("\n") + "\n");
        compile("a.s");
    };
    // As Apple's compiler writes a tail call for arm64e. Its CFI has nothing on the signature.
    let signed = ".arch armv8.3-a; .globl _f; _f:; .cfi_startproc; pacibsp; stp x19, x20, [sp, #-32]!; stp x29, x30, [sp, #16]; \
        add x29, sp, #16; .cfi_def_cfa w29, 16; .cfi_offset w30, -8; .cfi_offset w29, -16; .cfi_offset w19, -32; \
        .cfi_offset w20, -24; blr x0; ldp x29, x30, [sp, #16]; ldp x19, x20, [sp], #32; autibsp; \
        eor x16, x30, x30, lsl #1; tbz x16, #62, 1f; brk #0xc471; 1: b _g; .cfi_endproc;";
    project.write("e.s", signed.replace(';', "\n"));
    compile("e.s");
    assert_eq!(project.json("unwind check e.o", 0).number("/coverage/0/compared"), 1);

    source("", "", "");
    assert_eq!(symbols(&project.json("unwind check a.o", 1), "unwind-missing"), ["f"]);
    assert_has(&project.run("unwind annotate a.o --print", 0).0, ".cfi_startproc");
    project.json("unwind annotate a.o -o b.o", 2);

    source(".cfi_startproc", ".cfi_def_cfa_offset 16\n.cfi_offset x19, -16\n.cfi_offset x30, -8", ".cfi_endproc");
    assert_eq!(symbols(&project.json("unwind check a.o", 1), "unwind-wrong"), ["f"]);
    source(".cfi_startproc", ".cfi_def_cfa_offset 32\n.cfi_offset x19, -32\n.cfi_offset x30, -24", ".cfi_endproc");
    project.json("unwind check a.o", 0);
}

#[test]
fn cfi_in_assembly_that_is_late_for_a_prologue_is_a_warning() {
    let body = ".cfi_startproc; str x30, [sp, -16]!; sub sp, sp, 32; .cfi_def_cfa_offset 48; .cfi_offset 30, -16; blr x0
        add sp, sp, 32; .cfi_def_cfa_offset 16; ldr x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore 30; ret; .cfi_endproc";
    assert_has(&judged(ARM64, body, "check", 0), "warning[unwind-wrong]: at +0x4, `sub sp, sp, #0x20`");
}
