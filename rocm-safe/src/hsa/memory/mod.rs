//! Buffers, and copies between them.

pub(super) mod allocation;
pub(super) mod buffer;
pub(super) mod copy;
pub(super) mod view;
