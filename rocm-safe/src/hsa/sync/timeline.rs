//! How far a queue or a copy has got, and whether it has failed.
//!
//! A queue's packets run one after another. Most of them decrement one signal, the *counter*, as
//! they finish. A *ticket* is the sequence number of a piece of work: the work has finished, or the
//! ticket is *reached*, once the counter has been decremented that many times. The queue's read
//! index cannot tell us this, because it may pass a packet whose kernel is still running.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::counter::Counter;
use super::wait;
use crate::Result;
use crate::hsa::runtime::fault::{self, Failure};
use crate::hsa::runtime::{self, Started};
use crate::runtime::exit::HSA_DRAIN;
use crate::runtime::{Lock, Rank};

/// The first value of a queue's counter: enough for a century of dispatches.
const QUEUE_START: i64 = 1 << 62;

/// Every queue that is not destroyed, and every copy that may be under way.
static ACTIVE: Lock<Vec<Arc<Timeline>>> = Lock::new(Rank::HsaLists, Vec::new());

pub(in crate::hsa) struct Timeline {
    pub(in crate::hsa) counter: Arc<Counter>,
    start: i64,
    /// The newest ticket.
    issued: AtomicU64,
    failure: OnceLock<Failure>,
    /// The user has dropped the queue. The drop thread will destroy it once it is idle or has
    /// failed.
    abandoned: AtomicBool,
    /// The queue is gone, so what it has not run never will.
    destroyed: AtomicBool,
    /// The queue's pending barriers. Unset for a copy.
    pub(in crate::hsa) queue: OnceLock<Arc<dyn Barriers>>,
}

/// What a timeline asks its queue about the barrier that comes next after the ticket `reached`.
pub(in crate::hsa) trait Barriers: Any + Send + Sync {
    /// Whether there is such a barrier, and none of its signals is 0.
    fn is_held(&self, hsa: &Started, reached: u64) -> Result<bool>;

    /// The failure of another queue that was to release that barrier.
    fn awaited_failure(&self, hsa: &Started, reached: u64) -> Result<Option<Failure>>;
}

/// A timeline and one of its tickets.
pub(in crate::hsa) type Point = (Arc<Timeline>, u64);

impl Timeline {
    pub(in crate::hsa) fn for_queue() -> Result<Arc<Self>> {
        Self::new(QUEUE_START, 0)
    }

    /// A copy has the single ticket 1. Its counter is 0 once it has finished, so that a barrier
    /// packet can wait for it directly.
    pub(in crate::hsa) fn for_copy() -> Result<Arc<Self>> {
        Self::new(1, 1)
    }

