//! Whatever a command read, or looked for and missed, makes it run again.

use std::fs;

use crate::project::{Project, assert_has, wait_until};

const USES_V: &str = "#include \"v.h\"\nint main(void) { return V; }\n";
const CALLS_F: &str = "int f(void);\nint main(void) { return f(); }\n";
/// The lines of each case can use these, and `$SDK`, which is a folder outside the project.
const HELPERS: &str = r##"
    header() { mkdir -p "$(dirname "$1")"; echo "#define V $2" > "$1"; }
    source_of() { echo "int f(void) { return $1; }"; }
    archive() { mkdir -p "$(dirname "$3")"; source_of $2 | $1 -c -xc - -o f.o; rm -f "$3"; llvm-ar rcs "$3" f.o; }
"##;

/// The program exits with 0 after `before`, and with 1 after `change`.
#[track_caller]
fn assert_seen(toolchain: &str, nodes: &str, source: &str, before: &str, change: &str) {
    let project = Project::sharing_cache("");
    let sdk = project.beside("sdk").display().to_string();
    let (nodes, source) = (nodes.replace("$SDK", &sdk), source.replace("$SDK", &sdk));
    project.manifest(&format!(
        r#"device "d" {{ arch "x86_64"; }}; target "app" toolchain="{toolchain}" {{ sources "main.c"; {nodes} }}"#
    ));
    project.write("main.c", source).sh(&format!("SDK={sdk}; mkdir $SDK; {HELPERS} {before}"));
    project.settle("build");
    project.sh(&format!("SDK={sdk}; {HELPERS} {change}"));
    project.json("build", 1).cell("app/d").error("unexpected-exit");
}

