//! `matrix`, the workflows, and what a CI system is told.

use serde_json::Value;

use crate::project::{CHECKOUT, Project, Report, assert_has};
use crate::readme::{blocks, in_shell};

/// "legacy" alone names a built-in device, which `-d` would give to the others too.
const FLEET: &str = r#"
    device "phone-6" { arch "arm64"; tags "new"; }
    device "phone_6" { arch "arm64"; }
    device "4s" { arch "armv7"; }
    device "default" { heap max="32MiB"; }
    step "notes" { command "touch" "{output}"; output "notes.txt"; }
    target "app" toolchain="native" { sources "hello.c"; }
    target "web" toolchain="wasi" { sources "hello.c"; devices "!4s"; }
    target "legacy" toolchain="native" { sources "hello.c"; devices "nexus-5" "phone-6"; }"#;

const RUDE: &str = r#"#include <stdio.h>
    int main(void) {
        puts("]]><script>x()</script>\1\xef\xbf\xbf | [a](b)\n::error::forged\n  ::stop-commands::x\n##vso[task.complete]\n##[error]y");
        return 1;
    }"#;

fn cells(project: &Project, args: &str) -> Vec<String> {
    let report = project.json(&format!("build --dry-run {args}"), 0);
    assert_eq!(report["steps"].as_array().unwrap().is_empty(), args.starts_with("web -d"), "{args}");
    report.list("cells").iter().map(Report::name).collect()
}

#[test]
fn the_jobs_cover_every_cell_exactly_once() {
    let project = Project::new(FLEET);
    for selection in
        ["", "-d arch:arm64", "-d '!tag:new' --set heap.max=64MiB", "web -d 'phone*'", "-d iphone-6 -d nexus-5"]
    {
        let mut all = cells(&project, selection);
        all.sort();
        for grouping in ["device", "arch", "toolchain"] {
            let mut command = project.command(&format!("matrix {selection} --format github --group-by {grouping}"));
            let line = String::from_utf8(command.env("PATH", "").output().unwrap().stdout).unwrap();
            assert_eq!(line.lines().count(), 1);
            let jobs = Report(serde_json::from_str(&line).unwrap()).list("include");
            let mut covered: Vec<_> = jobs.iter().flat_map(|job| cells(&project, job.text("args"))).collect();
            covered.sort();
            assert_eq!(covered, all, "{selection} by {grouping}: {line}");
            assert!(jobs.iter().all(|job| job.text("args").contains("--set") == selection.contains("--set")));
        }
    }
    let keys =
        |args: &str| project.json(&format!("matrix --format github -d 4s {args}"), 0)["jobs"][0]["cache-key"].clone();
    assert!(keys("") == keys("") && keys("") != keys("--set stack=64KiB"));
}

#[test]
fn too_many_jobs_or_none_is_an_error_with_a_way_out() {
    let devices =
        |count| (0..count).map(|number| format!("device \"d{number}\" {{ arch \"arm64\"; }}\n")).collect::<String>();
    let target = r#"target "app" toolchain="native" { sources "hello.c"; }"#;
    for (system, limit) in [("github", 256), ("gitlab", 500), ("buildkite", 500)] {
        let project = Project::new(&(devices(limit) + target));
        project.run(&format!("matrix --format {system}"), 0);
        project.manifest(&(devices(limit + 1) + target));
        let (stdout, stderr) = project.run(&format!("matrix --format {system}"), 2);
        assert!(stdout.is_empty() && stderr.contains(&limit.to_string()) && stderr.contains("--group-by"), "{stderr}");
        project.run(&format!("matrix --format {system} --group-by arch"), 0);
    }
    assert_has(&Project::new(&(devices(1) + target)).run("matrix --format azure -d '!d0'", 2).1, "no cell is selected");
}

fn check_schema(project: &Project, schema: &str, file: &str) {
    project.sh(&format!("check-jsonschema --builtin-schema vendor.{schema} {file}"));
}

