//! The run-time compiler, which needs no GPU, and its linker. It uses only `runtime`.

mod includes;
pub(super) mod link;
pub(super) mod program;
pub(super) mod targets;
