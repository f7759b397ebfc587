//! The rules of the whole process, once for every library: who may call when, exit, fork,
//! deferred drops, and the order of locks.

mod biased;
pub(crate) mod call;
mod exit;
mod fence;
mod fork;
mod gate;
mod lock;
pub(crate) mod startup;
mod thread;
pub(crate) mod topology;
pub(crate) mod workaround;
mod worker;

pub(crate) use biased::{BiasedLock, BiasedRead, BiasedWrite, SlotRead};
pub(crate) use exit::{CallSite, Teardown, close_hip_first, set_hsa_drain, set_teardown};
pub(crate) use fork::{check_not_forked, is_forked, mark_started, started};
pub(crate) use gate::{Client, Permit};
pub(crate) use lock::{Guard, Lock, Rank};
pub(crate) use thread::{Place, note_hip_call, on_large_stack};
pub(crate) use worker::{defer, defer_until_done, dispose, dispose_without_waiting, may_wait};
