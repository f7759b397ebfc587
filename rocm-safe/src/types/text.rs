//! Text that C hands back.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// A fixed-size field, up to its NUL or, where it lacks one, to its end.
pub(crate) fn from_field(field: &[c_char]) -> String {
    let bytes: &[u8] = bytemuck::cast_slice(field);
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

/// A copy of a C string; empty for null.
///
/// # Safety
/// `pointer` is null or a C string.
pub(crate) unsafe fn from_pointer(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { borrow(pointer) }.into_owned()
}

/// A C string; empty for null.
///
/// # Safety
/// `pointer` is null or a C string that lasts for `'a`.
pub(crate) unsafe fn borrow<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() {
        return Cow::default();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}
