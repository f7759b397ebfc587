//! The runtime's `*_get_info` and `*_iterate_*` calls, as functions that return values.

use std::ffi::c_void;

use bytemuck::Pod;
use hsa_sys::hsa_status_t;

use crate::Result;

/// The size of the buffer that [`query`] gives a call, in bytes: far more than any attribute has.
pub(in crate::hsa) const ROOM: usize = 512;

/// Runs a `*_get_info` call on a zeroed, aligned buffer, and reads a `T` from its start. These
/// calls take no length, so the buffer is oversized in case a later release widens an attribute.
pub(in crate::hsa) fn query<T: Pod>(call: impl FnOnce(*mut c_void) -> Result<()>) -> Result<T> {
    const { assert!(size_of::<T>() <= ROOM) };
    let mut room = [0_u64; ROOM / 8];
    call(room.as_mut_ptr().cast())?;
    let bytes = &bytemuck::bytes_of(&room)[..size_of::<T>()];
    Ok(bytemuck::pod_read_unaligned(bytes))
}

type Callback<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// Runs a `*_iterate_*` call, which must pass the data to the callback, and gathers its handles.
pub(in crate::hsa) fn collect<T>(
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
pub(in crate::hsa) fn text(field: &[u8]) -> String {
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
