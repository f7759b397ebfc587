//! CPUs and GPUs, their limits, memory pools and links.

pub(super) mod handle;
pub(super) mod limits;
pub(super) mod link;
pub(super) mod list;
pub(super) mod pool;
