//! Owned device memory.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::{Allocation, Origin};
use super::heap::{self, byte_size};
use super::pool::cache::making_room;
use super::view::{DeviceView, DeviceViewMut};
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::Order;
use crate::types::view::{Memory, slice_methods};

/// Memory on one GPU, owned as a `Box<[T]>` is.
///
/// Dropping it waits for the work that uses it, on every stream. HIP then also waits for all other
/// work on that GPU; a [`MemoryPool`](crate::hip::MemoryPool) avoids both.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut x = stream.upload(&[1u32, 2, 3, 4])?;
/// let (head, tail) = x.split_at_mut(2)?;
/// stream.copy(&head, tail)?;
/// stream.fill(x.slice_mut(..1)?, 0)?;
/// assert_eq!(stream.download(x.slice(..3)?)?, [0, 2, 1]);
/// assert_eq!(stream.download(x.split_at(2)?.1)?, [1, 2]);
/// assert_eq!(x.view_mut().cast::<u8>()?.len(), 16);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # With other libraries
/// ```no_run
/// use rocm_safe::hip::DeviceBuffer;
///
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut x = stream.upload(&[1u32, 2])?;
/// // For a call on `stream` that reads it, and one that writes it.
/// let (input, output) = (x.device_ptr(&stream)?, x.device_ptr_mut(&stream)?);
/// assert_eq!(input, output.cast_const());
///
/// let raw = x.into_raw()?;
/// // SAFETY: the memory is from `hipMalloc` and holds two elements. One buffer has it at a time.
/// unsafe {
///     let second = DeviceBuffer::borrow_raw(&stream, raw.wrapping_add(1), 1);
///     assert_eq!(stream.download(&second)?, [2]);
///     drop(second);
///     drop(DeviceBuffer::from_raw(&stream, raw, 2));
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "CudaSlice", alias = "hipFree")]
pub struct DeviceBuffer<T> {
    pub(super) allocation: Arc<Allocation>,
    pub(super) len: usize,
    element: PhantomData<T>,
}

impl Stream {
    /// Allocates `len` zeros on this stream's GPU. The zeroing is work on this stream.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`], or [`Error::InvalidArgument`] when the size in bytes overflows.
    #[doc(alias = "alloc_zeros")]
    pub fn alloc_zeroed<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill_zero(buffer.view_mut())?;
        Ok(buffer)
    }

    /// Allocates `len` elements on this stream's GPU. They hold whatever the memory last held.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`], or [`Error::InvalidArgument`] when the size in bytes overflows.
    #[doc(alias = "hipMalloc")]
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let (bytes, device) = (byte_size::<T>(len)?, self.device());
        let base = making_room(device, || heap::allocate(device, bytes))?.get();
        let allocation = Allocation::new(device, base, Origin::Device, Order::new(None, bytes));
        Ok(DeviceBuffer::over(allocation, len))
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// `base` holds `len` elements, and `stream` may have work on them.
    pub(super) fn adopt(stream: &Stream, base: *mut c_void, len: usize, origin: Origin) -> Self {
        let order = Order::new(Some(stream.listed()), len * size_of::<T>());
        Self::over(Allocation::new(stream.device(), base, origin, order), len)
    }

    /// `allocation` holds `len` elements.
    #[inline]
    pub(in crate::hip) fn over(allocation: Arc<Allocation>, len: usize) -> Self {
        Self {
            allocation,
            len,
            element: PhantomData,
        }
    }

    /// Takes over memory from `hipMalloc`, and frees it in the end.
    ///
    /// # Safety
    /// `pointer` is the start of a `hipMalloc` allocation of at least `len` elements on the GPU of
    /// `stream`. All work in flight on it is on `stream`. Other code neither uses nor frees it.
    pub unsafe fn from_raw(stream: &Stream, pointer: *mut T, len: usize) -> Self {
        Self::adopt(stream, pointer.cast(), len, Origin::Device)
    }

    /// Works on device memory that other code owns. Dropping the buffer waits for our work on it.
    ///
    /// # Safety
    /// `pointer` is valid for `len` elements on the GPU of `stream`, until this buffer and every
    /// graph that captured it are gone. All work in flight on it is on `stream`, and other code
    /// does not use it meanwhile.
    pub unsafe fn borrow_raw(stream: &Stream, pointer: *mut T, len: usize) -> Self {
        Self::adopt(stream, pointer.cast(), len, Origin::Foreign)
    }

    /// Waits for the work on the buffer, and gives the memory up. Free it with `hipFree`.
    ///
    /// # Errors
    /// [`Error::InvalidState`] when a graph holds the buffer, or it is not from `hipMalloc`. The
    /// error [holds the buffer](Error::take_value).
    pub fn into_raw(mut self) -> Result<*mut T> {
        match self.allocation.disown() {
            Ok(()) => Ok(self.allocation.base().cast()),
            // SAFETY: a buffer of `Pod` elements belongs to no thread.
            Err(error) => Err(unsafe { error.with_value(self) }),
        }
    }

    /// The GPU that the memory is on.
    pub fn device(&self) -> Device {
        self.allocation.device
    }

    /// All of the buffer, to read.
    #[inline]
    pub fn view(&self) -> DeviceView<'_, T> {
        DeviceView::new(&self.allocation, self.len)
    }

    /// Short for [`view().device_ptr(stream)`](DeviceView::device_ptr).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream's GPU cannot address the memory.
    pub fn device_ptr(&self, stream: &Stream) -> Result<*const T> {
        self.view().device_ptr(stream)
    }

    /// Short for [`view_mut().device_ptr_mut(stream)`](DeviceViewMut::device_ptr_mut).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream's GPU cannot address the memory.
    pub fn device_ptr_mut(&mut self, stream: &Stream) -> Result<*mut T> {
        self.view_mut().device_ptr_mut(stream)
    }
}

slice_methods!(DeviceBuffer, DeviceView, DeviceViewMut);

crate::kernel::arguments::memory_arguments!(DeviceBuffer);