    fn new(start: i64, issued: u64) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            counter: Arc::new(Counter::new(start)?),
            start,
            issued: AtomicU64::new(issued),
            failure: OnceLock::new(),
            abandoned: AtomicBool::new(false),
            destroyed: AtomicBool::new(false),
            queue: OnceLock::new(),
        }))
    }

    /// Keeps the timeline alive while the runtime may use it, and makes the process's exit wait for
    /// it.
    pub(in crate::hsa) fn activate(self: &Arc<Self>, hsa: &Started) {
        HSA_DRAIN.get_or_init(|| drain);
        let mut active = ACTIVE.lock();
        active.retain(|other| match other.is_copy() {
            true => !other.has_reached(hsa, 1).unwrap_or(false),
            false => !other.is_destroyed(),
        });
        active.push(Arc::clone(self));
    }

    pub(in crate::hsa) fn is_copy(&self) -> bool {
        self.start != QUEUE_START
    }

    #[inline]
    pub(in crate::hsa) fn issued(&self) -> u64 {
        self.issued.load(Ordering::Acquire)
    }

    /// Takes the next ticket. The caller holds the ring's lock, and has not yet submitted the
    /// packet.
    #[inline]
    pub(in crate::hsa) fn issue(&self) -> u64 {
        let ticket = self.issued() + 1;
        self.issued.store(ticket, Ordering::Release);
        ticket
    }

    /// The newest ticket whose work has ended. What that work wrote is then visible.
    pub(in crate::hsa) fn reached(&self, hsa: &Started) -> Result<u64> {
        let count = self.start.wrapping_sub(self.counter.value(hsa)?) as u64;
        if count <= self.issued() {
            return Ok(count);
        }
        self.fail(Failure::Miscounted);
        Ok(0)
    }

    pub(in crate::hsa) fn has_reached(&self, hsa: &Started, ticket: u64) -> Result<bool> {
        Ok(self.reached(hsa)? >= ticket)
    }

    /// Like [`has_reached`](Self::has_reached), but fails if the ticket will never be reached.
    pub(in crate::hsa) fn poll(&self, hsa: &Started, ticket: u64) -> Result<bool> {
        if self.has_reached(hsa, ticket)? {
            return Ok(true);
        }
        spread_failures(hsa)?;
        match self.failure() {
            None => Ok(false),
            // The work may have finished since the check above, and the failure be that of later
            // work.
            Some(_) if self.has_reached(hsa, ticket)? => Ok(true),
            Some(failure) => Err(failure.error(hsa)),
        }
    }

    /// Like [`poll`](Self::poll), for work that conflicts with an object's next use. If the queue
    /// has failed and is about to be destroyed, this returns `false` and not an error, because its
    /// unfinished reads stop being a conflict once it is gone.
    pub(in crate::hsa) fn poll_obstacle(&self, hsa: &Started, ticket: u64) -> Result<bool> {
        match self.poll(hsa, ticket) {
            Err(_) if self.failure().is_some() && self.is_abandoned() => Ok(false),
            other => other,
        }
    }

    #[inline]
    pub(in crate::hsa) fn check(&self, hsa: &Started) -> Result<()> {
        self.failure().map_or(Ok(()), |it| Err(it.error(hsa)))
    }

    #[inline]
    pub(in crate::hsa) fn failure(&self) -> Option<Failure> {
        self.failure.get().copied()
    }

    /// Only the first failure is kept. This calls nothing, so the runtime's thread may use it.
    pub(in crate::hsa) fn fail(&self, failure: Failure) {
        let _ = self.failure.set(failure);
        fault::note_failure();
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }

    /// Has the drop thread call `destroy` until that returns `true`. An error leaks the queue. It
    /// is not done in place because it can block (`Workaround::DestroyWaitsForEvents`).
    pub(in crate::hsa) fn abandon(
        self: Arc<Self>,
        destroy: impl Fn(&Started, &Self) -> Result<bool> + Send + 'static,
    ) {
        let attempt = move |timeline: &Self| {
            let hsa = runtime::start()?;
            // `Workaround::FaultHangsDestroy`.
            fault::check(&hsa)?;
            spread_failures(&hsa)?;
            destroy(&hsa, timeline)
        };
        self.abandoned.store(true, Ordering::Release);
        crate::runtime::defer_until_done(move || {
            attempt(&self)
                .inspect(|&is_done| self.destroyed.store(is_done, Ordering::Release))
                .inspect_err(|_| self.abandoned.store(false, Ordering::Release))
        });
    }

    /// Whether the queue can be destroyed: its work has finished, or it has failed for any reason
    /// but a memory fault or a reset.
    pub(in crate::hsa) fn is_over(&self, hsa: &Started) -> Result<bool> {
        let has_failed = || self.failure().is_some() && fault::seen().is_none();
        Ok(self.has_reached(hsa, self.issued())? || has_failed())
    }

    pub(in crate::hsa) fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }
}

/// Waits up to a second for the drop thread to destroy the queues that are dropped and idle.
pub(in crate::hsa) fn await_destruction() -> Result<()> {
    let active = ACTIVE.lock().clone();
    let waited = wait::until(Some(Duration::from_secs(1)), |hsa| {
        let mut dropped = (active.iter()).filter(|it| it.is_abandoned() && !it.is_destroyed());
        Ok(!dropped.any(|it| it.is_over(hsa).unwrap_or(false)))
    });
    waited.map(drop)
}

/// Marks as failed each queue that waits for a signal from a failed queue, or every queue after a
/// [`fault`]. A chain of waiting queues may take several calls, and every wait calls this
/// repeatedly.
pub(in crate::hsa) fn spread_failures(hsa: &Started) -> Result<()> {
    if !fault::has_any_failed() {
        return Ok(());
    }
    let active = ACTIVE.lock();
    for timeline in active.iter().filter(|it| it.failure().is_none()) {
        let reached = timeline.reached(hsa)?;
        if let Some(fault) = fault::seen() {
            timeline.fail(fault);
        } else if let Some(queue) = timeline.queue.get()
            && let Some(failure) = queue.awaited_failure(hsa, reached)?
            // It may have passed the barrier meanwhile.
            && timeline.reached(hsa)? == reached
        {
            timeline.fail(match failure {
                Failure::Own(code) => Failure::Awaited(code),
                other => other,
            });
        }
    }
    Ok(())
}

/// Waits until no GPU runs our work, before an exit runs the libraries' destructors. A queue that
/// is blocked on a barrier is not waited for, since the host can no longer release it.
fn drain() {
    let (active, mut before) = (ACTIVE.lock().clone(), None);
    let _ = wait::until(None, |hsa| {
        spread_failures(hsa)?;
        let mut total = 0;
        for timeline in active.iter().filter(|it| it.failure().is_none()) {
            let reached = timeline.reached(hsa)?;
            let is_held = match timeline.queue.get() {
                Some(queue) => queue.is_held(hsa, reached)?,
                None => false,
            };
            if reached < timeline.issued() && !is_held {
                return Ok(false);
            }
            total += reached;
        }
        // One queue may have released another's barrier meanwhile, so wait until two passes agree.
        Ok(before.replace(total) == Some(total))
    });
}
