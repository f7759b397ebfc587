//! How far a queue or a copy has come, and whether it has failed.
//!
//! A queue's packets run one after another. Most of them decrement one signal as they end, so its
//! value counts them. A *ticket* is the count at which a piece of work has ended. The read index
//! cannot tell that: it may pass a packet whose kernel still runs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hsa_sys::hsa_status_t;

use crate::error::{Detail, Library, Reason, Status};
use crate::hsa::Signal;
use crate::hsa::queue::ring::Ring;
use crate::hsa::runtime::{self, Started};
use crate::hsa::sync::fault;
use crate::hsa::sync::wait;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// The first value of a queue's counter: enough for a century of dispatches.
const QUEUE_START: i64 = 1 << 62;
const MEMORY_FAULT: u32 = hsa_sys::HSA_STATUS_ERROR_MEMORY_FAULT.0;

/// Every queue that is not destroyed, and every copy that may be under way.
static ACTIVE: Lock<Vec<Arc<Timeline>>> = Lock::new(Rank::HsaLists, Vec::new());
static ANY_FAILED: AtomicBool = AtomicBool::new(false);

pub(in crate::hsa) struct Timeline {
    pub(in crate::hsa) counter: Signal,
    start: i64,
    /// The newest ticket.
    issued: AtomicU64,
    failure: OnceLock<Failure>,
    /// The worker will destroy the queue once it is idle or has failed.
    abandoned: AtomicBool,
    /// The queue is gone, so what it has not run never will.
    destroyed: AtomicBool,
    /// A copy has none, and neither has a queue that is gone.
    pub(in crate::hsa) ring: Lock<Option<Ring>>,
}

/// A ticket, and whose it is.
pub(in crate::hsa) type Point = (Arc<Timeline>, u64);

#[derive(Clone, Copy)]
pub(in crate::hsa) enum Failure {
    /// The runtime has stopped this queue.
    Own(hsa_status_t),
    /// It has stopped a queue that this one waits for.
    Awaited(hsa_status_t),
    /// The counter has a value that no packet accounts for.
    Miscounted,
    /// Some kernel of the process has touched memory that it may not.
    MemoryFault,
    /// The driver has reset some GPU.
    Reset,
}

impl Failure {
    #[cold]
    pub(in crate::hsa) fn error(self, hsa: &Started) -> Error {
        let failed = |who, code| {
            let message = format!("{who} has failed: {}", runtime::describe(hsa, code));
            (message, "hsa_queue_create", code.0)
        };
        let stopped = |what, code| {
            let message = format!("{what}, so this process can use no GPU any more");
            (message, "hsa_amd_register_system_event_handler", code)
        };
        let (message, function, code) = match self {
            Self::Own(code) => failed("the queue", code),
            Self::Awaited(code) => failed("a queue that this one waits for", code),
            Self::MemoryFault => stopped("a GPU has had a memory fault", MEMORY_FAULT),
            Self::Reset => stopped("a GPU was reset", hsa_status_t::HSA_STATUS_ERROR.0),
            Self::Miscounted => {
                let why = "this GPU does not count packets by decrementing a signal";
                return Error::not_supported("direct dispatch", Reason::Device, why);
            }
        };
        let status = Status::new(Library::Hsa, function, code);
        Error::Call(Detail::new(message).with_status(status))
    }
}

impl Timeline {
    pub(in crate::hsa) fn for_queue() -> Result<Arc<Self>> {
        Self::new(QUEUE_START, 0)
    }

    /// Its one ticket is 1, and its counter is then 0, so that a barrier can wait for it.
    pub(in crate::hsa) fn for_copy() -> Result<Arc<Self>> {
        Self::new(1, 1)
    }

