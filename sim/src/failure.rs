//! Making a node's file fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The driver takes a modification time of this many seconds, plus an `errno`, as a failure.
const FAILING: u64 = 1_000_000;

/// From now on, a program that reads or writes this file through `/sys` gets `errno`, even if it
/// has the file open already. `file` is the real path, inside the node's directory.
///
/// [`mend_file`] ends it, and so does writing the file by its real path. C's `fread` and its kin
/// get `EBADF` in place of `errno`, and only from a file that they open later.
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
