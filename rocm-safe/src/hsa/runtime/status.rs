//! HSA's statuses, as our errors.

use hsa_sys::{Hsa, MissingSymbol, hsa_status_t};

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::runtime::call::Callable;
use crate::runtime::{Client, startup};
use crate::{Error, Result};

impl Callable for Hsa {
    type Status = hsa_status_t;
    type Outcome = Result<()>;

    fn client(&self) -> Client {
        Client::Hsa
    }

    fn judge(
        &self,
        function: &'static str,
        returned: Result<hsa_status_t, MissingSymbol>,
    ) -> Result<()> {
        match returned.map_err(startup::missing)? {
            hsa_status_t::HSA_STATUS_SUCCESS => Ok(()),
            code => {
                let status = Status::new(Library::Hsa, function, code.0);
                let detail = Detail::new(describe(self, code));
                Err(Error::Call(detail.with_status(status)))
            }
        }
    }
}

pub(in crate::hsa) fn describe(hsa: &Hsa, code: hsa_status_t) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the pointer is valid for the call, which needs no running runtime. On failure it
    // stays null.
    let _ = unsafe { hsa.hsa_status_string(code, &mut text) };
    if text.is_null() {
        return "HSA failed".to_owned();
    }
    // SAFETY: the runtime's messages are static C strings.
    unsafe { crate::types::text::from_pointer(text) }
}

/// Turns "invalid argument" into `NotSupported`: it is a runtime's answer to an attribute that is
/// newer than the runtime.
pub(in crate::hsa) fn unknown_attribute(error: Error, what: &str) -> Error {
    match error.status() {
        Some(status) if status.code() == hsa_status_t::HSA_STATUS_ERROR_INVALID_ARGUMENT.0 => {
            let why = "the installed HSA runtime does not report it";
            let absent = NotSupported::new(what, Reason::LibraryVersion, why);
            Error::NotSupported(absent.with_status(status))
        }
        _ => error,
    }
}
