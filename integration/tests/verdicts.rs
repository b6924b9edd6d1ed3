use crate::project::{Project, assert_has};

fn two_programs(toolchain: &str, body: &str, rest: &str) -> Project {
    let project = Project::new(&format!(
        r#"
        device "d" {{ arch "arm64"; }}
        target "bad" toolchain="{toolchain}" {{
            sources "bad.c"
            {rest}
        }}
        target "good" toolchain="{toolchain}" {{ sources "hello.c"; }}
        "#
    ));
    project.write(
        "bad.c",
        format!("#include <stdio.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {{ {body} }}\n"),
    );
    project
}

#[test]
fn each_bad_ending_fails_its_own_cell_every_time() {
    for toolchain in ["native", "emscripten"] {
        for (body, rest, code, words) in [
            ("oops", "", "action-failed", "oops"),
            (r#"puts("why"); return 4;"#, "", "unexpected-exit", "exited with 4, where exit code 0 was expected\nwhy"),
            ("abort();", r#"run "r" { expect exit=1; }"#, "unexpected-exit", "in run \"r\""),
            (
                r#"fputs("ok\n", stderr);"#,
                r#"run "r" { expect stdout="ok"; }"#,
                "unexpected-output",
                "does not contain \"ok\"",
            ),
            ("for (;;);", r#"run "r" { timeout "500ms"; }"#, "timeout", "after 500ms"),
        ] {
            let project = two_programs(toolchain, body, rest);
            for _ in 0..2 {
                let report = project.json("build", 1);
                assert_eq!(report.statuses(), "bad/d failed, good/d passed");
                assert_has(report.cell("bad/d").error(code).text("message"), words);
                assert!(report.ran() > 0, "a failure is never cached");
            }
        }
    }
}

#[test]
fn a_run_gets_its_arguments_and_variables_and_nothing_else() {
    let body =
        r#"printf("[%s|%s|%s|%d]", argv[1], getenv("LEVEL"), getenv("SECRET") ? "leaked" : "", getchar()); return 3;"#;
    let run = r#"run "r" { args "$(a) 'b'"; env LEVEL="x,y"; expect exit=3 stdout="[$(a) 'b'|x,y||-1]"; }"#;
    for toolchain in ["native", "emscripten"] {
        let mut project = two_programs(toolchain, body, run);
        project.env.push(("SECRET", "1".into()));
        assert_eq!(project.json("build bad", 0).statuses(), "bad/d passed");
    }
}

#[test]
fn a_cached_run_is_held_to_a_new_expectation() {
    let project = two_programs("native", r#"puts("one");"#, r#"run "r" { expect stdout="one"; }"#);
    project.json("build", 0);
    project.manifest(&project.read("mobile.kdl").replace("stdout=\"one\"", "stdout=\"two\""));
    project.json("build", 1).cell("bad/d").error("unexpected-output");
}

#[test]
fn one_failed_run_among_several_fails_the_cell() {
    let project = two_programs("native", "return argc - 1;", r#"run "fine"; on "d" { run "not" { args "x"; }; }"#);
    assert_has(project.json("build", 1).cell("bad/d").error("unexpected-exit").text("message"), "run \"not\"");
}

#[test]
fn allowing_a_cause_does_not_excuse_the_exit_code() {
    let project = two_programs("native", "for (;;);", r#"allow "timeout"; run "r" { timeout "300ms"; }"#);
    let cell = project.json("build", 1).cell("bad/d");
    assert_eq!(cell.findings("note", "timeout").len(), 1);
    cell.error("unexpected-exit");
}

#[test]
fn an_allow_that_matches_nothing_is_a_warning() {
    let project = two_programs("native", "return 0;", r#"allow "timeout""#);
    assert_eq!(
        project.json("build", 0).cell("bad/d").findings("warning", "manifest")[0]["line"],
        project.line_of("allow")
    );
}

#[test]
fn a_flood_of_output_is_cut_and_cannot_drive_the_terminal() {
    let body = r#"for (int i = 0; i < 600000; i++) puts("\033[2J\033]0;title\a flood flood"); puts("last"); return 1;"#;
    let (stdout, _) = two_programs("native", body, "").run("build bad", 1);
    assert!(stdout.len() < 10_000 && !stdout.contains(['\x1b', '\x07']), "{stdout}");
    assert_has(&stdout, "last");
}

#[test]
fn all_four_statuses_and_the_flags_that_change_them() {
    let project = Project::new(
        r#"
        device "phone" { arch "arm64"; }
        device "browser"
        target "lib" toolchain="native" kind="library" { sources "hello.c"; devices "phone"; }
        target "app" toolchain="native" { sources "hello.c"; budget size="1MiB"; }
        "#,
    );
    let report = project.json("build -j 1", 0);
    assert_eq!(report.statuses(), "lib/phone built, app/phone passed, app/browser skipped");
    assert_has(report.cell("app/browser").text("reason"), "no `arch`");
    let cell = report.cell("app/phone");
    assert_eq!(cell["outputs"], serde_json::json!(["out/phone/app/app"]));
    assert_eq!(cell["metrics"]["size"], project.root.join("out/phone/app/app").metadata().unwrap().len());
    assert_eq!(
        project.json("build --no-validate", 0).statuses(),
        "lib/phone built, app/phone built, app/browser skipped"
    );
    assert_eq!(
        project.json("build --require-passed", 1).statuses(),
        "lib/phone built, app/phone passed, app/browser failed"
    );
    project.json("build -d phone --require-passed --no-validate", 1).cell("app/phone").error("not-enforced");
}

#[test]
fn no_allow_passes_a_run_that_its_watcher_did_not_see() {
    let project = Project::one_cell(
        "emscripten",
        "",
        r#"sources "hello.c"; allow "unexpected-exit"; run "r" { driver "idle.js"; }"#,
    );
    project.write("idle.js", "").json("build", 1).cell("app/d").error("action-failed");
}

#[test]
fn a_cell_that_only_the_command_line_makes_is_checked_like_the_others() {
    let project = Project::new(
        r#"device "d" { arch "arm64"; }
        device "half" abstract=#true { arch "arm64"; cpu "cortex-a9"; }
        target "app" toolchain="external" platform="native" { on "d" { output "hello.c"; }; }"#,
    );
    assert_has(project.json("build -d nexus-5", 2).error("manifest").text("message"), "has no output");
    let (stdout, stderr) = project.run("flags -d half --format cc", 2);
    assert!(stdout.is_empty() && stderr.contains("cortex-a9"), "{stderr}");
}
