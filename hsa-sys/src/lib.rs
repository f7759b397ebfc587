//! Raw bindings to the HSA runtime, with AMD's extensions.
//!
//! ```no_run
//! use hsa_sys::{hsa_status_t, hsa_system_info_t};
//!
//! let hsa = hsa_sys::load()?;
//! let mut major = 0_u16;
//! // SAFETY: the runtime is started first, and this attribute is a `u16`.
//! unsafe {
//!     assert_eq!(hsa.hsa_init()?, hsa_status_t::HSA_STATUS_SUCCESS);
//!     let attribute = hsa_system_info_t::HSA_SYSTEM_INFO_VERSION_MAJOR;
//!     hsa.hsa_system_get_info(attribute, (&raw mut major).cast())?;
//! }
//! assert_eq!(major, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. C enums are
//! transparent newtypes, so a value from a newer release is harmless. For a safe API, use the
//! `rocm-safe` crate.
//!
//! The declarations are those of ROCm 7.2. AMD's attributes have enums of their own; pass one to
//! a core function by its number, as in `hsa_agent_info_t(attribute.0)`.

#[rustfmt::skip]
mod functions;
#[rustfmt::skip]
#[allow(warnings, missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types;

pub use functions::Hsa;
pub use rocm_loader::{LoadError, MissingSymbol};
use static_assertions::{assert_eq_size, const_assert_eq};
pub use types::*;

/// Opens the HSA runtime and resolves its functions, once for the process.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub fn load() -> Result<&'static Hsa, LoadError> {
    Hsa::load()
}

assert_eq_size!(
    u64,
    hsa_agent_t,
    hsa_isa_t,
    hsa_cache_t,
    hsa_amd_memory_pool_t
);
assert_eq_size!(u32, hsa_status_t, hsa_agent_info_t, hsa_amd_agent_info_t);
const_assert_eq!(size_of::<hsa_dim3_t>(), 12);
const_assert_eq!(size_of::<hsa_amd_memory_pool_link_info_t>(), 28);
const_assert_eq!(size_of::<hsa_kernel_dispatch_packet_t>(), 64);
