use serde_json::json;

use crate::project::{Project, assert_has};

#[test]
fn each_makes_an_action_for_every_file_and_steps_chain() {
    let project = Project::new(
        r#"
        step "index" { command "sh" "-c" "cat \"$@\" > all.txt" "sh" "{inputs}"; inputs "step:pack" "head.txt"; output "all.txt"; }
        step "pack" each="art/**/*.png" { command "./pack.sh" "{input}" "{output}"; output "packed/{stem}.pak"; }
        "#,
    );
    project.script("pack.sh", r#"tr a-z A-Z < "$1" > "$2""#).write("head.txt", "head ");
    project.write("art/b.x.png", "b ").write("art/deep/$(a); {output} 'a.png", "a ").write("art/-c.png", "c ");
    let report = project.json("build", 0);
    assert_eq!((report.ran(), project.read("out/_steps/index/all.txt").as_str()), (4, "head A C B "));
    assert_eq!(
        report["steps"][1],
        json!({ "name": "index", "status": "built", "outputs": ["out/_steps/index/all.txt"] })
    );

    project.write("art/b.x.png", "B ");
    assert_eq!(project.json("build", 0).ran(), 1, "its output is the same, so the index is not made again");
    project.sh("rm -r art/deep");
    assert_eq!(project.json("build", 0).ran(), 1);
    assert_eq!(project.tree("out/_steps/pack").into_keys().collect::<Vec<_>>(), ["packed/-c.pak", "packed/b.x.pak"]);
    project.script("pack.sh", r#"cp "$1" "$2""#);
    assert_eq!(project.json("build pack", 0).ran(), 2, "the script is an input without being listed");
}

#[test]
fn a_step_sees_its_inputs_and_nothing_of_the_step_before() {
    let project = Project::new(
        r#"
        step "messy" { command "sh" "-c" "mkdir -p a/b junk; touch a/b/c $TMPDIR/t o; chmod 500 junk; echo spoilt > a/in"; inputs "a/in"; output "o"; }
        step "look" { command "sh" "-c" "seen=$(find . ../t | sort; cat a/in; echo $SECRET); echo $seen > o"; inputs "a/in" "step:messy"; output "o"; }
        step "same" each="*.txt" { command "cp" "{input}" "{output}"; output "{stem}.txt"; }
        "#,
    );
    let mut project = project;
    project.env.push(("SECRET", "leaked".into()));
    project.write("a/in", "kept").write("a/undeclared", "").write("name.txt", "text");
    project.json("build -j1", 0);
    assert_eq!(
        project.read("out/_steps/look/o"),
        ". ./a ./a/in ./out ./out/_steps ./out/_steps/messy ./out/_steps/messy/o kept\n"
    );
    assert_eq!((project.read("a/in"), project.read("out/_steps/same/name.txt")), ("kept".into(), "text".into()));
}

#[test]
fn a_step_in_an_included_file_works_from_its_folder() {
    let project = Project::new(r#"include "art/steps.kdl""#);
    let step = r#"step "s" each="*.png" { command "sh" "join.sh" "{input}" "{output}"; inputs "join.sh" "../{stem}.txt"; output "{stem}"; }"#;
    project
        .write("art/steps.kdl", step)
        .write("art/join.sh", "cat $1 ../*.txt > $2")
        .write("art/a.png", "1")
        .write("a.txt", "2");
    project.json("build", 0);
    assert_eq!(project.read("out/_steps/s/a"), "12");
}

#[test]
fn device_in_a_step_makes_it_and_its_dependents_per_device() {
    let project = Project::new(
        r#"
        device "a"; device "b"
        step "name" { command "sh" "-c" "printf {device} > {output}"; output "name"; }
        step "link" each="step:name" { command "ln" "-s" "{input}" "{output}"; output "link"; }
        "#,
    );
    assert_eq!(project.json("build link -d pixel-8", 0)["steps"][1]["device"], "pixel-8");
    project.json("build", 0);
    let links: Vec<_> = project.tree("out").into_iter().filter(|(name, _)| name.ends_with("/link")).collect();
    assert_eq!(links, ["a", "b", "pixel-8"].map(|device| (format!("{device}/_steps/link/link"), device.into())));
    project.manifest(r#"step "other" { command "touch" "o"; output "o"; }"#);
    project.json("build", 0);
    assert_eq!(project.sh("ls out"), "_steps\n");
}

fn generating(toolchain: &str) -> Project {
    let project = Project::new(&format!(
        r#"
        device "d" {{ arch "arm64"; }}
        step "headers" each="spec/*.in" {{ command "cp" "{{input}}" "{{output}}"; output "{{stem}}.h"; }}
        step "parser" {{ command "sh" "parser.sh"; inputs "parser.sh"; output "parser.c" "parser.h"; }}
        step "forced" {{ command "sh" "-c" "echo '#define FORCED 0' > forced.h"; output "forced.h"; }}
        step "unused" {{ command "false"; output "o"; }}
        target "lib" toolchain="{toolchain}" kind="library" {{ sources "step:parser"; includes "step:headers"; flags "-g"; }}
        target "app" toolchain="{toolchain}" {{
            sources "main.c"; deps "lib"
            inputs "step:forced"; flags "-include" "out/_steps/forced/forced.h"
        }}
        "#
    ));
    project.write("parser.sh", "echo '#define ZERO 0' > parser.h; printf '#include \"parser.h\"\\nint parse(void) { return ZERO; }' > parser.c");
    project.write("spec/code.in", "#define CODE 0\n").write("spec/other.in", "");
    project
        .write("main.c", "#include \"code.h\"\nint parse(void);\nint main(void) { return CODE + parse() + FORCED; }");
    project
}

#[test]
fn generated_sources_and_headers_are_compiled_and_tracked() {
    for toolchain in ["native", "emscripten"] {
        let project = generating(toolchain);
        assert_eq!(project.json("build app lib", 0).statuses(), "lib/d built, app/d passed");
        assert!(!project.sh("strings -a out/d/lib/liblib.a").contains("scratch"));
        project.write("spec/other.in", "nobody includes this");
        assert_eq!(project.json("build app", 0).ran(), 1);
        project.write("spec/code.in", "#define CODE 1\n");
        project.json("build app", 1).cell("app/d").error("unexpected-exit");
    }
}

#[test]
fn a_generated_file_is_never_read_from_the_last_build() {
    let project = generating("native");
    project.json("build app", 0);
    project.write("main.c", "#include \"out/_steps/parser/parser.h\"\nint main(void) { return ZERO; }");
    assert_has(
        project.json("build app", 1).cell("app/d").error("action-failed").text("message"),
        "from the output folder",
    );
}

#[test]
fn a_failed_step_fails_what_needs_it() {
    let project = generating("native");
    let parser = |report: &crate::project::Report| {
        report.list("steps").into_iter().find(|step| step["name"] == "parser").unwrap()
    };
    for (script, words) in
        [("echo sorry >&2; exit 3", "exited with 3\nsorry"), ("touch parser.c", "did not write parser.h")]
    {
        project.write("parser.sh", script);
        let report = project.json("build app", 1);
        assert_has(report.error("action-failed").text("message"), words);
        assert_eq!(report.cell("app/d").error("action-failed")["line"], project.line_of("step \"parser\""));
        assert_eq!(parser(&report)["status"], "failed");
    }
    project.manifest(&project.read("mobile.kdl").replace("\"sh\" \"parser.sh\"", "\"no-such-bison\""));
    let report = project.json("build app", 3);
    assert_has(report.error("tool-missing").text("message"), "no-such-bison");
    assert_eq!(report.statuses(), "app/d failed");
    project.json("check", 0);
}

#[test]
fn an_output_that_is_reached_by_a_link_stays_where_it_is() {
    let project = Project::new("");
    let link = format!("rmdir lib; ln -s {} lib", project.beside("sdk").display());
    project.manifest(&format!(r#"step "s" {{ command "sh" "-c" "{link}"; output "lib/x"; }}"#));
    project.write("../sdk/x", "mine").json("build", 0);
    assert_eq!([project.read("../sdk/x"), project.read("out/_steps/s/lib/x")], ["mine", "mine"]);
}

#[test]
fn manifests_in_one_folder_leave_each_others_outputs() {
    let project = Project::new(r#"step "a" { command "touch" "o"; output "o"; }"#);
    project.write("other.kdl", r#"step "b" { command "touch" "o"; output "o"; }"#).json("build", 0);
    project.json("build -f other.kdl", 0);
    assert_eq!(project.sh("ls out/_steps"), "a\nb\n");
    project.run("clean", 0);
    assert!(!project.has("out"));
}

#[test]
fn a_script_finds_its_way_back_after_cd() {
    let project =
        Project::new(r#"step "s" { command "sh" "-c" "mkdir a && cd a && cd .. && echo here > n"; output "n"; }"#);
    project.json("build", 0);
    assert_eq!(project.read("out/_steps/s/n"), "here\n");
}
