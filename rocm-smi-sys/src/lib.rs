//! Raw bindings to rocm_smi, AMD's library for GPU telemetry and control.
//!
//! ```no_run
//! use rocm_smi_sys::rsmi_status_t;
//!
//! let smi = rocm_smi_sys::load()?;
//! let mut devices = 0;
//! // SAFETY: the library is started first, and the pointer is valid for the call.
//! unsafe {
//!     assert_eq!(smi.rsmi_init(0)?, rsmi_status_t::RSMI_STATUS_SUCCESS);
//!     smi.rsmi_num_monitor_devices(&mut devices)?;
//! }
//! println!("{devices} GPUs");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of ROCm 7.2. Where an older release has another layout, the function
//! says so. Neither the soname nor `rsmi_version_get` tells the layout; see [`v5`].

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;
pub mod v5;

use std::mem::offset_of;

pub use functions::RocmSmi;
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::const_assert_eq;
pub use types::*;

/// Opens rocm_smi and resolves its functions, once for the process.
///
/// # Errors
/// The library is absent or does not load, or amd-smi is loaded. A later call tries again.
#[inline]
pub fn load() -> Result<&'static RocmSmi, LoadError> {
    RocmSmi::load()
}

const_assert_eq!(size_of::<rsmi_frequencies_t>(), 280);
const_assert_eq!(offset_of!(rsmi_frequencies_t, frequency), 16);
const_assert_eq!(size_of::<rsmi_pcie_bandwidth_t>(), 416);
const_assert_eq!(offset_of!(rsmi_pcie_bandwidth_t, lanes), 280);
const_assert_eq!(size_of::<rsmi_counter_value_t>(), 24);
const_assert_eq!(size_of::<rsmi_error_count_t>(), 16);
const_assert_eq!(size_of::<rsmi_power_profile_status_t>(), 24);
const_assert_eq!(size_of::<rsmi_process_info_t>(), 32);
const_assert_eq!(size_of::<rsmi_retired_page_record_t>(), 24);
const_assert_eq!(size_of::<rsmi_version_t>(), 24);
// Every release has the first 96 bytes, and every release from 6.0 the first 424.
const_assert_eq!(offset_of!(rsmi_gpu_metrics_t, energy_accumulator), 24);
const_assert_eq!(offset_of!(rsmi_gpu_metrics_t, temperature_hbm), 88);
const_assert_eq!(offset_of!(rsmi_gpu_metrics_t, firmware_timestamp), 96);
const_assert_eq!(offset_of!(rsmi_gpu_metrics_t, current_socket_power), 120);
const_assert_eq!(offset_of!(rsmi_gpu_metrics_t, jpeg_activity), 352);
