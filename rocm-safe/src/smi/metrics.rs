//! The firmware's `gpu_metrics` table, in typed units.

use std::array::from_fn;
use std::time::Duration;

use super::Device;
use super::sysfs::{Field, Table};
use crate::Result;
use crate::units::{Bytes, Energy, Frequency, Percent, Power, Temperature, TransferRate, Voltage};

/// A smaller reading comes from a die with no power sensor, or is in the wrong unit.
pub(super) const LEAST_MICROWATTS: u64 = 200_000;

record! {
    /// The `gpu_metrics` table: many readings, all taken at one moment.
    ///
    /// A field is `None` where this board does not have it.
    ///
    /// [`Device::metrics`] has an example.
    #[doc(alias("rsmi_gpu_metrics_t", "amdsmi_gpu_metrics_t"))]
    GpuMetrics {
        /// The table's format and content revisions, such as (1, 3).
        version: (u8, u8),
        /// When the table was filled, by the driver's or the firmware's clock.
        timestamp: Option<Duration>,
        /// The temperature at the edge of the die; on an APU, that of the compute units.
        edge_temperature: Option<Temperature>,
        /// The temperature of the hottest spot on the die.
        junction_temperature: Option<Temperature>,
        /// The temperature of the hottest memory.
        memory_temperature: Option<Temperature>,
        /// The temperature of the compute units' voltage regulator.
        gfx_regulator_temperature: Option<Temperature>,
        /// The temperature of the voltage regulator for the rest of the chip.
        soc_regulator_temperature: Option<Temperature>,
        /// The temperature of the memory's voltage regulator.
        memory_regulator_temperature: Option<Temperature>,
        /// How busy the compute units are.
        utilization: Option<Percent>,
        /// How busy the memory controller is.
        memory_utilization: Option<Percent>,
        /// How busy the video engines are.
        media_utilization: Option<Percent>,
        /// Power, averaged over a short time. An APU's includes its CPU's.
        average_power: Option<Power>,
        /// Power at this instant.
        current_power: Option<Power>,
        /// See [`Device::energy`].
        energy: Option<Energy>,
        /// The compute units' clock; on MI300, that of the first die. Some firmware gives the clock
        /// that it aims for, so [`Device::clock`] is the better measurement.
        system_clock: Option<Frequency>,
        /// The clock of the rest of the chip.
        soc_clock: Option<Frequency>,
        /// The memory's clock.
        memory_clock: Option<Frequency>,
        /// The compute units' clock, averaged over a short time.
        average_system_clock: Option<Frequency>,
        /// The memory's clock, averaged over a short time.
        average_memory_clock: Option<Frequency>,
        /// The compute units' voltage.
        gfx_voltage: Option<Voltage>,
        /// The voltage of the rest of the chip.
        soc_voltage: Option<Voltage>,
        /// The memory's voltage.
        memory_voltage: Option<Voltage>,
        /// Why the GPU is slowing itself, or 0. Each family of chips has its own bits, which
        /// [`Device::throttling`] names.
        throttle_status: Option<u32>,
        /// The PCIe lanes in use.
        pcie_lanes: Option<u32>,
        /// The rate of each PCIe lane.
        pcie_rate: Option<TransferRate>,
        ..
        hbm_temperatures: Vec<Option<Temperature>>,
        xgmi_read: [Option<Bytes>; 8],
        xgmi_written: [Option<Bytes>; 8],
    }
}

impl GpuMetrics {
    /// The temperature of each stack of HBM. It has four entries, or more on MI350 and later.
    pub fn hbm_temperatures(&self) -> &[Option<Temperature>] {
        &self.hbm_temperatures
    }

    /// The data read over each XGMI link since the firmware started.
    pub fn xgmi_read(&self) -> &[Option<Bytes>] {
        &self.xgmi_read
    }

    /// The data written over each XGMI link since the firmware started.
    pub fn xgmi_written(&self) -> &[Option<Bytes>] {
        &self.xgmi_written
    }

