//! HIP's statuses, as our errors.

use std::ptr;

use hip_sys::{Hip, hipError_t};
use rocm_loader::MissingSymbol;

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::{Error, Result, startup, text};

/// Calls a HIP function and checks its status. Needs an `unsafe` block, as the call does.
macro_rules! call {
    ($hip:ident . $function:ident ( $($argument:expr),* $(,)? )) => {
        $crate::hip::status::check(&$hip, stringify!($function), $hip.$function($($argument),*))
    };
}

type Returned = std::result::Result<hipError_t, MissingSymbol>;

#[inline]
pub(super) fn check(hip: &Hip, function: &'static str, returned: Returned) -> Result<()> {
    match returned {
        Ok(hipError_t::hipSuccess) => Ok(()),
        Ok(code) => Err(failure(hip, function, code)),
        Err(symbol) => Err(startup::missing(symbol)),
    }
}

/// For the queries that answer "not yet" with a status.
pub(super) fn is_ready(hip: &Hip, function: &'static str, returned: Returned) -> Result<bool> {
    if let Ok(code @ hipError_t::hipErrorNotReady) = returned {
        clear_last_error(hip, code);
        return Ok(false);
    }
    check(hip, function, returned).map(|()| true)
}

/// Whether HIP answered `code`.
pub(super) fn has_code(error: &Error, code: hipError_t) -> bool {
    error.status().is_some_and(|status| status.code() == code.0)
}

/// HIP 7 keeps a failure until it is read, and other code would take ours for its own.
fn clear_last_error(hip: &Hip, ours: hipError_t) {
    // SAFETY: these only read and reset a value of this thread.
    unsafe {
        if hip.hipPeekAtLastError().is_ok_and(|last| last == ours) {
            let _ = hip.hipGetLastError();
        }
    }
}

#[cold]
fn failure(hip: &Hip, function: &'static str, code: hipError_t) -> Error {
    clear_last_error(hip, code);
    let status = Status::new(Library::Hip, function, code.0);
    // SAFETY: HIP returns a static string for any code.
    let text = unsafe { text::from_pointer(hip.hipGetErrorString(code).unwrap_or(ptr::null())) };
    let variant = match code {
        hipError_t::hipErrorNotSupported | hipError_t::hipErrorUnsupportedLimit => {
            let error = NotSupported::new(function, Reason::LibraryVersion, text);
            return Error::NotSupported(error.with_status(status));
        }
        hipError_t::hipErrorOutOfMemory => Error::OutOfMemory,
        hipError_t::hipErrorInvalidValue | hipError_t::hipErrorInvalidConfiguration => {
            Error::InvalidArgument
        }
        hipError_t::hipErrorInvalidImage
        | hipError_t::hipErrorNoBinaryForGpu
        | hipError_t::hipErrorInvalidKernelFile
        | hipError_t::hipErrorSharedObjectInitFailed => Error::InvalidImage,
        _ => Error::Call,
    };
    variant(Detail::new(text).with_status(status))
}

/// Rewords HIP's refusal with `code` as `NotSupported`.
pub(super) fn unsupported_if(
    error: Error,
    code: hipError_t,
    what: impl Into<String>,
    reason: Reason,
    why: impl Into<String>,
) -> Error {
    match error.status() {
        Some(status) if status.code() == code.0 => {
            Error::NotSupported(NotSupported::new(what, reason, why).with_status(status))
        }
        _ => error,
    }
}
