//! The SDK's types. The files are links to those of `rocprofiler-sys`, so that this package builds
//! with no other of the workspace.

#![allow(dead_code, non_camel_case_types)]

mod status;
mod types;

pub use status::rocprofiler_status_t;
pub use types::*;
