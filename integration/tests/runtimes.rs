//! `runtime`: C# under the rules of IL2CPP and NativeAOT.

use crate::project::{CHECKOUT, Project, Report, assert_has};

fn runs(ways: &[&str]) -> String {
    ways.iter().map(|way| format!("run \"{way}\" {{ args \"{way}\"; }}\n")).collect()
}

fn app(runtime: &str, source: &str, ways: &[&str]) -> Project {
    let target = format!("sources \"{source}\"; references \"System.Core\"; flags \"-warn:0\"\n{}", runs(ways));
    Project::one_cell("mono", &format!("arch \"x86_64\"; runtime \"{runtime}\""), &target)
}

fn reflects(runtime: &str) -> Project {
    app(runtime, "Reflects.cs", &["harmless", "type", "method", "emit", "load"])
}

fn warned_of(cell: &Report) -> Vec<String> {
    let of_code = cell.findings("warning", "jit-required").into_iter().filter(|finding| finding["run"].is_null());
    of_code.map(|finding| finding.text("symbol").rsplit('.').next().unwrap().to_owned()).collect()
}

#[test]
fn nativeaot_fails_a_generic_over_a_value_type_that_it_never_saw() {
    let project = reflects("nativeaot");
    let cell = project.json("build", 1).cell("app/d");
    assert_eq!(cell.failed_runs("jit-required"), ["type", "method", "emit", "load"], "{:#}", cell.0);
    let errors = cell.findings("error", "jit-required");
    assert_has(errors[0].text("message"), "`Game.Reflects.Box` made `Game.Box<Game.Unseen>` by reflection");
    assert_has(errors[1].text("message"), "made `Game.Maker.Make<Game.Unseen>`");
    assert_has(&errors[2].to_string(), "fell back");

    let cell = project.json("build --run harmless", 0).cell("app/d");
    assert_eq!(warned_of(&cell), ["Box", "Make", "Emit", "Main"]);
    assert!(cell["held"].to_string().contains("aot-only") && !cell.to_string().contains("trampolines"), "{:#}", cell.0);
}

#[test]
fn its_rules_hold_on_arm_too_and_a_native_library_still_gets_no_page_for_code() {
    let project = reflects("nativeaot");
    project.manifest(&project.read("mobile.kdl").replace("\"x86_64\"", "\"arm64\"; aot-only #true"));
    let cell = project.json("build --install-missing --run harmless --run type", 1).cell("app/d");
    assert_eq!(cell.failed_runs("jit-required"), ["type"], "{:#}", cell.0);

    project.write(
        "Reflects.cs",
        r#"class App {
            [System.Runtime.InteropServices.DllImport("pages")] static extern void take();
            static void Main() { take(); }
        }"#,
    );
    project.write(
        "pages.c",
        "#include <sys/mman.h>\nvoid *volatile page;\nvoid take(void) { page = mmap(0, 1, 7, 0x22, -1, 0); }",
    );
    let manifest = project.read("mobile.kdl").replace("references", "deps \"pages\"; references");
    project.write("mobile.kdl", manifest + r#"target "pages" toolchain="native" kind="shared" { sources "pages.c"; }"#);
    project.json("build app --run type", 1).cell("app/d").error("writable-executable");
}

#[test]
fn il2cpp_only_warns_of_that_but_needs_its_callbacks_marked() {
    let cell = reflects("il2cpp").json("build", 1).cell("app/d");
    assert_eq!(cell.results(), "harmless passed, type passed, method passed, emit failed, load failed");
    let of_run = cell.findings("warning", "jit-required").into_iter().find(|finding| finding["run"] == "type").unwrap();
    assert_has(of_run.text("message"), "before Unity 2022.1");

    let ways = ["callback", "pointer", "tree", "harmless"];
    let cell = app("il2cpp", "Interop.cs", &ways).json("build", 1).cell("app/d");
    assert_has(cell.error("jit-required").text("message"), "handed `Game.Interop.Unmarked` to native code");
    assert_eq!(warned_of(&cell), ["Callback", "Emit"]);
    app("nativeaot", "Interop.cs", &ways).json("build", 0);
}

#[test]
fn the_sdks_runtime_is_held_to_the_programs_own_generics() {
    let source = std::fs::read_to_string(format!("{CHECKOUT}/integration/programs/Reflects.cs")).unwrap();
    let target = format!("runtime \"nativeaot\"\n{}", runs(&["harmless", "type", "method", "emit"]));
    let project = crate::csproj::game(&target, &(source + "class Modern { Half half; }"));
    let cell = project.json("build", 1).cell("game/d");
    assert!(cell.text("emulator").starts_with(".NET"), "{:#}", cell.0);
    assert_eq!(cell.failed_runs("jit-required"), ["type", "method", "emit"], "{:#}", cell.0);
    assert_has(cell.findings("error", "jit-required")[0].text("message"), "`Game.Box<Game.Unseen>`");
}

#[test]
fn pools_do_not_apply_there() {
    let project = reflects("il2cpp");
    project.manifest(&project.read("mobile.kdl").replace("runtime", "trampolines imt=1; runtime"));
    assert_has(&project.json("check", 0).to_string(), "`trampolines.imt` has no effect under IL2CPP");
    assert!(project.json("fit --set runtime=unity", 2).to_string().contains("il2cpp"));
}
