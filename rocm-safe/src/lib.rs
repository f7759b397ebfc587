//! Safe access to AMD GPUs.

mod arch;
pub mod code_object;
#[cfg(feature = "profiler")]
pub mod counters;
pub mod error;
#[cfg(feature = "hip")]
pub mod hip;
#[cfg(feature = "hsa")]
pub mod hsa;
pub mod occupancy;
mod pci;
pub mod printf;
#[cfg(feature = "profiler")]
mod profiler;
#[cfg(feature = "profiler")]
mod profiler_setup;
#[cfg(feature = "smi")]
pub mod smi;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
mod startup;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
pub mod system;
#[cfg(feature = "profiler")]
pub mod trace;
mod text;
pub mod units;

pub use arch::Target;
pub use error::{Error, Result, ResultExt};
pub use pci::PciAddress;
#[cfg(feature = "profiler")]
pub use profiler_setup::ProfilerSetup;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
pub use startup::set_rocm_path;
