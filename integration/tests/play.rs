//! `play`: touches, keys and screenshots.

use crate::project::assert_has;
use crate::site::{BOTH, site};

#[test]
fn both_browsers_give_the_page_a_finger_and_keys() {
    let script = "const canvas = document.querySelector('canvas'), seen = [];
        canvas.style.touchAction = 'none';
        const note = (text) => seen.at(-1) == text || seen.push(text), at = (touch) => `${touch.clientX | 0},${touch.clientY | 0}`;
        canvas.ontouchstart = (event) => note(`start ${at(event.touches[0])}`);
        canvas.onpointerdown = (event) => note(event.pointerType);
        canvas.addEventListener('touchmove', () => note('move'));
        canvas.addEventListener('touchend', (event) => note(`end ${at(event.changedTouches[0])}`));
        canvas.onclick = () => note('click');
        onkeyup = (event) => (note(`${event.code} ${event.keyCode}`), console.log(seen.join(' ')));
        setTimeout(() => console.log('ready'), 300);";
    let body = r#"run "r" {
            play { wait stdout="ready"; tap 20 30; swipe 10 100 250 100; key "ArrowLeft"; key "w"; }
            expect stdout="touch start 20,30 end 20,30 click touch start 10,100 move end 250,100 ArrowLeft 37 KeyW 87"
        }
        run "outside" { play { tap 20 400; }; }
        run "twice" { timeout "4s"; play {
            wait stdout="ready"
            wait stdout="ready"
        }; }"#;
    let project = site(BOTH, body, script);
    for cell in project.json("build", 1).list("cells") {
        assert_eq!(cell.endings(), "r passed, outside unexpected-exit, twice timeout", "{:#}", cell.0);
        assert_has(&cell.said_of("outside"), "outside the window of 300 by 400");
        assert_eq!(cell.findings("error", "timeout")[0]["line"], project.line_of("\"twice\"") + 2);
    }
}

#[test]
fn a_picture_that_is_new_on_each_run_is_named_as_such() {
    let body = r#"run "r" { play { wait frames=2; screenshot "start" like="start.png"; }; }"#;
    let draw = "const pen = document.querySelector('canvas').getContext('2d');
        for (let n = 0; n < 50; n++) pen.fillRect(Math.random() * 200, Math.random() * 100, 10, 10);";
    let report = site(BOTH, body, draw).json("build -d chromium --accept-pictures", 1);
    assert_has(report.cell("site/chromium").error("unexpected-picture").text("fix"), "a fixed seed");
}

#[test]
fn a_picture_is_accepted_compared_and_shown() {
    let body = r#"run "r" { play { wait frames=2; screenshot "start" like="expected/{device}.png"; }; }"#;
    let draw = |side: u32| format!("document.querySelector('canvas').getContext('2d').fillRect(0, 0, {side}, {side})");
    let project = site(BOTH, body, &draw(100));
    assert_has(
        project.json("build", 1).cell("site/webkit").error("unexpected-picture").text("fix"),
        "--accept-pictures",
    );
    let report = project.json("build --accept-pictures", 0);
    assert_eq!(report.cell("site/webkit")["runs"][0]["screenshots"][0], "out/_screenshots/webkit/site/r/start.png");
    for device in ["webkit", "chromium"] {
        // Its header has the size in the device's pixels.
        let png = std::fs::read(project.root.join(format!("expected/{device}.png"))).unwrap();
        assert_eq!(png[16..24], [600u32.to_be_bytes(), 800u32.to_be_bytes()].concat());
    }

    project.write("dist/app.js", draw(110));
    for cell in project.json("build --html report.html", 1).list("cells") {
        // The squares differ in 1.75%, and a browser may blur their edges.
        assert_has(cell.error("unexpected-picture").text("message"), ".png in 1.");
    }
    assert_eq!(project.read("report.html").matches("<img src=\"data:image/png;base64,iVBOR").count(), 4);
    assert!(project.has("out/_screenshots/webkit/site/r/start~difference.png"));

    project.manifest(&project.read("mobile.kdl").replace(".png\"", ".png\" tolerance=\"2%\""));
    project.json("build -d chromium", 0);
    assert_eq!(project.tree("out/_screenshots/chromium").len(), 1);
    project.write("expected/chromium.png", "GIF89a");
    assert_has(
        project.json("build -d chromium", 1).cell("site/chromium").error("unexpected-picture").text("message"),
        "no PNG",
    );

    project.manifest(&project.read("mobile.kdl").replace("{device}", "one"));
    assert_has(&project.run("build --accept-pictures", 2).0, "give each its own file");
    assert!(!project.has("expected/one.png"));
    project.sh("cp out/_screenshots/webkit/site/r/start.png expected/one.png");
    project.manifest(&project.read("mobile.kdl").replace("2%", "0%"));
    project.run("build --accept-pictures", 2);
    project.run("clean", 0);
    assert!(!project.has("out"));
}
