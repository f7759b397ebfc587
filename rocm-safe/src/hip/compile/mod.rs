//! The run-time compiler, which needs no GPU, and its linker.

mod child;
mod hiprtc;
mod includes;
pub(super) mod link;
mod output;
pub(super) mod program;
mod targets;

pub use output::Compiled;
