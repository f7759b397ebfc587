//! Objects that were dropped while work used them.
//!
//! The worker frees them in its own time. They are listed here so that a wait or an allocation can
//! do it sooner.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Result;
use crate::runtime::{Lock, Place, Rank};

/// Gives whether it is done. It neither waits for a GPU nor takes a lock of `hsa`.
type Release = Box<dyn FnMut() -> Result<bool> + Send>;

static PENDING: Lock<Vec<Release>> = Lock::new(Rank::Deferred, Vec::new());
/// Whether the worker is looking after them. It changes only under [`PENDING`].
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
/// Held while some are off the list, so that a sweep misses none that another thread has taken.
static SWEEPING: Lock<()> = Lock::new(Rank::HsaLists, ());

/// Calls `attempt` now if this thread may, and again later until it gives `true` or fails.
pub(in crate::hsa) fn until_done(attempt: impl FnMut() -> Result<bool> + Send + 'static) {
    let mut attempt = Some(attempt);
    crate::runtime::dispose_without_waiting(move || {
        if let Some(mut attempt) = attempt.take()
            && !attempt()?
        {
            postpone(Box::new(attempt));
        }
        Ok(true)
    });
}

fn postpone(release: Release) {
    let mut pending = PENDING.lock();
    pending.push(release);
    let was_watched = IS_WATCHED.swap(true, Ordering::AcqRel);
    drop(pending);
    if !was_watched {
        crate::runtime::defer_until_done(|| {
            let _sweeping = SWEEPING.lock();
            attempt_all();
            let pending = PENDING.lock();
            IS_WATCHED.store(!pending.is_empty(), Ordering::Release);
            Ok(pending.is_empty())
        });
    }
}

/// Frees those whose work has ended, if this thread may. The caller holds no lock.
#[inline]
pub(in crate::hsa) fn sweep() {
    if IS_WATCHED.load(Ordering::Acquire) && crate::runtime::may_wait() {
        let _sweeping = SWEEPING.lock();
        Place::without_waiting(attempt_all);
    }
}

fn attempt_all() {
    let mut taken = mem::take(&mut *PENDING.lock());
    taken.retain_mut(|release| matches!(release(), Ok(false)));
    PENDING.lock().append(&mut taken);
}
