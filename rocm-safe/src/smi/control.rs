//! Settings. Each value is checked against the device before it is written.

use std::fmt::Display;

use super::fault::{Fault, Raw};
use super::sysfs::{Attribute, Number, Reader, parse};
use super::{Clock, Device, PerformanceLevel, PowerProfile};
use crate::units::Power;
use crate::{Error, Result};

const MANUAL: (Attribute, &str) = (Attribute::PERFORMANCE_LEVEL, "manual");
/// The values of `pwm1_enable`.
const FAN_MANUAL: &str = "1";
const FAN_AUTOMATIC: &str = "2";
/// From this `gfx_target_version` on, which is MI100's, the driver reports success for a choice of
/// PCIe or display levels, and does nothing.
const IGNORES_LINK_LEVELS: u64 = 90_008;

/// Settings. They need root, apply to every process, and outlast this one.
impl Device {
    /// Caps the board's power, within [`Device::power_cap_range`]. The driver rounds it down to
    /// whole watts. Where the range starts at 0, that stands for the default cap.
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
        self.read("setting the power cap", |reader| {
            let microwatts = match cap.microwatts() {
                // Drivers differ: some restore the default for 0 W, and some keep the old cap.
                ..1_000_000 => reader.number(Number::DEFAULT_CAP)?,
                microwatts => microwatts,
            };
            reader.write(Number::CAP.0, microwatts)
        })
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
        let name = parse::PERFORMANCE_LEVELS[level as usize];
        self.read("setting the performance level", |reader| {
            reader.write(Attribute::PERFORMANCE_LEVEL, name)
        })
    }

    /// Restricts a clock to these indices of [`ClockLevels::levels`](super::ClockLevels::levels),
    /// and makes the performance level manual. Most boards then also use the levels between them.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::smi::{Clock, PerformanceLevel};
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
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
    /// As [`Device::set_power_cap`]. `NotSupported` for the display clock from RDNA on, and for all
    /// but the system clock on Instinct boards from MI100 on. The performance level is then unchanged.
    #[doc(alias("rsmi_dev_gpu_clk_freq_set", "amdsmi_set_clk_freq", "set_clock_mask"))]
    pub fn set_clock_levels(self, clock: Clock, levels: &[usize]) -> Result<()> {
        self.set_levels(Some(clock), levels)
    }

    /// Restricts the PCIe link to these indices of
    /// [`PcieBandwidth::levels`](super::PcieBandwidth::levels), and makes the performance level manual.
    ///
    /// ```no_run
    /// # // Tested on the node mixed, as root.
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::PerformanceLevel;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(2)?;
    /// let fastest = gpu.pcie_bandwidth()?.levels().len() - 1;
    /// // Keep the link at its fastest, even while the GPU is idle.
    /// if gpu.set_pcie_levels(&[fastest]).supported()?.is_some() {
    ///     assert_eq!(gpu.performance_level()?, PerformanceLevel::Manual);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::set_power_cap`]. `NotSupported` on boards after Vega 20, whose driver ignores it.
    #[doc(alias("rsmi_dev_pci_bandwidth_set", "amdsmi_set_gpu_pci_bandwidth"))]
    pub fn set_pcie_levels(self, levels: &[usize]) -> Result<()> {
        self.set_levels(None, levels)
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
        self.read("setting the fan", |reader| {
            reader.write_in_mode((Attribute::FAN_MODE, FAN_MANUAL), Number::FAN_DUTY.0, duty)
        })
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
        self.fan_duty_max()?;
        self.read("resetting the fan", |reader| {
            reader.write(Attribute::FAN_MODE, FAN_AUTOMATIC)
        })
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
        let what = "setting the power profile";
        let available = self.read(what, Reader::profiles)?.available;
        let Some((_, number)) = available.iter().find(|(known, _)| *known == profile) else {
            let names: Vec<_> = available.iter().map(|(known, _)| known.name()).collect();
            return Err(self.refuse("power profile", profile, names.join(", ")));
        };
        self.read(what, |reader| {
            reader.write_in_mode(MANUAL, Attribute::PROFILES, number)
        })
    }

    /// Chooses levels of a clock, or with `None` of the PCIe link, by their indices.
    fn set_levels(self, clock: Option<Clock>, indices: &[usize]) -> Result<()> {
        let levels = self.read("choosing levels", |reader| reader.choices(clock))?;
        let number = |&index: &usize| levels.get(index)?.number;
        match indices.iter().map(number).collect::<Option<Vec<_>>>() {
            Some(numbers) if !numbers.is_empty() => self.write_levels(clock, numbers),
            _ => {
                let valid = format!("one or more of 0 to {}", levels.len() - 1);
                Err(self.refuse("levels", format_args!("{indices:?}"), valid))
            }
        }
    }

    /// Chooses levels by the driver's numbers for them.
    pub(super) fn write_levels(self, clock: Option<Clock>, mut numbers: Vec<u64>) -> Result<()> {
        numbers.sort_unstable();
        numbers.dedup();
        let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
        self.read("choosing levels", |reader| {
            let is_link = matches!(clock, None | Some(Clock::DisplayEngine));
            if is_link && reader.location.gfx_version() >= Some(IGNORES_LINK_LEVELS) {
                return Err(Fault::device("the driver ignores this setting on this GPU"));
            }
            reader.write_in_mode(MANUAL, Attribute::levels(clock), numbers.join(" "))
        })
    }

    pub(super) fn refuse(self, what: &str, value: impl Display, valid: impl Display) -> Error {
        let gpu = self.index;
        Error::invalid_argument(format!(
            "GPU {gpu} does not take the {what} {value}; it takes {valid}"
        ))
    }
}

impl Reader {
    /// Writes a file that takes a value only while another file holds a certain mode. If the value
    /// is refused, the old mode is restored, so that a failed call changes nothing.
    fn write_in_mode(
        &mut self,
        (mode_file, mode): (Attribute, &str),
        file: Attribute,
        value: impl Display,
    ) -> Raw<()> {
        self.check_writable(file)?;
        let old_mode = self.file(mode_file, parse::name)?;
        self.write(mode_file, mode)?;
        let outcome = self.write(file, value);
        outcome.inspect_err(|_| _ = self.write(mode_file, old_mode))
    }
}
