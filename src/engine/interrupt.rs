//! Ctrl-C and its kin: stop starting work, and end every child.

use std::fs;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

static REQUESTED: AtomicBool = AtomicBool::new(false);
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
static ATTACHED: Mutex<Option<Pid>> = Mutex::new(None);

/// Until this is called, the signals end the process at once, which is right while it has no children.
pub(super) fn watch() -> io::Result<()> {
    if IS_WATCHED.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            REQUESTED.store(true, Ordering::SeqCst);
            for &leader in GROUPS.lock().unwrap().iter() {
                kill_with_descendants(leader);
            }
            // The terminal sends Ctrl-C to an attached program itself.
            if signal != SIGINT
                && let Some(child) = *ATTACHED.lock().unwrap()
            {
                let _ = kill_process(child, Signal::TERM);
            }
        }
    });
    Ok(())
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::SeqCst)
}

/// Names the child that shares our terminal, for as long as it has not been reaped.
pub(super) fn attach(child: Option<Pid>) {
    *ATTACHED.lock().unwrap() = child;
}

/// A child's process group, which ends on an interrupt or when this is dropped.
///
/// Drop it before the child is reaped: after that, the id may be another process's.
pub(super) struct Group(Pid);

impl Group {
    pub fn of(leader: Pid) -> Self {
        GROUPS.lock().unwrap().push(leader);
        if requested() {
            kill(leader);
        }
        Self(leader)
    }

    /// For a child that is still running.
    pub fn end(&self) {
        kill_with_descendants(self.0);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        GROUPS.lock().unwrap().retain(|&group| group != self.0);
        kill(self.0);
    }
}

/// An emulator that is out of memory can survive gentler signals. The only error is that the group has gone.
fn kill(group: Pid) {
    let _ = kill_process_group(group, Signal::KILL);
}

pub fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())).into_iter().flatten().flatten();
    let mut children = Vec::new();
    for ids in threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))) {
        children.extend(ids.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)));
    }
    children
}

/// Programs such as `timeout` and `setsid` take their children out of the group.
fn kill_with_descendants(leader: Pid) {
    let mut family = vec![leader];
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        // Stopped, it can neither start another child nor reap one whose id we hold.
        let _ = kill_process(parent, Signal::STOP);
        family.extend(children_of(parent));
        next += 1;
    }

    for &process in family.iter().rev() {
        let _ = kill_process(process, Signal::KILL);
    }
    kill(leader);
}
