//! The public `Stream` type.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::{fmt, ptr};

use hip_sys::hipStream_t;

use super::aborted::Sources;
use super::queue::{Entered, Listed, Mode, Queue};
use crate::hip::runtime::device::Device;
use crate::runtime::call::call;
use crate::{Error, Result};

bitflags::bitflags! {
    /// How a stream is created.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct StreamFlags: u32 {
        /// Do not synchronize implicitly with the [default stream](Device::default_stream).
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
/// A clone is the same stream. Await `&stream` to wait for it without blocking.
///
/// HIP's stream is destroyed once the last clone and the last of its events are gone, and its work
/// has finished. Dropping the last clone blocks until then, unless you still have a buffer or an
/// event that used the stream, and so another way to wait for its work.
///
/// # Allocating and copying
/// ```no_run
/// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let a = stream.upload(&[1u32, 2, 3, 4])?;
/// let mut b = stream.alloc_zeroed::<u32>(4)?;
/// stream.copy(a.slice(2..)?, b.slice_mut(..2)?)?;
/// stream.fill(b.slice_mut(3..)?, 9)?;
/// assert_eq!(stream.download(&b)?, [3, 4, 0, 9]);
///
/// // With memory that you have already, on both sides.
/// let (mut c, mut back) = (stream.alloc::<u32>(2)?, [0; 2]);
/// stream.copy_to_device(&[5, 6], &mut c)?;
/// stream.copy_to_host(&c, &mut back)?;
/// assert_eq!(back, [5, 6]);
///
/// let mut managed = stream.alloc_managed::<u32>(2)?;
/// stream.copy(&c, &mut managed)?;
/// assert_eq!(managed.host_slice()?, [5, 6]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Copies that do not block, and rectangles
/// ```no_run
/// use rocm_safe::hip::{Rectangle, Transfer};
///
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut x = stream.alloc::<u8>(4)?;
/// let pinned = stream.device().register(vec![1u8, 2, 3, 4])?;
/// let pinned = stream.start_copy_to_device(pinned, &mut x)?.wait()?;
/// let mut transfer: Transfer<u8> = stream.start_copy_to_host(&x, pinned)?;
/// stream.start_copy_range_to_device(&mut transfer, 3.., x.slice_mut(..1)?)?;
/// stream.start_copy_range_to_host(x.slice(..2)?, &mut transfer, 2..)?;
/// assert_eq!(transfer.wait()?[..], [1, 2, 4, 2]);
///
/// // The first column of a matrix of 2 by 2 becomes its second, by way of `x`.
/// let (column, mut y, mut matrix) = (Rectangle::new(1, 2), stream.alloc(2)?, [1u8, 0, 3, 0]);
/// stream.copy_2d_to_device(&matrix, &mut x, column.with_source_pitch(2))?;
/// stream.copy_2d(&x, &mut y, column)?;
/// stream.copy_2d_to_host(&y, &mut matrix[1..], column.with_destination_pitch(2))?;
/// assert_eq!(matrix, [1, 1, 3, 3]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Waiting
/// Work on buffers is ordered for you. These calls are for everything else.
///
/// ```no_run
/// use rocm_safe::hip::{Condition, Device, EventFlags};
///
/// let device = Device::new(0)?;
/// let (first, second) = (device.create_stream()?, device.create_stream()?);
/// let step = device.create_semaphore(0)?;
/// first.write_value(&step, 1)?;
///
/// // Four ways to put `second` after that work.
/// second.wait_for(&first)?;
/// second.wait_event(&first.record_event()?)?;
/// second.wait_event(&first.record_event_with(EventFlags::DISABLE_TIMING)?)?;
/// second.wait_value(&step, Condition::AtLeast(1))?;
/// second.synchronize()?;
///
/// let (send, receive) = std::sync::mpsc::channel();
/// second.add_callback(move || _ = send.send(step.load()))?;
/// assert_eq!(receive.recv().expect("the callback runs")?, 1);
/// while !second.is_complete()? {
///     std::thread::yield_now();
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # With other libraries
/// ```no_run
/// use rocm_safe::hip::{Device, Priority, Stream, StreamFlags, sys};
///
/// let device = Device::new(0)?;
/// let (hip, mut raw) = (sys::load().expect("HIP is there"), std::ptr::null_mut());
/// // SAFETY: the stream is new, on GPU 0, and `owned` is dropped after `borrowed`.
/// let (owned, borrowed) = unsafe {
///     assert!(hip.hipStreamCreate(&mut raw).is_ok());
///     (Stream::from_raw(device, raw), Stream::borrow_raw(device, raw))
/// };
/// assert_eq!(borrowed.as_raw(), owned.as_raw());
/// assert_eq!((owned.flags()?, owned.priority()?), (StreamFlags::empty(), Priority::Normal));
/// assert_eq!(owned.multiprocessors()?.len() as u32, device.properties()?.multiprocessors());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias("hipStream_t", "CudaStream", "hipStreamDestroy"))]
pub struct Stream {
    pub(super) queue: Arc<Queue>,
    /// Declared after `queue`, so that the last clone's `queue` is already dropped when
    /// [`Queue::retire`] runs.
    _clones: Arc<Retirement>,
}

/// Dropped with the last clone, after which the queue can get no more work.
struct Retirement(ManuallyDrop<Arc<Queue>>);

impl Drop for Retirement {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        unsafe { ManuallyDrop::take(&mut self.0) }.retire();
    }
}

