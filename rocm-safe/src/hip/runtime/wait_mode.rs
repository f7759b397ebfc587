//! How the host waits for a GPU.

use crate::Result;
use crate::call::call;
use crate::hip::Device;

/// What a thread does while it waits for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitMode {
    /// It keeps a core busy, and wakes soonest.
    #[doc(alias = "hipDeviceScheduleSpin", alias = "hipDeviceScheduleYield")]
    Spin,
    /// It sleeps until the GPU interrupts.
    #[doc(alias = "hipDeviceScheduleBlockingSync")]
    Sleep,
}

impl Device {
    /// Sets how every thread of the process waits for this GPU, other code's threads too.
    ///
    /// ```no_run
    /// use rocm_safe::hip::{Device, WaitMode};
    ///
    /// Device::new(0)?.set_wait_mode(WaitMode::Sleep)?;
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipSetDeviceFlags", alias = "set_blocking_synchronize")]
    pub fn set_wait_mode(self, mode: WaitMode) -> Result<()> {
        let flags = match mode {
            WaitMode::Spin => hip_sys::hipDeviceScheduleSpin,
            WaitMode::Sleep => hip_sys::hipDeviceScheduleBlockingSync,
        };
        let hip = self.enter()?;
        // SAFETY: the device is current, and HIP checks the flags.
        unsafe { call!(hip.hipSetDeviceFlags(flags)) }
    }
}
