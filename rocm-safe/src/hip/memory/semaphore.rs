//! A number that streams write and wait for.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, ptr};

use super::allocation::{Allocation, Origin, Region};
use super::shared_page::{self, SharedPage};
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::shared_handle::SharedHandle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::order::{Access, Order};
use crate::runtime::Place;
use crate::runtime::call::call;

/// A `u64` that streams of any GPU write and wait for, and that the host and other processes see.
///
/// Unlike an event, it is reusable, and a stream can wait for it before the work that writes it has
/// been enqueued. It behaves like an atomic: unlike with buffers, one stream's use does not wait
/// for another's.
/// A clone is the same semaphore. Dropping it does not block; the memory outlasts the work on it.
///
/// ```no_run
/// use rocm_safe::hip::{Condition, Device};
///
/// let device = Device::new(0)?;
/// let (stream, step) = (device.create_stream()?, device.create_semaphore(0)?);
/// stream.wait_value(&step, Condition::AtLeast(1))?;
/// stream.write_value(&step, 2)?;
/// assert_eq!(step.load()?, 0);
/// step.store(1)?;
/// stream.synchronize()?;
/// assert_eq!(step.load()?, 2);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Deadlocks
/// While a stream waits for a value, so does anything that waits for its whole GPU, such as the drop
/// of a buffer. HIP also maps all streams onto four hardware queues, and the other streams on that
/// queue stall too. So if the writer is another stream of the same GPU and process, call
/// `write_value` before `wait_value`.
#[derive(Clone)]
#[doc(alias = "timeline")]
pub struct Semaphore(Arc<Word>);

struct Word {
    allocation: ManuallyDrop<Arc<Allocation>>,
    page: Arc<SharedPage>,
}

/// What [`Stream::wait_value`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Condition {
    /// The value is this or more.
    #[doc(alias = "hipStreamWaitValueGte")]
    AtLeast(u64),
    /// The value is this.
    #[doc(alias = "hipStreamWaitValueEq")]
    Equal(u64),
    /// One of these bits is set.
    #[doc(alias = "hipStreamWaitValueAnd")]
    AnySet(u64),
    /// One of these bits is clear.
    #[doc(alias = "hipStreamWaitValueNor")]
    AnyClear(u64),
}

impl Device {
    /// A new [`Semaphore`] that holds `value`. Any GPU can use it.
    ///
    /// # Errors
    /// [`Error::Io`] when the process has no descriptor left, as each takes one.
    pub fn create_semaphore(self, value: u64) -> Result<Semaphore> {
        let semaphore = self.pin_page(SharedPage::new()?)?;
        semaphore.store(value)?;
        Ok(semaphore)
    }

    /// Opens a semaphore that has been [shared](Semaphore::share). From then on it does not depend
    /// on the process that shared it.
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// let ours = device.create_semaphore(7)?;
    /// let theirs = device.open_semaphore(&ours.share())?;
    /// assert_eq!(theirs.load()?, 7);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the handle is not a semaphore's, [`Error::InvalidState`]
    /// when the semaphore is gone or in another PID namespace, [`Error::Io`] when it is another
    /// user's.
    pub fn open_semaphore(self, handle: &SharedHandle) -> Result<Semaphore> {
        self.pin_page(SharedPage::open(handle)?)
    }

    fn pin_page(self, page: SharedPage) -> Result<Semaphore> {
        let (hip, base) = (self.enter()?, page.address.get());
        let _apart = address_reuse::allocating(&hip);
        let flags = hip_sys::hipHostRegisterPortable;
        // SAFETY: the page stays mapped until it is unregistered.
        unsafe { call!(hip.hipHostRegister(base, shared_page::BYTES, flags))? };
        let page = Arc::new(page);
        let origin = Origin::Page {
            _page: page.clone(),
        };
        let order = Order::without_writer(8);
        let allocation = ManuallyDrop::new(Allocation::new(self, base, origin, order));
        Ok(Semaphore(Arc::new(Word { allocation, page })))
    }
}

