//! The binary `gpu_metrics` file: where each version of it keeps each field.

use crate::smi::fault::{Fault, MALFORMED, NO_VALUE, Raw};
use crate::smi::{Violation, Violation as V};
use Field::*;

/// `gfx_target_version` of the chips that need special treatment.
const MI200: u64 = 90_010;
const VAN_GOGH: u64 = 100_303;
const RDNA_3: u64 = 110_000;

/// Loads are in percent, clocks in MHz, and energy in 2^-16 J. Temperature and power are in °C and
/// W in format 1, and in hundredths of a degree and mW in the formats of APUs.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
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
    FabricClock,
    AverageSystemClock,
    AverageMemoryClock,
    GfxVoltage,
    SocVoltage,
    MemoryVoltage,
    /// In bits that differ between chips.
    ThrottleStatus,
    /// In bits that are the same on every chip.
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
        (FabricClock, 82, 2, 1), (ThrottleStatus, 108, 4, 1),
    ];
    pub const V2_2: &[Position] = &[(ThrottleReasons, 120, 8, 1)];
    pub const V2_4: &[Position] = &[(SocVoltage, 154, 2, 1), (GfxVoltage, 156, 2, 1)];
    pub const V3_0: &[Position] = &[
        (EdgeHeat, 4, 2, 1), (Busy, 42, 2, 1), (MediaBusy, 44, 2, 1), (Timestamp, 104, 8, 1),
        (AveragePower, 112, 4, 1), (AverageSystemClock, 174, 2, 1), (AverageMemoryClock, 186, 2, 1),
        (SocClock, 176, 2, 1), (FabricClock, 182, 2, 1),
        (Violations(V::ProcessorHot), 228, 4, 1), (Violations(V::SustainedPower), 232, 4, 1),
        (Violations(V::FastPower), 236, 4, 1), (Violations(V::SlowPower), 240, 4, 1),
        (Violations(V::CoreTemperature), 244, 4, 1), (Violations(V::GfxTemperature), 248, 4, 1),
        (Violations(V::SocTemperature), 252, 4, 1),
    ];

    /// A partition's own table, `xcp_metrics`.
    pub const PARTITION_1_0: &[Position] = &[(DieBusy, 48, 4, 8), (VideoBusy, 160, 2, 4)];

    /// The tag of each field in version 1.9, where every field comes with its tag and type.
    pub const TAGS: &[(u64, Field)] = &[
        (0, JunctionHeat), (1, MemoryHeat), (2, SocRegulatorHeat), (3, CurrentPower), (4, Busy),
        (5, MemoryBusy), (7, Energy), (8, Timestamp), (9, Samples), (10, Violations(V::ProcessorHot)),
        (11, Violations(V::Power)), (12, Violations(V::SocketTemperature)),
        (13, Violations(V::RegulatorTemperature)), (14, Violations(V::HbmTemperature)),
        (16, PcieLanes), (17, PcieRate), (29, XgmiRead), (30, XgmiWritten), (31, XgmiStatus),
        (33, SystemClock), (34, SocClock), (37, MemoryClock), (40, DieBusy), (42, VideoBusy),
        (48, HbmHeat),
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
    pub fn at(&self, field: Field, place: usize) -> Option<u64> {
        let is_it = |value: &&(Field, usize, u64)| (value.0, value.1) == (field, place);
        Some(self.values.iter().find(is_it)?.2)
    }

    pub fn get(&self, field: Field) -> Option<u64> {
        self.at(field, 0)
    }

    /// The length of a field's array, up to its last value.
    pub fn count(&self, field: Field) -> usize {
        let last = self.values.iter().rfind(|value| value.0 == field);
        last.map_or(0, |value| value.1 + 1)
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

    /// Reads `gpu_metrics`. The chip's `gfx_target_version` decides some of the units.
    pub fn of_chip(file: &[u8], gfx_version: Option<u64>) -> Raw<Self> {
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
            (1, 9) => &[],
            (2, 0) => &[(V2_0, 0), (V2_CLOCKS, 4)],
            (2, 1) => &[(V2_1, 0), (V2_CLOCKS, 0)],
            (2, 2 | 3) => &[(V2_1, 0), (V2_CLOCKS, 0), (V2_2, 0)],
            (2, 4) => &[(V2_1, 0), (V2_CLOCKS, 0), (V2_2, 0), (V2_4, 0)],
            (3, 0) => &[(V3_0, 0)],
            _ => {
                return Err(Fault::too_new(
                    "the table's version is newer than rocm-safe",
                ));
            }
        };
        for &(places, shift) in parts {
            table.take(bytes, places, shift)?;
        }
        match table.version {
            (1, revision @ 6..=8) => table.take_partitions(bytes, revision)?,
            (1, 9) => table.tagged(bytes)?,
            _ => {}
        }
        if table.values.is_empty() {
            return Err(NO_VALUE);
        }
        table.correct_units(gfx_version);
        Ok(table)
    }

    /// The driver copies the firmware's numbers as they are, so one field has several units.
    fn correct_units(&mut self, gfx_version: Option<u64>) {
        let (format, _) = self.version;
        // MI200 is the only chip before 1.4 that counts energy in 64 bits of a stated unit, and the
        // only one with HBM temperatures. Radeons and MI100 count 32 bits of an unknown unit.
        let is_mi200 = self.count(HbmHeat) > 0 && gfx_version.is_none_or(|gfx| gfx == MI200);
        let has_energy = self.version >= (1, 4) || is_mi200;
        // Van Gogh counts whole percent, except with its earliest firmware, which has no clocks.
        let is_whole = gfx_version == Some(VAN_GOGH) && self.get(SystemClock).is_some();
        let (fabric_clock, average_clock) = (self.get(FabricClock), self.get(AverageSystemClock));
        // Memory never stops, so this is a Steam Deck whose firmware leaves all its averages at 0.
        let lacks_averages = self.get(AverageMemoryClock) == Some(0);
        let correct = |field, value: u64| match (format, field) {
            (2, AverageSystemClock | AverageMemoryClock) if lacks_averages => None,
            // Some drivers widen a 32-bit "no value" to 64 bits.
            (_, Energy) => (has_energy && value != 0 && value != 0xffff_ffff).then_some(value),
            // RDNA 3's firmware can leave this at 1200 MHz. Newer drivers copy the average here.
            (1, SystemClock) if self.version <= (1, 3) && gfx_version >= Some(RDNA_3) => {
                average_clock
            }
            (2, Busy | MediaBusy) if is_whole => Some(value),
            (2, Busy | MediaBusy) => gfx_version.map(|_| value / 100),
            (3, MediaBusy) => Some(value / 100),
            // Renoir, Cezanne and Raphael count watts or milliwatts, depending on their firmware.
            // No APU that is awake draws under 0.4 W or over 400 W, so the number tells which.
            (2, AveragePower) if value <= 400 => Some(value * 1000),
            // Renoir and Cezanne put 6 here. For their memory the driver reports the fabric's clock.
            (2, MemoryClock) if value < 50 => fabric_clock,
            _ => Some(value),
        };
        let corrected = |&(field, place, value): &_| Some((field, place, correct(field, value)?));
        self.values = self.values.iter().filter_map(corrected).collect();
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
        let (version, values) = ((format, content), Vec::with_capacity(32));
        Ok((Self { version, values }, bytes.ok_or(MALFORMED)?))
    }

    fn take(&mut self, bytes: &[u8], places: &[Position], shift: usize) -> Raw<()> {
        for &(field, offset, width, count) in places {
            let array = bytes.get(shift + offset..shift + offset + width * count);
            for (place, value) in array.ok_or(MALFORMED)?.chunks(width).enumerate() {
                // All ones means that the chip has no such value.
                if value.iter().any(|&byte| byte != 0xff) {
                    self.values.push((field, place, number(value)));
                }
            }
        }
        Ok(())
    }

    /// The table ends with a record for each of eight partitions, and then one number. Drivers have
    /// lengthened the records without a new version, so their length comes from the table's.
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
