//! Runs one command in a process group of its own, within a time limit and a bound on its output.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource, Signal, WaitId, WaitIdOptions, getrlimit, setrlimit, waitid};

use super::interrupt::{self, Group};
use super::observe::Start;
use super::scratch::{Link, Scratch};
use super::{Arg, Command, Digest, Dir, Ending, Outcome};

/// How much is kept from each end of stdout and of stderr.
const KEPT: usize = 4 << 20;
/// How often to look whether the child has ended while something else holds its pipes open.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A program that is still open for writing cannot start, so it is tried again for this long.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
/// Reading stops this long after the child has ended, as a grandchild may never stop writing.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The path by which a command that starts in a `folder` finds its scratch folder. It is the same for every run, so it can
/// be written into arguments and programs.
pub const ROOT: &str = "/dev/fd/9";
pub(super) const ROOT_DESCRIPTOR: i32 = 9;
const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// Children inherit this. A crash under an emulator would otherwise write gigabytes.
pub fn forbid_core_dumps() -> io::Result<()> {
    let mut limit = getrlimit(Resource::Core);
    limit.current = Some(0);
    Ok(setrlimit(Resource::Core, limit)?)
}

/// What every command starts from. Nothing of the user's environment is in it, as no key would hold that.
pub fn fixed_environment(search: &[PathBuf]) -> [(&'static str, OsString); 3] {
    let folders = search.iter().map(|folder| folder.as_os_str()).chain(SYSTEM_PATH.map(OsStr::new));
    [("PATH", folders.collect::<Vec<_>>().join(":".as_ref())), ("LC_CTYPE", "C.UTF-8".into()), ("TZ", "UTC".into())]
}

/// This process's variables whose names have one of these starts.
pub fn inherited(starts: &[impl AsRef<str>]) -> impl Iterator<Item = (OsString, OsString)> {
    // Most commands inherit nothing, and are spared a copy of the whole environment.
    let all = if starts.is_empty() { Vec::new() } else { std::env::vars_os().collect() };
    all.into_iter()
        .filter(|(name, _)| starts.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_ref().as_bytes())))
}

/// Stands for the values of those variables, which may be secrets, in a key.
pub fn inherited_digest(starts: &[&str]) -> Digest {
    let mut variables: Vec<_> = inherited(starts).collect();
    variables.sort();
    Digest::of_value(&variables)
}

fn expand(arg: &Arg, scratch: &Path) -> OsString {
    match arg {
        Arg::Text(text) => text.into(),
        Arg::Scratch(before, after) => [before.as_ref(), scratch.as_os_str(), after.as_ref()].into_iter().collect(),
        Arg::Joined(parts) => parts.iter().map(|part| expand(part, scratch)).collect(),
    }
}

/// `told_path` is the path by which the command is told to find the scratch folder.
fn with_arguments(command: &Command, scratch: &Scratch, told_path: &Path) -> process::Command {
    let mut process = process::Command::new(scratch.path().join(&*command.tool.path));
    process.args(command.args.iter().map(|arg| expand(arg, told_path)));
    process
}

/// Call this after setting any other variables, so that the command's own take precedence.
fn add_own_variables(process: &mut process::Command, command: &Command, told_path: &Path) {
    process.envs(command.env.iter().map(|(name, value)| (name, expand(value, told_path))));
}

/// Runs with this process's terminal, folder and environment.
pub fn run_attached(command: &Command, scratch: &Scratch) -> io::Result<Ending> {
    let mut process = with_arguments(command, scratch, scratch.path());
    process.env_remove(super::remote::HEADERS);
    add_own_variables(&mut process, command, scratch.path());

    let mut child = start(&mut process)?;
    let pid = Pid::from_child(&child);
    interrupt::attach(Some(pid));
    let _ = rustix::io::retry_on_intr(|| has_ended(pid, WaitIdOptions::empty()));
    interrupt::attach(None);
    child.wait().map(ending)
}

