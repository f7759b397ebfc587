//! The firmware's own table of readings.

use std::time::Duration;

use super::Device;
use crate::Result;
use crate::units::{Bytes, Energy, Frequency, Percent, Power, Temperature, TransferRate, Voltage};

record! {
    /// The `gpu_metrics` table: many readings, all taken at one moment.
    ///
    /// A field is `None` where this board, or this release of the library, does not have it.
    #[doc(alias("rsmi_gpu_metrics_t", "amdsmi_gpu_metrics_t"))]
    GpuMetrics {
        /// The table's format and content revisions, such as (1, 3).
        version: (u8, u8),
        /// When the table was filled, by the driver's or the firmware's clock.
        timestamp: Option<Duration>,
        /// The temperature at the edge of the die.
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
        /// Power, averaged over a short time.
        average_power: Option<Power>,
        /// Power at this instant.
        current_power: Option<Power>,
        /// The energy used since the firmware started.
        energy: Option<Energy>,
        /// The compute units' clock; on MI300, that of the first die.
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
        /// Why the GPU is slowing itself, or 0. Each family of chips has its own bits.
        throttle_status: Option<u32>,
        /// The PCIe lanes in use.
        pcie_lanes: Option<u32>,
        /// The rate of each PCIe lane.
        pcie_rate: Option<TransferRate>,
        ..
        hbm_temperatures: [Option<Temperature>; 4],
        xgmi_read: [Option<Bytes>; 8],
        xgmi_written: [Option<Bytes>; 8],
        #[cfg_attr(feature = "serde", serde(skip))]
        energy_ticks: Option<u64>,
    }
}

impl GpuMetrics {
    /// The temperature of each stack of HBM.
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
}

/// Decodes either library's struct. They have the same names for their fields.
///
/// Some releases leave 0 in a field that the driver's table lacks, so its version must decide.
macro_rules! decode_metrics {
    ($table:ident) => {{
        use $crate::smi::driver::Integer;
        use $crate::units::*;

        let header = $table.common_header;
        let version = (header.format_revision, header.content_revision);
        let mi300 = matches!(version, (1, 4..=8));
        let any = |value: u16| value.present().map(|value| value as u32);
        let from = |revision: u8, value| any(value).filter(|_| version >= (1, revision) && !mi300);
        let old = |value| from(0, value);
        let new = |value| any(value).filter(|_| version >= (1, 4));
        let heat = |value: Option<u32>| {
            value
                .filter(|&c| c != 0)
                .map(|c| Temperature::from_celsius(c as i32))
        };
        let share = |value: Option<u32>| value.filter(|&percent| percent <= 100).map(Percent::new);
        let power = |value: Option<u32>| value.filter(|&watts| watts != 0).map(Power::from_watts);
        let clock = |value: Option<u32>| value.map(Frequency::from_megahertz);
        let volts = |value| {
            from(3, value)
                .filter(|&mv| mv != 0)
                .map(|mv| Voltage::from_millivolts(mv.into()))
        };
        let data = |kib: u64| {
            kib.checked_mul(1024)
                .filter(|_| version >= (1, 4))
                .map(Bytes::new)
        };
        // The oldest table's counter has 32 bits, and its "no value" is widened as it is.
        let ticks = $table.energy_accumulator.present();
        let ticks = ticks.filter(|&ticks| ticks != 0 && ticks != u64::from(u32::MAX));
        // A tick is 2^-16 J, which the libraries round to 15.3 µJ.
        let microjoules =
            ticks.and_then(|ticks| ((u128::from(ticks) * 1_000_000) >> 16).try_into().ok());
        // Tenths of a GT/s. Some drivers put the PCIe generation here, which is no rate.
        let pcie_rate =
            any($table.pcie_link_speed).filter(|&tenths| tenths >= 25 && tenths != 0xff);
        $crate::smi::GpuMetrics {
            version,
            timestamp: $table
                .system_clock_counter
                .present()
                .filter(|&ns| ns != 0)
                .map(std::time::Duration::from_nanos),
            edge_temperature: heat(old($table.temperature_edge)),
            junction_temperature: heat(any($table.temperature_hotspot)),
            memory_temperature: heat(any($table.temperature_mem)),
            hbm_temperatures: $table.temperature_hbm.map(|value| heat(from(1, value))),
            gfx_regulator_temperature: heat(old($table.temperature_vrgfx)),
            soc_regulator_temperature: heat(any($table.temperature_vrsoc)),
            memory_regulator_temperature: heat(old($table.temperature_vrmem)),
            utilization: share(any($table.average_gfx_activity)),
            memory_utilization: share(any($table.average_umc_activity)),
            media_utilization: share(old($table.average_mm_activity)),
            average_power: power(old($table.average_socket_power)),
            current_power: power(new($table.current_socket_power)),
            energy: microjoules.map(Energy::from_microjoules),
            system_clock: clock(new($table.current_gfxclks[0]).or(old($table.current_gfxclk))),
            soc_clock: clock(new($table.current_socclks[0]).or(old($table.current_socclk))),
            memory_clock: clock(any($table.current_uclk)),
            average_system_clock: clock(old($table.average_gfxclk_frequency)),
            average_memory_clock: clock(old($table.average_uclk_frequency)),
            gfx_voltage: volts($table.voltage_gfx),
            soc_voltage: volts($table.voltage_soc),
            memory_voltage: volts($table.voltage_mem),
            throttle_status: $table.throttle_status.present().map(|bits| bits as u32),
            pcie_lanes: any($table.pcie_link_width).filter(|lanes| (1..=32).contains(lanes)),
            pcie_rate: pcie_rate.map(|tenths| {
                TransferRate::from_transfers_per_second(u64::from(tenths) * 100_000_000)
            }),
            xgmi_read: $table.xgmi_read_data_acc.map(data),
            xgmi_written: $table.xgmi_write_data_acc.map(data),
            energy_ticks: ticks,
        }
    }};
}
pub(super) use decode_metrics;

impl Device {
    /// The firmware's table of readings. It costs about as much as ten other calls.
    ///
    /// # Errors
    /// `NotSupported` if the table's version is newer than the library.
    #[doc(alias(
        "rsmi_dev_gpu_metrics_info_get",
        "amdsmi_get_gpu_metrics_info",
        "gpu_metrics"
    ))]
    pub fn metrics(self) -> Result<GpuMetrics> {
        self.read("the metrics table", |pass| pass.metrics().cloned())
    }
}
