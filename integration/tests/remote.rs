//! A remote cache and its workers, at their best and at their worst.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::project::{CHECKOUT, Project, Report, assert_has, wait_until};
use crate::readme::{blocks, in_shell};
use crate::server::{Server, free_port};

const MANIFEST: &str = r#"
    device "d" { arch "arm64"; }
    step "big" { command "sh" "-c" "yes LARGE | head -c 5000000 > $0" "{output}"; output "big.txt"; }
    step "header" { command "sh" "-c" "echo '#include <deep/most.h>' > $0" "{output}"; output "made.h"; }
    target "app" toolchain="native" {
        sources "src/main.c"; includes "include" "step:header"; flags "-g"
        run "r" { args "it's" ""; expect stdout="says 1"; }
    }"#;

/// Each has a cache of its own, as another machine would.
fn machine() -> Project {
    let project = Project::new(MANIFEST);
    let main = "#include <stdio.h>\n#include \"../number.h\"\n#include <made.h>\n\
        int main(int n, char **a) { printf(\"%s says %d\", a[1], NUMBER * MOST); return n - 3; }";
    project
        .write("src/main.c", main)
        .write("number.h", "#define NUMBER 1")
        .write("include/deep/most.h", "#define MOST 1");
    project
}

fn cached(url: &str) -> String {
    format!("build --remote-cache {url}")
}

/// integration/helpers/proxy.cjs.
struct Proxy(Child, u16, tempfile::NamedTempFile);

impl Proxy {
    fn before(server: &Server, mut options: Value) -> Self {
        options["port"] = server.port.into();
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut node = Command::new("node");
        node.arg(format!("{CHECKOUT}/integration/helpers/proxy.cjs")).arg(options.to_string());
        let mut proxy = Self(node.stdout(log.reopen().unwrap()).spawn().unwrap(), 0, log);
        wait_until(|| proxy.calls().contains('\n'));
        proxy.1 = proxy.calls().trim().parse().unwrap();
        proxy
    }

    fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.1)
    }

    fn calls(&self) -> String {
        fs::read_to_string(&self.2).unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn warm_server() -> Server {
    let server = Server::start(&[]);
    assert!(machine().json(&cached(&server.url()), 0).list("findings").is_empty());
    server
}

/// The build is as good as a local one, and has one warning with these words.
#[track_caller]
fn assert_survives(project: &Project, report: &Report, words: &str) {
    let warnings = report.findings("warning", "remote-unavailable");
    assert!(warnings.len() == 1 && report.statuses() == "app/d passed", "{:#}", report.0);
    assert_has(warnings[0].text("message"), words);
    let local = machine();
    local.json("build", 0);
    assert!(project.tree("out") == local.tree("out"));
}

fn blobs(server: &Server, holding: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(server.store.path()).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let holds = |path: &PathBuf| fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(holding));
    files.filter(holds).collect()
}

#[test]
fn another_machine_runs_nothing_until_something_differs() {
    let (server, first, second) = (Server::start(&[]), machine(), machine());
    // What was built before the server was named is offered too.
    first.settle("build");
    assert_eq!(first.json(&cached(&server.url()), 0).ran(), 0);
    let proxy = Proxy::before(&server, json!({ "stumbles": true }));
    let report = second.json(&cached(&proxy.url()), 0);
    assert_eq!((report.ran(), &report["actions"]["cached-remotely"]), (0, &report["actions"]["total"]));
    assert!(report.list("findings").is_empty() && first.tree("out") == second.tree("out"));
    assert!(proxy.calls().contains("\nRead\n") && proxy.calls().contains("BatchReadBlobs"));

    // Another branch's header neither gets the first one's result nor takes its place, and a failure is not shared.
    second
        .write("number.h", "#define NUMBER 2")
        .json(&cached(&server.url()), 1)
        .cell("app/d")
        .error("unexpected-output");
    assert_eq!(machine().json(&cached(&server.url()), 0).ran(), 0);
    assert_eq!(machine().write("number.h", "#define NUMBER 2").json(&cached(&server.url()), 1).ran(), 1);
    machine().write("src/made.h", "").write("include/stdio.h", "#error shadowed").json(&cached(&server.url()), 1);
}

