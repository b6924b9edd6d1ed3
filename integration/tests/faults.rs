use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::project::{Project, Report, assert_has, wait_until};

/// Its step says that it has started, with the id of a grandchild, and then waits to be let go.
fn held_step() -> Project {
    let project = Project::new(r#"step "s" { command "sh" "hold.sh"; inputs "hold.sh" "in"; output "o"; }"#);
    project.write("hold.sh", format!("{}; cp in o", hold(&project))).write("in", "old");
    project
}

/// Nothing that is reached through `/proc` counts as an input, so letting it go is no change that would spoil its result.
fn hold(project: &Project) -> String {
    let [started, go] = ["started", "go"].map(|name| format!("/proc/self/root{}", project.beside(name).display()));
    format!("sleep 60 & echo $! > {started}; for try in $(seq 6000); do [ -e {go} ] && break; sleep 0.01; done")
}

fn start(project: &Project) -> Child {
    let child = project.command("build --json").spawn().unwrap();
    wait_until(|| fs::read(project.beside("started")).is_ok_and(|text| text.ends_with(b"\n")));
    child
}

fn finish(project: &Project, child: Child) -> Option<i32> {
    fs::write(project.beside("go"), "").unwrap();
    child.wait_with_output().unwrap().status.code()
}

fn grandchild_is_gone(project: &Project) -> bool {
    let id = fs::read_to_string(project.beside("started")).unwrap();
    fs::read_to_string(format!("/proc/{}/stat", id.trim())).map_or(true, |stat| stat.contains(") Z"))
}

#[test]
fn an_interrupt_ends_every_child_and_still_reports() {
    for signal in [Signal::INT, Signal::TERM] {
        let project = held_step();
        if signal == Signal::INT {
            project.write("hold.sh", project.read("hold.sh").replace("sleep 60", "setsid sleep 600"));
        }
        let child = start(&project);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130));
        assert_eq!(Report(serde_json::from_slice(&output.stdout).unwrap())["steps"][0]["status"], "skipped");
        wait_until(|| grandchild_is_gone(&project));
    }
}

#[test]
fn a_command_goes_on_even_if_handheld_dies_while_it_answers_a_call() {
    for _ in 0..8 {
        let project = held_step();
        let [started, done] = ["started", "done"].map(|name| project.beside(name).display().to_string());
        let calls = "for n in $(seq 20000); do [ -e /etc/none/$n ]; done";
        project.write("hold.sh", format!("echo > {started}; {calls}; touch {done}"));
        let mut child = start(&project);
        std::thread::sleep(std::time::Duration::from_millis(30));
        child.kill().unwrap();
        child.wait().unwrap();
        wait_until(|| project.beside("done").exists());
    }
}

#[test]
fn a_second_build_in_the_folder_waits_and_says_so() {
    let project = held_step();
    let first = start(&project);
    let [mut second, mut third] = [(); 2].map(|()| project.command("build --json").spawn().unwrap());
    for waiting in [&mut second, &mut third] {
        assert_has(
            &BufReader::new(waiting.stderr.take().unwrap()).lines().next().unwrap().unwrap(),
            "waiting for another build",
        );
    }
    kill_process(Pid::from_child(&third), Signal::INT).unwrap();
    assert_eq!(third.wait().unwrap().code(), Some(130));
    assert_eq!(finish(&project, first), Some(0));
    assert_eq!(Report(serde_json::from_slice(&second.wait_with_output().unwrap().stdout).unwrap()).ran(), 0);
    assert!(grandchild_is_gone(&project), "what a step leaves running ends with it");
}

#[test]
fn an_input_edited_under_a_step_poisons_nothing() {
    let project = held_step();
    let child = start(&project);
    project.write("in", "new");
    finish(&project, child);
    for text in ["new", "old"] {
        project.write("in", text).json("build", 0);
        assert_eq!(project.read("out/_steps/s/o"), text);
    }
}

#[test]
fn a_cache_that_is_emptied_under_a_step_poisons_nothing() {
    // Some cleaners leave the folders, where the step can still write.
    for only in [&["-type", "f"][..], &[]] {
        let project = held_step();
        project.write("hold.sh", project.read("hold.sh").replace("cp in o", "cat in | cat > o"));
        let child = start(&project);
        assert!(Command::new("find").arg(&project.cache).args(only).arg("-delete").status().unwrap().success());
        assert_eq!(finish(&project, child), Some(0));
        assert_eq!(project.read("out/_steps/s/o"), "old");
        project.run("clean", 0);
        assert_eq!(project.json("build", 0).ran(), 0);
        assert_eq!(project.read("out/_steps/s/o"), "old");
    }
}

