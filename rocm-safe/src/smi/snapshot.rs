//! The usual readings of a GPU, in one value.

use super::{Clock, Device, EccCounts, MemoryKind, PerformanceLevel, PowerDraw, TemperatureSensor};
use crate::units::{Bytes, Energy, Frequency, Percent, Power, Rpm, Temperature, Voltage};
use crate::{Error, PciAddress, Result, ResultExt};

record! {
    /// What a monitor shows of one GPU. Each field may be absent on its own.
    ///
    /// With the `serde` feature it serializes as a map with the getters' names for keys.
    Snapshot {
        /// The GPU.
        device: Device,
        /// See [`Device::pci_address`].
        pci_address: Option<PciAddress>,
        /// See [`TemperatureSensor::Edge`].
        edge_temperature: Option<Temperature>,
        /// See [`TemperatureSensor::Junction`].
        junction_temperature: Option<Temperature>,
        /// See [`TemperatureSensor::Memory`].
        memory_temperature: Option<Temperature>,
        /// See [`Device::power`].
        power: Option<PowerDraw>,
        /// See [`Device::power_cap`].
        power_cap: Option<Power>,
        /// See [`Device::energy`].
        energy: Option<Energy>,
        /// See [`Device::voltage`].
        voltage: Option<Voltage>,
        /// See [`Device::fan_rpm`].
        fan_rpm: Option<Rpm>,
        /// See [`Clock::System`].
        system_clock: Option<Frequency>,
        /// See [`Clock::Memory`].
        memory_clock: Option<Frequency>,
        /// See [`Device::performance_level`].
        performance_level: Option<PerformanceLevel>,
        /// See [`Device::utilization`].
        utilization: Option<Percent>,
        /// See [`Device::memory_utilization`].
        memory_utilization: Option<Percent>,
        /// The VRAM in use.
        vram_used: Option<Bytes>,
        /// The size of VRAM.
        vram_total: Option<Bytes>,
        /// See [`Device::pcie_replays`].
        pcie_replays: Option<u64>,
        /// The sum of [`Device::ecc_counts`] over the blocks that count.
        ecc_counts: Option<EccCounts>,
        ..
        name: Option<String>,
        failures: Failures,
    }
}

impl Snapshot {
    /// See [`Device::name`].
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The error of each field that is absent because reading it failed. What the GPU merely
    /// lacks is not a failure. They serialize as their messages.
    pub fn failures(&self) -> &[Error] {
        &self.failures.0
    }
}

/// Compares and serializes as the messages.
#[derive(Clone, Debug)]
pub(super) struct Failures(Vec<Error>);

impl Failures {
    fn keep<T>(&mut self, reading: Result<T>) -> Option<T> {
        reading.supported().unwrap_or_else(|error| {
            self.0.push(error);
            None
        })
    }

    fn messages(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(Error::to_string)
    }
}

impl PartialEq for Failures {
    fn eq(&self, other: &Self) -> bool {
        self.messages().eq(other.messages())
    }
}

impl Eq for Failures {}

#[cfg(feature = "serde")]
impl serde::Serialize for Failures {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.messages())
    }
}

impl Device {
    /// Takes the usual readings, one after another. None of them is the one that blocks.
    pub fn snapshot(self) -> Snapshot {
        let mut failures = Failures(Vec::new());
        Snapshot {
            device: self,
            name: failures.keep(self.name()),
            pci_address: failures.keep(self.pci_address()),
            edge_temperature: failures.keep(self.temperature(TemperatureSensor::Edge)),
            junction_temperature: failures.keep(self.temperature(TemperatureSensor::Junction)),
            memory_temperature: failures.keep(self.temperature(TemperatureSensor::Memory)),
            power: failures.keep(self.power()),
            power_cap: failures.keep(self.power_cap()),
            energy: failures.keep(self.energy()),
            voltage: failures.keep(self.voltage()),
            fan_rpm: failures.keep(self.fan_rpm()),
            system_clock: failures.keep(self.clock(Clock::System)),
            memory_clock: failures.keep(self.clock(Clock::Memory)),
            performance_level: failures.keep(self.performance_level()),
            utilization: failures.keep(self.utilization()),
            memory_utilization: failures.keep(self.memory_utilization()),
            vram_used: failures.keep(self.memory_used(MemoryKind::Vram)),
            vram_total: failures.keep(self.memory_total(MemoryKind::Vram)),
            pcie_replays: failures.keep(self.pcie_replays()),
            ecc_counts: failures.keep(self.ecc_total()).flatten(),
            failures,
        }
    }

    fn ecc_total(self) -> Result<Option<EccCounts>> {
        let mut counts = Vec::new();
        for block in self.ecc_blocks()? {
            counts.extend(self.ecc_counts(block).supported()?);
        }
        Ok(counts.into_iter().reduce(|a, b| EccCounts {
            correctable: a.correctable.saturating_add(b.correctable),
            uncorrectable: a.uncorrectable.saturating_add(b.uncorrectable),
        }))
    }
}
