//! What is inside compiled GPU code: kernels, arguments, registers, globals and printf formats.
//!
//! The manual has more on [other compilers' kernels](crate::manual::kernels).
//!
//! This module needs no GPU and no ROCm.
//!
//! [`CodeObject::all`] reads whatever a compiler wrote: a `.hsaco` or `.co` file, or a bundle for
//! several GPUs.
//!
//! ```
//! use rocm_safe::code_object::CodeObject;
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/count-zstd.hipfb");
//! for code in CodeObject::all(&std::fs::read(path)?)? {
//!     for kernel in code.kernels() {
//!         println!("{} on {}: {} VGPRs", kernel.name(), code.target(), kernel.vgprs());
//!         for argument in kernel.arguments() {
//!             println!("  {:?} of {} bytes", argument.kind(), argument.size_bytes());
//!         }
//!     }
//! }
//!
//! // A damaged file is an error here, and not a crash in HIP.
//! assert!(CodeObject::all(b"\x7fELF, cut short").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`CodeObject::for_target`] picks one GPU's code from a bundle, and [`Kernel::signature`] gives a
//! kernel's C++ declaration. To learn how a [`Kernel`]'s registers limit its occupancy, see
//! [`Calculator::for_kernel`](crate::occupancy::Calculator::for_kernel).
//!
//! # What is checked
//!
//! HIP is given only a pointer to an image, and trusts its offsets. So a [`CodeObject`] exists only
//! if everything that the runtime reads is in bounds and consistent: headers, sections, segments,
//! string tables, symbols, relocations, notes, kernel descriptors and argument offsets. Machine
//! instructions are not checked, which is why a launch is `unsafe`.
//!
//! # Limits
//!
//! | What | At most |
//! |---|---|
//! | Code object version | 4 to 6 |
//! | Memory that a code object takes when loaded | 4 GiB |
//! | Metadata | 32 MiB |
//! | Sections, and segments | 4,096 each |
//! | A symbol's name | 64 KiB |
//! | A kernel's arguments, hidden ones included | 64 KiB |
//! | Entries of a bundle | 1,024 |
//! | A compressed bundle, once decompressed | 1 GiB |

#![forbid(unsafe_code)]

mod bundle;
mod code;
mod compression;
mod dwarf;
mod formats;
#[cfg(any(feature = "hip", feature = "hsa"))]
mod grid_sync;
mod kernel;
mod layout;
#[cfg(any(feature = "blas", feature = "rand", feature = "rccl"))]
pub(crate) mod library;
mod metadata;
mod refusal;
mod saved_types;
mod symbols;
mod target;
mod types;

pub use code::CodeObject;
pub(crate) use kernel::Hidden;
pub use kernel::{Argument, ArgumentKind, Kernel};
pub use symbols::Global;
#[cfg(feature = "hip")]
pub(crate) use symbols::name_variable;
pub use types::{Field, Type, TypeKind};
