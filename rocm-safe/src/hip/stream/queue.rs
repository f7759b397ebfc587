//! The `hipStream_t` behind a `Stream`, which can outlive the user's last clone.
//!
//! A [`Queue`] that we own is dropped only after its work has finished. So a buffer keeps only weak
//! references to the queues that used it, and need not wait for one that no longer exists.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, RwLockReadGuard, Weak};
use std::{mem, ptr};

use hip_sys::{Hip, hipEvent_t, hipStream_t, ihipEvent_t, ihipStream_t};

use super::aborted::Sources;
use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::{Current, Handle};
use crate::hip::runtime::{output, status};
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::runtime::{Lock, Rank, SharedLock};

#[derive(Debug)]
pub(in crate::hip) struct Queue {
    pub(in crate::hip) device: Device,
    raw: Handle<ihipStream_t>,
    pub(super) owned: bool,
    /// Read-locked around every call on the stream, and write-locked to begin a capture, so that a
    /// capture does not begin in the middle of a call.
    pub(super) calls: SharedLock,
    mode: AtomicU8,
    /// [`IDLE`], [`BUSY`], or the address of a wait or an event that comes after all enqueued work.
    /// If that address is still stored here when the wait or event finishes, no work was added
    /// meanwhile, and the queue is idle.
    activity: AtomicUsize,
    /// How many of its events the user holds.
    pub(super) held_events: AtomicUsize,
    /// How many weak references to it do not belong to a buffer.
    other_lists: AtomicUsize,
    /// Also locked while a capture begins.
    pub(super) events: Lock<Events>,
    /// The RCCL communicators whose abort would make this stream's results invalid.
    pub(in crate::hip) sources: Sources,
}

#[derive(Debug, Default)]
pub(super) struct Events {
    /// The event by which other streams wait for this one, made at the first need.
    handoff: Option<Handle<ihipEvent_t>>,
    /// How many have been recorded.
    pub(super) count: u64,
    /// The graph nodes of the copies in this stream's capture, and whether each is 2D.
    pub(super) captured_copies: Vec<(usize, bool)>,
}

impl Events {
    /// The queue's device is current in `hip`.
    fn handoff(&mut self, hip: &Hip) -> Result<Handle<ihipEvent_t>> {
        match self.handoff {
            Some(event) => Ok(event),
            None => Ok(*self.handoff.insert(create_event(hip, DISABLE_TIMING)?)),
        }
    }
}

/// What happens to new work. Unless the mode is `Live`, all earlier work has finished.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::hip) enum Mode {
    /// Work really runs.
    Live,
    /// Work is recorded in a graph.
    Capturing,
    /// A capture failed, and HIP has left the stream unusable.
    Spent,
}

const IDLE: usize = 0;
const BUSY: usize = 1;

/// A GPU, a handle, and whether we own it.
type QueueKey = (usize, usize, bool);
static QUEUES: Lock<BTreeMap<QueueKey, Weak<Queue>>> = Lock::new(Rank::Streams, BTreeMap::new());
/// The queues that may have work. A wait for a whole GPU visits only these.
static BUSY_QUEUES: Lock<BTreeSet<QueueKey>> = Lock::new(Rank::BusyStreams, BTreeSet::new());

impl Queue {
    /// Returns the handle's existing queue if there is one, so that borrowing a stream repeatedly
    /// uses no more memory.
    pub(super) fn of(device: Device, raw: hipStream_t, owned: bool) -> Arc<Self> {
        let new = || {
            Arc::new(Self {
                device,
                raw: Handle::new(raw),
                owned,
                calls: SharedLock::new(),
                mode: AtomicU8::new(Mode::Live as u8),
                activity: AtomicUsize::new(IDLE),
                held_events: AtomicUsize::new(0),
                other_lists: AtomicUsize::new(1),
                events: Lock::new(Rank::Stream, Events::default()),
                sources: Sources::default(),
            })
        };
        if crate::runtime::is_forked() {
            return new();
        }
        device.expect_work();
        let mut queues = QUEUES.lock();
        let entry = queues.entry((device.ordinal(), raw.addr(), owned));
        let entry = entry.or_default();
        entry.upgrade().unwrap_or_else(|| {
            let queue = new();
            *entry = Arc::downgrade(&queue);
            if raw.is_null() {
                // HIP's null stream lasts as long as the process.
                mem::forget(Arc::clone(&queue));
            }
            queue
        })
    }

