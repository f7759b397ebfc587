//! How many blocks of a kernel a multiprocessor holds at once, and what stops it holding more.
//!
//! The manual has more on [occupancy](crate::manual::kernels#occupancy).
//!
//! A [`Calculator`] needs no GPU and no ROCm. It counts as the hardware allocates, going by LLVM's
//! description of each processor.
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
//! A *multiprocessor* is what CUDA calls an SM: a compute unit, or a pair of them for a kernel in
//! WGP (workgroup processor) mode, which is the default on RDNA. A *wave* is a warp. VGPRs are each
//! thread's vector registers, and SGPRs each wave's scalar registers.
//!
//! # Where HIP answers otherwise
//!
//! HIP's own occupancy functions, up to 7.2, count too many blocks in these cases:
//!
//! | Resource | What HIP overlooks |
//! |---|---|
//! | SGPRs on gfx9 | Each wave has 16 more, for the trap handler |
//! | VGPRs | They are allocated in units of 24 on gfx1100 and its like, and of 16 on gfx1030 |
//! | Shared memory | It is allocated in units of 512 to 2,048 bytes |
//! | Both kinds of register | The compiler may reserve more than the kernel uses, as for `amdgpu_waves_per_eu` |
//!
//! They count too few where they take a WGP's shared memory for one compute unit's, and on gfx900
//! to gfx908 and gfx101x, which have more wave slots than HIP assumes.

#![forbid(unsafe_code)]

mod calculator;
mod hardware;
mod report;
pub(crate) mod suggestion;

pub use calculator::Calculator;
pub use report::{Limiter, Occupancy};
pub use suggestion::Suggestion;
