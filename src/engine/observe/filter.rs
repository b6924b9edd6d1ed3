//! The system calls that name a path, and the seccomp filter that makes each wait for a listener.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{c_long, sock_filter};

/// The kernel's number for this machine's kind of system call. Those of any other kind go unseen.
const OWN_ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};
/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// What a call does with a path. A number is the index of an argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Open {
        flags: usize,
    },
    /// The flags lie where the argument points.
    OpenHow {
        how: usize,
    },
    /// With `AT_EMPTY_PATH` it is about a file that is open already.
    Stat {
        flags: usize,
    },
    Read,
    ReadWithoutFollowing,
    ReadLink,
    Execute,
    Enter,
    List,
    /// It makes something where there is nothing yet.
    Create,
    CreateLink,
    /// It puts something there, whatever was there before.
    Replace,
    /// It takes away a name or contents.
    Remove,
    /// It changes a file's times, mode or number of names.
    Touch,
    /// It names no path, but may give room on a disk back.
    Release,
}

/// The indices of the arguments that name something: a folder's or file's descriptor, and a path.
#[derive(Clone, Copy)]
pub struct Operand {
    pub descriptor: Option<usize>,
    pub path: Option<usize>,
    pub intent: Intent,
}

const fn path(index: usize, intent: Intent) -> Operand {
    Operand { descriptor: None, path: Some(index), intent }
}

/// A descriptor, and a path from it in the next argument.
const fn path_at(index: usize, intent: Intent) -> Operand {
    Operand { descriptor: Some(index), path: Some(index + 1), intent }
}

const fn descriptor(intent: Intent) -> Operand {
    Operand { descriptor: Some(0), path: None, intent }
}

const RELEASE: Operand = Operand { descriptor: None, path: None, intent: Intent::Release };

type Call = (c_long, &'static [Operand]);

const CALLS: &[Call] = &[
    (libc::SYS_openat, &[path_at(0, Intent::Open { flags: 2 })]),
    (libc::SYS_newfstatat, &[path_at(0, Intent::Stat { flags: 3 })]),
    (libc::SYS_statx, &[path_at(0, Intent::Stat { flags: 2 })]),
    (libc::SYS_openat2, &[path_at(0, Intent::OpenHow { how: 2 })]),
    (libc::SYS_faccessat, &[path_at(0, Intent::Read)]),
    (libc::SYS_faccessat2, &[path_at(0, Intent::Read)]),
    (libc::SYS_readlinkat, &[path_at(0, Intent::ReadLink)]),
    (libc::SYS_execve, &[path(0, Intent::Execute)]),
    (libc::SYS_execveat, &[path_at(0, Intent::Execute)]),
    (libc::SYS_chdir, &[path(0, Intent::Enter)]),
    (libc::SYS_fchdir, &[descriptor(Intent::Enter)]),
    (libc::SYS_getdents64, &[descriptor(Intent::List)]),
    (libc::SYS_mkdirat, &[path_at(0, Intent::Create)]),
    (libc::SYS_mknodat, &[path_at(0, Intent::Create)]),
    (libc::SYS_symlinkat, &[path_at(1, Intent::CreateLink)]),
    (libc::SYS_linkat, &[path_at(0, Intent::Touch), path_at(2, Intent::Create)]),
    (libc::SYS_renameat, &[path_at(0, Intent::Remove), path_at(2, Intent::Replace)]),
    (libc::SYS_renameat2, &[path_at(0, Intent::Remove), path_at(2, Intent::Replace)]),
    (libc::SYS_unlinkat, &[path_at(0, Intent::Remove)]),
    (libc::SYS_truncate, &[path(0, Intent::Remove)]),
    (libc::SYS_fchmodat, &[path_at(0, Intent::Touch)]),
    (libc::SYS_utimensat, &[path_at(0, Intent::Touch)]),
    (libc::SYS_ftruncate, &[RELEASE]),
    (libc::SYS_exit_group, &[RELEASE]),
];

/// Later architectures have only the forms that take a descriptor.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[Call] = &[
    (libc::SYS_open, &[path(0, Intent::Open { flags: 1 })]),
    (libc::SYS_creat, &[path(0, Intent::Replace)]),
    (libc::SYS_stat, &[path(0, Intent::Read)]),
    (libc::SYS_lstat, &[path(0, Intent::ReadWithoutFollowing)]),
    (libc::SYS_access, &[path(0, Intent::Read)]),
    (libc::SYS_readlink, &[path(0, Intent::ReadLink)]),
    (libc::SYS_getdents, &[descriptor(Intent::List)]),
    (libc::SYS_mkdir, &[path(0, Intent::Create)]),
    (libc::SYS_mknod, &[path(0, Intent::Create)]),
    (libc::SYS_symlink, &[path(1, Intent::CreateLink)]),
    (libc::SYS_link, &[path(0, Intent::Touch), path(1, Intent::Create)]),
    (libc::SYS_rename, &[path(0, Intent::Remove), path(1, Intent::Replace)]),
    (libc::SYS_unlink, &[path(0, Intent::Remove)]),
    (libc::SYS_rmdir, &[path(0, Intent::Remove)]),
    (libc::SYS_chmod, &[path(0, Intent::Touch)]),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[Call] = &[];

fn calls() -> impl Iterator<Item = &'static Call> {
    CALLS.iter().chain(OLDER_CALLS)
}

