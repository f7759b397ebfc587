//! HIP's statuses, as our errors.

use std::ffi::CString;
use std::ptr;

use hip_sys::{Hip, hipError_t};
use rocm_loader::MissingSymbol;

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::runtime::Client;
use crate::runtime::call::Callable;
use crate::runtime::startup;
use crate::types::text;
use crate::{Error, Result};

impl Callable for Hip {
    type Status = hipError_t;
    type Outcome = Result<()>;

    #[inline(always)]
    fn client(&self) -> Client {
        Client::Hip
    }

    #[inline(always)]
    fn judge(&self, function: &'static str, returned: Returned) -> Result<()> {
        match returned {
            Ok(hipError_t::hipSuccess) => Ok(()),
            Ok(code) => Err(failure(self, function, code)),
            Err(symbol) => Err(startup::missing(symbol)),
        }
    }
}

type Returned = std::result::Result<hipError_t, MissingSymbol>;

/// For `hipStreamQuery` and `hipEventQuery`: turns `hipErrorNotReady` into `Ok(false)`.
pub(in crate::hip) fn is_ready(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if has_code(&error, hipError_t::hipErrorNotReady) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Whether HIP answered `code`.
pub(in crate::hip) fn has_code(error: &Error, code: hipError_t) -> bool {
    error.status().is_some_and(|status| status.code() == code.0)
}

/// `Workaround::StickyLastError`: clears HIP's last error if our call set it, so that other code on
/// this thread does not see it.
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

/// Turns `error` into `NotSupported` if its HIP status is `code`.
pub(in crate::hip) fn unsupported_if(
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

/// Turns `error` into `InvalidState` if its HIP status is `code`.
pub(in crate::hip) fn invalid_state_if(error: Error, code: hipError_t, message: &str) -> Error {
    match error.status() {
        Some(status) if status.code() == code.0 => {
            Error::InvalidState(Detail::new(message).with_status(status))
        }
        _ => error,
    }
}

/// Converts `text` to a C string. If it holds a NUL, the error calls it `what`.
pub(in crate::hip) fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| {
        let at = error.nul_position();
        Error::invalid_argument(format!("{what} has a NUL at byte {at}"))
    })
}