#[test]
fn each_system_accepts_its_matrix_and_its_workflow() {
    let project = Project::new(FLEET).with_tools(&["python"]);
    project.sh("cp mobile.kdl 'a $b: #c.kdl' && git init -q");
    for (system, schema, workflow) in [
        ("github", "github-workflows", ".github/workflows/handheld.yml"),
        ("gitlab", "gitlab-ci", ".gitlab-ci.yml"),
        ("azure", "azure-pipelines", "azure-pipelines.yml"),
        ("buildkite", "buildkite", ".buildkite/pipeline.yml"),
    ] {
        assert_eq!(project.json(&format!("init --ci {system}"), 0)["written"][0], workflow);
        assert_eq!(
            project.read(workflow),
            std::fs::read_to_string(format!("{CHECKOUT}/integration/ci/{system}.yml")).unwrap()
        );
        check_schema(&project, schema, workflow);
        assert_has(&project.run(&format!("init --ci {system}"), 2).0, "exists already");
        let (matrix, _) = project.run(&format!("matrix --format {system} -f 'a $b: #c.kdl'"), 0);
        project.write(&format!("{system}.yml"), matrix);
    }

    assert_eq!(project.read("mobile.kdl"), FLEET);

    // As the workflow completes the child pipeline.
    let workflow = project.read(".gitlab-ci.yml");
    let added = workflow.split("'END'\n").nth(1).unwrap().split("      END").next().unwrap().replace("\n      ", "\n");
    project.write("child.yml", project.read("gitlab.yml") + &added);
    check_schema(&project, "gitlab-ci", "gitlab.yml child.yml");
    check_schema(&project, "buildkite", "buildkite.yml");
    assert_has(&project.read("buildkite.yml"), "'a $$b: #c.kdl'");
    let legs: Value = serde_json::from_str(&project.read("azure.yml")).unwrap();
    assert_eq!(
        legs.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["phone_6", "phone_6_2", "on_4s", "default", "nexus_5"]
    );

    let script =
        project.read("gitlab.yml").lines().find_map(|line| line.strip_prefix("  script: ").map(String::from)).unwrap();
    let [script]: [String; 1] = serde_json::from_str(&script).unwrap();
    project.sh(&script.replacen("handheld", "\"$HANDHELD\"", 1));
    assert!(project.has("reports/phone-6.xml") && project.has("reports/phone-6.json"));
}

#[test]
fn the_workflows_take_this_version_from_its_release() {
    let (project, version) = (Project::new(""), env!("CARGO_PKG_VERSION"));
    for name in ["github.yml", "gitlab.yml", "azure.yml", "buildkite-hook.sh"] {
        let text = std::fs::read_to_string(format!("{CHECKOUT}/integration/ci/{name}")).unwrap();
        assert_has(&text.replace('=', ": "), &format!("HANDHELD_VERSION: {version}\n"));
        assert!(!text.contains("{0}:") || text.contains(&format!("{{0}}:{version}'")), "{name}");
    }

    let release = format!("../repository/releases/download/v{version}");
    project
        .script("handheld", "echo released")
        .sh(&format!("mkdir -p {release} && tar -czf {release}/handheld-x86_64-unknown-linux-gnu.tar.gz handheld"));
    let hook = format!(". '{CHECKOUT}/integration/ci/buildkite-hook.sh' && handheld");
    let said = project.sh(&format!("HOME=$PWD HANDHELD_GIT=\"file://${{PWD%/*}}/repository.git\" bash -c \"{hook}\""));
    assert_eq!(said, "released\n");
}

