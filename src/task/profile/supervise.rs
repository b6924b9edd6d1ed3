//! Runs a program with a channel to its profiler, gives that its ticks, and ends the program when the recording ends.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};

use super::calls::TIME_SPENT;
use super::messages::{Listener, Session, TICK};
use super::recording::End;
use crate::binary::little_endian;
use crate::build::Ready;
use crate::engine::{Action, Ending, Outcome, capture_while, interrupt};
use crate::model::ProfileMode;

/// The profilers' own sources have the same.
const CHANNEL: i32 = 500;
const SLOT_SIZE: u64 = 64 << 10;
const SLOTS: u64 = 1024;
const LONGEST_MESSAGE: usize = 256 << 10;
/// How long after `--duration` a profiler may take to send what it holds.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Supervision<'a> {
    pub mode: ProfileMode,
    pub needs_ticks: bool,
    /// A text on stdout that ends the run.
    pub until: Option<&'a str>,
}

/// What the threads that listen, tick and wait for the program share.
struct Shared {
    /// When the program said hello, and its process.
    hello: OnceLock<(Instant, u64)>,
    window: Range<Duration>,
    slots: File,
    /// Whether the recording takes no more, or the program has ended.
    is_over: AtomicBool,
}

impl Shared {
    fn elapsed(&self) -> Option<Duration> {
        self.hello.get().map(|(began, _)| began.elapsed())
    }

    /// Each slot that has ever been taken: where it is, its thread and how many of its words are used.
    fn slots(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        (0..SLOTS).map(|index| index * SLOT_SIZE).map_while(|at| {
            let mut head = [0; 24];
            self.slots.read_exact_at(&mut head, at).ok()?;
            if head == [0; 24] {
                return None;
            }
            Some((at, little_endian(&head[8..16]), little_endian(&head[..4])))
        })
    }
}

/// The end is nothing if the profiler never said hello.
pub fn run(
    ready: &Ready,
    action: &Action,
    supervision: Supervision,
    listener: Listener,
) -> Result<(Outcome, Option<End>)> {
    let (ours, theirs) =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    // The system gives no more than it allows.
    rustix::net::sockopt::set_socket_send_buffer_size(&theirs, 4 << 20)?;
    let slots = File::from(rustix::fs::memfd_create("slots", rustix::fs::MemfdFlags::CLOEXEC)?);
    slots.set_len(SLOTS * SLOT_SIZE)?;
    let shared = Shared { hello: OnceLock::new(), window: listener.window.clone(), slots, is_over: false.into() };
    let own_timeout = action.command().and_then(|command| command.timeout);
    let timeout = own_timeout.map(|limit| {
        limit.saturating_add(if shared.window.end == Duration::MAX { shared.window.start } else { shared.window.end })
    });
    let word = ready.cell().settings.arch().map_or(4, |arch| arch.word() as u64);
    let why = OnceLock::new();

    let mut end = None;
    let outcome = ready.run_supervised(action, |process| {
        let files = [theirs.as_raw_fd(), shared.slots.as_raw_fd()];
        // SAFETY: between fork and exec, it makes only system calls, on files that this function keeps open.
        unsafe {
            process.pre_exec(move || {
                for (to, from) in (CHANNEL..).zip(files) {
                    if libc::dup2(from, to) < 0 {
                        return Err(io::Error::last_os_error());
                    }
                }
                Ok(())
            })
        };
        std::thread::scope(|scope| {
            let listening = scope.spawn(|| listen(&ours, &shared, listener, word, &why));
            scope.spawn(|| tick(&shared, supervision));
            let outcome = wait(process, timeout, &shared, supervision, &why);
            shared.is_over.store(true, Relaxed);
            // What has been sent can still be read.
            let _ = rustix::net::shutdown(&ours, Shutdown::Read);
            let recorded_end = listening.join().expect("it does not panic")?;
            if shared.hello.get().is_some() {
                end = Some(recorded_end);
            }
            outcome
        })
    })?;
    Ok((outcome, end))
}