#[test]
fn a_read_only_client_gives_nothing_and_a_read_only_server_still_serves() {
    let (server, mut untrusted) = (Server::start(&[]), machine());
    let proxy = Proxy::before(&server, json!({}));
    untrusted.env = vec![("HANDHELD_REMOTE_CACHE", proxy.url().into()), ("HANDHELD_REMOTE_READ_ONLY", "1".into())];
    untrusted.json("build", 0);
    assert!(proxy.calls().lines().skip(1).all(|call| call.starts_with("Get")), "{}", proxy.calls());
    machine().json(&cached(&server.url()), 0);

    // Some servers refuse a key that may only read, and some pretend to take its results.
    for manner in ["deny", "feign"] {
        let (strict, project) = (Proxy::before(&server, json!({ manner: "UpdateActionResult" })), machine());
        let report = project.write("src/main.c", project.read("src/main.c") + "\n").json(&cached(&strict.url()), 0);
        assert_has(report.findings("warning", "remote-unavailable")[0].text("message"), "--remote-read-only");
        assert_eq!(report.ran(), 1);
    }

    let (other, args) = (machine(), format!("{} --remote-instance other", cached(&server.url())));
    assert_survives(&other, &other.json(&args, 0), "");
}

#[test]
fn credentials_go_over_tls_and_into_no_report() {
    let (server, mut project) = (warm_server(), machine());
    project.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout ../tls.key -out ../tls.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let proxy = Proxy::before(&server, json!({ "tls": project.beside("tls"), "token": "Bearer sesame" }));
    let args = cached(&proxy.url()).replace("grpc:", "grpcs:");
    let stranger = machine();
    assert_survives(&stranger, &stranger.json(&args, 0), "certificate");

    let trust = ("SSL_CERT_FILE", project.beside("tls.pem").into_os_string());
    project.env =
        vec![trust.clone(), ("HANDHELD_REMOTE_HEADERS", "x-team: games\r\nAuthorization: Bearer sesame\n".into())];
    assert_eq!(project.json(&args, 0).ran(), 0);
    let mut reader = machine();
    reader.env = vec![trust.clone(), ("TOKEN", "sesame".into())];
    let set_up = blocks(include_str!("../../docs/reference/remote.md"), "sh")[0]
        .replace("//cache.example.org:443", proxy.url().trim_start_matches("grpc:"));
    assert_has(&in_shell(&reader, &set_up), "0 ran");
    for (headers, exit, words) in
        [("authorization=Bearer barley", 0, "no entry with Bearer …"), ("Bearer barley", 2, "line 1")]
    {
        project.env = vec![trust.clone(), ("HANDHELD_REMOTE_HEADERS", headers.into())];
        let (stdout, stderr) = project.run(&format!("{args} --rerun -v --html ../r.html --report ../r.json"), exit);
        assert_has(&stdout, words);
        assert!(
            !format!("{stdout}{stderr}{}", project.sh("cat ../r.* && grep -r barley out ../the* || true"))
                .contains("barley")
        );
    }
    for url in
        ["grpc://me:barley@127.0.0.1:1", "http://127.0.0.1:1", "grpc://127.0.0.1:99999", "grpc://127.0.0.1:1/barley"]
    {
        assert!(!project.run(&format!("build --remote-cache {url}"), 2).0.contains("barley"));
    }
}

