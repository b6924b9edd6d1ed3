use crate::project::assert_has;
use crate::shipped::{PLAIN, empty};

const ARMV7: &str = "--target=armv7a-linux-androideabi24";
const ALLOCATES: &str = "void *aligned_alloc(), *getrandom(); void *f(void) { getrandom(); return aligned_alloc(); }";
const THREAD_LOCAL: &str = "__thread int turn; int next(void) { return ++turn; }";
const POINTERS: &str = "static int n; int *a = &n, *b = &n;";
const NEEDS_ONE: &str = "int one(void); int two(void) { return one() + 1; }";

#[test]
fn each_rule_of_the_loader_refuses_a_file_only_where_it_applies() {
    let project = empty();
    let weak =
        "__attribute__((weak)) void *aligned_alloc(); void *f(void) { return aligned_alloc ? aligned_alloc() : 0; }";
    let writable = r#"__asm__(".section .patch,\"awx\"\nret\n.text");"#;
    let (too_old, refused) = ("error os-too-old", "error load-refused");
    for (source, flags, older, newer) in [
        (ALLOCATES, "", ("8.1", too_old), ("9", "")),
        (weak, "", ("7", ""), ("9", "")),
        (THREAD_LOCAL, "-fno-emulated-tls", ("9", too_old), ("10", "")),
        (THREAD_LOCAL, "-fno-emulated-tls -ftls-model=initial-exec", ("9", too_old), ("10", refused)),
        (
            THREAD_LOCAL,
            "-fno-emulated-tls -ftls-model=initial-exec -Wl,--pack-dyn-relocs=android",
            ("9", too_old),
            ("10", refused),
        ),
        (THREAD_LOCAL, "-fno-emulated-tls -pie", ("9", too_old), ("10", refused)),
        (POINTERS, "-Wl,--pack-dyn-relocs=relr", ("10", too_old), ("11", "")),
        (POINTERS, "-Wl,--pack-dyn-relocs=relr,--use-android-relr-tags", ("8.1", too_old), ("9", "")),
        (POINTERS, "-Wl,--pack-dyn-relocs=android", ("5.1", too_old), ("6", "")),
        (PLAIN, "-Wl,--hash-style=gnu", ("5.1", too_old), ("6", "")),
        (PLAIN, "-no-pie -Wl,--no-as-needed", ("4.4", ""), ("5", refused)),
        (writable, "", ("7.1", ""), ("8", "error writable-executable")),
        (PLAIN, "--target=armv7a-linux-gnueabihf", ("6", "error abi-violation"), ("9", "error abi-violation")),
    ] {
        project.android("liba.so", source, flags);
        for (version, expected) in [older, newer] {
            assert_eq!(
                project.codes(&format!("liba.so -d nexus-5x --set os=android:{version}")),
                expected,
                "{flags} on {version}"
            );
        }
    }

    project.android("liba.so", PLAIN, "").sh("llvm-objcopy --strip-sections liba.so");
    assert_eq!(
        [project.codes("liba.so -d nexus-5x --set os=android:6"), project.codes("liba.so -d nexus-5x")],
        ["warning not-enforced", refused]
    );
}

#[test]
fn later_symbols_are_one_finding_and_each_has_to_be_allowed() {
    let project = empty();
    let finding = project.android("liba.so", ALLOCATES, "").first_finding("liba.so -d nexus-5x", 1);
    assert_has(finding.text("message"), "needs Android 9 (API level 28); likewise `");
    assert_has(finding.text("message"), "the device runs Android 8.1");
    assert_eq!(project.codes("liba.so -d nexus-5x --allow os-too-old:get*"), "error os-too-old, note os-too-old");
    assert_eq!(project.codes("liba.so -d nexus-5x --allow os-too-old"), "note os-too-old");
    assert_has(&project.run("inspect liba.so -d nexus-5x --allow os-to-old", 2).1, "did you mean `os-too-old`");
}

