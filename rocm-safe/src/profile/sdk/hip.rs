//! Waiting for HIP's work. It goes through `crate::hip`, which knows when HIP must not be called.

use crate::hip::{self, Device};
use crate::{Error, PciAddress, Result};

/// Starts HIP and gives its GPUs. A machine with only HSA has none, and a mask may hide them all.
pub(crate) fn devices() -> Result<Vec<Device>> {
    match hip::devices() {
        Err(Error::LibraryNotFound(_) | Error::NoGpu(_)) => Ok(Vec::new()),
        devices => devices,
    }
}

/// Waits for the work that HIP has queued on the GPUs that `wanted` picks.
pub(crate) fn synchronize(wanted: impl Fn(PciAddress) -> bool) -> Result<()> {
    let mut devices = devices()?;
    devices.retain(|device| {
        device
            .properties()
            .map_or(true, |p| wanted(p.pci_address()))
    });
    devices.into_iter().try_for_each(Device::synchronize)
}

/// Waits for every GPU. One that has failed reports nothing more, which a trace shows as dropped
/// records, so the only error is that this thread may not wait now.
pub(crate) fn synchronize_for_trace() -> Result<()> {
    for device in devices()? {
        if let Err(refusal @ Error::InvalidState(_)) = device.synchronize() {
            return Err(refusal);
        }
    }
    Ok(())
}
