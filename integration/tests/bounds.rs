//! Input past each stated limit.

use std::io::Write;

use crate::project::{Project, assert_has};

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn a_manifest_that_is_too_large_is_refused() {
    let project = Project::new(r#"include "part-*.kdl""#);
    (0..9)
        .for_each(|number| _ = project.write(&format!("part-{number}.kdl"), format!("/*{}*/", " ".repeat(1_000_000))));
    assert_has(project.json("check", 2).error("manifest").text("message"), "8MiB together");

    let devices = repeated(500, |number| format!(r#"device "d{number}""#));
    project.manifest(&(devices + &repeated(201, |number| format!(r#"target "t{number}" toolchain="wasi""#))));
    assert_eq!(project.json("check", 2).error("manifest")["line"], project.line_of("t200"));
}

#[test]
fn steps_that_multiply_their_files_are_refused() {
    let outputs = repeated(800, |number| format!(r#"output "{{stem}}-{number}""#));
    let step = |name, each| format!(r#"step "{name}" each="{each}" {{ command "touch" "{{output}}"; {outputs} }}"#);
    let project = Project::new(&[step("a", "mobile.kdl"), step("b", "step:a"), step("c", "step:b")].join("\n"));
    let error = project.json("check", 2).error("manifest");
    assert_eq!(error["line"], project.line_of("step:b"));
    assert_has(error.text("message"), "500000 actions");
}

#[test]
fn too_many_actions_are_refused_before_they_take_memory() {
    let step = |number: usize| {
        let each = if number == 0 { "in/*".into() } else { format!("step:s{}", number - 1) };
        format!(r#"step "s{number}" each="{each}" {{ command "cp" "{{input}}" "{{output}}"; output "{{stem}}"; }}"#)
    };
    let project = Project::new(&repeated(260, step));
    (0..2000).for_each(|number| _ = project.write(&format!("in/{number}"), ""));
    let printed = project.sh("/usr/bin/time -f %M $HANDHELD build 2>&1 || true");
    assert_has(&printed, "500000 actions");
    assert!(peak_mebibytes(&printed) < 150, "{printed}");
}

#[test]
fn what_passing_commands_print_does_not_add_up_in_memory() {
    let project = Project::new(
        r#"step "s" each="in/*" { command "sh" "-c" "yes | head -c 4000000; : > $0" "{output}"; output "{stem}"; }"#,
    );
    (0..50).for_each(|number| _ = project.write(&format!("in/{number}"), ""));
    for _ in 0..2 {
        let printed = project.sh("touch mobile.kdl; /usr/bin/time -f %M $HANDHELD build -q -j1 2>&1");
        assert!(peak_mebibytes(&printed) < 150, "{printed}");
    }
}

/// From the last line, which GNU's `time` has written.
fn peak_mebibytes(printed: &str) -> u64 {
    printed.lines().last().unwrap().parse::<u64>().unwrap() / 1024
}

#[test]
fn archives_that_hold_too_much_are_refused() {
    let project = Project::new("");
    let member = format!("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", "a.o/", 0, 0, 0, 644, 0);
    project.write("many.a", "!<arch>\n".to_owned() + &member.repeat(200_001));

    let mut package = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for number in 0..5 {
        package.start_file(format!("lib/arm64-v8a/lib{number}.so"), zip::write::SimpleFileOptions::default()).unwrap();
        package.write_all(b"\x7fELF").unwrap();
    }
    let mut bytes = package.finish().unwrap().into_inner();
    // The directory gives each one's unpacked size.
    let entries: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"PK\x01\x02")).collect();
    entries.into_iter().for_each(|at| bytes[at + 24..at + 28].copy_from_slice(&2_000_000_000u32.to_le_bytes()));
    project.write("bomb.apk", bytes);

    for (file, words) in [("many.a", "200000 members"), ("bomb.apk", "unpack to over 8GiB")] {
        assert_has(&project.run(&format!("inspect {file} -d pixel-8"), 2).0, words);
    }
}
