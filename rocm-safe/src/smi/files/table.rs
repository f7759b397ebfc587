//! The binary `gpu_metrics` file: where each version of it keeps each field.

use crate::smi::fault::{MALFORMED, NO_VALUE, Raw};
use crate::smi::{Violation, Violation as V};
use Field::*;

/// In the table's own units, which [`GpuMetrics`](crate::smi::GpuMetrics) converts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::smi) enum Field {
    Timestamp,
    EdgeHeat,
    JunctionHeat,
    MemoryHeat,
    HbmHeat,
    GfxRegulatorHeat,
    SocRegulatorHeat,
    MemoryRegulatorHeat,
    Busy,
    MemoryBusy,
    MediaBusy,
    AveragePower,
    CurrentPower,
    Energy,
    SystemClock,
    SocClock,
    MemoryClock,
    AverageSystemClock,
    AverageMemoryClock,
    GfxVoltage,
    SocVoltage,
    MemoryVoltage,
    /// In bits that differ between chips.
    ThrottleStatus,
    /// In the driver's own bits.
    ThrottleReasons,
    /// How often the firmware has looked for violations.
    Samples,
    Violations(Violation),
    PcieLanes,
    PcieRate,
    XgmiRead,
    XgmiWritten,
    XgmiStatus,
    /// One for each compute die, and for each video engine.
    DieBusy,
    VideoBusy,
    /// The same, for one partition.
    PartitionBusy(u32),
    PartitionVideoBusy(u32),
}

/// A field, its offset, the bytes of one value, and how many values it has.
type Position = (Field, usize, usize, usize);

#[rustfmt::skip]
mod layout {
    use super::*;

    pub const V1_0: &[Position] = &[
        (Timestamp, 8, 8, 1), (EdgeHeat, 16, 2, 1), (JunctionHeat, 18, 2, 1), (MemoryHeat, 20, 2, 1),
        (GfxRegulatorHeat, 22, 2, 1), (SocRegulatorHeat, 24, 2, 1), (MemoryRegulatorHeat, 26, 2, 1),
        (Busy, 28, 2, 1), (MemoryBusy, 30, 2, 1), (MediaBusy, 32, 2, 1), (AveragePower, 34, 2, 1),
        (Energy, 36, 4, 1), (PcieLanes, 74, 1, 1), (PcieRate, 75, 1, 1),
    ];
    pub const V1_CLOCKS: &[Position] = &[
        (AverageSystemClock, 40, 2, 1), (AverageMemoryClock, 44, 2, 1), (SystemClock, 54, 2, 1),
        (SocClock, 56, 2, 1), (MemoryClock, 58, 2, 1), (ThrottleStatus, 68, 4, 1),
    ];
    pub const V1_1: &[Position] = &[
        (EdgeHeat, 4, 2, 1), (JunctionHeat, 6, 2, 1), (MemoryHeat, 8, 2, 1),
        (GfxRegulatorHeat, 10, 2, 1), (SocRegulatorHeat, 12, 2, 1), (MemoryRegulatorHeat, 14, 2, 1),
        (Busy, 16, 2, 1), (MemoryBusy, 18, 2, 1), (MediaBusy, 20, 2, 1), (AveragePower, 22, 2, 1),
        (Energy, 24, 8, 1), (Timestamp, 32, 8, 1), (PcieLanes, 74, 2, 1), (PcieRate, 76, 2, 1),
        (HbmHeat, 88, 2, 4),
    ];
    pub const V1_3: &[Position] = &[
        (SocVoltage, 104, 2, 1), (GfxVoltage, 106, 2, 1), (MemoryVoltage, 108, 2, 1),
        (ThrottleReasons, 112, 8, 1),
    ];