#[test]
fn an_ndk_settles_what_versions_leave_open() {
    let project = empty();
    let stubs = "sdk/ndk/27.1.0/toolchains/llvm/prebuilt/linux-x86_64/sysroot/usr/lib/aarch64-linux-android";
    project.android(&format!("{stubs}/21/libandroid.so"), "void ALooper_wake() {}", "");
    project.android(&format!("{stubs}/29/libandroid.so"), "void ALooper_wake() {} void AFont_close() {}", "");
    project.android("liba.so", "void f() { ALooper_wake(); AFont_close(); }", &format!("{stubs}/29/libandroid.so"));
    let inspect = |sdk: &str, version: &str| {
        let variables = format!(
            "ANDROID_NDK_HOME= ANDROID_NDK_ROOT= ANDROID_NDK= ANDROID_NDK_LATEST_HOME= ANDROID_SDK_ROOT= ANDROID_HOME={sdk}"
        );
        project.sh(&format!("{variables} \"$HANDHELD\" inspect liba.so -d nexus-5x --set os=android:{version} || true"))
    };
    assert_has(&inspect("none", "5"), "not all of its symbols could be checked");
    assert_has(&inspect("sdk", "5"), "imports `AFont_close`, which needs Android 10 (API level 29); the device");
    assert!(!inspect("sdk", "10").contains("AFont"));
}

#[test]
fn writable_data_in_the_last_page_of_relro_faults_only_with_large_pages() {
    let project = empty();
    project.write(
        "a.ld",
        "SECTIONS { . = SIZEOF_HEADERS; .text : { *(.text) } . = ALIGN(16384); .data.rel.ro : { *(.data.rel.ro) }
         .dynamic : { *(.dynamic) } .got : { *(.got) } . = ALIGN(4096); .data : { *(.data) } }",
    );
    project.android(
        "liba.so",
        "int hits = 1; int *const where = &hits;",
        "-Wl,-z,relro,-z,common-page-size=4096,-T,a.ld",
    );
    assert_eq!(project.codes("liba.so -d nexus-5x"), "");
    assert_has(project.first_finding("liba.so -d pixel-8", 1).text("fix"), "common-page-size=16384");
}

#[test]
fn a_library_may_be_left_to_the_app_by_all_but_the_app() {
    let project = empty();
    for (needed, in_apk, in_aar) in [
        ("libc++_shared.so", "error load-refused", "note not-enforced"),
        ("libcutils.so", "error load-refused", "error load-refused"),
        ("libc.so.6", "error load-refused", "error load-refused"),
        ("libOpenCL.so", "warning load-refused", "warning load-refused"),
        ("libamidi.so", "error os-too-old", "error os-too-old"),
        ("libvulkan.so", "", ""),
    ] {
        project.android(needed, PLAIN, "").android("lib/arm64-v8a/liba.so", NEEDS_ONE, &format!("./{needed}"));
        project.sh("zip -qr a.apk lib && cp a.apk a.aar && cp a.apk a-1-py3-none-android_21_arm64_v8a.whl");
        assert_eq!(project.codes("a.apk -d nexus-5x"), in_apk, "{needed}");
        assert_eq!(project.codes("a.aar -d nexus-5x"), in_aar, "{needed}");
        assert_eq!(project.codes("a-1-py3-none-android_21_arm64_v8a.whl -d nexus-5x"), in_aar, "{needed}");
    }

    project.android("lib/arm64-v8a/libb.so", PLAIN, "").android(
        "lib/arm64-v8a/liba.so",
        NEEDS_ONE,
        "lib/arm64-v8a/libb.so",
    );
    project.sh("zip -qr a.apk lib");
    assert_eq!(project.codes("a.apk -d nexus-5x"), "");
    project.android("lib/arm64-v8a/liba.so", "void _Z4gonev(); void f() { _Z4gonev(); }", "lib/arm64-v8a/libb.so");
    project.sh("zip -qr a.apk lib");
    assert_eq!(project.first_finding("a.apk -d nexus-5x", 1)["symbol"], "gone()");
    project.android("libb.so", PLAIN, "-Wl,-soname,/build/libb.so").android("liba.so", NEEDS_ONE, "./libb.so");
    assert_has(project.first_finding("liba.so -d nexus-5x", 1).text("message"), "which is a path");
}

