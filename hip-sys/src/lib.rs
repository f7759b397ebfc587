//! Raw bindings to AMD's HIP runtime and to hiprtc, its run-time compiler.
//!
//! ```no_run
//! use hip_sys::hipError_t;
//!
//! let hip = hip_sys::load()?;
//! let mut version = 0;
//! // SAFETY: the pointer is valid for the call.
//! let status = unsafe { hip.hipRuntimeGetVersion(&mut version) }?;
//! assert_eq!(status, hipError_t::hipSuccess);
//! println!("HIP {}", version / 10_000_000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of HIP 7.2. Where an older release has another layout, the function
//! says so. Methods have the names of the exported symbols, not those that C macros give them:
//! [`Hip::hipGetDeviceProperties`] fills the old struct, and [`Hip::hipGetDevicePropertiesR0600`]
//! the new one.

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr::without_provenance_mut;

pub use functions::{Hip, Hiprtc};
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::const_assert_eq;
pub use types::*;

/// Opens HIP and resolves its functions, once for the process.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub fn load() -> Result<&'static Hip, LoadError> {
    Hip::load()
}

/// Opens hiprtc and resolves its functions, once for the process.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub fn load_hiprtc() -> Result<&'static Hiprtc, LoadError> {
    Hiprtc::load()
}

// Macros with casts, which bindgen leaves out.

/// In a launch's `extra` list: the next entry points to the argument buffer.
pub const HIP_LAUNCH_PARAM_BUFFER_POINTER: *mut c_void = without_provenance_mut(1);
/// In a launch's `extra` list: the next entry points to the buffer's size, a `usize`.
pub const HIP_LAUNCH_PARAM_BUFFER_SIZE: *mut c_void = without_provenance_mut(2);
/// Ends a launch's `extra` list.
pub const HIP_LAUNCH_PARAM_END: *mut c_void = without_provenance_mut(3);
/// The default stream that waits for all blocking streams. HIP 5.7 does not know it.
#[allow(non_upper_case_globals)]
pub const hipStreamLegacy: hipStream_t = without_provenance_mut(1);
/// The calling thread's own default stream.
#[allow(non_upper_case_globals)]
pub const hipStreamPerThread: hipStream_t = without_provenance_mut(2);
/// Stands for the host where a device number is expected.
#[allow(non_upper_case_globals)]
pub const hipCpuDeviceId: c_int = -1;
/// Stands for no device.
#[allow(non_upper_case_globals)]
pub const hipInvalidDeviceId: c_int = -2;

const_assert_eq!(size_of::<hipDeviceProp_tR0000>(), 792);
const_assert_eq!(offset_of!(hipDeviceProp_tR0000, gcnArchName), 396);
const_assert_eq!(size_of::<hipDeviceProp_tR0600>(), 1472);
const_assert_eq!(offset_of!(hipDeviceProp_tR0600, gcnArchName), 1160);
const_assert_eq!(size_of::<hipError_t>(), 4);
const_assert_eq!(size_of::<hipUUID>(), 16);
const_assert_eq!(size_of::<dim3>(), 12);
