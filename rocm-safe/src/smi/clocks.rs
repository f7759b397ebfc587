//! Clocks, utilisation, and how the driver chooses between levels.

use super::fault::{Fault, NO_VALUE, Raw};
use super::files::{Attribute, Field, parse};
use super::item::Item;
use super::round::Round;
use super::{Clock, Device, PerformanceLevel, PowerProfile};
use crate::Result;
use crate::units::{Frequency, Percent};

record! {
    /// The frequencies at which a clock can run.
    #[doc(alias = "rsmi_frequencies_t")]
    ClockLevels {
        /// The frequency in use, which may be that of deep sleep, or lie between two levels.
        current: Option<Frequency>,
        /// The place in [`ClockLevels::levels`] of the level in use; `None` in deep sleep, and between levels.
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
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::Clock;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(frequency) = gpu.clock(Clock::System).supported()? {
    ///     println!("the compute units run at {frequency}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Device::clock_levels`], and [`Unreadable`](crate::Error::Unreadable) while the driver
    /// marks no level as the one in use.
    pub fn clock(self, clock: Clock) -> Result<Frequency> {
        self.read(format_args!("the {clock} clock"), |round| {
            round.clock(clock)
        })
    }

    /// A clock's levels, and the one in use.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::Clock;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(memory) = gpu.clock_levels(Clock::Memory).supported()? {
    ///     for (place, level) in memory.levels().iter().enumerate() {
    ///         let mark = if memory.current_level() == Some(place) { "*" } else { "" };
    ///         println!("{place}: {level} {mark}");
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the GPU has no such clock, or if it has more than 32 levels.
    #[doc(alias("rsmi_dev_gpu_clk_freq_get", "amdsmi_get_clk_freq"))]
    pub fn clock_levels(self, clock: Clock) -> Result<ClockLevels> {
        self.read(format_args!("the {clock} clock"), |round| {
            let rows = round.levels(Some(clock))?;
            let at = |row: usize| Frequency::from_hertz(rows.rates[row]);
            let first = usize::from(rows.sleeps);
            Ok(ClockLevels {
                current: rows.rate.map(Frequency::from_hertz),
                current_level: rows.current.and_then(|row| row.checked_sub(first)),
                deep_sleep: rows.sleeps.then(|| at(0)),
                levels: (first..rows.rates.len()).map(at).collect(),
            })
        })
    }

    /// The share of time in which any part of the GPU, or of this partition, is busy.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(load) = gpu.utilization().supported()? {
    ///     assert!(load.percent() <= 100);
    ///     println!("{gpu} is {load} busy");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` for a partition, if the driver's metrics table is older than 1.6.
    #[doc(alias("rsmi_dev_busy_percent_get", "amdsmi_get_gpu_busy_percent"))]
    pub fn utilization(self) -> Result<Percent> {
        self.number("the utilisation", Item::Busy).map(Percent::new)
    }

    /// The share of time in which the memory controller is busy.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(load) = gpu.memory_utilization().supported()? {
    ///     println!("its memory is {load} busy");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on most APUs.
    #[doc(alias = "rsmi_dev_memory_busy_percent_get")]
    pub fn memory_utilization(self) -> Result<Percent> {
        self.number("the memory utilisation", Item::MemoryBusy)
            .map(Percent::new)
    }

    /// The share of time in which the video engines are busy, on average.
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(load) = gpu.video_utilization().supported()? {
    ///     println!("its video engines are {load} busy");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the driver does not measure it.
    #[doc(alias("vcn_activity", "mm_activity", "rsmi_dev_activity_avg_mm_get"))]
    pub fn video_utilization(self) -> Result<Percent> {
        let load = self.read("the video utilisation", Round::video_load)?;
        Ok(Percent::new(load as u32))
    }

    /// How the driver chooses clocks.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::PerformanceLevel;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if gpu.performance_level().supported()? == Some(PerformanceLevel::Auto) {
    ///     println!("the clocks follow the load, so timings will vary");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the driver names a level that is not known.
    #[doc(alias("rsmi_dev_perf_level_get", "amdsmi_get_gpu_perf_level"))]
    pub fn performance_level(self) -> Result<PerformanceLevel> {
        self.read("the performance level", Round::performance_level)
    }

    /// How far the system clock may go above its rating.
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(above) = gpu.overdrive().supported()? {
    ///     println!("overdriven by {above}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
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
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(profiles) = gpu.power_profiles().supported()? {
    ///     println!("{}, of {:?}", profiles.current(), profiles.available());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on most Instinct boards, and if the library does not know the one in use.
    #[doc(alias(
        "rsmi_dev_power_profile_presets_get",
        "amdsmi_get_gpu_power_profile_presets"
    ))]
    pub fn power_profiles(self) -> Result<PowerProfiles> {
        self.read("the table of power profiles", |round| {
            let within = |mask: u64| {
                PowerProfile::ALL
                    .iter()
                    .copied()
                    .filter(move |profile| mask & profile.bit() != 0)
            };
            Ok(PowerProfiles {
                current: within(round.number(Item::Profile)?)
                    .next()
                    .ok_or(NO_VALUE)?,
                available: within(round.number(Item::Profiles)?).collect(),
            })
        })
    }
}

impl Round {
    pub(super) fn clock(&mut self, clock: Clock) -> Raw<Frequency> {
        self.levels(Some(clock))?
            .rate_in_use()
            .map(Frequency::from_hertz)
    }

    pub(super) fn performance_level(&mut self) -> Raw<PerformanceLevel> {
        let level = self.number(Item::PerformanceLevel)? as usize;
        PerformanceLevel::ALL.get(level).copied().ok_or(NO_VALUE)
    }

    fn video_load(&mut self) -> Raw<u64> {
        if let Some(id) = self.location.partition {
            return self.partition_load(Field::VideoBusy, Field::PartitionVideoBusy(id));
        }
        match self.file(Attribute::VIDEO_BUSY, parse::percent) {
            Err(fault) if fault.is_lack() => {}
            load => return load,
        }
        self.field(Field::MediaBusy, 0, |round| {
            let table = round.table()?;
            let whole = super::GpuMetrics::new(table).media_utilization;
            let is_engine =
                |field| matches!(field, Field::VideoBusy | Field::PartitionVideoBusy(_));
            let load = whole
                .map(|load| load.percent().into())
                .or_else(|| table.mean(is_engine));
            load.ok_or(Fault::device("the driver does not measure it"))
        })
    }
}
