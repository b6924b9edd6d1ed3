//! The kernel's side of a filter: each call waits here until it is let through.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;
const SMALLEST_PAGE: u64 = 4096;
/// Most paths are shorter.
const PIECE: u64 = 256;

pub struct Listener(OwnedFd);

/// A system call that is waiting.
pub struct Call(libc::seccomp_notif);

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        // From Linux 6.6 on, the caller and the listener then take turns on one core, which halves the cost.
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// Waits for a call. It fails with `NotFound` if a signal has taken that back.
    pub fn receive(&self) -> io::Result<Call> {
        // SAFETY: the structure holds only numbers, and the kernel wants it zeroed.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the kernel fills that very structure.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) })?;
        Ok(Call(call))
    }

    /// It fails as `receive` does.
    pub fn let_through(&self, call: &Call) -> io::Result<()> {
        self.answer(call, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)
    }

    pub fn refuse(&self, call: &Call) -> io::Result<()> {
        self.answer(call, -libc::EPERM, 0)
    }

    fn answer(&self, call: &Call, error: i32, flags: u32) -> io::Result<()> {
        let answer = libc::seccomp_notif_resp { id: call.0.id, val: 0, error, flags };
        // SAFETY: the kernel only reads that structure.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn check(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Call {
    pub fn number(&self) -> i32 {
        self.0.data.nr
    }

    pub fn thread(&self) -> u32 {
        self.0.pid
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.0.data.args[index]
    }

    /// Fills `buffer` from the caller's memory.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only within `buffer`, and checks the other process's address itself.
        check(unsafe { libc::process_vm_readv(self.0.pid as i32, &ours, 1, &theirs, 1, 0) } as i32)
    }

    /// The text that an argument points to, cut where it is longer than any path.
    pub fn text(&self, index: usize) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let start = text.len();
            let address = self.argument(index).wrapping_add(start as u64);
            // The next page may not be there.
            text.resize(start + PIECE.min(SMALLEST_PAGE - address % SMALLEST_PAGE) as usize, 0);
            self.read(address, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|&byte| byte == 0) {
                text.truncate(start + end);
                break;
            }
        }
        Ok(text)
    }
}
