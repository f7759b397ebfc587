//! The processes that compute on GPUs.

use std::time::Duration;

use super::driver::{self, Integer};
use super::{Device, devices};
use crate::Result;
use crate::units::Bytes;

record! {
    /// A process that has the compute driver open.
    #[doc(alias = "rsmi_process_info_t")]
    Process {
        /// Its id on the host, which is not its id inside a container.
        pid: u32,
        /// The VRAM that it holds, on all GPUs together.
        vram: Option<Bytes>,
        /// How long it has used the DMA engines, on all GPUs together.
        sdma_time: Option<Duration>,
        ..
        devices: Vec<Device>,
    }
}

impl Process {
    /// The GPUs on which it has a queue.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }
}

/// Every process that has the compute driver open, by ascending id.
///
/// # Errors
/// [`NotSupported`](crate::Error::NotSupported) if the driver keeps no list, and otherwise as
/// [`devices`].
#[doc(alias(
    "rsmi_compute_process_info_get",
    "rsmi_compute_process_info_by_pid_get",
    "rsmi_compute_process_gpus_get"
))]
#[doc(alias(
    "amdsmi_get_gpu_compute_process_info",
    "amdsmi_get_gpu_compute_process_info_by_pid",
    "amdsmi_get_gpu_compute_process_gpus"
))]
pub fn processes() -> Result<Vec<Process>> {
    let (driver, all) = (driver::start(None)?, devices()?);
    let mut pids = driver
        .process_ids()
        .map_err(|fault| fault.error("the list of processes"))?;
    pids.sort_unstable();
    // A process may end at any time, so a failure from here on leaves only its own fields empty.
    let describe = |pid| {
        let [vram, sdma] = driver
            .process_usage(pid)
            .map_or([None; 2], |usage| usage.map(u64::present));
        let used = driver.process_gpus(pid).unwrap_or_default();
        Process {
            pid,
            vram: vram.map(Bytes::new),
            sdma_time: sdma.map(Duration::from_micros),
            devices: all
                .iter()
                .copied()
                .filter(|gpu| used.contains(&gpu.index))
                .collect(),
        }
    };
    Ok(pids.into_iter().map(describe).collect())
}
