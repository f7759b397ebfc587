//! Downloads ROCm into the user's cache, and runs programs on a simulated machine.
//!
//! In this code, a *tree* is an unpacked ROCm installation, and a *node* is a simulated machine.

mod cargo;
mod conda;
mod debian;
mod extras;
mod host;
mod machine;
mod parts;
mod tree;
mod view;

pub use cargo::{build_cdylib, build_example, cargo, workspace};
pub use machine::{DEFAULT_NODE, Machine};
pub use tree::{Tree, Withdrawn, cache_dir};
