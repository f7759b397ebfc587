//! Clocks, utilisation, and how the driver chooses between levels.

use super::driver::{Item, NO_VALUE};
use super::{Clock, Device, PerformanceLevel, PowerProfile};
use crate::Result;
use crate::units::{Frequency, Percent};

record! {
    /// The frequencies at which a clock can run.
    #[doc(alias = "rsmi_frequencies_t")]
    ClockLevels {
        /// The frequency in use, which may be that of deep sleep.
        current: Option<Frequency>,
        /// The place in [`ClockLevels::levels`] of the level in use; `None` in deep sleep.
        current_level: Option<usize>,
        /// The frequency of deep sleep, where the driver lists it.
        deep_sleep: Option<Frequency>,
        ..
        levels: Vec<Frequency>,
    }
}

impl ClockLevels {
    /// The levels that [`Device::set_clock_levels`] chooses from. Deep sleep is not one.
    pub fn levels(&self) -> &[Frequency] {
        &self.levels
    }
}

record! {
    /// A GPU's power profiles.
    #[doc(alias = "rsmi_power_profile_status_t")]
    PowerProfiles {
        /// The profile in use.
        current: PowerProfile,
        ..
        available: Vec<PowerProfile>,
    }
}

impl PowerProfiles {
    /// The profiles that [`Device::set_power_profile`] takes.
    pub fn available(&self) -> &[PowerProfile] {
        &self.available
    }
}

/// Clocks and utilisation.
impl Device {
    /// A clock's frequency now.
    ///
    /// # Errors
    /// As [`Device::clock_levels`].
    pub fn clock(self, clock: Clock) -> Result<Frequency> {
        let current = self.clock_levels(clock)?.current;
        current.ok_or_else(|| self.error(format_args!("the current {clock} clock"), NO_VALUE))
    }

    /// A clock's levels, and the one in use.
    ///
    /// # Errors
    /// `NotSupported` if the GPU has no such clock, or if it has more than 32 levels.
    #[doc(alias("rsmi_dev_gpu_clk_freq_get", "amdsmi_get_clk_freq"))]
    pub fn clock_levels(self, clock: Clock) -> Result<ClockLevels> {
        self.read(format_args!("the {clock} clock"), |pass| {
            let rows = pass.levels(Item::Clock(clock))?;
            let at = |row: usize| Frequency::from_hertz(rows.rates[row]);
            let first = usize::from(rows.sleeps);
            Ok(ClockLevels {
                current: rows.current.map(at),
                current_level: rows.current.and_then(|row| row.checked_sub(first)),
                deep_sleep: rows.sleeps.then(|| at(0)),
                levels: (first..rows.rates.len()).map(at).collect(),
            })
        })
    }

    /// The share of time in which any part of the GPU is busy.
    ///
    /// # Errors
    /// See [`Device`].
    #[doc(alias("rsmi_dev_busy_percent_get", "amdsmi_get_gpu_busy_percent"))]
    pub fn utilization(self) -> Result<Percent> {
        self.number("the utilisation", Item::Busy).map(Percent::new)
    }

    /// The share of time in which the memory controller is busy.
    ///
    /// # Errors
    /// `NotSupported` on most APUs.
    #[doc(alias = "rsmi_dev_memory_busy_percent_get")]
    pub fn memory_utilization(self) -> Result<Percent> {
        self.number("the memory utilisation", Item::MemoryBusy)
            .map(Percent::new)
    }

    /// How the driver chooses clocks.
    ///
    /// # Errors
    /// `NotSupported` if the library does not know the level.
    #[doc(alias("rsmi_dev_perf_level_get", "amdsmi_get_gpu_perf_level"))]
    pub fn performance_level(self) -> Result<PerformanceLevel> {
        self.read("the performance level", |pass| {
            let level = pass.number(Item::PerformanceLevel)? as usize;
            PerformanceLevel::ALL.get(level).copied().ok_or(NO_VALUE)
        })
    }

    /// How far the system clock may go above its rating.
    ///
    /// # Errors
    /// `NotSupported` on Instinct boards.
    #[doc(alias("rsmi_dev_overdrive_level_get", "amdsmi_get_gpu_overdrive_level"))]
    pub fn overdrive(self) -> Result<Percent> {
        self.number("the overdrive", Item::Overdrive)
            .map(Percent::new)
    }

    /// The power profiles, and the one in use.
    ///
    /// # Errors
    /// `NotSupported` on most Instinct boards, and if the library does not know the one in use.
    #[doc(alias(
        "rsmi_dev_power_profile_presets_get",
        "amdsmi_get_gpu_power_profile_presets"
    ))]
    pub fn power_profiles(self) -> Result<PowerProfiles> {
        self.read("the table of power profiles", |pass| {
            let within = |mask: u64| {
                PowerProfile::ALL
                    .iter()
                    .copied()
                    .filter(move |profile| mask & profile.bit() != 0)
            };
            Ok(PowerProfiles {
                current: within(pass.number(Item::Profile)?).next().ok_or(NO_VALUE)?,
                available: within(pass.number(Item::Profiles)?).collect(),
            })
        })
    }
}
