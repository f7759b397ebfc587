//! Simulates the process's user id, and the XGMI counters, which only root may open.
//!
//! If the machine's directory has a file `euid`, it gives the user id, and `perf_event_open` is
//! simulated. Otherwise both come from the real kernel. This lets SMI tests run as root or as an
//! ordinary user, whoever starts them.

use std::ffi::{c_int, c_long};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{FromRawFd, IntoRawFd};

use crate::{Errno, c_result, paths};

const PERF_EVENT_IOC_ENABLE: c_long = 0x2400;
const PERF_EVENT_IOC_DISABLE: c_long = 0x2401;
/// How often a simulated counter can be read.
const READS: u64 = 4096;

pub fn user() -> Option<libc::uid_t> {
    let text = std::fs::read_to_string(paths::root()?.join("euid")).ok()?;
    text.trim().parse().ok()
}

/// Simulates a counter with a file of the records that successive reads return. Each record's count
/// is 1000 + `config` more than the last.
fn open_counter(user: libc::uid_t, config: u64) -> Result<c_int, Errno> {
    if user != 0 {
        return Err(libc::EACCES);
    }
    // SAFETY: the name is a C string, and a new descriptor is ours alone.
    let mut file = match unsafe { libc::memfd_create(c"perf_event".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(libc::EMFILE),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    // The count, the time enabled and the time running.
    let records =
        (1..=READS).flat_map(|read| [read.wrapping_mul(config.wrapping_add(1000)), read, read]);
    let bytes: Vec<u8> = records.flat_map(u64::to_ne_bytes).collect();
    file.write_all(&bytes)
        .and_then(|()| file.rewind())
        .or(Err(libc::ENOMEM))?;
    Ok(file.into_raw_fd())
}

/// Makes the system call directly. Looking up the C library's `syscall` could take a lock, and
/// locks themselves call `syscall`.
unsafe fn pass_on(number: c_long, arguments: [c_long; 6]) -> c_long {
    let result: c_long;
    // SAFETY: this is the kernel's calling convention, and the caller keeps the call's contract.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    match result {
        -4095..0 => c_result(Err(-result as Errno)).into(),
        _ => result,
    }
}

export! {
    [geteuid]() -> libc::uid_t = user().unwrap_or_else(|| pass_on(libc::SYS_geteuid, [0; 6]) as _);
    [getuid]() -> libc::uid_t = user().unwrap_or_else(|| pass_on(libc::SYS_getuid, [0; 6]) as _);

    // Our `ioctl` forwards the requests that it does not handle to this function.
    [syscall](number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long) -> c_long = {
        let is_switch = number == libc::SYS_ioctl
            && matches!(b, PERF_EVENT_IOC_ENABLE | PERF_EVENT_IOC_DISABLE);
        match (is_switch || number == libc::SYS_perf_event_open).then(user).flatten() {
            Some(_) if is_switch => 0,
            // `config` is the second 64-bit word of `perf_event_attr`.
            Some(user) => c_result(open_counter(user, *(a as *const u64).add(1))).into(),
            None => pass_on(number, [a, b, c, d, e, f]),
        }
    };
}
