//! Ctrl-C and its kin: stop starting work, and end every child.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

static REQUESTED: AtomicBool = AtomicBool::new(false);
static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Until this is called, the signals end the process at once, which is right while it has no children.
pub(super) fn watch() -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            REQUESTED.store(true, Ordering::SeqCst);
            GROUPS.lock().unwrap().iter().copied().for_each(kill);
        }
    });
    Ok(())
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::SeqCst)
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
