//! The usual readings of a GPU, in one value.

use super::fault::{Fault, NO_VALUE, Raw};
use super::item::Item;
use super::round::Round;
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
        /// The host memory that is mapped to the GPU.
        gtt_used: Option<Bytes>,
        /// The most that can be.
        gtt_total: Option<Bytes>,
        /// See [`Device::pcie_link`].
        pcie_link: Option<PcieLevel>,
        /// See [`Device::partition`].
        partition: Option<Partition>,
        ..
        name: Option<String>,
        failures: Failures,
        #[cfg_attr(feature = "serde", serde(default = "active"))]
        state: GpuState,
        throttling: Option<Throttling>,
        unique_id: Option<UniqueId>,
    }
}

/// The state of a snapshot that was written before snapshots had one.
#[cfg(feature = "serde")]
fn active() -> GpuState {
    GpuState::Active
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
        Ok(Self(
            Vec::deserialize(deserializer)?
                .into_iter()
                .map(error)
                .collect(),
        ))
    }
}

/// A snapshot that is being taken.
struct Taking {
    device: Device,
    round: Option<Round>,
    failures: Vec<Error>,
    has_told_state: bool,
}

impl Taking {
    fn read<T>(&mut self, what: &str, read: impl FnOnce(&mut Round) -> Raw<T>) -> Option<T> {
        let fault = match read(self.round.as_mut()?) {
            Ok(value) => return Some(value),
            Err(fault) => fault,
        };
        let is_repeat = matches!(fault, Fault::Asleep | Fault::Lost)
            && std::mem::replace(&mut self.has_told_state, true);
        if !fault.is_lack() && !is_repeat {
            self.failures.push(self.device.error(what, fault));
        }
        None
    }

    fn number<T: TryFrom<u64>>(&mut self, what: &str, item: Item) -> Option<T> {
        self.read(what, |round| {
            round.number(item)?.try_into().or(Err(NO_VALUE))
        })
    }

    fn heat(&mut self, what: &str, sensor: TemperatureSensor) -> Option<Temperature> {
        let heat = self.read(what, |round| {
            round.temperature(sensor, TemperatureMetric::Current)
        });
        heat.map(Temperature::from_millicelsius)
    }

    fn memory(&mut self, what: &str, item: Item) -> Option<Bytes> {
        self.number(what, item).map(Bytes::new)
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
        let round = self.round();
        let mut take = Taking {
            device: self,
            failures: Vec::from_iter(round.as_ref().err().cloned()),
            round: round.ok(),
            has_told_state: false,
        };
        Snapshot {
            device: self,
            name: take.read("the name", Round::name),
            pci_address: take.read("the PCI address", Round::pci_address),
            unique_id: take.number("the unique id", Item::UniqueId).map(UniqueId),
            partition: take.read("the partition", Round::partition),
            edge_temperature: take.heat("the edge temperature", TemperatureSensor::Edge),
            junction_temperature: take
                .heat("the junction temperature", TemperatureSensor::Junction),
            memory_temperature: take.heat("the memory temperature", TemperatureSensor::Memory),
            power: take.read("the power", Round::power),
            power_cap: take
                .number("the power cap", Item::PowerCap)
                .map(Power::from_microwatts),
            energy: take.read("the energy", Round::energy),
            voltage: take
                .number("the voltage", Item::Voltage)
                .map(Voltage::from_millivolts),
            fan_rpm: take.number("the fan speed", Item::FanRpm).map(Rpm::new),
            system_clock: take.read("the system clock", |round| round.clock(Clock::System)),
            memory_clock: take.read("the memory clock", |round| round.clock(Clock::Memory)),
            performance_level: take.read("the performance level", Round::performance_level),
            throttling: take.read("the throttling", Round::throttling),
            utilization: take.number("the utilisation", Item::Busy).map(Percent::new),
            memory_utilization: take
                .number("the memory utilisation", Item::MemoryBusy)
                .map(Percent::new),
            vram_used: take.memory("the VRAM usage", Item::MemoryUsed(MemoryKind::Vram)),
            vram_total: take.memory("the VRAM size", Item::MemoryTotal(MemoryKind::Vram)),
            gtt_used: take.memory("the GTT usage", Item::MemoryUsed(MemoryKind::Gtt)),
            gtt_total: take.memory("the GTT size", Item::MemoryTotal(MemoryKind::Gtt)),
            pcie_link: take.read("the PCIe link", Round::pcie_link),
            pcie_replays: take.number("the PCIe replay count", Item::PcieReplays),
            ecc_counts: take.read("the error counts", ecc_total),
            // Last, since the GPU may have gone while it was being read.
            state: take.round.as_mut().map_or(GpuState::Lost, Round::state),
            failures: Failures(take.failures),
        }
    }
}

fn ecc_total(round: &mut Round) -> Raw<EccCounts> {
    let mut counts = Vec::new();
    for block in round.ecc_blocks()? {
        match round.ecc_counts(block) {
            Err(fault) if fault.is_lack() => {}
            found => counts.push(found?),
        }
    }
    let sum = counts.into_iter().reduce(|a, b| EccCounts {
        correctable: a.correctable.saturating_add(b.correctable),
        uncorrectable: a.uncorrectable.saturating_add(b.uncorrectable),
        deferred: a
            .deferred
            .into_iter()
            .chain(b.deferred)
            .reduce(u64::saturating_add),
    });
    sum.ok_or(NO_VALUE)
}