/// Runs the program to its end, and sets `why` it came.
fn wait(
    process: &mut std::process::Command,
    timeout: Option<Duration>,
    shared: &Shared,
    supervision: Supervision,
    why: &OnceLock<End>,
) -> io::Result<Outcome> {
    let awaited = supervision.until.unwrap_or_default().as_bytes();
    let mut recent: Vec<u8> = Vec::new();
    let outcome = capture_while(process, timeout, &mut |printed| {
        recent.drain(..recent.len().saturating_sub(awaited.len()));
        recent.extend(printed);
        let grace =
            if supervision.needs_ticks && supervision.mode == ProfileMode::Sample { Duration::ZERO } else { GRACE };
        if !awaited.is_empty() && recent.windows(awaited.len()).any(|window| window == awaited) {
            let _ = why.set(End::Until);
        } else if shared.elapsed().is_some_and(|elapsed| elapsed.saturating_sub(grace) >= shared.window.end) {
            let _ = why.set(End::Duration);
        }
        why.get().is_none() && !shared.is_over.load(Relaxed)
    });
    let _ = why.set(match &outcome {
        _ if interrupt::requested() => End::Interrupt,
        Ok(Outcome { ending: Ending::TimedOut, .. }) => End::Timeout,
        _ => End::Exit,
    });
    outcome
}

/// Writes the recording, and returns why it ended.
fn listen(channel: &OwnedFd, shared: &Shared, listener: Listener, word: u64, why: &OnceLock<End>) -> io::Result<End> {
    let mut session = Session::new(listener);
    let received = receive(channel, shared, &mut session, why);
    shared.is_over.store(true, Relaxed);
    received?;

    for (at, thread, used) in shared.slots().filter(|&(_, thread, _)| thread != 0) {
        let mut words = vec![0; (used * word).min(SLOT_SIZE - 16) as usize];
        shared.slots.read_exact_at(&mut words, at + 16)?;
        // A thread that was stopped has been where it is since it last read the clock.
        if let Some(now) = shared.elapsed()
            && *why.wait() != End::Exit
        {
            for number in [TIME_SPENT, now.as_micros() as u64] {
                words.extend(&number.to_le_bytes()[..word as usize]);
            }
        }
        session.take_calls(thread, &words);
    }
    session.into_writer().finish(*why.wait())
}

/// Gives each message to the session, until the channel is closed.
fn receive(channel: &OwnedFd, shared: &Shared, session: &mut Session, why: &OnceLock<End>) -> io::Result<()> {
    let mut message = vec![0; LONGEST_MESSAGE];
    loop {
        // A thread that the program wakes is put on the program's core, and then the two only take turns.
        let (length, _) = match rustix::net::recv(channel, &mut message, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) if why.get().is_none() || !shared.is_over.load(Relaxed) => {
                std::thread::sleep(TICK / 4);
                continue;
            }
            Err(Errno::AGAIN) => {
                rustix::io::retry_on_intr(|| rustix::net::recv(channel, &mut message, RecvFlags::empty()))?
            }
            received => received?,
        };
        if length == 0 {
            return Ok(());
        }

        let awaits_answer = session.take(&message[..length]);
        if awaits_answer {
            let _ = rustix::net::send(channel, &[0], SendFlags::NOSIGNAL);
        }
        if let Some(hello) = session.hello {
            shared.hello.get_or_init(|| hello);
        }
        session.writer().flush()?;
        if session.writer().end.is_some() {
            shared.is_over.store(true, Relaxed);
        }
    }
}

fn tick(shared: &Shared, supervision: Supervision) {
    let mut next = Instant::now();
    while supervision.needs_ticks && !shared.is_over.load(Relaxed) {
        next = (next + TICK).max(Instant::now());
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
        match (supervision.mode, shared.hello.get()) {
            (ProfileMode::Sample, Some(&(began, pid))) if shared.window.contains(&began.elapsed()) => {
                signal_running_threads(pid)
            }
            (ProfileMode::Trace, _) => {
                for (at, ..) in shared.slots() {
                    let _ = shared.slots.write_at(&[0; 4], at + 4);
                }
            }
            _ => {}
        }
    }
}

/// A timer inside the program would wake those that wait too. A thread of the program is one of qemu's.
fn signal_running_threads(pid: u64) {
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let status = fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
        let is_running = status.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('R'));
        if is_running && let Some(id) = thread.file_name().to_str().and_then(|id| id.parse::<u64>().ok()) {
            // SAFETY: it takes only numbers. A process that does not expect this signal ignores it.
            unsafe { libc::syscall(libc::SYS_tgkill, pid, id, libc::SIGURG) };
        }
    }
}
