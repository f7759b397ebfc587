//! Hardware counters and tracing, and the set-up of rocprofiler-sdk that they share.

pub mod counters;
pub(crate) mod sdk;
pub(crate) mod setup;
pub mod trace;
