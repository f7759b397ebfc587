//! Starts the runtime, and turns its calling conventions into values.

use std::ffi::c_void;
use std::sync::{Mutex, OnceLock, PoisonError};

use bytemuck::Pod;
use hsa_sys::{Hsa, MissingSymbol, hsa_status_t};

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::{Error, Result, startup};

static RUNNING: OnceLock<&'static Hsa> = OnceLock::new();

/// The running runtime. We take one reference on it for the whole process and never give it back.
pub(crate) fn start() -> Result<&'static Hsa> {
    static STARTING: Mutex<()> = Mutex::new(());
    startup::check_not_forked()?;
    if let Some(hsa) = RUNNING.get() {
        return Ok(hsa);
    }
    let _starting = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(hsa) = RUNNING.get() {
        return Ok(hsa);
    }
    let hsa = hsa_sys::load().map_err(startup::load_error)?;
    // SAFETY: the call has no precondition.
    let code = unsafe { hsa.hsa_init() }.map_err(startup::missing)?;
    if code != hsa_status_t::HSA_STATUS_SUCCESS {
        let status = Status::new(Library::Hsa, "hsa_init", code.0);
        return Err(startup::diagnose(status));
    }
    startup::mark_started();
    Ok(RUNNING.get_or_init(|| hsa))
}

type Outcome = Result<hsa_status_t, MissingSymbol>;

pub(super) fn check(function: &'static str, outcome: Outcome) -> Result<()> {
    match outcome.map_err(startup::missing)? {
        hsa_status_t::HSA_STATUS_SUCCESS => Ok(()),
        code => {
            let status = Status::new(Library::Hsa, function, code.0);
            Err(Error::Call(Detail::new(describe(code)).with_status(status)))
        }
    }
}

fn describe(code: hsa_status_t) -> String {
    let mut text = std::ptr::null();
    if let Some(hsa) = RUNNING.get() {
        // SAFETY: the pointer is valid for the call. On failure it stays null.
        let _ = unsafe { hsa.hsa_status_string(code, &mut text) };
    }
    if text.is_null() {
        return "HSA failed".to_owned();
    }
    // SAFETY: the runtime's messages are static C strings.
    unsafe { crate::text::from_pointer(text) }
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
pub(super) fn query<T: Pod>(
    function: &'static str,
    call: impl FnOnce(*mut c_void) -> Outcome,
) -> Result<T> {
    const { assert!(size_of::<T>() <= ROOM) };
    let mut room = [0_u64; ROOM / 8];
    check(function, call(room.as_mut_ptr().cast()))?;
    let bytes = &bytemuck::bytes_of(&room)[..size_of::<T>()];
    Ok(bytemuck::pod_read_unaligned(bytes))
}

type Callback<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// Runs a `*_iterate_*` call, which must pass the data to the callback, and gathers its handles.
pub(super) fn collect<T>(
    function: &'static str,
    call: impl FnOnce(Callback<T>, *mut c_void) -> Outcome,
) -> Result<Vec<T>> {
    unsafe extern "C" fn push<T>(handle: T, data: *mut c_void) -> hsa_status_t {
        // SAFETY: the data is the vector below, which nothing else touches during the call.
        unsafe { &mut *data.cast::<Vec<T>>() }.push(handle);
        hsa_status_t::HSA_STATUS_SUCCESS
    }
    let mut handles = Vec::new();
    check(function, call(Some(push::<T>), (&raw mut handles).cast()))?;
    Ok(handles)
}

/// The text of a fixed field, without the spaces that pad a CPU's name.
pub(super) fn text(field: &[u8]) -> String {
    crate::text::from_field(bytemuck::cast_slice(field))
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