    pub(super) fn new(table: &Table) -> Self {
        let (format, _) = table.version;
        let small = |field| table.get(field).and_then(|value| u32::try_from(value).ok());
        // APUs give hundredths of a degree and milliwatts.
        let (millicelsius, microwatts) = if format == 1 {
            (1000, 1_000_000)
        } else {
            (10, 1000)
        };
        let heat_at = |field, place| {
            let heat = table.at(field, place)?.checked_mul(millicelsius)?;
            (1..=1_000_000)
                .contains(&heat)
                .then_some(Temperature::from_millicelsius(heat as i64))
        };
        let heat = |field| heat_at(field, 0);
        let share = |field| small(field).filter(|&share| share <= 100).map(Percent::new);
        let power = |field| {
            let power = u64::from(small(field)?) * microwatts;
            (power >= LEAST_MICROWATTS).then_some(Power::from_microwatts(power))
        };
        let clock = |field| small(field).map(Frequency::from_megahertz);
        let volts = |field| {
            let millivolts = small(field).filter(|&millivolts| millivolts != 0)?;
            Some(Voltage::from_millivolts(millivolts.into()))
        };
        let data = |field| from_fn(|link| table.at(field, link)?.checked_mul(1024).map(Bytes::new));
        // A tick is 2^-16 J, which the libraries round to 15.3 µJ.
        let microjoules = |ticks| ((u128::from(ticks) * 1_000_000) >> 16).try_into().ok();
        // Tenths of a GT/s. Some drivers put the PCIe generation here, which is no rate.
        let tenths = table
            .get(Field::PcieRate)
            .filter(|tenths| (25..=2560).contains(tenths));
        let stacks = 0..table.count(Field::HbmHeat).max(4);
        Self {
            version: table.version,
            timestamp: table
                .get(Field::Timestamp)
                .filter(|&ns| ns != 0)
                .map(Duration::from_nanos),
            edge_temperature: heat(Field::EdgeHeat),
            junction_temperature: heat(Field::JunctionHeat),
            memory_temperature: heat(Field::MemoryHeat),
            hbm_temperatures: stacks.map(|stack| heat_at(Field::HbmHeat, stack)).collect(),
            gfx_regulator_temperature: heat(Field::GfxRegulatorHeat),
            soc_regulator_temperature: heat(Field::SocRegulatorHeat),
            memory_regulator_temperature: heat(Field::MemoryRegulatorHeat),
            utilization: share(Field::Busy),
            memory_utilization: share(Field::MemoryBusy),
            media_utilization: share(Field::MediaBusy),
            average_power: power(Field::AveragePower),
            current_power: power(Field::CurrentPower),
            energy: table
                .get(Field::Energy)
                .and_then(microjoules)
                .map(Energy::from_microjoules),
            system_clock: clock(Field::SystemClock),
            soc_clock: clock(Field::SocClock),
            memory_clock: clock(Field::MemoryClock),
            average_system_clock: clock(Field::AverageSystemClock),
            average_memory_clock: clock(Field::AverageMemoryClock),
            gfx_voltage: volts(Field::GfxVoltage),
            soc_voltage: volts(Field::SocVoltage),
            memory_voltage: volts(Field::MemoryVoltage),
            throttle_status: small(Field::ThrottleStatus),
            pcie_lanes: small(Field::PcieLanes).filter(|lanes| (1..=32).contains(lanes)),
            pcie_rate: tenths
                .map(|tenths| TransferRate::from_transfers_per_second(tenths * 100_000_000)),
            xgmi_read: data(Field::XgmiRead),
            xgmi_written: data(Field::XgmiWritten),
        }
    }
}

impl Device {
    /// The firmware's table of readings, in versions 1.0 to 1.9, 2.0 to 2.4 and 3.0. That of a
    /// partition is its whole chip's.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(table) = gpu.metrics().supported()? {
    ///     println!("{:?} at {:?}", table.utilization(), table.system_clock());
    ///     if let Some(hottest) = table.hbm_temperatures().iter().flatten().max() {
    ///         println!("the hottest stack of HBM is at {hottest}");
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the table's version is newer than those.
    #[doc(alias(
        "rsmi_dev_gpu_metrics_info_get",
        "amdsmi_get_gpu_metrics_info",
        "gpu_metrics"
    ))]
    pub fn metrics(self) -> Result<GpuMetrics> {
        self.read("the metrics table", |reader| {
            Ok(GpuMetrics::new(&reader.table()?))
        })
    }
}
