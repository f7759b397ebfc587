//! What can be asked of a GPU.

use super::fault::{Fault, NO_VALUE, Raw};
use super::{EccBlock, FirmwareBlock, MemoryKind, TemperatureMetric, TemperatureSensor};

/// A number, in rocm_smi's units. A `u32` is another GPU's index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Item {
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Text {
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

    /// Refuses the ways of saying that there is no reading.
    pub fn screen(self, value: u64) -> Raw<u64> {
        self.is_reading(value).then_some(value).ok_or(NO_VALUE)
    }

    /// The same question about the GPU that `renumber` gives, if it is about another GPU.
    pub fn with_peer(mut self, renumber: impl FnOnce(u32) -> Raw<u32>) -> Raw<Self> {
        if let Self::XgmiMin(peer)
        | Self::XgmiMax(peer)
        | Self::LinkHops(peer)
        | Self::LinkKind(peer)
        | Self::LinkWeight(peer)
        | Self::PeerAccess(peer) = &mut self
        {
            *peer = renumber(*peer)?;
        }
        Ok(self)
    }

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

impl Text {
    /// Whether the library may find it where the driver has no file for it.
    pub fn is_looked_up(self) -> bool {
        match self {
            Self::Name | Self::Brand | Self::VendorName | Self::SubsystemName => true,
            Self::Serial
            | Self::Vbios
            | Self::VramVendor
            | Self::ComputePartition
            | Self::MemoryPartition => false,
        }
    }

    pub fn is_partition_mode(self) -> bool {
        matches!(self, Self::ComputePartition | Self::MemoryPartition)
    }
}

/// The rows of a clock's table, or of the PCIe link's.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Levels {
    /// Hertz, or transfers a second.
    pub rates: Vec<u64>,
    /// Empty for a clock.
    pub lanes: Vec<u32>,
    /// The row in use.
    pub current: Option<usize>,
    /// The rate in use. It may lie between the rows.
    pub rate: Option<u64>,
    /// Whether the first row is deep sleep, which cannot be chosen.
    pub sleeps: bool,
    /// Whether it has a row with no number, or not just one star. The libraries abort on those.
    pub is_irregular: bool,
}

impl Levels {
    /// The most that the libraries have room for, besides deep sleep.
    pub const MOST: usize = 32;
    pub const NONE: Fault = Fault::device("the driver lists no levels");
    pub const TOO_MANY: Fault =
        Fault::library("the driver lists more levels than the library has room for");

    pub fn rate_in_use(&self) -> Raw<u64> {
        self.rate.ok_or(Fault::Unreadable(
            "the driver marks no level as the one in use",
        ))
    }
}
