//! Makes reads and writes of a simulated machine's file fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A file is marked as failing by setting its modification time to this many seconds since 1970,
/// plus the `errno`. `driver/attributes.rs` reads the mark.
const FAILING: u64 = 1_000_000;

/// From now on, a program that reads or writes this file through `/sys` gets `errno`, even if it
/// already has the file open. `file` is the real path, inside the simulated machine's directory.
///
/// The failure ends with [`mend_file`], or when the file is written through its real path. C's
/// buffered functions, such as `fread`, get `EBADF` instead, and only from a file opened
/// afterwards.
///
/// # Errors
/// There is no such file, or `errno` is not from 1 to 4095.
pub fn fail_file(file: &Path, errno: i32) -> io::Result<()> {
    if !(1..4096).contains(&errno) {
        let message = format!("{errno} is not an errno");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let mark = Duration::from_secs(FAILING + errno as u64);
    File::open(file)?.set_modified(SystemTime::UNIX_EPOCH + mark)
}

/// Undoes [`fail_file`].
///
/// # Errors
/// There is no such file.
pub fn mend_file(file: &Path) -> io::Result<()> {
    File::open(file)?.set_modified(SystemTime::now())
}
