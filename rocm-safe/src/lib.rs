//! Safe access to AMD GPUs.

mod arch;
pub mod code_object;
pub mod error;
mod pci;
pub mod printf;

pub use arch::Target;
pub use error::{Error, Result, ResultExt};
pub use pci::PciAddress;
