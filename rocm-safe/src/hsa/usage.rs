//! The work that uses a buffer, an executable or a signal.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::runtime::{self, Started};
use super::timeline::{Failure, Point, Timeline};
use crate::Result;
use crate::process::{self, Lock, Rank};

/// What work does with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Read,
    Write,
}

/// One timeline's newest tickets for one object. 0 is none.
struct Lane {
    timeline: Arc<Timeline>,
    read: AtomicU64,
    write: AtomicU64,
}

impl Lane {
    fn new(timeline: &Arc<Timeline>) -> Self {
        Self {
            timeline: Arc::clone(timeline),
            read: AtomicU64::new(0),
            write: AtomicU64::new(0),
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
            Use::Write => self.write.store(ticket, Relaxed),
        }
    }

    /// The ticket that such a use must come after, unless it is reached. A write that a failed
    /// queue lost stays for good, as the contents are unknown.
    fn obstacle(&self, hsa: &Started, how: Use) -> Result<Option<u64>> {
        let mut ticket = self.write.load(Relaxed);
        if how == Use::Write && !self.timeline.is_destroyed() {
            ticket = ticket.max(self.read.load(Relaxed));
        }
        Ok((ticket != 0 && !self.timeline.has_reached(hsa, ticket)?).then_some(ticket))
    }
}

/// Its atomics are relaxed: uses that conflict are kept apart by a borrow, or by
/// [`TURN`](super::allocation::TURN), and either orders them.
pub(super) struct Usage {
    /// The first queue, which needs no lock while it is the only one.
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
    pub(super) fn has_home(&self, timeline: &Arc<Timeline>) -> bool {
        self.home.get().is_some_and(|home| home.is_on(timeline))
    }

    /// Whether no other timeline has work on it.
    #[inline]
    pub(super) fn is_only_on(&self, timeline: &Arc<Timeline>) -> bool {
        self.has_home(timeline) && !self.has_others.load(Relaxed)
    }

    /// For a queue, the caller holds its ring, so that its tickets come in order.
    #[inline]
    pub(super) fn record(&self, hsa: &Started, timeline: &Arc<Timeline>, how: Use, ticket: u64) {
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

    /// The first unfinished work that such a use must come after, and that `matters`.
    pub(super) fn obstacle(
        &self,
        hsa: &Started,
        how: Use,
        matters: impl Fn(&Arc<Timeline>, u64) -> bool,
    ) -> Result<Option<Point>> {
        let mut others = self.has_others.load(Relaxed).then(|| self.others.lock());
        if let Some(others) = &mut others {
            prune(hsa, others);
            self.has_others.store(!others.is_empty(), Relaxed);
        }
        let others = others.iter().flat_map(|others| others.iter());
        for lane in self.home.get().into_iter().chain(others) {
            if let Some(ticket) = lane.obstacle(hsa, how)?
                && matters(&lane.timeline, ticket)
            {
                return Ok(Some((Arc::clone(&lane.timeline), ticket)));
            }
        }
        Ok(None)
    }

    /// Blocks until the host may use it so.
    pub(super) fn wait(&self, how: Use) -> Result<()> {
        loop {
            let obstacle = self.obstacle(&runtime::start()?, how, |_, _| true)?;
            match obstacle {
                Some((timeline, ticket)) => timeline.wait(ticket)?,
                None => return Ok(()),
            }
        }
    }

    /// Why a write to it will never come, if one will not.
    pub(super) fn failed_write(&self, hsa: &Started) -> Result<Option<Failure>> {
        let found = self.obstacle(hsa, Use::Read, |it, _| it.failure().is_some())?;
        Ok(found.and_then(|(timeline, _)| timeline.failure()))
    }

    /// Runs a destructor's calls once no work uses the object: now, or else on the worker. It
    /// takes no lock of this module, so an object may be dropped under any.
    pub(super) fn then(mut self, mut release: impl FnMut(&Started) -> Result<()> + Send + 'static) {
        process::dispose_without_waiting(move || {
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
