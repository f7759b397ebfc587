//! The rules of the whole process, once for every library: who may call when, exit, fork,
//! deferred drops, and the order of locks.

// Each library's module uses its own share of this.
#![allow(dead_code, unused_imports)]

mod biased;
mod exit;
mod fence;
mod fork;
mod gate;
mod lock;
mod thread;
mod worker;

pub(crate) use biased::{BiasedLock, BiasedRead, BiasedWrite, SlotRead};
pub(crate) use exit::{CallSite, Teardown, close_hip_first, set_hsa_drain, set_teardown};
pub(crate) use fork::{check_not_forked, is_forked, mark_started, started};
pub(crate) use gate::{Client, Permit, Refusal};
pub(crate) use lock::{Guard, Lock, Rank};
pub(crate) use thread::{Place, note_hip_call, on_large_stack};
pub(crate) use worker::{defer, defer_until_done, dispose, dispose_without_waiting, may_wait};
