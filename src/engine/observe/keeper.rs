//! A process that lets calls through once handheld has gone.
//!
//! A filter cannot be taken off, and with no listener each of its calls fails. That would ruin a server that a command
//! has left running, such as adb's or Gradle's, and all that runs when handheld is killed.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

use super::listener::Listener;

const LOOK_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

pub struct Keeper {
    process: Child,
    socket: UnixStream,
}

impl Keeper {
    pub fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("handheld").args(["internal", "keep"]).current_dir("/").env_clear().process_group(0);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, socket })
    }

    pub fn entrust(&self, listener: &Listener) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let (mut extra, descriptors) = (SendAncillaryBuffer::new(&mut space), listener.parts());
        extra.push(SendAncillaryMessage::ScmRights(&descriptors));
        net::sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut extra, net::SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// For when no filtered process is left. Dropping it instead sets it to work.
    pub fn dismiss(mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The keeper's own program. It takes listeners for as long as handheld is there, and then serves them while they have processes.
pub fn keep() -> io::Result<()> {
    let mut listeners = Vec::new();
    while has_message()? {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        if net::recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut extra, net::RecvFlags::empty())?.bytes == 0
        {
            break;
        }
        for message in extra.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message
                && let Ok(parts) = Vec::from_iter(descriptors).try_into()
            {
                listeners.push(Listener::from_parts(parts)?);
            }
        }
    }

    std::thread::scope(|threads| {
        for listener in &listeners {
            threads.spawn(|| serve(listener));
        }
    });
    Ok(())
}

/// False once handheld has died. Its end of the socket may outlive it, in a child that waits for us to let its `exec` through.
fn has_message() -> io::Result<bool> {
    let stdin = io::stdin();
    let handheld = net::sockopt::socket_peercred(&stdin)?.pid;
    loop {
        let is_orphan = rustix::process::getppid() != Some(handheld);
        let mut waits = [PollFd::new(&stdin, PollFlags::IN)];
        let is_ready = rustix::io::retry_on_intr(|| poll(&mut waits, Some(&LOOK_INTERVAL)))? > 0;
        if is_ready || is_orphan {
            return Ok(is_ready);
        }
    }
}

fn serve(listener: &Listener) {
    let _ = listener.let_through(&listener.latest());
    loop {
        let mut waits = [PollFd::new(listener, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut waits, None)).is_err() || waits[0].revents().contains(PollFlags::HUP)
        {
            return;
        }
        if let Ok(call) = listener.receive() {
            let _ = listener.let_through(&call);
        }
    }
}
