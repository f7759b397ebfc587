//! Raw bindings to rocRAND, AMD's library for random numbers.
//!
//! ```no_run
//! use rocrand_sys::rocrand_status;
//!
//! let rand = rocrand_sys::load()?;
//! let mut version = 0;
//! // SAFETY: the pointer is valid for the call.
//! let status = unsafe { rand.rocrand_get_version(&mut version) }?;
//! assert_eq!(status, rocrand_status::ROCRAND_STATUS_SUCCESS);
//! assert!(version >= 200_000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of ROCm 7.2, and hold from ROCm 5.7. A [`half`] is the bits of an
//! IEEE 754 binary16 number.

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;

pub use functions::Rocrand;
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::const_assert_eq;
pub use types::*;

/// Opens HIP and rocRAND and resolves rocRAND's functions, once for the process.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub fn load() -> Result<&'static Rocrand, LoadError> {
    Rocrand::load()
}

const_assert_eq!(size_of::<half>(), 2);
const_assert_eq!(size_of::<uint4>(), 16);
const_assert_eq!(size_of::<rocrand_discrete_distribution_st>(), 32);
