//! Raw bindings to rocBLAS, AMD's library for linear algebra.
//!
//! ```no_run
//! use rocblas_sys::rocblas_status;
//!
//! let blas = rocblas_sys::load()?;
//! let mut length = 0;
//! // SAFETY: the pointer is valid for the call.
//! let status = unsafe { blas.rocblas_get_version_string_size(&mut length) }?;
//! assert_eq!(status, rocblas_status::rocblas_status_success);
//! assert!(length > 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of ROCm 7.2, and hold from ROCm 5.5 unless the function says
//! otherwise. `rocblas_abort` and the two variadic functions of the workspace are left out.

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;

pub use functions::Rocblas;
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::const_assert_eq;
pub use types::*;

/// Opens HIP and rocBLAS and resolves rocBLAS's functions, once for the process.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub fn load() -> Result<&'static Rocblas, LoadError> {
    Rocblas::load()
}

/// The 8-bit integers of a product are packed in fours along `k`. Gone from ROCm 6.0.
#[allow(non_upper_case_globals)]
pub const rocblas_gemm_flags_pack_int8x4: rocblas_gemm_flags = rocblas_gemm_flags_(1);

const_assert_eq!(size_of::<rocblas_int>(), 4);
const_assert_eq!(size_of::<rocblas_half>(), 2);
const_assert_eq!(size_of::<rocblas_bfloat16>(), 2);
const_assert_eq!(size_of::<rocblas_float_complex>(), 8);
const_assert_eq!(size_of::<rocblas_double_complex>(), 16);
