//! Device synchronization, and the mutual exclusion between it and stream capture.
//!
//! `Workaround::WaitSpoilsCapture`: `hipDeviceSynchronize` invalidates any capture in progress, so
//! the two exclude each other. We first wait for each stream, which is harmless, so that the
//! exclusive part is short.

use std::cell::RefCell;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar};
use std::thread::{self, ThreadId};

use super::aborted;
use super::event::{Event, EventFlags};
use super::queue::{Entered, Queue};
use crate::hip::runtime::device::Device;
use crate::runtime::workaround::Workaround;
use crate::runtime::{Client, Guard, Lock, Permit, Rank};
use crate::{Error, Result};

/// Who is capturing, and who is synchronizing a device. Each kind waits for the other.
struct Turns {
    /// The thread that began the capture, or is about to.
    capturer: Option<ThreadId>,
    /// Threads that are in `hipDeviceSynchronize`.
    waiters: usize,
}

static TURNS: Lock<Turns> = Lock::new(
    Rank::CaptureTurn,
    Turns {
        capturer: None,
        waiters: 0,
    },
);
static CHANGE: Condvar = Condvar::new();

/// Waits for another thread's capture to end. If this thread is the one capturing, it fails with a
/// message that names `what`.
fn after_capture(what: &str) -> Result<Guard<'static, Turns>> {
    // A forked child, or a callback, must not get as far as the lock.
    drop(Permit::new(Client::Hip)?);
    let mut turns = TURNS.lock();
    while let Some(capturer) = turns.capturer {
        if capturer == thread::current().id() {
            let message = format!("{what} is not possible while this thread captures a graph");
            return Err(Error::invalid_state(message));
        }
        turns = turns.wait(&CHANGE, None);
    }
    Ok(turns)
}

/// A guard that lets its owner capture. While it exists, other captures and our calls of
/// `hipDeviceSynchronize` wait.
#[derive(Debug)]
pub(in crate::hip) struct CaptureTurn(());

impl CaptureTurn {
    pub(in crate::hip) fn take() -> Result<Self> {
        let mut turns = after_capture("another capture")?;
        turns.capturer = Some(thread::current().id());
        while turns.waiters > 0 {
            turns = turns.wait(&CHANGE, None);
        }
        Ok(Self(()))
    }
}

impl Drop for CaptureTurn {
    fn drop(&mut self) {
        if !crate::runtime::is_forked() {
            TURNS.lock().capturer = None;
            CHANGE.notify_all();
        }
    }
}

impl Device {
    /// Waits for all work on this GPU, and for any graph capture on another thread to end.
    ///
    /// # Errors
    /// [`Error::InvalidState`] on the thread that has begun a capture.
    #[doc(alias = "hipDeviceSynchronize")]
    pub fn synchronize(self) -> Result<()> {
        self.wait_until_idle()?;
        aborted::check_all()
    }

    /// As [`Device::synchronize`], but work that was aborted counts as ended.
    pub(crate) fn wait_until_idle(self) -> Result<()> {
        let what = "waiting for a whole GPU";
        drop(after_capture(what)?);
        self.wait_for_our_streams();
        self.wait_in_turn(after_capture(what)?)
    }

    /// Calls `hipDeviceSynchronize`, and keeps captures from starting meanwhile. `turns` shows none.
    fn wait_in_turn(self, mut turns: Guard<'_, Turns>) -> Result<()> {
        turns.waiters += 1;
        drop(turns);
        let result = self.wait_for_all();
        let mut turns = TURNS.lock();
        turns.waiters -= 1;
        if turns.capturer.is_some() {
            CHANGE.notify_all();
        }
        result
    }

    /// `Workaround::WaitHoldsStream`: call this before `hipFree` and the like, which would hold
    /// each stream's lock while they wait for it.
    #[inline(always)]
    pub(in crate::hip) fn wait_before_free(self) {
        if self.busy_streams().load(Ordering::Relaxed) != 0 && self.has(Workaround::WaitHoldsStream)
        {
            self.wait_for_our_streams();
        }
    }

    /// Call this before a HIP call that waits for the whole GPU while holding a lock, so that the
    /// lock is held only briefly. Errors are left for that call to report.
    pub(in crate::hip) fn wait_for_our_streams(self) {
        // Other threads may go on adding work for ever.
        for _ in 0..2 {
            for queue in Queue::busy_on(self) {
                let _ = queue.synchronize();
            }
        }
    }
}

/// Runs a destructor's HIP calls once all work on `device` has ended.
///
/// It never waits for a capture, whose closure may be waiting for this thread.
pub(in crate::hip) fn dispose_when_idle(
    device: Device,
    release: impl FnOnce() -> Result<()> + Send + 'static,
) {
    let (mut release, mut swept) = (Some(release), sweep(device));
    let mut attempt = move || {
        let turns = TURNS.lock();
        if turns.capturer.is_some() {
            return Ok(false);
        }
        device.wait_in_turn(turns)?;
        release.take().map_or(Ok(()), |release| release())?;
        Ok(true)
    };
    if crate::runtime::may_wait() {
        device.wait_for_our_streams();
        if crate::runtime::drops::report(attempt()) != Some(false) {
            return;
        }
    }
    crate::runtime::defer_until_done(move || if swept() { attempt() } else { Ok(false) });
}

/// A *sweep* records an event on each busy stream of a GPU, and polls those until they complete.
/// All deferred drops that wait for that GPU share its sweeps.
#[derive(Default)]
struct Sweep {
    finished: u64,
    /// The incomplete events of the sweep in progress, if there is one.
    events: Option<Vec<Event>>,
}

/// Returns a non-blocking test for the worker thread: has all work finished that our streams on
/// `device` had at the test's first call? While the GPU stays busy it runs a few more [`Sweep`]s,
/// in the hope of finding it idle, and then passes anyway.
pub(in crate::hip) fn sweep(device: Device) -> impl FnMut() -> bool + Send + 'static {
    thread_local!(static SWEEPS: RefCell<Vec<Sweep>> = RefCell::default());
    const MOST_SWEEPS: u64 = 4;
    let mut first = None;
    move || {
        SWEEPS.with_borrow_mut(|sweeps| {
            sweeps.resize_with(sweeps.len().max(device.ordinal() + 1), Sweep::default);
            let sweep = &mut sweeps[device.ordinal()];
            let next = sweep.finished + 1 + u64::from(sweep.events.is_some());
            let first = *first.get_or_insert(next);
            let is_busy = || device.busy_streams().load(Ordering::Relaxed) != 0;
            // Never leave a sweep unfinished: its events would keep their streams from being
            // destroyed.
            while sweep.finished < first
                || sweep.finished < first + MOST_SWEEPS && (is_busy() || sweep.events.is_some())
            {
                let events = sweep.events.get_or_insert_with(|| mark_streams(device));
                let has_ended = |event: &mut Event| !matches!(event.has_ended(), Ok(false));
                while events.pop_if(has_ended).is_some() {}
                if !events.is_empty() {
                    return false;
                }
                (sweep.finished, sweep.events) = (sweep.finished + 1, None);
            }
            true
        })
    }
}

fn mark_streams(device: Device) -> Vec<Event> {
    let mark = |queue: &Arc<Queue>| {
        let entered = queue.enter().ok().filter(Entered::is_live)?;
        Event::record(&entered, queue, EventFlags::DISABLE_TIMING, false).ok()
    };
    Queue::busy_on(device).iter().filter_map(mark).collect()
}
