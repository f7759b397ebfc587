//! The usual readings of a GPU, in one value.

use super::fault::{Fault, Raw};
use super::sysfs::{Number, Reader};
use super::{
    Clock, Device, EccCounts, GpuState, MemoryKind, Partition, PcieLevel, PerformanceLevel,
    PowerDraw, TemperatureMetric, TemperatureSensor, Throttling,
};
use crate::units::{Bytes, Energy, Frequency, Percent, Power, Rpm, Temperature, Voltage};
use crate::{Error, PciAddress};

record! {
    /// What a monitor shows of one GPU. Each field may be absent on its own.
    ///
    /// With the `serde` feature it serializes as a map with the getters' names for keys, and
    /// deserializes from that on any machine.
    ///
    /// [`Device::snapshot`] has an example.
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
        /// See [`Device::clock`].
        system_clock: Option<Frequency>,
        /// See [`Device::clock`].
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
        /// The host memory that is mapped to the GPU.
        gtt_used: Option<Bytes>,
        /// The most host memory that can be mapped to it.
        gtt_total: Option<Bytes>,
        /// See [`Device::pcie_link`].
        pcie_link: Option<PcieLevel>,
        /// See [`Device::partition`].
        partition: Option<Partition>,
        ..
        name: Option<String>,
        failures: Failures,
        state: GpuState,
        throttling: Option<Throttling>,
        unique_id: Option<UniqueId>,
    }
}

impl Snapshot {
    /// See [`Device::state`].
    pub fn state(&self) -> GpuState {
        self.state
    }

    /// See [`Device::throttling`].
    pub fn throttling(&self) -> Option<&Throttling> {
        self.throttling.as_ref()
    }

    /// See [`Device::unique_id`]. It serializes as 16 hexadecimal digits, since many readers of
    /// JSON round a number of this size.
    pub fn unique_id(&self) -> Option<u64> {
        self.unique_id.map(|id| id.0)
    }

    /// See [`Device::name`].
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The error of each field that is absent because reading it failed. What the GPU merely
    /// lacks is not a failure, and a GPU that is asleep or lost says so once. They serialize as
    /// their messages, and deserialize as [`Error::Call`].
    pub fn failures(&self) -> &[Error] {
        &self.failures.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct UniqueId(u64);

#[cfg(feature = "serde")]
impl serde::Serialize for UniqueId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", self.0))
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for UniqueId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = String::deserialize(deserializer)?;
        u64::from_str_radix(&digits, 16)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

/// Compares and serializes as the messages.
#[derive(Clone, Debug)]
pub(super) struct Failures(Vec<Error>);

impl Failures {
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

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Failures {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let error = |message: String| Error::Call(crate::error::Detail::new(message));
        let messages = Vec::deserialize(deserializer)?;
        Ok(Self(messages.into_iter().map(error).collect()))
    }
}

/// A snapshot that is being taken.
struct Taking {
    device: Device,
    reader: Option<Reader>,
    failures: Vec<Error>,
    has_told_state: bool,
}

impl Taking {
    fn read<T>(&mut self, what: &str, read: impl FnOnce(&mut Reader) -> Raw<T>) -> Option<T> {
        let fault = match read(self.reader.as_mut()?) {
            Ok(value) => return Some(value),
            Err(fault) => fault,
        };
        let is_repeat = matches!(fault, Fault::Asleep | Fault::Lost)
            && std::mem::replace(&mut self.has_told_state, true);
        if !fault.is_unsupported() && !is_repeat {
            self.failures.push(self.device.error(what, fault));
        }
        None
    }

    fn number<T: TryFrom<u64>>(&mut self, what: &str, file: Number) -> Option<T> {
        self.read(what, |reader| reader.narrow(file))
    }

    fn heat(&mut self, what: &str, sensor: TemperatureSensor) -> Option<Temperature> {
        self.read(what, |gpu| {
            gpu.temperature(sensor, TemperatureMetric::Current)
        })
    }
}

impl Device {
    /// Takes the usual readings, one after another. None of them blocks, or wakes the GPU.
    ///
    /// ```no_run
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// let now = gpu.snapshot();
    /// assert_eq!(now.device(), gpu);
    /// if let (Some(used), Some(total)) = (now.vram_used(), now.vram_total()) {
    ///     println!("{}: {used:.1} of {total:.1}", now.name().unwrap_or("GPU"));
    /// }
    /// // What the board merely lacks is not among these.
    /// for failure in now.failures() {
    ///     eprintln!("{failure}");
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn snapshot(self) -> Snapshot {
        let reader = self.reader();
        let mut take = Taking {
            device: self,
            failures: Vec::from_iter(reader.as_ref().err().cloned()),
            reader: reader.ok(),
            has_told_state: false,
        };
        Snapshot {
            device: self,
            name: take.read("the name", Reader::name),
            pci_address: take.read("the PCI address", |gpu| Ok(gpu.pci_address())),
            unique_id: take
                .number("the unique id", Number::UNIQUE_ID)
                .map(UniqueId),
            partition: take.read("the partition", Reader::partition),
            edge_temperature: take.heat("the edge temperature", TemperatureSensor::Edge),
            junction_temperature: take
                .heat("the junction temperature", TemperatureSensor::Junction),
            memory_temperature: take.heat("the memory temperature", TemperatureSensor::Memory),
            power: take.read("the power", Reader::power),
            power_cap: take
                .number("the power cap", Number::CAP)
                .map(Power::from_microwatts),
            energy: take.read("the energy", Reader::energy),
            voltage: take
                .number("the voltage", Number::VOLTAGE)
                .map(Voltage::from_millivolts),
            fan_rpm: take.number("the fan speed", Number::FAN_RPM).map(Rpm::new),
            system_clock: take.read("the system clock", |reader| reader.clock(Clock::System)),
            memory_clock: take.read("the memory clock", |reader| reader.clock(Clock::Memory)),
            performance_level: take.read("the performance level", Reader::performance_level),
            throttling: take.read("the throttling", Reader::throttling),
            utilization: take.read("the utilisation", Reader::load),
            memory_utilization: take
                .number("the memory utilisation", Number::MEMORY_BUSY)
                .map(Percent::new),
            vram_used: take.read("the VRAM usage", |gpu| gpu.memory_used(MemoryKind::Vram)),
            vram_total: take.read("the VRAM size", |gpu| gpu.memory_total(MemoryKind::Vram)),
            gtt_used: take.read("the GTT usage", |gpu| gpu.memory_used(MemoryKind::Gtt)),
            gtt_total: take.read("the GTT size", |gpu| gpu.memory_total(MemoryKind::Gtt)),
            pcie_link: take.read("the PCIe link", Reader::pcie_link),
            pcie_replays: take.number("the PCIe replay count", Number::PCIE_REPLAYS),
            ecc_counts: take.read("the error counts", Reader::ecc_total),
            // Last, since the GPU may have gone while it was being read.
            state: take.reader.as_mut().map_or(GpuState::Lost, Reader::state),
            failures: Failures(take.failures),
        }
    }
}
