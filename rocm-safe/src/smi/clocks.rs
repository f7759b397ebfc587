//! Clocks, utilisation, and how the driver chooses between levels.

use super::fault::{Fault, Raw, optional};
use super::sysfs::{Attribute, Field, Level, Levels, Number, Profiles, Reader, Table, parse};
use super::{Clock, Device, PerformanceLevel, PowerProfile};
use crate::Result;
use crate::units::{Frequency, Percent};

record! {
    /// The levels among which the driver chooses for a clock. [`Device::clock`] is the frequency
    /// at which it really runs, which can be far below the chosen level.
    ///
    /// A clock that varies freely, as the system clock of RDNA and of MI200 and later does, has two
    /// levels: its minimum and its maximum.
    #[doc(alias = "rsmi_frequencies_t")]
    ClockLevels {
        /// The index in [`ClockLevels::levels`] of the chosen level. `None` in deep sleep, between
        /// levels, and if the driver marks none.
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
    /// A clock's measured frequency. The system clock is 0 while an idle GPU has turned it off.
    ///
    /// The driver has a sensor for the system clock, and on discrete GPUs for the memory clock. For
    /// the others this is the frequency that it marks as current, or else the firmware's figure.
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
    /// `NotSupported` if the GPU has no such clock, and [`Unreadable`](crate::Error::Unreadable)
    /// while the driver gives no figure for it.
    pub fn clock(self, clock: Clock) -> Result<Frequency> {
        self.read(format_args!("the {clock} clock"), |reader| {
            reader.clock(clock)
        })
    }

    /// A clock's levels, and the one that the driver has chosen.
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
    /// `NotSupported` if the GPU has no such clock.
    #[doc(alias("rsmi_dev_gpu_clk_freq_get", "amdsmi_get_clk_freq"))]
    pub fn clock_levels(self, clock: Clock) -> Result<ClockLevels> {
        self.read(format_args!("the {clock} clock"), |reader| {
            let (levels, table) = (reader.choices(Some(clock))?, reader.levels(Some(clock))?);
            let frequency = |level: &Level| Frequency::from_hertz(level.rate);
            Ok(ClockLevels {
                current_level: levels.iter().position(|level| level.has_star),
                deep_sleep: table.deep_sleep().map(Frequency::from_hertz),
                levels: levels.iter().map(frequency).collect(),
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
        self.read("the utilisation", Reader::load)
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
        self.number("the memory utilisation", Number::MEMORY_BUSY)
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
        self.read("the video utilisation", Reader::video_load)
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
        self.read("the performance level", Reader::performance_level)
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
        self.number("the overdrive", Number::OVERDRIVE)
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
    /// `NotSupported` on most Instinct boards, and if the one in use is newer than this crate.
    #[doc(alias(
        "rsmi_dev_power_profile_presets_get",
        "amdsmi_get_gpu_power_profile_presets"
    ))]
    pub fn power_profiles(self) -> Result<PowerProfiles> {
        self.read("the table of power profiles", |reader| {
            let Profiles { available, current } = reader.profiles()?;
            Ok(PowerProfiles {
                current: current?,
                available: available.iter().map(|(profile, _)| *profile).collect(),
            })
        })
    }
}

fn percent(load: u64) -> Percent {
    Percent::new(load as u32)
}

impl Reader {
    pub(super) fn clock(&mut self, clock: Clock) -> Raw<Frequency> {
        if let Some(sensor @ Number(file, _)) = Number::frequency(clock) {
            let hertz = self.number(sensor);
            // A sensor that fails is no reason to give a level in its place.
            if !hertz.is_err_and(Fault::is_unsupported) || self.has(file).is_ok() {
                return hertz.map(Frequency::from_hertz);
            }
        }
        if let Ok(hertz) = self.levels(Some(clock))?.starred_rate() {
            return Ok(Frequency::from_hertz(hertz));
        }
        // The newest APUs mark a level only if the measured clock equals it exactly.
        let fields: &[Field] = match clock {
            Clock::System => &[Field::SystemClock, Field::AverageSystemClock],
            Clock::Memory => &[Field::MemoryClock, Field::AverageMemoryClock],
            Clock::Soc => &[Field::SocClock],
            Clock::DataFabric => &[Field::FabricClock],
            Clock::DisplayEngine => &[],
        };
        let measured = |table: Table| fields.iter().find_map(|&field| table.get(field));
        let megahertz = optional(self.table())?.and_then(measured);
        let megahertz = megahertz.and_then(|megahertz| megahertz.try_into().ok());
        Ok(Frequency::from_megahertz(megahertz.ok_or(Levels::NO_STAR)?))
    }

    /// The levels that can be chosen for a clock, or with `None` for the PCIe link.
    pub(super) fn choices(&mut self, clock: Option<Clock>) -> Raw<Vec<Level>> {
        let mut levels = self.levels(clock)?.rows;
        // A clock that varies freely has three rows: its minimum, its value now, and its maximum.
        // The middle row of the system clock is never a level, even when it has no star. APUs'
        // other clocks, and all memory clocks, have real levels.
        if let Some(clock) = clock
            && let [first, middle, _] = levels[..]
            && first.number.is_some()
        {
            let is_apu = self.has(Attribute::NORTHBRIDGE_VOLTAGE).is_ok();
            if clock == Clock::System || clock != Clock::Memory && middle.has_star && !is_apu {
                levels.remove(1);
                // Whatever its label, a discrete GPU's maximum is level 1. MI200 refuses a 2.
                if !is_apu {
                    levels[1].number = Some(1);
                }
            }
        }
        levels.retain(|level| level.number.is_some());
        match levels.iter().map(|level| level.rate).max() {
            None => Err(Levels::NONE),
            // Some drivers list zeros while an idle GPU has turned the clock off.
            Some(0) => Err(Fault::Unreadable("the driver lists only levels of 0 MHz")),
            Some(_) => Ok(levels),
        }
    }

    pub(super) fn performance_level(&mut self) -> Raw<PerformanceLevel> {
        self.file(Attribute::PERFORMANCE_LEVEL, parse::performance_level)
    }

    pub(super) fn profiles(&mut self) -> Raw<Profiles> {
        self.file(Attribute::PROFILES, Profiles::parse)
    }

    pub(super) fn load(&mut self) -> Raw<Percent> {
        match self.location.partition {
            Some(id) => self.partition_load(Field::DieBusy, Field::PartitionBusy(id)),
            None => self.number(Number::BUSY).map(percent),
        }
    }

    fn video_load(&mut self) -> Raw<Percent> {
        if let Some(id) = self.location.partition {
            return self.partition_load(Field::VideoBusy, Field::PartitionVideoBusy(id));
        }
        if let Some(load) = optional(self.number(Number::VIDEO_BUSY))? {
            return Ok(percent(load));
        }
        // Each version of the table has one of these.
        let is_video = |field| {
            use Field::{MediaBusy, PartitionVideoBusy, VideoBusy};
            matches!(field, MediaBusy | VideoBusy | PartitionVideoBusy(_))
        };
        self.field(Field::MediaBusy, 0, |reader| {
            let load = reader.table()?.mean(is_video).map(percent);
            load.ok_or(Fault::device("the driver does not measure it"))
        })
    }

    /// The mean of `own` in the partition's table, or failing that of `shared` in the chip's.
    fn partition_load(&mut self, own: Field, shared: Field) -> Raw<Percent> {
        self.field(own, 0, |reader| {
            let table = optional(reader.bytes(Attribute::PARTITION_METRICS, Table::of_partition))?;
            let load = match table.and_then(|table| table.mean(|field| field == own)) {
                None => reader.table()?.mean(|field| field == shared),
                load => load,
            };
            let none = Fault::device("this driver's metrics table has no load for a partition");
            load.map(percent).ok_or(none)
        })
    }
}
