//! The binary `gpu_metrics` file.

use super::boards::Metrics;
use super::gpu::Gpu;
use crate::Sensor;

const UPTIME_NS: u64 = 86_400_000_000_000;

/// A C struct under construction. Padding and absent fields are all ones.
struct Table(Vec<u8>);

impl Table {
    fn put(&mut self, width: usize, values: &[Option<u64>]) {
        self.0.resize(self.0.len().next_multiple_of(width), 0xff);
        for value in values {
            self.0
                .extend(&value.unwrap_or(u64::MAX).to_le_bytes()[..width]);
        }
    }

    /// An array of `length` fields, of which the first `used` hold `value`.
    fn repeat(&mut self, width: usize, length: u64, used: u64, value: u64) {
        for n in 0..length {
            self.put(width, &[(n < used).then_some(value)]);
        }
    }
}

pub(crate) fn table(gpu: &Gpu) -> Vec<u8> {
    let (board, index) = (gpu.board, gpu.index);
    let [edge, junction, memory] = gpu.celsius();
    let [gfx, soc, mem] = ["sclk", "socclk", "mclk"].map(|name| gpu.mhz(name).0);
    let busy = gpu.reading(Sensor::Utilization);
    let memory_busy = gpu.reading(Sensor::MemoryUtilization);
    let (watts, vr_soc, zero) = (Some(gpu.watts()), Some(38 + index), Some(0));
    let (lanes, speed) = board.link.unzip();
    let fan = Some(gpu.reading(Sensor::FanRpm).unwrap_or(0));
    let clock = Some(UPTIME_NS + index);
    // A day at this power, in ticks of 2^-16 J.
    let [energy, gfx_sum, memory_sum, firmware_clock] = [
        (gpu.watts() * 86_400) << 16,
        700_000 + index,
        90_000 + index,
        (UPTIME_NS - 5_000_000_000) / 10,
    ]
    .map(|value| board.has_energy.then_some(value));
    let sensors = [
        edge,
        junction,
        memory,
        None,
        vr_soc,
        None,
        busy,
        memory_busy,
        zero,
        watts,
    ];
    let average_clocks = [Some(gfx), None, Some(mem), None, None, None, None];
    let current_clocks = [Some(gfx), Some(soc), Some(mem), None, None, None, None];

    let [format, content] = (board.metrics as u16).to_be_bytes();
    let mut table = Table(vec![0, 0, format, content]);
    match board.metrics {
        Metrics::V1_0 => {
            table.put(8, &[clock]);
            table.put(2, &sensors);
            table.put(4, &[energy]);
            table.put(2, &[average_clocks, current_clocks].concat());
            table.put(4, &[zero]); // throttling
            table.put(2, &[fan]);
            table.put(1, &[lanes, speed]);
        }
        Metrics::V1_3 => {
            table.put(2, &sensors);
            table.put(8, &[energy, clock]);
            table.put(2, &[average_clocks, current_clocks].concat());
            table.put(4, &[zero]); // throttling
            table.put(2, &[fan, lanes, speed, None]);
            table.put(4, &[gfx_sum, memory_sum]);
            let hbm = memory.filter(|_| board.has_hbm_sensors);
            table.put(
                2,
                &[0, 1, 2, 3].map(|n| hbm.map(|celsius| celsius.saturating_sub(n))),
            );
            table.put(8, &[firmware_clock, None, Some(board.throttling)]); // voltages between
        }
        Metrics::V1_5 => {
            table.put(2, &[junction, memory, vr_soc, watts, busy, memory_busy]);
            table.repeat(2, 4 + 32, 3, 0); // video and JPEG engines
            table.put(8, &[energy, clock]);
            table.put(4, &[zero, zero]); // throttling, clock locks
            table.put(2, &[lanes, speed, Some(16), Some(32)]);
            table.put(4, &[gfx_sum, memory_sum]);
            table.put(8, &[None; 6]); // PCIe counts
            for direction in [1, 2] {
                (0..8).for_each(|link| table.put(8, &[Some(1000 * link + direction)]));
            }
            table.put(8, &[firmware_clock]);
            table.repeat(2, 8, board.geometry.xcc, gfx);
            table.repeat(2, 3 * 4, 1, soc); // then the video clocks
            table.put(2, &[Some(mem), None]);
        }
        Metrics::V1_7 => {
            table.put(2, &[junction, memory, vr_soc, watts, busy, memory_busy]);
            table.put(8, &[Some(5300), energy, clock]);
            // The firmware's ticks, and those spent at each of five limits; then clock locks.
            table.put(4, &[86_400_000, 0, 43_200 + index, 70, 0, 9, 0].map(Some));
            table.put(2, &[lanes, speed, Some(16), Some(32)]);
            table.put(4, &[gfx_sum, memory_sum]);
            table.put(8, &[None; 6]); // PCIe counts
            for direction in [1, 2] {
                (0..8).for_each(|link| table.put(8, &[Some(1000 * link + direction)]));
            }
            table.put(2, &[None]); // the first XGMI link is not wired, and the last is down
            table.put(2, &[1, 1, 1, 1, 1, 1, 0].map(Some));
            table.put(2, &[None]);
            table.put(8, &[firmware_clock]);
            table.repeat(2, 8, board.geometry.xcc, gfx);
            table.repeat(2, 3 * 4, 1, soc); // then the video clocks
            table.put(2, &[Some(mem), Some(gpu.partitions)]);
            for partition in 0..8 {
                let used = u64::from(partition < gpu.partitions);
                let dies = used * board.geometry.xcc / gpu.partitions;
                table.put(8, &[]);
                table.repeat(4, 8, dies, (5 + 10 * partition + index) % 101);
                table.repeat(2, 32, used, 0); // JPEG engines
                table.repeat(2, 4, used, 2 * partition); // video engines
                table.put(8, &[None; 16]); // sums
            }
            table.put(4, &[None]);
        }
        Metrics::V2_1 => {
            // Hundredths of a degree and of a percent, and milliwatts.
            let times = |value: Option<u64>, scale: u64| value.map(|value| value * scale);
            table.put(
                2,
                &[times(edge, 100).map(|heat| heat + 25), times(vr_soc, 100)],
            );
            table.repeat(2, 8 + 2, 8, 5100); // cores and caches
            table.put(2, &[times(busy, 100), Some(2300)]);
            table.put(8, &[clock]);
            table.put(2, &[times(watts, 1000)]);
            table.put(2, &[None; 3 + 8]); // the parts' power
            for _averages_then_current in 0..2 {
                table.put(2, &current_clocks[..6]);
            }
            table.repeat(2, 8 + 2, 8, 3200); // cores and caches
            table.put(4, &[Some(board.throttling)]);
            table.put(2, &[None; 4]);
        }
    }
    table.put(8, &[]);
    let size = table.0.len() as u16;
    table.0[..2].copy_from_slice(&size.to_le_bytes());
    table.0
}