#[test]
fn a_header_edited_or_removed_under_the_compiler_poisons_nothing() {
    for (change, code) in [
        ("echo '#define CODE 1' > include/code.h", "unexpected-exit"),
        ("ln -sf ../other.h include/code.h", "unexpected-exit"),
        ("rm include/code.h", "action-failed"),
        ("mkdir new; cp other.h new/code.h; mv include old; mv new include", "unexpected-exit"),
    ] {
        let project = Project::new(
            r#"toolchain "native" { cc "./cc"; }; device "d" { arch "x86_64"; }; target "app" toolchain="native" { sources "main.c"; includes "include"; }"#,
        );
        project.script("cc", &format!("gcc \"$@\" || exit; case \"$*\" in *' -c '*) {};; esac", hold(&project)));
        project
            .write("main.c", "#include \"code.h\"\nint main(void) { return CODE; }")
            .write("include/code.h", "#define CODE 0");
        project.write("other.h", "#define CODE 1");
        let child = start(&project);
        project.sh(change);
        assert_eq!(finish(&project, child), Some(1), "the build starts over, with the change");
        project.json("build", 1).cell("app/d").error(code);
    }
}

#[test]
fn a_tool_changed_under_the_build_poisons_nothing() {
    let project = held_step();
    let inner = project.beside("inner").display().to_string();
    project.manifest(
        &(project.read("mobile.kdl") + r#"; step "t" { command "./wrapper"; inputs "step:s"; output "v"; }"#),
    );
    project.script("wrapper", &format!("exec {inner}")).script("../inner", "echo 1 > v");
    let child = start(&project);
    project.script("../inner", "echo 2 > v");
    finish(&project, child);
    project.script("../inner", "echo 1 > v").json("build", 0);
    assert_eq!(project.read("out/_steps/t/v"), "1\n");
}

#[test]
fn the_scratch_folders_of_a_killed_build_are_cleared_away() {
    let project = held_step();
    let mut child = start(&project);
    child.kill().unwrap();
    finish(&project, child);
    let orphan = fs::read_to_string(project.beside("started")).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(orphan).unwrap(), Signal::KILL).unwrap();
    project.json("build", 0);
    wait_until(|| {
        project.json("build --rerun", 0).ran() == 1 && project.sh("ls -A \"$HANDHELD_CACHE_DIR\"/*/scratch").is_empty()
    });
}

#[test]
fn a_full_disk_fails_the_build_and_leaves_nothing_wrong() {
    // The step does not notice that it could not write everything.
    let project = Project::new(r#"step "s" { command "sh" "-c" "yes | head -c 3000000 > o; true"; output "o"; }"#);
    for folder in ["out", "$HANDHELD_CACHE_DIR"] {
        project.write(
            "fill.sh",
            format!(
                r#"set -e; rm -rf out "$HANDHELD_CACHE_DIR"; mkdir "{folder}"; mount -t tmpfs -o size=1m tmpfs "{folder}"
                $HANDHELD build && exit 1
                mount -o remount,size=20m "{folder}"
                $HANDHELD build; wc -c < out/_steps/s/o"#
            ),
        );
        let printed = project.sh("unshare $([ $(id -u) = 0 ] || echo --map-root-user) --mount sh fill.sh");
        assert_has(&printed, if folder == "out" { "No space left on device" } else { "the cache is full" });
        assert!(printed.ends_with("\n3000000\n"), "{printed}");
    }
}

#[test]
fn a_disk_that_was_full_for_a_moment_leaves_no_result() {
    let step = "yes > temporary; yes | head -c 300000 > o; rm temporary";
    let project = Project::new(&format!(r#"step "s" {{ command "sh" "-c" "{step}"; output "o"; }}"#));
    project.write(
        "fill.sh",
        r#"mount -t tmpfs -o size=2m tmpfs "$HANDHELD_CACHE_DIR"; ! $HANDHELD build && ! $HANDHELD build"#,
    );
    let printed = project.sh("unshare $([ $(id -u) = 0 ] || echo --map-root-user) --mount sh fill.sh");
    assert_eq!(printed.matches("is full, or was while it ran").count(), 2, "{printed}");
    assert!(!project.has("out/_steps/s/o"));
}

#[test]
fn a_cache_whose_path_is_not_text_is_refused() {
    let mut project = held_step();
    project.cache.push(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    let (printed, _) = project.run("build", 2);
    assert!(printed.contains("HANDHELD_CACHE_DIR") && printed.contains("UTF-8"), "{printed}");
}
