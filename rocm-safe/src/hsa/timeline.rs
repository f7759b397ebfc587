//! How far a queue or a copy has come, and whether it has failed.
//!
//! A queue's packets run one after another. Most of them decrement one signal as they end, so its
//! value counts them. A *ticket* is the count at which a piece of work has ended. The read index
//! cannot tell that: it may pass a packet whose kernel still runs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use hsa_sys::hsa_status_t;

use super::ring::Ring;
use super::runtime::{self, Started};
use super::{Signal, wait};
use crate::error::{Detail, Library, Reason, Status};
use crate::process::{self, Lock, Rank};
use crate::{Error, Result};

/// The first value of a queue's counter: enough for a century of dispatches.
const QUEUE_START: i64 = 1 << 62;

/// Every queue that is not destroyed, and every copy that may be under way.
static ACTIVE: Lock<Vec<Arc<Timeline>>> = Lock::new(Rank::HsaLists, Vec::new());
static ANY_FAILED: AtomicBool = AtomicBool::new(false);

pub(super) struct Timeline {
    pub(super) counter: Signal,
    start: i64,
    /// The newest ticket.
    issued: AtomicU64,
    failure: OnceLock<Failure>,
    /// The queue is gone, so what it has not run never will.
    destroyed: AtomicBool,
    /// A copy has none, and neither has a queue that is gone.
    pub(super) ring: Lock<Option<Ring>>,
}

/// A ticket, and whose it is.
pub(super) type Point = (Arc<Timeline>, u64);

#[derive(Clone, Copy)]
pub(super) enum Failure {
    /// The runtime has stopped this queue.
    Own(hsa_status_t),
    /// It has stopped a queue that this one waits for.
    Awaited(hsa_status_t),
    /// The counter has a value that no packet accounts for.
    Miscounted,
}

impl Failure {
    #[cold]
    pub(super) fn error(self, hsa: &Started) -> Error {
        let (who, code) = match self {
            Self::Own(code) => ("the queue", code),
            Self::Awaited(code) => ("a queue that this one waits for", code),
            Self::Miscounted => {
                let why = "this GPU does not count packets by decrementing a signal";
                return Error::not_supported("direct dispatch", Reason::Device, why);
            }
        };
        let message = format!("{who} has failed: {}", runtime::describe(hsa, code));
        let status = Status::new(Library::Hsa, "hsa_queue_create", code.0);
        Error::Call(Detail::new(message).with_status(status))
    }
}

impl Timeline {
    pub(super) fn for_queue() -> Result<Arc<Self>> {
        Self::new(QUEUE_START, 0)
    }

    /// Its one ticket is 1, and its counter is then 0, so that a barrier can wait for it.
    pub(super) fn for_copy() -> Result<Arc<Self>> {
        Self::new(1, 1)
    }

    fn new(start: i64, issued: u64) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            counter: Signal::new(start)?,
            start,
            issued: AtomicU64::new(issued),
            failure: OnceLock::new(),
            destroyed: AtomicBool::new(false),
            ring: Lock::new(Rank::HsaRing, None),
        }))
    }

    /// Keeps it alive while the runtime may use it, and has an exit wait for its work.
    pub(super) fn activate(self: &Arc<Self>, hsa: &Started) {
        process::set_hsa_drain(drain);
        let mut active = ACTIVE.lock();
        active.retain(|other| match other.is_copy() {
            true => !other.has_reached(hsa, 1).unwrap_or(false),
            false => !other.is_destroyed(),
        });
        active.push(Arc::clone(self));
    }

    #[inline]
    pub(super) fn is_copy(&self) -> bool {
        self.start != QUEUE_START
    }

    #[inline]
    pub(super) fn issued(&self) -> u64 {
        self.issued.load(Ordering::Acquire)
    }

    /// The next ticket. The caller holds the ring, and has yet to publish the packet.
    #[inline]
    pub(super) fn issue(&self) -> u64 {
        let ticket = self.issued() + 1;
        self.issued.store(ticket, Ordering::Release);
        ticket
    }

    /// The newest ticket whose work has ended. What that work wrote is then visible.
    pub(super) fn reached(&self, hsa: &Started) -> Result<u64> {
        let count = self.start.wrapping_sub(self.counter.value(hsa)?) as u64;
        if count <= self.issued() {
            return Ok(count);
        }
        self.fail(Failure::Miscounted);
        Ok(0)
    }

    pub(super) fn has_reached(&self, hsa: &Started, ticket: u64) -> Result<bool> {
        Ok(self.reached(hsa)? >= ticket)
    }

    /// As [`has_reached`](Self::has_reached), but an error if it never will.
    pub(super) fn poll(&self, hsa: &Started, ticket: u64) -> Result<bool> {
        if self.has_reached(hsa, ticket)? {
            return Ok(true);
        }
        spread_failures(hsa)?;
        self.check(hsa).map(|()| false)
    }

    pub(super) fn wait(&self, ticket: u64) -> Result<()> {
        wait::until(None, |hsa| self.poll(hsa, ticket)).map(drop)
    }

    #[inline]
    pub(super) fn check(&self, hsa: &Started) -> Result<()> {
        self.failure().map_or(Ok(()), |it| Err(it.error(hsa)))
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<Failure> {
        self.failure.get().copied()
    }

    /// The first failure counts. This calls nothing, so the runtime's thread may use it.
    pub(super) fn fail(&self, failure: Failure) {
        let _ = self.failure.set(failure);
        ANY_FAILED.store(true, Ordering::Release);
    }

    pub(super) fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }

    pub(super) fn mark_destroyed(&self) {
        self.destroyed.store(true, Ordering::Release);
    }
}

/// Fails each queue that waits for a signal from a failed one. A longer chain takes several calls,
/// which every wait makes.
pub(super) fn spread_failures(hsa: &Started) -> Result<()> {
    if !ANY_FAILED.load(Ordering::Acquire) {
        return Ok(());
    }
    let active = ACTIVE.lock();
    for timeline in active.iter().filter(|it| it.failure().is_none()) {
        if let Some(ring) = &*timeline.ring.lock()
            && let Some(failure) = ring.awaited_failure(hsa, timeline.reached(hsa)?)?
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
