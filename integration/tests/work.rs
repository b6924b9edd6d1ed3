//! Instructions as a measure of work.

use crate::project::{Project, Report, assert_has};

fn source(turns: u32) -> String {
    format!(
        "#define LOOP(name, turns) __attribute__((noinline)) void name(void) {{ for (volatile int n = 0; n < turns; n++); }}
        LOOP(steady, 200000) LOOP(growing, {turns})
        int main(void) {{ steady(); growing(); }}"
    )
}

fn message(report: &Report) -> String {
    report.cell("app/d").error("over-budget").text("message").into()
}

#[test]
fn counts_repeat_and_a_baseline_names_what_grew() {
    for (toolchain, arch) in
        [("native", "armv7"), ("native", "arm64"), ("native", "x86_64"), ("emscripten", "arm64"), ("wasi", "arm64")]
    {
        let body = r#"sources "a.c"; flags "-O1"; budget instructions=100000000 increase="5%""#;
        let project = Project::one_cell(toolchain, &format!("arch \"{arch}\""), body);
        let count =
            |options: &str| project.json(&format!("build {options}"), 0).cell("app/d").number("/metrics/instructions");
        project.write("a.c", source(100_000));
        let first = count("--report base.json --install-missing");
        assert!((300_000 * 4..300_000 * 20).contains(&first), "{toolchain} {arch}: {first}");
        assert!(first.abs_diff(count("--repeat 1")) <= first / 1000);

        project.write("a.c", source(106_000));
        assert!(count("--baseline base.json") > first + first / 100);
        project.write("a.c", source(130_000));
        assert_has(&message(&project.json("build --baseline base.json", 1)), "most in `growing`");

        project.manifest(&project.read("mobile.kdl").replace("100000000", "1000"));
        assert_has(&message(&project.json("build", 1)), "over the budget of 1000; most are in `steady`");
    }
}

#[test]
fn each_frame_is_counted() {
    let body = r#"sources "a.c"; budget instructions=100000000; run "r" { until frames=5; }"#;
    let project = Project::one_cell("emscripten", "", body);
    project.write(
        "a.c",
        "#include <emscripten.h>
        void frame(void) { static int number; int turns = ++number == 3 ? 100000 : 1000; for (volatile int n = 0; n < turns; n++); }
        int main(void) { emscripten_set_main_loop(frame, 0, 0); }",
    );
    for emulator in ["node", "jsc", "chromium"] {
        let cell = project.json(&format!("build --set emulator={emulator}"), 0).cell("app/d");
        let [second, third] = [1, 2].map(|frame| cell.number(&format!("/runs/0/frame-instructions/{frame}")));
        assert!(second > 1000 && third > 50 * second, "{:#}", cell.0);
    }
}

#[test]
fn a_budget_that_cannot_be_counted_is_no_pass() {
    let cases =
        [("native", r#"arch "x86_64"; runner "env" "{program}""#, ""), ("emscripten", "", r#"flags "-pthread""#)];
    for (toolchain, device, flags) in cases {
        let body = format!(r#"sources "hello.c"; budget instructions=100000000; {flags}"#);
        let cell = Project::one_cell(toolchain, device, &body).json("build", 0).cell("app/d");
        assert_eq!((cell.text("status"), &*cell.results()), ("built", "default not-run"));
    }
}
