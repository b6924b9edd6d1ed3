//! The CPU that a program sees, and what a crash says.

use crate::phones::program;
use crate::project::assert_has;

#[test]
fn a_phone_runs_its_own_instructions_and_no_others() {
    let source = r#"
        #define RUNS(name, text) APART void name(void) { __asm__ volatile(".arch armv8.6-a\n" text ::: "x0", "v0"); }
        RUNS(crc, "crc32b w0, w0, w0") RUNS(i8mm, "smmla v0.4s, v1.16b, v2.16b") RUNS(bf16, "bfdot v0.4s, v1.8h, v2.8h")
        RUNS(id, "mrs x0, midr_el1")
        int main(void) { if (is("crc")) crc(); if (is("i8mm")) i8mm(); if (is("bf16")) bf16(); if (is("id")) id(); }"#;
    let project = program("iphone-6 nexus-5x pixel-8 iphone-15", "crc i8mm bf16 id", source, "");
    let report = project.json("build", 1);
    for (device, lacking) in
        [("iphone-6", "crc i8mm bf16 id"), ("nexus-5x", "i8mm bf16 id"), ("pixel-8", "bf16"), ("iphone-15", "id")]
    {
        let expected: Vec<_> = lacking.split(' ').map(|name| format!("{name} illegal-instruction {name}")).collect();
        assert_eq!(report.blame(&format!("app/{device}")), expected, "{device}");
    }
    let report = project.json("build -d pixel-8 --set cpu=cortex-a55", 1);
    assert_eq!(report.cell("app/pixel-8").failed_runs("illegal-instruction"), ["i8mm", "bf16"]);
}

#[test]
fn a_64_bit_core_runs_its_32_bit_instructions() {
    let source = r#"int main(void) {
        __asm__ volatile(".inst.w 0xfac0f080 @ crc32b" ::: "r0");
        if (is("aes")) __asm__ volatile(".inst.w 0xffb00300 @ aese" ::: "d0", "d1");
        CHECK(getauxval(AT_HWCAP2) == 16);
    }"#;
    let report = program("nokia-1", "crc aes", source, "").json("build", 1);
    assert_eq!(report.blame("app/nokia-1"), ["aes illegal-instruction main"]);
}

#[test]
fn every_way_of_asking_describes_the_same_cpu() {
    let source = r#"int main(int count, char **words, char **environment) {
        char text[8192] = "";
        fread(text, 1, sizeof text - 1, fopen("/proc/cpuinfo", "r"));
        CHECK(strstr(text, " i8mm") && !strstr(text, "bf16") && strstr(text, "processor\t: 8") && !strstr(text, ": 9\n"));
        CHECK(read(open("/sys/devices/system/cpu/possible", O_RDONLY), text, 9) == 4 && !strncmp(text, "0-8", 3));
        cpu_set_t set;
        CHECK(sysconf(_SC_NPROCESSORS_ONLN) == 9 && !sched_getaffinity(0, sizeof set, &set) && CPU_COUNT(&set) == 9);

        CHECK((getauxval(AT_HWCAP2) >> 13 & 3) == 1 && getauxval(AT_HWCAP) & HWCAP_CPUID);
        while (*environment) environment++;
        unsigned long *entry = (unsigned long *)environment + 1, features;
        while (*entry != AT_HWCAP2) entry += 2;
        CHECK(entry[1] == getauxval(AT_HWCAP2));
        __asm__("mrs %0, id_aa64isar1_el1" : "=r"(features));
        CHECK((features >> 52 & 15) == 1 && (features >> 44 & 15) == 0);
    }"#;
    let project = program("pixel-8", "", source, "");
    project.json("build --require-held cpu,page-size", 0);
    project.json("build --set cpu.cores=8", 1);
    assert_has(&project.run("build --set cpu.cores=0", 2).0, "a number from 1 to");
}

#[test]
fn what_cannot_be_held_to_the_cpu_is_said() {
    let source = r#"
        static int plain(void) { return 0; }
        APART int fast(void) { __asm__ volatile(".arch armv8-a+crc\ncrc32b w0, w0, w0" ::: "x0"); return 0; }
        static void *choose(unsigned long features) { return features & HWCAP_CRC32 ? fast : plain; }
        int sum(void) __attribute__((ifunc("choose")));
        int main(void) { return sum(); }"#;
    let report = program("iphone-6", "", source, "").json("build --require-held cpu", 1);
    assert_has(report.cell("app/iphone-6").error("not-enforced").text("message"), "may run `crc`");

    let source = r#"int main(void) { __asm__ volatile(".inst 0xf83fd100 // ld64b"); }"#;
    let report = program("pixel-8", "", source, "").json("build --set cpu.features=+ls64,+i8mm", 0);
    assert_eq!(report.statuses(), "app/pixel-8 built");
    assert_has(report.cell("app/pixel-8").list("runs")[0].text("reason"), "this qemu lacks `ls64`");
}

#[test]
fn each_crash_names_its_function_and_the_callers() {
    let source = r#"
        static _Alignas(16) char bytes[32];
        APART int load(int *p) { return *p; }
        APART int give_up(void) { abort(); }
        APART int measure(char *p) { return strlen(p) + 1; }
        APART int swap(int *p) { return __atomic_exchange_n(p, 1, __ATOMIC_SEQ_CST); }
        APART int step(void) {
            if (is("load")) return load(0) + 1;
            if (is("abort")) return give_up() + 2;
            if (is("libc")) return measure(0) + 3;
            return swap((int *)(bytes + 15)) + 4;
        }
        int main(void) { return step() + 1; }"#;
    let more = r#"on "nexus-5x" { flags "-mno-outline-atomics"; }"#;
    let report = program("nexus-5 nexus-5x", "load abort libc align", source, more).json("build", 1);
    for cell in ["app/nexus-5", "app/nexus-5x"] {
        let expected = [
            "load unexpected-exit load",
            "abort unexpected-exit give_up",
            "libc unexpected-exit measure",
            "align misaligned-access swap",
        ];
        assert_eq!(report.blame(cell), expected, "{cell}");
        for error in report.cell(cell).list("findings").iter().filter(|finding| finding["severity"] == "error") {
            assert_has(error.text("message"), "`step` < `main`");
        }
    }
}
