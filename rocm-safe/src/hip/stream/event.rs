//! Events: points in a stream, to wait for or to time.

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use hip_sys::{Hip, hipEvent_t, ihipEvent_t};

use crate::call::call;
use crate::hip::kernel::printf;
use crate::hip::runtime::start::Handle;
use crate::hip::runtime::status;
use crate::hip::{Device, Stream};
use crate::process::{self};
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
        const DISABLE_TIMING = 2;
    }
}

/// A point in a stream. It is complete when all work before it has ended.
///
/// An event is recorded once, when it is made. A clone is the same event. Await it to wait
/// without blocking.
#[derive(Clone, Debug)]
#[doc(alias = "hipEvent_t", alias = "CudaEvent")]
pub struct Event(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    raw: Handle<ihipEvent_t>,
    flags: EventFlags,
    /// HIP follows an event's pointer to its stream, destroyed or not.
    stream: Stream,
}

pub(in crate::hip) fn create(hip: &Hip, flags: EventFlags) -> Result<Handle<ihipEvent_t>> {
    let mut raw = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipEventCreateWithFlags(&mut raw, flags.bits()))? };
    Ok(Handle::new(raw))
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
        let hip = self.begin_live("an event")?;
        let event = Event(Arc::new(Shared {
            raw: create(&hip, flags)?,
            flags,
            stream: self.clone(),
        }));
        // SAFETY: both are alive and of one device.
        unsafe { call!(hip.hipEventRecord(event.as_raw(), self.as_raw()))? };
        Ok(event)
    }

    /// Makes later work on this stream wait for `event`, of any GPU. The host does not wait.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamWaitEvent")]
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        let hip = self.begin_live("waiting for an event")?;
        // SAFETY: both are alive, and the flags must be 0.
        unsafe { call!(hip.hipStreamWaitEvent(self.as_raw(), event.as_raw(), 0)) }
    }
}

impl Event {
    /// Takes over an event that other code created, and destroys it in the end.
    ///
    /// # Safety
    /// `raw` is a live event that was created with `flags` and last recorded on `stream`. Other
    /// code neither destroys it nor records it again.
    pub unsafe fn from_raw(stream: &Stream, raw: hipEvent_t, flags: EventFlags) -> Self {
        Self(Arc::new(Shared {
            raw: Handle::new(raw),
            flags,
            stream: stream.clone(),
        }))
    }

    /// The handle, for other libraries to wait on. It lives as long as this event.
    pub fn as_raw(&self) -> hipEvent_t {
        self.0.raw.get()
    }

    /// The GPU that it was recorded on.
    pub fn device(&self) -> Device {
        self.0.stream.device()
    }

    /// Waits until the event is complete.
    ///
    /// # Errors
    /// [`Error::Call`] when the work before it failed.
    #[doc(alias = "hipEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        let hip = self.device().enter()?;
        // SAFETY: the event and its stream are alive.
        let result = unsafe { call!(hip.hipEventSynchronize(self.as_raw())) };
        printf::after_wait();
        result
    }

    /// Whether all work before the event has ended.
    ///
    /// # Errors
    /// [`Error::Call`] when that work failed.
    #[doc(alias = "hipEventQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let hip = self.device().enter()?;
        // SAFETY: the event and its stream are alive.
        status::is_ready(unsafe { call!(hip.hipEventQuery(self.as_raw())) })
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
        if self.device() != start.device() {
            let message = format!(
                "{} and {} have no common clock",
                start.device(),
                self.device()
            );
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

impl Drop for Shared {
    fn drop(&mut self) {
        let (raw, stream) = (self.raw, self.stream.clone());
        process::dispose(
            || true,
            move || {
                let hip = stream.device().enter()?;
                // SAFETY: nothing of ours refers to the event. HIP keeps what queued waits need.
                unsafe { call!(hip.hipEventDestroy(raw.get())) }
            },
        );
    }
}
