//! Sees which paths a command and all of its processes ask the kernel about.
//!
//! Commands are started by a thread that carries a seccomp filter, which they inherit. Each of their calls that names a
//! path waits until another thread has noted it. That needs no privileges, and sees static programs too.

mod filter;
mod inside;
mod keeper;
mod listener;
mod naming;
mod program;
mod recorder;

use std::io;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::process;
pub use inside::{Inside, OFFERED_LIST, Reader, Readers, Stager};
use keeper::Keeper;
pub use keeper::keep;
use listener::Listener;
pub use naming::{Before, Reading, Setting, Sighting};
pub use program::loader_of;
pub use recorder::{Recorder, without_links};

/// At "0", commands are not observed.
const VARIABLE: &str = "HANDHELD_OBSERVE";
/// How long a thread that has ended may still count as a user of its filter.
const LINGERING: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

#[derive(Default)]
pub struct Observer(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    idle: Vec<Channel>,
    keeper: Option<Keeper>,
    /// Why no channel can be made.
    obstacle: Option<String>,
}

/// A filter with its two threads. It serves one command at a time, as a new one costs a third as much as a small command.
struct Channel {
    requests: mpsc::Sender<Command>,
    started: mpsc::Receiver<(Command, io::Result<Child>)>,
    threads: [JoinHandle<()>; 2],
    shared: Arc<Shared>,
}

struct Shared {
    listener: Listener,
    recorder: Mutex<Option<Recorder>>,
    is_closing: AtomicBool,
}

/// Starts a process whose calls are recorded.
pub type Start<'a> = &'a dyn Fn(&mut Command) -> io::Result<Child>;

impl Observer {
    /// Gives nothing, and does not call `work`, where commands cannot be observed.
    pub(super) fn record<T>(&self, recorder: Recorder, work: impl FnOnce(Start) -> T) -> Option<(T, Recorder)> {
        let channel = self.0.lock().unwrap().take()?;
        *channel.shared.recorder.lock().unwrap() = Some(recorder);
        let result = work(&|command| channel.start(command));
        let recorder = channel.shared.recorder.lock().unwrap().take().expect("it was put there");
        self.0.lock().unwrap().idle.push(channel);
        Some((result, recorder))
    }

    /// Spares the next command the wait for a channel, and says whether it can be observed.
    pub(super) fn prepare(&self) -> bool {
        let mut pool = self.0.lock().unwrap();
        let Some(channel) = pool.take() else { return false };
        pool.idle.push(channel);
        true
    }

    /// Ends its threads and its keeper. Another command would start new ones.
    pub(super) fn rest(&self) {
        self.0.lock().unwrap().close();
    }

    /// Why commands cannot be observed here, if that has been tried.
    pub fn obstacle(&self) -> Option<String> {
        self.0.lock().unwrap().obstacle.clone()
    }
}

impl Pool {
    fn take(&mut self) -> Option<Channel> {
        if self.idle.is_empty() && self.obstacle.is_none() {
            match self.open() {
                Ok(channel) => return Some(channel),
                Err(error) => self.obstacle = Some(error.to_string()),
            }
        }
        self.idle.pop()
    }

    fn open(&mut self) -> io::Result<Channel> {
        if std::env::var_os(VARIABLE).is_some_and(|value| value == "0") {
            return Err(io::Error::other(format!("{VARIABLE} is 0")));
        }
        let channel = Channel::open()?;
        let keeper = match &mut self.keeper {
            Some(keeper) => keeper,
            none => none.insert(Keeper::start()?),
        };
        keeper.entrust(&channel.shared.listener)?;
        Ok(channel)
    }

    fn close(&mut self) {
        let listeners: Vec<_> = self.idle.drain(..).map(Channel::close).collect();
        let is_unused = |shared: &Arc<Shared>| {
            let mut waits = [PollFd::new(&shared.listener, PollFlags::empty())];
            poll(&mut waits, Some(&LINGERING)).is_ok() && waits[0].revents().contains(PollFlags::HUP)
        };
        if let Some(keeper) = self.keeper.take()
            && listeners.iter().all(is_unused)
        {
            keeper.dismiss();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
    }
}

impl Channel {
    fn open() -> io::Result<Self> {
        let (requests, to_start) = mpsc::channel::<Command>();
        let (report_start, started) = mpsc::channel();
        let (report_filter, filtered) = mpsc::channel();
        let starter = thread::Builder::new().spawn(move || {
            let listener = Listener::new(filter::install);
            let shared = listener
                .map(|listener| Arc::new(Shared { listener, recorder: Mutex::default(), is_closing: false.into() }));
            let own = shared.as_ref().ok().cloned();
            let _ = report_filter.send(shared);
            let Some(own) = own else { return };

            for mut command in to_start {
                let child = process::start(&mut command);
                let _ = report_start.send((command, child));
            }
            // This last call wakes the other thread.
            own.is_closing.store(true, SeqCst);
            let _ = rustix::fs::access("/proc", rustix::fs::Access::EXISTS);
        })?;

        let shared: Arc<Shared> = filtered.recv().map_err(io::Error::other)??;
        let own = shared.clone();
        let answerer = thread::Builder::new().spawn(move || own.answer())?;
        Ok(Self { requests, started, threads: [starter, answerer], shared })
    }

    fn start(&self, command: &mut Command) -> io::Result<Child> {
        self.requests.send(std::mem::replace(command, Command::new(""))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let (returned, child) = self.started.recv().map_err(io::Error::other)?;
        *command = returned;
        child
    }

    fn close(self) -> Arc<Shared> {
        drop(self.requests);
        for thread in self.threads {
            let _ = thread.join();
        }
        self.shared
    }
}

impl Shared {
    /// Between commands too, as a server that one has left behind may be needed by the next.
    fn answer(&self) {
        loop {
            let answered = self.listener.receive().and_then(|call| {
                let is_last = self.is_closing.load(SeqCst) && is_own_thread(call.thread());
                let may_go_on = self.recorder.lock().unwrap().as_mut().is_none_or(|recorder| recorder.note(&call));
                if may_go_on {
                    self.listener.let_through(&call)?
                } else {
                    self.listener.refuse(&call)?
                };
                Ok(is_last)
            });
            match answered {
                Ok(true) => return,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    if let Some(recorder) = &mut *self.recorder.lock().unwrap() {
                        recorder.was_interrupted = true;
                    }
                }
                Ok(false) | Err(_) => {}
            }
        }
    }
}

fn is_own_thread(id: u32) -> bool {
    std::path::Path::new(&format!("/proc/self/task/{id}")).exists()
}
