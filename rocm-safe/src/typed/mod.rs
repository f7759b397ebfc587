//! What the modules that [rocm-safe-build](https://docs.rs/rocm-safe-build) generates are made of.
//!
//! The [tutorial](crate#a-first-kernel) shows such a module in use. You need to name these types
//! only in generic code, such as code that launches through both HIP and HSA:
//!
//! ```no_run
//! # mod kernels { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/typed/scale.rs")); }
//! use kernels::Kernels;
//! use rocm_safe::hsa::{self, LaunchConfig};
//! use rocm_safe::typed::{Backend, MutPointer};
//!
//! /// # Safety
//! /// `x` has an element.
//! unsafe fn double_first<B: Backend>(
//!     gpu: &B,
//!     stream: &B::Stream,
//!     x: &mut impl MutPointer<Element = f32>,
//! ) -> rocm_safe::Result<()> {
//!     // SAFETY: the kernel stays within one element.
//!     unsafe { Kernels::load(gpu)?.scale(stream, LaunchConfig::new(1, 1), x, 2.0, 1) }
//! }
//!
//! let gpu = &hsa::gpus()?[0];
//! let mut x = gpu.local_pool()?.upload(&[21.0f32])?;
//! // SAFETY: `x` has an element.
//! unsafe { double_first(gpu, &gpu.create_queue(64)?, &mut x)? };
//! assert_eq!(x.to_vec()?, [42.0]);
//! # Ok::<(), rocm_safe::Error>(())
//! ```

mod backend;
mod kernel;
mod pointer;

pub use backend::Backend;
#[doc(hidden)]
pub use bytemuck;
pub use kernel::Kernel;
#[doc(hidden)]
pub use kernel::load;
pub use pointer::{ConstPointer, MutPointer};
