//! `build --watch`.

use std::process::{Child, ChildStdout};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::de::IoRead;
use serde_json::{Deserializer, StreamDeserializer, Value};

use crate::project::{Project, Report};

struct Watching {
    child: Child,
    reports: StreamDeserializer<'static, IoRead<ChildStdout>, Value>,
}

impl Watching {
    fn start(project: &Project, args: &str) -> Self {
        let mut child = project.command(&format!("build --watch --json {args}")).spawn().unwrap();
        let reports = Deserializer::from_reader(child.stdout.take().unwrap()).into_iter();
        Self { child, reports }
    }

    fn next(&mut self) -> Report {
        Report(self.reports.next().unwrap().unwrap())
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn each_change_gives_a_new_verdict_and_nothing_else_does() {
    let project = Project::one_cell("native", r#"arch "x86_64""#, r#"sources "*.c""#);
    let save = |name: &str, text: &str| project.write("../saved", text).sh(&format!("mv ../saved {name}"));
    project.write("main.c", "#include \"code.h\"\nint main(void) { return CODE; }");
    let manifest = project.read("mobile.kdl");
    let mut watching = Watching::start(&project, "--report reports/report.json");
    watching.next().cell("app/d").error("action-failed");

    save("code.h", "#define CODE 0");
    assert_eq!(watching.next().statuses(), "app/d passed", "a header that was missing");
    save("code.h", "#define CODE 1");
    watching.next().cell("app/d").error("unexpected-exit");
    save("new.c", "oops");
    watching.next().cell("app/d").error("action-failed");

    save("mobile.kdl", "target {");
    watching.next().error("manifest");
    save("mobile.kdl", &manifest.replace("\"*.c\"", r#""main.c"; run "r" { expect exit=1; }"#));
    assert_eq!(watching.next().statuses(), "app/d passed");

    // Neither its own report nor an editor's files are a change, however long it looks.
    project.write(".main.c.swp", "").write("main.c~", "");
    std::thread::sleep(std::time::Duration::from_millis(500));
    kill_process(Pid::from_child(&watching.child), Signal::INT).unwrap();
    assert!(watching.reports.next().is_none());
    assert_eq!(watching.child.wait().unwrap().code(), Some(130));
}

#[test]
fn another_build_can_run_while_it_waits() {
    let project = Project::new(r#"step "s" { command "cp" "in" "o"; inputs "in"; output "o"; }"#);
    project.write("in", "text");
    let mut watching = Watching::start(&project, "");
    assert_eq!(watching.next().ran(), 1);
    assert_eq!(project.json("build --rerun", 0).ran(), 1);
}
