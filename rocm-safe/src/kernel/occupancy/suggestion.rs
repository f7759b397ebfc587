//! The choice of a block size, which the calculator and a loaded function share.

use crate::Result;

/// The most threads in a block, on every AMD GPU.
pub(crate) const MAX_BLOCK_SIZE: u32 = 1024;

/// A block size of high occupancy, and the grid that fills the device with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Suggestion {
    pub(crate) block_size: u32,
    pub(crate) min_grid_size: u32,
    pub(crate) shared_bytes: usize,
}

impl Suggestion {
    /// Threads per block; never 0.
    pub fn block_size(&self) -> u32 {
        self.block_size
    }

    /// The fewest blocks that fill the device. It is 0 if the shared memory fits no block.
    pub fn min_grid_size(&self) -> u32 {
        self.min_grid_size
    }

    /// Bytes of dynamic shared memory per block, at this block size.
    pub fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }
}

/// A caller's limit on the block size, within the kernel's own.
pub(crate) fn block_limit(limit: Option<u32>, kernel_limit: u32) -> Result<u32> {
    match limit {
        None => Ok(kernel_limit),
        Some(0) => Err(crate::Error::invalid_argument(
            "a block size limit of 0 allows no block; pass None for no limit",
        )),
        Some(limit) => Ok(limit.min(kernel_limit)),
    }
}

/// Tries `limit` and each whole number of waves below it, and keeps the largest block that has the
/// most threads resident. `resident` gives the blocks that fit the whole device.
pub(crate) fn search(
    limit: u32,
    wave_size: u32,
    mut shared_bytes: impl FnMut(u32) -> usize,
    mut resident: impl FnMut(u32, usize) -> Result<u32>,
) -> Result<Suggestion> {
    let mut consider = |block_size: u32| -> Result<Suggestion> {
        let shared_bytes = shared_bytes(block_size);
        Ok(Suggestion {
            block_size,
            min_grid_size: resident(block_size, shared_bytes)?,
            shared_bytes,
        })
    };
    let threads = |s: &Suggestion| u64::from(s.block_size) * u64::from(s.min_grid_size);
    let mut best = consider(limit)?;
    for waves in (1..limit.div_ceil(wave_size)).rev() {
        let candidate = consider(waves * wave_size)?;
        if threads(&candidate) > threads(&best) {
            best = candidate;
        }
    }
    Ok(best)
}
