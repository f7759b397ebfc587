//! Streams, and the frame that every operation on one shares.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, ptr};

use hip_sys::{Hip, hipStream_t, ihipEvent_t, ihipStream_t};

use crate::call::call;
use crate::hip::graph::executable::Recording;
use crate::hip::kernel::printf;
use crate::hip::memory::allocation::Region;
use crate::hip::runtime::start::{Current, Handle};
use crate::hip::runtime::status;
use crate::hip::stream::order::Access;
use crate::hip::{Device, EventFlags, Module};
use crate::process::{self};
use crate::{Error, Result};

bitflags::bitflags! {
    /// How a stream is created.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct StreamFlags: u32 {
        /// Do not take turns with the [null stream](Device::default_stream).
        #[doc(alias = "hipStreamNonBlocking")]
        const NON_BLOCKING = 1;
    }
}

/// [`NON_BLOCKING`](Self::NON_BLOCKING), as [`Device::create_stream`] has it.
impl Default for StreamFlags {
    fn default() -> Self {
        Self::NON_BLOCKING
    }
}

/// Which stream's work the GPU takes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// The GPU's lowest.
    Low,
    /// The usual.
    #[default]
    Normal,
    /// The GPU's highest.
    High,
}

/// A queue of work on one GPU.
///
/// A clone is the same stream. It is destroyed, after its work, once the last clone and the last
/// buffer and event that used it are gone. Await `&stream` to wait for it without blocking.
#[derive(Clone)]
#[doc(alias = "hipStream_t", alias = "CudaStream")]
pub struct Stream(Arc<Shared>);

struct Shared {
    device: Device,
    raw: Handle<ihipStream_t>,
    owned: bool,
    /// The event by which other streams wait for this one, made at the first need.
    handoff: Mutex<Option<Handle<ihipEvent_t>>>,
    /// Only a capturing stream has one. It holds `None` once the capture has ended.
    recording: Option<Mutex<Option<Recording>>>,
}

impl Device {
    /// A new stream of normal priority, independent of the null stream.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipStreamCreate", alias = "hipStreamCreateWithFlags")]
    #[doc(alias = "new_stream")]
    pub fn create_stream(self) -> Result<Stream> {
        self.create_stream_with(StreamFlags::NON_BLOCKING, Priority::Normal)
    }

    /// A new stream with these flags and this priority.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a flag that HIP does not know.
    #[doc(
        alias = "hipStreamCreateWithPriority",
        alias = "hipDeviceGetStreamPriorityRange"
    )]
    pub fn create_stream_with(self, flags: StreamFlags, priority: Priority) -> Result<Stream> {
        let raw = self.create_raw_stream(flags, priority)?;
        Ok(Stream::wrap(self, raw, true, None))
    }

    fn create_raw_stream(self, flags: StreamFlags, priority: Priority) -> Result<hipStream_t> {
        let hip = self.enter()?;
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(hip.hipDeviceGetStreamPriorityRange(&mut least, &mut greatest))? };
        let number = match priority {
            Priority::Low => least,
            Priority::Normal => 0,
            Priority::High => greatest,
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and HIP checks the rest.
        unsafe { call!(hip.hipStreamCreateWithPriority(&mut raw, flags.bits(), number))? };
        Ok(raw)
    }
}

impl Stream {
    fn wrap(device: Device, raw: hipStream_t, owned: bool, recording: Option<Recording>) -> Self {
        Self(Arc::new(Shared {
            device,
            raw: Handle::new(raw),
            owned,
            handoff: Mutex::new(None),
            recording: recording.map(|recording| Mutex::new(Some(recording))),
        }))
    }

    pub(in crate::hip) fn null(device: Device) -> Self {
        Self::wrap(device, ptr::null_mut(), false, None)
    }

    /// A stream whose work is recorded and never run.
    pub(in crate::hip) fn for_capture(device: Device) -> Result<Self> {
        let raw = device.create_raw_stream(StreamFlags::NON_BLOCKING, Priority::Normal)?;
        Ok(Self::wrap(device, raw, true, Some(Recording::default())))
    }

