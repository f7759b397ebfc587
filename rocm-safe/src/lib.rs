//! Safe access to AMD GPUs.

pub mod error;
mod pci;

pub use error::{Error, Result, ResultExt};
pub use pci::PciAddress;
