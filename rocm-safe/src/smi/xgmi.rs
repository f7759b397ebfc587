//! Counters of the traffic between GPUs.

use std::fs::File;

use super::fault::Raw;
use super::sysfs::{Reader, perf};
use super::{Device, XgmiEvent};
use crate::Result;

/// A running counter of XGMI traffic. Dropping it stops it and frees the hardware's counter.
///
/// ```no_run
/// # // Tested on the node mixed, as root.
/// use rocm_safe::ResultExt;
/// use rocm_safe::smi::XgmiEvent;
/// use rocm_safe::units::Bytes;
///
/// # let gpu = rocm_safe::smi::Device::new(2)?;
/// # let all_reduce = || ();
/// if let Some(mut beats) = gpu.start_xgmi_counter(XgmiEvent::Beats0).supported()? {
///     all_reduce();
///     let first = beats.read()?;
///     all_reduce();
///     let both = beats.stop()?;
///     println!("the second sent {}", Bytes::new(32 * (both - first)));
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias("rsmi_dev_counter_destroy", "amdsmi_gpu_destroy_counter"))]
#[derive(Debug)]
pub struct XgmiCounter {
    device: Device,
    event: XgmiEvent,
    file: File,
}

impl Device {
    /// Starts to count `event`, from zero. A GPU has few counters, and all processes share them.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::Error;
    /// use rocm_safe::smi::XgmiEvent;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(2)?;
    /// match gpu.start_xgmi_counter(XgmiEvent::DataOut0) {
    ///     Ok(counter) => println!("counting {}", counter.event()),
    ///     Err(why @ (Error::NotSupported(_) | Error::PermissionDenied(_))) => println!("{why}"),
    ///     Err(other) => return Err(other),
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the GPU cannot count it, and `PermissionDenied` without
    /// root or `CAP_PERFMON`.
    #[doc(alias(
        "rsmi_dev_counter_create",
        "rsmi_counter_control",
        "rsmi_dev_counter_group_supported",
        "amdsmi_gpu_create_counter",
        "amdsmi_gpu_control_counter",
        "amdsmi_gpu_counter_group_supported"
    ))]
    pub fn start_xgmi_counter(self, event: XgmiEvent) -> Result<XgmiCounter> {
        self.read(format_args!("the XGMI counter {event}"), |reader| {
            XgmiCounter::start(self, reader, event)
        })
    }
}

impl XgmiCounter {
    pub(super) fn start(device: Device, reader: &mut Reader, event: XgmiEvent) -> Raw<Self> {
        reader.check_present()?;
        let request = perf::Request::new(reader.location, event)?;
        reader.check_active()?;
        let file = request.start()?;
        Ok(Self {
            device,
            event,
            file,
        })
    }

    /// What is being counted.
    pub fn event(&self) -> XgmiEvent {
        self.event
    }

    /// The count since the start.
    ///
    /// [`XgmiCounter`] has an example.
    ///
    /// # Errors
    /// [`Unreadable`](crate::Error::Unreadable) if the GPU had no counter free for all of the time.
    #[doc(alias("rsmi_counter_read", "amdsmi_gpu_read_counter"))]
    pub fn read(&mut self) -> Result<u64> {
        perf::count(&self.file).map_err(|fault| self.device.error("an XGMI counter", fault))
    }

    /// Stops the counter, and gives its last count.
    ///
    /// [`XgmiCounter`] has an example.
    ///
    /// # Errors
    /// As [`XgmiCounter::read`]. The counter is freed either way.
    pub fn stop(mut self) -> Result<u64> {
        self.read()
    }
}
