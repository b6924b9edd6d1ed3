//! Builds that keep their tree redo only what an edit has reached, and give what a clean build would.

use std::fs;

use crate::project::{Project, assert_has, wait_until};

const LISTS: &str = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nfile(GLOB SOURCES src/*.c)\n\
    file(READ number.txt NUMBER)\nadd_executable(app ${SOURCES})\n\
    set_source_files_properties(src/main.c PROPERTIES COMPILE_DEFINITIONS NUMBER=${NUMBER})\n\
    target_include_directories(app PRIVATE first second)";

/// Its program exits with 0 until something is edited. The compiler notes each source beside the project.
fn project(devices: &str) -> Project {
    let project = Project::new("");
    let spy = tempfile::Builder::new().tempdir_in(project.beside("")).unwrap().keep().join("spy");
    let notes = project.beside("compiled").display().to_string();
    project.script(
        spy.to_str().unwrap(),
        &format!("for last; do :; done; echo \"${{last##*/}}\" >> '{notes}'\n\"$@\" && while grep -q WAITS \"$last\"; do sleep 1; done"),
    );
    project.manifest(&format!(
        "plugin \"cmake\"\n{devices}\ntarget \"app\" toolchain=\"cmake\" platform=\"native\" {{\n\
         options CMAKE_C_COMPILER_LAUNCHER=\"{}\"\noutput \"app\"\n}}",
        spy.display()
    ));
    project.write("CMakeLists.txt", LISTS).write("number.txt", "0").write("second/value.h", "#define VALUE 0");
    project.write("first/other.h", "").write("src/part.c", "#include <value.h>\nint part(void) { return VALUE; }");
    project.write(
        "src/main.c",
        "int part(void); __attribute__((weak)) int extra(void) { return 0; } int main(void) { return part() + extra() + NUMBER; }",
    );
    project
}

const PC: &str = r#"device "d" { arch "x86_64"; }"#;