impl Semaphore {
    fn word(&self) -> Result<&AtomicU64> {
        crate::runtime::check_not_forked()?;
        // SAFETY: the page is mapped while we hold it, and all others use the word atomically.
        Ok(unsafe { AtomicU64::from_ptr(self.0.page.address.get().cast()) })
    }

    /// The value now. It calls no library, and so works in a host callback too.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    pub fn load(&self) -> Result<u64> {
        Ok(self.word()?.load(Ordering::Acquire))
    }

    /// Sets the value now. It calls no library, and so works in a host callback too.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    pub fn store(&self, value: u64) -> Result<()> {
        self.word().map(|word| word.store(value, Ordering::Release))
    }

    /// A handle with which other processes of this user can [open](Device::open_semaphore) it,
    /// for as long as this process keeps it.
    pub fn share(&self) -> SharedHandle {
        self.0.page.share()
    }

    /// The address, for kernels on `stream` that use the value with atomics of system scope.
    ///
    /// The memory outlasts them, if you launch them before you drop the semaphore.
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// let (stream, done) = (device.create_stream()?, device.create_semaphore(0)?);
    /// let argument = rocm_safe::hip::DeviceAddress::new(done.device_ptr(&stream)?);
    /// assert_ne!(argument, rocm_safe::hip::DeviceAddress::NULL);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipHostGetDevicePointer")]
    pub fn device_ptr(&self, stream: &Stream) -> Result<*mut u64> {
        let (mut hip, mut address) = (stream.begin()?, ptr::null_mut());
        let host = self.used_by(&mut hip)?;
        // SAFETY: the page is registered, and the pointer is to a local.
        unsafe { call!(hip.hipHostGetDevicePointer(&mut address, host, 0))? };
        Ok(address.cast())
    }

    /// Declares the use to `operation`, and returns the address. Every use counts as a read, so
    /// uses never wait for each other, but freeing the memory waits for them all.
    fn used_by(&self, operation: &mut Operation<'_>) -> Result<*mut std::ffi::c_void> {
        let region = Region::new(&self.0.allocation, 8);
        operation.uses(region, Access::Read)?;
        Ok(region.address())
    }
}

impl Stream {
    /// Sets a [`Semaphore`] when the work before this has ended. The host does not wait.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamWriteValue64", alias = "hipStreamWriteValue32")]
    pub fn write_value(&self, semaphore: &Semaphore, value: u64) -> Result<()> {
        // `Workaround::ValuesEscapeCapture`.
        let mut hip = self.begin_live("writing a value")?;
        let word = semaphore.used_by(&mut hip)?;
        // SAFETY: the word is registered, and outlasts the stream's work.
        unsafe { call!(hip.hipStreamWriteValue64(hip.raw_stream(), word, value, 0)) }
    }

    /// Makes later work on this stream wait until a [`Semaphore`] meets `condition`. The host does
    /// not wait. The GPU polls, and so may miss a value that is soon replaced.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipStreamWaitValue64", alias = "hipStreamWaitValue32")]
    pub fn wait_value(&self, semaphore: &Semaphore, condition: Condition) -> Result<()> {
        let (value, flags) = match condition {
            Condition::AtLeast(value) => (value, hip_sys::hipStreamWaitValueGte),
            Condition::Equal(value) => (value, hip_sys::hipStreamWaitValueEq),
            Condition::AnySet(bits) => (bits, hip_sys::hipStreamWaitValueAnd),
            Condition::AnyClear(bits) => (!bits, hip_sys::hipStreamWaitValueNor),
        };
        let mut hip = self.begin_live("waiting for a value")?;
        let word = semaphore.used_by(&mut hip)?;
        // SAFETY: the word is registered, and outlasts the stream's work.
        unsafe { call!(hip.hipStreamWaitValue64(hip.raw_stream(), word, value, flags, u64::MAX))? };
        hip.fence()
    }
}

impl Drop for Word {
    fn drop(&mut self) {
        // The drop must not block, since a stream may wait for this value for ever.
        // SAFETY: the field is not used again.
        Place::without_waiting(|| unsafe { ManuallyDrop::drop(&mut self.allocation) });
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Semaphore").field(&self.load().ok()).finish()
    }
}