#[test]
fn the_commands_of_the_workflow_in_the_docs_plan_and_build() {
    let workflow = blocks(include_str!("../../docs/ci.md"), "yaml")[0];
    let commands: Vec<_> = workflow.lines().filter_map(|line| Some(line.split_once(" run: ")?.1)).collect();
    let project = Project::one_cell("wasi", "", r#"sources "hello.c""#).with_own_cache();
    in_shell(&project, &format!("GITHUB_OUTPUT=outputs\n{}", commands[0]));
    let matrix = serde_json::from_str(project.read("outputs").strip_prefix("matrix=").unwrap()).unwrap();
    let job = &Report(matrix).list("include")[0];
    let filled = |command: String, field| command.replace(&format!("${{{{ matrix.{field} }}}}"), job.text(field));
    in_shell(&project, &["args", "name"].into_iter().fold(commands[1].into(), filled));
    assert_eq!(project.json("report reports/d.json", 0).statuses(), "app/d passed");
}

#[test]
fn init_writes_a_manifest_and_a_workflow_together() {
    let project = Project::new(r#""hello.c""#);
    project.sh("rm mobile.kdl");
    assert_eq!(project.json("init --ci github", 0)["written"].as_array().unwrap().len(), 2);
    assert_eq!(project.json("matrix --format github", 0).list("jobs").len(), 3);
}

#[test]
fn github_gets_one_annotation_for_a_line_and_no_command_from_a_program() {
    let mut project = Project::new(
        r#"device "base" abstract=#true {
            heap max="1MiB"
        }
        device "a" extends="base" { arch "arm64"; }
        device "b" extends="base" { arch "armv7"; }
        target "big" toolchain="native" { sources "big.c"; }
        target "rude" toolchain="native" { sources "rude.c"; devices "a"; } // ##[error]z"#,
    );
    project.write("rude.c", RUDE).write("big.c", "#include <stdlib.h>\nint main(void) { return !malloc(9000000); }");
    assert!(!project.run("build", 1).0.contains("::error file"), "only on GitHub");
    let (summary, checkout) = (project.beside("summary.md"), project.beside(""));
    project.env = vec![
        ("GITHUB_ACTIONS", "true".into()),
        ("GITHUB_STEP_SUMMARY", summary.clone().into()),
        ("GITHUB_WORKSPACE", checkout.into()),
    ];
    for args in ["build -v --report r.json", "build --json", "report r.json"] {
        let (stdout, stderr) = project.run(args, 1);
        let printed = format!("{stdout}{stderr}");
        let commands: Vec<_> = printed.lines().filter(|line| line.trim_start().starts_with("::")).collect();
        assert_eq!(commands.len(), 2, "{printed}");
        assert_has(commands[0], "::error file=my $project%2C é/mobile.kdl,line=2,title=heap-exhausted::big/a: ");
        assert!(commands[0].contains("%0Afix: try `heap max=") && commands[0].ends_with("also in big/b"));
        assert!(printed.contains("forged") && !printed.contains("##vso[") && !printed.contains("##["), "{printed}");
        assert!(
            !args.contains("--json") || serde_json::from_str::<Value>(&stdout).unwrap().to_string().contains("##vso[")
        );
    }
    let summary = std::fs::read_to_string(summary).unwrap();
    assert_eq!(summary.matches("| **failed** | big | b |").count(), 3, "{summary}");
    assert!(!summary.contains("<script>"));
}

#[test]
fn junit_has_a_case_for_each_cell_and_shows_no_pass_that_was_not_one() {
    let project = Project::new(
        r#"device "a" { arch "arm64"; }
        device "web" {}
        target "good" toolchain="native" { sources "hello.c"; }
        target "rude" toolchain="native" { sources "rude.c"; devices "a"; }
        target "part" toolchain="native" kind="library" { sources "shade.c"; devices "a"; }"#,
    );
    project.write("rude.c", RUDE);
    let count = |path: &str| project.sh(&format!("xmllint --xpath 'count({path})' new/r.xml")).trim().to_owned();
    let counts = || ["//testcase", "//failure", "//skipped", "//error"].map(count);
    project.run("build --junit new/r.xml", 1);
    assert_eq!(counts(), ["4", "1", "1", "0"]);
    assert_eq!(count(r#"//testcase[@name="rude"][@classname="a"]/failure[contains(., "]]><script>")]"#), "1");
    project.run("build --no-validate --junit new/r.xml", 0);
    assert_eq!(counts(), ["4", "0", "3", "0"]);
    project.run("build nothing --junit new/r.xml", 2);
    assert_eq!(counts(), ["1", "0", "0", "1"]);
    assert_has(&project.run("build good --junit mobile.kdl/r.xml", 2).0, "cannot write mobile.kdl/r.xml");
}
