//! The processes that use GPUs.

pub(super) mod drm;
mod kfd;
mod usage;

use std::time::Duration;

pub(super) use kfd::vram_in_use;
pub use usage::{ProcessUsage, process_usage};

use super::{Device, devices, inventory};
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
        name: Option<String>,
    }
}

impl Process {
    /// See [`ProcessUsage::name`]. `None` inside a container that has process ids of its own.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The GPUs on which it has a queue.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }
}

/// Every process that has the compute driver open, by ascending id. For figures by GPU, and for
/// graphics and video clients, see [`process_usage`].
///
/// ```no_run
/// for process in rocm_safe::smi::processes()? {
///     println!("{} holds {:?} on {:?}", process.pid(), process.vram(), process.devices());
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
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
    let (all, locations) = (devices()?, &inventory::get()?.locations);
    let pids = kfd::pids().map_err(|fault| fault.error("the list of processes"))?;
    let has_host_pids = drm::has_host_pids();
    // A process may end at any time, so a failure from here on leaves only its own fields empty.
    let describe = |pid| {
        let account = kfd::Account::of(pid);
        let queues = account.queues();
        let is_used = |gpu: &Device| {
            locations[gpu.index()]
                .node()
                .is_ok_and(|node| queues.contains(&node.gpu_id))
        };
        Process {
            pid,
            vram: account.total("vram_").map(Bytes::new),
            sdma_time: account.total("sdma_").map(Duration::from_micros),
            devices: all.iter().copied().filter(is_used).collect(),
            name: has_host_pids.then(|| drm::name(pid)).flatten(),
        }
    };
    Ok(pids.into_iter().map(describe).collect())
}