/// Since it was last asked.
fn compiled(project: &Project) -> String {
    let notes = fs::read_to_string(project.beside("compiled")).unwrap_or_default();
    let _ = fs::remove_file(project.beside("compiled"));
    let mut names: Vec<_> = notes.lines().collect();
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn an_edit_compiles_what_it_reaches_whatever_its_time() {
    let project = project("device \"a\" { arch \"x86_64\"; }\ndevice \"b\" { arch \"x86_64\"; heap max=\"64MiB\"; }");
    project.json("build", 0);
    assert_eq!(compiled(&project), "main.c part.c", "the devices share a tree");
    assert_eq!(project.write("notes.txt", "new").json("build", 0).ran(), 0);

    project.write("second/value.h", "#define VALUE 1").sh("touch -d 2001-01-01 second/value.h");
    project.json("build", 1);
    assert_eq!(compiled(&project), "part.c");
}

#[test]
fn changes_that_cmake_would_miss_are_seen() {
    let project = project(PC);
    project.json("build", 0);
    let changes = [
        ("printf 1 > number.txt", "printf 00 > number.txt"),
        ("echo '#define VALUE 1' > first/value.h", "rm first/value.h; echo >> src/part.c"),
        ("echo 'int extra(void) { return 1; }' > src/extra.c", "rm src/extra.c; echo >> src/part.c"),
    ];
    for (breaking, mending) in changes {
        project.sh(breaking);
        project.json("build", 1).cell("app/d").error("unexpected-exit");
        project.sh(mending);
        project.json("build", 0);
    }
}

#[test]
fn a_tree_that_was_interrupted_or_tampered_with_does_no_harm() {
    let project = project(PC);
    project.json("build", 0);
    compiled(&project);
    project.write("src/part.c", "int part(void) { return 1; } // WAITS");
    let mut build = project.command("build").spawn().unwrap();
    wait_until(|| project.beside("compiled").exists());
    project.sh(&format!("kill -INT {}", build.id()));
    assert_eq!(build.wait().unwrap().code(), Some(130));
    project.write("src/part.c", "int part(void) { return 0; }").json("build", 0);

    project.sh(r#"find "$HANDHELD_CACHE_DIR" -name main.c.o -exec truncate -s 0 {} + -print | grep -q ."#);
    project.write("src/part.c", "int part(void) { return 0 + 0; }").json("build", 0);
}

#[test]
fn a_wrong_output_costs_no_second_build() {
    let project = project(PC);
    let manifest = project.read("mobile.kdl");
    project.manifest(&manifest.replace("output \"app\"", "output \"ap\""));
    assert_has(&project.run("build", 1).0, "the project built no ap, but these:");
    compiled(&project);
    project.manifest(&manifest);
    project.json("build", 0);
    assert_eq!(compiled(&project), "");
}

#[test]
fn find_package_finds_deps_and_nothing_of_this_machines() {
    let project = Project::sharing_cache(
        r#"plugin "cmake"
        device "d" { arch "arm64"; }
        target "sum" toolchain="cmake" platform="native" kind="library" { project "sum"; output "libsum.a"; }
        target "one" toolchain="native" kind="library" { sources "one/one.c"; includes "one"; }
        target "app" toolchain="cmake" platform="native" { project "app"; deps "sum" "one"; output "app"; }"#,
    );
    let head = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n";
    let library = "add_library(sum sum.c)\ntarget_include_directories(sum INTERFACE $<INSTALL_INTERFACE:include>)\n\
        install(TARGETS sum EXPORT SumConfig)\ninstall(FILES sum.h DESTINATION include)\n\
        install(EXPORT SumConfig NAMESPACE Sum:: DESTINATION lib/cmake/Sum)";
    let program = "find_package(Sum REQUIRED)\nfind_package(one REQUIRED)\nfind_package(GTest CONFIG QUIET)\n\
        find_path(HEADER doctest/doctest.h)\nif(GTest_FOUND OR HEADER)\nmessage(FATAL_ERROR \"found the host's\")\nendif()\n\
        add_executable(app m.c)\ntarget_link_libraries(app Sum::sum one::one)";
    project.write("sum/CMakeLists.txt", [head, library].concat()).write("app/CMakeLists.txt", [head, program].concat());
    project.write("sum/sum.h", "int sum(int, int);").write("sum/sum.c", "int sum(int a, int b) { return a + b; }");
    project.write("one/one.h", "int one(void);").write("one/one.c", "int one(void) { return 1; }");
    project.write("app/m.c", "#include <sum.h>\n#include <one.h>\nint main(void) { return sum(one(), -1); }");
    assert_eq!(project.json("build app", 0).cell("app/d")["status"], "passed");
    project.write("sum/sum.c", "int sum(int a, int b) { return a - b; }").json("build app", 1);
}

#[test]
fn a_versioned_soname_is_an_output() {
    let project = Project::sharing_cache(&format!(
        r#"plugin "cmake"
        {PC}
        target "app" toolchain="cmake" platform="native" {{ output "app" "libsum.so.1"; }}"#
    ));
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(sum SHARED sum.c)\n\
        set_target_properties(sum PROPERTIES VERSION 1.2 SOVERSION 1)\nadd_executable(app m.c)\ntarget_link_libraries(app sum)";
    project.write("CMakeLists.txt", lists).write("sum.c", "int sum(void) { return 0; }");
    project.write("m.c", "int sum(void); int main(void) { return sum(); }").json("build --require-passed", 0);
    assert!(!project.root.join("out/d/app/libsum.so.1").is_symlink() && project.has("out/d/app/libsum.so.1"));
}

#[test]
fn a_command_may_keep_its_tree() {
    let project = Project::new(&format!(
        r#"{PC}
        target "app" toolchain="external" platform="native" {{ command "make" keep=#true; inputs "Makefile" "*.c" "*.h"; output "app"; }}"#
    ));
    let notes = project.beside("compiled");
    let rules = "app: main.o part.o\n\t$(CC) $^ $(LDFLAGS) -o $@\n%.o: %.c\n\t$(CC) $(CFLAGS) -c $<\n\techo $< >> ";
    project.write("Makefile", format!("{rules}'{}'\n", notes.display())).write("value.h", "#define VALUE 0");
    project.write("main.c", "int part(void); int main(void) { return part(); }");
    project.write("part.c", "#include \"value.h\"\nint part(void) { return VALUE; }").json("build", 0);
    compiled(&project);

    project.write("main.c", "int part(void); int main(void) { return 2 * part(); }").json("build", 0);
    assert_eq!(compiled(&project), "main.c");
    // The Makefile does not know of the header.
    project.write("value.h", "#define VALUE 1").json("build", 1).cell("app/d").error("unexpected-exit");
}
