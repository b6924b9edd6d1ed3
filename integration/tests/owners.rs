//! What root does in a user's folders leaves them that user's.

use crate::project::{HANDHELD, Project, assert_has};

const USER: &str = "65534";

/// Runs a script as root, in a project that is another user's. `user` in it runs a command as that user.
fn as_root(project: &Project, script: &str) -> String {
    let start = format!(
        r#"set -e; trap 'chown -R {own} ..' EXIT
        cp '{HANDHELD}' ../handheld; HANDHELD=../handheld; export HANDHELD_CACHE_DIR=$(realpath ..)/new/cache
        chown -R {USER} ..; user() {{ setpriv --reuid {USER} --regid {USER} --clear-groups "$@"; }}"#,
        own = rustix::process::getuid().as_raw()
    );
    project.write("root.sh", format!("{start}\n{script}"));
    project.sh("$([ $(id -u) = 0 ] || echo sudo) sh root.sh 2>&1")
}

fn copies() -> Project {
    let project = Project::new(r#"step "s" each="in/*" { command "cp" "{input}" "{output}"; output "{stem}"; }"#);
    (0..40).for_each(|number| _ = project.write(&format!("in/{number}"), format!("old {number}")));
    project
}

#[test]
fn a_user_can_build_after_root_has() {
    let script = "$HANDHELD build -q; sed -i s/old/new/ in/*; user $HANDHELD build -q; cat out/_steps/s/7
        user $HANDHELD cache trim --to 1KiB > /dev/null; user $HANDHELD clean; test ! -e out";
    assert_has(&as_root(&copies(), script), "new 7");
}

#[test]
fn folders_that_are_roots_are_named_as_the_cause() {
    let script =
        "$HANDHELD build -q; chown -R 0 ../new/cache/*/files; sed -i s/old/new/ in/*; ! user $HANDHELD build -q";
    let printed = as_root(&copies(), script);
    assert_has(&printed, "cannot write in the cache");
    assert_has(&printed, "sudo chown -R");
    assert!(!printed.contains("`inputs`"), "{printed}");
}

#[test]
fn fit_leaves_the_manifest_to_its_owner() {
    let project = Project::one_cell("wasi", r#"heap max="64MiB""#, r#"sources "hello.c""#);
    let before = project.read("mobile.kdl");
    let printed = as_root(&project, "$HANDHELD fit --write > /dev/null 2>&1; stat -c %u mobile.kdl");
    assert_eq!(printed.trim(), USER);
    assert_ne!(project.read("mobile.kdl"), before);
}
