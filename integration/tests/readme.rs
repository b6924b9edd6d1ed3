//! The examples do what the README and the docs say.

use crate::project::{CHECKOUT, Project, assert_has};

const README: &str = include_str!("../../README.md");

#[test]
fn the_example_passes_and_fails_as_shown() {
    let project = Project::sharing_cache(include_str!("../../mobile.kdl"));
    project.sh(&format!("mkdir integration && cp -r '{CHECKOUT}/integration/example' integration"));
    let cells = project.json("build --install-missing", 0).list("cells");
    assert!(cells.len() == 15 && cells.iter().all(|cell| cell["status"] == "passed"));

    assert_eq!(follow(README, &project), 3);
}

#[test]
fn the_page_on_memory_goes_as_shown() {
    let (crash, mended) = include_str!("../../docs/memory.md").split_once("With the leaks mended").unwrap();
    let manifest = manifest_in(crash);
    let project = Project::new(manifest);
    project.write("game.c", include_str!("../programs/arcade.c"));
    assert_eq!(follow(crash, &project), 2);
    project.manifest(&manifest.replace("until", r#"args "0" "tidy"; until"#));
    assert_eq!(follow(mended, &project), 2);
}

#[test]
fn the_page_on_aot_goes_as_shown() {
    let (crash, fitting) = include_str!("../../docs/aot.md").split_once("## Measuring").unwrap();
    let project = Project::sharing_cache(manifest_in(crash));
    assert_eq!((follow(crash, &project), follow(fitting, &project)), (1, 1));
}

#[test]
fn the_pages_with_files_of_their_own_go_as_shown() {
    let pages = [
        include_str!("../../docs/existing-builds.md"),
        include_str!("../../docs/plugins.md"),
        include_str!("../../docs/ci.md"),
    ];
    let mut shown = 0;
    for section in pages.iter().flat_map(|page| page.split("\n## ")) {
        let mut project = Project::new("").with_rust();
        project.write("src/game.c", include_str!("../programs/hoard.c"));
        for (name, text) in section.split(" title=\"").skip(1).filter_map(|block| block.split_once("\"\n")) {
            project.write(name, text.split("```").next().unwrap()).sh(&format!("chmod +x {name}"));
        }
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
    assert_eq!(shown, 12);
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

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// Runs a block of shell commands as it stands.
fn in_shell(project: &Project, block: &str) -> String {
    project.sh(&format!("set -e; handheld() {{ \"$HANDHELD\" \"$@\"; }}\n{block}"))
}

#[test]
fn the_short_manifests_build_and_pass() {
    let manual = include_str!("../../docs/manifest.md");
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
    let annotating = blocks(include_str!("../../docs/unwind.md"), "kdl")[0];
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
    let trial = blocks(include_str!("../../docs/remote.md"), "sh")[1].replace("9092", &port);
    // integration/test.sh has the wheel already.
    let (download, trial) = trial.split_once('\n').unwrap();
    assert_has(include_str!("../test.sh"), download.split(" && ").next().unwrap().rsplit(' ').next().unwrap());
    project.sh(&format!("ln -s '{}/buildbox/buildstream' .", env!("CARGO_TARGET_TMPDIR")));
    let waiting = format!(
        "> /dev/null 2>&1 &\ntrap \"kill $!\" EXIT\nuntil bash -c ': < /dev/tcp/127.0.0.1/{port}'; do sleep 0.1; done\n"
    );
    let printed = in_shell(&project, &(trial.replace("&\n", &waiting).trim_end().to_owned() + " --rerun"));
    assert!(printed.contains("remotely") && !printed.contains("remote-unavailable"), "{printed}");

    let project = Project::one_cell("native", r#"arch "x86_64""#, r#"sources "main.c"; link-flags "-O1""#);
    project.write("main.c", "#include \"own.h\"\nint main(void) { return 0; }").write("own.h", "").json("build", 0);
    project.write("own.h", "\n").manifest(&project.read("mobile.kdl").replace("-O1", "-O2"));
    assert_eq!(follow(include_str!("../../docs/rebuilds.md"), &project), 1);
}
