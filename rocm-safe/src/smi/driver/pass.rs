//! What can be asked of a GPU, and one round of asking in which no call is made twice.

use super::{Driver, Fault, NO_VALUE, Raw};
use crate::smi::{
    Clock, EccBlock, FirmwareBlock, GpuMetrics, MemoryKind, TemperatureMetric, TemperatureSensor,
};

/// A reading, in rocm_smi's units. A `u32` is another GPU's index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::smi) enum Item {
    /// Major, minor and patch, in 16 bits each.
    LibraryVersion,
    DeviceId,
    VendorId,
    SubsystemId,
    SubsystemVendorId,
    Revision,
    UniqueId,
    PciId,
    RenderMinor,
    KfdNode,
    KfdGpuId,
    PartitionId,
    NumaNode,
    Firmware(FirmwareBlock),
    Busy,
    MemoryBusy,
    MemoryTotal(MemoryKind),
    MemoryUsed(MemoryKind),
    Temperature(TemperatureSensor, TemperatureMetric),
    Voltage,
    FanRpm,
    FanDuty,
    FanDutyMax,
    AveragePower,
    CurrentPower,
    PowerCap,
    PowerCapDefault,
    PowerCapMin,
    PowerCapMax,
    PerformanceLevel,
    Overdrive,
    Profiles,
    Profile,
    EccEnabled,
    Correctable(EccBlock),
    Uncorrectable(EccBlock),
    PcieReplays,
    PcieSent,
    PcieReceived,
    PciePayload,
    Hive,
    XgmiMin(u32),
    XgmiMax(u32),
    LinkHops(u32),
    LinkKind(u32),
    LinkWeight(u32),
    PeerAccess(u32),
    Text(Text),
    Clock(Clock),
    PcieLevels,
    Metrics,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::smi) enum Text {
    DriverVersion,
    Name,
    Brand,
    VendorName,
    SubsystemName,
    Serial,
    Vbios,
    VramVendor,
    ComputePartition,
    MemoryPartition,
}

impl Item {
    /// The outputs of the throughput call. Both libraries name the first "sent", but pass on the
    /// kernel's numbers in the kernel's order.
    pub const THROUGHPUT: [Self; 3] = [Self::PcieReceived, Self::PcieSent, Self::PciePayload];

    /// Whether `value` is a reading, and not one of the ways of saying that there is none.
    fn is_reading(self, value: u64) -> bool {
        value != u64::MAX
            && match self {
                Self::Temperature(..) => value as i64 > -273_000,
                Self::Busy | Self::MemoryBusy => value <= 100,
                Self::PerformanceLevel => value <= 8,
                // The second die of an MI250 has no power sensor, and says 0.
                Self::AveragePower
                | Self::CurrentPower
                | Self::PowerCap
                | Self::PowerCapDefault
                | Self::PowerCapMax
                | Self::UniqueId
                | Self::Hive
                | Self::Profiles
                | Self::XgmiMax(_) => value != 0,
                _ => true,
            }
    }
}

/// The rows of a clock's table, or of the PCIe link's.
#[derive(Clone, Debug)]
pub(in crate::smi) struct Levels {
    /// Hertz, or transfers a second.
    pub rates: Vec<u64>,
    /// Empty for a clock.
    pub lanes: Vec<u32>,
    pub current: Option<usize>,
    /// Whether the first row is deep sleep, which cannot be chosen.
    pub sleeps: bool,
}

impl Levels {
    /// `count` and `current` are as the library gave them, and so may be past the arrays' ends.
    pub(super) fn new(
        count: u32,
        current: u32,
        sleeps: bool,
        rates: &[u64],
        lanes: &[u32],
    ) -> Raw<Self> {
        let count = count as usize;
        let rates = rates.get(..count).ok_or(super::sysfs::TOO_MANY_LEVELS)?;
        let lanes = lanes.get(..count).unwrap_or_default();
        // In place of a PCIe table that they cannot read, the libraries make up this one.
        let invented = count == 24 && lanes.chunks(6).all(|row| row == [1, 2, 4, 8, 12, 16]);
        if count == 0 || (invented && !lanes.is_empty()) {
            return Err(super::sysfs::NO_LEVELS);
        }
        Ok(Self {
            rates: rates.to_vec(),
            lanes: lanes.to_vec(),
            current: Some(current as usize).filter(|&row| row < count),
            sleeps,
        })
    }
}

pub(in crate::smi) enum Datum {
    Number(u64),
    Text(String),
    Levels(Box<Levels>),
    Metrics(Box<GpuMetrics>),
}