    /// The queues of `device` that may have work. Borrowed ones are left out, as their owner may
    /// destroy them.
    pub(super) fn busy_on(device: Device) -> Vec<Arc<Self>> {
        let ordinal = device.ordinal();
        let keys: Vec<QueueKey> = (BUSY_QUEUES.lock())
            .range((ordinal, 0, false)..(ordinal + 1, 0, false))
            .filter(|(_, raw, owned)| *owned || *raw == 0)
            .copied()
            .collect();
        let queues = QUEUES.lock();
        let found = keys.iter().filter_map(|key| queues.get(key)?.upgrade());
        found.collect()
    }

    fn key(&self) -> QueueKey {
        (self.device.ordinal(), self.raw().addr(), self.owned)
    }

    /// Call this after the queue has become busy or idle.
    fn update_busy_list(&self) {
        if crate::runtime::is_forked() {
            return;
        }
        // The activity is read under the lock, as another thread may have changed it again.
        let (mut busy, count) = (BUSY_QUEUES.lock(), self.device.busy_streams());
        match self.may_have_work() {
            true => count.fetch_add(busy.insert(self.key()).into(), Ordering::Relaxed),
            false => count.fetch_sub(busy.remove(&self.key()).into(), Ordering::Relaxed),
        };
    }

    #[inline(always)]
    pub(super) fn raw(&self) -> hipStream_t {
        self.raw.get()
    }

    #[inline(always)]
    pub(super) fn mode(&self) -> Mode {
        match self.mode.load(Ordering::Acquire) {
            0 => Mode::Live,
            1 => Mode::Capturing,
            _ => Mode::Spent,
        }
    }

    pub(super) fn set_mode(&self, mode: Mode) {
        self.mode.store(mode as u8, Ordering::Release);
    }

    #[inline(always)]
    pub(super) fn mark_busy(&self) {
        if self.activity.load(Ordering::Relaxed) != BUSY {
            self.set_activity(BUSY);
        }
    }

    #[inline(never)]
    pub(super) fn set_activity(&self, not_idle: usize) {
        if self.activity.swap(not_idle, Ordering::SeqCst) == IDLE {
            self.update_busy_list();
        }
    }

    /// Does nothing if work was added since `activity` held `seen`.
    pub(super) fn mark_idle(&self, seen: usize) {
        let order = Ordering::SeqCst;
        if seen != IDLE && (self.activity.compare_exchange(seen, IDLE, order, order)).is_ok() {
            self.update_busy_list();
        }
    }

    /// Whether the stream may have unfinished work. This is only a hint: it misses work that other
    /// code adds through a raw handle that it has kept.
    #[inline]
    pub(super) fn may_have_work(&self) -> bool {
        self.activity.load(Ordering::Relaxed) != IDLE
    }

