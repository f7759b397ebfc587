//! Buffers, views, pools and copies. Over `stream`.

pub(super) mod address_reuse;
pub(super) mod allocation;
mod bounce;
pub(super) mod buffer;
pub(super) mod copy;
pub(super) mod fill;
pub(super) mod managed;
pub(super) mod pinned;
pub(super) mod pool;
pub(super) mod rectangle;
pub(super) mod transfer;
pub(super) mod view;
