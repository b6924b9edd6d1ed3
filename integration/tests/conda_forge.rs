//! The tests whose tools come from conda-forge. `.ci/run` installs those, and runs these.

use crate::project::Project;

#[test]
#[ignore = "needs conda-forge; .ci/run runs it"]
fn node_18_stops_a_loop_holds_the_cap_and_is_sampled() {
    let target = r#"sources "arcade.c"; flags "-O2"; heap initial="2MiB" max="32MiB"; run "r" { until frames=600; }"#;
    let project = Project::one_cell("emscripten", "", target).with_tools(&["node-18"]);
    let cell = project.json("build", 0).cell("app/d");
    assert!(cell.text("emulator").starts_with("node 18.") && cell.number("/metrics/frames") == 600, "{cell:?}");
    project.json("build --set heap.max=16MiB", 1).cell("app/d").error("heap-exhausted");

    let target = r#"sources "scene.c" "shade.c"; flags "-O1"; run "r" { args "2000"; env WANTED="1"; }"#;
    let project = Project::one_cell("emscripten", "", target).with_tools(&["node-18"]);
    assert!(project.json("profile app", 0).list("functions").iter().any(|function| function["name"] == "main"));
}

#[test]
#[ignore = "needs conda-forge; .ci/run runs it"]
fn the_wasm_that_node_18_loads_for_itself_is_not_taken_for_the_programs() {
    let target = r#"sources "take.c"; link-flags "-sMODULARIZE"; run "r" { driver "import.js"; }"#;
    let project = Project::one_cell("emscripten", "", target).with_tools(&["node-18"]);
    project.write(
        "take.c",
        "#include <emscripten.h>\n#include <stdlib.h>\nEMSCRIPTEN_KEEPALIVE void *take(int size) { return malloc(size); }",
    );
    // To import a CommonJS script, this node parses it with a wasm module.
    project
        .write("import.js", "const { default: make } = await import(process.argv[2]); (await make())._take(5 << 20);");
    let cell = project.json("build", 0).cell("app/d");
    assert!(cell.number("/metrics/peak-heap") > 5 << 20, "{cell:?}");
}

#[test]
#[ignore = "needs conda-forge; .ci/run runs it"]
fn actionlint_accepts_the_workflow_for_github() {
    let project = Project::one_cell("native", "", r#"sources "hello.c""#).with_tools(&["actionlint"]);
    project.sh("git init -q");
    project.json("init --ci github", 0);
    project.write(".github/workflows/release.yml", include_str!("../../.github/workflows/release.yml"));
    project.sh("actionlint");
}
