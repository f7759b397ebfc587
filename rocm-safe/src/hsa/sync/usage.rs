//! The work that uses a buffer, an executable or a signal.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::hsa::runtime::fault::Failure;
use crate::hsa::runtime::{self, Started};
use crate::hsa::sync::timeline::{Point, Timeline};
use crate::hsa::sync::wait;
use crate::runtime::{Lock, Rank};
pub(in crate::hsa) use crate::types::view::Access as Use;

/// The last read and the last write of one object by one queue or copy, as tickets. 0 means none.
struct Lane {
    timeline: Arc<Timeline>,
    read: AtomicU64,
    write: AtomicU64,
    /// Set by `Signal::store` after this queue has failed: its lost decrements no longer fail a
    /// wait.
    is_excused: AtomicBool,
}

impl Lane {
    fn new(timeline: &Arc<Timeline>) -> Self {
        Self {
            timeline: Arc::clone(timeline),
            read: AtomicU64::new(0),
            write: AtomicU64::new(0),
            is_excused: AtomicBool::new(false),
        }
    }

    #[inline]
    fn is_on(&self, timeline: &Arc<Timeline>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    #[inline]
    fn record(&self, how: Use, ticket: u64) {
        match how {
            Use::Read => self.read.store(ticket, Relaxed),
            Use::SharedWrite | Use::Write => self.write.store(ticket, Relaxed),
        }
    }

    /// The unfinished work that conflicts with a new use of kind `how`, if any. A write that a
    /// failed queue never finished conflicts for ever, because the contents are unknown.
    fn obstacle(&self, hsa: &Started, how: Use) -> Result<Option<u64>> {
        let mut ticket = self.write.load(Relaxed);
        if self.timeline.is_destroyed() {
            if self.is_excused.load(Relaxed) {
                return Ok(None);
            }
        } else if how != Use::Read {
            ticket = ticket.max(self.read.load(Relaxed));
        }
        Ok((ticket != 0 && !self.timeline.has_reached(hsa, ticket)?).then_some(ticket))
    }
}

/// The work that uses one object, with a [`Lane`] for each queue or copy. The atomics are relaxed,
/// because conflicting uses are already ordered by a borrow or by the lock
/// [`TURN`](crate::hsa::memory::allocation::TURN).
pub(in crate::hsa) struct Usage {
    /// The lane of the first queue that used the object. It is kept outside `others` so that the
    /// usual case, an object that only one queue uses, needs no lock.
    home: OnceLock<Lane>,
    has_others: AtomicBool,
    others: Lock<Vec<Lane>>,
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            home: OnceLock::new(),
            has_others: AtomicBool::new(false),
            others: Lock::new(Rank::HsaUsage, Vec::new()),
        }
    }
}

impl Usage {
    #[inline]
    pub(in crate::hsa) fn has_home(&self, timeline: &Arc<Timeline>) -> bool {
        self.home.get().is_some_and(|home| home.is_on(timeline))
    }

    /// Whether no other timeline has work on it.
    #[inline]
    pub(in crate::hsa) fn is_only_on(&self, timeline: &Arc<Timeline>) -> bool {
        self.has_home(timeline) && !self.has_others.load(Relaxed)
    }

    /// Records that `ticket` uses the object. For a queue, the caller holds the ring's lock, so
    /// that tickets are recorded in order.
    #[inline]
    pub(in crate::hsa) fn record(
        &self,
        hsa: &Started,
        timeline: &Arc<Timeline>,
        how: Use,
        ticket: u64,
    ) {
        match self.home.get() {
            Some(home) if home.is_on(timeline) => home.record(how, ticket),
            _ => self.record_elsewhere(hsa, timeline, how, ticket),
        }
    }

