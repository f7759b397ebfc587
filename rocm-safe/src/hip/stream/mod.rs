//! Streams, events, callbacks and futures, and the order between streams. Over `runtime`.

pub(super) mod callback;
pub(super) mod completion;
pub(super) mod event;
pub(super) mod handle;
pub(super) mod order;
