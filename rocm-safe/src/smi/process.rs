//! Each process's use of all GPUs together.

use std::time::Duration;

use super::{Device, ProcessUsage, process_usage};
use crate::Result;
use crate::units::Bytes;

record! {
    /// One process's use of all GPUs together.
    #[doc(alias = "rsmi_process_info_t")]
    Process {
        /// See [`ProcessUsage::pid`].
        pid: u32,
        /// The VRAM that it holds, on all GPUs together.
        vram: Option<Bytes>,
        /// The sum of [`ProcessUsage::sdma_time`].
        sdma_time: Option<Duration>,
        ..
        devices: Vec<Device>,
        name: Option<String>,
    }
}

impl Process {
    /// See [`ProcessUsage::name`].
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The GPUs that it uses.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }
}

/// The entries of [`process_usage`], added up for each process, by ascending id.
///
/// ```no_run
/// for process in rocm_safe::smi::processes()? {
///     println!("{} holds {:?} on {:?}", process.pid(), process.vram(), process.devices());
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`process_usage`].
#[doc(alias(
    "rsmi_compute_process_info_get",
    "rsmi_compute_process_info_by_pid_get",
    "rsmi_compute_process_gpus_get",
    "amdsmi_get_gpu_compute_process_info",
    "amdsmi_get_gpu_compute_process_info_by_pid",
    "amdsmi_get_gpu_compute_process_gpus"
))]
pub fn processes() -> Result<Vec<Process>> {
    // In a container two processes can have one id. Only the one in the container has a name.
    let key = |usage: &ProcessUsage| (usage.pid(), usage.name().is_some());
    let mut usages = process_usage()?;
    usages.sort_by_key(key);
    let total = |usages: &[ProcessUsage]| {
        let vram = |sum: u64, usage: &ProcessUsage| sum.checked_add(usage.vram()?.bytes());
        let times = usages.iter().map(ProcessUsage::sdma_time);
        Process {
            pid: usages[0].pid(),
            vram: usages.iter().try_fold(0, vram).map(Bytes::new),
            sdma_time: times.sum(),
            devices: usages.iter().map(ProcessUsage::device).collect(),
            name: usages[0].name().map(str::to_owned),
        }
    };
    Ok(usages
        .chunk_by(|a, b| key(a) == key(b))
        .map(total)
        .collect())
}
