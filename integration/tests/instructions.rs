//! The table of instructions against LLVM's, and stripped code against the same code with its symbols.

use std::collections::BTreeSet;

use crate::project::{Project, Report, assert_has};
use crate::shipped::empty;

/// Gives the words that LLVM takes for instructions with some features. A coprocessor's may be anything.
fn valid(project: &Project, triple: &str, features: &str) -> BTreeSet<String> {
    let listing = project.sh(&format!(
        "llvm-mc --disassemble --show-encoding -triple={triple} -mattr={features} words.txt 2>/dev/null || true"
    ));
    let encodings = listing
        .lines()
        .filter(|line| !line.contains("\tp") || !line.contains(", c"))
        // A breakpoint stops the program on any CPU.
        .filter(|line| !line.contains("\thlt"))
        .filter_map(|line| line.split_once("encoding: ["))
        .map(|(_, bytes)| bytes.trim_end_matches(']'));
    encodings.filter(|bytes| !bytes.contains('A')).map(String::from).collect()
}

fn write_words(project: &Project, first_bytes: &[u8], count: usize) {
    let mut dice = fastrand::Rng::with_seed(1);
    let word = |_| {
        let [a, b, c] = [dice.u8(..), dice.u8(..), dice.u8(..)];
        format!("[{a:#04x},{b:#04x},{c:#04x},{:#04x}]\n", dice.choice(first_bytes).unwrap())
    };
    project.write("words.txt", (0..count).map(word).collect::<String>());
}

/// Inspects an object with a function for each word. Gives each feature that is found, and in how many functions.
fn found(project: &Project, triple: &str, words: &BTreeSet<String>, device: &str) -> Vec<(String, usize)> {
    let function = |(index, bytes): (usize, &String)| {
        let digits: String = bytes.split(',').rev().map(|byte| &byte[2..]).collect();
        format!(".type f{index}, %function\nf{index}: .inst 0x{digits}\n.size f{index}, 4\n")
    };
    project.write("words.s", words.iter().enumerate().map(function).collect::<String>());
    project.sh(&format!("llvm-mc -triple={triple} -filetype=obj words.s -o words.o"));
    let output = project.command(&format!("inspect words.o {device} --json")).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();

    let mut features = Vec::new();
    for message in report["findings"].as_array().unwrap().iter().filter_map(|finding| finding["message"].as_str()) {
        let Some((_, rest)) = message.split_once("needs `") else { continue };
        let more = rest.strip_suffix(" more").and_then(|rest| rest.rsplit(' ').next()?.parse().ok());
        features.push((rest.split('`').next().unwrap().into(), 1 + rest.matches("`f").count() + more.unwrap_or(0)));
    }
    features
}

/// Each step starts with a feature for LLVM. We may name any of its features for the words that it adds.
fn compare(project: &Project, triple: &str, base: &str, device: &str, steps: &[&str]) {
    let (mut features, mut known) = (base.to_owned(), valid(project, triple, base));
    assert_eq!(found(project, triple, &known, device), [], "{base}");
    for step in steps {
        let names: Vec<_> = step.split(' ').collect();
        features += &format!(",+{}", names[0]);
        let new: BTreeSet<_> = valid(project, triple, &features).difference(&known).cloned().collect();
        let ours = found(project, triple, &new, device);
        assert!(!new.is_empty() && ours.iter().all(|(name, _)| names.contains(&name.as_str())), "{step}: {ours:?}");
        assert!(ours.iter().map(|(_, count)| count).sum::<usize>() >= new.len(), "{step}: {ours:?} of {}", new.len());
        known.extend(new);
    }
}

#[test]
fn random_arm64_words_need_what_llvm_says() {
    let project = empty();
    let vectors = [0x0e, 0x0f, 0x2e, 0x2f, 0x4e, 0x4f, 0x6e, 0x6f, 0x5e, 0x5f, 0x7e, 0x7f];
    let others =
        [0x04, 0x08, 0x19, 0x1a, 0x1e, 0x1f, 0x25, 0x44, 0x45, 0x69, 0x80, 0x91, 0x9a, 0xb8, 0xc8, 0xce, 0xd9, 0xf8];
    write_words(&project, &[&vectors[..], &vectors, &others].concat(), 80_000);
    let steps = [
        "crc",
        "lse",
        "rdm",
        "lor",
        "sha2",
        "aes",
        "sha3",
        "sm4",
        "fullfp16",
        "fp16fml",
        "dotprod",
        "complxnum",
        "pauth",
        "rcpc-immo rcpc",
        "fptoint",
        "i8mm",
        "bf16",
        "mte",
        "mops",
        "sve",
        "sve2 sve",
        "sme sve sve2",
    ];
    compare(&project, "aarch64", "+neon", "-d nexus-5x --set cpu.features=-crc,-aes,-sha2", &steps);
}

