//! Settings. Each is checked against the device before the library sees it.

use std::fmt::Display;

use super::fault::Fault;
use super::library::Setting;
use super::{Clock, Device, PerformanceLevel, PowerProfile};
use crate::units::Power;
use crate::{Error, Result};

/// Settings. They need root, apply to every process, and outlast this one.
impl Device {
    /// Caps the board's power, within [`Device::power_cap_range`]. To the driver, 0 means the default.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::units::Power;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// let range = gpu.power_cap_range()?;
    /// let cap = Power::from_watts(280).clamp(*range.start(), *range.end());
    /// gpu.set_power_cap(cap)?;
    /// assert_eq!(gpu.power_cap()?, cap);
    ///
    /// // The cap outlasts this process, so put it back.
    /// gpu.set_power_cap(gpu.default_power_cap()?)?;
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a value that this GPU does not take, with those that it does.
    /// [`Error::PermissionDenied`] without root. [`Error::NotSupported`] if the board has no such
    /// setting, or in a virtual machine.
    #[doc(alias("rsmi_dev_power_cap_set", "amdsmi_set_power_cap"))]
    pub fn set_power_cap(self, cap: Power) -> Result<()> {
        let range = self.power_cap_range()?;
        if !range.contains(&cap) {
            let (least, greatest) = range.into_inner();
            return Err(self.refuse("power cap", cap, format_args!("{least} to {greatest}")));
        }
        self.write("setting the power cap", Setting::PowerCap(cap.microwatts()))
    }

    /// Chooses how the driver picks clocks. [`PerformanceLevel::Auto`] undoes a choice of levels.
    ///
    /// ```no_run
    /// # // Tested on the node mi210x2, as root.
    /// use rocm_safe::Error;
    /// use rocm_safe::smi::PerformanceLevel;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// # let benchmark = || assert_eq!(gpu.performance_level().unwrap(), PerformanceLevel::StablePeak);
    /// let before = gpu.performance_level()?;
    /// match gpu.set_performance_level(PerformanceLevel::StablePeak) {
    ///     Ok(()) => {
    ///         benchmark();
    ///         gpu.set_performance_level(before)?;
    ///     }
    ///     Err(why @ (Error::PermissionDenied(_) | Error::NotSupported(_))) => {
    ///         eprintln!("the clocks will vary: {why}");
    ///         benchmark();
    ///     }
    ///     Err(other) => return Err(other),
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_perf_level_set_v1", "amdsmi_set_gpu_perf_level"))]
    pub fn set_performance_level(self, level: PerformanceLevel) -> Result<()> {
        self.write(
            "setting the performance level",
            Setting::PerformanceLevel(level),
        )
    }