pub fn operands(number: i32) -> &'static [Operand] {
    calls().find(|(own, _)| *own == c_long::from(number)).map_or(&[], |(_, operands)| operands)
}

fn program(arch: u32) -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let give = |action| instruction(libc::BPF_RET, action, 0, 0);
    let skip_unless = |value, count| instruction(libc::BPF_JMP | libc::BPF_JEQ, value, 0, count);
    let (allow, notify) = (give(libc::SECCOMP_RET_ALLOW), give(libc::SECCOMP_RET_USER_NOTIF));

    let mut program = vec![load(ARCH), instruction(libc::BPF_JMP | libc::BPF_JEQ, arch, 1, 0), allow, load(NUMBER)];
    for &(number, operands) in calls() {
        if let Intent::Stat { flags } = operands[0].intent {
            let is_of_open_file = instruction(libc::BPF_JMP | libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1);
            program.extend([skip_unless(number as u32, 4), load(ARGUMENTS + 8 * flags as u32), is_of_open_file, allow]);
        } else {
            program.push(skip_unless(number as u32, 1));
        }
        program.push(notify);
    }
    // A ring opens files without a system call. Programs do without one where the kernel has none.
    let absent = give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    program.extend([skip_unless(libc::SYS_io_uring_setup as u32, 1), absent, allow]);
    program
}

/// Before Linux 5.8, a listener is not told when its last process has gone.
fn is_kernel_recent() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(5), Some(8))
}

/// Puts the filter on this thread and on all that it starts from now on. Returns the listener.
pub fn install() -> io::Result<OwnedFd> {
    let Some(arch) = OWN_ARCH else { return Err(io::Error::other("handheld does not know this CPU's system calls")) };
    if !is_kernel_recent() {
        return Err(io::Error::other("it takes Linux 5.8"));
    }
    rustix::thread::set_no_new_privs(true)?;

    let mut program = program(arch);
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let usual = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // With the first, which came in Linux 5.19, a signal no longer interrupts a call that is being looked at.
    for flags in [usual | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, usual] {
        // SAFETY: the kernel copies the program, which outlives the call.
        let listener = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        if listener >= 0 {
            // SAFETY: the call has just opened it for us.
            return Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) });
        }
    }
    let error = io::Error::last_os_error();
    if error.raw_os_error() == Some(libc::EBUSY) {
        return Err(io::Error::other("another program observes handheld itself"));
    }
    Err(io::Error::other(format!("the system refuses a seccomp filter: {error}")))
}
