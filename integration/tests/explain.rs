//! The ways to see what a build does, and why.

use serde_json::Value;

use crate::project::{Project, assert_has};

fn project() -> Project {
    let project = Project::new(
        r#"
        device "d" { arch "arm64"; }
        step "gen" { command "cp" "a \"b\" <c>.in" "{output}"; inputs "*.in"; output "gen.h"; }
        target "app" toolchain="native" { sources "main.c"; includes "step:gen"; defines "TEXT=\"a b\""; flags "-O1"; }
        "#,
    );
    project.write("main.c", "#include \"own.h\"\n#include \"gen.h\"\nint main(void) { return sizeof TEXT != 4; }");
    project.write("own.h", "").write("a \"b\" <c>.in", "");
    project
}

fn first_reason(project: &Project, args: &str) -> String {
    let explanation = project.json(&format!("build {args}"), 0).list("explanations").remove(0);
    format!("{}: {}", explanation.text("action"), explanation.text("reason"))
}

#[test]
fn explain_names_the_input_flag_or_tool_that_changed() {
    let project = project();
    assert_eq!(first_reason(&project, "--explain"), "run step gen: it has not run here before");
    project.write("own.h", "// edited");
    assert_eq!(first_reason(&project, "--explain"), "compile main.c: own.h changed");
    project.write("main.c", project.read("main.c") + "\n");
    assert_eq!(first_reason(&project, "--explain"), "compile main.c: main.c changed");
    project.manifest(&project.read("mobile.kdl").replace("-O1", "-O2"));
    assert_eq!(first_reason(&project, "--explain"), "compile main.c: its arguments gained -O2 and lost -O1");
    assert_has(
        &first_reason(&project, "--explain --set page-size=16KiB"),
        "link app: its arguments gained -Wl,-z,max-page-size=16384",
    );
    project.manifest(&(project.read("mobile.kdl") + r#"toolchain "native" { cc "clang"; }"#));
    assert_has(
        &project.run("build --explain", 0).0,
        "had to compile main.c: the tool is clang and no longer aarch64-linux-gnu-gcc",
    );
    assert!(project.json("build --explain", 0).list("explanations").is_empty());
}

#[test]
fn a_dry_run_says_what_would_run_and_changes_nothing() {
    let project = project();
    std::fs::remove_dir_all(&project.cache).unwrap();
    let report = project.json("build --dry-run", 0);
    assert_eq!((report.ran(), report.list("explanations").len(), report.statuses().as_str()), (0, 8, "app/d skipped"));
    assert!(!project.has("out") && !project.cache.exists());

    project.json("build", 0);
    assert_has(&project.run("build --dry-run", 0).0, "up to 0 would run");
    project.write("own.h", "#error");
    let (before, (stdout, _)) = (project.tree("out"), project.run("build --dry-run", 0));
    assert_has(
        &stdout,
        "would compile main.c: own.h changed\nwould link app: if `compile main.c` changes its inputs\n",
    );
    assert_eq!(project.tree("out"), before);
    project.write("own.h", "").run("cache trim --to 0", 0);
    assert_has(&project.run("build --dry-run", 0).0, "would run step gen: its result is no longer in the cache");
}

#[test]
fn rerun_runs_everything_and_a_failure_then_sticks() {
    let project = Project::new("");
    let flag = project.beside("broken");
    project.manifest(&format!(
        r#"step "flaky" {{ command "sh" "-c" "touch o; test ! -e {}"; output "o"; }}"#,
        flag.display()
    ));
    project.settle("build");
    assert_eq!(project.json("build --rerun", 0).ran(), 1);
    std::fs::write(flag, "").unwrap();
    project.json("build --rerun", 1);
    project.json("build", 1);
}

#[test]
fn rerun_replaces_a_result_for_every_checkout() {
    let [first, mut second] =
        [(); 2].map(|()| Project::new(r#"step "now" { command "sh" "-c" "date +%s%N > o"; output "o"; }"#));
    second.cache.clone_from(&first.cache);
    first.settle("build");
    second.settle("build");
    first.json("build --rerun", 0);
    assert_eq!(second.json("build", 0).ran(), 0);
    assert_eq!(first.tree("out"), second.tree("out"));
}

#[test]
fn fail_fast_skips_what_has_not_started() {
    let project = Project::new(
        r#"
        device "d" { arch "arm64"; }
        target "bad" toolchain="native" { sources "bad.c"; }
        target "good" toolchain="native" { sources "hello.c"; }
        "#,
    );
    project.write("bad.c", "oops");
    let report = project.json("build -j1 --fail-fast", 1);
    assert_eq!((report.statuses().as_str(), report.ran()), ("bad/d failed, good/d skipped", 1));
    assert_has(report.cell("good/d").text("reason"), "--fail-fast");
    project.json("build good", 0);
    assert_eq!(project.json("build -j1 --fail-fast", 1).statuses(), "bad/d failed, good/d passed", "it is cached");
}

#[test]
fn a_trace_has_each_action_after_those_that_it_needs() {
    let project = project();
    project.json("build -j2 --trace trace.json", 0);
    let trace: Value = serde_json::from_str(&project.read("trace.json")).unwrap();
    let span = |name: &str| {
        let event = trace["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == name).unwrap();
        assert_eq!(event["ph"], "X");
        let [start, length] = ["ts", "dur"].map(|field| event[field].as_u64().unwrap());
        start..start + length
    };
    let chain = ["plan", "run step gen", "compile main.c", "link app", "run app/d", "publish"].map(span);
    assert!(chain.windows(2).all(|pair| pair[0].end <= pair[1].start), "{chain:?}");
    project.json("build --trace mobile.kdl/folder.json", 2);
}

#[test]
fn the_graph_keeps_names_as_text() {
    let project = project();
    let drawn = project.sh("$HANDHELD graph | dot -Tsvg");
    assert_has(&drawn, ">a &quot;b&quot; &lt;c&gt;.in<");
    assert_eq!((drawn.matches("class=\"node\"").count(), drawn.matches("class=\"edge\"").count()), (10, 10));
    assert_has(&project.run("graph --format mermaid", 0).0, "f0([\"a #34;b#34; #60;c#62;.in\"])\n    f0 --> a0\n");
    assert!(!project.has("out"));
}

#[test]
fn the_compilation_databases_commands_work() {
    let project = project();
    project.json("build gen", 0);
    let database: Value = serde_json::from_str(&project.run("compdb", 0).0).unwrap();
    let [entry] = &database.as_array().unwrap()[..] else { panic!("{database}") };
    assert_eq!((entry["file"].as_str(), entry["directory"].as_str()), (Some("main.c"), project.root.to_str()));
    project.sh(&shlex::try_join(entry["arguments"].as_array().unwrap().iter().map(|word| word.as_str().unwrap())).unwrap());
    assert_has(&project.sh("readelf -h main.o"), "AArch64");
}
