//! The run-time compiler. It needs no GPU, and uses only `runtime`.

pub(super) mod program;
pub(super) mod targets;
