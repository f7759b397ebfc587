#![doc = include_str!("tutorial.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
// The libraries' modules share private code, and a build that leaves one out does not use all of it.
#![cfg_attr(
    not(all(
        feature = "smi",
        feature = "profiler",
        feature = "blas",
        feature = "rand",
        feature = "rccl"
    )),
    allow(dead_code, unused_imports, unused_macros)
)]

#[cfg(feature = "blas")]
pub mod blas;
#[cfg(feature = "hip")]
pub mod hip;
#[cfg(feature = "hsa")]
pub mod hsa;
mod kernel;
// The test `docs` runs its examples, which need a GPU.
#[cfg(all(doc, not(doctest)))]
pub mod manual;
#[cfg(feature = "profiler")]
mod profile;
#[cfg(feature = "rand")]
pub mod rand;
#[cfg(feature = "rccl")]
pub mod rccl;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
mod runtime;
#[cfg(feature = "smi")]
pub mod smi;
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
pub mod system;
#[cfg(feature = "hip")]
pub mod typed;
mod types;

pub use kernel::{code_object, occupancy, printf};
#[cfg(feature = "profiler")]
pub use profile::{counters, setup::ProfilerSetup, trace};
#[cfg(any(feature = "hip", feature = "hsa", feature = "smi"))]
pub use runtime::{drops::take_drop_errors, exit::set_exit_timeout, startup::set_rocm_path};
pub use types::error::{Error, Result, ResultExt};
pub use types::pci::PciAddress;
pub use types::target::Target;
pub use types::version::Version;
#[cfg(any(feature = "hip", feature = "hsa"))]
pub use types::view::{View, ViewMut};
pub use types::{error, units};