#[test]
fn a_server_that_is_down_silent_or_slow_costs_one_warning() {
    let (server, silent) = (warm_server(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let slow = Proxy::before(&server, json!({ "delay": 1500 }));
    let busy = Proxy::before(&server, json!({ "stumbles": true, "pause": 100 }));
    let (idle, project) = (Proxy::before(&server, json!({ "ignore": "Execute" })), machine());
    let args = format!("build --rerun --remote-executor {} --remote-timeout 2s", idle.url());
    assert_survives(&project, &project.json(&args, 0), "no worker takes the jobs");
    for (option, url, words) in [
        ("cache", format!("grpc://127.0.0.1:{}", free_port()), "refused"),
        ("executor", format!("grpc://127.0.0.1:{}", free_port()), "refused"),
        ("cache", format!("grpc://{}", silent.local_addr().unwrap()), "did not answer"),
        ("cache", slow.url(), "went on without"),
        ("cache", busy.url(), "try again"),
    ] {
        let project = machine();
        assert_survives(
            &project,
            &project.json(&format!("build --remote-{option} {url} --remote-timeout 2s"), 0),
            words,
        );
    }
    assert_eq!(busy.calls().lines().skip(1).collect::<Vec<_>>(), ["GetCapabilities"]);
    assert!(slow.calls().lines().count() < 15, "{}", slow.calls());
}

#[test]
fn a_server_that_evicts_or_lies_costs_one_warning() {
    let server = warm_server();
    for (replace, words) in [
        (json!({ "Read": ["LARGE", "WRONG"] }), "does not match its digest"),
        (json!({ "BatchReadBlobs": ["says 1", "says 7"] }), "does not match its digest"),
        (json!({ "GetActionResult": ["record", "../../"] }), "is not that action's"),
    ] {
        let (liar, project) = (Proxy::before(&server, json!({ "replace": replace })), machine());
        assert_survives(&project, &project.json(&cached(&liar.url()), 0), words);
    }
    let (liar, project) =
        (Proxy::before(&server, json!({ "replace": { "Execute": ["stdout", "../../"] } })), machine());
    let args = format!("build --rerun --remote-executor {}", liar.url());
    assert_survives(&project, &project.json(&args, 0), "not asked for");

    blobs(&server, "LARGE\nLARGE").iter().for_each(|path| fs::remove_file(path).unwrap());
    let (project, report) = (machine(), machine().json(&cached(&server.url()), 0));
    assert!(report.ran() == 1 && report.list("findings").len() <= 1, "{:#}", report.0);
    assert_eq!(project.json(&cached(&server.url()), 0).ran(), 0, "the file was given back");
}

#[test]
fn a_server_that_dies_or_freezes_in_mid_build_costs_one_warning() {
    for signal in ["KILL", "STOP"] {
        let (server, project) = (Server::start(&[]), machine());
        let args = format!("build --json --remote-executor {} --remote-timeout 2s", server.url());
        let mut build = project.command(&args).spawn().unwrap();
        let mut progress = BufReader::new(build.stderr.take().unwrap()).lines().map(Result::unwrap);
        progress.find(|line| line.contains("compile src/main.c")).unwrap();
        project.sh(&format!("kill -{signal} {}", server.process.id()));
        let report = Report(serde_json::from_slice(&build.wait_with_output().unwrap().stdout).unwrap());
        assert_survives(&project, &report, "went on without");
    }
}

fn places(report: &Report, place: &str) -> String {
    let there = report.list("timeline").into_iter().filter(|span| span["where"] == place);
    there.map(|span| span.text("action").to_owned()).collect::<Vec<_>>().join("; ")
}

#[test]
fn workers_give_the_bytes_that_a_local_build_gives() {
    let (server, remote, local) = (Server::start(&[]), machine(), machine());
    let web = r#"target "web" toolchain="emscripten" { sources "hello.c"; }
        target "script" toolchain="external" platform="native" { command "./make.sh" "{out}"; inputs "hello.c"; output "hi"; }"#;
    for project in [&remote, &local] {
        project.manifest(&format!("{MANIFEST}\n{web}"));
        project.script("make.sh", "cd \"$1\" && $CC $CFLAGS \"$OLDPWD/hello.c\" $LDFLAGS -o real && ln -s real hi");
    }
    let report = remote.json(&format!("build --remote-executor {} --remote-property OSFamily=linux", server.url()), 0);
    assert_eq!(report.list("findings").len(), 1, "{:#}", report["findings"]);
    assert_has(report.findings("note", "not-enforced")[0].text("message"), "could not be observed, as on a worker");
    assert!(
        places(&report, "local").split("; ").all(|name| name.starts_with("inspect") || name.contains("read")),
        "{}",
        places(&report, "local")
    );
    for action in ["run step big", "compile src/main.c", "link app", "run app/d", "run web/d", "run script/d"] {
        assert_has(&places(&report, "remote"), action);
    }
    local.json("build", 0);
    assert!(remote.tree("out") == local.tree("out"));
    // What a worker read is tracked like anything else.
    assert_eq!(machine().json(&cached(&server.url()), 0).ran(), 0);
    remote.write("include/deep/most.h", "#define MOST 3").json("build app", 1).cell("app/d").error("unexpected-output");
}

#[test]
fn mono_compiles_ahead_of_time_and_runs_on_a_worker() {
    let config = Path::new("/etc/mono");
    let server = Server::start(&[(config, config)]);
    let project =
        Project::one_cell("mono", r#"arch "x86_64""#, r#"sources "Scene.cs"; run "r" { args "1"; }"#).with_own_cache();
    let report = project.json(&format!("build --remote-executor {}", server.url()), 0);
    assert!(
        report.list("findings").iter().all(|finding| finding["severity"] == "note")
            && places(&report, "local").split("; ").all(|name| name.starts_with("inspect")),
        "{:#}",
        report.0
    );
}

#[test]
fn a_worker_with_other_tools_or_headers_is_an_error() {
    let other = tempfile::NamedTempFile::new().unwrap();
    for file in ["/usr/bin/qemu-aarch64", "/usr/aarch64-linux-gnu/include/bits/floatn-common.h"] {
        let theirs = fs::read(file).unwrap().into_iter().chain(*b"\n").collect::<Vec<_>>();
        fs::write(other.path(), theirs).unwrap();
        let (server, project) = (Server::start(&[(other.path(), Path::new(file))]), machine());
        let report = project.json(&format!("build --remote-executor {}", server.url()), 1);
        assert_has(
            &report.cell("app/d")["findings"].to_string(),
            &format!("{} is not this machine's", file.trim_start_matches("/usr")),
        );
        project.json("build", 0);
    }
}

#[test]
fn what_a_worker_cannot_do_or_cannot_tell_runs_here() {
    let server = Server::start(&[]);
    let project = Project::new(
        r#"device "d" { arch "arm64"; }
        step "own" { command "mine" "{output}"; output "a"; }
        target "macro" toolchain="native" { sources "macro.c" "optional.c"; }
        target "shadow" toolchain="native" { sources "shadow.c"; includes "include"; run "r" { expect exit=7; }; }
        target "crash" toolchain="native" { sources "crash.c"; run "r" { expect exit=134; }; }"#,
    );
    project
        .write("macro.c", "#define NAME \"zero.h\"\n#include NAME\nint main(void) { return ZERO; }")
        .write("optional.c", "#ifdef USERS_HEADER\n#include USERS_HEADER\n#endif\nint optional;")
        .write("zero.h", "#define ZERO 0");
    project
        .write("shadow.c", "#include <stdio.h>\n#ifndef CODE\n#define CODE 0\n#endif\nint main(void) { return CODE; }");
    project.write("include/features.h", "#define CODE 7\n#include_next <features.h>");
    project.write("crash.c", "#include <stdlib.h>\nint main(void) { abort(); }").script("../bin/mine", "touch $1");
    let mut command = project.command(&format!("build --json --remote-executor {}", server.url()));
    let output = command.env("PATH", format!("{}:/usr/bin", project.beside("bin").display())).output().unwrap();
    let report = Report(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(report.statuses(), "macro/d passed, shadow/d passed, crash/d failed");
    assert_has(report.findings("warning", "remote-unavailable")[0].text("message"), "the workers lack");
    for action in ["run step own", "compile macro.c", "compile shadow.c", "run crash/d"] {
        assert_has(&places(&report, "local"), action);
    }
    assert_has(&places(&report, "remote"), "compile optional.c");
}

#[test]
fn what_only_this_machine_would_find_is_never_missed() {
    let (server, project) = (Server::start(&[]), Project::new(""));
    let far = project.beside("far").display().to_string();
    project.manifest(&format!(
        r#"device "d" {{ arch "arm64"; }}
        target "header" toolchain="native" {{ sources "header.c"; includes "{far}"; }}
        target "library" toolchain="native" {{ sources "call.c"; link-flags "-L{far}" "-Lown" "-lcode"; inputs "own/*.a"; }}
        target "macro" toolchain="native" {{ sources "macro.c"; }}
        target "named" toolchain="native" {{ sources "named.c"; includes "own"; }}
        target "above" toolchain="native" {{ sources "above.c"; includes "own"; }}"#
    ));
    let testing =
        |start: &str| format!("{start}\nint main(void) {{ return 1; }}\n#else\nint main(void) {{ return 0; }}\n#endif");
    project.write("header.c", testing("#include <stdlib.h>\n#ifdef FAR")).write("../far/stdlib.h", "#define FAR");
    project.write("macro.c", testing("#define HAS(x) __has_include(x)\n#if HAS(\"top.h\")")).write("top.h", "");
    project.write("named.c", testing("#define NAME <sys/param.h>\n#include NAME\n#ifdef OWN"));
    project.write("own/sys/param.h", "#define OWN");
    project.write("above.c", testing("#if __has_include(<../top.h>)"));
    project
        .write("call.c", "int code(void);\nint main(void) { return code(); }")
        .sh("for pair in own:0 ../far:1; do echo \"int code(void) { return ${pair#*:}; }\" | \
         aarch64-linux-gnu-gcc -xc -c - -o c.o && ar rcs ${pair%:*}/libcode.a c.o; done");
    let report = project.json(&format!("build --remote-executor {}", server.url()), 1);
    assert!(
        report.list("cells").iter().all(|cell| cell.findings("error", "unexpected-exit").len() == 1),
        "{}",
        report.statuses()
    );
}

#[test]
fn a_pass_that_was_seen_to_fail_does_not_come_back() {
    let (server, marker) = (Server::start(&[]), tempfile::NamedTempFile::new().unwrap());
    let machine = || {
        let run = format!("sources \"a.c\"; run \"r\" {{ args \"{}\"; }}", marker.path().display());
        let mut project = Project::one_cell("native", r#"arch "arm64""#, &run).with_own_cache();
        project.write(
            "a.c",
            "#include <stdio.h>\n#include <stdlib.h>\nint main(int n, char **a) {\n\
            return getenv(\"HANDHELD_REMOTE_HEADERS\") || fgetc(fopen(a[1], \"r\")) != EOF; }",
        );
        project.env =
            vec![("HANDHELD_REMOTE_CACHE", server.url().into()), ("HANDHELD_REMOTE_HEADERS", "a: secret".into())];
        project
    };
    let [writer, reader] = [machine(), machine()];
    writer.json("build", 0);
    reader.run(&format!("run app -- {}", marker.path().display()), 0);
    fs::write(&marker, "x").unwrap();
    reader.json("build --remote-read-only --rerun", 1);
    reader.json("build --remote-read-only", 1);
    writer.json("build --rerun", 1);
    machine().json("build", 1);
}