impl Device {
    /// A new stream of normal priority, independent of the null stream.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias("hipStreamCreate", "hipStreamCreateWithFlags", "new_stream"))]
    pub fn create_stream(self) -> Result<Stream> {
        self.create_stream_with(StreamFlags::NON_BLOCKING, Priority::Normal)
    }

    /// A new stream with these flags and this priority.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a flag that HIP does not know.
    #[doc(alias = "hipStreamCreateWithPriority")]
    #[doc(alias = "hipDeviceGetStreamPriorityRange")]
    pub fn create_stream_with(self, flags: StreamFlags, priority: Priority) -> Result<Stream> {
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
        Ok(Stream::wrap(self, raw, true))
    }

    /// HIP's null stream on this GPU. Prefer [`Device::create_stream`], unless other code in the
    /// process works on the null stream.
    pub fn default_stream(self) -> Stream {
        Stream::wrap(self, ptr::null_mut(), false)
    }
}

impl Stream {
    pub(super) fn wrap(device: Device, raw: hipStream_t, owned: bool) -> Self {
        let queue = Queue::of(device, raw, owned);
        let _clones = Arc::new(Retirement(ManuallyDrop::new(Arc::clone(&queue))));
        Self { queue, _clones }
    }

    /// Marks a stream from other code as busy, since it may already have work.
    fn with_work(self) -> Self {
        self.queue.mark_busy();
        self
    }

    /// Takes over a stream that other code created, and destroys it in the end.
    ///
    /// # Safety
    /// `raw` is a live stream that was created on `device`. Other code neither destroys it nor
    /// starts a capture on it.
    pub unsafe fn from_raw(device: Device, raw: hipStream_t) -> Self {
        Self::wrap(device, raw, !raw.is_null()).with_work()
    }

    /// Works on a stream that other code owns.
    ///
    /// # Safety
    /// `raw` is a stream of `device`, other than `hipStreamPerThread`. It stays alive, and other code
    /// does not capture it, until this value, its clones, and every buffer and event that used it are gone.
    pub unsafe fn borrow_raw(device: Device, raw: hipStream_t) -> Self {
        Self::wrap(device, raw, false).with_work()
    }

