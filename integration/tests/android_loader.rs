//! The layer's own loader for Android's libraries.

use crate::ndk::{RECENT, shipped};
use crate::project::{Project, assert_has};

const CALLS: &str = "int check(void);\nint main(void) { return check(); }";
const CHECK: &str = "#define CHECK(claim) if (!(claim)) return puts(#claim), 1\n";

/// Its driver calls `check`.
fn checking(devices: &str) -> Project {
    let project = shipped(devices, r#""sdk.aar""#, r#"run "r" { driver "main.c"; }"#);
    project.write("main.c", CALLS);
    project
}

#[test]
fn every_form_of_relocations_and_hashes_is_read() {
    let source = "static int a = 1, b = 2; int c = 3; int *volatile all[200] = {&a, &b, 0, &c + 1, [70 ... 198] = &b, &a};
        int check(void) { int sum = all[3][-1]; for (int n = 0; n < 200; n++) if (n != 3 && all[n]) sum += *all[n]; return sum != 265; }";
    let project = checking(RECENT);
    project.write("a.c", source);
    for flags in [
        "--pack-dyn-relocs=none,--hash-style=sysv",
        "--pack-dyn-relocs=android,--hash-style=gnu",
        "--pack-dyn-relocs=relr",
        "--pack-dyn-relocs=android+relr,--use-android-relr-tags",
    ] {
        project.jni("liba.so", &format!("a.c -Wl,{flags}")).aar().json("build --require-passed", 0);
    }
}

#[test]
fn thread_local_data_and_ifuncs_work_across_libraries() {
    let other = r#"__thread int shared = 5; __thread char wide[100] __attribute__((aligned(64)));
        static int seven(void) { return 7; } static void *choose(void) { return seven; }
        int chosen(void) __attribute__((ifunc("choose")));"#;
    let source = r#"extern __thread int shared; extern __thread char wide[]; int chosen(void); static __thread int own = 2;
        static int eight(void) { return 8; } static void *choose(void) { return eight; }
        __attribute__((visibility("hidden"))) int hidden(void) __attribute__((ifunc("choose")));
        static void *add(void *unused) { return (void *)(long)(shared++ + own++); }
        int check(void) {
            pthread_t thread; void *result;
            CHECK(add(0) == (void *)7 && add(0) == (void *)9 && (long)wide % 64 == 0);
            CHECK(!pthread_create(&thread, 0, add, 0) && !pthread_join(thread, &result) && result == (void *)7);
            CHECK(chosen() + hidden() == 15);
            return 0;
        }"#;
    let project = checking(RECENT);
    project.write("b.c", other).write("a.c", [CHECK, source].concat());
    project.jni("libb.so", "b.c").jni("liba.so", "a.c -lb").aar().json("build --require-passed", 0);
}

#[test]
fn dlopen_finds_the_packages_libraries_and_the_systems() {
    let plugin = r#"static int count; int next(void) { return ++count; }
        __attribute__((constructor)) static void start(void) { count += 10; }
        __attribute__((destructor)) static void end(void) { setenv("ENDED", "1", 1); }"#;
    let source = r#"#include <link.h>
        static int is_plugin(struct dl_phdr_info *object, size_t size, void *unused) { return !!strstr(object->dlpi_name, "libplugin"); }
        int check(void) {
            for (int round = 0; round < 2; round++) {
                Dl_info info;
                CHECK(!dlopen("libplugin.so", RTLD_NOLOAD) && !dl_iterate_phdr(is_plugin, 0));
                void *plugin = dlopen("libplugin.so", RTLD_NOW);
                int (*next)(void) = dlsym(plugin, "next");
                CHECK(next() == 11 && dladdr(next, &info) && !strcmp(info.dli_sname, "next") && dl_iterate_phdr(is_plugin, 0));
                CHECK(!dlsym(RTLD_DEFAULT, "next") && !dlclose(plugin) && getenv("ENDED"));
            }
            CHECK(!dlopen("libnone.so", RTLD_NOW) && strstr(dlerror(), "\"libnone.so\" not found") && !dlerror());
            CHECK(dlsym(dlopen("libc.so", RTLD_NOW), "getpid") == getpid && !dlsym(RTLD_DEFAULT, "gnu_get_libc_version"));
            return 0;
        }"#;
    let project = checking(RECENT);
    project.write("plugin.c", plugin).write("a.c", [CHECK, source].concat());
    project.jni("libplugin.so", "plugin.c").jni("liba.so", "a.c").aar().json("build --require-passed", 0);
}

#[test]
fn a_function_is_absent_below_its_level() {
    let project = checking("device \"old\" extends=\"nexus-5x\"\ndevice \"new\" extends=\"pixel-8\"");
    let guarded = r#"__attribute__((weak)) int getentropy(void *, size_t);
        int check(void) { puts(getentropy || dlsym(RTLD_DEFAULT, "getrandom") ? "present" : "absent"); return 0; }"#;
    project.write("a.c", guarded).jni("liba.so", "a.c").aar();
    assert_eq!(project.run("run sdk -d old", 0).0, "absent\n");
    assert_eq!(project.run("run sdk -d new", 0).0, "present\n");

    // These stubs have no versions that would tell the static checks.
    project.write("a.c", "int check(void) { char byte; return getentropy(&byte, 1); }").jni("liba.so", "a.c").aar();
    let report = project.json("build", 1);
    assert_eq!(report.statuses(), "sdk/old failed, sdk/new passed");
    assert_eq!(report.blame("sdk/old"), ["r os-too-old getentropy"]);
}

#[test]
fn a_missing_library_is_not_run_and_a_missing_symbol_is_refused() {
    let project = checking(RECENT);
    project.write("b.c", "int other(void) { return 0; }").write("a.c", "int check(void) { return other(); }");
    project.jni("libb.so", "b.c").jni("liba.so", "a.c -lb").sh("rm jni/*/libb.so");
    for cell in project.aar().json("build", 0).list("cells") {
        assert_has(cell.list("runs")[0].text("reason"), "liba.so needs libb.so");
    }
    let report = project.write("b.c", "int renamed;").jni("libb.so", "b.c").aar().json("build", 1);
    assert_eq!(report.blame("sdk/v7"), ["r load-refused other"]);
}

#[test]
fn a_driver_in_cxx_has_its_own_runtime_and_the_packages_headers() {
    let project =
        shipped(RECENT, r#""sdk.aar""#, r#"run "r" { driver "main.cpp" "more.c"; expect stdout="caught 4"; }"#);
    project
        .write("prefab/modules/sdk/include/sdk.h", "extern \"C\" void each(void (*)(int));")
        .write("more.c", "int two = 2;");
    project.write("a.c", "void each(void (*visit)(int)) { visit(2); puts(\"went on\"); }").write(
        "main.cpp",
        r#"#include <iostream>
        #include <sdk.h>
        extern "C" int two;
        int main() {
            try { each([](int n) { throw std::to_string(n * two); }); }
            catch (const std::string &text) { std::cout << "caught " << text << std::endl; }
        }"#,
    );
    project.jni("liba.so", "a.c").aar().json("build --require-passed", 0);
}
