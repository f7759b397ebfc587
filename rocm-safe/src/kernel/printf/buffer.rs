//! The buffer that one launch prints into.

use crate::{Error, Result};

/// HIP allocates this much for each thread of the device's largest block.
const BYTES_PER_THREAD: usize = 4096;
/// The header has 8 bytes, but the host and the device each subtract it from the size.
const OVERHEAD: usize = 16;
/// The record of a call with no arguments: a control word and the format's hash.
const SMALLEST_RECORD: usize = 12;

/// The size of the buffer of [buffered](super::Kind::Buffered) `printf`. Each launch starts empty.
///
/// The default is 4 MiB, which is what HIP 5.7 to 7.2 allocate.
///
/// ```
/// use rocm_safe::printf::Buffer;
///
/// let buffer = Buffer::new(1024);
/// assert_eq!(buffer.usable_bytes(), 1008);
/// // `printf("%d\n", i)` writes a record of 20 bytes.
/// assert_eq!(buffer.capacity(20)?, 50);
/// assert_eq!(buffer.budget(20, 64, 1)?.dropped(), 14);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Buffer {
    bytes: usize,
}

impl Default for Buffer {
    fn default() -> Self {
        Self::for_max_block_size(1024)
    }
}

impl Buffer {
    /// A buffer of this many bytes, its header included.
    pub const fn new(bytes: usize) -> Self {
        Self { bytes }
    }

    pub(crate) const fn for_max_block_size(threads: u32) -> Self {
        Self::new(BYTES_PER_THREAD.saturating_mul(threads as usize))
    }

    /// Its whole size in bytes.
    pub const fn bytes(self) -> usize {
        self.bytes
    }

    /// The bytes that records can take.
    pub const fn usable_bytes(self) -> usize {
        self.bytes.saturating_sub(OVERHEAD)
    }

    /// How many records of [this size](super::Format::record_bytes) fit.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `record_bytes` is under 12, as no record is.
    pub fn capacity(self, record_bytes: usize) -> Result<u64> {
        if record_bytes < SMALLEST_RECORD {
            return Err(Error::invalid_argument(format!(
                "a printf record has at least {SMALLEST_RECORD} bytes, not {record_bytes}"
            )));
        }
        Ok((self.usable_bytes() / record_bytes) as u64)
    }

    /// Counts the calls that fit and those that are lost, if `threads` each print `calls_per_thread` records of one size.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] as for [`capacity`](Self::capacity), if `threads` is 0, or if the
    /// calls number 2⁶⁴ or more.
    pub fn budget(
        self,
        record_bytes: usize,
        threads: u64,
        calls_per_thread: u64,
    ) -> Result<Budget> {
        let capacity = self.capacity(record_bytes)?;
        let affordable = capacity
            .checked_div(threads)
            .ok_or_else(|| Error::invalid_argument("a launch has at least one thread"))?;
        let calls = threads.checked_mul(calls_per_thread).ok_or_else(|| {
            Error::invalid_argument(format!(
                "{threads} threads of {calls_per_thread} calls each are too many to count"
            ))
        })?;
        Ok(Budget {
            succeeded: calls.min(capacity),
            dropped: calls.saturating_sub(capacity),
            calls_per_thread: affordable,
        })
    }
}

/// How many of one launch's `printf` calls are printed, and how many are lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Budget {
    succeeded: u64,
    dropped: u64,
    calls_per_thread: u64,
}

impl Budget {
    /// Calls that return 0 and are printed. Which calls those are depends on scheduling.
    pub fn succeeded(&self) -> u64 {
        self.succeeded
    }

    /// Calls that return -1 and are lost.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The most calls that every thread can make with none lost.
    pub fn max_calls_per_thread(&self) -> u64 {
        self.calls_per_thread
    }
}