/// In its own folder and environment.
pub fn isolated(command: &Command, project: &Path, scratch: &Scratch, link: Option<&Link>) -> process::Command {
    let below = scratch.path().join(command.folder.as_deref().unwrap_or("."));
    let (dir, told_path) = match (link, command.dir) {
        _ if command.folder.is_some() => (&*below, Path::new(ROOT)),
        (Some(link), _) => (scratch.path(), &*link.work),
        (None, Dir::Project) => (project, scratch.path()),
        (None, Dir::Tree) => (scratch.path(), scratch.path()),
        (None, Dir::Scratch) => (scratch.path(), Path::new(".")),
    };

    let mut process = with_arguments(command, scratch, told_path);
    process.current_dir(dir).env_clear().envs(fixed_environment(&command.tool.search));
    match link {
        Some(link) => process.env("TMPDIR", &link.outer).env("PWD", &link.work),
        // Compilers write this into debug information in place of the checkout's path.
        None => process.env("TMPDIR", scratch.temporary()).env("PWD", "/proc/self/cwd"),
    };
    process.envs(inherited(&command.inherited));
    add_own_variables(&mut process, command, told_path);
    process
}

/// Leaves a folder open in the child, as `ROOT`.
fn open_root(process: &mut process::Command, folder: &Path) -> io::Result<()> {
    let folder = File::open(folder)?;
    let move_into_place = move || {
        // SAFETY: these take only numbers, and the child has no other use for that descriptor.
        let has_failed = unsafe {
            libc::dup2(folder.as_raw_fd(), ROOT_DESCRIPTOR) < 0 || libc::fcntl(ROOT_DESCRIPTOR, libc::F_SETFD, 0) < 0
        };
        if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { process.pre_exec(move_into_place) };
    Ok(())
}

/// `supervise` runs the process, which is ready to start.
pub fn run(
    command: &Command,
    project: &Path,
    scratch: &Scratch,
    link: Option<&Link>,
    make_flags: Option<&OsStr>,
    supervise: impl FnOnce(&mut process::Command) -> io::Result<Outcome>,
) -> io::Result<Outcome> {
    let mut process = isolated(command, project, scratch, link);
    if command.folder.is_some() {
        open_root(&mut process, scratch.path())?;
    }
    if let Some(flags) = make_flags {
        process.env("MAKEFLAGS", flags);
    }
    // Opened here, as the thread that starts a command is observed too.
    let mut outcome = supervise(process.stdin(File::open("/dev/null")?))?;

    // The scratch folder is gone by the time that anyone reads this.
    for folder in link.iter().map(|link| &*link.work).chain([scratch.path()]) {
        let path = format!("{}/", folder.display());
        for text in [&mut outcome.stdout, &mut outcome.stderr].into_iter().filter(|text| text.contains(&path)) {
            *text = text.replace(&path, "");
        }
    }
    Ok(outcome)
}

/// Runs a process to its end, or to its time limit, and keeps what it prints.
pub fn capture(process: &mut process::Command, timeout: Option<Duration>) -> io::Result<Outcome> {
    capture_while(process, timeout, &mut |_| true)
}

/// The same, but it is ended as if out of time once `goes_on` is false. That gets each new piece of stdout, and is
/// asked now and then in any case.
pub fn capture_while(
    process: &mut process::Command,
    timeout: Option<Duration>,
    goes_on: &mut dyn FnMut(&[u8]) -> bool,
) -> io::Result<Outcome> {
    capture_started(process, &start, timeout, goes_on)
}

/// The same, where `start` has its own way of starting it.
pub(super) fn capture_started(
    process: &mut process::Command,
    start: Start,
    timeout: Option<Duration>,
    goes_on: &mut dyn FnMut(&[u8]) -> bool,
) -> io::Result<Outcome> {
    process.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    if timeout.is_some() {
        // It may never end by itself, so it must not outlive a handheld that is killed.
        let die_with_parent = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { process.pre_exec(die_with_parent) };
    }

    let started = Instant::now();
    let mut child = start(process)?;
    let pid = Pid::from_child(&child);
    let group = Group::of(pid);
    let mut streams = [Capture::new(child.stdout.take()), Capture::new(child.stderr.take())];
    let in_time = follow(pid, &mut streams, timeout.map(|limit| started + limit), goes_on);
    if !matches!(in_time, Ok(true)) {
        group.end();
    }
    drop(group);
    let status = child.wait()?;

    let ending = if in_time? { ending(status) } else { Ending::TimedOut };
    let [stdout, stderr] = streams;
    Ok(Outcome {
        truncated: stdout.dropped + stderr.dropped > 0,
        stdout: stdout.into_text(),
        stderr: stderr.into_text(),
        duration: started.elapsed(),
        ..Outcome::new(ending)
    })
}

/// A program that was just copied is busy while another thread's child, about to start, still holds it open.
pub(super) fn start(process: &mut process::Command) -> io::Result<process::Child> {
    let give_up = Instant::now() + BUSY_TIMEOUT;
    loop {
        match process.spawn() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy && Instant::now() < give_up => {
                std::thread::sleep(Duration::from_millis(1));
            }
            started => return started,
        }
    }
}

