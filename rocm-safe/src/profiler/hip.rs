//! The little of HIP that profiling needs: to start it, and to wait for its work.

use std::ffi::{CStr, c_int};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use hip_sys::{Hip, MissingSymbol, hipError_t};

use crate::error::{Detail, Library, Status};
use crate::{Error, PciAddress, Result, startup};

static EXITING: AtomicBool = AtomicBool::new(false);

fn check(function: &'static str, outcome: Result<hipError_t, MissingSymbol>) -> Result<()> {
    match outcome.map_err(startup::missing)? {
        hipError_t::hipSuccess => Ok(()),
        code => {
            let detail = Detail::new("HIP failed while profiling waited for the GPU");
            let status = Status::new(Library::Hip, function, code.0);
            Err(Error::Call(detail.with_status(status)))
        }
    }
}

/// Starts HIP, and gives it with its major and minor version.
pub(crate) fn start() -> Result<(&'static Hip, (i32, i32))> {
    static WATCH_EXIT: Once = Once::new();
    extern "C" fn exiting() {
        EXITING.store(true, Ordering::Release);
    }
    startup::check_not_forked()?;
    if EXITING.load(Ordering::Acquire) {
        let message = "the process is exiting, and HIP may be gone. Stop before `main` returns";
        return Err(Error::invalid_state(message));
    }
    let hip = hip_sys::load().map_err(startup::load_error)?;
    startup::mark_started();
    let mut version = 0;
    // SAFETY: the pointer is valid.
    check("hipRuntimeGetVersion", unsafe {
        hip.hipRuntimeGetVersion(&mut version)
    })?;
    // Exit handlers run newest first, so this one runs before HIP's clean-up.
    // SAFETY: the handler only stores to an atomic.
    WATCH_EXIT.call_once(|| _ = unsafe { libc::atexit(exiting) });
    Ok((hip, (version / 10_000_000, version / 100_000 % 100)))
}

/// As [`start`], but a machine with only HSA gives `None`.
pub(crate) fn start_if_installed() -> Result<Option<&'static Hip>> {
    match start() {
        Err(Error::LibraryNotFound(_)) => Ok(None),
        started => started.map(|(hip, _)| Some(hip)),
    }
}

/// How many GPUs HIP sees, or why it sees none.
pub(crate) fn device_count(hip: &Hip) -> Result<c_int> {
    let mut count = 0;
    // SAFETY: the pointer is valid.
    let code = unsafe { hip.hipGetDeviceCount(&mut count) }.map_err(startup::missing)?;
    if code != hipError_t::hipSuccess || count <= 0 {
        let status = Status::new(Library::Hip, "hipGetDeviceCount", code.0);
        return Err(startup::diagnose(status));
    }
    Ok(count)
}

/// Waits for the work that HIP has queued on the GPUs that `wanted` picks.
pub(crate) fn synchronize(wanted: impl Fn(PciAddress) -> bool) -> Result<()> {
    let Some(hip) = start_if_installed()? else {
        return Ok(());
    };
    // With no GPU, HIP has no work.
    let Ok(count) = device_count(hip) else {
        return Ok(());
    };
    let mut before = 0;
    // SAFETY: the pointer is valid, and HIP checks each ordinal.
    unsafe {
        check("hipGetDevice", hip.hipGetDevice(&mut before))?;
        let waited = (0..count)
            .filter(|&ordinal| address(hip, ordinal).is_none_or(&wanted))
            .try_for_each(|ordinal| {
                check("hipSetDevice", hip.hipSetDevice(ordinal))?;
                check("hipDeviceSynchronize", hip.hipDeviceSynchronize())
            });
        waited.and(check("hipSetDevice", hip.hipSetDevice(before)))
    }
}

fn address(hip: &Hip, ordinal: c_int) -> Option<PciAddress> {
    let mut text = [0_u8; 64];
    // SAFETY: the buffer has the length that is passed.
    let _ = unsafe { hip.hipDeviceGetPCIBusId(text.as_mut_ptr().cast(), 64, ordinal) };
    let text = CStr::from_bytes_until_nul(&text).ok()?;
    text.to_str().ok()?.parse().ok()
}
