//! Scripts are held to the syntax and the library of the device's browser.

use crate::project::{CHECKOUT, Project, assert_has};
use crate::site::{HEAD, cases, site};

const OLD: &str = r#"device "iphone-6""#;

#[test]
fn the_tables_are_what_their_script_writes() {
    let project = Project::new("");
    project.sh(&format!("node '{CHECKOUT}/toolchains/javascript/generate.mjs' ."));
    project.sh(&format!("for table in syntax built-ins web-apis; do cmp $table.tsv '{CHECKOUT}'/toolchains/javascript/$table.tsv >&2 || exit 1; done"));
}

#[test]
fn inspect_names_the_file_line_feature_and_version() {
    let project = Project::new("");
    project
        .write("a.mjs", "\u{feff}var a;\r\nexport default a ?? 1")
        .write("b.html", "<p>\n\n<script>class A { #a }</script>");
    project.write("c.js", "var = 1");
    let report = project.json("inspect a.mjs b.html -d iphone-6", 1);
    let errors = report.findings("error", "js-feature");
    assert_eq!(
        errors[0].text("message"),
        "a.mjs:2:16 uses the operator `??`, which safari 12.5 lacks (it came in 13.4)"
    );
    assert_has(errors[1].text("message"), "b.html:3:19 uses a private field");
    project.json("inspect a.mjs b.html -d iphone-15", 0);
    assert_has(&project.run("inspect c.js -d iphone-15", 2).0, "not JavaScript at line 1, column 5");
}

#[test]
fn what_the_browser_lacks_is_absent_so_that_only_a_fallback_passes() {
    let gl = "document.querySelector('canvas').getContext";
    let project = cases(
        OLD,
        "",
        &[
            ("import", "import('./new.js').catch(done)"),
            ("no-import", "await import('./new.js'); done()"),
            ("blob", "new Worker(URL.createObjectURL(new Blob(['postMessage(self?.a)']))).onmessage = done"),
            ("api", "if (!window.AudioContext && window.webkitAudioContext && !window.PointerEvent && ![].at) done()"),
            ("no-api", "'a'.replaceAll('a', 'b'); done()"),
            ("worker", "new Worker('worker.js').onmessage = done"),
            ("webgl", &format!("({gl}('webgl2') || {gl}('webgl')).bufferData(34962, 0, 35044); done()")),
            ("alert", &format!("{gl}('webgl2') || {gl}('webgl'); alert('This browser is not supported'); done()")),
            ("no-webgl", &format!("{gl}('webgl2').clear(0); done()")),
        ],
    );
    project.write("dist/new.js", "export const a = self?.a").write("dist/worker.js", "postMessage(structuredClone(1))");
    let cell = project.json("build", 1).cell("site/iphone-6");
    assert_eq!(
        cell.endings(),
        "import passed, no-import js-feature, blob js-feature, api passed, no-api js-feature, worker js-feature, \
         webgl passed, alert js-feature, no-webgl js-feature"
    );
    assert_has(&cell.said_of("no-import"), "new.js:1:18 uses optional chaining");
    assert_has(
        &cell.said_of("no-api"),
        "it needs `String.prototype.replaceAll`, which safari 12.5 lacks (it came in 13.4)",
    );
    assert_has(&cell.said_of("no-webgl"), "WebGL 2");
    assert_eq!(cell.said_of("webgl"), "");
}

#[test]
fn an_entry_script_fails_once_and_the_oldest_browsers_take_the_fallback() {
    let project = site(OLD, "", "a?.b");
    project.json("build", 1).cell("site/iphone-6").error("js-feature");
    project.json("build --no-validate", 1).cell("site/iphone-6").error("js-feature");

    let devices = r#"device "iphone-4s"; device "zte-open""#;
    let project =
        site(devices, r#"run "r" { play { tap 5 5; screenshot "a"; }; expect stdout="old undefined"; }"#, "a?.b");
    let fallback = "<script nomodule>function Map() {} new Worker('worker.js');
        addEventListener('touchend', function () { console.log('old', typeof fetch) })</script>";
    project.write("dist/worker.js", "postMessage(0)");
    project.write("dist/index.html", format!("{HEAD}<script type=module src=app.js></script>{fallback}"));
    for cell in project.json("build", 0).list("cells") {
        assert!(cell.findings("warning", "js-feature").is_empty() && !cell.has_held("javascript"));
    }
}

#[test]
fn a_script_that_is_linked_here_is_lowered_unless_it_cannot_be() {
    let project = Project::new(
        r#"device "iphone-6"; device "ipad-2"; device "zte-open"; device "nexus-s"
        target "app" toolchain="emscripten" {
            sources "hello.c"; flags "-O1"; inputs "pre.js"; link-flags "--pre-js" "pre.js"
        }"#,
    );
    project.write("pre.js", "var level = Module.settings?.level;");
    assert!(project.json("build", 0).cell("app/iphone-6").has_held("javascript"));
    assert!(!project.read("out/iphone-6/app/app.js").contains("settings?.level"));
    assert!(!project.read("out/ipad-2/app/app.js").contains(") => {"));

    project.write("pre.js", "var large = 1n;");
    assert_has(project.json("build -d iphone-6", 1).cell("app/iphone-6").error("js-feature").text("message"), "BigInt");
}

#[test]
fn a_bare_engine_lacks_the_browsers_built_ins_too() {
    let project = Project::new(
        r#"device "jsc" { browser "safari" "15"; }; device "node" { browser "chrome" "91"; }; device "pixel-8"
        target "app" toolchain="emscripten" { sources "main.c"; flags "-O2"; }"#,
    );
    project.write("main.c", "#include <emscripten.h>\nint main(void) { return EM_ASM_INT(return [0].at(0)); }");
    let report = project.json("build", 1);
    assert_eq!(report.statuses(), "app/jsc failed, app/node failed, app/pixel-8 passed");
    for name in ["app/jsc", "app/node"] {
        assert_eq!(report.cell(name).error("js-feature")["symbol"], "Array#at");
    }
    project.write("main.c", project.read("main.c").replace("[0].at(0)", "structuredClone(0)"));
    assert_eq!(project.json("build -d node", 1).cell("app/node").error("js-feature")["symbol"], "structuredClone");

    // JavaScriptCore has no such class, and node's calls built-ins that Chrome 91 lacks.
    project.write("main.c", project.read("main.c").replace("structuredClone(0)", "new Response().status - 200"));
    project.json("build -d node -d jsc", 0);
}
