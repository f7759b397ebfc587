//! The hardware blocks that have counters. Each has a few *slots*: a select register that chooses
//! an event, and a pair of registers that count it.

use crate::topology::Gpu;

/// A block's name, and for each slot its select register and the first of its pair.
type Block = (&'static str, &'static [(u32, u32)]);

// These are the blocks for which rocprofiler-sdk defines counters. Most are here only to be named
// in a message.
#[rustfmt::skip]
const COMMON: &[Block] = &[
    ("GRBM", &[(0xd840, 0xd040), (0xd841, 0xd043)]),
    ("CPC", &[(0xd809, 0xd006), (0xd803, 0xd004)]),
    ("CPF", &[(0xd807, 0xd00a), (0xd805, 0xd008)]),
    ("SPI", &[(0xd980, 0xd180), (0xd981, 0xd182), (0xd982, 0xd184), (0xd983, 0xd186),
              (0xd988, 0xd188), (0xd989, 0xd18a)]),
    ("TA", &[(0xdac0, 0xd2c0), (0xdac2, 0xd2c2)]),
    ("TD", &[(0xdb00, 0xd300), (0xdb02, 0xd302)]),
    ("TCP", &[(0xdb40, 0xd340), (0xdb42, 0xd342), (0xdb44, 0xd344), (0xdb45, 0xd346)]),
];
#[rustfmt::skip]
const GFX9: &[Block] = &[
    ("SQ", &[(0xd9c0, 0xd1c0), (0xd9c1, 0xd1c2), (0xd9c2, 0xd1c4), (0xd9c3, 0xd1c6),
             (0xd9c4, 0xd1c8), (0xd9c5, 0xd1ca), (0xd9c6, 0xd1cc), (0xd9c7, 0xd1ce)]),
    ("TCC", &[(0xdb80, 0xd380), (0xdb82, 0xd382), (0xdb84, 0xd384), (0xdb85, 0xd386)]),
    ("TCA", &[(0xdb90, 0xd390), (0xdb92, 0xd392), (0xdb94, 0xd394), (0xdb95, 0xd396)]),
];
#[rustfmt::skip]
const GFX11: &[Block] = &[
    ("SQ", &[(0xd9c0, 0xd1c0), (0xd9c2, 0xd1c2), (0xd9c4, 0xd1c4), (0xd9c6, 0xd1c6),
             (0xd9c8, 0xd1c8), (0xd9ca, 0xd1ca), (0xd9cc, 0xd1cc), (0xd9ce, 0xd1ce)]),
    ("GL2C", &[(0xdb80, 0xd380), (0xdb82, 0xd382), (0xdb84, 0xd384), (0xdb85, 0xd386)]),
];
/// Where it differs from gfx11.
#[rustfmt::skip]
const GFX12: &[Block] = &[
    ("GL2C", &[(0xdb86, 0xd386)]),
    ("SPI", &[(0xd984, 0xd188), (0xd985, 0xd18a)]),
];

/// For a register that holds a count: its block, its select register, and 1 if it is the high half.
pub fn find(gpu: &Gpu, register: u32) -> Option<(&'static str, u32, u32)> {
    let tables: &[&[Block]] = match gpu.version / 10_000 {
        9 => &[GFX9, COMMON],
        11 => &[GFX11, COMMON],
        12 => &[GFX12, GFX11, COMMON],
        _ => &[],
    };
    tables
        .iter()
        .copied()
        .flatten()
        .find_map(|&(block, slots)| {
            let mut halves = slots
                .iter()
                .map(|slot| (slot.0, register.wrapping_sub(slot.1)));
            let (select, half) = halves.find(|&(_, half)| half < 2)?;
            Some((block, select, half))
        })
}

/// Which instance of a block is read.
pub struct Place {
    pub die: u64,
    pub engine: u64,
    pub array: u64,
    pub instance: u64,
}

/// One instance's part of a GPU's count. The interpreter does not place waves, so the parts are even.
pub fn share(gpu: &Gpu, block: &str, place: Place, total: u64) -> u64 {
    let number = |key| gpu.properties.get(key).map_or(1, |&value| value.max(1));
    let (dies, arrays) = (number("num_xcc"), number("array_count"));
    let arrays_per_engine = number("simd_arrays_per_engine");
    let engines_per_die = (arrays / arrays_per_engine / dies).max(1);
    let engine = place.die * engines_per_die + place.engine;
    let (index, count) = match block {
        "SQ" if gpu.version < 100_000 => (engine, dies * engines_per_die),
        // One for each workgroup processor, which has four SIMDs. The index is that of its first.
        "SQ" => {
            let per_array = number("simd_count").div_ceil(4 * arrays);
            let array = engine * arrays_per_engine + place.array;
            (array * per_array + place.instance / 4, arrays * per_array)
        }
        "TCC" => {
            let per_die = if gpu.processor() == "gfx90a" { 32 } else { 16 };
            (place.die * per_die + place.instance, dies * per_die)
        }
        // Each die's clock runs for the whole time.
        _ => (0, 1),
    };
    total / count + u64::from(index < total % count)
}
