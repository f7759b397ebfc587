//! A board in a slot, and the numbers that follow from its place.

use std::collections::BTreeMap;

use super::boards::Board;
use crate::Sensor;

#[derive(Clone)]
pub(crate) struct Gpu {
    pub board: &'static Board,
    pub index: u64,
    pub card: u64,
    pub bus: u64,
    pub hive: u64,
    /// Which of its chip's `partitions` this is. The first has the chip's PCI function and sensors.
    pub partition: u64,
    pub partitions: u64,
    pub vram: u64,
    pub pcie_atomics: bool,
    /// Those that a node file sets.
    pub readings: BTreeMap<Sensor, u64>,
}

impl Gpu {
    /// A whole chip, as its board has it. [`Node::add`](super::Node::add) gives it its place.
    pub fn new(board: &'static Board, bus: u64, hive: u64) -> Self {
        Self {
            board,
            index: 0,
            card: 0,
            bus,
            hive,
            partition: 0,
            partitions: 1,
            vram: board.vram,
            pcie_atomics: true,
            readings: BTreeMap::new(),
        }
    }

    /// KFD's node 0 is the CPU.
    pub fn node(&self) -> u64 {
        self.index + 1
    }

    pub fn render_minor(&self) -> u64 {
        128 + self.index
    }

    /// KFD's ids have 16 bits.
    pub fn gpu_id(&self) -> u64 {
        (11_000 + 4_321 * self.index) & 0xffff
    }

    /// Every other id has its top bit set, and so does not fit an `i64`.
    pub fn unique_id(&self) -> u64 {
        let first = self.index - self.partition;
        (0x1a2b_3c4d_5e6f_7000 + first) | (first % 2) << 63
    }

    pub fn hive_id(&self) -> u64 {
        match self.hive {
            0 => 0,
            hive => 0xa5c3_0000_1234_5600 + hive,
        }
    }

    /// How the chip is split.
    pub fn mode(&self) -> &'static str {
        match self.partitions {
            1 => "SPX",
            2 => "DPX",
            3 => "TPX",
            4 => "QPX",
            _ => "CPX",
        }
    }

    /// In °C, watts, millivolts, RPM or percent. `None` if the board has no such number.
    pub fn reading(&self, sensor: Sensor) -> Option<u64> {
        let (board, index) = (self.board, self.index);
        let celsius = |n: usize| board.temperatures[n].map(|[now, ..]| now + index);
        let invented = match sensor {
            Sensor::EdgeTemperature => celsius(0),
            Sensor::JunctionTemperature => celsius(1),
            Sensor::MemoryTemperature => celsius(2),
            Sensor::Power => Some(board.watts + index),
            Sensor::Voltage => board.millivolts.map(|millivolts| millivolts + index),
            Sensor::FanRpm => board.fan.map(|[_, rpm, _]| rpm),
            Sensor::Utilization => Some((12 + 7 * index) % 101),
            Sensor::MemoryUtilization => (!board.is_integrated()).then_some((3 + 2 * index) % 101),
            Sensor::Metrics => None,
        };
        self.readings.get(&sensor).copied().or(invented)
    }

    pub fn watts(&self) -> u64 {
        self.reading(Sensor::Power).unwrap_or_default()
    }

    /// Edge, junction and memory.
    pub fn celsius(&self) -> [Option<u64>; 3] {
        use Sensor::{EdgeTemperature, JunctionTemperature, MemoryTemperature};
        [EdgeTemperature, JunctionTemperature, MemoryTemperature].map(|sensor| self.reading(sensor))
    }

    /// The current and the top frequency of a clock that every board has.
    pub fn mhz(&self, name: &str) -> (u64, u64) {
        let clock = self.board.clocks.iter().find(|clock| clock.name == name);
        let clock = clock.expect("every board has sclk, mclk and socclk");
        (clock.mhz[clock.current], clock.mhz[clock.mhz.len() - 1])
    }
}
