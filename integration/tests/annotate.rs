//! Tables that are worked out from machine code. libgcc and the stepping of real runs are the judges.

use crate::project::{Project, Report, assert_has};

pub const ARM: &str = "arm-linux-gnueabihf";
pub const ARM64: &str = "aarch64-linux-gnu";
const FORMS: [(&str, &str, &str, u32); 3] =
    [(ARM, "frames32.S", "-UTHUMB", 15), (ARM, "frames32.S", "-DTHUMB", 15), (ARM64, "frames64.S", "-UTHUMB", 13)];

pub fn viewer(triple: &str, unwind: &str, target: &str) -> Project {
    let arch = if triple == ARM { "armv7" } else { "arm64" };
    Project::one_cell("native", &format!("arch \"{arch}\"; unwind {unwind}"), target)
}

pub fn symbols(report: &Report, code: &str) -> Vec<String> {
    report.findings("error", code).iter().map(|finding| finding.text("symbol").to_owned()).collect()
}

#[test]
fn libgcc_unwinds_through_an_annotated_archive_with_either_linker() {
    for (triple, source, mode, probes) in FORMS {
        let project = viewer(triple, "\"auto\"", &format!("sources \"probe.c\" \"{source}\""));
        project.sh(&format!("{triple}-gcc {mode} -c {source} -o bare.o && {triple}-ar rcs bare.a bare.o && {triple}-gcc -funwind-tables -c probe.c"));
        assert_eq!(symbols(&project.json("unwind check bare.a", 1), "unwind-missing").len(), 6);
        assert_eq!(project.json("unwind annotate bare.a -o fixed.a --tables both", 0)["annotated"], 6);
        let check = project.json("unwind check fixed.a --tables both", 0);
        assert_eq!((check.number("/coverage/0/covered"), check.number("/coverage/0/compared")), (6, 6));
        project.sh(&format!("{triple}-ar p fixed.a > fixed.o; for o in bare fixed; do {triple}-objcopy -O binary -j .text $o.o $o.bin; done; cmp bare.bin fixed.bin"));

        let qemu = format!("qemu-{} -L /usr/{triple}", triple.split('-').next().unwrap());
        for linker in [format!("{triple}-gcc"), format!("clang --target={triple} -fuse-ld=lld")] {
            let run =
                |library| project.sh(&format!("{linker} probe.o {library} -Wl,--gc-sections -o probe && {qemu} probe"));
            assert_eq!(run("fixed.a"), format!("{probes} of {probes} backtraces reached main\n"), "{linker} {mode}");
            assert_ne!(run("bare.a"), run("fixed.a"));
            project.json("unwind check probe", 0);
        }
    }
}