    fn new(start: i64, issued: u64) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            counter: Signal::new(start)?,
            start,
            issued: AtomicU64::new(issued),
            failure: OnceLock::new(),
            abandoned: AtomicBool::new(false),
            destroyed: AtomicBool::new(false),
            ring: Lock::new(Rank::HsaRing, None),
        }))
    }

    /// Keeps it alive while the runtime may use it, and has an exit wait for its work.
    pub(in crate::hsa) fn activate(self: &Arc<Self>, hsa: &Started) {
        crate::runtime::set_hsa_drain(drain);
        let mut active = ACTIVE.lock();
        active.retain(|other| match other.is_copy() {
            true => !other.has_reached(hsa, 1).unwrap_or(false),
            false => !other.is_destroyed(),
        });
        active.push(Arc::clone(self));
    }

    #[inline]
    pub(in crate::hsa) fn is_copy(&self) -> bool {
        self.start != QUEUE_START
    }

    #[inline]
    pub(in crate::hsa) fn issued(&self) -> u64 {
        self.issued.load(Ordering::Acquire)
    }

    /// The next ticket. The caller holds the ring, and has yet to publish the packet.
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

    /// As [`has_reached`](Self::has_reached), but an error if it never will.
    pub(in crate::hsa) fn poll(&self, hsa: &Started, ticket: u64) -> Result<bool> {
        if self.has_reached(hsa, ticket)? {
            return Ok(true);
        }
        spread_failures(hsa)?;
        match self.failure() {
            None => Ok(false),
            // The work may have ended since the first look, and later work have failed.
            Some(_) if self.has_reached(hsa, ticket)? => Ok(true),
            Some(failure) => Err(failure.error(hsa)),
        }
    }

    /// As [`poll`](Self::poll), for work that is in the way of an object's next use. A failed queue
    /// that is being destroyed gives `false`: look for the obstacle again, as its reads go with it.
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

    /// The first failure counts. This calls nothing, so the runtime's thread may use it.
    pub(in crate::hsa) fn fail(&self, failure: Failure) {
        let _ = self.failure.set(failure);
        note_failure();
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }

    /// Has the worker destroy the queue. `Workaround::DestroyWaitsForEvents`.
    pub(in crate::hsa) fn abandon(self: Arc<Self>) {
        self.abandoned.store(true, Ordering::Release);
        crate::runtime::defer_until_done(move || {
            let outcome = self.try_to_destroy();
            outcome.inspect_err(|_| self.abandoned.store(false, Ordering::Release))
        });
    }

    /// Gives `false` while the queue has work that can still end. An error leaks it.
    fn try_to_destroy(&self) -> Result<bool> {
        let hsa = runtime::start()?;
        // `Workaround::FaultHangsDestroy`.
        fault::check(&hsa)?;
        spread_failures(&hsa)?;
        // Under the lock, as another queue may still add a mark.
        let mut ring = self.ring.lock();
        if !self.is_over(&hsa)? {
            return Ok(false);
        }
        let idle = ring.take();
        drop(ring);
        idle.map_or(Ok(()), |ring| ring.destroy(&hsa))?;
        self.destroyed.store(true, Ordering::Release);
        Ok(true)
    }

    /// Whether its work has ended, or it has failed for a reason of its own or of another queue.
    fn is_over(&self, hsa: &Started) -> Result<bool> {
        let has_failed = || self.failure().is_some() && fault::seen().is_none();
        Ok(self.has_reached(hsa, self.issued())? || has_failed())
    }

    pub(in crate::hsa) fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }
}

/// Has waits look for failures from now on.
pub(in crate::hsa) fn note_failure() {
    ANY_FAILED.store(true, Ordering::Release);
}

#[inline]
pub(in crate::hsa) fn has_any_failed() -> bool {
    ANY_FAILED.load(Ordering::Acquire)
}

/// Gives the worker a moment to destroy the queues that are dropped and idle.
pub(in crate::hsa) fn await_destruction() -> Result<()> {
    let active = ACTIVE.lock().clone();
    let waited = wait::until(Some(Duration::from_secs(1)), |hsa| {
        let mut dropped = (active.iter()).filter(|it| it.is_abandoned() && !it.is_destroyed());
        Ok(!dropped.any(|it| it.is_over(hsa).unwrap_or(false)))
    });
    waited.map(drop)
}

/// Fails each queue that waits for a signal from a failed one, or all after a [`fault`]. A longer
/// chain takes several calls, which every wait makes.
pub(in crate::hsa) fn spread_failures(hsa: &Started) -> Result<()> {
    if !has_any_failed() {
        return Ok(());
    }
    let active = ACTIVE.lock();
    for timeline in active.iter().filter(|it| it.failure().is_none()) {
        let reached = timeline.reached(hsa)?;
        if let Some(fault) = fault::seen() {
            timeline.fail(fault);
        } else if let Some(ring) = &*timeline.ring.lock()
            && let Some(failure) = ring.awaited_failure(hsa, reached)?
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

/// Waits until no GPU runs our work, before an exit runs the libraries' destructors. The host can
/// no longer end a barrier, so a queue that is held by one is not waited for.
fn drain() {
    let (active, mut before) = (ACTIVE.lock().clone(), None);
    let _ = wait::until(None, |hsa| {
        spread_failures(hsa)?;
        let mut total = 0;
        for timeline in active.iter().filter(|it| it.failure().is_none()) {
            let reached = timeline.reached(hsa)?;
            let is_held = match &*timeline.ring.lock() {
                Some(ring) => ring.is_held(hsa, reached)?,
                None => false,
            };
            if reached < timeline.issued() && !is_held {
                return Ok(false);
            }
            total += reached;
        }
        // One queue may have ended another's barrier meanwhile, so look twice.
        Ok(before.replace(total) == Some(total))
    });
}
