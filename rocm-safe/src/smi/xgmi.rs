//! Counters of the traffic between GPUs.

use std::fmt;

use super::fault::{Raw, permit};
use super::library::{Command, Smi};
use super::round::Round;
use super::{Device, XgmiEvent};
use crate::{Error, Result};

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
pub struct XgmiCounter {
    library: &'static dyn Smi,
    device: Device,
    event: XgmiEvent,
    handle: usize,
    total: u64,
    /// A forked child shares the kernel's counter, and must not stop it.
    owner: u32,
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
    /// [`Error::NotSupported`] if the GPU cannot count it, [`Error::PermissionDenied`] without
    /// root, and [`Error::Call`] if the kernel has no counter free.
    #[doc(alias(
        "rsmi_dev_counter_create",
        "rsmi_counter_control",
        "rsmi_dev_counter_group_supported"
    ))]
    #[doc(alias(
        "amdsmi_gpu_create_counter",
        "amdsmi_gpu_control_counter",
        "amdsmi_gpu_counter_group_supported"
    ))]
    pub fn start_xgmi_counter(self, event: XgmiEvent) -> Result<XgmiCounter> {
        self.read(format_args!("the XGMI counter {event}"), |round| {
            XgmiCounter::start(self, round, event)
        })
    }
}

impl XgmiCounter {
    pub(super) fn start(device: Device, round: &mut Round, event: XgmiEvent) -> Raw<Self> {
        round.check_active()?;
        let (library, handle) = round.ask(|smi, gpu| Ok((smi, smi.create_counter(gpu, event)?)))?;
        let mut counter = Self {
            library,
            device,
            event,
            handle,
            total: 0,
            owner: std::process::id(),
        };
        // Creating succeeds for any event. Only starting tells.
        counter.command(Command::Start)?;
        Ok(counter)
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
    /// [`Error::Call`] if the kernel does not answer. [`Error::PermissionDenied`] if the process
    /// has given up root: the library then also refuses to free the counter.
    #[doc(alias("rsmi_counter_read", "amdsmi_gpu_read_counter"))]
    pub fn read(&mut self) -> Result<u64> {
        // The library gives the change since the last read.
        let change = self.command(Command::Read);
        let change = change.map_err(|fault| self.device.error("reading an XGMI counter", fault))?;
        self.total = self.total.wrapping_add(change);
        Ok(self.total)
    }

    /// Stops the counter, and gives its last count.
    ///
    /// [`XgmiCounter`] has an example.
    ///
    /// # Errors
    /// As [`XgmiCounter::read`]. The counter is freed either way.
    pub fn stop(mut self) -> Result<u64, Error> {
        self.read()
    }

    fn command(&mut self, command: Command) -> Raw<u64> {
        let _permit = permit()?;
        // SAFETY: this value owns the handle, which only `drop` destroys.
        unsafe { self.library.counter(self.handle, command) }
    }
}

impl fmt::Debug for XgmiCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("XgmiCounter")
            .field("device", &self.device)
            .field("event", &self.event)
            .field("total", &self.total)
            .finish_non_exhaustive()
    }
}

impl Drop for XgmiCounter {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            // It fails for a counter that never started, and frees it all the same.
            let _ = self.command(Command::Destroy);
        }
    }
}
