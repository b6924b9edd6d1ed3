use crate::project::{Project, assert_has};

const ENGINES: [&str; 2] = ["embedded", "node"];

#[test]
fn a_refused_allocation_and_an_overflow_fail_on_either_engine() {
    for engine in ENGINES {
        let device = format!(r#"emulator "{engine}"; heap max="24MiB"; stack "64KiB""#);
        let project = Project::one_cell(
            "wasi",
            &device,
            r#"sources "hoard.c"; run "fits" { args "20"; }; run "not" { args "30"; }"#,
        );
        let cell = project.json("build", 1).cell("app/d");
        assert!(cell.text("emulator").starts_with(engine) && cell.failed_runs("heap-exhausted") == ["not"], "{cell:?}");
        let project = Project::one_cell(
            "wasi",
            &device,
            r#"sources "descend.c"; run "fits" { args "50"; }; run "not" { args "100"; }"#,
        );
        assert_eq!(project.json("build", 1).cell("app/d").failed_runs("stack-overflow"), ["not"]);
    }
}

#[test]
fn fit_finds_the_memory_to_the_page() {
    let project = Project::one_cell("wasi", "", r#"sources "hoard.c"; flags "-O2"; run "r" { args "30"; }"#);
    let needed = project.json("fit", 0).cell("app/d").number("/fit/heap.max/needed");
    project.json(&format!("build --set heap.max={needed}"), 0);
    project.json(&format!("build --set heap.max={}", needed - 65536), 1).cell("app/d").error("heap-exhausted");
    project.json("build --set heap.initial=64KiB", 1).cell("app/d").error("heap-exhausted");
}

#[test]
fn a_run_gets_its_arguments_files_and_environment() {
    for engine in ENGINES {
        let body = r#"sources "show.cpp"; run "r" { args "data/a.txt"; env WHO="me"; files "data/*"; expect exit=200 stdout="me read one"; }"#;
        let project = Project::one_cell("wasi", &format!("emulator \"{engine}\""), body);
        project.write("data/a.txt", "one").write(
            "show.cpp",
            r#"#include <cstdio>
            #include <cstdlib>
            #include <string>
            int main(int, char **words) {
                char line[9];
                printf("%s", (std::string(getenv("WHO")) + " read " + fgets(line, 9, fopen(words[1], "r"))).c_str());
                return 200;
            }"#,
        );
        project.json("build", 0);
    }
}

#[test]
fn a_program_that_never_ends_is_stopped_or_timed_out() {
    let project = Project::one_cell(
        "wasi",
        "",
        r#"sources "loop.c"; run "a" { until stdout="ready"; }; run "b" { timeout "1s"; }"#,
    );
    project.write("loop.c", "#include <unistd.h>\nint main(void) { write(1, \"rea\", 3); write(1, \"dy\", 2); for (volatile int i;; i = 0); }");
    assert_eq!(project.json("build", 1).cell("app/d").failed_runs("timeout"), ["b"]);
}

#[test]
fn traps_and_unknown_imports_are_named() {
    for (source, code, words) in [
        ("int main(void) { __builtin_trap(); }", "unexpected-exit", "unreachable"),
        (
            r#"__attribute__((import_name("draw"))) int draw(void); int main(void) { return draw(); }"#,
            "unexpected-exit",
            "draw",
        ),
        (
            "volatile int n; int f(void) { return n ? 0 : f() + f(); } int main(void) { return f(); }",
            "stack-overflow",
            "engine's own stack",
        ),
    ] {
        let project = Project::one_cell("wasi", "", r#"sources "m.c"; flags "-O1""#);
        project.write("m.c", source);
        assert_has(project.json("build", 1).cell("app/d").error(code).text("message"), words);
    }
}

#[test]
fn the_browser_and_the_chosen_engine_are_not_passed_over() {
    let project = Project::one_cell("wasi", "", r#"sources "hello.c""#);
    assert_eq!(project.run("run app", 0).0, "hello\n");
    let cell = project.json("build --set browser=safari:9.3", 1).cell("app/d");
    assert!(cell.findings("error", "wasm-feature").iter().any(|error| error.text("message").contains("`bigint`")));
    assert!(project.json("build --set emulator=jsc", 0).cell("app/d").unenforced().contains(&"emulator".into()));
}

#[test]
fn a_driver_calls_a_library_under_the_same_limits() {
    let body = r#"sources "lib.c"; link-flags "-Wl,--export=take"; run "api" { driver "api.js"; }"#;
    let project = Project::one_cell("wasi", "", body);
    project.write("lib.c", "#include <stdlib.h>\nvoid *take(int mib) { return malloc(mib << 20); }");
    project.write("api.js", "require(process.argv[2]).take(30);");
    project.json("build", 0);
    project.json("build --set heap.max=24MiB", 1).cell("app/d").error("heap-exhausted");
}
