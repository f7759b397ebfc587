//! Hardware counters: presets under PAPI's names, and the GPU's native counters.
//!
//! ```no_run
//! use rocm_safe::counters::{self, CounterSet};
//! use rocm_safe::{ProfilerSetup, ResultExt};
//!
//! // SAFETY: this is the start of `main`, and there is no other thread.
//! let can_count = unsafe { ProfilerSetup::new().counters().install() }.supported()?;
//!
//! // Listing needs HSA alone.
//! for row in counters::available_presets()? {
//!     println!("{}: {}", row.event(), row.preset().description());
//! }
//! if can_count.is_some() {
//!     let set = CounterSet::new(["PAPI_ROCM_FP32_FMA:device=0", "SQ_WAVES:device=0"])?;
//!     let ((), readings) = set.measure(|| { /* launch kernels */ })?;
//!     for reading in readings {
//!         println!("{} = {}", reading.event(), reading.value());
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! Counting needs rocprofiler-sdk 0.6 (ROCm 6.4) or later, set up by
//! [`ProfilerSetup`](crate::ProfilerSetup). It has never run on a GPU.
//!
//! A [`CounterSet`] sees all that the process runs on its GPUs, HIP's own fill and copy kernels
//! too, and with `CAP_PERFMON` the work of other processes. [`CounterSet::per_kernel`] counts each
//! kernel by itself.

mod device;
mod dispatch;
mod event;
mod kernels;
mod listing;
mod meter;
mod native;
mod plan;
mod preset;
mod reading;
mod set;
mod setup;

pub use event::Event;
pub use kernels::{KernelCounterSet, KernelCounting};
pub use listing::{Availability, available_presets, presets};
pub use native::{NativeCounter, native_counters};
pub use preset::Preset;
pub use reading::{KernelReading, Reading, Value};
pub use set::{CounterSet, Counting};

pub(crate) use native::vet;
pub(crate) use setup::{Wishes, check};
