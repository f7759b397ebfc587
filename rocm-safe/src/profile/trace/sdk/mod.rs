//! The back end over rocprofiler-sdk.

mod buffered;
mod callback;
mod subscriptions;

pub(super) use subscriptions::{Subscriptions, domains};
pub(crate) use subscriptions::{prepare, select, without_sdk};
