use crate::project::{Project, assert_has};

const GCC: &str = "arm-linux-gnueabihf-gcc";

fn project(settings: &str) -> Project {
    let project = Project::new(&format!("device \"d\" {{ arch \"armv7\"; {settings} }}"));
    project.write("f.c", "int f(int a, int b) { return a / b; }");
    project
}

#[test]
fn what_a_loader_refuses_is_named() {
    let project = project(r#"aot-only #true; page-size "16KiB""#);
    project.write("t.s", "ldr r0, =word\n.data\nword: .word 1\n");
    project.sh(&format!("{GCC} -shared t.s -Wl,-z,execstack,-z,max-page-size=4096 -o bad.so && {GCC} -shared f.c -Wl,-z,max-page-size=16384 -o good.so"));
    let report = project.json("inspect bad.so good.so -d d", 1);
    let errors: Vec<_> = report.list("findings").into_iter().filter(|finding| finding["severity"] == "error").collect();
    assert_eq!(
        errors.iter().map(|error| error.text("code")).collect::<Vec<_>>(),
        ["page-alignment", "text-relocation", "writable-executable"]
    );
    assert!(errors.iter().all(|error| error.text("message").starts_with("bad.so")));
    assert_eq!(
        project.json("inspect good.so -d d --set unwind=auto", 1).findings("error", "unwind-missing")[0]["symbol"],
        "f"
    );
}

#[test]
fn an_instruction_that_the_cpu_lacks_is_a_warning_unless_no_run_could_show_it() {
    let project = project("");
    project.write("v.s", ".fpu neon\n.global wide\nwide: vadd.f64 d17, d0, d0\nvadd.f32 s0, s0, s0\n.global lanes\nlanes: vadd.f32 d0, d0, d0\n");
    project.sh(&format!("{GCC} -mcpu=cortex-a15 -c f.c && {GCC} -c v.s && ar rc both.a f.o v.o"));
    let named = |args: &str, exit, severity| {
        let report = project.json(&format!("inspect both.a -d d {args}"), exit);
        report
            .findings(severity, "illegal-instruction")
            .iter()
            .map(|finding| finding.text("symbol").to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(named("", 0, "warning"), ["f"]);
    assert_eq!(named("--set cpu=cortex-a15 --set cpu.neon=false", 0, "warning"), ["lanes"]);
    assert_eq!(named("--set cpu.d32=false", 1, "error"), ["wide"]);
}

#[test]
fn a_package_is_held_to_the_device_by_its_own_libraries() {
    let project = project(r#"page-size "16KiB""#);
    project.sh(&format!(
        "mkdir -p lib/armeabi-v7a lib/x86_64 && {GCC} -shared f.c -Wl,-z,max-page-size=16384 -o lib/armeabi-v7a/libf.so && \
         gcc -shared f.c -o lib/x86_64/libf.so && zip -qr packed.apk lib && zip -qr0 stored.apk lib"
    ));
    assert_eq!(project.json("inspect packed.apk -d d", 0)["inspected"][0], "packed.apk(lib/armeabi-v7a/libf.so)");
    assert_has(
        project.json("inspect stored.apk -d d", 1).findings("error", "page-alignment")[0].text("fix"),
        "zipalign -P 16",
    );
    assert_has(
        project.json("inspect packed.apk -d d --set arch=arm64", 2).list("findings")[0].text("message"),
        "armeabi-v7a and x86_64",
    );
}

#[test]
fn wasm_needs_no_manifest_and_strangers_are_named() {
    let project = project("");
    project.write("m.wat", "(module (memory 1 65536) (func (result v128) (v128.const i64x2 0 0)))");
    project.sh("rm mobile.kdl && wat2wasm m.wat && gcc -c f.c");
    let report = project.json("inspect m.wasm -d iphone-6", 1);
    assert_eq!(
        [report.findings("warning", "heap-over-limit").len(), report.findings("error", "wasm-feature").len()],
        [1, 1]
    );
    assert_eq!(
        project.json("inspect m.wasm -d iphone-15 --set heap.max=64MiB", 1).findings("error", "heap-over-limit").len(),
        1
    );
    for (file, words) in [
        ("f.o", "is for x86_64"),
        ("f.c", "no kind that is known"),
        ("absent", "No such file"),
        ("/dev/null", "not a file"),
    ] {
        assert_has(project.json(&format!("inspect {file} -d iphone-6"), 2).list("findings")[0].text("message"), words);
    }
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn a_damaged_object_gets_an_answer() {
    let project = Project::new(r#"device "d" { arch "armv7"; unwind "both"; } // "frames32.S""#);
    project.sh(&format!("{GCC} -DTHUMB -c frames32.S -o bare.o"));
    project.json("unwind annotate bare.o -o whole.o --tables cfi", 0);
    let (whole, mut dice) = (std::fs::read(project.root.join("whole.o")).unwrap(), fastrand::Rng::with_seed(1));
    for round in 0..300 {
        let mut damaged = whole.clone();
        (0..4).for_each(|_| damaged[dice.usize(..whole.len())] = dice.u8(..));
        let args =
            if round % 2 == 0 { "inspect damaged.o -d d" } else { "unwind annotate damaged.o -o out.o --tables both" };
        let output = project.write("damaged.o", damaged).command(args).output().unwrap();
        assert!(matches!(output.status.code(), Some(0..=2)), "{round}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
