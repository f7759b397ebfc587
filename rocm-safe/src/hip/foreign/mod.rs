//! What `blas`, `rand` and `rccl` need in order to call a C library that is built on HIP.
//!
//! Such a library is under HIP's rules for exit, fork and callbacks, so its table's
//! [`Callable::client`](crate::runtime::call::Callable::client) is `Client::Hip`. Every call to it is made
//! while an [`Inside`] or a [`Work`] lives.

mod load;
mod object;
mod work;

#[cfg(feature = "rccl")]
pub(crate) use super::stream::aborted::Abortable;
pub(crate) use load::{load, substitute_processor};
pub(crate) use object::{Inside, Object, dispose_when_idle};
pub(crate) use work::{Work, address};
