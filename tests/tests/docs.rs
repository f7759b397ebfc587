//! The examples in the docs that need ROCm, which `build.rs` collects.

#![allow(
    unused,
    redundant_semicolons,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]

include!(concat!(env!("OUT_DIR"), "/examples.rs"));
