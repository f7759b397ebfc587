//! Raw bindings to amd-smi, the successor of rocm_smi.
//!
//! ```no_run
//! match amd_smi_sys::load() {
//!     Ok(smi) => assert!(smi.has("amdsmi_init")),
//!     Err(error) => println!("{error}"),
//! }
//! # Ok::<(), amd_smi_sys::LoadError>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of `libamd_smi.so.27`. amd-smi changes the layout of its structs
//! between major versions: ask `amdsmi_get_lib_version` before you pass one to another. In
//! `.so.26`, `amdsmi_gpu_metrics_t` has the layout of rocm_smi 7's `rsmi_gpu_metrics_t`.

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;

pub use functions::AmdSmi;
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::const_assert_eq;
pub use types::*;

/// Opens amd-smi and resolves its functions, once for the process.
///
/// # Errors
/// The library is absent or does not load, or rocm_smi is loaded. A later call tries again.
#[inline]
pub fn load() -> Result<&'static AmdSmi, LoadError> {
    AmdSmi::load()
}

const_assert_eq!(size_of::<amdsmi_status_t>(), 4);
const_assert_eq!(size_of::<amdsmi_bdf_t>(), 8);
const_assert_eq!(size_of::<amdsmi_frequencies_t>(), 280);
const_assert_eq!(size_of::<amdsmi_pcie_bandwidth_t>(), 416);
const_assert_eq!(size_of::<amdsmi_counter_value_t>(), 24);
