//! The examples do what the README and the docs say.

use serde_json::Value;

use crate::project::{CHECKOUT, Project, assert_has};

const README: &str = include_str!("../../README.md");
const EXISTING_BUILDS: &str = include_str!("../../docs/existing-builds.md");
const UNWIND: &str = include_str!("../../docs/unwind.md");

fn example() -> Project {
    let project = Project::sharing_cache(include_str!("../../mobile.kdl"));
    project.sh(&format!("mkdir integration && cp -r '{CHECKOUT}/integration/example' integration"));
    project
}

#[test]
fn the_example_passes_and_fails_as_shown() {
    let project = example();
    let cells = project.json("build --install-missing", 0).list("cells");
    assert!(cells.len() == 10 && cells.iter().all(|cell| cell["status"] == "passed"));
    let (printed, _) = project.run("build", 0);
    assert!(!printed.contains("warning["), "{printed}");

    assert_eq!(follow(README, &project), 3);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchors = |text: &str| -> Vec<String> {
        let titles = text.lines().filter_map(|line| Some(line.strip_prefix('#')?.trim_start_matches('#').trim()));
        let is_kept = |letter: &char| letter.is_alphanumeric() || " -".contains(*letter);
        titles.map(|title| title.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-")).collect()
    };
    let pages = walkdir::WalkDir::new(format!("{CHECKOUT}/docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let pages = pages.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    for page in pages.chain([format!("{CHECKOUT}/README.md").into()]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if name.is_empty() { page.clone() } else { page.parent().unwrap().join(name) };
            assert!(file.exists(), "{page:?} links to {link}");
            let has_anchor = || anchors(&std::fs::read_to_string(&file).unwrap()).contains(&anchor.into());
            assert!(anchor.is_empty() || has_anchor(), "{page:?} links to {link}");
        }
    }
}

#[test]
fn the_page_on_memory_goes_as_shown() {
    let (crash, mended) = include_str!("../../docs/memory.md").split_once("With the leaks mended").unwrap();
    let manifest = manifest_in(crash);
    let project = Project::new(manifest);
    project.write("game.c", include_str!("../programs/arcade.c"));
    assert_eq!(follow(crash, &project), 2);
    project.manifest(&manifest.replace("until", r#"args "0" "tidy"; until"#));
    // The size of a frame depends on the compiler's version.
    assert_eq!(follow(&mended.replace("416B     64KiB", ""), &project), 2);
}

#[test]
fn the_page_on_the_web_goes_as_shown() {
    let page = include_str!("../../docs/web.md");
    let project = Project::new("");
    write_titled_blocks(page, &project);
    assert_eq!(follow(page, &project), 2);
    assert!(project.has("expected/pixel-8/after.png") && project.read("report.html").contains("<img"));
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn the_page_on_android_lays_out_a_view_as_shown() {
    let (loading, calling) = include_str!("../../docs/android.md").split_once("## 2.").unwrap();
    let project = Project::sharing_cache("");
    in_shell(&project, blocks(loading, "sh")[0]);
    for part in [loading, calling] {
        write_titled_blocks(part, &project);
        assert_eq!(follow(part, &project), 1);
    }
    assert_eq!(project.json("build", 0).statuses(), "react/nexus-5 passed, react/nexus-5x passed");
}

fn write_titled_blocks(page: &str, project: &Project) {
    for (name, text) in page.split(" title=\"").skip(1).filter_map(|block| block.split_once("\"\n")) {
        project.write(name, text.split("```").next().unwrap()).sh(&format!("chmod +x {name}"));
    }
}

#[test]
fn the_page_on_aot_goes_as_shown() {
    let (guide, pools) = include_str!("../../docs/aot.md").split_once("## Mono's pools").unwrap();
    let project = Project::sharing_cache("").with_dotnet();
    write_titled_blocks(guide, &project);
    assert_eq!(follow(guide, &project), 2);
    assert_eq!(follow(pools, &Project::sharing_cache(manifest_in(pools))), 2);
}

#[test]
fn the_pages_with_files_of_their_own_go_as_shown() {
    let pages = [
        EXISTING_BUILDS,
        include_str!("../../docs/real-phones.md"),
        include_str!("../../docs/ios.md"),
        include_str!("../../docs/reference/plugins.md"),
        include_str!("../../docs/ci.md"),
        include_str!("../../docs/tests.md"),
    ];
    let mut shown = 0;
    for section in pages.iter().flat_map(|page| page.split("\n## ")) {
        let mut project = Project::new("").with_rust();
        project.write("src/game.c", include_str!("../programs/hoard.c"));
        write_titled_blocks(section, &project);
        // Stand-ins for an NDK, and for a phone that is a folder here.
        project.script("../bin/aarch64-linux-android21-clang", r#"exec clang "$@" --target=aarch64-linux-gnu"#);
        project.script(
            "../bin/adb",
            r#"here() { printf %s "$1" | sed "s,/data/local/tmp,$(dirname "$0"),g; s,'./_program/,qemu-aarch64 -L /usr/aarch64-linux-gnu &,"; }
            if [ "$1" = push ]; then cp -r "$2" "$(here "$3")"; else sh -c "$(here "$2")"; fi"#,
        );
        let (_, path) = project.env.last_mut().unwrap();
        *path = format!("{}:{}", project.root.with_file_name("bin").display(), path.display()).into();
        shown += follow(section, &project);
    }
    assert_eq!(shown, 17);
}

fn manifest_in(page: &str) -> &str {
    page.split("```kdl").nth(1).unwrap().split("```").next().unwrap()
}

/// Runs each `$ handheld …` of a page, which must print the lines below it, and fail if they show an error or a leak.
/// Returns how many there were.
fn follow(page: &str, project: &Project) -> usize {
    let (mut lines, mut shown) = (page.lines(), 0);
    while let Some(args) = lines.find_map(|line| line.strip_prefix("$ handheld ")) {
        let expected: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty() && *line != "```").collect();
        let (stdout, _) = project
            .run(args, expected.iter().any(|line| line.starts_with("error[") || line.contains("growing")).into());
        expected.iter().for_each(|line| assert_has(&stdout, line));
        shown += 1;
    }
    shown
}

pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// Runs a block of shell commands as it stands.
pub fn in_shell(project: &Project, block: &str) -> String {
    project.sh(&format!("set -e; handheld() {{ \"$HANDHELD\" \"$@\"; }}\n{block}"))
}

#[test]
fn the_short_manifests_build_and_pass() {
    let manual = include_str!("../../docs/reference/manifest.md");
    let ([first, steps, tools], [driver]) = (&blocks(manual, "kdl")[..], &blocks(manual, "js")[..]) else { panic!() };
    let (project, done) = (Project::new(""), "#include <stdio.h>\nint main(void) { return puts(\"done\") < 0; }");
    for source in ["src/a.c", "viewer/a.c", "viewer/editor.c", "game/a.c"] {
        project.write(source, done);
    }
    for empty in ["include/a.h", "asm/copy32.S", "asm/copy64.S", "art/a.png"] {
        project.write(empty, "");
    }
    project.write("pack.py", "import shutil, sys\nshutil.copy(*sys.argv[1:])").script("index.sh", "touch $1");
    project
        .write("add.c", "#include <emscripten.h>\nEMSCRIPTEN_KEEPALIVE int add(int a, int b) { return a + b; }")
        .write("api.js", driver);
    let driven = r#"target "add" toolchain="emscripten" { sources "add.c"; link-flags "-sMODULARIZE"; run "r" { driver "api.js"; }; }"#;
    let annotating = blocks(UNWIND, "kdl")[0];
    for manifest in [manifest_in(README), first, &[annotating, steps, tools, driven].concat()] {
        project.manifest(manifest);
        project.json("build --require-passed", 0);
    }
}

#[test]
fn the_commands_of_the_other_pages_work() {
    let project = Project::new(
        r#"device "nexus-5" { unwind "auto"; }
        target "game" toolchain="native" { sources "scene.c" "shade.c"; run "demo" { args "1000"; env WANTED="1"; }; }"#,
    );
    assert_has(&in_shell(&project, blocks(include_str!("../../docs/profiling.md"), "sh")[0]), "its own time was for");
    in_shell(&project, blocks(include_str!("../../docs/ci.md"), "sh")[0]);
    assert!(project.has("game.svg") && project.has(".github/workflows/handheld.yml"));

    let port = crate::server::free_port().to_string();
    let trial = blocks(include_str!("../../docs/reference/remote.md"), "sh")[1].replace("9092", &port);
    // integration/test.sh has the wheel already.
    let (download, trial) = trial.split_once('\n').unwrap();
    assert_has(include_str!("../test.sh"), download.split(" && ").next().unwrap().rsplit(' ').next().unwrap());
    project.sh(&format!("ln -s '{}/buildbox/buildstream' .", env!("CARGO_TARGET_TMPDIR")));
    let waiting = format!(
        "> /dev/null 2>&1 &\ntrap \"kill $!\" EXIT\nuntil bash -c ': < /dev/tcp/127.0.0.1/{port}'; do sleep 0.1; done\n"
    );
    let printed = in_shell(&project, &(trial.replace("&\n", &waiting).trim_end().to_owned() + " --rerun"));
    assert!(printed.contains("remotely") && !printed.contains("remote-unavailable"), "{printed}");

    let project =
        Project::one_cell("native", r#"arch "x86_64""#, r#"sources "main.c"; link-flags "-O1""#).with_own_cache();
    project.write("main.c", "#include \"own.h\"\nint main(void) { return 0; }").write("own.h", "").json("build", 0);
    project.write("own.h", "\n").manifest(&project.read("mobile.kdl").replace("-O1", "-O2"));
    assert_eq!(follow(include_str!("../../docs/reference/rebuilds.md"), &project), 1);
}

#[test]
fn a_finished_module_passes_as_shown() {
    let project = Project::one_cell("wasi", "", r#"sources "hello.c""#);
    project.json("build", 0);
    project.sh("mkdir dist && cp out/d/app/app.wasm dist/engine.wasm");
    project.manifest(&format!("device \"d\"\n{}", blocks(EXISTING_BUILDS, "kdl")[0]));
    assert_eq!(project.json("build", 0).statuses(), "vendor/d passed");
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn what_wasm_bindgen_makes_is_held_to_the_cap_and_fitted() {
    let target = format!(
        r#"device "d" {{ heap max="32MiB"; }}
        target "physics" toolchain="cargo" platform="wasm" {{ package "physics"; run "r" {{ driver "api.js"; }}; {} }}"#,
        blocks(EXISTING_BUILDS, "kdl")[1]
    );
    let project = Project::new(&target).with_tools(&["rust", "wasm-bindgen"]);
    let package = "[package]\nname = \"physics\"\nedition = \"2021\"\n[dependencies]\nwasm-bindgen = \"=0.2.100\"\n";
    project.write("Cargo.toml", package).write(
        "src/lib.rs",
        "#[wasm_bindgen::prelude::wasm_bindgen] pub fn repeat(text: &str, times: usize) -> String { text.repeat(times) }",
    );
    let driver = "if (require(process.argv[2]).repeat('ab', 10 << 20).length !== 20 << 20) process.exit(1);";
    project.write("api.js", driver);
    assert_eq!(project.json("build", 0).statuses(), "physics/d passed");
    project.json("build --set heap.max=16MiB", 1).cell("physics/d").error("heap-exhausted");
    let needed = project.json("fit", 0).cell("physics/d").number("/fit/heap.max/needed");
    assert!((20 << 20..22 << 20).contains(&needed), "{needed}");
}

#[test]
fn the_backtrace_goes_through_assembly_as_shown() {
    let project = Project::new("");
    project.write(
        "app.c",
        "#include <execinfo.h>
        void blit(void);
        void report(void) { void *frames[16]; backtrace_symbols_fd(frames, backtrace(frames, 16), 1); }
        void draw(void) { blit(); }
        int main(void) { draw(); }",
    );
    project.write("blit.s", ".global blit; .type blit, %function\nblit: push {r4, lr}; bl report; pop {r4, pc}\n");
    project.sh("arm-linux-gnueabihf-gcc -c blit.s && arm-linux-gnueabihf-ar rcs libvendor.a blit.o");
    let named_callers = || {
        let printed = project.sh(
            "arm-linux-gnueabihf-gcc -funwind-tables -rdynamic app.c libvendor.a -o app && qemu-arm -L /usr/arm-linux-gnueabihf app",
        );
        ["report", "draw", "main"].map(|name| printed.contains(&format!("app({name}+")))
    };
    assert_eq!(named_callers(), [true, false, false]);
    assert_has(&in_shell(&project, blocks(UNWIND, "sh")[0]), ".save {r4, lr}");
    assert_eq!(named_callers(), [true; 3]);
}

/// Whether a real value has each field of the one shown, with the same type.
fn has_shape_of(real: &Value, shown: &Value) -> bool {
    match (real, shown) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, shown)| has_shape_of(&real[name], shown))
        }
        (Value::Array(real), Value::Array(shown)) => {
            shown.iter().all(|shown| real.iter().any(|real| has_shape_of(real, shown)))
        }
        _ => std::mem::discriminant(real) == std::mem::discriminant(shown),
    }
}

#[test]
fn a_report_has_the_fields_that_are_shown() {
    let project = Project::new(
        r#"device "old-phone" { heap initial="2MiB" max="16MiB"; }
        target "game" toolchain="emscripten" { sources "hoard.c"; run "levels" { args "20"; }; }
        step "index" { command "touch" "{output}"; output "index.h"; }"#,
    );
    let shown = serde_json::from_str(blocks(include_str!("../../docs/reference/report.md"), "json")[0]).unwrap();
    let report = project.json("build", 1);
    assert!(has_shape_of(&report, &shown), "{:#}", report.0);
}
