//! Events: points in a stream, to wait for or to time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use hip_sys::{hipEvent_t, ihipEvent_t};

use super::handle::Stream;
use super::operation::Operation;
use super::queue::{self, Entered, Mode, Queue};
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::runtime::{output, status};
use crate::runtime::call::call;
use crate::runtime::completion::{Awaited, Completion};
use crate::runtime::wait;
use crate::{Error, Result};

bitflags::bitflags! {
    /// How an event is created.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct EventFlags: u32 {
        /// [`Event::synchronize`] sleeps and does not spin.
        #[doc(alias = "hipEventBlockingSync")]
        const BLOCKING_SYNC = 1;
        /// No time is taken, which is cheaper.
        #[doc(alias = "hipEventDisableTiming")]
        const DISABLE_TIMING = queue::DISABLE_TIMING;
    }
}

/// A point in a stream. It is complete when all work before it has ended.
///
/// An event is recorded once, when it is made. A clone is the same event. Await it to wait
/// without blocking.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let start = stream.record_event()?;
/// let _zeros = stream.alloc_zeroed::<u8>(1024)?;
/// let end = stream.record_event()?;
/// end.synchronize()?;
/// assert!(start.is_complete()?);
/// println!("the GPU took {:?}", end.duration_since(&start)?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "hipEvent_t", alias = "CudaEvent", alias = "hipEventDestroy")]
pub struct Event(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    raw: Handle<ihipEvent_t>,
    flags: EventFlags,
    /// `Workaround::EventFollowsStream`: HIP's event points to its stream, which must outlive it.
    queue: Arc<Queue>,
    /// Its position among the queue's events, if we recorded it.
    place: Option<u64>,
    /// `Workaround::WaitHoldsEvent`: HIP blocks other calls on an event during
    /// `hipEventSynchronize`. So that call write-locks this, and other calls do without the event
    /// if `try_read` fails.
    waiting: RwLock<()>,
    seen_complete: AtomicBool,
    /// Whether the user holds it, so that it counts in `Queue::held_events`.
    is_users: bool,
}

impl Stream {
    /// Marks the end of the work that is on the stream now, with its time.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipEventCreate", alias = "hipEventRecord")]
    pub fn record_event(&self) -> Result<Event> {
        self.record_event_with(EventFlags::empty())
    }

    /// As [`Stream::record_event`], with flags.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for an unknown flag, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipEventCreateWithFlags")]
    pub fn record_event_with(&self, flags: EventFlags) -> Result<Event> {
        // HIP has flags that drop the memory fence, which callers of `synchronize` rely on.
        if !EventFlags::all().contains(flags) {
            let message = format!("{flags:?} holds an unknown flag");
            return Err(Error::invalid_argument(message));
        }
        self.begin_live("an event")?.record_event(flags)
    }

    /// As [`synchronize`](Self::synchronize), but returns `false` if the work has not finished
    /// after `limit`. It polls, so it can return up to 1 ms after the work has finished.
    ///
    /// ```no_run
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let _zeros = stream.alloc_zeroed::<u8>(1024)?;
    /// assert!(stream.synchronize_timeout(std::time::Duration::from_secs(60))?);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Call`] when that work failed, [`Error::InvalidState`] in a capture.
    pub fn synchronize_timeout(&self, limit: Duration) -> Result<bool> {
        let end = self.record_event_with(EventFlags::DISABLE_TIMING)?;
        end.synchronize_timeout(limit)
    }

    /// Makes later work on this stream wait for `event`, of any GPU. The host does not wait.
    ///
    /// If another thread is blocked in [`Event::synchronize`] on the same event, HIP would block this
    /// call too. So in that case this stream waits for all work that is now on the event's stream.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamWaitEvent")]
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        let operation = self.begin_live("waiting for an event")?;
        event.order_before(&operation)
    }
}

impl Operation<'_> {
    /// Ends the operation, which is not being captured, by recording an event after it.
    pub(in crate::hip) fn record_event(self, flags: EventFlags) -> Result<Event> {
        let queue = &self.stream.queue;
        Event::record(&self.into_entered(), queue, flags, true)
    }
}

