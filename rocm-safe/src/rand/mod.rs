//! Random numbers on a GPU, through rocRAND.
//!
//! The manual has more on [random numbers](crate::manual::libraries#random-numbers).
//!
//! ```no_run
//! use rocm_safe::hip::Device;
//! use rocm_safe::rand::Generator;
//!
//! let device = Device::new(0)?;
//! let stream = device.create_stream()?;
//! let mut weights = stream.alloc::<f32>(1001)?;
//! Generator::philox(device, 42)?.fill_normal(&stream, &mut weights, 5.0, 0.1)?;
//!
//! let mean = stream.download(&weights)?.iter().sum::<f32>() / 1001.0;
//! assert!((mean - 5.0).abs() < 0.02);
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! A fill is work on a stream: the host does not wait, and it is [ordered](crate::hip#order) with
//! all other work on its buffer. It can be captured, and each replay then writes the same numbers.
//!
//! The numbers are not fit for cryptography.
//!
//! # Errors
//! Any call can give [those of HIP's](crate::hip#errors).

mod element;
mod generator;
mod status;

pub use element::Real;
pub use generator::Generator;
/// The raw bindings, for the engines and distributions that this module lacks.
#[doc(no_inline)]
pub use rocrand_sys as sys;
