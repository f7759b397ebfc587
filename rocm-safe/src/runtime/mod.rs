//! What exists once for the whole process, whichever library is used: C calls, exit and fork,
//! locks, deferred drops, waiting and waking futures, and the table of workarounds.

pub(crate) mod call;
pub(crate) mod completion;
pub(crate) mod drops;
pub(crate) mod exit;
mod lock;
pub(crate) mod mask;
mod permit;
pub(crate) mod sanitizer;
pub(crate) mod startup;
mod state;
mod thread;
pub(crate) mod topology;
pub(crate) mod wait;
mod waker;
pub(crate) mod workaround;

pub(crate) use drops::{defer, defer_until_done, dispose, dispose_without_waiting, may_wait};
pub(crate) use exit::close_hip_first;
pub(crate) use lock::{Guard, Lock, Rank, SharedLock};
pub(crate) use permit::{Permit, mark_started};
#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) use state::keep_across_fork;
pub(crate) use state::{Client, check_not_forked, is_forked, started};
pub(crate) use thread::{Place, note_hip_call, on_large_stack};
#[cfg(feature = "rccl")]
pub(crate) use {permit::delaying_exit, state::is_exiting};
