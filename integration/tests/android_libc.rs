//! The same C, built for Linux and for Android, prints the same.

use std::collections::BTreeSet;

use crate::ndk::{ABIS, fixture};
use crate::project::{CHECKOUT, Project};

/// Other tests reach these, or they end the program.
const APART: &str = "__libc_init __tls_get_addr __aeabi_read_tp _dl_find_object";

fn built_both_ways() -> Project {
    let devices = [("v8", "pixel-8", "aarch64-linux-android35"), ("v7", "nexus-5", "armv7a-linux-androideabi35")].map(
        |(name, phone, triple)| {
            format!(
                r#"device "linux-{name}" extends="{phone}" {{ os "android" "15"; }}
                device "android-{name}" extends="linux-{name}" {{ triple "{triple}"; }}
                "#
            )
        },
    );
    let target = format!(
        r#"target "app" toolchain="native" {{ sources "{}"; flags "-fno-builtin" "-w" "-Wno-implicit-function-declaration"; link-flags "-lm"; }}"#,
        fixture("libc/*.c")
    );
    Project::sharing_cache(&(devices.concat() + &target)).with_ndk()
}

/// Each function of the layer's that names.kdl lists, with the names that lead to it.
fn translated() -> Vec<(String, String)> {
    let text = std::fs::read_to_string(format!("{CHECKOUT}/src/platform/android/names.kdl")).unwrap();
    let document: kdl::KdlDocument = text.parse().unwrap();
    let groups = document.nodes().iter().filter(|node| node.name().value() == "translate");
    let words = groups.flat_map(|node| node[0].as_string().unwrap().split_whitespace());
    words
        .map(|word| word.split_once('=').unwrap_or((word, word)))
        .map(|(name, own)| (name.into(), own.into()))
        .collect()
}

#[test]
fn every_translated_function_does_what_glibcs_does() {
    let project = built_both_ways();
    for arch in ["v8", "v7"] {
        let [linux, android] = ["linux", "android"].map(|system| {
            // Each makes files in the folder in which it starts.
            let device = format!("{system}-{arch}");
            project.sh(&format!("mkdir {device} && cd {device} && \"$HANDHELD\" run app -d {device}"))
        });
        assert!(linux.ends_with("done\n"));
        for (expected, line) in linux.lines().zip(android.lines()) {
            assert_eq!(line, expected, "on {arch}");
        }
        assert_eq!(android.lines().count(), linux.lines().count());
    }

    project.ndk_cc(ABIS[0].1, &format!("-shared -fPIC '{}' -o services.so", fixture("services.c")));
    let imports = project.sh("llvm-nm -D -u -j services.so out/android-*/app/app");
    let imports: BTreeSet<_> =
        imports.lines().map(|line| line.split('@').next().unwrap()).chain(APART.split(' ')).collect();
    let translated = translated();
    let called: BTreeSet<_> =
        translated.iter().filter(|(name, _)| imports.contains(&**name)).map(|(_, own)| own).collect();
    let untested: BTreeSet<_> = translated.iter().map(|(_, own)| own).filter(|own| !called.contains(own)).collect();
    assert_eq!(untested, BTreeSet::new());
}