    pub const MI300: &[Position] = &[
        (JunctionHeat, 4, 2, 1), (MemoryHeat, 6, 2, 1), (SocRegulatorHeat, 8, 2, 1),
        (CurrentPower, 10, 2, 1), (Busy, 12, 2, 1), (MemoryBusy, 14, 2, 1),
    ];
    pub const V1_4: &[Position] = &[
        (VideoBusy, 16, 2, 4), (Energy, 24, 8, 1), (Timestamp, 32, 8, 1), (ThrottleStatus, 40, 4, 1),
        (PcieLanes, 48, 2, 1), (PcieRate, 50, 2, 1), (XgmiRead, 104, 8, 8), (XgmiWritten, 168, 8, 8),
        (SystemClock, 240, 2, 1), (SocClock, 256, 2, 1), (MemoryClock, 280, 2, 1),
    ];
    pub const V1_5: &[Position] = &[
        (VideoBusy, 16, 2, 4), (Energy, 88, 8, 1), (Timestamp, 96, 8, 1), (ThrottleStatus, 104, 4, 1),
        (PcieLanes, 112, 2, 1), (PcieRate, 114, 2, 1), (XgmiRead, 176, 8, 8), (XgmiWritten, 240, 8, 8),
        (SystemClock, 312, 2, 1), (SocClock, 328, 2, 1), (MemoryClock, 352, 2, 1),
    ];
    /// From 1.7 on, these lie 8 bytes further.
    pub const V1_6_SUMS: &[Position] = &[
        (Energy, 16, 8, 1), (Timestamp, 24, 8, 1), (Samples, 32, 4, 1),
        (Violations(V::ProcessorHot), 36, 4, 1), (Violations(V::Power), 40, 4, 1),
        (Violations(V::SocketTemperature), 44, 4, 1), (Violations(V::RegulatorTemperature), 48, 4, 1),
        (Violations(V::HbmTemperature), 52, 4, 1), (PcieLanes, 60, 2, 1), (PcieRate, 62, 2, 1),
        (XgmiRead, 128, 8, 8), (XgmiWritten, 192, 8, 8),
    ];
    /// From 1.7 on, these lie 32 bytes further.
    pub const V1_6_CLOCKS: &[Position] =
        &[(SystemClock, 264, 2, 1), (SocClock, 280, 2, 1), (MemoryClock, 304, 2, 1)];
    pub const V1_7: &[Position] = &[(XgmiStatus, 264, 2, 8)];

    pub const V2_0: &[Position] =
        &[(Timestamp, 8, 8, 1), (EdgeHeat, 16, 2, 1), (Busy, 40, 2, 1), (MediaBusy, 42, 2, 1)];
    pub const V2_1: &[Position] =
        &[(EdgeHeat, 4, 2, 1), (Busy, 28, 2, 1), (MediaBusy, 30, 2, 1), (Timestamp, 32, 8, 1)];
    /// In 2.0, these lie 4 bytes further.
    pub const V2_CLOCKS: &[Position] = &[
        (AveragePower, 40, 2, 1), (AverageSystemClock, 64, 2, 1), (AverageMemoryClock, 68, 2, 1),
        (SystemClock, 76, 2, 1), (SocClock, 78, 2, 1), (MemoryClock, 80, 2, 1),
        (ThrottleStatus, 108, 4, 1),
    ];
    pub const V2_2: &[Position] = &[(ThrottleReasons, 120, 8, 1)];
    pub const V2_4: &[Position] = &[(SocVoltage, 154, 2, 1), (GfxVoltage, 156, 2, 1)];
    pub const V3_0: &[Position] = &[
        (EdgeHeat, 4, 2, 1), (Busy, 42, 2, 1), (MediaBusy, 44, 2, 1), (Timestamp, 104, 8, 1),
        (AveragePower, 112, 4, 1), (AverageSystemClock, 174, 2, 1), (AverageMemoryClock, 186, 2, 1),
        (Violations(V::ProcessorHot), 228, 4, 1), (Violations(V::SustainedPower), 232, 4, 1),
        (Violations(V::FastPower), 236, 4, 1), (Violations(V::SlowPower), 240, 4, 1),
        (Violations(V::CoreTemperature), 244, 4, 1), (Violations(V::GfxTemperature), 248, 4, 1),
        (Violations(V::SocTemperature), 252, 4, 1),
    ];

