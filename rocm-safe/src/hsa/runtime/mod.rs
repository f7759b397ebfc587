//! Starting the HSA runtime, calling it, and its failures.

pub(super) mod fault;
mod query;
mod start;
mod status;
pub(super) mod version;

pub(super) use query::{ROOM, collect, query, text};
pub(super) use start::{Started, start};
pub(super) use status::unknown_attribute;
