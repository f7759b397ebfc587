//! Starts the runtime, and turns its calling conventions into values.

use std::ffi::c_void;
use std::ops::Deref;
use std::sync::OnceLock;

use bytemuck::Pod;
use hsa_sys::{Hsa, MissingSymbol, hsa_status_t};

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::runtime::call::{Callable, call};
use crate::runtime::startup;
use crate::runtime::{Client, Lock, Permit, Rank};
use crate::{Error, Result};

/// The running runtime, for this thread to call.
pub(super) struct Started {
    hsa: &'static Hsa,
    _permit: Permit,
}

impl Deref for Started {
    type Target = Hsa;

    fn deref(&self) -> &Hsa {
        self.hsa
    }
}

/// We take one reference on the runtime for the whole process, and never give it back.
#[inline]
pub(super) fn start() -> Result<Started> {
    let _permit = Permit::new(Client::Hsa)?;
    let hsa = RUNNING.get().copied().map_or_else(start_first, Ok)?;
    Ok(Started { hsa, _permit })
}

static RUNNING: OnceLock<&'static Hsa> = OnceLock::new();

#[cold]
fn start_first() -> Result<&'static Hsa> {
    static STARTING: Lock<()> = Lock::new(Rank::Start, ());
    let _starting = STARTING.lock();
    if let Some(&hsa) = RUNNING.get() {
        return Ok(hsa);
    }
    let hsa = hsa_sys::load().map_err(startup::load_error)?;
    // SAFETY: the call has no precondition.
    unsafe { call!(hsa.hsa_init()) }
        .map_err(|error| error.status().map_or(error, startup::diagnose))?;
    crate::runtime::mark_started();
    super::sync::fault::watch(hsa);
    Ok(RUNNING.get_or_init(|| hsa))
}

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

pub(super) fn describe(hsa: &Hsa, code: hsa_status_t) -> String {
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

/// A runtime answers "invalid argument" for an attribute that is newer than itself.
pub(super) fn unknown_attribute(error: Error, what: &str) -> Error {
    match error.status() {
        Some(status) if status.code() == hsa_status_t::HSA_STATUS_ERROR_INVALID_ARGUMENT.0 => {
            let why = "the installed HSA runtime does not report it";
            let absent = NotSupported::new(what, Reason::LibraryVersion, why);
            Error::NotSupported(absent.with_status(status))
        }
        _ => error,
    }
}

/// The room that [`query`] gives a call, in bytes: far more than any attribute has.
pub(super) const ROOM: usize = 512;

/// Runs a `*_get_info` call on zeroed, aligned room, and reads a `T` from its start. As the calls
/// take no length, a release that widens an attribute must not overrun us.
pub(super) fn query<T: Pod>(call: impl FnOnce(*mut c_void) -> Result<()>) -> Result<T> {
    const { assert!(size_of::<T>() <= ROOM) };
    let mut room = [0_u64; ROOM / 8];
    call(room.as_mut_ptr().cast())?;
    let bytes = &bytemuck::bytes_of(&room)[..size_of::<T>()];
    Ok(bytemuck::pod_read_unaligned(bytes))
}

type Callback<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// Runs a `*_iterate_*` call, which must pass the data to the callback, and gathers its handles.
pub(super) fn collect<T>(
    call: impl FnOnce(Callback<T>, *mut c_void) -> Result<()>,
) -> Result<Vec<T>> {
    unsafe extern "C" fn push<T>(handle: T, data: *mut c_void) -> hsa_status_t {
        // SAFETY: the data is the vector below, which nothing else touches during the call.
        unsafe { &mut *data.cast::<Vec<T>>() }.push(handle);
        hsa_status_t::HSA_STATUS_SUCCESS
    }
    let mut handles = Vec::new();
    call(Some(push::<T>), (&raw mut handles).cast())?;
    Ok(handles)
}

/// The text of a fixed field, without the spaces that pad a CPU's name.
pub(super) fn text(field: &[u8]) -> String {
    crate::types::text::from_field(bytemuck::cast_slice(field))
        .trim()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn a_full_name_needs_no_nul() {
        assert_eq!(text(&[b'x'; 64]), "x".repeat(64));
        assert_eq!(text(b"gfx90a\0junk"), "gfx90a");
        assert_eq!(text(b"EPYC \xff  \0"), "EPYC \u{fffd}");
    }
}
