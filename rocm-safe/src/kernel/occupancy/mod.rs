//! How many blocks of a kernel a multiprocessor holds at once, and what stops it holding more.
//!
//! The manual has more on [occupancy](crate::manual::kernels#occupancy).
//!
//! A [`Calculator`] needs no GPU and no ROCm. It predicts what HIP 7.2 answers.
//!
//! ```
//! use rocm_safe::occupancy::{Calculator, Limiter};
//!
//! let kernel = Calculator::new(&"gfx90a".parse()?)?.with_vgprs(100).with_sgprs(32);
//! let occupancy = kernel.occupancy(256, 0)?;
//! assert_eq!(occupancy.active_blocks(), 4);
//! assert_eq!(occupancy.fraction_of_peak(), 0.5);
//! assert_eq!(occupancy.limited_by(), Limiter::Vgprs);
//! // With four registers fewer, a fifth block fits.
//! assert_eq!(occupancy.excess(Limiter::Vgprs), Some(4));
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! [`Calculator::for_kernel`] takes those figures from compiled code, and
//! [`Calculator::best_block_size`] chooses a block size.
//!
//! A *multiprocessor* is a compute unit, or a pair of them for a kernel in WGP mode.
//!
//! # Where older runtimes answer otherwise
//!
//! | HIP | Difference |
//! |---|---|
//! | Up to 6.4 | Uses the device's wave size, not the kernel's, and allocates gfx1030's VGPRs in sixteens |
//! | Up to 6.3 | Never recognises WGP mode, so it counts per compute unit |
//! | 5.7 | Gives gfx942 half its VGPRs, and leaves the WGP flag uninitialised |

#![forbid(unsafe_code)]

mod calculator;
mod hardware;
pub(crate) mod suggestion;

use std::fmt;

pub use calculator::Calculator;
pub use suggestion::Suggestion;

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
    /// Wave slots: using fewer resources would gain nothing at this block size.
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
    active_blocks: u32,
    active_waves: u32,
    max_waves: u32,
    limited_by: Limiter,
    excess_vgprs: Option<usize>,
    excess_sgprs: Option<usize>,
    excess_shared_bytes: Option<usize>,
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

    /// The tightest limit. Of equals, it is the first of waves, VGPRs, SGPRs and shared memory.
    pub fn limited_by(&self) -> Limiter {
        self.limited_by
    }

    /// How far a resource must fall to gain a block, in registers or in bytes.
    ///
    /// It is `None` for a resource that need not fall, and for all when the limit is
    /// [`Limiter::Waves`] or [`Limiter::BlockSize`]. Where several have an excess, all must fall.
    ///
    /// ```
    /// use rocm_safe::occupancy::{Calculator, Limiter};
    ///
    /// // Two blocks of 24 KiB fit in 64 KiB, and three would need 21,845 bytes or less each.
    /// let occupancy = Calculator::new(&"gfx90a".parse()?)?.occupancy(256, 24 << 10)?;
    /// assert_eq!((occupancy.active_blocks(), occupancy.limited_by()), (2, Limiter::SharedMemory));
    /// assert_eq!(occupancy.excess(Limiter::SharedMemory), Some((24 << 10) - 21_845));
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
