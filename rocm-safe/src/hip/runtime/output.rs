//! Keeps what kernels print in order with what Rust prints.

use std::io::Write;
use std::sync::Once;
use std::{io, ptr};

unsafe extern "C" {
    /// C's stream, through which HIP prints.
    static mut stdout: *mut libc::FILE;
}

/// Done at the first launch of a kernel that prints.
static PRINTING: Once = Once::new();

/// Called before a kernel that prints is launched.
pub(in crate::hip) fn expect() {
    // On a pipe C would write in blocks, which cut lines in two for Rust's to fall between.
    // SAFETY: the stream is always open, and keeps its buffer.
    PRINTING.call_once(|| unsafe {
        libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
    });
    before_kernels();
}

/// Sends out Rust's unfinished line before kernels that may print start.
#[inline]
pub(in crate::hip) fn before_kernels() {
    if PRINTING.is_completed() {
        // A closed pipe is for the program's own next write to find.
        let _ = io::stdout().flush();
    }
}

/// Sends out the device's unfinished line.
#[inline]
pub(in crate::hip) fn after_wait() {
    if PRINTING.is_completed() {
        // SAFETY: the stream is always open.
        unsafe { libc::fflush(stdout) };
    }
}
