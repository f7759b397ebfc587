//! Lets the ordinary files that simulate `/sys` fail as real sysfs attributes do.
//!
//! A file whose modification time is [`FAILING`] plus an `errno` gives that error when it is read
//! or written. An open file that has since been removed or replaced gives `ENODEV`. The mark is on
//! the file itself, so it reaches descriptors that are already open, in every process, and costs a
//! read one `fstat`.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::RwLock;
use std::time::{Duration, SystemTime};

use crate::{Errno, c_result, privilege};

/// Seconds since 1970. It must equal the constant in `src/failure.rs`.
const FAILING: i64 = 1_000_000;
/// File times come from a clock that may be this far behind.
const TICK: Duration = Duration::from_millis(20);

struct Opened {
    path: CString,
    inode: u64,
    /// A file that has not changed since this time is still at its path.
    settled: Duration,
}

/// Indexed by file descriptor. The locks are only ever tried, because a signal handler may call
/// `read`.
static OPENED: [RwLock<Option<Opened>>; 4096] = [const { RwLock::new(None) }; 4096];

fn status(directory: c_int, path: &CStr) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the arguments are those of fstat and fstatat, which fill the struct on success.
    unsafe {
        let out = status.as_mut_ptr();
        let code = match path.is_empty() {
            true => libc::syscall(libc::SYS_fstat, directory, out),
            false => libc::syscall(libc::SYS_newfstatat, directory, path.as_ptr(), out, 0),
        };
        (code == 0).then(|| status.assume_init())
    }
}

fn marked(status: &libc::stat) -> Result<(), Errno> {
    match status.st_mtime - FAILING {
        errno @ 1..4096 => Err(errno as Errno),
        _ => Ok(()),
    }
}

/// Checks that the attribute at this real path may be opened for writing. A failing one may not,
/// since a write would change its modification time and so end the failure.
pub fn check_write(path: &CStr) -> Result<(), Errno> {
    let status = status(libc::AT_FDCWD, path).ok_or(libc::ENOENT)?;
    if privilege::user().is_some_and(|user| user != 0) {
        return Err(libc::EACCES);
    }
    marked(&status)
}

/// Records a new descriptor, with its real path if it is an attribute. Returns whether it is
/// failing.
pub fn opened(descriptor: c_int, path: Option<&CStr>) -> bool {
    let Some(Ok(mut slot)) = OPENED.get(descriptor as usize).map(RwLock::try_write) else {
        return false;
    };
    let found = path.and_then(|path| Some((path, status(descriptor, c"")?)));
    *slot = found.map(|(path, status)| Opened {
        path: path.to_owned(),
        inode: status.st_ino,
        settled: (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).saturating_sub(TICK),
    });
    found.is_some_and(|(_, status)| marked(&status).is_err())
}

/// Makes every read of this descriptor fail with `EBADF`. This is for C's `FILE` streams, which do
/// not go through our `read`.
pub fn spoil(descriptor: c_int, path: &CStr) {
    // SAFETY: the path is a C string, and the new descriptor is ours alone.
    unsafe {
        let flags = libc::O_PATH | libc::O_CLOEXEC;
        let handle = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) as c_int;
        libc::dup2(handle, descriptor);
        libc::close(handle);
    }
}

fn check_read(descriptor: c_int) -> Result<(), Errno> {
    let Some(Ok(slot)) = OPENED.get(descriptor as usize).map(RwLock::try_read) else {
        return Ok(());
    };
    let Some(opened) = &*slot else {
        return Ok(());
    };
    // The descriptor may have been closed and reused for a pipe or a socket.
    let Some(now) = status(descriptor, c"").filter(|now| now.st_ino == opened.inode) else {
        return Ok(());
    };
    let changed = Duration::new(now.st_ctime as u64, now.st_ctime_nsec as u32);
    let is_there = || status(libc::AT_FDCWD, &opened.path).is_some_and(|s| s.st_ino == now.st_ino);
    if changed >= opened.settled && !is_there() {
        return Err(libc::ENODEV);
    }
    marked(&now)
}

fn checked(descriptor: c_int, read: impl FnOnce() -> isize) -> isize {
    match check_read(descriptor) {
        Ok(()) => read(),
        Err(errno) => c_result(Err(errno)) as isize,
    }
}

export! {
    [read](descriptor: c_int, out: *mut c_void, size: usize) -> isize = checked(descriptor, || {
        next!(read: fn(c_int, *mut c_void, usize) -> isize)(descriptor, out, size)
    });
    [pread, pread64](descriptor: c_int, out: *mut c_void, size: usize, at: i64) -> isize =
        checked(descriptor, || {
            next!(pread64: fn(c_int, *mut c_void, usize, i64) -> isize)(descriptor, out, size, at)
        });
}
