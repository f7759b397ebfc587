//! Owned device memory.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::{fmt, ptr};

use bytemuck::Pod;

#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::memory::allocation::{Allocation, Origin, Region, byte_size, explain_shortage};
use crate::hip::stream::address_reuse;
use crate::hip::{Device, DeviceView, DeviceViewMut, Stream};
use crate::runtime::call::call;

/// Memory on one GPU: its `Box<[T]>`.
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
    allocation: Allocation,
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
        let bytes = byte_size::<T>(len)?;
        let device = self.device();
        let hip = device.enter()?;
        let mut base = ptr::null_mut();
        let _apart = address_reuse::allocating(&hip);
        // SAFETY: the pointer is to a local. For 0 bytes HIP gives null.
        unsafe { call!(hip.hipMalloc(&mut base, bytes)) }
            .map_err(|error| explain_shortage(error, bytes, "device memory", device))?;
        Ok(DeviceBuffer::over(
            Allocation::unused(device, base, bytes, Origin::Device),
            len,
        ))
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// `base` holds `len` elements, whose size does not overflow.
    #[inline]
    pub(in crate::hip) fn adopt(
        home: &Stream,
        base: *mut c_void,
        len: usize,
        origin: Origin,
    ) -> Self {
        Self::over(
            Allocation::new(home, base, len * size_of::<T>(), origin),
            len,
        )
    }

    /// `allocation` holds `len` elements.
    #[inline]
    pub(super) fn over(allocation: Allocation, len: usize) -> Self {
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
    /// buffer is then dropped as usual.
    pub fn into_raw(mut self) -> Result<*mut T> {
        self.allocation.disown()?;
        Ok(self.allocation.base.get().cast())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU that the memory is on.
    pub fn device(&self) -> Device {
        self.allocation.device
    }

    /// All of the buffer, to read.
    #[inline]
    pub fn view(&self) -> DeviceView<'_, T> {
        let region = Region {
            allocation: &self.allocation,
            offset: 0,
            bytes: self.len * size_of::<T>(),
        };
        DeviceView::new(region, self.len)
    }

    /// All of the buffer, to write.
    #[inline]
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T> {
        DeviceViewMut::new(self.view())
    }

    /// The elements in `range`, to read.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the buffer.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceView<'_, T>> {
        self.view().slice(range)
    }

    /// The elements in `range`, to write.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the buffer.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceViewMut<'_, T>> {
        self.slice(range).map(DeviceViewMut::new)
    }

    /// The elements before `mid`, and those from it on, to read.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `mid` is past the end.
    pub fn split_at(&self, mid: usize) -> Result<(DeviceView<'_, T>, DeviceView<'_, T>)> {
        self.view().split_at(mid)
    }

    /// The elements before `mid`, and those from it on, to write.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `mid` is past the end.
    pub fn split_at_mut(
        &mut self,
        mid: usize,
    ) -> Result<(DeviceViewMut<'_, T>, DeviceViewMut<'_, T>)> {
        self.view_mut().split_at_mut(mid)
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

impl<'a, T: Pod> From<&'a DeviceBuffer<T>> for DeviceView<'a, T> {
    #[inline]
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T: Pod> From<&'a mut DeviceBuffer<T>> for DeviceViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut DeviceBuffer<T>) -> Self {
        buffer.view_mut()
    }
}

impl<T: Pod> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().describe("DeviceBuffer", f)
    }
}