fn ending(status: ExitStatus) -> Ending {
    match status.code() {
        Some(code) => Ending::Exit(code),
        None => Ending::Signal(status.signal().unwrap_or_default()),
    }
}

/// Leaves the child unreaped, so that its id stays its own.
fn has_ended(pid: Pid, options: WaitIdOptions) -> rustix::io::Result<bool> {
    Ok(waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | options)?.is_some())
}

/// Reads the child's output until it ends, without reaping it. False if the deadline came first.
fn follow(
    pid: Pid,
    streams: &mut [Capture; 2],
    deadline: Option<Instant>,
    goes_on: &mut dyn FnMut(&[u8]) -> bool,
) -> io::Result<bool> {
    let mut pause = Duration::from_micros(100);
    loop {
        let open = streams.iter().any(|stream| stream.pipe.is_some());
        if !open && deadline.is_none() {
            rustix::io::retry_on_intr(|| has_ended(pid, WaitIdOptions::empty()))?;
            return Ok(true);
        }
        if has_ended(pid, WaitIdOptions::NOHANG)? {
            // What it wrote last is still in the pipes.
            let give_up = Instant::now() + DRAIN_TIMEOUT;
            while read_ready(streams, Duration::ZERO)? && Instant::now() < give_up {}
            return Ok(true);
        }
        if !goes_on(&streams[0].latest) || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(false);
        }
        streams[0].latest.clear();

        if open {
            read_ready(streams, POLL_INTERVAL)?;
        } else {
            pause = POLL_INTERVAL.min(pause * 2);
            read_ready(streams, pause)?;
        }
    }
}

/// Waits for either pipe, and says whether there was anything to do.
fn read_ready(streams: &mut [Capture; 2], wait: Duration) -> io::Result<bool> {
    let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref());
    let mut waits: Vec<_> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    let wait = Timespec::try_from(wait).map_err(io::Error::other)?;
    rustix::io::retry_on_intr(|| poll(&mut waits, Some(&wait)))?;

    let ready: Vec<bool> = waits.iter().map(|wait| !wait.revents().is_empty()).collect();
    for (stream, &ready) in streams.iter_mut().filter(|stream| stream.pipe.is_some()).zip(&ready) {
        if ready {
            stream.read()?;
        }
    }
    Ok(ready.contains(&true))
}

struct Capture {
    pipe: Option<File>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    /// What the last read gave.
    latest: Vec<u8>,
}

impl Capture {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self {
            pipe: pipe.map(|pipe| File::from(pipe.into())),
            head: Vec::new(),
            tail: VecDeque::new(),
            dropped: 0,
            latest: Vec::new(),
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let mut buffer = [0; 16 * 1024];
        let count = pipe.read(&mut buffer)?;
        if count == 0 {
            self.pipe = None;
        }
        buffer[..count].clone_into(&mut self.latest);

        let (head, tail) = buffer[..count].split_at(count.min(KEPT - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT);
        self.tail.drain(..excess);
        self.dropped += excess;
        Ok(())
    }

    fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
