//! Capturing work, and replaying it. Over `stream`.

pub(super) mod executable;
