use crate::project::{Project, Report, assert_has};

const GROWING: [&str; 3] = ["lose_particle", "log_move", "name_enemy"];
const STEADY: [&str; 3] = ["load_sprites", "mix_voice", "cache_glyph"];

#[track_caller]
fn site(cell: &Report, function: &str) -> Report {
    let mut sites = cell.list("sites");
    sites.retain(|site| site.list("stack").iter().any(|name| name.as_str().unwrap().contains(function)));
    assert_eq!(sites.len(), 1, "{function} in {:#}", cell.0);
    sites.remove(0)
}

#[track_caller]
fn assert_trends(cell: &Report) {
    for function in GROWING.iter().chain(&STEADY) {
        assert_eq!(site(cell, function)["growing"], GROWING.contains(function), "{function} in {:#}", cell.0);
    }
    assert_eq!(cell.findings("error", "leak").len(), GROWING.len());
    assert!(cell.findings("error", "leak").iter().all(|leak| leak["run"] == "r"));
}

fn arcade(settings: &str, run: &str) -> Project {
    Project::everywhere(settings, &format!("sources \"arcade.c\"; flags \"-O3\"; run \"r\" {{ {run}; }}"))
}

#[test]
fn what_keeps_growing_is_told_from_what_only_stays() {
    let project = arcade("", r#"args "200""#);
    for cell in
        project.json("leaks wasm", 1).list("cells").into_iter().chain(project.json("leaks native", 1).list("cells"))
    {
        assert_trends(&cell);
        let lost = site(&cell, "lose_particle");
        assert_eq!(lost["stack"], serde_json::json!(["need", "lose_particle", "frame", "main"]));
        assert_eq!((lost.number("/blocks"), lost.number("/bytes")), (200, 200 << 15));
    }
    assert_has(&project.run("leaks native -d v7", 1).0, "growing   need < lose_particle < frame < main");

    let allows = GROWING.map(|function| format!("allow \"leak\" symbol=\"{function}\"; ")).concat();
    project.manifest(&project.read("mobile.kdl").replace("run ", &format!("{allows}run ")));
    assert_eq!(project.json("leaks wasm", 0).cell("wasm/v8").findings("note", "leak").len(), 3);
    assert!(project.json("build wasm", 0).cell("wasm/v8").list("findings").is_empty());
}

#[test]
fn a_tidy_program_has_no_leak_and_its_twin_does_not_pass_it() {
    let project = arcade("", r#"args "200" "tidy""#);
    for target in ["wasm", "native"] {
        let cell = project.json(&format!("leaks {target} -d v8"), 0).list("cells").remove(0);
        assert_eq!((cell.text("status"), site(&cell, "load_sprites").number("/blocks")), ("built", 200));
    }
}

#[test]
fn it_reports_at_until_and_at_the_crash() {
    let project = arcade("", r#"until stdout="cleared""#);
    for target in ["wasm", "native"] {
        let cell = project.json(&format!("leaks {target} -d v8"), 1).list("cells").remove(0);
        assert_trends(&cell);
        assert_eq!(site(&cell, "lose_particle").number("/blocks"), 100);
    }
    let project = arcade(r#"heap max="8MiB";"#, r#"args "9999""#);
    for target in ["wasm", "native"] {
        let cell = project.json(&format!("leaks {target} -d v8"), 1).list("cells").remove(0);
        assert_trends(&cell);
        assert_eq!(cell.findings("error", "heap-exhausted").len(), 1);
        assert_has(&project.run(&format!("leaks {target} -d v8"), 1).0, "refused came from need < ");
    }
}

#[test]
fn javascript_output_and_safari_have_names_too() {
    for browser in ["9.3", "16.4"] {
        let device = format!("browser \"safari\" \"{browser}\"");
        let project = Project::one_cell(
            "emscripten",
            &device,
            r#"sources "arcade.c"; flags "-O2"; run "r" { until frames=200; }"#,
        );
        assert_trends(&project.json("leaks app", 1).cell("app/d"));
    }
}

#[test]
fn cxx_in_a_library_is_traced_to_the_callers_of_its_containers() {
    let project = Project::sharing_cache(
        r#"device "d" { arch "armv7"; }
        target "lib" toolchain="native" kind="shared" { sources "log.cpp"; flags "-O2"; link-flags "-s"; }
        target "native" toolchain="native" { sources "main.cpp"; deps "lib"; }
        target "wasm" toolchain="emscripten" { sources "main.cpp" "log.cpp"; flags "-O2"; }"#,
    );
    let log = "#include <vector>\nnamespace game { std::vector<int> &all = *new std::vector<int>; void log(int n) { all.push_back(n); } }";
    let main = "namespace game { void log(int); }\nint main() { for (int i = 0; i < 5000; i++) { game::log(i); char *volatile p = new char; delete p; } }";
    project.write("log.cpp", log).write("main.cpp", main);
    for target in ["wasm", "native"] {
        assert_eq!(project.json(&format!("leaks {target}"), 1).list("cells")[0].error("leak")["symbol"], "game::log");
    }
    assert_has(project.json("leaks lib", 2).list("findings")[0].text("message"), "nothing is selected");
}
