//! Signals, and tracking when queued work has finished.

mod counter;
pub(super) mod signal;
pub(super) mod timeline;
pub(super) mod usage;
pub(super) mod wait;
