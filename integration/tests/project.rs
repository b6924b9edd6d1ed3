//! A project in a temporary folder, and the reports that handheld gives of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const HANDHELD: &str = env!("CARGO_BIN_EXE_handheld");
pub const KEPT: &str = env!("CARGO_TARGET_TMPDIR");
/// Each cache starts with those of an earlier test, as hashing the compilers takes longer than most tests do.
const TOOL_DIGESTS: &str = "v1/hashes";

const OWN_CACHE: &str = "the 'cache', #1";

pub struct Project {
    outer: TempDir,
    pub root: PathBuf,
    pub cache: PathBuf,
    pub env: Vec<(&'static str, OsString)>,
}

impl Project {
    /// Any of `integration/programs` that the manifest names is copied in.
    pub fn new(manifest: &str) -> Self {
        let outer = TempDir::new().unwrap();
        // Every test also shows that awkward folder names stay text.
        let (root, cache) = (outer.path().join("my $project, é"), outer.path().join(OWN_CACHE));
        fs::create_dir_all(cache.join(TOOL_DIGESTS).parent().unwrap()).unwrap();
        let _ = fs::copy(Path::new(KEPT).join("tool digests"), cache.join(TOOL_DIGESTS));
        let project = Self { outer, root, cache, env: Vec::new() };
        project.manifest(manifest);
        project
    }

    /// Target "app" on device "d", with the shared cache.
    pub fn one_cell(toolchain: &str, device: &str, target: &str) -> Self {
        Self::sharing_cache(&format!(
            "device \"d\" {{\n{device}\n}}\ntarget \"app\" toolchain=\"{toolchain}\" {{\n{target}\n}}\n"
        ))
    }

    /// Targets "wasm" and "native" of the same body: the first on device "v8", the second on all three architectures.
    pub fn everywhere(settings: &str, body: &str) -> Self {
        let device = |(name, arch)| format!("device \"{name}\" {{ arch \"{arch}\"; {settings} }}\n");
        let devices = [("v7", "armv7"), ("v8", "arm64"), ("pc", "x86_64")].map(device).concat();
        Self::sharing_cache(&format!(
            "{devices}target \"wasm\" toolchain=\"emscripten\" {{\ndevices \"v8\"\n{body}\n}}\n\
             target \"native\" toolchain=\"native\" {{\n{body}\n}}\n"
        ))
    }

    /// Shares one cache among tests, so that the watchers and Mono's core library are compiled once for all.
    pub fn sharing_cache(manifest: &str) -> Self {
        let mut project = Self::new(manifest);
        project.cache = Path::new(KEPT).join("the 'shared' cache, #2");
        project
    }

    /// For a test that looks at which actions run.
    pub fn with_own_cache(mut self) -> Self {
        self.cache = self.beside(OWN_CACHE);
        self
    }

    /// Puts tools that integration/test.sh has installed first on the PATH.
    pub fn with_tools(mut self, names: &[&str]) -> Self {
        let folders: String = names.iter().map(|name| format!("{KEPT}/{name}/bin:")).collect();
        self.env.push(("PATH", (folders + &std::env::var("PATH").unwrap()).into()));
        self
    }

    /// There is one among those tools if the machine's own Rust cannot get other targets.
    pub fn with_rust(self) -> Self {
        self.with_tools(&["rust"])
    }

    /// The SDK that integration/test.sh has installed, with a folder of its own for NuGet's settings and packages.
    pub fn with_dotnet(mut self) -> Self {
        self.env.push(("PATH", format!("{KEPT}/dotnet/lib/dotnet:{}", std::env::var("PATH").unwrap()).into()));
        self.env.push(("HOME", self.beside("home").into()));
        self.env.extend(["DOTNET_CLI_TELEMETRY_OPTOUT", "DOTNET_NOLOGO"].map(|name| (name, "1".into())));
        fs::create_dir_all(self.beside("home")).unwrap();
        self
    }

