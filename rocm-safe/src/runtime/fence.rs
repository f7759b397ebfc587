//! A memory fence whose whole cost falls on the rare side.
//!
//! A thread that announces a call and then reads a flag needs a fence between the two. Linux can
//! run that fence on all our threads when the flag is set, so that the calls need none.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, fence};

const PRIVATE_EXPEDITED: c_int = 1 << 3;
const REGISTER_PRIVATE_EXPEDITED: c_int = 1 << 4;
const QUERY: c_int = 0;

fn membarrier(command: c_int) -> libc::c_long {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Whether [`on_all_threads`] reaches other threads. Old kernels and some sandboxes refuse, and
/// each thread must then use fences of its own.
pub(super) fn is_shared() -> bool {
    static SHARED: OnceLock<bool> = OnceLock::new();
    *SHARED.get_or_init(|| membarrier(QUERY).max(0) & libc::c_long::from(PRIVATE_EXPEDITED) != 0)
}

/// Afterwards each thread either sees what this one has written, or its own writes are seen here.
pub(super) fn on_all_threads() {
    fence(Ordering::SeqCst);
    // Registering can take milliseconds, so it waits for the first need.
    if is_shared() && membarrier(PRIVATE_EXPEDITED) != 0 {
        membarrier(REGISTER_PRIVATE_EXPEDITED);
        membarrier(PRIVATE_EXPEDITED);
    }
}
