//! Runs the report in a child process.
//!
//! Linux counts a process that has opened `/dev/kfd` as a user of the GPUs until it exits, even if
//! it closes the file, and refuses to repartition them meanwhile. Starting HIP or HSA opens that
//! file, so the report starts them in a child that exits at once.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::catch_unwind;
use std::process::ExitStatus;
use std::time::Duration;

/// A child that writes nothing for this long has hung. One compilation takes seconds.
const PATIENCE: Duration = Duration::from_secs(120);

/// Whether this process has loaded a GPU runtime, through this crate or not. If so the report runs
/// in place: a forked child could not use the runtime, and the process uses the GPUs anyway.
pub(super) fn has_runtime() -> bool {
    let is_runtime = |maps: &str| {
        let names = ["libhsa-runtime64", "libamdhip64", "librocprofiler-sdk"];
        names.iter().any(|name| maps.contains(name))
    };
    let maps = std::fs::read("/proc/self/maps");
    maps.map_or(true, |maps| is_runtime(&String::from_utf8_lossy(&maps)))
}

/// Runs `work` in a forked child, and appends what it writes to `output`, even if it then fails.
pub(super) fn run(work: fn(&mut dyn Write), output: &mut Vec<u8>) -> io::Result<()> {
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(PATIENCE))?;
    // SAFETY: the child has its own copy of all memory and never returns from here. The C library
    // keeps its allocator and loader usable in it. Any other lock that another thread held at the
    // fork can only make it hang, and it is then killed.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            let has_panicked = catch_unwind(|| work(&mut &theirs)).is_err();
            // SAFETY: this ends only the child. The program's exit handlers are the parent's to run.
            unsafe { libc::_exit(has_panicked.into()) }
        }
        child => child,
    };
    drop(theirs);
    let has_hung = ours.read_to_end(output).is_err();
    let mut status = 0;
    // SAFETY: the process is our child and has not been reaped, and `status` is a local.
    unsafe {
        if has_hung {
            libc::kill(child, libc::SIGKILL);
        }
        while libc::waitpid(child, &mut status, 0) == -1
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
    }
    match ExitStatus::from_raw(status) {
        _ if has_hung => Err(io::Error::other("it hung, and was killed")),
        status if status.success() => Ok(()),
        status => Err(io::Error::other(format!("it ended with {status}"))),
    }
}
