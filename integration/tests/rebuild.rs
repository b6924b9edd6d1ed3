use std::time::{Duration, UNIX_EPOCH};

use crate::project::{Project, assert_has};

fn with_header() -> Project {
    let project = Project::new(
        r#"device "d" { arch "arm64"; }; target "app" toolchain="native" { sources "src/*.c"; flags "-g"; }"#,
    );
    project.write("src/main.c", "#include \"a b+#$.h\"\nint main(void) { return CODE; }\n");
    project.write("src/a b+#$.h", "#define CODE 0\n");
    project
}

#[test]
fn a_header_counts_by_its_content_and_not_its_time() {
    let project = with_header();
    let backdate = || {
        let header = std::fs::File::options().write(true).open(project.root.join("src/a b+#$.h")).unwrap();
        header.set_modified(UNIX_EPOCH + Duration::from_secs(1_000_000_000)).unwrap();
    };
    project.json("build", 0);
    backdate();
    assert_eq!(project.json("build", 0).ran(), 0);
    project.write("src/a b+#$.h", "#define CODE 1\n");
    backdate();
    project.json("build", 1).cell("app/d").error("unexpected-exit");
    project.write("src/a b+#$.h", "#define CODE 0\n");
    assert_eq!(project.json("build", 0).ran(), 0, "the earlier result is still in the cache");
}

#[test]
fn a_second_checkout_runs_nothing() {
    let (first, mut second) = (with_header(), with_header());
    second.cache.clone_from(&first.cache);
    first.json("build", 0);
    assert_eq!(second.json("build", 0).ran(), 0);
    assert!(!first.sh("strings -a out/d/app/app").contains("$project"), "the checkout's path is not in the output");
}

#[test]
fn devices_share_objects_and_a_heap_change_only_relinks() {
    let project = Project::new(
        r#"device "a"; device "b" { heap max="64MiB"; }; target "app" toolchain="emscripten" { sources "hello.c"; }"#,
    );
    let (_, progress) = project.run("build", 0);
    assert_eq!((progress.matches("compile").count(), progress.matches("link").count()), (1, 2));
    let (_, progress) = project.run("build -d a --set heap.max=48MiB", 0);
    assert_eq!((progress.matches("compile").count(), progress.matches("link").count()), (0, 1));
}

