//! The guard that a thread holds while it calls a library.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Once;
use std::sync::atomic::Ordering;

use super::exit;
use super::state::{self, Client};
use super::thread::{OWN_CALLS, Place};
use crate::{Error, Result};

/// A guard that a thread must hold to call a library or take its locks. The process's exit waits
/// until every permit is dropped.
pub(crate) struct Permit {
    client: Client,
    not_send: PhantomData<*const ()>,
}

impl Permit {
    /// Fails in a forked child and during an exit, and for HIP also in a host callback and in a
    /// thread that is ending.
    #[inline(always)]
    pub(crate) fn new(client: Client) -> Result<Self> {
        Self::request(client).map_err(Error::invalid_state)
    }

    /// As [`Permit::new`], with only the reason as its error.
    #[inline(always)]
    pub(crate) fn request(client: Client) -> Result<Self, &'static str> {
        thread_local!(static IS_WATCHED: Cell<bool> = const { Cell::new(false) });
        // A forked child must not reach the `Once` in `watch_forks`: a thread of the parent, which
        // does not exist in the child, may have been running it.
        state::check(client)?;
        if !IS_WATCHED.replace(true) {
            watch_forks();
            exit::watch_this_thread();
        }
        if client == Client::Hip && !Place::current().may_call_hip() {
            return Err(refuse_hip());
        }
        // Count first and then check again, so that an exit either sees this call or stops it.
        client.calls().fetch_add(1, Ordering::SeqCst);
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        let not_send = PhantomData;
        let permit = Self { client, not_send };
        state::check(client).map(|()| permit)
    }
}

/// Runs `body` with a permit, and lets it go on calling HIP while an exit waits for that permit.
/// So `body` must watch for the exit, and return soon after it begins.
#[cfg(feature = "rccl")]
pub(crate) fn delaying_exit<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    let _permit = Permit::new(Client::Hip)?;
    let before = state::PRIVILEGE.replace(state::Privilege::UntilClosed);
    let returned = body();
    state::PRIVILEGE.set(before);
    returned
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        self.client.calls().fetch_sub(1, Ordering::Release);
    }
}

#[cold]
fn refuse_hip() -> &'static str {
    if Place::current() == Place::Callback {
        "HIP cannot be called from a host callback: use another thread"
    } else if state::is_exiting() {
        state::EXIT_MESSAGE
    } else {
        "HIP cannot be called from a thread that is ending"
    }
}

fn watch_forks() {
    static WATCHING: Once = Once::new();
    // SAFETY: the handler is async-signal-safe.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(state::after_fork)) });
}

/// Records that HIP or HSA has started. From here on, a forked child may not use them.
pub(crate) fn mark_started() {
    watch_forks();
    state::set_started();
}