impl Event {
    fn new(
        queue: &Arc<Queue>,
        raw: Handle<ihipEvent_t>,
        flags: EventFlags,
        place: Option<u64>,
        is_users: bool,
    ) -> Self {
        (queue.held_events).fetch_add(is_users.into(), Ordering::Relaxed);
        Self(Arc::new(Shared {
            raw,
            flags,
            queue: Arc::clone(queue),
            place,
            waiting: RwLock::new(()),
            seen_complete: AtomicBool::new(false),
            is_users,
        }))
    }

    /// Records a new event on `queue`. `hip` came from entering `queue`, which is not being
    /// captured.
    pub(super) fn record(
        hip: &Entered<'_>,
        queue: &Arc<Queue>,
        flags: EventFlags,
        is_users: bool,
    ) -> Result<Self> {
        let raw = queue::create_event(hip, flags.bits())?;
        let mut events = queue.events.lock();
        events.count += 1;
        queue.set_activity(raw.get().addr());
        // SAFETY: both are alive and of one device.
        let recorded = unsafe { call!(hip.hipEventRecord(raw.get(), queue.raw())) };
        if recorded.is_err() {
            // SAFETY: nothing else has the event.
            let _ = unsafe { call!(hip.hipEventDestroy(raw.get())) };
        }
        recorded.map(|()| Self::new(queue, raw, flags, Some(events.count), is_users))
    }

    /// Makes later work on `waiter`, which is live, wait for this event.
    pub(in crate::hip) fn order_before(&self, waiter: &Entered<'_>) -> Result<()> {
        let queue = &*self.0.queue;
        waiter.queue.sources.include(&queue.sources);
        let Ok(_no_wait) = self.0.waiting.try_read() else {
            // Another thread is in `hipEventSynchronize`, so using the event would block. Wait on
            // the GPU for the event's whole stream instead.
            return waiter.wait_for(queue);
        };
        let _no_new_capture = queue.events.lock();
        if queue.mode() != Mode::Live {
            return Ok(());
        }
        // SAFETY: the event and its stream are alive.
        unsafe { waiter.wait_for_raw(self.as_raw()) }
    }

    /// Takes over an event that other code created, and destroys it in the end.
    ///
    /// ```no_run
    /// use rocm_safe::hip::{Event, EventFlags, sys};
    ///
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let (hip, mut raw) = (sys::load().expect("HIP is there"), std::ptr::null_mut());
    /// // SAFETY: the event is new, has no flags, and is recorded once, on `stream`.
    /// let event = unsafe {
    ///     assert!(hip.hipEventCreate(&mut raw).is_ok());
    ///     assert!(hip.hipEventRecord(raw, stream.as_raw()).is_ok());
    ///     Event::from_raw(&stream, raw, EventFlags::empty())
    /// };
    /// event.synchronize()?;
    /// assert_eq!(event.as_raw(), raw);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Safety
    /// `raw` is a live event that was created with `flags` and last recorded on `stream`. Other
    /// code neither destroys it nor records it again.
    pub unsafe fn from_raw(stream: &Stream, raw: hipEvent_t, flags: EventFlags) -> Self {
        stream.queue.mark_busy();
        Self::new(&stream.queue, Handle::new(raw), flags, None, true)
    }

    /// The handle, for other libraries to wait on. It lives as long as this event.
    pub fn as_raw(&self) -> hipEvent_t {
        self.0.raw.get()
    }

    /// The GPU that it was recorded on.
    pub fn device(&self) -> Device {
        self.0.queue.device
    }

