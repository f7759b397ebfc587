//! The layouts of ROCm 5, which 6.0 changed under the same function names.
//!
//! ```no_run
//! // This function came with the new layouts.
//! let old_layouts = !rocm_smi_sys::load()?.has("rsmi_dev_activity_metric_get");
//! println!("ROCm 5 layouts: {old_layouts}");
//! # Ok::<(), rocm_smi_sys::LoadError>(())
//! ```

#![allow(non_camel_case_types)]

use std::mem::offset_of;

use static_assertions::const_assert_eq;

/// The levels of a clock.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct rsmi_frequencies_t {
    /// How many levels there are.
    pub num_supported: u32,
    /// The index of the level in use.
    pub current: u32,
    /// Each level, in hertz.
    pub frequency: [u64; 32],
}

/// The levels of a PCIe link.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct rsmi_pcie_bandwidth_t {
    /// Each level's rate, in transfers a second.
    pub transfer_rate: rsmi_frequencies_t,
    /// Each level's number of lanes.
    pub lanes: [u32; 32],
}

rocm_loader::function_table! {
    /// The functions that 6.0 renamed.
    pub struct Functions(rocm_loader::Library::RocmSmi);

    /// Became `rsmi_dev_memory_partition_get`.
    pub fn rsmi_dev_nps_mode_get(dv_ind: u32, nps_mode: *mut std::ffi::c_char, len: u32) -> crate::rsmi_status_t;
}

const_assert_eq!(size_of::<rsmi_frequencies_t>(), 264);
const_assert_eq!(offset_of!(rsmi_frequencies_t, frequency), 8);
const_assert_eq!(size_of::<rsmi_pcie_bandwidth_t>(), 392);
const_assert_eq!(offset_of!(rsmi_pcie_bandwidth_t, lanes), 264);