#[test]
fn a_link_that_is_pointed_elsewhere_is_seen() {
    let versions = "header $SDK/1/v.h 0; header $SDK/2/v.h 1; ln -s 1 $SDK/current";
    assert_seen("native", r#"flags "-isystem" "$SDK/current""#, USES_V, versions, "ln -sfn 2 $SDK/current");

    let dangling = "mkdir a; ln -s ../site/v.h a/v.h; header b/v.h 0";
    assert_seen("native", r#"includes "a" "b""#, USES_V, dangling, "header site/v.h 1");

    // The way up from a link starts where it leads.
    let deep = "header $SDK/1/v.h 0; header $SDK/2/v.h 1; mkdir $SDK/1/bin $SDK/2/bin; ln -s 1/bin $SDK/bin";
    assert_seen("native", r#"flags "-I$SDK/bin/..""#, USES_V, deep, "ln -sfn 2/bin $SDK/bin");
}

#[test]
fn what_no_depfile_lists_is_seen() {
    let precompile = "gcc -march=nehalem -x c-header v.h -o v.h.gch";
    let before = format!("echo '#include \"w.h\"' > v.h; header w.h 0; {precompile}");
    assert_seen("native", "", USES_V, &before, &format!("header w.h 1; {precompile}"));

    let nested = "echo @$SDK/more > $SDK/flags; echo -DV=0 > $SDK/more; : > v.h";
    assert_seen("native", r#"flags "@$SDK/flags""#, USES_V, nested, "echo -DV=1 > $SDK/more");

    let tests = "#define NAME <v.h>\nint main(void) { return\n#if __has_include(NAME)\n1 +\n#endif\n0; }";
    assert_seen("wasi", r#"flags "-isystem" "$SDK""#, tests, ":", ": > $SDK/v.h");
}

#[test]
fn a_library_that_the_linker_would_now_prefer_is_seen() {
    for (toolchain, cc) in [("native", "gcc"), ("wasi", "clang --target=wasm32-wasi")] {
        let [before, change] =
            [(0, "b"), (1, "a")].map(|(value, at)| format!("archive '{cc}' {value} $SDK/{at}/libf.a"));
        assert_seen(toolchain, r#"link-flags "-L$SDK/a" "-L$SDK/b" "-lf""#, CALLS_F, &before, &change);
    }
}

#[test]
fn what_a_run_loads_or_reads_is_seen() {
    let loads = "#include <dlfcn.h>\n\
        int main(void) { return ((int (*)(void))dlsym(dlopen(\"$SDK/f.so\", RTLD_NOW), \"f\"))(); }";
    let [before, change] = [0, 1].map(|value| format!("source_of {value} | gcc -shared -fPIC -xc - -o $SDK/f.so"));
    assert_seen("native", "", loads, &before, &change);

    let lists = "#include <dirent.h>\n\
        int main(void) { DIR *all = opendir(\"$SDK\"); int n = 0; while (readdir(all)) n++; return n - 2; }";
    assert_seen("native", "", lists, ":", ": > $SDK/new");
}

/// Its step copies a file that it does not declare.
fn with_undeclared_input() -> Project {
    let project = Project::new("");
    let file = project.beside("far").display().to_string();
    project.manifest(&format!(r#"step "s" {{ command "cp" "{file}" "o"; output "o"; }}"#));
    project.write("../far", "old");
    project
}

#[test]
fn explain_names_a_file_that_nobody_declared() {
    let project = with_undeclared_input();
    project.settle("build");
    assert_has(&project.write("../far", "new").run("build --explain", 0).0, "/far changed");
    assert_eq!(project.read("out/_steps/s/o"), "new");
}

#[test]
fn a_build_that_cannot_observe_says_so_and_still_reads_depfiles() {
    let mut project = Project::one_cell("native", r#"arch "x86_64""#, r#"sources "main.c""#).with_own_cache();
    project.env.push(("HANDHELD_OBSERVE", "0".into()));
    project.write("main.c", USES_V).write("v.h", "#define V 0");
    for _ in 0..2 {
        let report = project.json("build", 0);
        assert_has(report.findings("note", "not-enforced")[0].text("message"), "could not be observed");
    }
    project.write("v.h", "#define V 1").json("build", 1).cell("app/d").error("unexpected-exit");
}

#[test]
fn a_build_inside_a_step_of_another_is_seen_by_the_outer_one() {
    let (outer, inner) = (Project::new(""), with_undeclared_input());
    let line = format!(
        "cd {} && HANDHELD_CACHE_DIR=\"$OLDPWD/cache\" {} build -q --out-dir \"$OLDPWD/out\" && cp \"$OLDPWD/out/_steps/s/o\" \"$OLDPWD\"",
        shlex::try_quote(inner.root.to_str().unwrap()).unwrap(),
        crate::project::HANDHELD
    );
    outer.manifest(r#"step "s" { command "sh" "inner.sh"; inputs "inner.sh"; output "o"; }"#);
    outer.write("inner.sh", line);
    for text in ["old", "new"] {
        inner.write("../far", text);
        outer.json("build", 0);
        assert_eq!(outer.read("out/_steps/s/o"), text);
    }
}

#[test]
fn a_checkout_shares_the_results_of_one_that_has_gone() {
    let manifest = r#"device "d" { arch "x86_64"; }
        step "s" { command "python3" "make.py"; inputs "make.py"; output "made.h"; }
        target "native" toolchain="native" { sources "main.c"; includes "step:s"; flags "-g"; }
        target "web" toolchain="emscripten" { sources "main.c"; includes "step:s"; }
        target "wasi" toolchain="wasi" { sources "main.c"; includes "step:s"; }"#;
    let [first, mut second] = [(); 2].map(|()| Project::new(manifest));
    second.cache.clone_from(&first.cache);
    for project in [&first, &second] {
        project.write("main.c", format!("#include <stdio.h>\n#include <made.h>\n{USES_V}")).write("v.h", "");
        project.write("make.py", "import json\nopen('made.h', 'w').write('#define V ' + json.dumps(0))");
    }
    first.json("build", 0);
    fs::remove_dir_all(&first.root).unwrap();
    let report = second.json("build", 0);
    assert_eq!(report.ran(), 0, "{:#}", report["timeline"]);
}

#[test]
fn a_server_that_a_runner_leaves_behind_can_still_open_files() {
    let project = Project::new("");
    let [go, done] = ["go", "done"].map(|name| project.beside(name).display().to_string());
    project.manifest(r#"step "s" { command "sh" "start.sh"; inputs "start.sh"; output "o"; }"#);
    let server = format!(": > o; for try in $(seq 6000); do [ -e {go} ] && break; sleep 0.01; done; cp {go} {done}");
    project.write("start.sh", format!("(setsid sh -c '{server}' > /dev/null 2>&1 &); until [ -e o ]; do :; done"));
    project.json("build", 0);
    fs::write(go, "alive").unwrap();
    wait_until(|| fs::read(&done).is_ok_and(|text| text == b"alive"));
}

#[test]
fn a_tool_is_asked_about_itself_only_once_while_it_is_unchanged() {
    let project = Project::new(
        r#"toolchain "native" { cc "./cc"; }; device "d" { arch "x86_64"; }; target "app" toolchain="native" { sources "hello.c"; }"#,
    );
    let log = project.beside("calls").display().to_string();
    project.script("cc", &format!("echo \"$*\" >> {log}; exec gcc \"$@\""));
    project.settle("build --no-validate");
    fs::write(&log, "").unwrap();
    project.write("hello.c", project.read("hello.c") + "/* the same object */").json("build --no-validate", 0);
    let calls = fs::read_to_string(&log).unwrap();
    assert!(calls.lines().count() == 1 && calls.contains("hello.c"), "{calls}");
}

/// Its program exits with what `f0` and the library's `f` return.
fn with_many_objects() -> Project {
    let project = Project::one_cell(
        "native",
        r#"arch "arm64"; os "ios" "15""#,
        r#"sources "src/*.c" "other/*.c"; link-flags "-L$SDK/first" "-L$SDK/second" "-lf""#,
    );
    let sdk = project.beside("sdk").display().to_string();
    project.manifest(&project.read("mobile.kdl").replace("$SDK", &sdk));
    (0..70).for_each(|number| {
        _ = project.write(&format!("src/{number}.c"), format!("int f{number}(void) {{ return 0; }}"))
    });
    project.write("other/0.c", "int f(void), f0(void);\nint main(void) { return f() + f0(); }");
    project.sh(&format!("{HELPERS} archive aarch64-linux-gnu-gcc 0 ../sdk/second/libf.a"));
    project
}

#[test]
fn a_large_target_redoes_little_and_misses_nothing() {
    let project = with_many_objects();
    project.settle("build");
    let returning = |value: u8| project.write("src/0.c", format!("int f0(void) {{ return {value}; }}"));
    let fails_with = |value: u8| {
        let error = project.json("build", 1).cell("app/d").error("unexpected-exit");
        assert_has(error.text("message"), &format!("exited with {value}"));
    };
    returning(2);
    fails_with(2);

    // The link that was not observed rests on the same facts as the one that was.
    project.sh(&format!("{HELPERS} archive aarch64-linux-gnu-gcc 5 ../sdk/first/libf.a"));
    fails_with(7);

    project.sh("cd out/.handheld/inputs/*/_objects && echo damaged > 0/5.c.o && rm 0/6.c.o && : > 0/stray.o");
    returning(3);
    fails_with(8);

    project.write("src/69.c", r#"void late(void) { __asm__("mov x18, x0"); }"#);
    assert_eq!(project.json("build --no-validate", 1).cell("app/d").error("abi-violation")["symbol"], "late");
}
