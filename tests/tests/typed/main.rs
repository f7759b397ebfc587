//! Kernels that are compiled by `rocm-safe-build`, and launched through their typed methods.

mod generating;
mod launching;

#[path = "../../data/typed/varied.rs"]
mod varied;
