//! Host memory that GPUs copy to and from without the CPU.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use bytemuck::Pod;

use crate::Result;
use crate::hip::Device;
use crate::hip::memory::allocation::{byte_size, check_alignment, explain_shortage};
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::idle::sweep;
use crate::runtime::call::call;

/// `hipHostMallocPortable` and `hipHostRegisterPortable`: pinned for every GPU.
const PORTABLE: u32 = 1;

/// Page-locked host memory, used as a slice.
///
/// [`Stream::start_copy_to_device`](crate::hip::Stream::start_copy_to_device) and its twin take it into
/// a [`Transfer`](crate::hip::Transfer), which hands it back when the copies have ended, so the host never sees it half written.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut staging = stream.device().alloc_pinned::<u32>(2)?;
/// staging[1] = 5;
/// let mut x = stream.alloc(2)?;
/// let staging = stream.start_copy_to_device(staging, &mut x)?.wait()?;
/// assert_eq!(stream.download(&x)?, staging.into_vec()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Panics
/// A forked child does not inherit the memory that HIP allocates, so using it as a slice there
/// panics. A [registered](Device::register) vector is inherited as usual.
#[doc(
    alias = "PinnedHostSlice",
    alias = "hipHostFree",
    alias = "hipHostUnregister"
)]
pub struct PinnedBuffer<T: Pod> {
    device: Device,
    /// Dangling when there are no bytes.
    start: Handle<T>,
    len: usize,
    /// The capacity of the `Vec` that was registered; `None` for HIP's own memory.
    capacity: Option<usize>,
    element: std::marker::PhantomData<T>,
}

impl Device {
    /// Allocates `len` zeros of pinned host memory, near this GPU. Any GPU can use it.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory), or
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) when the size in bytes overflows.
    #[doc(alias = "hipHostMalloc")]
    pub fn alloc_pinned<T: Pod>(self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = byte_size::<T>(len)?;
        let hip = self.enter()?;
        let mut base = ptr::null_mut();
        if bytes > 0 {
            // SAFETY: the pointer is to a local, and what HIP gives holds `bytes` bytes.
            unsafe {
                call!(hip.hipHostMalloc(&mut base, bytes, PORTABLE))
                    .map_err(|error| explain_shortage(error, bytes, "pinned memory", self))?;
                base.write_bytes(0, bytes);
            }
        }
        let start = NonNull::new(base.cast()).unwrap_or(NonNull::dangling());
        let buffer = PinnedBuffer::new(self, start.as_ptr(), len, None);
        check_alignment::<T>(base)?;
        Ok(buffer)
    }

    /// Pins a vector where it is, with no copy. [`PinnedBuffer::into_vec`] gives it back.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) or
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) when the driver refuses. The vector is
    /// then dropped.
    #[doc(alias = "hipHostRegister")]
    pub fn register<T: Pod>(self, mut data: Vec<T>) -> Result<PinnedBuffer<T>> {
        let hip = self.enter()?;
        let bytes = size_of_val(&data[..]);
        if bytes > 0 {
            let _apart = address_reuse::allocating(&hip);
            // SAFETY: the memory is ours, and stays where it is until it is unregistered.
            unsafe { call!(hip.hipHostRegister(data.as_mut_ptr().cast(), bytes, PORTABLE))? };
        }
        let mut data = ManuallyDrop::new(data);
        let capacity = Some(data.capacity());
        Ok(PinnedBuffer::new(
            self,
            data.as_mut_ptr(),
            data.len(),
            capacity,
        ))
    }
}

impl<T: Pod> PinnedBuffer<T> {
    fn new(device: Device, start: *mut T, len: usize, capacity: Option<usize>) -> Self {
        Self {
            device,
            start: Handle::new(start),
            len,
            capacity,
            element: std::marker::PhantomData,
        }
    }

    /// The child may since have mapped something else at the address.
    #[inline]
    #[track_caller]
    fn assert_mapped(&self) {
        assert!(
            self.capacity.is_some() || !crate::runtime::is_forked(),
            "a forked child does not inherit pinned memory"
        );
    }

    /// Unpins the memory. A registered vector comes back with no copy.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors). The memory is then leaked.
    pub fn into_vec(self) -> Result<Vec<T>> {
        if self.capacity.is_none() {
            crate::runtime::check_not_forked()?;
            let mut data = crate::hip::memory::copy::host_vec(self.len)?;
            data.extend_from_slice(&self);
            return Ok(data);
        }
        let this = ManuallyDrop::new(self);
        release(this.device, this.start, this.len, this.capacity)
    }

    pub(super) fn device(&self) -> Device {
        self.device
    }

    /// The memory, with no reference made to it, as a copy may be in flight.
    pub(super) fn as_raw(&self) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(self.start.get(), self.len)
    }

    /// What a drop does, to be run later on any thread. Left uncalled, it leaks the memory.
    pub(in crate::hip) fn releaser(self) -> impl FnOnce() -> Result<()> + Send + 'static {
        ManuallyDrop::new(self).release_once()
    }

    fn release_once(&mut self) -> impl FnOnce() -> Result<()> + Send + use<T> {
        let (device, start, len, capacity) = (self.device, self.start, self.len, self.capacity);
        move || release(device, start, len, capacity).map(drop)
    }
}

/// Gives the memory back to HIP, or rebuilds the vector. Called once, with a buffer's own fields.
fn release<T>(
    device: Device,
    start: Handle<T>,
    len: usize,
    capacity: Option<usize>,
) -> Result<Vec<T>> {
    let hip = device.enter()?;
    let pinned = len > 0 && size_of::<T>() > 0;
    // SAFETY: no copy is in flight, as a `Transfer` owns the buffer until its copy has ended.
    // With a capacity, these are the parts of a vector.
    unsafe {
        match capacity {
            None if pinned => {
                address_reuse::freeing(device, |hip| call!(hip.hipHostFree(start.get().cast())))?;
            }
            Some(_) if pinned => {
                device.wait_before_free();
                call!(hip.hipHostUnregister(start.get().cast()))?;
            }
            None | Some(_) => {}
        }
        Ok(capacity.map_or_else(Vec::new, |all| Vec::from_raw_parts(start.get(), len, all)))
    }
}

impl<T: Pod> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.assert_mapped();
        // SAFETY: the memory is aligned, initialised and ours, and no copy is in flight.
        unsafe { slice::from_raw_parts(self.start.get(), self.len) }
    }
}

impl<T: Pod> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.assert_mapped();
        // SAFETY: as in `deref`, and the borrow is unique.
        unsafe { slice::from_raw_parts_mut(self.start.get(), self.len) }
    }
}

impl<T: Pod> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        crate::runtime::dispose(sweep(self.device), self.release_once());
    }
}

impl<T: Pod> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedBuffer")
            .field("address", &self.start)
            .field("len", &self.len)
            .finish()
    }
}
