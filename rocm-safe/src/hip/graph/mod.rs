//! Capturing work, and replaying it. Over `stream`.

pub(super) mod capture;
pub(super) mod executable;
mod flush;
pub(super) mod node;
pub(super) mod shared_arguments;
mod template;
pub(super) mod update;
