//! Checks for the cases in which the SDK would abort, or would succeed and record nothing.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hsa_sys::{hsa_status_t, hsa_system_info_t};

use crate::{Error, Result};

/// The SDK aborts as it loads if it does not know the level (`Workaround::BadLogLevelAborts`).
pub(super) fn check_log_level() -> Result<()> {
    const LEVELS: [&str; 5] = ["trace", "info", "warning", "error", "fatal"];
    let level = std::env::var_os("ROCPROFILER_LOG_LEVEL").unwrap_or_default();
    let level = level.to_string_lossy();
    let is_number = level.parse::<i32>().is_ok() && !level.starts_with('+');
    if level.is_empty() || is_number || LEVELS.contains(&&*level.to_ascii_lowercase()) {
        return Ok(());
    }
    Err(Error::invalid_argument(format!(
        "rocprofiler-sdk would abort on ROCPROFILER_LOG_LEVEL={level:?}. Unset it, or use one of {}",
        LEVELS.join(", ")
    )))
}

/// Fails if HIP or HSA has started, whoever started it. HIP starts HSA.
pub(crate) fn check_early() -> Result<()> {
    let running = |hsa: &hsa_sys::Hsa| {
        let attribute = hsa_system_info_t::HSA_SYSTEM_INFO_VERSION_MAJOR;
        let mut major = 0_u16;
        // SAFETY: the attribute is a `u16`. Before `hsa_init` the call fails, and starts nothing.
        let outcome = unsafe { hsa.hsa_system_get_info(attribute, (&raw mut major).cast()) };
        outcome == Ok(hsa_status_t::HSA_STATUS_SUCCESS)
    };
    if crate::runtime::started() || hsa_sys::load().is_ok_and(running) {
        return Err(Error::invalid_state(
            "it is too late to set up profiling: HIP or HSA has already started in this process. \
             Call `ProfilerSetup::install` once, first thing in `main`",
        ));
    }
    Ok(())
}

/// Another tool that the SDK will load beside us, if there is one.
pub(crate) fn other_tool() -> Option<String> {
    let named = std::env::var_os("ROCP_TOOL_LIBRARIES").filter(|tools| !tools.is_empty());
    if let Some(tools) = named {
        return Some(format!("ROCP_TOOL_LIBRARIES={tools:?}"));
    }
    // SAFETY: the name is a C string, and the symbol is not used.
    let entry = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"rocprofiler_configure".as_ptr()) };
    (!entry.is_null()).then(|| "a loaded library that exports rocprofiler_configure".to_owned())
}

/// Says why, if RCCL is loaded and does not report to the SDK, so that its trace would be empty.
pub(crate) fn check_rccl_reports() -> Result<(), String> {
    // SAFETY: the names are C strings, nothing new is loaded, and the symbol is not used.
    let is_mute = unsafe {
        let rccl = libc::dlopen(
            c"librccl.so.1".as_ptr(),
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        !rccl.is_null() && libc::dlsym(rccl, c"rocprofiler_register_import_rccl".as_ptr()).is_null()
    };
    match is_mute {
        true => Err("the loaded RCCL was built without rocprofiler-register".to_owned()),
        false => Ok(()),
    }
}

/// Runs `risk` in a forked child, and returns false if it aborts or hangs there.
///
/// # Safety
/// `risk` takes no lock that another thread may hold, except the allocator's.
pub(crate) unsafe fn survives(risk: impl FnOnce()) -> Result<bool> {
    const TIMEOUT: Duration = Duration::from_secs(60);
    let failed = |cause: io::Error| Error::io("cannot try rocprofiler-sdk in a child", cause);
    // The result comes over a socket, not as an exit status: the program may reap children itself.
    let (mut verdict, mut report) = UnixStream::pair().map_err(failed)?;
    verdict.set_read_timeout(Some(TIMEOUT)).map_err(failed)?;
    // SAFETY: the child runs `risk`, for which the caller answers, and leaves by `_exit`. It has no
    // core dump, no message and none of the program's handlers for an abort.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(libc::SIGABRT, libc::SIG_DFL);
            libc::close(libc::STDERR_FILENO);
            risk();
            let _ = report.write_all(&[1]);
            libc::_exit(0);
        }
        child
    };
    if child < 0 {
        return Err(failed(io::Error::last_os_error()));
    }
    drop(report);
    let answer = verdict.read_exact(&mut [0]);
    // SAFETY: the process is our child. After a time-out it is still alive, so the id is still its.
    unsafe {
        if matches!(&answer, Err(cause) if cause.kind() == io::ErrorKind::WouldBlock) {
            libc::kill(child, libc::SIGKILL);
        }
        libc::waitpid(child, std::ptr::null_mut(), 0);
    }
    Ok(answer.is_ok())
}
