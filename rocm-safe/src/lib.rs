#![doc = include_str!("tutorial.md")]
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
// The test `docs` runs its examples, which need a GPU.
#[cfg(all(doc, not(doctest)))]
pub mod manual;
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
