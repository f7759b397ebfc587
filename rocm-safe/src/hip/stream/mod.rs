//! Streams, events, callbacks and futures, and the order between streams. It builds on `runtime`.
//!
//! A stream is *live* when work given to it really runs, that is, when it is not being captured.

pub(super) mod aborted;
pub(super) mod address_reuse;
pub(super) mod callback;
pub(super) mod capture;
pub(super) mod event;
pub(super) mod handle;
pub(super) mod idle;
pub(super) mod operation;
pub(super) mod order;
pub(super) mod queue;
pub(super) mod shared_event;
mod spans;
mod units;
