//! Errors, units, GPU targets, addresses and versions. Nothing here calls a library.

#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) mod address;
pub mod error;
pub(crate) mod pci;
pub(crate) mod processors;
mod returned;
pub(crate) mod target;
pub(crate) mod text;
pub mod units;
pub(crate) mod version;
#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) mod view;
