//! One GPU across the libraries, and a report on the whole machine.
//!
//! HIP, HSA and SMI each number GPUs in their own way: HIP obeys two visibility masks, HSA one and
//! SMI none. A [`Gpu`] leads from any of them to the others.
//!
//! ```no_run
//! use rocm_safe::{hip, system::Gpu};
//!
//! // The power of the GPU that our kernels run on, whatever the masks say.
//! let gpu = Gpu::from_hip(hip::Device::new(0)?)?;
//! if let Some(sensors) = gpu.smi()? {
//!     println!("{} draws {:?}", gpu.pci_address(), sensors.power()?);
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! For a bug report, print [`report`].

mod gpu;
#[cfg(feature = "hip")]
mod hip_order;
mod report;
mod support;

pub use gpu::{Gpu, gpus};
pub use report::{Report, report};