    /// Takes over a stream that other code created, and destroys it in the end.
    ///
    /// # Safety
    /// `raw` is a live stream that was created on `device`. Other code neither destroys it nor
    /// starts a capture on it.
    pub unsafe fn from_raw(device: Device, raw: hipStream_t) -> Self {
        Self::wrap(device, raw, !raw.is_null(), None)
    }

    /// Works on a stream that other code owns.
    ///
    /// # Safety
    /// `raw` is a stream of `device`, other than `hipStreamPerThread`. It stays alive, and is not
    /// captured, until this value, its clones, and every buffer and event that used it are gone.
    pub unsafe fn borrow_raw(device: Device, raw: hipStream_t) -> Self {
        Self::wrap(device, raw, false, None)
    }

    /// The handle, for rocBLAS and the like. It lives as long as this stream.
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        self.0.raw.get()
    }

    /// The GPU that the work runs on.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The flags that the stream was created with.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipStreamGetFlags")]
    pub fn flags(&self) -> Result<StreamFlags> {
        let hip = self.begin()?;
        let mut bits = 0;
        // The null stream has no flags, and HIP refuses to say so.
        if !self.as_raw().is_null() {
            // SAFETY: the stream is alive, and the pointer is to a local.
            unsafe { call!(hip.hipStreamGetFlags(self.as_raw(), &mut bits))? };
        }
        Ok(StreamFlags::from_bits_retain(bits))
    }

    /// The priority that the stream was created with.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipStreamGetPriority")]
    pub fn priority(&self) -> Result<Priority> {
        let hip = self.begin()?;
        let mut number = 0;
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { call!(hip.hipStreamGetPriority(self.as_raw(), &mut number))? };
        Ok(match number {
            ..0 => Priority::High,
            0 => Priority::Normal,
            1.. => Priority::Low,
        })
    }

    /// Waits for all work that is on the stream.
    ///
    /// # Errors
    /// [`Error::Call`] when that work failed, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        let hip = self.begin_live("waiting for a stream")?;
        // SAFETY: the stream is alive.
        let result = unsafe { call!(hip.hipStreamSynchronize(self.as_raw())) };
        printf::after_wait();
        result
    }

    /// Whether all work that is on the stream has ended.
    ///
    /// # Errors
    /// [`Error::Call`] when that work failed, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let hip = self.begin_live("asking about a stream")?;
        // SAFETY: the stream is alive.
        status::is_ready(unsafe { call!(hip.hipStreamQuery(self.as_raw())) })
    }

    /// Makes later work on this stream wait for all that is on `other` now. The host does not wait.
    ///
    /// Buffers do this by themselves. It is for what they cannot see, such as a module's globals.
    ///
    /// # Errors
    /// [`Error::InvalidState`] when either stream is a capture's.
    #[doc(alias = "join")]
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        if self == other {
            return Ok(());
        }
        let handoff = &other.0.handoff;
        let hip = other.begin_live("waiting for a stream")?;
        let mut handoff = handoff.lock().unwrap_or_else(PoisonError::into_inner);
        let event = match *handoff {
            Some(event) => event,
            None => *handoff.insert(crate::hip::stream::event::create(
                &hip,
                EventFlags::DISABLE_TIMING,
            )?),
        };
        // SAFETY: both are alive and of one device. A wait that is queued keeps the event's
        // earlier meaning.
        unsafe { call!(hip.hipEventRecord(event.get(), other.as_raw()))? };
        let hip = self.begin_live("waiting for a stream")?;
        // SAFETY: both are alive, and the flags must be 0.
        unsafe { call!(hip.hipStreamWaitEvent(self.as_raw(), event.get(), 0)) }
    }

    /// Refuses to work with `what`, of another GPU.
    #[inline]
    pub(in crate::hip) fn check_device(&self, what: &str, device: Device) -> Result<()> {
        if self.device() == device {
            return Ok(());
        }
        let message = format!(
            "{what} is on {device}, but the stream is on {}",
            self.device()
        );
        Err(Error::invalid_argument(message))
    }

    #[inline]
    pub(in crate::hip) fn is_capture(&self) -> bool {
        self.0.recording.is_some()
    }

    /// A number that no other live stream has.
    #[inline]
    pub(in crate::hip) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Starts an operation that a capture can record.
    #[inline]
    pub(in crate::hip) fn begin(&self) -> Result<Operation<'_>> {
        let hip = self.0.device.enter()?;
        let recording = self.lock_recording();
        if recording.as_ref().is_some_and(|state| state.is_none()) {
            return Err(Error::invalid_state("this stream's capture has ended"));
        }
        Ok(Operation {
            stream: self,
            recording,
            hip,
        })
    }

    /// As [`Stream::begin`], but the device may not be current: HIP takes a launch's device from
    /// its stream. The null stream and a capture go by the current one, and so make sure of it.
    #[inline(always)]
    pub(in crate::hip) fn begin_launch(&self) -> Result<Operation<'_>> {
        if self.is_capture() || self.as_raw().is_null() {
            return self.begin();
        }
        Ok(Operation {
            stream: self,
            recording: None,
            hip: self.0.device.assume()?,
        })
    }

    /// Starts an operation that must really happen, and that a capture therefore refuses.
    #[inline]
    pub(in crate::hip) fn begin_live(&self, what: &str) -> Result<Operation<'_>> {
        if self.is_capture() {
            let message = format!("{what} cannot be captured in a graph");
            return Err(Error::invalid_state(message));
        }
        self.begin()
    }

    #[inline]
    pub(in crate::hip) fn lock_recording(&self) -> Option<MutexGuard<'_, Option<Recording>>> {
        let recording = self.0.recording.as_ref()?;
        Some(recording.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// One operation being put on a stream.
pub(in crate::hip) struct Operation<'a> {
    stream: &'a Stream,
    /// Held throughout, so that a capture cannot end between the record and the HIP call.
    recording: Option<MutexGuard<'a, Option<Recording>>>,
    hip: Current,
}

