use crate::project::{Project, assert_has};

const MAIN: &str = "#include \"sum.h\"\nint main(void) { return sum(1, -1); }";

fn folder(files: &[(&str, &str)]) -> Project {
    let project = Project::sharing_cache("").with_rust();
    project.sh("rm mobile.kdl");
    files.iter().for_each(|(name, text)| _ = project.write(name, text));
    project
}

fn builds(project: &Project, selection: &str) -> String {
    project.json("init", 0);
    project.json(&format!("build {selection}"), 0).statuses()
}

#[test]
fn c_sources_get_a_target_for_each_main() {
    let library =
        [("include/sum.h", "int sum(int, int);"), ("src/my \"sum\".c", "int sum(int a, int b) { return a + b; }")];
    let project =
        folder(&[&library[..], &[("src/game.c", MAIN), ("tools/edit.c", MAIN), ("build/old.c", "?")]].concat());
    let passed = "game/nexus-5 passed, game-web/nexus-5 passed, edit/nexus-5 passed, edit-web/nexus-5 passed";
    assert_eq!(builds(&project, "-d nexus-5"), passed);
    assert_eq!(builds(&folder(&library), "-d pixel-8"), "my-project/pixel-8 built, my-project-web/pixel-8 built");

    let before = project.read("mobile.kdl");
    assert_has(&project.run("init", 2).0, "exists already");
    assert_eq!(project.read("mobile.kdl"), before);
    assert_has(&folder(&[("notes.txt", "")]).run("init", 2).0, "found no C");
}

#[test]
fn cmake_and_cargo_projects_keep_their_builds() {
    let lists = "cmake_minimum_required(VERSION 3.16)\r\nproject(Game C)\r\n# add_executable(old m.c)\r\nadd_executable(${PROJECT_NAME} m.c)\r\n";
    let project = folder(&[("CMakeLists.txt", lists), ("m.c", "int main(void) { return 0; }")]);
    assert_eq!(builds(&project, "-d iphone-6"), "Game/iphone-6 passed, Game-web/iphone-6 passed");
    project.settle("build -d iphone-6");

    let lists = "project(p C)\nadd_library(sum SHARED sum.c)\nset_target_properties(sum PROPERTIES VERSION 1.2 SOVERSION 1)\n\
        if(TESTS)\nadd_executable(a a.c)\nendif()\nadd_executable(game m.c)\ntarget_link_libraries(game sum)\n\
        set_target_properties(game PROPERTIES OUTPUT_NAME play)";
    let sum = [("sum.h", "int sum(int, int);"), ("sum.c", "int sum(int a, int b) { return a + b; }")];
    assert_eq!(
        builds(&folder(&[("CMakeLists.txt", lists), ("m.c", MAIN), sum[0], sum[1]]), "-d pixel-8"),
        "game/pixel-8 passed"
    );

    let project =
        folder(&[("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2021\""), ("src/main.rs", "fn main() {}")]);
    assert_has(&builds(&project, ""), "app/iphone-6 passed, ");
}

#[test]
fn csharp_gets_the_assemblies_that_it_uses() {
    let project = folder(&[(
        "Game.cs",
        "using System.Linq; class Game { public static int Main(string[] words) => words.Count(); }",
    )]);
    project.json("init", 0);
    assert_has(&project.read("mobile.kdl"), "references \"System.Core\"\n");
    project.json("build -d pixel-8 --set arch=x86_64 --set cpu=Nehalem", 0);
}

#[test]
fn a_suite_a_web_folder_and_a_package_each_get_a_target() {
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(sum C)\noption(SUM_TESTS \"\" OFF)\nadd_library(sum sum.c)\n\
        if(SUM_TESTS)\nenable_testing()\nadd_executable(t m.c)\ntarget_link_libraries(t sum)\nadd_test(NAME zero COMMAND t)\nendif()\n";
    let project = folder(&[
        ("CMakeLists.txt", lists),
        ("m.c", MAIN),
        ("sum.h", "int sum(int, int);"),
        ("sum.c", "int sum(int a, int b) { return a + b; }"),
        ("dist/index.html", "<!doctype html>"),
        ("public/index.html", "<!doctype html>"),
        ("sdk/build/outputs/aar/sdk-release.aar", ""),
    ]);
    let report = project.json("init", 0);
    assert_eq!(report["targets"], serde_json::json!(["sum", "sum-web", "site", "sdk-release"]));
    assert_has(&report["left-out"].to_string(), "public");
    let report = project.json("build sum site -d pixel-8", 0);
    assert_eq!(report.statuses(), "sum/pixel-8 passed, site/pixel-8 passed");
    assert_eq!(report.cell("sum/pixel-8").results(), "zero passed");
}

#[test]
fn a_main_may_have_a_type_of_the_projects_own() {
    let main = "typedef int Status;\nStatus main ( void ) { return 0; }";
    let project = folder(&[("one.c", main), ("two.c", main)]);
    assert_eq!(builds(&project, "one two -d pixel-8"), "one/pixel-8 passed, two/pixel-8 passed");
}

#[test]
fn a_page_at_the_top_does_not_ship_the_reports_beside_it() {
    let project = folder(&[("index.html", "<!doctype html>"), ("game.js", ""), ("art/a.png", ""), ("levels.json", "")]);
    project.json("init", 0);
    let outputs = || {
        let report = project.json("build -d pixel-8 --no-validate --report main.json --html report.html", 0);
        report.cell("site/pixel-8").list("outputs").len()
    };
    assert_eq!([outputs(), outputs()], [4, 4]);
}

#[test]
fn loose_libraries_for_android_get_a_target() {
    let project = folder(&[("one.txt", "int one;")]);
    project.jni("libone.so", "-x c one.txt");
    assert_eq!(builds(&project, "-d pixel-8"), "jni/pixel-8 passed");
}

#[test]
fn only_a_folder_called_include_is_one_and_what_is_not_used_is_named() {
    let project = folder(&[
        ("my_include/sum.h", "#define sum(a, b) (a + b)"),
        ("main.c", MAIN),
        ("mips.S", "addiu $sp, $sp, -8"),
        ("configure", ""),
    ]);
    let left_out = project.json("init", 0)["left-out"].to_string();
    assert!(left_out.contains("mips.S") && left_out.contains("configure"), "{left_out}");
    assert_eq!(project.json("build my-project -d nexus-5", 0).statuses(), "my-project/nexus-5 passed");
}
