//! Waiting for HIP's queued work, and for the records that come after it.

use std::time::Duration;

use crate::hip::{self, Device};
use crate::{Error, Result};

/// Once the GPU is idle, a record counts as lost after this long in which no other arrives.
pub(super) const RECORD_TIMEOUT: Duration = Duration::from_secs(3);

/// Starts HIP and returns its GPUs. There are none if only HSA is installed, or a mask hides all.
pub(super) fn hip_devices() -> Result<Vec<Device>> {
    match hip::devices() {
        Err(Error::LibraryNotFound(_) | Error::NoGpu(_)) => Ok(Vec::new()),
        devices => devices,
    }
}

/// Synchronizes every GPU, and fails only if this thread may not wait now. A GPU that has failed is
/// no error here: its missing records show in the trace as dropped.
pub(super) fn synchronize_for_trace() -> Result<()> {
    for device in hip_devices()? {
        if let Err(refusal @ Error::InvalidState(_)) = device.synchronize() {
            return Err(refusal);
        }
    }
    Ok(())
}
