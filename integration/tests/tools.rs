use crate::project::{Project, assert_has};

const TWO_TOOLCHAINS: &str = r#"
    device "d" { arch "arm64"; }
    target "web" toolchain="emscripten" { sources "hello.c"; }
    target "app" toolchain="native" { sources "hello.c"; }
"#;

#[test]
fn a_missing_tool_fails_only_the_cells_that_need_it() {
    let project = Project::new(&format!(
        "{TWO_TOOLCHAINS}\ntoolchain \"emscripten\" {{ cc \"no-such-emcc\"; cxx \"em++\"; ar \"emar\"; }}"
    ));
    let report = project.json("build", 3);
    assert_eq!(report.statuses(), "web/d failed, app/d passed");
    assert_eq!(report.cell("web/d").findings("error", "tool-missing")[0]["line"], project.line_of("no-such-emcc"));
    project.json("build app", 0);
    project.json("check", 0);
    assert_has(&project.run("doctor", 3).0, "missing   no-such-emcc");
    assert!(project.json("doctor app", 0).list("tools").iter().any(|tool| tool["name"] == "qemu-aarch64"));
}

#[test]
fn another_version_or_architecture_is_a_missing_tool() {
    let project = Project::new(TWO_TOOLCHAINS);
    let tools = project.json("doctor", 0).list("tools");
    let version = tools.iter().find(|tool| tool["name"] == "emcc").unwrap().text("version");
    let (minor, _) = version.rsplit_once('.').unwrap();
    for (block, exit) in [
        (format!(r#""emscripten" {{ version "{version}"; }}"#), 0),
        (format!(r#""emscripten" {{ version "{minor}"; }}"#), 0),
        (format!(r#""emscripten" {{ version "{version}0"; }}"#), 3),
        (r#""native" { cc "arm-linux-gnueabihf-gcc"; }"#.into(), 3),
    ] {
        project.manifest(&format!("{TWO_TOOLCHAINS}\ntoolchain {block}"));
        project.json("doctor", exit);
    }
}

#[test]
fn an_emsdk_is_found_where_it_has_the_version_that_is_asked_for() {
    let mut project = Project::new(&format!("{TWO_TOOLCHAINS}\ntoolchain \"emscripten\" {{ version \"9.1\"; }}"));
    assert_has(&project.run("doctor", 3).0, "conda-forge");
    for name in ["emcc", "em++", "emar"] {
        project.script(&format!("sdk/upstream/emscripten/{name}"), "echo emcc 9.1.2");
    }
    project.env.push(("EMSDK", project.root.join("sdk").into()));
    assert_has(&project.run("doctor", 0).0, "sdk/upstream/emscripten/em++");
}

#[test]
fn packages_are_installed_only_when_asked_for() {
    let mut project = Project::new(TWO_TOOLCHAINS);
    project.script("bin/apt-get", r#"echo "$@" >> apt.log"#).script("bin/sudo", r#"exec "$@""#);
    project.sh("ln -s \"$(command -v env)\" bin/env");
    project.env.push(("PATH", project.root.join("bin").into()));

    let report = project.json("build app", 3);
    assert_has(report.cell("app/d").list("findings")[0].text("fix"), "--install-missing");
    assert!(!project.has("apt.log"));

    let (_, said) = project.run("build app --install-missing", 3);
    let packages = "binutils-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user\n";
    assert_has(&said, packages);
    assert!(project.read("apt.log").ends_with(&format!("install -y --no-install-recommends {packages}")));
}

#[test]
fn without_apt_the_advice_says_what_to_install() {
    let mut project = Project::new(TWO_TOOLCHAINS);
    project.env.push(("PATH", project.beside("nothing").into()));
    let report = project.json("build web --install-missing", 3);
    assert_has(report.cell("web/d").list("findings")[0].text("fix"), "equivalent of Debian's emscripten");
}
