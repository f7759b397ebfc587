//! The calculator's result.

use std::fmt;

/// What stops a multiprocessor from holding one more block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Limiter {
    /// Vector registers.
    Vgprs,
    /// Scalar registers.
    Sgprs,
    /// Shared memory (LDS), static and dynamic together.
    #[doc(alias = "lds")]
    SharedMemory,
    /// Wave slots, or the barriers that blocks of several waves need. Using fewer registers or less
    /// shared memory would gain nothing at this block size.
    Waves,
    /// The block has more than 1,024 threads, so it cannot run at all.
    BlockSize,
}

/// Writes `vgprs`, `sgprs`, `lds`, `waves` or `block_size`.
impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vgprs => "vgprs",
            Self::Sgprs => "sgprs",
            Self::SharedMemory => "lds",
            Self::Waves => "waves",
            Self::BlockSize => "block_size",
        })
    }
}

/// The occupancy of one multiprocessor, at one block size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Occupancy {
    pub(super) active_blocks: u32,
    pub(super) active_waves: u32,
    pub(super) max_waves: u32,
    pub(super) limited_by: Limiter,
    pub(super) excess_vgprs: Option<usize>,
    pub(super) excess_sgprs: Option<usize>,
    pub(super) excess_shared_bytes: Option<usize>,
}

impl Occupancy {
    /// Blocks resident at once. 0 means that a launch cannot run.
    pub fn active_blocks(&self) -> u32 {
        self.active_blocks
    }

    /// Waves resident at once.
    pub fn active_waves(&self) -> u32 {
        self.active_waves
    }

    /// The multiprocessor's wave slots.
    pub fn max_waves(&self) -> u32 {
        self.max_waves
    }

    /// The share of wave slots in use, from 0 to 1.
    pub fn fraction_of_peak(&self) -> f64 {
        f64::from(self.active_waves) / f64::from(self.max_waves)
    }

    /// The tightest limit. A tie goes to the first of waves, VGPRs, SGPRs and shared memory.
    pub fn limited_by(&self) -> Limiter {
        self.limited_by
    }

    /// How many registers or bytes of `resource` the kernel must save for one more block to fit.
    ///
    /// It is `None` if that resource is not in the way, and always when the limit is
    /// [`Limiter::Waves`] or [`Limiter::BlockSize`]. If several have an excess, save all of them.
    ///
    /// ```
    /// use rocm_safe::occupancy::{Calculator, Limiter};
    ///
    /// // Two blocks of 24 KiB fit in 64 KiB, and three would need 21,504 bytes or less each,
    /// // as shared memory is allocated in units of 512 bytes.
    /// let occupancy = Calculator::new(&"gfx90a".parse()?)?.occupancy(256, 24 << 10)?;
    /// assert_eq!((occupancy.active_blocks(), occupancy.limited_by()), (2, Limiter::SharedMemory));
    /// assert_eq!(occupancy.excess(Limiter::SharedMemory), Some((24 << 10) - 21_504));
    /// assert_eq!(occupancy.excess(Limiter::Vgprs), None);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn excess(&self, resource: Limiter) -> Option<usize> {
        match resource {
            Limiter::Vgprs => self.excess_vgprs,
            Limiter::Sgprs => self.excess_sgprs,
            Limiter::SharedMemory => self.excess_shared_bytes,
            Limiter::Waves | Limiter::BlockSize => None,
        }
    }
}
