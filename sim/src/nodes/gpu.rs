//! A board in a slot, and the numbers that follow from its place.

use super::boards::Board;

pub(crate) struct Gpu {
    pub board: &'static Board,
    pub index: u64,
    pub card: u64,
    pub bus: u64,
    pub hive: u64,
    /// Which of its chip's `partitions` this is. The first has the chip's PCI function and sensors.
    pub partition: u64,
    pub partitions: u64,
}

impl Gpu {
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

    pub fn watts(&self) -> u64 {
        self.board.watts + self.index
    }

    pub fn busy(&self) -> u64 {
        (12 + 7 * self.index) % 101
    }

    pub fn memory_busy(&self) -> u64 {
        (3 + 2 * self.index) % 101
    }

    /// Edge, junction and memory.
    pub fn celsius(&self) -> [Option<u64>; 3] {
        self.board
            .temperatures
            .map(|sensor| sensor.map(|[now, ..]| now + self.index))
    }

    /// The current and the top frequency of a clock that every board has.
    pub fn mhz(&self, name: &str) -> (u64, u64) {
        let clock = self.board.clocks.iter().find(|clock| clock.name == name);
        let clock = clock.expect("every board has sclk, mclk and socclk");
        (clock.mhz[clock.current], clock.mhz[clock.mhz.len() - 1])
    }
}