/// What the calls so far have given.
#[derive(Default)]
pub(in crate::smi) struct Found(Vec<(Item, Raw<Datum>)>);

impl Found {
    pub(super) fn numbers<const N: usize>(&mut self, items: [Item; N], values: Raw<[u64; N]>) {
        for (place, item) in items.into_iter().enumerate() {
            self.number(item, values.map(|values| values[place]));
        }
    }

    pub(super) fn number(&mut self, item: Item, value: Raw<u64>) {
        let value = value.and_then(|value| item.is_reading(value).then_some(value).ok_or(NO_VALUE));
        self.0.push((item, value.map(Datum::Number)));
    }

    pub(super) fn text(&mut self, text: Text, value: Raw<String>) {
        self.0.push((Item::Text(text), value.map(Datum::Text)));
    }

    pub(super) fn levels(&mut self, item: Item, value: Raw<Levels>) {
        self.0.push((item, value.map(Box::new).map(Datum::Levels)));
    }

    pub(super) fn metrics(&mut self, value: Raw<GpuMetrics>) {
        // For a table that it does not know, amd-smi gives success and writes nothing.
        let value = value.and_then(|table| match table.version() {
            (0 | 0xff, _) => Err(Fault::library("the library does not know this table")),
            _ => Ok(table),
        });
        self.0
            .push((Item::Metrics, value.map(Box::new).map(Datum::Metrics)));
    }
}

/// One round of readings of one GPU.
pub(in crate::smi) struct Pass {
    driver: &'static dyn Driver,
    gpu: u32,
    found: Found,
}

impl Pass {
    pub fn new(driver: &'static dyn Driver, gpu: u32) -> Self {
        Self {
            driver,
            gpu,
            found: Found::default(),
        }
    }

    /// How many GPUs the machine has.
    pub fn gpus(&self) -> u32 {
        self.driver.gpus().len() as u32
    }

    /// Starts the next round.
    pub fn clear(&mut self) {
        self.found.0.clear();
    }

    fn get(&mut self, item: Item) -> Raw<&Datum> {
        let find = |found: &Found| found.0.iter().rposition(|(known, _)| *known == item);
        let place = find(&self.found).or_else(|| {
            self.driver.read(self.gpu, item, &mut self.found);
            find(&self.found)
        });
        let (_, datum) = &self.found.0[place.ok_or(NO_VALUE)?];
        datum.as_ref().map_err(|fault| *fault)
    }

    pub fn number(&mut self, item: Item) -> Raw<u64> {
        match self.get(item)? {
            Datum::Number(0) if item == Item::MemoryUsed(MemoryKind::Vram) => self.driver.gpus()
                [self.gpu as usize]
                .vet_unused_vram()
                .map(|()| 0),
            Datum::Number(number) => Ok(*number),
            _ => Err(NO_VALUE),
        }
    }

    pub fn text(&mut self, text: Text) -> Raw<String> {
        match self.get(Item::Text(text))? {
            Datum::Text(text) => Ok(text.clone()),
            _ => Err(NO_VALUE),
        }
    }

    pub fn levels(&mut self, item: Item) -> Raw<&Levels> {
        match self.get(item)? {
            Datum::Levels(levels) => Ok(levels),
            _ => Err(NO_VALUE),
        }
    }

    pub fn metrics(&mut self) -> Raw<&GpuMetrics> {
        match self.get(Item::Metrics)? {
            Datum::Metrics(metrics) => Ok(metrics),
            _ => Err(NO_VALUE),
        }
    }

    /// Thousandths of a degree. One metrics table serves every stack of HBM.
    pub fn temperature(
        &mut self,
        sensor: TemperatureSensor,
        metric: TemperatureMetric,
    ) -> Raw<i64> {
        match (sensor as usize).checked_sub(TemperatureSensor::Hbm0 as usize) {
            None => Ok(self.number(Item::Temperature(sensor, metric))? as i64),
            Some(stack) if metric == TemperatureMetric::Current => {
                let temperature = self.metrics()?.hbm_temperatures()[stack];
                Ok(temperature.ok_or(NO_VALUE)?.millicelsius())
            }
            Some(_) => Err(Fault::device(
                "HBM sensors tell only the current temperature",
            )),
        }
    }

    /// The least and greatest of a range. Without a greatest, a least of 0 is no reading.
    pub fn range(&mut self, least: Item, greatest: Item) -> Raw<[u64; 2]> {
        Ok([self.number(least)?, self.number(greatest)?])
    }

    /// Whether PCIe throughput can be read, without the second that reading takes.
    pub fn has_throughput(&self) -> Raw<()> {
        self.driver.gpus()[self.gpu as usize].has_throughput()
    }
}