    /// The handle, for rocBLAS and the like. It lives as long as this value and its clones.
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        self.queue.mark_busy();
        self.queue.raw()
    }

    /// The GPU that the work runs on.
    #[inline]
    pub fn device(&self) -> Device {
        self.queue.device
    }

    /// The flags that the stream was created with.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipStreamGetFlags")]
    pub fn flags(&self) -> Result<StreamFlags> {
        let hip = self.queue.enter()?;
        let mut bits = 0;
        // The null stream has no flags, and HIP refuses to say so.
        if !self.queue.raw().is_null() {
            // SAFETY: the stream is alive, and the pointer is to a local.
            unsafe { call!(hip.hipStreamGetFlags(self.queue.raw(), &mut bits))? };
        }
        Ok(StreamFlags::from_bits_retain(bits))
    }

    /// The priority that the stream was created with.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipStreamGetPriority")]
    pub fn priority(&self) -> Result<Priority> {
        let hip = self.queue.enter()?;
        let mut number = 0;
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { call!(hip.hipStreamGetPriority(self.queue.raw(), &mut number))? };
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
        self.enter_live("waiting for a stream")?.synchronize()?;
        self.sources().check()
    }

    /// Whether all work that is on the stream has ended.
    ///
    /// # Errors
    /// [`Error::Call`] when that work failed, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamQuery")]
    pub fn is_complete(&self) -> Result<bool> {
        let complete = self.enter_live("asking about a stream")?.is_complete()?;
        self.sources().check().map(|()| complete)
    }

    #[inline]
    pub(in crate::hip) fn sources(&self) -> &Sources {
        &self.queue.sources
    }

    /// Makes later work on this stream wait for all that is on `other` now. The host does not wait.
    ///
    /// You need no such call for buffers, which are ordered automatically. Use it for memory that
    /// the crate cannot track, such as a global that kernels use by name. Between two streams of
    /// one capture it orders their work in the graph.
    ///
    /// # Errors
    /// [`Error::InvalidState`] when only one of the two is in a capture.
    #[doc(alias = "join")]
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        if self == other {
            return Ok(());
        }
        let mut operation = self.begin()?;
        match (operation.recording(), other.queue.mode()) {
            (None, Mode::Live) => operation.wait_for(&other.queue),
            (Some(recording), Mode::Capturing) => {
                recording.turn_to(other)?;
                recording.turn_to(self)
            }
            (None, Mode::Capturing | Mode::Spent) | (Some(_), Mode::Live | Mode::Spent) => {
                Err(Error::invalid_state(
                    "a wait between a stream in a capture and one outside it cannot be captured \
                     in a graph: add the other with `join_capture`",
                ))
            }
        }
    }

    /// Whether work on this stream goes into a graph now, and does not run.
    #[doc(alias = "hipStreamIsCapturing", alias = "capture_status")]
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.queue.mode() == Mode::Capturing
    }

    /// Fails unless `device`, the GPU of `what`, is this stream's GPU.
    #[inline]
    pub(in crate::hip) fn check_device(&self, what: &str, device: Device) -> Result<()> {
        let ours = self.device();
        if ours == device {
            return Ok(());
        }
        let message = format!("{what} is on {device}, but the stream is on {ours}");
        Err(Error::invalid_argument(message))
    }

    /// Whether other code owns the stream, and may destroy it.
    #[inline]
    pub(in crate::hip) fn is_borrowed(&self) -> bool {
        !self.queue.owned && !self.queue.raw().is_null()
    }

    /// A number that no other stream has.
    #[inline(always)]
    pub(in crate::hip) fn id(&self) -> usize {
        Arc::as_ptr(&self.queue).addr()
    }

    #[inline]
    pub(in crate::hip) fn listed(&self) -> Listed {
        Listed::new(&self.queue)
    }

    /// Enters the stream, whether or not it is being captured. See [`Queue::enter`].
    #[inline]
    pub(in crate::hip) fn enter(&self) -> Result<Entered<'_>> {
        self.queue.enter()
    }

    /// Enters the stream for `what`, an action that cannot be captured. Fails during a capture.
    #[inline]
    pub(in crate::hip) fn enter_live(&self, what: &str) -> Result<Entered<'_>> {
        let entered = self.queue.enter()?;
        if !entered.is_live() {
            let message = format!("{what} cannot be captured in a graph");
            return Err(Error::invalid_state(message));
        }
        Ok(entered)
    }
}

impl PartialEq for Stream {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("device", &self.queue.device)
            .field("raw", &self.queue.raw())
            .finish()
    }
}