    /// Makes the queue's GPU current, and keeps a capture from beginning on it. A thread must not
    /// enter a queue twice at once, as that takes a read lock twice.
    #[inline]
    pub(in crate::hip) fn enter(&self) -> Result<Entered<'_>> {
        Ok(self.enter_with(self.device.enter()?))
    }

    #[inline(always)]
    pub(super) fn enter_with(&self, hip: Current) -> Entered<'_> {
        Entered {
            queue: self,
            _no_new_capture: self.calls.read(),
            hip,
        }
    }

    pub(in crate::hip) fn synchronize(&self) -> Result<()> {
        self.enter()?.synchronize()
    }

    /// Whether a wait would return at once, with or without an error.
    fn has_ended(&self) -> bool {
        !matches!(self.enter().and_then(|it| it.is_complete()), Ok(false))
    }

    /// Destroys a queue that will get no more work, once its work has finished.
    ///
    /// It blocks only if the user has no buffer or event left to wait on. Otherwise the worker waits.
    pub(super) fn retire(self: Arc<Self>) {
        if !self.owned {
            return;
        }
        let unused = self.held_events.load(Ordering::Relaxed) == 0
            && Arc::weak_count(&self) == self.other_lists.load(Ordering::Relaxed);
        if crate::runtime::may_wait() && (unused || !self.may_have_work()) {
            crate::runtime::drops::report(self.finish());
        } else {
            let queue = Arc::clone(&self);
            crate::runtime::defer(move || self.has_ended(), move || queue.finish());
        }
    }

    fn finish(self: Arc<Self>) -> Result<()> {
        // The wait also makes HIP forget the stream in its list of running graphs.
        let waited = self.device.enter().and_then(|hip| {
            // SAFETY: the stream is alive, and no capture holds it.
            unsafe { call!(hip.hipStreamSynchronize(self.raw())) }
        });
        if waited.is_err() {
            mem::forget(self);
            return waited;
        }
        Arc::into_inner(self).map_or(Ok(()), |mut last| last.destroyer()())
    }

    /// Unregisters the queue, and returns a closure that destroys its stream and event. The first
    /// call takes those handles, so the closures of later calls destroy nothing.
    fn destroyer(&mut self) -> impl FnOnce() -> Result<()> + Send + use<> {
        self.mark_idle(self.activity.load(Ordering::Relaxed));
        let key = self.key();
        let mut queues = QUEUES.lock();
        if queues.get(&key).is_some_and(|it| it.strong_count() == 0) {
            queues.remove(&key);
        }
        let (device, handoff) = (self.device, self.events.get_mut().handoff.take());
        let raw = mem::take(&mut self.owned).then_some(self.raw);
        move || {
            let hip = device.enter()?;
            // SAFETY: nothing refers to the stream or its event any more.
            unsafe {
                if let Some(event) = handoff {
                    call!(hip.hipEventDestroy(event.get()))?;
                }
                raw.map_or(Ok(()), |raw| call!(hip.hipStreamDestroy(raw.get())))
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if crate::runtime::is_forked() {
            return;
        }
        let (owned, has_event) = (self.owned, self.events.get_mut().handoff.is_some());
        let destroy = self.destroyer();
        if owned {
            // This drop can happen inside any call, and destroying a stream can block on other
            // streams that share its hardware queue.
            crate::runtime::defer(|| true, destroy);
        } else if has_event {
            crate::runtime::dispose(|| true, destroy);
        }
    }
}

/// HIP with a queue's device current, and no capture beginning on that queue.
pub(in crate::hip) struct Entered<'a> {
    pub(super) queue: &'a Queue,
    _no_new_capture: RwLockReadGuard<'a, ()>,
    hip: Current,
}