    #[inline(never)]
    fn record_elsewhere(&self, hsa: &Started, timeline: &Arc<Timeline>, how: Use, ticket: u64) {
        if !timeline.is_copy() {
            let home = self.home.get_or_init(|| Lane::new(timeline));
            if home.is_on(timeline) {
                return home.record(how, ticket);
            }
        }
        let mut others = self.others.lock();
        if let Some(lane) = others.iter().find(|lane| lane.is_on(timeline)) {
            return lane.record(how, ticket);
        }
        prune(hsa, &mut others);
        let lane = Lane::new(timeline);
        lane.record(how, ticket);
        others.push(lane);
        self.has_others.store(true, Relaxed);
    }

    /// Calls `ask` on each lane, and returns the first `Some`.
    fn find<T>(
        &self,
        hsa: &Started,
        ask: impl Fn(&Lane) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut others = self.has_others.load(Relaxed).then(|| self.others.lock());
        if let Some(others) = &mut others {
            prune(hsa, others);
            self.has_others.store(!others.is_empty(), Relaxed);
        }
        let others = others.iter().flat_map(|others| others.iter());
        for lane in self.home.get().into_iter().chain(others) {
            if let Some(answer) = ask(lane)? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    /// The first unfinished work that conflicts with a use of kind `how`, and for which `matters`
    /// is true. Fails if that work's queue was destroyed, since it will never finish.
    pub(in crate::hsa) fn obstacle(
        &self,
        hsa: &Started,
        how: Use,
        matters: impl Fn(&Arc<Timeline>, u64) -> bool,
    ) -> Result<Option<Point>> {
        self.find(hsa, |lane| {
            let is_gone = lane.timeline.is_destroyed();
            match lane.obstacle(hsa, how)? {
                Some(ticket) if matters(&lane.timeline, ticket) => {
                    if is_gone {
                        lane.timeline.check(hsa)?;
                    }
                    Ok(Some((Arc::clone(&lane.timeline), ticket)))
                }
                _ => Ok(None),
            }
        })
    }

    /// Blocks until no unfinished work conflicts with a use of kind `how` by the host.
    pub(in crate::hsa) fn wait(&self, how: Use) -> Result<()> {
        let waited = wait::until(None, |hsa| {
            while let Some((timeline, ticket)) = self.obstacle(hsa, how, |_, _| true)? {
                if !timeline.poll_obstacle(hsa, ticket)? {
                    return Ok(false);
                }
            }
            Ok(true)
        });
        waited.map(drop)
    }

    /// The failure of a queue that was to write the object and now never will, if there is one.
    pub(in crate::hsa) fn failed_write(&self, hsa: &Started) -> Result<Option<Failure>> {
        self.find(hsa, |lane| match lane.timeline.failure() {
            Some(failure) if !lane.is_excused.load(Relaxed) => {
                Ok(lane.obstacle(hsa, Use::Read)?.map(|_| failure))
            }
            _ => Ok(None),
        })
    }

    /// Makes [`failed_write`](Self::failed_write) ignore the queues that have failed so far.
    pub(in crate::hsa) fn excuse_failures(&self, hsa: &Started) -> Result<()> {
        let found = self.find(hsa, |lane| {
            if lane.timeline.failure().is_some() {
                lane.is_excused.store(true, Relaxed);
            }
            Ok(None::<()>)
        });
        found.map(drop)
    }

    /// Runs `release` once no work uses the object: now if possible, and otherwise later. It takes
    /// none of this module's locks, because an object may be dropped while any of them is held.
    pub(in crate::hsa) fn then(
        mut self,
        mut release: impl FnMut(&Started) -> Result<()> + Send + 'static,
    ) {
        crate::runtime::dispose_without_waiting(move || {
            let hsa = runtime::start()?;
            for lane in self.home.get().into_iter().chain(&*self.others.get_mut()) {
                if !lane.timeline.is_destroyed() && lane.obstacle(&hsa, Use::Write)?.is_some() {
                    return Ok(false);
                }
            }
            release(&hsa).map(|()| true)
        });
    }
}

fn prune(hsa: &Started, lanes: &mut Vec<Lane>) {
    lanes.retain(|lane| !matches!(lane.obstacle(hsa, Use::Write), Ok(None)));
}
