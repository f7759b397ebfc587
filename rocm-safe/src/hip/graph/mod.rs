//! Capturing work, and replaying it. Over `stream`.

pub(super) mod capture;
pub(super) mod executable;
