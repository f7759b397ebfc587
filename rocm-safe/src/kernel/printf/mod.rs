//! Device `printf`: its two kinds, and how much the buffered kind can print.
//!
//! The manual has more on [device printf](crate::manual::kernels#device-printf).
//!
//! This module needs no GPU and no ROCm.
//!
//! The default [`Kind`] loses nothing, but needs PCIe atomics. The buffered kind works on any link,
//! and loses the calls that do not fit its [`Buffer`]. To learn how many do, size one call's record
//! with a [`Format`], and ask for a launch's [`Budget`].
//!
//! ```
//! use rocm_safe::printf::{Argument, Buffer, Format};
//!
//! let format: Format = "thread %d is %s\n".parse()?;
//! let record = format.record_bytes(&[Argument::Scalar, Argument::from("ready")])?;
//! assert_eq!(record, 28);
//!
//! // 65,536 threads print three times each.
//! let budget = Buffer::default().budget(record, 65_536, 3)?;
//! assert_eq!((budget.succeeded(), budget.dropped()), (149_796, 46_812));
//! assert_eq!(budget.max_calls_per_thread(), 2);
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! # What HIP misreads
//!
//! The host's decoder, in HIP 5.7 to 7.2, goes outside its memory on these calls. A kernel that
//! makes one is not sound to launch.
//!
//! - With the buffered kind, a format that is not a constant. Write `printf("%s", text)`.
//! - `%s` with a width or a precision, before another argument. Put it last.
//! - `%s` with anything but a string, a null pointer included.

#![forbid(unsafe_code)]

mod buffer;
mod format;
mod kind;

pub use buffer::{Budget, Buffer};
pub use format::{Argument, Format, Parameter};
pub use kind::Kind;
