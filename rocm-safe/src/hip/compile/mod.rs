//! The run-time compiler. It needs no GPU, and uses only `runtime`.

mod includes;
pub(super) mod program;
pub(super) mod targets;
