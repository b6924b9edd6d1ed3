//! `triple` and `runner`, with qemu in a phone's place.

use crate::project::{Project, assert_has};
use crate::server::Server;

const RUNNER: &str = r#"exec env "$@""#;

#[test]
fn a_triple_chooses_the_compiler_and_what_is_not_androids_needs_a_runner() {
    let mut project =
        Project::one_cell("native", r#"arch "arm64"; triple "aarch64-linux-android21""#, r#"sources "hello.c""#)
            .with_own_cache();
    assert_has(
        project.json("build", 3).cell("app/d").findings("error", "tool-missing")[0].text("message"),
        "aarch64-linux-android21-clang",
    );
    project.script("ndk/aarch64-linux-android21-clang", r#"exec clang "$@" --target=aarch64-linux-gnu"#);
    project.env.push(("PATH", format!("{}/ndk:/usr/bin:/bin", project.root.display()).into()));
    assert_eq!(project.json("build", 0).statuses(), "app/d built");
    assert_has(
        project.json("build --require-passed", 1).cell("app/d").error("not-enforced").text("message"),
        "no `runner`",
    );
    project.json("build --set 'runner=qemu-aarch64 -L /usr/aarch64-linux-gnu {program}' --require-passed", 0);
    assert_has(project.json("check --set arch=armv7", 2).list("findings")[0].text("message"), "not a triple for");
}

#[test]
fn a_runner_gets_the_whole_run_and_says_what_it_does_not_hold() {
    let device = r#"arch "arm64"; aot-only #true; runner "sh" "run.sh" "{env}" "qemu-aarch64" "{program}" "{args}""#;
    let body = r#"sources "read.c"; run "r" { args "a b.txt"; files "a b.txt"; env QUIET="1" LD_LIBRARY_PATH="/usr/aarch64-linux-gnu/lib"; expect stdout="[one]"; }"#;
    let project = Project::one_cell(
        "native",
        &device.replace(r#""{program}""#, r#""-L" "/usr/aarch64-linux-gnu" "{program}""#),
        body,
    )
    .with_own_cache();
    project.write("a b.txt", "one").write("run.sh", RUNNER);
    let cell = project.json("build", 0).cell("app/d");
    assert_eq!(
        (cell.text("emulator"), cell.unenforced().join(" ")),
        ("runner sh", "heap.max stack aot-only cpu".into())
    );
    assert!(project.json("fit", 0).cell("app/d").number("/fit/stack/needed") > 0);

    project.write("run.sh", "echo 'dlopen failed: \"a.so\" program alignment (4096) cannot be smaller than system page size (16384)'; exit 1");
    assert_eq!(project.json("build", 1).cell("app/d").error("page-alignment").text("fix"), "write `page-size 16384`");
    assert_has(project.json("check --set 'runner=sh run.sh'", 2).list("findings")[0].text("message"), "{program}");
}

fn on_a_phone(script: &str, runs: &str) -> Project {
    let device = r#"arch "x86_64"; runner "./phone.sh" "{program}" "{args}""#;
    let project = Project::one_cell("native", device, &format!(r#"sources "hello.c"; {runs}"#)).with_own_cache();
    project.script("phone.sh", script);
    project
}

#[test]
fn each_phone_is_asked_and_its_pass_stays_on_this_machine() {
    let server = Server::start(&[]);
    let build = format!("build --remote-cache {}", server.url());
    let mut project = on_a_phone(r#"[ "$ANDROID_SERIAL" = good ]"#, "");
    project.env.push(("ANDROID_SERIAL", "good".into()));
    project.settle(&build);
    project.env.push(("ANDROID_SERIAL", "bad".into()));
    let asked = project.json(&format!("{build} --explain"), 1);
    assert_has(&asked["explanations"].to_string(), "the variables that choose its device changed");

    let mut elsewhere = on_a_phone(r#"[ "$ANDROID_SERIAL" = good ]"#, "");
    elsewhere.env.push(("ANDROID_SERIAL", "good".into()));
    let ran = elsewhere.json(&build, 0).list("timeline");
    assert_eq!(ran.iter().map(|span| span.text("action")).collect::<Vec<_>>(), ["run app/d"]);
}

#[test]
fn a_phone_has_one_run_at_a_time() {
    let runs = ["a", "b", "c", "d"].map(|name| format!(r#"run "{name}" {{ args "{name}"; }}; "#)).concat();
    let mut project = on_a_phone(r#"mkdir "$ANDROID_BUSY" && sleep 0.2 && rmdir "$ANDROID_BUSY""#, &runs);
    project.env.push(("ANDROID_BUSY", project.beside("busy").into()));
    assert_eq!(project.json("build -j4", 0).statuses(), "app/d passed");
}