    /// A partition's own table, `xcp_metrics`.
    pub const PARTITION_1_0: &[Position] = &[(DieBusy, 48, 4, 8), (VideoBusy, 160, 2, 4)];

    /// The numbers of the fields in a table that describes itself.
    pub const TAGS: &[(u64, Field)] = &[
        (0, JunctionHeat), (1, MemoryHeat), (2, SocRegulatorHeat), (3, CurrentPower), (4, Busy),
        (5, MemoryBusy), (7, Energy), (8, Timestamp), (9, Samples), (10, Violations(V::ProcessorHot)),
        (11, Violations(V::Power)), (12, Violations(V::SocketTemperature)),
        (13, Violations(V::RegulatorTemperature)), (14, Violations(V::HbmTemperature)),
        (16, PcieLanes), (17, PcieRate), (29, XgmiRead), (30, XgmiWritten), (31, XgmiStatus),
        (33, SystemClock), (34, SocClock), (37, MemoryClock), (40, DieBusy), (42, VideoBusy),
    ];
}

/// The fields of one table that have a value.
#[derive(Clone, Debug)]
pub(in crate::smi) struct Table {
    pub version: (u8, u8),
    /// With each value's place in its array.
    values: Vec<(Field, usize, u64)>,
}

impl Table {
    pub fn empty(version: (u8, u8)) -> Self {
        let values = Vec::with_capacity(32);
        Self { version, values }
    }

    pub fn add(&mut self, field: Field, values: impl IntoIterator<Item = Option<u64>>) {
        let values = values.into_iter().enumerate();
        self.values
            .extend(values.filter_map(|(place, value)| Some((field, place, value?))));
    }

    pub fn at(&self, field: Field, place: usize) -> Option<u64> {
        let is_it = |value: &&(Field, usize, u64)| (value.0, value.1) == (field, place);
        Some(self.values.iter().find(is_it)?.2)
    }

    pub fn get(&self, field: Field) -> Option<u64> {
        self.at(field, 0)
    }

    /// The mean of the percentages in the fields that `is_wanted` picks.
    pub fn mean(&self, is_wanted: impl Fn(Field) -> bool) -> Option<u64> {
        let wanted = self
            .values
            .iter()
            .filter(|value| is_wanted(value.0) && value.2 <= 100);
        let (sum, count) = wanted.fold((0, 0), |(sum, count), value| (sum + value.2, count + 1));
        (sum + count / 2).checked_div(count)
    }

    /// Whether any field has a value. None has, in a version that we do not know.
    pub fn is_known(&self) -> bool {
        !self.values.is_empty()
    }

    /// Reads `gpu_metrics`.
    pub fn of_chip(file: &[u8]) -> Raw<Self> {
        use layout::*;

        let (mut table, bytes) = Self::header(file)?;
        let parts: &[(&[Position], usize)] = match table.version {
            (1, 0) => &[(V1_0, 0), (V1_CLOCKS, 0)],
            (1, 1 | 2) => &[(V1_1, 0), (V1_CLOCKS, 0)],
            (1, 3) => &[(V1_1, 0), (V1_CLOCKS, 0), (V1_3, 0)],
            (1, 4) => &[(MI300, 0), (V1_4, 0)],
            (1, 5) => &[(MI300, 0), (V1_5, 0)],
            (1, 6) => &[(MI300, 0), (V1_6_SUMS, 0), (V1_6_CLOCKS, 0)],
            (1, 7 | 8) => &[(MI300, 0), (V1_6_SUMS, 8), (V1_7, 0), (V1_6_CLOCKS, 32)],
            (1, 9) => return table.tagged(bytes).and_then(|()| table.filled()),
            (2, 0) => &[(V2_0, 0), (V2_CLOCKS, 4)],
            (2, 1) => &[(V2_1, 0), (V2_CLOCKS, 0)],
            (2, 2 | 3) => &[(V2_1, 0), (V2_CLOCKS, 0), (V2_2, 0)],
            (2, 4) => &[(V2_1, 0), (V2_CLOCKS, 0), (V2_2, 0), (V2_4, 0)],
            (3, 0) => &[(V3_0, 0)],
            _ => return Ok(table),
        };
        for &(places, shift) in parts {
            table.take(bytes, places, shift)?;
        }
        if let (1, revision @ 6..=8) = table.version {
            table.take_partitions(bytes, revision)?;
        }
        table.filled()
    }