    /// Waits until the event is complete.
    ///
    /// # Errors
    /// [`Error::Call`] when the work before it failed.
    #[doc(alias = "hipEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.wait_until_ended()?;
        self.0.queue.sources.check()
    }

    /// As [`Event::synchronize`], but work that was aborted counts as ended.
    pub(in crate::hip) fn wait_until_ended(&self) -> Result<()> {
        let hip = self.0.queue.enter()?;
        // `Workaround::EventSpoilsCapture`. The capture has waited for the event.
        if !hip.is_live() {
            return Ok(());
        }
        let waiting = self.0.waiting.write();
        let _waiting = waiting.unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the event and its stream are alive.
        let result = unsafe { call!(hip.hipEventSynchronize(self.as_raw())) };
        output::after_wait();
        result.inspect(|()| self.note_complete())
    }

    /// As [`synchronize`](Self::synchronize), but returns `false` if the event is still not complete
    /// after `limit`. It polls, so it can return up to 1 ms after the work has finished.
    ///
    /// # Errors
    /// [`Error::Call`] when the work before it failed.
    pub fn synchronize_timeout(&self, limit: Duration) -> Result<bool> {
        wait::until(Some(limit), || self.is_complete()).inspect(|_| output::after_wait())
    }

    fn note_complete(&self) {
        self.0.seen_complete.store(true, Ordering::Release);
        self.0.queue.mark_idle(self.as_raw().addr());
    }

    /// Whether all work before the event has ended.
    ///
    /// # Errors
    /// [`Error::Call`] when that work failed.
    #[doc(alias = "hipEventQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let ended = self.has_ended()?;
        self.0.queue.sources.check().map(|()| ended)
    }

    /// As [`Event::is_complete`], but work that was aborted counts as ended.
    pub(crate) fn has_ended(&self) -> Result<bool> {
        let hip = self.0.queue.enter()?;
        if !hip.is_live() || self.0.seen_complete.load(Ordering::Acquire) {
            return Ok(true);
        }
        let Ok(_no_wait) = self.0.waiting.try_read() else {
            // Another thread is waiting for it, and marks the queue idle when it is complete.
            return Ok(!self.0.queue.may_have_work());
        };
        // SAFETY: the event and its stream are alive.
        let complete = status::is_ready(unsafe { call!(hip.hipEventQuery(self.as_raw())) })?;
        if complete {
            self.note_complete();
        }
        Ok(complete)
    }

    /// Waits for both events, and gives the GPU's time from `start` to this one.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when either has no timing, they are of different GPUs, or
    /// `start` came later.
    #[doc(alias = "hipEventElapsedTime")]
    pub fn duration_since(&self, start: &Self) -> Result<Duration> {
        if (self.0.flags | start.0.flags).contains(EventFlags::DISABLE_TIMING) {
            let message = "an event that was recorded with DISABLE_TIMING has no time";
            return Err(Error::invalid_argument(message));
        }
        let (ours, theirs) = (self.device(), start.device());
        if ours != theirs {
            let message = format!("{theirs} and {ours} have no common clock");
            return Err(Error::invalid_argument(message));
        }
        start.synchronize()?;
        self.synchronize()?;
        let hip = self.device().enter()?;
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the pointer is to a local.
        unsafe {
            call!(hip.hipEventElapsedTime(&mut milliseconds, start.as_raw(), self.as_raw()))?;
        }
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).map_err(|_| {
            let late = -milliseconds;
            Error::invalid_argument(format!("the start event came {late} ms after the end"))
        })
    }
}

impl Awaited for Event {
    fn is_finished(&self) -> Result<bool> {
        self.has_ended()
    }

    fn position(&self) -> (usize, u64) {
        match self.0.place {
            Some(place) => (Arc::as_ptr(&self.0.queue).addr(), place),
            None => (Arc::as_ptr(&self.0).addr(), 0),
        }
    }

    fn after_wait(&self) -> Result<()> {
        output::after_wait();
        self.0.queue.sources.check()
    }
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(Ok(Arc::new(self)))
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        self.clone().into_future()
    }
}

/// Waits for the work that is on the stream when the future is created.
impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        let end = self.record_event_with(EventFlags::DISABLE_TIMING);
        end.map_or_else(|error| Completion::new(Err(error)), Event::into_future)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        (self.queue.held_events).fetch_sub(self.is_users.into(), Ordering::Relaxed);
        let (raw, queue) = (self.raw, Arc::clone(&self.queue));
        crate::runtime::dispose_without_waiting(move || {
            let hip = queue.enter()?;
            // Try again after the capture: `hipEventDestroy` would change the capture's list of
            // events, which `hipStreamEndCapture` reads with no lock.
            if queue.mode() == Mode::Capturing {
                return Ok(false);
            }
            // SAFETY: nothing of ours refers to the event. HIP keeps what queued waits need.
            unsafe { call!(hip.hipEventDestroy(raw.get())) }.map(|()| true)
        });
    }
}
