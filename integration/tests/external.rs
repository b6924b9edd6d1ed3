use crate::project::{Project, assert_has};

const TWO_HEAPS: &str = r#"
    device "small" { arch "arm64"; heap max="24MiB"; }
    device "big" { arch "arm64"; heap max="64MiB"; }
"#;

fn external(devices: &str, platform: &str, body: &str) -> Project {
    Project::sharing_cache(&format!(
        "{devices}\ntarget \"app\" toolchain=\"external\" platform=\"{platform}\" {{\n{body}\n}}\n"
    ))
}

/// A script that builds `source` from another folder, as `make -C` would.
fn scripted(devices: &str, platform: &str, source: &str, flags: &str, more: &str) -> Project {
    let outputs = match platform {
        "emscripten" => r#""app.js" "app.wasm""#,
        "wasi" => r#""app.wasm""#,
        _ => r#""app""#,
    };
    let project = external(
        devices,
        platform,
        &format!(r#"command "./build.sh" "{{out}}"; inputs "{source}"; output {outputs}; {more}"#),
    );
    let first = outputs.split('"').nth(1).unwrap();
    project.script("build.sh", &format!("mkdir inner && cd inner && $CC ../{source} {flags} -o $1/{first}"));
    project
}

#[test]
fn a_script_is_held_to_the_heap_and_fitted_on_every_platform_of_c() {
    for platform in ["emscripten", "wasi", "native"] {
        let project = scripted(TWO_HEAPS, platform, "hoard.c", "$CFLAGS $LDFLAGS", r#"run "r" { args "30"; }"#);
        let report = project.json("build", 1);
        assert_eq!(report.statuses(), "app/small failed, app/big passed", "{platform}");
        assert_eq!(report.cell("app/small").error("heap-exhausted").text("setting"), "heap.max");
        let peak = report.cell("app/big").number("/metrics/peak-heap");
        let needed = project.json("fit -d small --write", 0).cell("app/small").number("/fit/heap.max/needed");
        assert!(
            (30 << 20..32 << 20).contains(&needed) && peak.abs_diff(needed) < 1 << 17,
            "{platform}: {needed}, {peak}"
        );
        project.settle("build");
    }
}

#[test]
fn a_script_is_held_to_the_stack_and_its_leaks_are_traced() {
    let device = r#"device "d" { arch "armv7"; stack "64KiB"; }"#;
    for platform in ["emscripten", "wasi", "native"] {
        let project = scripted(device, platform, "descend.c", "$CFLAGS $LDFLAGS", r#"run "r" { args "100"; }"#);
        assert_has(project.json("build", 1).cell("app/d").error("stack-overflow").text("message"), "needs 10");
        let project = scripted(device, platform, "arcade.c", "-O2 $CFLAGS $LDFLAGS", r#"run "r" { args "100"; }"#);
        let leaks = project.json("leaks app", 1).cell("app/d").findings("error", "leak");
        assert_has(leaks[0].text("message"), "need < ");
    }
}

#[test]
fn a_script_that_ignores_the_flags_is_caught() {
    let device = r#"device "d" { arch "arm64"; page-size "16KiB"; heap max="64MiB"; }"#;
    let error = |platform, flags, code| {
        let project = scripted(device, platform, "hoard.c", flags, r#"run "r" { args "30"; }"#);
        project.json("build", 1).cell("app/d").error(code).text("message").to_owned()
    };

    assert_has(&error("emscripten", "", "heap-exhausted"), ", as it was not linked with the 64MiB");

    assert_has(&error("native", "-Wl,-z,max-page-size=4096", "page-alignment"), "aligned to 4KiB");

    let too_large =
        scripted(device, "emscripten", "hello.c", "-sINITIAL_MEMORY=128MB", "").json("build --no-validate", 1);
    assert_has(too_large.cell("app/d").error("heap-over-limit").text("message"), "starts with 128MiB");

    // A maximum over the cap is no fault by itself, and the run is held to the cap all the same.
    for (platform, flags, declared) in
        [("emscripten", "-sALLOW_MEMORY_GROWTH", "up to 2GiB"), ("wasi", "", "no maximum")]
    {
        let runs = r#"run "within" { args "30"; }; run "over" { args "70"; }"#;
        let cell = scripted(device, platform, "hoard.c", flags, runs).json("build", 1).cell("app/d");
        assert_eq!(cell.endings(), "within passed, over heap-exhausted");
        assert_has(cell.findings("note", "heap-over-limit")[0].text("message"), declared);
    }

    // Without optimisation, later versions put the stack first by themselves.
    let project = scripted(device, "emscripten", "hello.c", "-O1", "");
    assert!(project.json("build", 0).cell("app/d").unenforced().contains(&"stack".into()));
    let project =
        scripted(device, "emscripten", "descend.c", "$LDFLAGS -sTOTAL_STACK=4MB", r#"run "r" { args "2000"; }"#);
    project.json("build", 1).cell("app/d").error("stack-overflow");

    let project = external(device, "native", r#"command "gcc" "hello.c" "-o" "app"; inputs "hello.c"; output "app""#);
    assert_has(project.json("build", 1).cell("app/d").error("action-failed").text("message"), "is for x86_64");
}

#[test]
fn placeholders_give_the_compiler_and_the_flags() {
    let body = r#"command "{cc}" "{cflags}" "main.c" "{ldflags}" "-o" "{out}/app"; inputs "main.c"; output "app"
        defines "WORDS=\"two words\""; run "r" { expect stdout="two words"; }"#;
    let project = external(r#"device "d" { arch "armv7"; }"#, "native", body);
    project.write("main.c", "#include <stdio.h>\nint main(void) { return !puts(WORDS); }");
    project.json("build", 0);
    let by_make = r#"command "make" "main" "CC={cc}" "CFLAGS={cflags}"; inputs "main.c"; output "main""#;
    project.manifest(&project.read("mobile.kdl").replace(body.lines().next().unwrap(), by_make));
    project.json("build", 0);
}

#[test]
fn a_file_that_was_there_before_is_not_taken_for_the_output() {
    let project = external(
        r#"device "d" { arch "x86_64"; }"#,
        "native",
        r#"command "true"; inputs "*"; output "app" // "hello.c""#,
    );
    project.sh("gcc hello.c -o app");
    assert_has(project.json("build", 1).cell("app/d").error("action-failed").text("message"), "did not write app");
}

#[test]
fn bare_wasm_and_csharp_get_their_compilers() {
    let body =
        r#"command "sh" "-c" "$CC $CFLAGS $LDFLAGS -Wl,--no-entry m.c -o m.wasm"; inputs "m.c"; output "m.wasm""#;
    let project = external(r#"device "d""#, "wasm", body);
    project.write(
        "m.c",
        "__attribute__((export_name(\"main\"))) int f(void) { return __builtin_wasm_memory_grow(0, 1000) == 0; }",
    );
    assert_has(project.json("build", 0).cell("app/d").text("emulator"), "embedded");
    project.json("build --set heap.max=32MiB", 1).cell("app/d").error("heap-exhausted");

    let manifest = r#"device "d" { arch "x86_64"; }
        target "app" toolchain="external" platform="mono" {
            command "sh" "-c" "$MCS $MCSFLAGS Game.cs"; inputs "Game.cs"; output "Game.exe"
        }"#;
    let project = Project::sharing_cache(manifest);
    project.write("Game.cs", "class Game { static int Main() => new System.Uri(\"a://b\").Host.Length - 1; }");
    assert_has(
        project.json("build", 1).cell("app/d").error("action-failed").text("message"),
        r#"add `references "System"`"#,
    );
    project.write("Game.cs", "class Game { static int Main() => 0; }");
    project.json("build --set aot-only=true", 0);
    assert!(project.has("out/d/app/Game.exe.so"));

    project.sh("mcs Game.cs -out:made.exe");
    project.manifest(r#"device "d" { arch "x86_64"; aot-only #true; }; target "app" toolchain="external" platform="mono" { output "made.exe"; }"#);
    assert_eq!(project.json("build", 0).statuses(), "app/d passed");
}

#[test]
fn prebuilt_files_are_run_and_inspected() {
    let project = external(TWO_HEAPS, "native", r#"output "made/app"; run "r" { args "30"; } // "hoard.c""#);
    assert_has(project.json("check", 2).error("manifest").text("message"), "there is no file `made/app`");
    project.sh("mkdir made && aarch64-linux-gnu-gcc hoard.c -o made/app");
    assert_eq!(project.json("build", 1).statuses(), "app/small failed, app/big passed");
    assert!(project.has("out/big/app/app"));
    project.json("fit --write", 0);
    project.json("build", 0);
    project.sh("aarch64-linux-gnu-gcc -static hoard.c -o made/app");
    assert_eq!(project.json("build", 0).cell("app/small").unenforced(), ["heap.max", "stack"]);

    project.write("bare.s", ".global bare\n.type bare, %function\nbare: ret\n");
    project.sh("aarch64-linux-gnu-gcc hoard.c bare.s -Wl,-z,noexecstack -o made/app");
    assert_eq!(
        project.json("build --set unwind=auto", 1).cell("app/big").error("unwind-missing").text("symbol"),
        "bare"
    );
    project.sh("aarch64-linux-gnu-strip made/app");
    let error = project.json("build --set unwind=auto", 1).cell("app/big").error("unwind-missing");
    assert_has(error.text("message"), "the function at 0x");
}

#[test]
fn a_prebuilt_module_needs_no_tool_and_its_fit_is_not_called_proved() {
    let mut project = external(TWO_HEAPS, "wasi", r#"output "app.wasm"; run "r" { args "30"; } // "hoard.c""#);
    project.sh("clang --target=wasm32-wasi hoard.c -Wl,--max-memory=50331648,--stack-first -o app.wasm");
    project.env.push(("PATH", "/nowhere".into()));
    let report = project.json("build", 1);
    let small = report.cell("app/small");
    small.error("heap-exhausted");
    assert_eq!(report.cell("app/big").text("status"), "passed");
    let fitted = project.json("fit -d big --write", 0).cell("app/big");
    assert!(fitted.text("status") == "built" && (31 << 20..32 << 20).contains(&fitted.number("/fit/heap.max/needed")));
    assert!(!project.read("mobile.kdl").contains("on \"big\""));
}

#[test]
fn libraries_pass_both_ways_with_their_headers() {
    let project = Project::sharing_cache(
        r#"
        device "d" { arch "arm64"; }
        target "theirs" toolchain="external" platform="native" kind="library" {
            command "sh" "-c" "$CC $CFLAGS -c two.c && $AR rcs libtwo.a two.o && echo 'int two(void);' > two.h"
            inputs "two.c"; output "libtwo.a" "two.h"
        }
        target "ours" toolchain="native" kind="library" { sources "four.c"; includes "include"; deps "theirs"; }
        target "app" toolchain="external" platform="native" { command "make" "main"; inputs "main.c"; output "main"; deps "ours"; }
        "#,
    );
    project.write("two.c", "int two(void) { return 2; }").write("include/four.h", "int four(void);");
    project.write("four.c", "#include <two.h>\nint four(void) { return 2 * two(); }");
    project.write("main.c", "#include <four.h>\nint main(void) { return four() - 4; }");
    assert_eq!(project.json("build app", 0).statuses(), "app/d passed");
    project.write("two.c", "int two(void) { return 3; }");
    project.json("build app", 1).cell("app/d").error("unexpected-exit");
}

#[test]
fn a_finished_library_brings_its_headers() {
    for [first, second] in [["libtwo.a", "two.h"], ["sdk/lib/libtwo.a", "sdk/include/two.h"]] {
        let project = Project::sharing_cache(&format!(
            r#"device "d" {{ arch "x86_64"; }}
            target "theirs" toolchain="external" platform="native" kind="library" {{ output "{first}" "{second}"; }}
            target "app" toolchain="native" {{ sources "src/main.c"; deps "theirs"; }}"#
        ));
        project.write("two.c", "int two(void) { return 2; }").write(second, "int two(void);").write(first, "");
        project.sh(&format!("gcc -c two.c && rm {first} && ar rcs {first} two.o"));
        project.write("src/main.c", "#include <two.h>\nint main(void) { return two() - 2; }");
        assert_eq!(project.json("build app", 0).statuses(), "app/d passed");
    }
}

#[test]
fn validation_sees_what_post_leaves() {
    let project = Project::one_cell("emscripten", "", r#"sources "hello.c""#);
    let size = project.json("build", 0).cell("app/d").number("/metrics/size");
    let with = |post: &str| {
        project
            .manifest(&format!(r#"device "d"; target "app" toolchain="emscripten" {{ sources "hello.c"; {post}; }}"#))
    };
    with(r#"post "wasm-opt" "-Oz" "{input}" "-o" "{output}""#);
    assert!(project.json("build", 0).cell("app/d").number("/metrics/size") < size);
    project.script(
        "lift.sh",
        r#"wasm2wat "$1" | sed -E 's/(\(memory \(;0;\) [0-9]+) [0-9]+/\1/' > m.wat && wat2wasm m.wat -o "$1""#,
    );
    with(r#"post "./lift.sh" "{input}""#);
    assert_has(
        project.json("build", 0).cell("app/d").findings("note", "heap-over-limit")[0].text("message"),
        "no maximum",
    );
    with(r#"post "wasm-opt""#);
    project.json("check", 2).error("manifest");

    let strip = |flag| format!(r#"sources "hello.c"; post "aarch64-linux-gnu-objcopy" {flag} "{{input}}""#);
    Project::one_cell("native", r#"arch "arm64"; unwind "cfi""#, &strip(r#""--strip-all""#)).json("build", 0);
    let project = Project::one_cell(
        "native",
        r#"arch "arm64"; unwind "cfi""#,
        &strip(r#""-R" ".eh_frame" "-R" ".eh_frame_hdr""#),
    );
    assert_eq!(project.json("build", 1).cell("app/d").error("unwind-missing").text("symbol"), "main");
}

#[test]
fn one_build_is_held_to_every_device() {
    let project = Project::sharing_cache(
        r#"
        device "tiny" { heap max="12MiB"; }
        device "maker" { heap max="24MiB"; }
        device "big" { heap max="64MiB"; stack "2MiB"; }
        device "ancient" { browser "safari" "9.3"; }
        target "app" toolchain="emscripten" { sources "hoard.c"; build-for "maker"; on "big" { run "r" { args "30"; }; }; }
        "#,
    );
    let report = project.json("build", 1);
    assert_eq!(report.cell("app/maker").text("status"), "passed");
    assert_eq!(project.tree("out/maker/app"), project.tree("out/big/app"));
    assert_eq!(report.cell("app/tiny").findings("error", "heap-over-limit").len(), 1);
    assert_eq!(
        ["wasm-feature", "js-feature"].map(|code| report.cell("app/ancient").findings("error", code).len()),
        [1, 1]
    );
    assert_eq!(report.cell("app/big").error("heap-exhausted")["line"], project.line_of("24MiB"));

    let project = Project::sharing_cache(&format!(
        r#"{TWO_HEAPS} device "old" {{ arch "armv7"; }}
        target "app" toolchain="native" {{ sources "hoard.c"; build-for "big"; run "r" {{ args "30"; }}; }}"#
    ));
    assert_eq!(project.json("build", 1).statuses(), "app/small failed, app/big passed, app/old skipped");
}

#[test]
fn mistakes_are_named_at_their_lines() {
    for (target, mistake) in [
        (r#"toolchain="external" { output "hello.c"; }"#, "needs a platform"),
        (r#"toolchain="external" platform="wasi" { command "make"; }"#, "has no output"),
        (r#"toolchain="external" platform="wasi" { command "make" "{ldflag}"; output "a"; }"#, "unknown placeholder"),
        (r#"toolchain="external" platform="wasi" { command "make"; output "../a"; }"#, "is not inside"),
        (r#"toolchain="external" platform="native" { output "hello.c"; flags "-march=armv8-a"; }"#, "`cpu` manages"),
        (r#"toolchain="native" { sources "hello.c"; command "make"; }"#, "means nothing"),
        (r#"toolchain="cargo" platform="mono" { devices "d"; }"#, "cannot build for `mono`"),
        (r#"toolchain="wasi" { sources "hello.c"; build-for "e"; }"#, "unknown device"),
    ] {
        let project = Project::sharing_cache(&format!("device \"d\"\ntarget \"app\" {target}"));
        assert_has(project.json("check", 2).error("manifest").text("message"), mistake);
    }
}

#[test]
fn post_can_put_a_script_in_front_of_a_module() {
    let body = r#"sources "lib.c"; link-flags "-Wl,--export=take"; run "api" { driver "api.js"; }
        post "sh" "bind.sh" "{input}" "{out}" { output "bound.js" "inner.wasm"; }
        inputs "bind.sh""#;
    let project = Project::one_cell("wasi", "", body);
    project.write("lib.c", "#include <stdlib.h>\nvoid *take(int mib) { return malloc(mib << 20); }");
    let glue = "const code = new WebAssembly.Module(require('fs').readFileSync(__dirname + '/inner.wasm'));
        exports.take = new WebAssembly.Instance(code).exports.take;";
    project.write("bind.sh", format!("cp $1 $2/inner.wasm && echo \"{glue}\" > $2/bound.js"));
    project.write("api.js", "require(process.argv[2]).take(30);");
    assert_eq!(project.json("build", 0).cell("app/d")["outputs"][0], "out/d/app/bound.js");
    project.json("build --set heap.max=24MiB", 1).cell("app/d").error("heap-exhausted");
}

#[test]
fn a_shared_library_is_found_by_the_name_that_it_gives() {
    let manifest = |output: &str, flags: &str| {
        format!(
            r#"device "d" {{ arch "arm64"; }}
            target "lib" toolchain="external" platform="native" kind="shared" {{
                command "sh" "-c" "$CC $CFLAGS -shared two.c $LDFLAGS {flags} -o {output}"; inputs "two.c"; output "{output}"
            }}
            target "ours" toolchain="native" {{ sources "main.c"; deps "lib"; }}
            target "theirs" toolchain="external" platform="native" {{ command "make" "main"; inputs "main.*"; output "main"; deps "lib"; }}"#
        )
    };
    let project = Project::sharing_cache(&manifest("libtwo.so", ""));
    project
        .write("two.c", "int two(void) { return 2; }")
        .write("main.c", "int two(void); int main(void) { return two() - 2; }");
    project.write("main.o", "left by another build");
    project.json("build", 0);
    project.manifest(&manifest("libtwo.so", "-Wl,-soname,libtwo.so.1"));
    assert_has(project.json("build", 1).cell("lib/d").error("action-failed").text("message"), "look for `libtwo.so.1`");
    project.manifest(&manifest("libtwo.so.1", "-Wl,-soname,libtwo.so.1"));
    project.json("build", 0);
}