    /// A blank table of a version that we know must not pass for one of a newer version.
    fn filled(self) -> Raw<Self> {
        self.is_known().then_some(self).ok_or(NO_VALUE)
    }

    /// Reads `xcp_metrics`.
    pub fn of_partition(file: &[u8]) -> Raw<Self> {
        let (mut table, bytes) = Self::header(file)?;
        match table.version {
            (1, 0) => table.take(bytes, layout::PARTITION_1_0, 0)?,
            (1, 1) => table.tagged(bytes)?,
            _ => {}
        }
        Ok(table)
    }

    /// A table starts with its length and its version.
    fn header(file: &[u8]) -> Raw<(Self, &[u8])> {
        let &[low, high, format, content] = file.first_chunk().ok_or(MALFORMED)?;
        let bytes = file.get(..u16::from_le_bytes([low, high]).into());
        let bytes = bytes.filter(|bytes| bytes.len() >= 8 && format != 0);
        Ok((Self::empty((format, content)), bytes.ok_or(MALFORMED)?))
    }

    fn take(&mut self, bytes: &[u8], places: &[Position], shift: usize) -> Raw<()> {
        for &(field, offset, width, count) in places {
            let array = bytes.get(shift + offset..shift + offset + width * count);
            let value = |bytes: &[u8]| bytes.iter().any(|&b| b != 0xff).then(|| number(bytes));
            self.add(field, array.ok_or(MALFORMED)?.chunks(width).map(value));
        }
        Ok(())
    }

    /// Eight records end the table, but for one number. Drivers have lengthened them within a version.
    fn take_partitions(&mut self, bytes: &[u8], revision: u8) -> Raw<()> {
        let start = if revision == 6 { 312 } else { 344 };
        let video = if revision == 8 { 112 } else { 96 };
        let length = bytes.len().saturating_sub(start) / 64 * 8;
        for partition in (0..8).filter(|_| length >= video + 8) {
            let places = [
                (PartitionBusy(partition), 0, 4, 8),
                (PartitionVideoBusy(partition), video, 2, 4),
            ];
            self.take(bytes, &places, start + length * partition as usize)?;
        }
        Ok(())
    }

    /// After a count, each field has a word with its type, number and length, and then its values.
    fn tagged(&mut self, bytes: &[u8]) -> Raw<()> {
        let mut offset = 8;
        for _ in 0..number(&bytes[4..8]) {
            let word = number(bytes.get(offset..offset + 8).ok_or(MALFORMED)?);
            let (kind, tag, count) = (word >> 20 & 0xf, word >> 10 & 0x3ff, word as usize & 0x3ff);
            // Each width has an unsigned type and a signed one.
            let width = *[1, 2, 4, 8].get(kind as usize / 2).ok_or(MALFORMED)?;
            if let Some(&(_, field)) = layout::TAGS.iter().find(|(known, _)| *known == tag) {
                self.take(bytes, &[(field, 8, width, count)], offset)?;
            }
            offset += 8 + width * count;
        }
        Ok(())
    }
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian
        .iter()
        .rfold(0, |number, &byte| number << 8 | u64::from(byte))
}
