//! Safe access to AMD GPUs.

mod arch;
pub mod error;
mod pci;

pub use arch::Target;
pub use error::{Error, Result, ResultExt};
pub use pci::PciAddress;