#[test]
fn a_file_that_the_assembler_includes_is_tracked() {
    let project =
        Project::new(r#"device "d" { arch "arm64"; }; target "app" toolchain="native" { sources "main.c" "data.s"; }"#);
    project.write("main.c", "extern char data;\nint main(void) { return data != 'a'; }");
    project.write("data.s", ".data\n.global data\ndata: .incbin \"data.bin\"\n").write("data.bin", "a");
    project.json("build", 0);
    project.write("data.bin", "b");
    project.json("build", 1).cell("app/d").error("unexpected-exit");
}

#[test]
fn a_compilers_warnings_are_shown_again_from_the_cache() {
    let project = with_header();
    project.write("src/more.c", "#warning careful\n");
    for _ in 0..2 {
        assert_has(&project.run("build", 0).1, "#warning careful");
    }
}

#[test]
fn the_output_folder_holds_just_what_is_planned() {
    let project = with_header();
    project.json("build", 0);
    let program = std::fs::read(project.root.join("out/d/app/app")).unwrap();
    project.write("out/d/app/app", "edited").write("out/d/app/stray", "").write("out/notes.txt", "mine");
    assert_eq!(project.json("build", 0).ran(), 0);
    assert_eq!(std::fs::read(project.root.join("out/d/app/app")).unwrap(), program);
    assert!(!project.has("out/d/app/stray"));

    project.manifest(&project.read("mobile.kdl").replace("\"app\"", "\"renamed\""));
    project.json("build", 0);
    assert!(project.has("out/d/renamed/renamed") && !project.has("out/d/app"));
    project.write("src/main.c", "oops");
    project.json("build", 1);
    assert!(!project.has("out/d") && project.has("out/notes.txt"));
}

#[test]
fn sources_may_lie_outside_the_project_and_patterns_skip_hidden_files() {
    let project = Project::new(r#"device "d" { arch "arm64"; }; include "../common/app.kdl""#);
    let target = r#"target "app" toolchain="native" { sources "**/*.c" exclude="tools/*"; link-flags "@../common/link.txt"; inputs "link.txt"; }"#;
    project.write("../common/app.kdl", target).write("../common/link.txt", "-s");
    project.write("../common/deep/-main.c", "int main(void) { return 0; }");
    project.write("../common/tools/tool.c", "oops").write("../common/.#main.c", "oops");
    assert_eq!(project.json("build", 0).statuses(), "app/d passed");
}

#[test]
fn a_new_header_that_the_compiler_would_prefer_is_noticed() {
    let manifest = r#"device "d" { arch "x86_64"; }; target "app" toolchain="native" { sources "main.c"; includes "first" "second"; }"#;
    let project = Project::new(manifest);
    let main = "#include <sys/types.h>\n#include \"code.h\"\n#if __has_include(\"maybe.h\")\n#error\n#endif\nint main(void) { return 0; }";
    project.write("main.c", main).write("second/code.h", "").write("first/unrelated.h", "");
    for newcomer in ["code.h", "first/code.h", "first/sys/types.h", "second/maybe.h"] {
        project.settle("build");
        project.write(newcomer, "#error");
        project.json("build", 1).cell("app/d").error("action-failed");
        project.sh(&format!("mv {newcomer} first/harmless.h"));
        assert_eq!(project.json("build", 0).ran(), 0);
    }
}

#[test]
fn an_object_that_comes_out_the_same_stops_the_rebuild() {
    let project = with_header();
    project.json("build", 0);
    project.write("src/a b+#$.h", "#define CODE 0 /* still */\n");
    assert_eq!(project.json("build", 0).ran(), 1);
}

#[test]
fn a_tool_is_more_than_the_file_that_is_run() {
    let mut project = Project::new(r#"step "stamp" { command "stamper" "{output}"; output "v"; }"#);
    let (tools, path) = (project.beside("tools").display().to_string(), std::env::var("PATH").unwrap());
    project.env.push(("PATH", format!("{tools}/early:{tools}:{path}").into()));
    project.write(
        "../tools/main.c",
        "#include <stdio.h>\nint v(void);\nint main(int c, char **a) { fprintf(fopen(a[1], \"w\"), \"%d\", v()); }",
    );
    let library =
        |version: u32| format!("echo 'int v(void) {{ return {version}; }}' | gcc -xc - -shared -o {tools}/libv.so");
    project.sh(&format!("{} && cd {tools} && gcc main.c -L. -lv -Wl,-rpath,{tools} -o real", library(1)));
    project.script("../tools/stamper", &format!("exec {tools}/real \"$@\""));
    let stamp = || {
        project.settle("build");
        project.read("out/_steps/stamp/v")
    };
    assert_eq!(stamp(), "1");
    project.sh(&library(2));
    assert_eq!(stamp(), "2", "a library of the program that the script wraps");
    project.script("../tools/early/stamper", "printf 3 > \"$1\"");
    assert_eq!(stamp(), "3", "another program, earlier on PATH");
}

#[test]
fn emscriptens_own_scripts_are_part_of_it() {
    let mut project = Project::new(r#"device "d"; target "app" toolchain="emscripten" { sources "hello.c"; }"#);
    let root = project.beside("emscripten").display().to_string();
    project.write("../emscripten/src/library.js", "one");
    project.script("../bin/emcc", r#"exec /usr/bin/env -- /usr/bin/emcc "$@""#);
    project.script("../bin/em-config", &format!("[ $1 = EMSCRIPTEN_ROOT ] && echo {root} || /usr/bin/em-config $1"));
    project.env.push(("PATH", format!("{}:/usr/bin:/bin", project.beside("bin").display()).into()));
    project.settle("build");
    project.write("../emscripten/src/library.js", "two");
    assert_has(&project.run("build --explain", 0).0, "the tool emcc, or a file that it relies on, changed");
}

#[test]
fn a_link_in_place_of_a_cells_folder_is_not_followed() {
    let project = with_header();
    project.write("precious/file", "mine").sh("mkdir -p out/d && ln -s ../../precious out/d/app");
    project.json("build", 0);
    assert_eq!(project.sh("ls precious"), "file\n");
}

#[test]
fn files_that_flags_bring_in_are_tracked() {
    let project = Project::new("");
    let libraries = project.beside("my libs").display().to_string();
    project.manifest(&format!(
        r#"device "d" {{ arch "x86_64"; }}
        target "app" toolchain="native" {{ sources "main.c"; flags "-MMD" "-isystem" "v" "@options"; link-flags "-L{libraries}" "-lf"; }}"#
    ));
    project
        .write("main.c", "#include <v.h>\nint f(void);\nint main(void) { return V + OPTION + f(); }")
        .sh("mkdir v '../my libs'");
    let library = "echo 'int f(void) { return N; }' | gcc -xc -c - -o f.o && ar rcs '../my libs/libf.a' f.o";
    let changes = ["echo '#define V N' > v/v.h", "echo -DOPTION=N > options", library];
    let set = |change: &str, value: &str| {
        project.sh(&change.replace(" N", &format!(" {value}")).replace("=N", &format!("={value}")))
    };
    changes.iter().for_each(|change| drop(set(change, "0")));
    for change in changes {
        project.settle("build");
        set(change, "1");
        project.json("build", 1).cell("app/d").error("unexpected-exit");
        set(change, "0");
    }
}

#[test]
fn clang_notices_new_headers_above_a_source_and_in_the_working_folder() {
    let project = Project::new(
        r#"toolchain "native" { cc "clang"; }; device "d" { arch "x86_64"; }
        target "app" toolchain="native" { sources "src/main.c"; includes "v/inc"; flags "-include" "forced.h"; }"#,
    );
    project.write("src/main.c", "#include \"../common/c.h\"\nint main(void) { return 0; }");
    project.write("v/common/c.h", "").write("v/inc/forced.h", "");
    for newcomer in ["common/c.h", "forced.h"] {
        project.settle("build");
        project.write(newcomer, "#error").json("build", 1).cell("app/d").error("action-failed");
        project.sh(&format!("rm {newcomer}"));
    }
}