#[test]
fn random_armv7_words_need_what_llvm_says() {
    let project = empty();
    write_words(&project, &[0xe1, 0xe7, 0xec, 0xed, 0xee, 0xee, 0xf2, 0xf3, 0xf3, 0xf4, 0xfc, 0xfe], 60_000);
    let steps = [
        "d32",
        "neon d32",
        "fp16 neon d32",
        "vfp4 neon d32",
        "hwdiv-arm hwdiv",
        "fp-armv8 neon d32",
        "fullfp16 neon",
        "dotprod",
        "v8 neon acquire-release fp-armv8 fullfp16 mp",
        "crypto aes sha2 neon",
        "v8.1a rdm neon crc",
    ];
    compare(&project, "armv7", "-neon,+vfp3d16,-d32", "-d motorola-xoom --set cpu.features=-fp16", &steps);
}

fn warnings(report: &Report) -> Vec<String> {
    let feature = |finding: &Report| {
        finding.text("message").split("which ").nth(1).unwrap().split([',', ';']).next().unwrap().to_owned()
    };
    report.findings("warning", "illegal-instruction").iter().map(feature).collect()
}

#[test]
fn rare_instructions_are_known_and_a_kernel_or_an_early_iphone_counts() {
    let project = empty();
    let needs = |lines: &str, device: &str| {
        project
            .write("a.s", format!("f: {lines}\nret"))
            .sh("llvm-mc -triple=aarch64 -mattr=+v8.8a,+mte,+rand,+tme,+ls64 -filetype=obj a.s -o a.o");
        warnings(&project.json(&format!("inspect a.o -d {device}"), 0)).join(", ")
    };
    for (line, feature) in [
        ("fjcvtzs w0, d0", "jsconv"),
        ("cfinv", "flagm"),
        ("axflag", "altnzcv"),
        ("sb", "sb"),
        ("mrs x0, rndr", "rand"),
        ("dc cvap, x0", "ccpp"),
        ("dc cvadp, x0", "ccdp"),
        ("wfet x0", "wfxt"),
        ("bc.eq f", "hbc"),
        ("ldapr x0, [x1]", "rcpc"),
        ("retaa", "pauth"),
        ("tcommit", "tme"),
        ("ld64b x0, [x8]", "ls64"),
        ("msr dit, #1", "dit"),
        ("stg x0, [x0]", "mte"),
    ] {
        assert_eq!(needs(line, "nexus-5x"), format!("needs `{feature}`"));
    }
    assert_eq!(needs("paciasp\nbti c\nmrs x0, tpidr_el0\ncrc32b w0, w0, w1", "nexus-5x"), "");
    assert_eq!([needs("crc32b w0, w0, w1", "iphone-6"), needs("crc32b w0, w0, w1", "iphone-8")], ["needs `crc`", ""]);
    assert_eq!(
        [needs("mrs x0, midr_el1", "nexus-5x"), needs("mrs x0, midr_el1", "pixel-8")],
        ["this kernel does not answer", ""]
    );
}

#[test]
fn stripping_hides_nothing_and_blames_no_other_function() {
    let project = empty();
    project.write(
        "a.c",
        "__attribute__((noipa)) static int hidden(int a, int b) { return a / b; }
         int pick(int n) { switch (n) { case 0: return 0xfb90f0f1; case 1: return 0xf0f1fb90; case 2: return pick(n - 2) + 7; default: return 0xe710f110; } }
         int (*const table[])(int, int) = { hidden };",
    );
    for set in ["-mthumb", "-marm"] {
        project.sh(&format!("arm-linux-gnueabihf-gcc -O1 -s -shared -fPIC -mcpu=cortex-a15 {set} a.c -o a.so"));
        let report = project.json("inspect a.so -d nexus-s", 0);
        assert_eq!(warnings(&report), ["needs `hwdiv`"], "{set}");
        let finding = &report.findings("warning", "illegal-instruction")[0];
        assert!(finding.get("symbol").is_none() && !finding.text("message").contains("likewise"), "{set}");
        assert_has(finding.text("message"), "has `sdiv r0, r0, r1`");
    }

    project.write("b.cc", "int bump(int *p) { if (!p) throw 1; return __atomic_add_fetch(p, 1, __ATOMIC_SEQ_CST); }");
    project.sh("aarch64-linux-gnu-g++ -O1 -s -shared -fPIC -moutline-atomics -static-libgcc b.cc -o b.so");
    assert_eq!(warnings(&project.json("inspect b.so -d nexus-5x", 0)), [""; 0]);
}
