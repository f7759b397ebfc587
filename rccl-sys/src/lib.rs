//! Raw bindings to RCCL, AMD's library for communication between GPUs.
//!
//! ```no_run
//! use rccl_sys::ncclResult_t;
//!
//! let rccl = rccl_sys::load()?;
//! let mut version = 0;
//! // SAFETY: the pointer is valid for the call.
//! let status = unsafe { rccl.ncclGetVersion(&mut version) }?;
//! assert_eq!(status, ncclResult_t::ncclSuccess);
//! assert!(version >= 21_300);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of RCCL 2.27, in ROCm 7.2, and hold from RCCL 2.13, which lacks the
//! 8-bit floating-point types and `ncclInProgress`.

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;

pub use functions::Rccl;
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::const_assert_eq;
pub use types::*;

/// Opens HIP and RCCL and resolves RCCL's functions, once for the process.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub fn load() -> Result<&'static Rccl, LoadError> {
    Rccl::load()
}

// Macros that bindgen leaves out.

/// An integer of a configuration that RCCL is to choose.
pub const NCCL_CONFIG_UNDEF_INT: std::ffi::c_int = std::ffi::c_int::MIN;

/// A configuration that leaves every choice to RCCL.
pub const NCCL_CONFIG_INITIALIZER: ncclConfig_t = ncclConfig_t {
    size: size_of::<ncclConfig_t>(),
    magic: 0xcafe_beef,
    version: NCCL_VERSION_CODE,
    blocking: NCCL_CONFIG_UNDEF_INT,
    cgaClusterSize: NCCL_CONFIG_UNDEF_INT,
    minCTAs: NCCL_CONFIG_UNDEF_INT,
    maxCTAs: NCCL_CONFIG_UNDEF_INT,
    netName: std::ptr::null(),
    splitShare: NCCL_CONFIG_UNDEF_INT,
    trafficClass: NCCL_CONFIG_UNDEF_INT,
    commName: std::ptr::null(),
    collnetEnable: NCCL_CONFIG_UNDEF_INT,
    CTAPolicy: NCCL_CONFIG_UNDEF_INT,
    shrinkShare: NCCL_CONFIG_UNDEF_INT,
    nvlsCTAs: NCCL_CONFIG_UNDEF_INT,
};

const_assert_eq!(size_of::<ncclUniqueId>(), 128);
const_assert_eq!(size_of::<ncclConfig_t>(), 72);
const_assert_eq!(std::mem::offset_of!(ncclConfig_t, blocking), 16);
