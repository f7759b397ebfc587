//! One GPU across the libraries, and a report on the whole machine.
//!
//! The manual has more on [finding ROCm and its GPUs](crate::manual::compatibility).
//!
//! HIP, HSA and SMI each number GPUs in their own way: HIP obeys two visibility masks (such as
//! `HIP_VISIBLE_DEVICES`), HSA one and SMI none. So the same index can mean three different GPUs. A
//! [`Gpu`] converts any library's device to the others'.
//!
//! ```no_run
//! use rocm_safe::{ResultExt, hip, system::Gpu};
//!
//! // The power of the GPU that our kernels run on, whatever the masks say.
//! let gpu = Gpu::from_hip(hip::Device::new(0)?)?;
//! if let Some(sensors) = gpu.smi()? {
//!     if let Some(draw) = sensors.power().supported()? {
//!         println!("{} draws {}", gpu.pci_address(), draw.power());
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! [`gpus`] lists them all, and needs no ROCm library. When something does not work, print
//! [`report`]: it says what this machine can do, and why it cannot do the rest.

mod child;
mod gpu;
#[cfg(feature = "hip")]
mod hip_order;
mod report;
mod support;
mod text;

pub use gpu::{Gpu, gpus};
pub use report::{Report, report};