#[test]
fn a_device_takes_the_first_of_its_abis_and_no_other() {
    let project = empty();
    project.android("lib/armeabi-v7a/liba.so", PLAIN, ARMV7).sh("zip -qr a.apk lib");
    assert_eq!([project.codes("a.apk -d nexus-5x"), project.codes("a.apk -d pixel-8")], ["", "error load-refused"]);
    assert_eq!(project.codes("a.apk -d iphone-6"), "error bad-input");

    project.android("lib/arm64-v8a/libb.so", PLAIN, "").sh("zip -qr a.apk lib");
    assert_has(project.first_finding("a.apk -d nexus-5x", 0).text("message"), "does not get liba.so");
    project.android("liba-arm64.so", PLAIN, "");
    assert_eq!(project.codes("lib/armeabi-v7a/liba.so liba-arm64.so -d nexus-5 -d pixel-8"), "");
    assert_eq!(project.codes("lib/armeabi-v7a/liba.so lib/arm64-v8a/libb.so -d pixel-8"), "error load-refused");
    assert_eq!(project.codes("lib/arm64-v8a/libb.so -d nexus-5 -d pixel-8"), "error load-refused");

    project.sh("cp lib/armeabi-v7a/liba.so lib/arm64-v8a && zip -qr a.apk lib");
    assert_has(project.first_finding("a.apk -d pixel-8", 1).text("message"), "among the libraries for arm64-v8a");
}

#[test]
fn an_app_may_come_in_parts_or_once_for_each_abi() {
    let project = empty();
    project.android("lib/armeabi-v7a/liba.so", PLAIN, ARMV7).android("lib/arm64-v8a/liba.so", PLAIN, "");
    project.write("AndroidManifest.xml", "<manifest/>").sh(
        "mkdir each parts && zip -qr each/app-armeabi-v7a.apk lib/armeabi-v7a && zip -qr each/app-arm64-v8a.APK lib/arm64-v8a &&
         zip -q parts/base.apk AndroidManifest.xml && zip -qr parts/split_config.armeabi_v7a.apk lib/armeabi-v7a &&
         zip -qr parts.zip parts && mkdir outer && mv parts.zip outer",
    );
    assert_eq!(project.codes("each -d nexus-5 -d pixel-8"), "");
    assert_eq!([project.codes("outer -d nexus-5"), project.codes("outer -d pixel-8")], ["", "error load-refused"]);
}

#[test]
fn a_file_that_is_no_library_or_in_no_abis_folder_is_named() {
    let project = empty();
    project.android("liba.so", PLAIN, "").apple("apple.dylib", PLAIN, "arm64-apple-ios12.0", "-dynamiclib");
    project.sh("clang --target=aarch64-linux-android24 -c android.c -o a.o");
    for (file, place, expected) in [
        ("liba.so", "lib/arm64/libb.so", "error load-refused"),
        ("liba.so", "lib/arm64-v8a/more/libb.so", "error load-refused"),
        ("liba.so", "lib/arm64-v8a/b.so", "warning load-refused"),
        ("liba.so", "assets/libb.so", "warning not-enforced"),
        ("android.c", "assets/data.so", ""),
        ("a.o", "lib/arm64-v8a/libb.so", "error load-refused"),
        ("apple.dylib", "lib/arm64-v8a/libb.so", "error load-refused"),
    ] {
        project.sh(&format!(
            "rm -rf app a.apk && install -D liba.so app/lib/arm64-v8a/liba.so && install -D {file} app/{place} && cd app && zip -qr ../a.apk ."
        ));
        assert_eq!(project.codes("a.apk -d pixel-8"), expected, "{file} as {place}");
    }
}