impl Operation<'_> {
    /// Declares memory that the operation touches, and puts it after earlier work on that memory.
    #[inline]
    pub(in crate::hip) fn uses(&mut self, region: Region<'_>, access: Access) -> Result<()> {
        match self.recording() {
            None => region.order_on(self.stream, access),
            Some(recording) => {
                recording.add_memory(region, access);
                Ok(())
            }
        }
    }

    /// Declares the module that the operation runs.
    #[inline]
    pub(in crate::hip) fn runs(&mut self, module: &Module) -> Result<()> {
        match self.recording() {
            None => Ok(()),
            Some(recording) => recording.add_module(module),
        }
    }

    #[inline]
    fn recording(&mut self) -> Option<&mut Recording> {
        self.recording.as_mut()?.as_mut()
    }
}

impl Deref for Operation<'_> {
    type Target = Hip;

    #[inline]
    fn deref(&self) -> &Hip {
        &self.hip
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (device, raw, owned) = (self.device, self.raw, self.owned);
        let handoff = *self
            .handoff
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        process::dispose(
            || true,
            move || {
                let hip = device.enter()?;
                // SAFETY: nothing refers to the stream or its event any more. The wait also makes HIP
                // forget the stream in its list of running graphs.
                unsafe {
                    if owned {
                        call!(hip.hipStreamSynchronize(raw.get()))?;
                    }
                    if let Some(event) = handoff {
                        call!(hip.hipEventDestroy(event.get()))?;
                    }
                    if owned {
                        call!(hip.hipStreamDestroy(raw.get()))?;
                    }
                }
                Ok(())
            },
        );
    }
}

impl PartialEq for Stream {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("device", &self.0.device)
            .field("raw", &self.0.raw)
            .finish()
    }
}