    pub fn manifest(&self, text: &str) {
        self.write("mobile.kdl", text);
        for program in fs::read_dir(Path::new(CHECKOUT).join("integration/programs")).unwrap().map(Result::unwrap) {
            let name = program.file_name().into_string().unwrap();
            if text.contains(&format!("\"{name}\"")) {
                self.write(&name, fs::read(program.path()).unwrap());
            }
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn script(&self, name: &str, body: &str) -> &Self {
        // Through a child, as a file that this process has open for writing cannot be run by another test's fork.
        self.write(".script", format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("mkdir -p \"$(dirname '{name}')\" && cp .script '{name}' && rm .script"));
        fs::set_permissions(self.root.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    /// A folder beside the project's.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.outer.path().join(name)
    }

    pub fn line_of(&self, text: &str) -> usize {
        self.read("mobile.kdl").lines().position(|line| line.contains(text)).unwrap() + 1
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("HANDHELD_CACHE_DIR", &self.cache).env("HANDHELD_TOOLS_DIR", Path::new(KEPT).join("tools"));
        command.env("HANDHELD", HANDHELD).env_remove("MAKEFLAGS").env_remove("CARGO_MAKEFLAGS");
        command.env_remove("GITHUB_ACTIONS").env_remove("HANDHELD_REMOTE_CACHE").env_remove("HANDHELD_REMOTE_EXECUTOR");
        // Java cannot open the project's folder in a locale that has only ASCII.
        command.env("LC_ALL", "C.UTF-8");
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(HANDHELD);
        command.args(shlex::split(args).unwrap());
        command
    }

    /// Returns stdout and stderr.
    #[track_caller]
    pub fn run(&self, args: &str, exit: i32) -> (String, String) {
        let output = self.command(args).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(exit), "handheld {args}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn json(&self, args: &str, exit: i32) -> Report {
        let report = Report(serde_json::from_str(&self.run(&format!("{args} --json"), exit).0).unwrap());
        assert_eq!((&report["format"], &report["ok"]), (&1.into(), &(exit == 0).into()));
        report
    }

    /// Builds until the next build can be answered from the snapshot, which a file changed just now prevents.
    pub fn settle(&self, args: &str) {
        self.json(args, 0);
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(self.json(args, 0).ran(), 0);
    }

    /// The files below a folder of the project, with their contents.
    pub fn tree(&self, folder: &str) -> BTreeMap<String, String> {
        let top = self.root.join(folder);
        let entries = walkdir::WalkDir::new(&top).into_iter().filter_entry(|entry| entry.file_name() != ".handheld");
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
        let name = |path: &Path| path.strip_prefix(&top).unwrap().to_str().unwrap().to_owned();
        files.map(|file| (name(file.path()), String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into())).collect()
    }

    /// Runs other tools than handheld, and returns their stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.program("sh").args(["-c", script]).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{script}\n{stdout}\n{stderr}");
        stdout.into_owned()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let copy = tempfile::NamedTempFile::new_in(KEPT).unwrap();
        if fs::copy(self.cache.join(TOOL_DIGESTS), &copy).is_ok() {
            copy.persist(Path::new(KEPT).join("tool digests")).unwrap();
        }
    }
}

/// A JSON report, or a part of one.
#[derive(Debug)]
pub struct Report(pub Value);

impl std::ops::Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Report {
    pub fn list(&self, field: &str) -> Vec<Self> {
        self[field].as_array().unwrap().iter().cloned().map(Self).collect()
    }

    pub fn text(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_else(|| panic!("no {field} in {}", self.0))
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.text("target"), self.text("device"))
    }

    #[track_caller]
    pub fn cell(&self, name: &str) -> Self {
        self.list("cells").into_iter().find(|cell| cell.name() == name).expect("the cell is in the report")
    }

    /// Like "app/a passed, app/b failed".
    pub fn statuses(&self) -> String {
        let cells = self.list("cells");
        cells.iter().map(|cell| format!("{} {}", cell.name(), cell.text("status"))).collect::<Vec<_>>().join(", ")
    }

    /// A cell's runs, like "a passed, b not-run".
    pub fn results(&self) -> String {
        let runs = self.list("runs");
        runs.iter().map(|run| format!("{} {}", run.text("name"), run.text("status"))).collect::<Vec<_>>().join(", ")
    }

    pub fn ran(&self) -> u64 {
        self["actions"]["ran"].as_u64().unwrap()
    }

    pub fn findings(&self, severity: &str, code: &str) -> Vec<Self> {
        self.list("findings").into_iter().filter(|f| f["severity"] == severity && f["code"] == code).collect()
    }

    /// Its one error, which must have this code, a line and a fix.
    #[track_caller]
    pub fn error(&self, code: &str) -> Self {
        let mut errors: Vec<_> = self.list("findings").into_iter().filter(|f| f["severity"] == "error").collect();
        assert!(errors.len() == 1 && errors[0]["code"] == code, "expected one {code}: {:#}", self.0);
        assert!(errors[0]["line"].is_u64() && errors[0]["fix"].is_string(), "no line or no fix: {:#}", self.0);
        errors.remove(0)
    }

    /// The runs that its errors of this code are in.
    pub fn failed_runs(&self, code: &str) -> Vec<String> {
        let run = |finding: &Self| finding.text("message").split('"').nth(1).unwrap().to_owned();
        self.findings("error", code).iter().map(run).collect()
    }

    #[track_caller]
    pub fn number(&self, pointer: &str) -> u64 {
        self.pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("no {pointer} in {:#}", self.0))
    }

    pub fn unenforced(&self) -> Vec<String> {
        self.findings("warning", "not-enforced").iter().map(|finding| finding.text("setting").into()).collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Polls, with a bound that only a broken build reaches.
#[track_caller]
pub fn wait_until(is_done: impl Fn() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < give_up, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}
