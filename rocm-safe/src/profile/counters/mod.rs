//! Hardware counters: presets under PAPI's names, and the GPU's native counters.
//!
//! The manual has more on [counters](crate::manual::profiling#hardware-counters).
//!
//! # Counting a piece of work
//!
//! 1. Install a [`ProfilerSetup`](crate::ProfilerSetup), before anything starts HIP or HSA.
//! 2. Name the events in a [`CounterSet`]. A [`Preset`] means the same on every GPU that has it.
//! 3. [`measure`](CounterSet::measure) the work.
//!
//! ```no_run
//! use rocm_safe::counters::{CounterSet, Preset};
//! use rocm_safe::hip::{self, Device, LaunchConfig};
//! use rocm_safe::{ProfilerSetup, ResultExt};
//!
//! // SAFETY: this is the start of `main`, and there is no other thread.
//! let can_count = unsafe { ProfilerSetup::new().counters().install() }.supported()?;
//!
//! let device = Device::new(0)?;
//! let source = r#"extern "C" __global__ void step(float* x) {
//!     x[threadIdx.x] = fmaf(x[threadIdx.x], 3, 1);
//! }"#;
//! let step = device.load_module(&hip::compile(source, device.target()?)?)?.function("step")?;
//! let stream = device.create_stream()?;
//! let mut x = stream.upload(&[1.0f32; 256])?;
//! let config = LaunchConfig::for_elements(x.len(), 256)?;
//! // SAFETY: the kernel takes one buffer of floats, which has an element for each thread.
//! let mut work = || unsafe { step.launch(&stream, config, (&mut x,)) };
//!
//! // The machine may have no SDK, and the GPU may lack the counter.
//! let set = match can_count {
//!     Some(()) => CounterSet::new([Preset::FP32_FMA.on(0)]).supported()?,
//!     None => None,
//! };
//! # assert!(set.is_some());
//! match set {
//!     Some(set) => {
//!         let (launched, readings) = set.measure(work)?;
//!         launched?;
//!         // One instruction, in each of four waves of 64 threads.
//!         assert_eq!(readings[0].value().as_count(), Some(4));
//!     }
//!     None => work()?,
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! A [`CounterSet`] sees all that the process runs on its GPUs, HIP's own fill and copy kernels
//! too, and with `CAP_PERFMON` the work of other processes.
//!
//! # Going on
//!
//! | To | See |
//! |---|---|
//! | Learn what a GPU can count | [`presets`], [`native_counters`] |
//! | Count each kernel by itself | [`CounterSet::per_kernel`] |
//! | Read while the work goes on | [`CounterSet::start`] |
//! | Count more than the hardware can at once | [`CounterSet::measure_in_passes`] |
//! | Learn the number of a HIP device here | [`Gpu::hsa_index`](crate::system::Gpu::hsa_index) |
//!
//! # What it needs
//!
//! Counting needs ROCm 6.4 or later, with rocprofiler-sdk 0.6 or later. It has never run on a GPU.
//! Listing the presets needs HSA alone.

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
mod value;

pub use event::Event;
pub use kernels::{KernelCounterSet, KernelCounting};
pub use listing::{Availability, available_presets, presets};
pub use native::{NativeCounter, native_counters};
pub use preset::Preset;
pub use reading::{KernelReading, Reading};
pub use set::{CounterSet, Counting};
pub use value::Value;

pub(super) use native::vet;
pub(super) use setup::{Request, check};