#[test]
fn stepping_agrees_with_what_a_build_adds_also_in_a_shared_library() {
    for (triple, source, mode, _) in FORMS {
        let project =
            viewer(triple, "\"both\" annotate=#true", r#"sources "probe.c"; deps "lib"; link-flags "-rdynamic""#);
        let library = format!(
            "target \"lib\" toolchain=\"native\" kind=\"shared\" {{ sources \"{source}\"; flags \"{mode}\"; }}"
        );
        project.manifest(&(project.read("mobile.kdl") + &library));
        project.json("build", 0);
        project.json("build --set unwind.annotate=false", 1);
        let cell = project.json("unwind verify app", 0).cell("app/d");
        assert_eq!(cell.list("stepped").len(), 6);
        assert!(
            cell.list("stepped").iter().all(|function| function["checked"] == function["instructions"]),
            "{:#}",
            cell.0
        );
    }
}

#[test]
fn the_printed_directives_give_a_source_the_same_tables() {
    let project = viewer(ARM, "\"both\"", r#"sources "hello.c" "code.s""#);
    let body = [
        "push {r4, r7, lr}",
        "vpush {d8}",
        "sub sp, sp, #12",
        "bl puts",
        "add sp, sp, #12",
        "vpop {d8}",
        "pop {r4, r7, pc}",
    ];
    let head = ".syntax unified\n.fpu vfpv3\n.global f\n.type f, %function\nf:\n";
    project.write("code.s", format!("{head}{}\n", body.join("\n"))).sh(&format!("{ARM}-gcc -c code.s"));
    let (printed, _) = project.run("unwind annotate code.o --print --tables both", 0);
    assert_has(&printed, ".save {r4, r7, lr}\n\t.vsave {d8}\n\t.pad #12");
    let after = |place: &str| {
        printed.split_once(place).map_or("", |(_, rest)| rest.split_once("*/").unwrap().1.split("/*").next().unwrap())
    };
    let lines: String = body
        .iter()
        .enumerate()
        .map(|(index, line)| format!("{line}{}\n", after(&format!("after +{:#x},", 4 * index))))
        .collect();
    project.write("code.s", format!("{head}{}{lines}{}", after("at its start"), after("at its end")));
    project.json("build", 0);
}

#[test]
fn vectors_that_are_saved_as_a_list_are_followed() {
    let project = viewer(ARM64, "\"auto\"", r#"sources "hello.c""#);
    let lists = |verb| format!("mov x9, sp; {verb} {{v8.8b-v9.8b}}, [x9], 16; {verb} {{v10.4s, v11.4s}}, [x9]");
    let source = |save: String, restore: String| {
        let body = format!("sub sp, sp, 48; {save}; movi v9.16b, 0; movi v11.16b, 0; {restore}; add sp, sp, 48; ret");
        project.write("code.s", format!(".global f; f: {body}\n")).sh(&format!("{ARM64}-gcc -c code.s"));
    };
    source(lists("st1"), lists("ld1"));
    let (printed, _) = project.run("unwind annotate code.o --print", 0);
    ["d8, -48", "d9, -40", "d10, -32", "d11, -16"].iter().for_each(|place| assert_has(&printed, place));
    // `st2` interleaves its registers.
    source(lists("st2"), lists("ld1"));
    assert_eq!(project.json("unwind check code.o", 1).findings("warning", "abi-violation").len(), 1);
}

const FAULTY: &str = "
.syntax unified
.macro function name; .global \\name; .type \\name, %function; \\name:; .endm
function good; push {r4, lr}; mov r4, #1; pop {r4, pc}
function switches_stack; mov sp, r0; nop; mov r0, #1; bx lr
function loses_lr; bl good; bx lr
function unbalanced; push {r4, lr}; cmp r0, #0; subeq sp, sp, #8; mov r0, #1; pop {r4, pc}
function miscounts; .fnstart; push {r4, lr}; .save {r4, lr}; sub sp, sp, #16; .pad #8; mov r4, #1; add sp, sp, #16; pop {r4, pc}; .fnend
.size miscounts, . - miscounts
function forgets_r5; .fnstart; push {r4, r5, r6, lr}; .save {r6, lr}; .pad #8; add r5, r5, #1; mov r0, r5; pop {r4, r5, r6, pc}; .fnend
.size forgets_r5, . - forgets_r5
.section .note.GNU-stack, \"\", %progbits
";

#[test]
fn what_cannot_be_proved_gets_no_table_and_what_is_wrong_is_named() {
    let allow = r#"allow "unwind-missing""#;
    let project = viewer(ARM, "\"exidx\"", &format!("sources \"main.c\" \"code.s\"; {allow}"));
    project.write("code.s", FAULTY).sh(&format!("{ARM}-gcc -c code.s"));
    let report = project.json("unwind annotate code.o -o code.o", 1);
    let unproved = ["switches_stack", "loses_lr", "unbalanced"];
    assert_eq!(symbols(&report, "unwind-missing"), unproved);
    assert_has(report.list("findings")[0].text("message"), "after +0x0, `mov sp, r0`");
    let report = project.json("unwind check code.o", 1);
    assert_eq!(symbols(&report, "unwind-missing"), unproved);
    assert_eq!(symbols(&report, "unwind-wrong"), ["miscounts", "forgets_r5"]);

    let main = "void miscounts(void), forgets_r5(void);\nint main(void) { for (;;) miscounts(), forgets_r5(); }";
    project
        .write("main.c", main)
        .manifest(&project.read("mobile.kdl").replace(allow, &format!("{allow}; run \"r\" {{ timeout \"5s\"; }}")));
    let cell = project.json("unwind verify app", 1).cell("app/d");
    let wrong: String = cell.findings("error", "unwind-wrong").iter().map(|finding| finding.text("message")).collect();
    assert_has(&wrong, "gave wrong values for r5");
    assert_has(&wrong, "8 bytes too low");
    let warnings = cell.findings("warning", "not-enforced");
    let never_ran = warnings.iter().filter(|warning| warning["symbol"].is_string()).count();
    assert_eq!((never_ran, warnings.len()), (4, 5), "and the run was left");
}

#[test]
fn stepping_finds_a_double_that_the_table_forgets() {
    let arm = ".fpu vfpv3; .fnstart; vpush {d9}; TABLE; vmov.f64 d9, #1.0; nop; vpop {d9}; bx lr; .fnend";
    let arm64 = ".cfi_startproc; str d15, [sp, -16]!; .cfi_def_cfa_offset 16; TABLE; fmov d15, 1.0; nop
        ldr d15, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore d15; ret; .cfi_endproc";
    for (triple, body, right, wrong, double) in
        [(ARM, arm, ".vsave {d9}", ".pad #8", "d9"), (ARM64, arm64, ".cfi_offset d15, -16", "", "d15")]
    {
        let project = viewer(triple, "\"auto\"", r#"sources "main.c" "code.s""#);
        let stepped = |table, exit| {
            let body = body.replace("TABLE", table);
            let source = format!(".global f; .type f, %function; f: {body}; .size f, . - f\n");
            project.write("code.s", source).json("unwind verify app", exit).cell("app/d")
        };
        project.write("main.c", "void f(void); int main(void) { f(); }");
        assert_eq!(stepped(right, 0).list("stepped").len(), 1);
        let findings = stepped(wrong, 1).findings("error", "unwind-wrong");
        let said: String = findings.iter().map(|finding| finding.text("message")).collect();
        assert_has(&said, &format!("gave wrong values for {double}"));
    }
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn glibc_gets_its_tables_and_its_string_routines_step_right() {
    let project = viewer(
        ARM,
        "\"exidx\"",
        r#"sources "main.c"; flags "-fno-builtin"; link-flags "-static" "-L."; inputs "libc.a""#,
    );
    let report = project.json(&format!("unwind annotate /usr/{ARM}/lib/libc.a -o libc.a"), 1);
    assert!(report.list("findings").len() as u64 * 100 < report.number("/annotated"));
    project.write(
        "main.c",
        r#"#define _GNU_SOURCE
        #include <string.h>
        char a[999], b[999];
        volatile long kept;
        void *__memcpy_arm(void *, const void *, size_t), *__memcpy_vfp(void *, const void *, size_t);
        int main(void) {
            for (int n = 0; n < 300; n += 7) {
                char *from = a + n % 8, *to = b + n % 5;
                memset(from, 'x', n), from[n] = 0, memcpy(to, from, n), __memcpy_arm(to, from, n), __memcpy_vfp(to, from, n);
                memmove(from + 3, from, n), strcpy(to, from), stpcpy(to, from);
                kept = (long)memchr(from, 'y', n) ^ (long)rawmemchr(from, 0) ^ strlen(from) ^ strcmp(to, from);
                kept = (long)strchr(from, 'y') ^ (long)strrchr(from, 'x');
            }
        }"#,
    );
    let routines =
        "{__memcpy_*,__memchr_*,memmove,memset,*rawmemchr,strcpy,*stpcpy,strlen,index,strchr,rindex,strrchr,strcmp}";
    let cell = project.json(&format!("unwind verify app --function '{routines}'"), 0).cell("app/d");
    assert!(
        cell.list("stepped").iter().filter(|function| function.number("/checked") > 0).count() >= 12,
        "{:#}",
        cell.0
    );
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn the_cfi_that_came_with_arm64s_glibc_agrees_with_the_frames() {
    let report = Project::sharing_cache("").json(&format!("unwind check /usr/{ARM64}/lib/libc.a"), 0);
    assert!(report.number("/coverage/0/compared") * 100 > report.number("/coverage/0/functions") * 98);
}

/// Assembles `f`, and returns what a command of `unwind` says of it.
pub fn judged(triple: &str, body: &str, command: &str, exit: i32) -> String {
    let project = Project::sharing_cache("");
    project.write("f.s", format!(".global f\n.type f, %function\nf: {body}\n.size f, . - f\n"));
    project.sh(&format!("{triple}-as f.s -o f.o"));
    project.run(&format!("unwind {command} f.o"), exit).0
}

#[test]
fn code_that_cannot_be_followed_or_described_gets_no_table() {
    let call = "stp x29, x30, [sp, -16]!; blr x0; ldp x29, x30, [sp], 16";
    for (body, reason) in [
        (format!("nop; .word 0xffffffff; {call}; ret"), "runs on into data"),
        (format!("cbz x1, 1f; pacibsp; {call}; autibsp; ret; 1: paciasp; {call}; autiasp; ret"), "both keys"),
        (format!("paciaz; {call}; autiaz; ret"), "the return address is in no known place"),
        (r#"cbz x0, 1f; ret; .section .text.cold, "ax"; 1: blr x0; .text"#.into(), "belongs to no function"),
    ] {
        assert_has(&judged(ARM64, &body, "annotate -o fixed.o", 1), reason);
    }
}

#[test]
fn a_private_function_that_a_computed_jump_enters_gets_no_table() {
    let body = "mov ip, sp; push {ip, lr}; blx r0; adr r3, tail; add pc, r3, r0, lsl #3
        .type tail, %function; tail: ldr r0, [r2]; ldm sp, {sp, pc}; .size tail, . - tail";
    assert_has(&judged(ARM, body, "annotate -o fixed.o", 1), "a frame that it did not build");
}

#[test]
fn a_table_that_ends_early_or_misses_a_signature_is_wrong() {
    let (save, rest) =
        ("str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 30, -16", "blr x0; ldr x30, [sp], 16; ret");
    let signed = |start: &str| format!(".cfi_startproc; {start}; {save}; {rest}; .cfi_endproc");
    judged(ARM64, &signed(".cfi_b_key_frame; pacibsp; .cfi_negate_ra_state"), "check", 0);
    let pushed = ".fnstart; push {r4, lr}; .save {r4, lr}";
    for (triple, body, fault) in [
        (ARM64, signed("paciasp"), "is signed"),
        (ARM64, signed("pacibsp; .cfi_negate_ra_state"), "is signed"),
        (ARM64, format!(".cfi_startproc; {save}; .cfi_endproc; {rest}"), "no way to its caller"),
        (ARM, format!("{pushed}; .fnend; .fnstart; .cantunwind; bl g; pop {{r4, pc}}; .fnend"), "no way to its caller"),
        (ARM, format!("{pushed}; mov ip, sp; .setfp ip, sp; bl g; pop {{r4, pc}}; .fnend"), "stack at r12"),
    ] {
        assert_has(&judged(triple, &body, "check", 1), fault);
    }
}

#[test]
fn unusual_output_of_compilers_is_not_called_wrong() {
    let project = Project::sharing_cache("");
    project.write("aligned.c", "void use(void *); void f(void) { _Alignas(32) char local[32]; use(local); }");
    project.sh(&format!("clang --target={ARM64} -O2 -mbranch-protection=pac-ret+b-key -c aligned.c"));
    project.json("unwind check aligned.o", 0);
    // It defines the personality routines that its own entries refer to.
    project.sh(&format!("ar x $({ARM}-gcc -print-file-name=libgcc_eh.a) unwind-arm.o"));
    assert!(project.json("unwind check unwind-arm.o", 1).findings("error", "unwind-wrong").is_empty());
}

#[test]
fn a_store_over_a_saved_register_blames_the_table_only_if_the_code_has_left_that_slot() {
    let body = |rest: &str| {
        let save = "sub sp, sp, 16; .cfi_def_cfa_offset 16; str x19, [sp]; .cfi_offset 19, -16";
        let end = "add sp, sp, 16; .cfi_def_cfa_offset 0; .cfi_restore 19; ret";
        format!(".cfi_startproc; {save}; {rest}; {end}; .cfi_endproc")
    };
    // clang unrolls a loop past the end of a local array, on a path that cannot be taken.
    let unrolled = body("cbz x0, 1f; str x1, [sp]; 1: cbz x2, 2f; mov x19, 1; 2: ldr x19, [sp]");
    assert_has(&judged(ARM64, &unrolled, "check", 0), "cannot be shown to restore x19");
    let reused = body("mov x19, 1; ldr x19, [sp]; str x1, [sp]; cbz x2, 2f; mov x0, 1; 2:");
    assert_has(&judged(ARM64, &reused, "check", 1), "looks for x19 in the wrong place");
}

#[test]
fn an_entry_that_is_shared_on_purpose_is_left_as_it_is() {
    let project = Project::sharing_cache("");
    let function = |name: &str, body: &str| {
        format!(".global {name}\n.type {name}, %function\n{name}:\n{body}\n.size {name}, .-{name}\n")
    };
    let [first, second, plain] = [("first", "nop"), ("second", "mov sp, r0\nbx lr"), ("plain", "bx lr")]
        .map(|(name, body)| function(name, body));
    project.write("a.s", format!("{plain}.fnstart\n{first}{second}.fnend\n")).sh("arm-linux-gnueabihf-as a.s -o a.o");
    assert_eq!(project.json("unwind annotate a.o -o b.o", 1)["annotated"], 1);
    assert!(!project.sh("arm-linux-gnueabihf-readelf -u b.o").contains("cantunwind"));

    project
        .write("far.s", function("f", "ret") + ".set far, f + (1 << 62)\n")
        .sh("aarch64-linux-gnu-as far.s -o far.o");
    assert_has(&project.run("unwind annotate far.o -o c.o", 2).0, "4GiB");
}

#[test]
fn stepping_that_runs_out_of_time_says_so() {
    let project = Project::one_cell("native", r#"arch "arm64""#, r#"sources "m.c" "f.s"; run "r" { timeout "1s"; }"#);
    project.write("m.c", "#include <unistd.h>\nvoid f(void);\nint main(void) { pause(); f(); }");
    project.write("f.s", ".global f\n.type f, %function\nf: .cfi_startproc\nret\n.cfi_endproc\n.size f, .-f\n");
    assert_has(&project.run("unwind verify app", 0).0, "stepping stopped after 1s");
}
