use crate::project::{Project, assert_has};

const ECHO: &str = r#"
    device "a" { arch "armv7"; }
    device "b" { arch "arm64"; }
    target "echo" toolchain="native" { sources "echo.c"; run "never" { expect stdout="never"; }; }
"#;

fn echo() -> Project {
    let project = Project::new(ECHO);
    project.write("echo.c", "#include <stdio.h>\nint main(int argc, char **argv) { printf(\"%s %c\", argv[argc - 1], getchar()); return argc; }");
    project
}

#[test]
fn run_attaches_the_program_and_gives_no_verdict() {
    let project = echo();
    assert_eq!(project.sh("echo x | $HANDHELD run echo -d a -- --json word; echo \" $?\""), "word x 3\n");
    assert_has(&project.run("run echo", 2).1, "choose one of a and b");
    project.write("echo.c", "oops");
    assert_eq!(project.run("run echo -d a", 1).0, "");
}

#[test]
fn clean_removes_only_what_builds_made() {
    let project = echo();
    project.json("build --no-validate", 0);
    project.run("clean", 0);
    assert!(!project.has("out"));
    assert_eq!(project.json("build --no-validate", 0).ran(), 0);
    project.write("out/mine.txt", "").write("mobile.kdl", "broken {");
    project.run("clean", 0);
    assert_eq!(project.sh("ls -A out"), "mine.txt\n");
}

#[test]
fn a_terminal_gets_a_bar_and_a_grid_and_a_pipe_gets_lines() {
    let project = echo();
    let screen = project
        .sh("TERM=xterm NO_COLOR=1 script -qec 'stty cols 100 rows 30; $HANDHELD build --no-validate' /dev/null");
    assert_has(&screen, "/10 actions");
    assert_has(&screen, "       a       b\r\necho   built   built\r\n");
    let (stdout, stderr) = project.run("build --no-validate", 0);
    assert_eq!((&*stdout, &*stderr), ("built   echo/a\nbuilt   echo/b\n\n2 built; 8 actions: 0 ran, 8 cached\n", ""));
}

#[test]
fn the_manifest_is_found_from_anywhere() {
    let project = echo();
    project.write("deep/er/.keep", "").write("other/named.kdl", "device \"only\"");
    assert_has(&project.run("-C deep/er check", 0).0, "2 cells");
    assert_has(&project.run("-C other devices -f named.kdl", 0).0, "only");
    assert_has(&project.run("check -f gone.kdl", 2).0, "cannot read this file");
    assert_has(&project.run("-C .. check", 2).0, "no mobile.kdl");
}

#[test]
fn every_command_has_an_example_and_usage_errors_are_json_too() {
    let project = echo();
    for command in ["build", "run", "check", "devices", "doctor", "graph", "compdb", "clean", "cache"] {
        assert_has(&project.run(&format!("{command} --help"), 0).0, &format!("\n  handheld {command}"));
    }
    for args in ["build -j 0", "build --rerun-all", "-C gone check"] {
        assert_eq!(project.json(args, 2).list("findings")[0]["code"], "bad-input");
    }
}
