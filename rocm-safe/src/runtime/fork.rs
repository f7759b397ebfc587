//! A forked child has the libraries' state, but none of their threads or queues.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use super::gate::{self, Refusal};
use crate::Result;

static STARTED: AtomicBool = AtomicBool::new(false);

/// Has every later fork judged in the child.
pub(super) fn watch() {
    extern "C" fn in_child() {
        gate::forget_other_threads(started());
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler touches only atomics, which is async-signal-safe.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Records that HIP or HSA has started. From here on, a forked child may not use them.
pub(crate) fn mark_started() {
    watch();
    STARTED.store(true, Ordering::Release);
}

/// Whether this crate has started HIP or HSA.
pub(crate) fn started() -> bool {
    STARTED.load(Ordering::Acquire)
}

/// Whether this is a child that was forked after HIP or HSA started. A thread that is gone may
/// hold any lock, so take none.
#[inline]
pub(crate) fn is_forked() -> bool {
    gate::is_forked_after_start()
}

/// [`is_forked`], as an error.
#[inline]
pub(crate) fn check_not_forked() -> Result<()> {
    if is_forked() {
        return Err(Refusal::ForkedAfterStart.error());
    }
    Ok(())
}
