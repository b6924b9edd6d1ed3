use crate::project::{Project, Report, assert_has};

const MIB: u64 = 1 << 20;

fn settings(project: &Project, args: &str) -> Report {
    Report(project.json(&format!("devices {args}"), 0)["devices"][0]["settings"].clone())
}

#[test]
fn each_mistake_gets_its_line_and_a_way_out() {
    let project = Project::new(r#""hello.c""#);
    let target =
        |toolchain: &str, body: &str| format!(r#"target "t" toolchain="{toolchain}" {{ sources "hello.c"; {body}; }}"#);
    let device = |body: &str| format!(r#"device "a" {{ {body}; }}"#);
    for (line, words) in [
        (device(r#"stak "1MiB""#), "did you mean `stack`"),
        (device("trampolines nimt-trampolines=9"), "did you mean `imt`"),
        (device("heap max=64MiB"), r#"write `"64MiB"`"#),
        (device(r#"heap "64MiB""#), "takes only properties"),
        (device(r#"heap max="64 furlongs""#), "is not a size"),
        (device(r#"heap max="1MiB"; heap initial="1MiB""#), "given twice"),
        (device(r#"heap initial="2MiB" max="1MiB""#), "is above `heap.max`"),
        (device(r#"memory-limit "8MiB"; heap initial="9MiB" growth=#false"#), "is above `memory-limit`"),
        (device(r#"arch "aarch64""#), "did you mean `arm64`"),
        (device(r#"arch "armv7"; cpu "cortex-a53""#), "no armv7 CPU"),
        (device(r#"arch "arm64"; cpu neon=#false"#), "only be taken away on armv7"),
        (device(r#"arch "arm64"; unwind "exidx""#), r#"unwind "auto""#),
        (device(r#"page-size "5KiB""#), "power of two"),
        (device(r#"browser "safari""#), "a name and a version"),
        (device(r#"wasm-features "smid""#), "did you mean `simd`"),
        (device("aot-only yes"), "`#true` or `#false`"),
        (device("aot-only #true interpret=#true"), "did you mean `interpreter`"),
        (device(r#"emulator "chrome""#), "did you mean `chromium`"),
        (device(r#"emulator "node" jit=#false"#), "cannot run wasm without its JIT"),
        (device("arch 'arm64'"), "double quotes"),
        (device(r#"tags "a", "b""#), "remove the comma"),
        (device(r#"arch "arm64"#), "not closed on its line"),
        (r#"device "fine""#.into(), "given twice"),
        (r#"device "a" extends="iphone6""#.into(), "did you mean `iphone-6`"),
        (r#"device "a" extends="b"; device "b" extends="a""#.into(), "cycle"),
        (r#"device "a/b""#.into(), "not a valid name"),
        ("# a comment".into(), "comments start with `//`"),
        (r#"include "more/*.kdl""#.into(), "matches no file"),
        (r#"toolchain "native" { linker "mold"; }"#.into(), "choose from `cc`"),
        (r#"target "t" { sources "hello.c"; }"#.into(), "needs a toolchain"),
        (r#"target "t" toolchain="native""#.into(), "has no sources"),
        (r#"target "t" toolchain="native" { sources "helo.c"; }"#.into(), "did you mean `hello.c`"),
        (r#"target "t" toolchain="native" { sources ./hello.c; }"#.into(), r#"write `"./hello.c"`"#),
        (
            r#"target "t" toolchain="native" { on "arch:armv7" { sources "hello.c"; }; }"#.into(),
            "no sources for device",
        ),
        (r#"target "t" toolchain="emscripten" kind="shared" { sources "hello.c"; }"#.into(), "cannot build kind"),
        (r#"step "s" { output "o"; }"#.into(), "has no `command`"),
        (r#"step "s" { command "touch" "{ouput}"; output "o"; }"#.into(), "did you mean `{output}`"),
        (r#"step "s" { command "cp" "{input}" "{output}"; output "o"; }"#.into(), "needs `each`"),
        (r#"step "s" { command "cat" "-{inputs}"; output "o"; }"#.into(), "by itself"),
        (r#"step "s" { command "true"; output "a/../../o"; }"#.into(), "not inside"),
        (r#"step "s" { command "true"; output "a" "a/b"; }"#.into(), "both a file and a folder"),
        (r#"step "s" { command "./gone.sh"; output "o"; }"#.into(), "there is no file"),
        (r#"step "s" { command "true"; inputs "step:s"; output "o"; }"#.into(), "cycle"),
        (r#"step "s" { command "true"; inputs "{device}.txt"; output "o"; }"#.into(), "no file `fine.txt`"),
        (r#"step "s" each="*.*" { command "true"; output "o"; }"#.into(), "both hello.c and mobile.kdl would make"),
        (target("native", r#"includes "step:gen""#), "unknown step"),
        (target("native", r#"inputs "out/fine/t/t""#), "in the output folder"),
        (target("native", r#"run "r" { env QEMU_VERSION="1"; }"#), "steer the emulator"),
        (device("nimt-trampolines 9"), "did you mean `trampolines imt="),
        (target("mono", r#"defines "A""#), "cannot compile `hello.c`"),
        (target("native", r#"references "System""#), "means nothing"),
        (target("native", r#"flags "-O2" "-mcpu=cortex-a76""#), "set `cpu`"),
        (target("emscripten", r#"link-flags "-s" "TOTAL_MEMORY=64MB""#), "set `heap.initial`"),
        (target("emscripten", r#"flags "-sALLOW_MEMORY_GROWTH""#), "set `heap.growth`"),
        (target("native", r#"deps "t""#), "cycle"),
        (target("native", r#"deps "other""#), "unknown target"),
        (target("native", r#"on "fien" { stack "1MiB"; }"#), "did you mean `fine`"),
        (target("native", r#"on "fine" { heap initial="1GiB"; }"#), "is above `heap.max`"),
        (target("native", r#"run "r"; run "r""#), "given twice"),
        (target("native", r#"run "r" { timeout 5; }"#), "is not a duration"),
        (target("native", r#"run "r" { until frames=3; }"#), "`until frames` means nothing to the native"),
        (target("native", r#"run "r" { driver "hello.c"; }"#), "`driver` means nothing to the native"),
        (target("native", r#"preload "hello.c""#), "`preload` means nothing to the native"),
        (target("emscripten", r#"run "r" { until frames=0; }"#), "no number of frames"),
        (target("emscripten", r#"run "r" { until stdout=""; }"#), "from 1 to 1024 bytes"),
        (target("emscripten", r#"run "r" { until frames=1 stdout="a"; }"#), "one condition"),
        (target("emscripten", r#"run "r" { until frames=1; expect exit=2; }"#), "has no exit code"),
        (target("emscripten", r#"run "r" { files "levels/*"; }"#), "matches no file"),
        (target("emscripten", r#"preload "asets""#), "there is no file or folder"),
        (target("emscripten", r#"preload "hello.c" at="../x""#), "cannot find files at"),
        (target("native", r#"allow "action-failed""#), "cannot be allowed"),
        (target("native", r#"allow "unwind-mising""#), "did you mean `unwind-missing`"),
    ] {
        project.write("mobile.kdl", format!("device \"fine\" {{ arch \"arm64\"; }}\n\n{line}\n"));
        let error = project.json("check", 2).error("manifest");
        assert_eq!((error.text("file"), &error["line"]), ("mobile.kdl", &3.into()), "{line}");
        assert_has(&format!("{} {}", error.text("message"), error.text("fix")), words);
    }
}

#[test]
fn one_pass_shows_every_mistake_with_its_source_line() {
    let project = Project::new(
        "include \"more.kdl\"\ndevice \"a\" {\n  heap max=64MiB\n  stak \"1MiB\"\n}\ntarget \"t\" toolchain=\"natve\" { sources \"gone.c\"; }",
    );
    project.write("more.kdl", "device \"b\" extends=\"c\"");
    let places: Vec<_> =
        project.json("check", 2).list("findings").iter().map(|f| format!("{}:{}", f.text("file"), f["line"])).collect();
    assert_eq!(places, ["mobile.kdl:3", "mobile.kdl:4", "mobile.kdl:6", "mobile.kdl:6", "more.kdl:1"]);
    assert_has(&project.run("check", 2).0, "3 |   heap max=64MiB\n  |            ^^^^^");
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let clean = "device \"a\" {\n    heap initial=\"64MiB\" growth=#false\n}\n";
    let project = Project::new("");
    for text in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace("#false", "false").replace("\"a\"", "r#\"a\"#"),
        clean.replace("\"a\"", "a /* \"{ */").replace("    ", "\t"),
        clean.replace("\"64MiB\"", "(MiB)64"),
        clean.replace("\"64MiB\"", "0x400_0000"),
        clean.replace("\"64MiB\" ", "#\"64 mb\"# /-max=1 \\ // why\n"),
    ] {
        project.write("mobile.kdl", &text);
        let settings = settings(&project, "a");
        assert_eq!(
            (&settings["heap.initial"]["value"], &settings["heap.initial"]["line"]),
            (&(64 * MIB).into(), &2.into()),
            "{text}"
        );
        assert_eq!(settings["heap.growth"]["value"], false);
    }
}

#[test]
fn text_that_would_overwhelm_the_parser_is_refused() {
    let project = Project::new("");
    let repeated = ["a {", "}", "/*", "a /-{", ")", "a=", "\\", "(a)", "/-", "[", "a (", "// x\n\n\n\n\n\n\n\n"];
    let utf16: Vec<u8> = "device \"a\"".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = repeated.map(|piece| piece.repeat(100_000).into_bytes());
    for text in texts.into_iter().chain([utf16, b"include \"mobile.kdl\"".to_vec(), b"// caf\xe9".to_vec()]) {
        project.write("mobile.kdl", text);
        assert_eq!(project.json("check", 2).list("findings")[0]["file"], "mobile.kdl");
    }
}

#[test]
fn settings_merge_property_by_property_and_keep_their_origin() {
    let project = Project::new(
        "include \"devices/*.kdl\"\ndevice \"phone\" extends=\"base\" { tags \"mine\"; heap max=\"48MiB\"; }",
    );
    project.write(
        "devices/base.kdl",
        r#"device "base" extends="iphone-6" abstract=#true { heap initial="4MiB" max="32MiB"; }"#,
    );
    let [device] = &project.json("devices --set stack=64k", 0).list("devices")[..] else {
        panic!("only one is concrete")
    };
    assert_eq!(device["tags"], serde_json::json!(["ios", "phone", "mine"]));
    for (name, value, origin, file) in [
        ("heap.initial", 4 * MIB, "manifest", Some("devices/base.kdl")),
        ("heap.max", 48 * MIB, "manifest", Some("mobile.kdl")),
        ("page-size", 16384, "catalogue", Some("<catalogue>")),
        ("stack", 65536, "--set", None),
        ("trampolines.imt", 512, "default", None),
    ] {
        let setting = &device["settings"][name];
        assert_eq!(
            (setting["value"].as_u64(), setting["origin"].as_str(), setting["file"].as_str()),
            (Some(value), Some(origin), file)
        );
    }
}

#[test]
fn defaults_follow_the_memory_limit_and_the_browser() {
    let project = Project::new(
        r#"device "small" { memory-limit "8MiB"; browser "safari" 14.10; }; device "pixel-8" { stack "2MiB"; }"#,
    );
    let small = settings(&project, "small");
    assert_eq!((&small["heap.max"]["value"], &small["heap.initial"]["value"]), (&(8 * MIB).into(), &(8 * MIB).into()));
    assert_eq!(
        small["wasm-features"]["value"],
        serde_json::json!(["mutable-globals", "multi-value", "sign-extension"])
    );
    assert_eq!(settings(&project, "pixel-8")["arch"]["value"], "arm64", "it refines the built-in device of its name");
}

#[test]
fn a_setting_that_has_no_effect_is_a_warning() {
    let project =
        Project::new(r#"device "a" { heap growth=#false; }; target "t" toolchain="emscripten" { sources "hello.c"; }"#);
    assert!(project.json("check", 0).list("findings").is_empty());
    assert_has(
        project.json("check --set heap.max=64MiB", 0).findings("warning", "manifest")[0].text("message"),
        "no effect",
    );
    assert_has(project.json("check --set heap.mx=1", 2).list("findings")[0].text("fix"), "`heap.max`");
}

#[test]
fn selectors_choose_the_cells() {
    // No device has an `arch` that `-d` does not name, so nearly all are skipped and no tool runs.
    let project = Project::new(
        r#"
        device "base" abstract=#true { tags "old"; }
        device "a1" extends="base"
        device "a2" extends="a1"
        device "b"
        target "all" toolchain="native" { sources "hello.c"; }
        target "some" toolchain="native" { sources "hello.c"; devices "tag:old" "!a2"; }
        "#,
    );
    for (args, cells) in [
        ("", "all/a1 all/a2 all/b some/a1"),
        ("-d a1", "all/a1 some/a1"),
        ("all -d 'a*' -d b -d '!a1'", "all/a2 all/b"),
        ("-d '!tag:old'", "all/b"),
        ("-d nexus-5x", "all/nexus-5x"),
        ("all -d arch:arm64 --set arch=arm64", "all/a1 all/a2 all/b"),
    ] {
        let statuses = project.json(&format!("build {args}"), 0).statuses();
        assert_eq!(statuses.split(' ').filter(|word| word.contains('/')).collect::<Vec<_>>().join(" "), cells);
    }
    for args in ["-d base", "-d a3", "-d tag:new", "some -d b", "al", "-d '!*'"] {
        assert_eq!(project.json(&format!("build {args}"), 2).list("findings")[0]["code"], "bad-input");
    }
}

#[test]
fn on_blocks_apply_from_the_loosest_to_the_most_exact() {
    let project = Project::new(
        r#"
        device "phone" { arch "x86_64"; tags "low"; }
        target "app" toolchain="native" {
            sources "main.c"
            defines "ORDER=own"
            flags "-w"
            on "phone" { defines "THIRD=name"; budget size="1B"; }
            on "tag:low" { budget size="2B"; }
            on "ph*" { budget size="3B"; }
            on "!phone" { defines "THIRD=wrong"; }
        }
        "#,
    );
    project.write("main.c", "int main(void) { int own = 0, name = 0; return ORDER + THIRD; }");
    assert_eq!(project.json("build", 1).cell("app/phone").error("over-budget")["line"], project.line_of("\"1B\""));
}

#[test]
fn the_catalogue_needs_no_manifest_and_sources_each_figure() {
    let project = Project::new("");
    project.sh("rm mobile.kdl");
    let names: Vec<_> =
        project.json("devices --all", 0).list("devices").iter().map(|d| d.text("name").to_owned()).collect();
    for name in ["ipad-2", "iphone-6", "motorola-xoom", "nexus-5", "nexus-5x", "pixel-8"] {
        assert!(names.iter().any(|known| known == name), "{name}");
    }
    let settings = include_str!("../../toolchains/devices.kdl").lines().filter(|line| line.starts_with("    "));
    for line in settings.filter(|line| !line.trim().starts_with("tags")) {
        assert_has(line, "// ");
    }
}
