//! Keeps what kernels print in order with what Rust prints.

use std::io::Write;
use std::sync::Once;
use std::{io, ptr};

unsafe extern "C" {
    /// C's `stdout`, to which HIP writes what kernels print.
    static mut stdout: *mut libc::FILE;
}

/// Completed at the first launch of a kernel that prints.
static PRINTING: Once = Once::new();

/// Called before a kernel that prints is launched.
pub(in crate::hip) fn expect() {
    // On a pipe, C flushes whole blocks, so Rust's output could land in the middle of a line.
    // SAFETY: the stream is always open, and keeps its buffer.
    PRINTING.call_once(|| unsafe {
        libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
    });
    before_kernels();
}

/// Flushes Rust's stdout, so that an unfinished line comes before what kernels print.
#[inline]
pub(in crate::hip) fn before_kernels() {
    if PRINTING.is_completed() {
        // A closed pipe is for the program's own next write to find.
        let _ = io::stdout().flush();
    }
}

/// Flushes C's stdout after a wait, in case a kernel's last line had no newline.
#[inline]
pub(in crate::hip) fn after_wait() {
    if PRINTING.is_completed() {
        // SAFETY: the stream is always open.
        unsafe { libc::fflush(stdout) };
    }
}
