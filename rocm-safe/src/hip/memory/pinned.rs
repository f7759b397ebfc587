//! Host memory that GPUs copy to and from without the CPU.

use std::fmt;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use bytemuck::Pod;
use hip_sys::{hipHostMallocPortable, hipHostRegisterPortable};

use super::heap::{byte_size, check_alignment, explain_shortage};
#[cfg(doc)]
use crate::Error;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::idle::sweep;
use crate::runtime::call::call;
use crate::types::view::host_vec;
use crate::{Result, runtime};

/// Page-locked host memory, used as a slice.
///
/// A copy that does not block, such as [`start_copy_to_device`](crate::hip::Stream::start_copy_to_device),
/// moves it into a [`Transfer`](crate::hip::Transfer). That hands it back when the copy has ended,
/// so the host never sees it half written.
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
#[doc(alias("PinnedHostSlice", "hipHostFree", "hipHostUnregister"))]
pub struct PinnedBuffer<T: Pod> {
    pub(super) pages: Pages<T>,
    element: PhantomData<T>,
}

/// The raw parts of a pinned buffer. This has no destructor and holds no Rust reference to the
/// memory, so it may exist while a copy is in flight.
#[derive(Clone, Copy)]
pub(super) struct Pages<T> {
    pub(super) device: Device,
    /// Dangling when there are no bytes.
    start: Handle<T>,
    len: usize,
    /// The capacity of the `Vec` that was registered; `None` for HIP's own memory.
    capacity: Option<usize>,
}

impl Device {
    /// Allocates `len` zeros of pinned host memory, near this GPU. Any GPU can use it.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`], or
    /// [`Error::InvalidArgument`] when the size in bytes overflows.
    #[doc(alias = "hipHostMalloc")]
    pub fn alloc_pinned<T: Pod>(self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = byte_size::<T>(len)?;
        let hip = self.enter()?;
        let mut base = ptr::null_mut();
        if bytes > 0 {
            // SAFETY: the pointer is to a local, and what HIP gives holds `bytes` bytes.
            unsafe {
                call!(hip.hipHostMalloc(&mut base, bytes, hipHostMallocPortable))
                    .map_err(|error| explain_shortage(error, bytes, "pinned memory", self))?;
                base.write_bytes(0, bytes);
                runtime::keep_across_fork(base, bytes);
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
    /// [`Error::InvalidArgument`] or [`Error::OutOfMemory`] when the driver refuses. The error
    /// [holds the vector](Error::take_value).
    #[doc(alias = "hipHostRegister")]
    pub fn register<T: Pod>(self, mut data: Vec<T>) -> Result<PinnedBuffer<T>> {
        let (start, bytes) = (data.as_mut_ptr(), size_of_val(&data[..]));
        let pinned = self.enter().and_then(|hip| {
            if bytes == 0 {
                return Ok(());
            }
            let _apart = address_reuse::allocating(&hip);
            // SAFETY: the memory is ours, and stays where it is until it is unregistered.
            unsafe { call!(hip.hipHostRegister(start.cast(), bytes, hipHostRegisterPortable)) }
        });
        if let Err(error) = pinned {
            // SAFETY: a vector of `Pod` elements belongs to no thread.
            return Err(unsafe { error.with_value(data) });
        }
        let mut data = ManuallyDrop::new(data);
        let (len, capacity) = (data.len(), Some(data.capacity()));
        Ok(PinnedBuffer::new(self, data.as_mut_ptr(), len, capacity))
    }
}

impl<T: Pod> PinnedBuffer<T> {
    fn new(device: Device, start: *mut T, len: usize, capacity: Option<usize>) -> Self {
        let pages = Pages {
            device,
            start: Handle::new(start),
            len,
            capacity,
        };
        let element = PhantomData;
        Self { pages, element }
    }

    /// Unpins the memory. A registered vector comes back with no copy.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] when the host has no room for the copy. The error
    /// [holds the buffer](Error::take_value).
    pub fn into_vec(self) -> Result<Vec<T>> {
        let is_registered = self.pages.capacity.is_some();
        let data = match is_registered {
            // SAFETY: no copy is in flight, and the buffer is forgotten if this succeeds.
            true => unsafe { self.pages.release() },
            false => runtime::check_not_forked().and_then(|()| host_vec(self.len())),
        };
        match data {
            // SAFETY: a buffer of `Pod` elements belongs to no thread.
            Err(error) => Err(unsafe { error.with_value(self) }),
            Ok(data) if is_registered => {
                mem::forget(self);
                Ok(data)
            }
            Ok(mut data) => {
                data.extend_from_slice(&self);
                Ok(data)
            }
        }
    }
}

impl<T> Pages<T> {
    pub(super) fn as_raw(&self) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(self.start.get(), self.len)
    }

    /// Gives the memory back to HIP, or unpins it and rebuilds the vector.
    ///
    /// # Safety
    /// No copy is in flight, and nothing uses the memory again if this succeeds.
    pub(super) unsafe fn release(self) -> Result<Vec<T>> {
        let (hip, start) = (self.device.enter()?, self.start.get());
        // SAFETY: the caller's promise. With a capacity, these are the parts of a vector.
        unsafe {
            if self.len == 0 || size_of::<T>() == 0 {
                // HIP never saw it.
            } else if self.capacity.is_some() {
                self.device.wait_before_free();
                call!(hip.hipHostUnregister(start.cast()))?;
            } else {
                address_reuse::freeing(self.device, |hip| call!(hip.hipHostFree(start.cast())))?;
            }
            Ok((self.capacity)
                .map_or_else(Vec::new, |all| Vec::from_raw_parts(start, self.len, all)))
        }
    }
}

impl<T: Pod> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned, initialised and ours. While a copy is in flight, a
        // `Transfer` owns the buffer.
        unsafe { &*self.pages.as_raw() }
    }
}

impl<T: Pod> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is unique.
        unsafe { &mut *self.pages.as_raw() }
    }
}

impl<T: Pod> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        let pages = self.pages;
        // SAFETY: this is the memory's owner, and no `Transfer` has it.
        let release = move || unsafe { pages.release() }.map(drop);
        runtime::dispose(sweep(pages.device), release);
    }
}

impl<T: Pod> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Pages { start, len, .. } = self.pages;
        write!(f, "PinnedBuffer[{len} elements at {:p}]", start.get())
    }
}
