//! How the host waits for a GPU.

use crate::Result;
use crate::hip::Device;
use crate::runtime::call::call;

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
    /// It spins if the host has more cores than GPUs, and else sleeps.
    #[doc(alias = "hipDeviceScheduleAuto")]
    Automatic,
}

impl Device {
    /// Sets how every thread of the process waits for this GPU, other code's threads too.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipSetDeviceFlags", alias = "set_blocking_synchronize")]
    pub fn set_wait_mode(self, mode: WaitMode) -> Result<()> {
        let flags = match mode {
            WaitMode::Spin => hip_sys::hipDeviceScheduleSpin,
            WaitMode::Sleep => hip_sys::hipDeviceScheduleBlockingSync,
            WaitMode::Automatic => hip_sys::hipDeviceScheduleAuto,
        };
        let hip = self.enter()?;
        // SAFETY: the device is current, and HIP checks the flags.
        unsafe { call!(hip.hipSetDeviceFlags(flags)) }
    }

    /// How threads wait for this GPU, as [`Device::set_wait_mode`] or other code last set it.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipGetDeviceFlags")]
    pub fn wait_mode(self) -> Result<WaitMode> {
        let (hip, mut flags) = (self.enter()?, 0);
        // SAFETY: the device is current, and the pointer is to a local.
        unsafe { call!(hip.hipGetDeviceFlags(&mut flags))? };
        Ok(match flags & hip_sys::hipDeviceScheduleMask {
            hip_sys::hipDeviceScheduleAuto => WaitMode::Automatic,
            hip_sys::hipDeviceScheduleBlockingSync => WaitMode::Sleep,
            _ => WaitMode::Spin,
        })
    }
}
