//! Safe access to AMD GPUs: kernels, occupancy, device printf, telemetry, counters and tracing.
//!
//! ```no_run
//! for device in rocm_safe::hip::devices()? {
//!     let properties = device.properties()?;
//!     println!("{device}: {} ({})", properties.name(), properties.target());
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! - It builds with no ROCm installed. The libraries are found when the program runs, and one
//!   binary works on ROCm 5.7 and later.
//! - What a machine cannot do is [`Error::NotSupported`], given at once.
//!   [`supported`](ResultExt::supported) turns it into `None`.
//! - Safe code cannot corrupt memory. Launching a kernel is `unsafe`, because its body is.
//!
//! | To | See | Feature |
//! |---|---|---|
//! | Compile and launch kernels, and move memory | [`hip`] | `hip` |
//! | List CPUs, GPUs and their memory, and dispatch kernels without HIP | [`hsa`] | `hsa` |
//! | Read temperatures, power and clocks, or set them | [`smi`] | `smi` |
//! | Count a GPU's instructions, or trace calls and kernels | [`counters`], [`trace`] | `profiler` |
//! | Reduce and exchange data across GPUs and machines | [`rccl`] | `rccl` |
//! | Multiply matrices and vectors | [`blas`] | `blas` |
//! | Fill buffers with random numbers | [`rand`] | `rand` |
//! | Match one GPU across those, or diagnose a machine | [`system`] | any of these |
//! | Read compiled kernels, and calculate without a GPU | [`code_object`], [`occupancy`], [`printf`] | |
//!
//! `hip`, `hsa`, `smi` and `profiler` are on by default. The feature `serde` makes readings serializable. Search
//! these docs for a C function to find its wrapper.
//!
//! The tests run AMD's real libraries on a simulated driver, and rocprofiler-sdk's calls on a
//! stand-in. No AMD hardware has run this crate yet.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
mod call;

#[cfg(any(feature = "hip", feature = "hsa"))]
mod address;
mod arch;
#[cfg(feature = "blas")]
pub mod blas;
pub mod code_object;
#[cfg(feature = "profiler")]
pub mod counters;
#[cfg(any(feature = "hip", feature = "hsa"))]
mod dimensions;
pub mod error;
#[cfg(feature = "hip")]
pub mod hip;
#[cfg(feature = "hsa")]
pub mod hsa;
pub mod occupancy;
mod pci;
pub mod printf;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
mod process;
#[cfg(feature = "profiler")]
mod profiler;
#[cfg(feature = "profiler")]
mod profiler_setup;
#[cfg(feature = "rand")]
pub mod rand;
#[cfg(feature = "rccl")]
pub mod rccl;
#[cfg(feature = "smi")]
pub mod smi;
mod sort;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
mod startup;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
pub mod system;
mod text;
mod topology;
#[cfg(feature = "profiler")]
pub mod trace;
pub mod units;
mod version;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
mod workaround;

pub use arch::Target;
pub use error::{Error, Result, ResultExt};
pub use pci::PciAddress;
#[cfg(feature = "profiler")]
pub use profiler_setup::ProfilerSetup;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
pub use startup::set_rocm_path;
pub use version::Version;
