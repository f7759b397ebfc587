//! Fetches ROCm into the user's cache, and runs programs on a simulated node.

#[cfg(feature = "launcher")]
mod launcher;
#[cfg(feature = "launcher")]
mod nodes;

#[cfg(feature = "launcher")]
pub use launcher::*;
