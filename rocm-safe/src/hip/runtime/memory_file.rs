//! Files that exist only in memory.

use std::ffi::{CStr, c_uint};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

/// `memfd_create`, with `MFD_CLOEXEC` added to `flags`.
pub(in crate::hip) fn create(name: &CStr, flags: c_uint) -> io::Result<File> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | flags) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}
