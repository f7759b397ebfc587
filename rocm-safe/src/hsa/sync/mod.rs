//! Signals, and tracking when queued work has finished.

pub(super) mod fault;
pub(super) mod release;
pub(super) mod signal;
pub(super) mod timeline;
pub(super) mod usage;
pub(super) mod wait;