    /// Keeps a clock to these places in [`ClockLevels::levels`](super::ClockLevels::levels), and
    /// makes the performance level manual.
    ///
    /// ```no_run
    /// # // Tested on the node mi210x2, as root.
    /// use rocm_safe::smi::{Clock, PerformanceLevel};
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// let highest = gpu.clock_levels(Clock::Memory)?.levels().len() - 1;
    /// gpu.set_clock_levels(Clock::Memory, &[highest])?;
    /// assert_eq!(gpu.performance_level()?, PerformanceLevel::Manual);
    ///
    /// // This undoes it.
    /// gpu.set_performance_level(PerformanceLevel::Auto)?;
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`]. `NotSupported` in deep sleep, before rocm_smi 6.0.
    #[doc(alias("rsmi_dev_gpu_clk_freq_set", "amdsmi_set_clk_freq", "set_clock_mask"))]
    pub fn set_clock_levels(self, clock: Clock, levels: &[usize]) -> Result<()> {
        let (mask, sleeps) = self.mask(Some(clock), levels)?;
        self.write(
            "setting the clock levels",
            Setting::ClockMask {
                clock,
                mask,
                sleeps,
            },
        )
    }

    /// Keeps the PCIe link to these places in [`PcieBandwidth::levels`](super::PcieBandwidth::levels),
    /// and makes the performance level manual.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::PerformanceLevel;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(link) = gpu.pcie_bandwidth().supported()? {
    ///     // Keep the link at its fastest, even while the GPU is idle.
    ///     gpu.set_pcie_levels(&[link.levels().len() - 1])?;
    ///     assert_eq!(gpu.performance_level()?, PerformanceLevel::Manual);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_pci_bandwidth_set", "amdsmi_set_gpu_pci_bandwidth"))]
    pub fn set_pcie_levels(self, levels: &[usize]) -> Result<()> {
        let (mask, _) = self.mask(None, levels)?;
        self.write("setting the PCIe levels", Setting::PcieMask(mask))
    }

    /// Holds the fan at a duty from 0 to [`Device::fan_duty_max`], however hot the GPU gets.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(full) = gpu.fan_duty_max().supported()? {
    ///     gpu.set_fan_duty(full)?;
    ///     // The fan stays so, even after this process, until:
    ///     gpu.reset_fan()?;
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_fan_speed_set", "amdsmi_set_gpu_fan_speed"))]
    pub fn set_fan_duty(self, duty: u32) -> Result<()> {
        let greatest = self.fan_duty_max()?;
        if duty > greatest {
            return Err(self.refuse("fan duty", duty, format_args!("0 to {greatest}")));
        }
        self.write("setting the fan", Setting::FanDuty(duty.into()))
    }

    /// Gives the fan back to the driver.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// // At a fan controller's start, in case its last run was killed.
    /// gpu.reset_fan().supported()?;
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_fan_reset", "amdsmi_reset_gpu_fan"))]
    pub fn reset_fan(self) -> Result<()> {
        // With no fan, the library's write would fail as if for want of permission.
        self.fan_duty_max()?;
        self.write("resetting the fan", Setting::FanAutomatic)
    }

    /// Chooses one of [`Device::power_profiles`], and makes the performance level manual.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::PowerProfile;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(profiles) = gpu.power_profiles().supported()? {
    ///     if profiles.available().contains(&PowerProfile::Compute) {
    ///         gpu.set_power_profile(PowerProfile::Compute)?;
    ///         println!("it was {}", profiles.current());
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`].
    #[doc(alias("rsmi_dev_power_profile_set", "amdsmi_set_gpu_power_profile"))]
    pub fn set_power_profile(self, profile: PowerProfile) -> Result<()> {
        let available = self.power_profiles()?.available;
        if !available.contains(&profile) {
            let names: Vec<_> = available.iter().map(|profile| profile.name()).collect();
            return Err(self.refuse("power profile", profile, names.join(", ")));
        }
        self.write("setting the power profile", Setting::Profile(profile))
    }

    /// The mask of some levels of a clock or of the PCIe link, and whether its table has deep sleep.
    fn mask(self, clock: Option<Clock>, levels: &[usize]) -> Result<(u64, bool)> {
        let (count, sleeps) = self.read("choosing levels", |round| {
            let table = round.levels(clock)?;
            // The library reads the table before it writes (`Workaround::AbortsOnText`).
            if table.is_irregular {
                return Err(Fault::library(
                    "the library cannot read the table as it is now",
                ));
            }
            Ok((table.rates.len() - usize::from(table.sleeps), table.sleeps))
        })?;
        if levels.is_empty() || levels.iter().any(|&level| level >= count) {
            let last = count.saturating_sub(1);
            return Err(self.refuse(
                "levels",
                format_args!("{levels:?}"),
                format_args!("one or more of 0 to {last}"),
            ));
        }
        Ok((
            levels.iter().fold(0, |mask, level| mask | 1 << level),
            sleeps,
        ))
    }

    pub(super) fn refuse(self, what: &str, value: impl Display, valid: impl Display) -> Error {
        let gpu = self.index;
        Error::invalid_argument(format!(
            "GPU {gpu} does not take the {what} {value}; it takes {valid}"
        ))
    }

    pub(super) fn write(self, what: &str, setting: Setting) -> Result<()> {
        self.read(what, |round| round.ask(|smi, gpu| smi.write(gpu, setting)))
    }
}
