//! Opens comgr, AMD's compiler library, from the ROCm installation under test.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStringExt;

use crate::fatal;

/// The address of one of comgr's functions.
pub fn function(name: &CStr) -> *mut c_void {
    let path =
        std::env::var_os("ROCM_SIM_COMGR").and_then(|path| CString::new(path.into_vec()).ok());
    let path = path.unwrap_or_else(|| fatal("running a kernel needs ROCM_SIM_COMGR"));
    // SAFETY: the names are C strings, and so is the message after a failure.
    unsafe {
        let check = |address: *mut c_void| match address.is_null() {
            true => fatal(CStr::from_ptr(libc::dlerror()).to_string_lossy()),
            false => address,
        };
        let library = check(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY));
        check(libc::dlsym(library, name.as_ptr()))
    }
}
