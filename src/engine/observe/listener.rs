//! The kernel's side of a filter: each call waits here until it is let through.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;
const SMALLEST_PAGE: u64 = 4096;
/// Most paths are shorter.
const PIECE: u64 = 256;

const CALL_SIZE: usize = size_of::<libc::seccomp_notif>();

/// One thread at a time may receive from it.
pub struct Listener {
    descriptor: OwnedFd,
    /// The kernel hands out each call only once. So it writes the call into memory that the keeper shares, who can then
    /// answer one that handheld has died with.
    memory: OwnedFd,
    latest: AtomicPtr<libc::seccomp_notif>,
}

/// A system call that is waiting.
pub struct Call(libc::seccomp_notif);

impl Listener {
    /// `install` puts the filter on this thread. From then on, each of its calls on files would wait for an answer.
    pub fn new(install: impl FnOnce() -> io::Result<OwnedFd>) -> io::Result<Self> {
        let memory = memfd_create("call", MemfdFlags::CLOEXEC)?;
        ftruncate(&memory, CALL_SIZE as u64)?;
        let descriptor = install()?;
        // From Linux 6.6 on, the caller and the listener then take turns on one core, which halves the cost.
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Self::from_parts([descriptor, memory])
    }

    /// What another process needs to take over.
    pub fn parts(&self) -> [BorrowedFd<'_>; 2] {
        [self.descriptor.as_fd(), self.memory.as_fd()]
    }

    pub fn from_parts([descriptor, memory]: [OwnedFd; 2]) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: it makes a new mapping, and touches no other.
        let latest = unsafe { libc::mmap(null_mut(), CALL_SIZE, access, libc::MAP_SHARED, memory.as_raw_fd(), 0) };
        if latest == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { descriptor, memory, latest: AtomicPtr::new(latest.cast()) })
    }

    /// The last call that any process has received. It may have been answered.
    pub fn latest(&self) -> Call {
        // SAFETY: the mapping lives as long as `self`, and the structure holds only numbers.
        Call(unsafe { self.latest.load(Relaxed).read_volatile() })
    }

    /// Waits for a call. It fails with `NotFound` if a signal has taken that back.
    pub fn receive(&self) -> io::Result<Call> {
        let latest = self.latest.load(Relaxed);
        // SAFETY: it is the mapping, which no other thread uses. The kernel wants it zeroed.
        unsafe { latest.write_bytes(0, 1) };
        // SAFETY: the kernel fills that very structure.
        check(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, latest) })?;
        Ok(self.latest())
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
        check(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: nothing else points into the mapping.
        unsafe { libc::munmap(self.latest.load(Relaxed).cast(), CALL_SIZE) };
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