#[test]
fn a_symbol_with_a_version_has_to_be_in_the_packaged_library() {
    let project = empty();
    project.write("b.map", "B_1 { global: *; };").android("libb.so", PLAIN, "-Wl,--version-script=b.map");
    project.android("jni/arm64-v8a/liba.so", NEEDS_ONE, "./libb.so");
    project.android("jni/arm64-v8a/libb.so", "int other;", "-Wl,--version-script=b.map").sh("zip -qr a.aar jni");
    assert_has(project.first_finding("a.aar -d pixel-8", 1).text("message"), "`one`, which the package's libb.so");
}

#[test]
fn only_an_old_loader_patches_32_bit_code() {
    let project = empty();
    project.android("liba.so", r#"int n; __asm__(".text\n.word n");"#, &format!("{ARMV7} -Wl,-z,notext"));
    let codes = ["5", "6"].map(|version| project.codes(&format!("liba.so -d nexus-5 --set os=android:{version}")));
    assert_eq!(codes, ["warning text-relocation", "error text-relocation"]);
}

#[test]
fn a_packages_manifest_and_configuration_count() {
    let project = empty();
    project.android("lib/arm64-v8a/liba.so", PLAIN, "").android(
        "small/lib/arm64-v8a/liba.so",
        PLAIN,
        "-Wl,-z,max-page-size=4096",
    );
    for (attributes, zip, device, expected) in [
        ("a:minSdkVersion='28'", "zip -qr a.apk lib", "nexus-5x", "error os-too-old"),
        ("a:targetSdkVersion='22'", "zip -qr a.apk lib", "nexus-5x", ""),
        ("a:targetSdkVersion='22'", "zip -qr a.apk lib", "pixel-8", "error load-refused"),
        ("a:extractNativeLibs='false'", "zip -qr a.apk lib", "pixel-8", "error load-refused"),
        ("a:extractNativeLibs='false'", "zip -qr0 a.apk lib", "pixel-8", "error page-alignment"),
        ("", "zip -qr0 a.apk lib", "pixel-8", ""),
        ("a:targetSdkVersion='35'", "(cd small && zip -qr ../a.apk lib)", "nexus-5x", "warning store-rejected"),
    ] {
        project.write("AndroidManifest.xml", format!("<manifest {attributes}/>"));
        project.sh(&format!("rm -f a.apk && {zip} && zip -q a.apk AndroidManifest.xml"));
        assert_eq!(project.codes(&format!("a.apk -d {device}")), expected, "{attributes} on {device}");
    }

    project.sh("mkdir base && cp -r lib base");
    for (alignment, expected) in [(1, "error page-alignment"), (2, "")] {
        project
            .write("BundleConfig.pb", [0x12, 6, 0x12, 4, 0x08, 1, 0x10, alignment])
            .sh("zip -qr a.aab base BundleConfig.pb");
        assert_eq!([project.codes("a.aab -d nexus-5x"), project.codes("a.aab -d pixel-8")], ["", expected]);
    }
}

#[test]
fn what_was_not_held_to_the_loader_is_said() {
    let project = empty();
    project.android("liba.so", PLAIN, "").write("a.c", "int f(void) { return puts(\"\"); }");
    project.sh("aarch64-linux-gnu-gcc -include stdio.h -shared -fPIC a.c -o linux.so");
    assert_has(project.first_finding("linux.so -d pixel-8", 0).text("message"), "only stands in");
    project.manifest(r#"device "d" { arch "arm64"; }"#);
    assert_has(project.first_finding("liba.so -d d", 0).text("message"), "has no `os`");
}

#[test]
fn a_damaged_or_encrypted_package_is_named() {
    let project = empty();
    project.android("lib/arm64-v8a/liba.so", PLAIN, "");
    project.sh("zip -qr -P secret locked.apk lib && zip -qr a.apk lib && head -c 300 a.apk > cut.apk && head -c 900 lib/*/liba.so > cut.so");
    project.sh("cp cut.so lib/arm64-v8a/libb.so && zip -qr a.apk lib");
    for (file, words) in
        [("locked.apk", "encrypted"), ("cut.apk", "cut.apk"), ("cut.so", "cut.so"), ("a.apk", "libb.so")]
    {
        assert_has(project.first_finding(&format!("{file} -d pixel-8"), 2).text("message"), words);
    }
}
