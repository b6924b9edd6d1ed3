//! Timing commands, and printing the results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// For Lua. It makes some 1.5 million allocations: strings, tables and closures.
#[allow(dead_code, reason = "not every benchmark needs it")]
pub const LUA_SCRIPT: &str = "for round = 1, 10 do local t = {} for i = 1, 30000 do \
    t[i] = {name = ('%x'):format(i * round), f = function() return i end} end \
    table.sort(t, function(a, b) return a.name < b.name end) end";

/// One tool's own copy of a project.
pub struct Tree {
    pub root: PathBuf,
    program: &'static str,
}

impl Tree {
    pub fn for_handheld(root: &Path) -> Self {
        Self { root: root.into(), program: env!("CARGO_BIN_EXE_handheld") }
    }

    pub fn for_ninja(root: &Path) -> Self {
        Self { root: root.into(), program: "ninja" }
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Sets all outputs, records and caches aside. Deleting them would leave the disk busy during the next build.
    pub fn reset(&self) {
        let aside = tempfile::tempdir_in(self.root.parent().unwrap()).unwrap().keep();
        for name in ["out", ".cache", ".ninja_log", ".ninja_deps"] {
            let _ = fs::rename(self.root.join(name), aside.join(name));
        }
        rustix::fs::sync();
    }

    fn run(&self, wrapper: &[&str], args: &str) -> Duration {
        self.run_words(wrapper.iter().copied().chain([self.program]).chain(args.split_whitespace()).chain(["-j2"]))
    }

    /// `$HANDHELD` is the program.
    #[allow(dead_code, reason = "not every benchmark needs it")]
    pub fn shell(&self, line: &str) -> Duration {
        self.run_words(["env", &format!("HANDHELD={}", self.program), "sh", "-c", line].into_iter())
    }

    fn run_words<'a>(&self, mut words: impl Iterator<Item = &'a str>) -> Duration {
        fs::create_dir_all(&self.root).unwrap();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.root).stdout(Stdio::null()).stderr(Stdio::null());
        command.env("HANDHELD_CACHE_DIR", self.root.join(".cache")).env("CCACHE_DIR", self.root.join(".cache"));
        // The same Python for emcc on both sides, and not a version manager's slow shim.
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("NODE_PATH", "/usr/share/nodejs");
        // Cargo sets this. It would slow the start of each of a peer's commands, but not of ours, which inherit nothing.
        command.env_remove("LD_LIBRARY_PATH");
        let started = Instant::now();
        let status = command.status().expect("integration/test.sh installs the benchmark's peers");
        assert!(status.success(), "{command:?} failed");
        started.elapsed()
    }

    pub fn time(&self, args: &str) -> Duration {
        self.run(&[], args)
    }

    pub fn time_clean(&self, args: &str) -> Duration {
        self.reset();
        self.time(args)
    }

    /// How long the first action whose label starts with `verb` took in the build that wrote `trace.json`.
    #[allow(dead_code, reason = "not every benchmark needs it")]
    pub fn traced(&self, verb: &str) -> Duration {
        let trace: serde_json::Value =
            serde_json::from_slice(&fs::read(self.root.join("trace.json")).unwrap()).unwrap();
        let mut spans = trace["traceEvents"].as_array().unwrap().iter();
        let span = spans.find(|span| span["name"].as_str().unwrap().starts_with(verb)).unwrap();
        Duration::from_micros(span["dur"].as_u64().unwrap())
    }

    pub fn peak_mebibytes(&self, args: &str) -> f64 {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.run(&["time", "-f", "%M", "-o", file.path().to_str().unwrap()], args);
        fs::read_to_string(file).unwrap().trim().parse::<f64>().unwrap() / 1024.0
    }
}

/// The median of each. They take turns, so that a slow spell of the machine falls on all alike.
pub fn compare<const N: usize>(rounds: usize, contestants: [&dyn Fn() -> Duration; N]) -> [Duration; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        times.iter_mut().zip(contestants).for_each(|(times, run)| times.push(run()));
    }
    times.map(|mut times| {
        times.sort();
        times[rounds / 2]
    })
}

pub fn row(case: &str, ours: Duration, peer: &str, theirs: Duration) {
    println!("| {case} | {ours:.1?} | {peer}: {theirs:.1?} | {:.2} |", ours.div_duration_f64(theirs));
}

/// The wall time of a command, and its peak memory in MiB.
#[allow(dead_code, reason = "not every benchmark needs it")]
pub fn time_and_memory(words: &[&str], exit_code: i32) -> (Duration, f64) {
    let (figure, output) = (tempfile::NamedTempFile::new().unwrap(), tempfile::tempfile().unwrap());
    let started = Instant::now();
    let status =
        Command::new("time").args(["-q", "-f", "%M", "-o"]).arg(figure.path()).args(words).stdout(output).status();
    assert_eq!(status.unwrap().code(), Some(exit_code), "{words:?}");
    (started.elapsed(), fs::read_to_string(figure).unwrap().trim().parse::<f64>().unwrap() / 1024.0)
}