impl Entered<'_> {
    /// Whether work on the stream really runs, and is not captured.
    #[inline(always)]
    pub(in crate::hip) fn is_live(&self) -> bool {
        self.queue.mode() == Mode::Live
    }

    #[inline(always)]
    pub(in crate::hip) fn raw_stream(&self) -> hipStream_t {
        self.queue.raw()
    }

    pub(in crate::hip) fn synchronize(&self) -> Result<()> {
        if !self.is_live() {
            return Ok(());
        }
        let apart =
            self.queue.may_have_work() && self.queue.device.has(Workaround::WaitHoldsStream);
        // A stack address tells this wait apart from other threads' waits.
        let (activity, mark) = (&self.queue.activity, ptr::from_ref(self).addr());
        self.queue.set_activity(mark);
        let waited = apart && self.wait_by_event().is_ok();
        // If another thread has added work meanwhile, skip `hipStreamSynchronize`, which would wait
        // for that work too.
        let result = match waited && activity.load(Ordering::SeqCst) != mark {
            true => Ok(()),
            // SAFETY: the stream is alive.
            false => unsafe { call!(self.hipStreamSynchronize(self.raw_stream())) },
        };
        output::after_wait();
        if result.is_ok() {
            self.queue.mark_idle(mark);
        }
        result
    }

    fn wait_by_event(&self) -> Result<()> {
        let event = create_event(self, DISABLE_TIMING)?.get();
        // SAFETY: both are alive and of one device, and nothing else has the event.
        unsafe {
            let waited = call!(self.hipEventRecord(event, self.raw_stream()))
                .and_then(|()| call!(self.hipEventSynchronize(event)));
            waited.and(call!(self.hipEventDestroy(event)))
        }
    }

    /// `Workaround::CopyHoldsStream`: waits for the stream before a blocking copy, which would
    /// otherwise hold HIP's lock on the stream while it waits.
    #[inline]
    pub(in crate::hip) fn wait_before_copy(&self) -> Result<()> {
        // Other threads may go on adding work for ever.
        for _ in 0..3 {
            if self.queue.may_have_work() {
                self.synchronize()?;
            }
        }
        Ok(())
    }

    pub(in crate::hip) fn is_complete(&self) -> Result<bool> {
        if !self.is_live() {
            return Ok(true);
        }
        // SAFETY: the stream is alive.
        status::is_ready(unsafe { call!(self.hipStreamQuery(self.raw_stream())) })
    }

    /// Makes later work on this queue, which is live, wait for all that is on `other` now.
    pub(in crate::hip) fn wait_for(&self, other: &Queue) -> Result<()> {
        if ptr::eq(self.queue, other) {
            return Ok(());
        }
        self.queue.sources.include(&other.sources);
        let mut events = other.events.lock();
        if other.mode() != Mode::Live {
            return Ok(());
        }
        let hip = other.device.enter()?;
        let event = events.handoff(&hip)?;
        // SAFETY: both are alive and of one device. A wait that is queued keeps the event's
        // earlier meaning.
        unsafe {
            call!(hip.hipEventRecord(event.get(), other.raw()))?;
            self.wait_for_raw(event.get())
        }
    }

    /// `Workaround::WaitLacksFence`: makes what other GPUs have written so far visible to later
    /// work on this queue, which is live. Recording an event has the memory fence that does this.
    pub(in crate::hip) fn fence(&self) -> Result<()> {
        let mut events = self.queue.events.lock();
        let event = events.handoff(self)?;
        // SAFETY: both are alive and of one device.
        unsafe { call!(self.hipEventRecord(event.get(), self.raw_stream())) }
    }

    /// # Safety
    /// The event and its stream are alive.
    pub(super) unsafe fn wait_for_raw(&self, event: hipEvent_t) -> Result<()> {
        let hip = self.queue.device.enter()?;
        // SAFETY: the caller's promise, and the flags must be 0.
        let result = unsafe { call!(hip.hipStreamWaitEvent(self.raw_stream(), event, 0)) };
        self.queue.mark_busy();
        result
    }
}

impl Deref for Entered<'_> {
    type Target = Hip;

    #[inline(always)]
    fn deref(&self) -> &Hip {
        &self.hip
    }
}

pub(super) const DISABLE_TIMING: u32 = 2;

pub(super) fn create_event(hip: &Hip, flags: u32) -> Result<Handle<ihipEvent_t>> {
    let mut raw = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipEventCreateWithFlags(&mut raw, flags))? };
    Ok(Handle::new(raw))
}

/// A buffer's reference to a stream that has used it.
#[derive(Clone, Debug)]
pub(in crate::hip) enum Listed {
    Owned(Weak<Queue>),
    /// The owner keeps the stream alive only as long as our buffers, so they must wait for it
    /// themselves.
    Borrowed(Arc<Queue>),
}

impl Listed {
    #[inline]
    pub(super) fn new(queue: &Arc<Queue>) -> Self {
        match queue.owned {
            true => Self::Owned(Arc::downgrade(queue)),
            false => Self::Borrowed(Arc::clone(queue)),
        }
    }

    /// Records that something other than a buffer holds this reference for the rest of the stream's
    /// life, so that [`Queue::retire`] does not count it as a buffer.
    pub(in crate::hip) fn for_good(self) -> Self {
        if let Some(queue) = self.get() {
            queue.other_lists.fetch_add(1, Ordering::Relaxed);
        }
        self
    }

    /// A number that no other stream has while this exists.
    #[inline(always)]
    pub(in crate::hip) fn id(&self) -> usize {
        match self {
            Self::Owned(queue) => queue.as_ptr().addr(),
            Self::Borrowed(queue) => Arc::as_ptr(queue).addr(),
        }
    }

    /// Returns `None` once the stream has been destroyed, which means that its work has finished.
    pub(in crate::hip) fn get(&self) -> Option<Arc<Queue>> {
        match self {
            Self::Owned(queue) => queue.upgrade(),
            Self::Borrowed(queue) => Some(Arc::clone(queue)),
        }
    }

    pub(in crate::hip) fn is_gone(&self) -> bool {
        matches!(self, Self::Owned(queue) if queue.strong_count() == 0)
    }
}
