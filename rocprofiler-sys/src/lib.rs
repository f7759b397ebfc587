//! Raw bindings to the counting and tracing services of rocprofiler-sdk.
//!
//! ```no_run
//! // SAFETY: no other thread uses the environment yet.
//! if let Ok(sdk) = unsafe { rocprofiler_sys::load() } {
//!     let (mut major, mut minor, mut patch) = (0, 0, 0);
//!     // SAFETY: the three pointers are valid.
//!     unsafe { sdk.rocprofiler_get_version(&mut major, &mut minor, &mut patch) }?;
//!     println!("rocprofiler-sdk {major}.{minor}.{patch}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Building needs no ROCm: [`rocm_loader`] finds the library when the program runs. For a safe
//! API, use the `counters` and `trace` modules of the `rocm-safe` crate.
//!
//! The declarations are written by hand for SDK 1.0, and their layouts are asserted. They were
//! compared with AMD's headers. In the release branch of ROCm 7.0, an agent is 304 bytes, and
//! version 1 of a counter's info has no `size`. In SDK 1.1, only the low 16 bits of a counter's id
//! are the same in a listing and in a record. Before 1.0:
//!
//! - configurations are made by `rocprofiler_create_profile_config`, and there is only version 0 of
//!   a counter's info;
//! - before 0.6, the counting functions have other signatures, and must not be called;
//! - a correlation id has no `ancestor`, which moves the fields after it (see the `_v0` records);
//! - a client id has no `size`, so writing its `name` would overwrite its handle;
//! - an agent is shorter, and before 0.6 ends before `runtime_visibility`;
//! - in 0.4, each status from `CONTEXT_ID_NOT_ZERO` on is one less, as it lacks that one.
//!
//! The last builds of 0.7 already have the ids of 1.0.
//!
//! Tracing kinds have no constants here, because their numbers change between releases. Look them
//! up by name.

// Names are the C library's, and its headers document them.
#![allow(missing_docs, non_camel_case_types)]

mod functions;
mod layout;
mod roctx;
mod status;
mod types;

pub use functions::Rocprofiler;
pub use rocm_loader::{LoadError, MissingSymbol};
pub use roctx::Roctx;
pub use status::rocprofiler_status_t;
pub use types::*;

/// Opens rocprofiler-sdk with `RTLD_GLOBAL` and resolves its functions, once for the process.
///
/// # Safety
/// The library's initialisers call `setenv`, so no other thread may use the environment. They
/// abort if `ROCPROFILER_LOG_LEVEL` is not a level that they know. The safe
/// [`Rocprofiler::load`] fails until this has loaded the library.
///
/// # Errors
/// The library is absent or does not load. A later call tries again.
#[inline]
pub unsafe fn load() -> Result<&'static Rocprofiler, LoadError> {
    // SAFETY: the caller's promise.
    unsafe { rocm_loader::open_rocprofiler() }?;
    Rocprofiler::load()
}
