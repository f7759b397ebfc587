//! Hardware queues and their packets.

pub(super) mod batch;
pub(super) mod handle;
pub(super) mod ring;
