//! A CMake project's tests, each as a run of its own.

use crate::project::{Project, assert_has};

/// Does what each argument says, in turn.
const ACTOR: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
    for (int index = 1; index < count; index++) {
        const char *rest = words[index] + 2;
        switch (words[index][0]) {
        case 'x': return atoi(rest);
        case 'p': puts(rest); break;
        case 'e': puts(getenv(rest) ? getenv(rest) : "unset"); break;
        case 'r': if (!fopen(rest, "r")) return 1; break;
        case 'b': if (!fopen(BAKED "/data/level.txt", "r")) return 1; break;
        case 'w': fclose(fopen(rest, "w")); break;
        case 'a': abort();
        case 'l': for (volatile int forever = 1; forever;) {} break;
        case 'm': for (int size = atoi(rest); size; size--) { char *volatile block = malloc(1 << 20); memset(block, 1, 1 << 20); }
        }
    }
    return 0;
}"#;

fn project(platform: &str, device: &str, tests: &str, lists: &str) -> Project {
    let project = Project::sharing_cache(&format!(
        "plugin \"cmake\"\ndevice \"d\" {{ {device} }}\n\
         target \"app\" toolchain=\"cmake\" platform=\"{platform}\" {{\ntests \"ctest\" {tests}\n}}\n"
    ));
    let head = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\nadd_executable(act act.c)\n\
        target_compile_definitions(act PRIVATE BAKED=\"${CMAKE_SOURCE_DIR}\")\n\
        macro(t name)\ncmake_parse_arguments(T \"\" \"\" WITH ${ARGN})\n\
        add_test(NAME ${name} COMMAND act ${T_UNPARSED_ARGUMENTS})\n\
        if(T_WITH)\nset_tests_properties(${name} PROPERTIES ${T_WITH})\nendif()\nendmacro()\n";
    project.write("CMakeLists.txt", [head, lists].concat()).write("act.c", ACTOR).write("data/level.txt", "1");
    project
}

const PC: &str = r#"arch "x86_64""#;

#[test]
fn each_property_decides_as_in_ctest() {
    let lists = r#"
        t(plain)
        t(exits x:3)
        t(refuses x:1 WITH WILL_FAIL TRUE)
        t(does-not-refuse WITH WILL_FAIL TRUE)
        t(crashes a WITH WILL_FAIL TRUE)
        t(says p:good x:1 WITH PASS_REGULAR_EXPRESSION "^go+d")
        t(is-silent WITH PASS_REGULAR_EXPRESSION "good")
        t(complains p:ERROR WITH FAIL_REGULAR_EXPRESSION "ERR")
        t(skips x:77 WITH SKIP_RETURN_CODE 77)
        t(says-skip p:SKIPPED x:1 WITH SKIP_REGULAR_EXPRESSION "SKIP")
        t(disabled x:1 WITH DISABLED TRUE)
        t(variable e:MODE WITH ENVIRONMENT "MODE=a b" PASS_REGULAR_EXPRESSION "a b")
        t(folder r:level.txt WITH WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/data)
        t(path r:${CMAKE_SOURCE_DIR}/data/level.txt)
        t(baked b)
        t(hangs l WITH TIMEOUT 1)
        add_test(NAME script COMMAND sh -c "exit 1")"#;
    let expected = "plain passed, exits failed, refuses passed, does-not-refuse failed, crashes failed, says passed, \
        is-silent failed, complains failed, skips not-run, says-skip not-run, disabled not-run, variable passed, \
        folder passed, path passed, baked passed, hangs failed, script not-run";
    for platform in ["native", "emscripten", "wasi"] {
        let project = project(platform, r#"arch "armv7""#, "", lists);
        let cell = project.json("build", 1).cell("app/d");
        assert_eq!(cell.results(), expected, "{platform}: {:#}", cell.0);
        assert_has(cell.list("runs")[16].text("reason"), "a script for this machine");
        assert_eq!(cell.findings("error", "timeout")[0]["run"], "hangs");
    }
}

#[test]
fn a_fixture_is_set_up_for_the_tests_that_need_it() {
    let lists = "t(uses r:made.txt WITH FIXTURES_REQUIRED f)\nt(makes w:made.txt WITH FIXTURES_SETUP f)\n\
        t(tidies r:made.txt WITH FIXTURES_CLEANUP f)\nt(stranger r:made.txt WITH WILL_FAIL TRUE)\n\
        t(broken x:1 WITH FIXTURES_SETUP g)\nt(deprived WITH FIXTURES_REQUIRED g)";
    let project = project("native", PC, "", lists);
    assert_eq!(
        project.json("build", 1).cell("app/d").results(),
        "uses passed, makes passed, tidies passed, stranger passed, broken failed, deprived not-run"
    );
    assert_has(
        &project.json("build --run uses", 0).cell("app/d").results(),
        "uses passed, makes passed, tidies not-run",
    );
}

#[test]
fn each_test_has_limits_figures_and_a_cached_result_of_its_own() {
    let lists = "t(small m:1)\nt(large m:24)\nt(reads r:${CMAKE_SOURCE_DIR}/data/level.txt)";
    let project = project("native", r#"arch "arm64"; heap max="16MiB""#, "", lists).with_own_cache();
    let (printed, _) = project.write("README.md", "old").run("build", 1);
    assert_has(&printed, "2 passed, 1 failed");
    assert!(printed.contains("test large") && !printed.contains("test small"), "{printed}");
    assert_eq!(project.json("build", 1).cell("app/d").error("heap-exhausted")["run"], "large");

    let needed = project.json("fit --write", 0).cell("app/d").number("/fit/heap.max/needed");
    assert!((24 << 20..26 << 20).contains(&needed), "{needed}");
    let cell = project.json("build", 0).cell("app/d");
    assert!(cell.number("/runs/0/peak-heap") < 2 << 20 && cell.number("/runs/1/peak-heap") >= 24 << 20);

    assert_eq!(project.write("README.md", "new").json("build", 0).ran(), 0);
    assert_eq!(project.write("data/level.txt", "2").json("build", 0).ran(), 1);
}

#[test]
fn a_cell_passes_only_if_a_test_did() {
    let project =
        project("native", PC, r#"exclude="*-slow""#, "t(quick)\nt(a-slow x:1)\nt(skips x:9 WITH SKIP_RETURN_CODE 9)");
    assert_eq!(project.json("build --require-passed", 0).statuses(), "app/d passed");
    assert_eq!(project.json("build --run skips", 0).statuses(), "app/d built");
    assert_has(&project.run("build --run typo", 2).0, "typo");

    project.manifest(&project.read("mobile.kdl").replace("*-slow", "*"));
    assert_has(project.json("build", 1).cell("app/d").error("action-failed").text("message"), "no test is left");
    project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(p C)");
    assert_has(project.json("build", 1).cell("app/d").error("action-failed").text("message"), "finds no test");
}

#[test]
fn junit_has_a_case_for_each_test_and_reports_can_be_merged() {
    let project = project("native", PC, "", "t(good)\nt(bad x:1)\nt(skips x:9 WITH SKIP_RETURN_CODE 9)");
    project.run("build --junit r.xml --report r.json", 1);
    let count = |path: &str| project.sh(&format!("xmllint --xpath 'count({path})' r.xml")).trim().to_owned();
    let cases = [r#"//testcase[@name="app: good"][not(*)]"#, r#"//*[@name="app: bad"]/failure"#, "//skipped"];
    assert_eq!(cases.map(count), ["1"; 3]);
    assert_eq!(project.json("report r.json", 1).cell("app/d").results(), "good passed, bad failed, skips not-run");
}

#[test]
fn tests_get_the_projects_shared_libraries() {
    let lists = "add_library(sum SHARED sum.c)\nset_target_properties(sum PROPERTIES VERSION 1.2 SOVERSION 1)\n\
        add_subdirectory(tests)";
    let project = project("native", r#"arch "arm64""#, "", lists);
    project.write("sum.c", "int sum(int a, int b) { return a + b; }");
    project.write("tests/m.c", "int sum(int, int); int main(void) { return sum(1, -1); }");
    project.write(
        "tests/CMakeLists.txt",
        "add_executable(m m.c)\ntarget_link_libraries(m sum)\nadd_test(NAME sums COMMAND m)",
    );
    assert_eq!(project.json("build", 0).cell("app/d").results(), "sums passed");
    project.write("sum.c", "int sum(int a, int b) { return a - b; }");
    assert_eq!(project.json("build", 1).cell("app/d").results(), "sums failed");
}

#[test]
fn tests_that_a_build_discovers_are_listed_too() {
    let lists = "enable_language(CXX)\nfind_package(GTest REQUIRED)\ninclude(GoogleTest)\nadd_executable(g g.cc)\n\
        target_link_libraries(g GTest::gtest_main)\ngtest_discover_tests(g)";
    let project = project("native", PC, "", lists);
    project.write(
        "g.cc",
        "#include <gtest/gtest.h>\nTEST(A, Good) {}\nTEST(A, Bad) { FAIL(); }\nTEST(A, Skips) { GTEST_SKIP(); }",
    );
    assert_eq!(project.json("build", 1).cell("app/d").results(), "A.Good passed, A.Bad failed, A.Skips not-run");
}
