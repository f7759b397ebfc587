//! Events that another process waits for.

use std::hash::{BuildHasher, RandomState};
use std::ptr;
use std::sync::LazyLock;

use hip_sys::{hipEvent_t, hipIpcEventHandle_t, ihipEvent_t};

use super::handle::Stream;
use super::idle::dispose_when_idle;
use super::queue::{self, DISABLE_TIMING};
use crate::error::Reason;
use crate::hip::runtime::shared_handle::{Kind, SharedHandle};
use crate::hip::runtime::start::Handle;
use crate::runtime::Place;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

/// Identifies this process in handles. It is random, as a process in another namespace may have our
/// PID.
static THIS_PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

/// A point in a stream that streams of other processes can wait for. Made by
/// [`Stream::record_shared_event`].
///
/// It is recorded once, and costs shared memory of its own. Before ROCm 7.2 each may also leave a
/// file in `/tmp`. To order many steps, or on an older ROCm, use a
/// [`Semaphore`](crate::hip::Semaphore). Dropping it does not block.
///
/// Needs ROCm 7.0 or later.
#[derive(Debug)]
#[doc(alias = "hipEventInterprocess")]
pub struct SharedEvent {
    _event: Interprocess,
    handle: SharedHandle,
}

#[derive(Debug)]
struct Interprocess {
    raw: Handle<ihipEvent_t>,
    /// The stream that recorded it, or waits for it.
    stream: Stream,
}

impl SharedEvent {
    /// The handle for [`Stream::wait_shared_event`].
    pub fn share(&self) -> SharedHandle {
        self.handle
    }
}

impl Stream {
    fn check_shared_events(&self) -> Result<()> {
        if !self.device().has(Workaround::SharedEventsNeverWait) {
            return Ok(());
        }
        let why = "before ROCm 7.0 it seems complete at once; share a `Semaphore` instead";
        let what = "an event that processes share";
        Err(Error::not_supported(what, Reason::LibraryVersion, why))
    }

    fn adopt_event(&self, raw: hipEvent_t) -> Interprocess {
        let (raw, stream) = (Handle::new(raw), self.clone());
        Interprocess { raw, stream }
    }

    /// Marks the end of the work that is on the stream now, as a [`SharedEvent`].
    ///
    /// Needs ROCm 7.0 or later.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let event = stream.record_shared_event().supported()?;
    /// let message = event.as_ref().map(|event| event.share().to_bytes());
    /// assert_eq!(message.is_some(), rocm_safe::hip::version()?.major() >= 7);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotSupported`] on an older ROCm, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipIpcGetEventHandle")]
    pub fn record_shared_event(&self) -> Result<SharedEvent> {
        self.check_shared_events()?;
        let hip = self.begin_live("an event")?;
        let raw = queue::create_event(&hip, hip_sys::hipEventInterprocess | DISABLE_TIMING)?.get();
        let _event = self.adopt_event(raw);
        let mut name = hipIpcEventHandle_t { reserved: [0; 64] };
        // SAFETY: both are alive and of one device, and the pointer is to a local.
        unsafe {
            call!(hip.hipIpcGetEventHandle(&mut name, raw))?;
            call!(hip.hipEventRecord(raw, hip.raw_stream()))?;
        }
        let handle = SharedHandle::new(Kind::Event, *THIS_PROCESS, name.reserved);
        Ok(SharedEvent { _event, handle })
    }

    /// Makes later work on this stream wait for another process's [`SharedEvent`]. The host does
    /// not wait. If that process is killed first, the stream waits for ever.
    ///
    /// Needs ROCm 7.0 or later.
    ///
    /// ```no_run
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// # if rocm_safe::hip::version()?.major() < 7 { return Ok(()); }
    /// let event = stream.record_shared_event()?;
    /// let handle = event.share();
    /// // This call is for the process that gets the handle.
    /// // SAFETY: the handle is genuine.
    /// let refusal = unsafe { stream.wait_shared_event(&handle) }.unwrap_err();
    /// assert!(refusal.to_string().contains("this process"));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Safety
    /// The handle is one that [`SharedEvent::share`] gave. HIP opens and resizes the shared memory
    /// that it names, and trusts what is there.
    ///
    /// # Errors
    /// [`Error::NotSupported`] on an older ROCm; [`Error::InvalidArgument`] when the handle is not
    /// an event's; [`Error::InvalidState`] when it is this process's own, or in a capture.
    #[doc(alias = "hipIpcOpenEventHandle")]
    pub unsafe fn wait_shared_event(&self, handle: &SharedHandle) -> Result<()> {
        self.check_shared_events()?;
        let (maker, reserved) = handle.parts(Kind::Event)?;
        // HIP would refuse too, but only once the event is complete.
        if maker == *THIS_PROCESS {
            let message = "this process recorded the event itself: use `record_event` for that";
            return Err(Error::invalid_state(message));
        }
        let (hip, mut raw) = (self.begin_live("waiting for an event")?, ptr::null_mut());
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe { call!(hip.hipIpcOpenEventHandle(&mut raw, hipIpcEventHandle_t { reserved }))? };
        let _event = self.adopt_event(raw);
        // SAFETY: the event lasts until the GPU's work, this wait included, has ended.
        unsafe { hip.wait_for_raw(raw)? };
        hip.fence()
    }
}

impl Drop for Interprocess {
    fn drop(&mut self) {
        let (raw, stream) = (self.raw, self.stream.clone());
        // `hipEventDestroy` would wait for the event and then for the whole GPU, while it holds a
        // lock that all events share. So the worker thread calls it once the GPU is idle.
        Place::without_waiting(|| {
            dispose_when_idle(stream.device(), move || {
                let hip = stream.device().enter()?;
                // SAFETY: the event is ours, and the work that refers to it has ended.
                unsafe { call!(hip.hipEventDestroy(raw.get())) }
            });
        });
    }
}
