//! Hardware counters and tracing. Both use `sdk`, neither uses the other, and `setup` prepares both.

pub mod counters;
mod sdk;
pub(crate) mod setup;
pub mod trace;
mod waiting;
