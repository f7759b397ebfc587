//! Borrowed ranges of device memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use bytemuck::Pod;

use crate::hip::memory::allocation::Region;
use crate::hip::stream::order::Access;
use crate::hip::{Device, Stream};
use crate::{Error, Result};

/// A range of device memory that may be read: the GPU's `&[T]`.
///
/// Calls that take `impl Into<DeviceView>` also take a `&` to a buffer or to a view.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
/// let (first, rest) = x.view().slice(1..)?.split_at(1)?;
/// assert_eq!(stream.download(first.cast::<u32>()?)?, [2.0f32.to_bits()]);
/// assert_eq!(rest.device_ptr(&stream)?, x.device_ptr(&stream)?.wrapping_add(2));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "CudaView")]
pub struct DeviceView<'a, T> {
    pub(in crate::hip) region: Region<'a>,
    len: usize,
    element: PhantomData<&'a [T]>,
}

/// A range of device memory that may be written: the GPU's `&mut [T]`.
///
/// Calls that take `impl Into<DeviceViewMut>` also take a `&mut` to a buffer or to such a view.
/// Views that do not overlap can be written on different streams at once.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let other = stream.device().create_stream()?;
/// let mut x = stream.alloc_zeroed::<u16>(4)?;
/// let (mut left, mut right) = x.view_mut().split_at_mut(2)?;
/// stream.fill(left.view_mut().cast::<u8>()?, 1)?;
/// other.fill(right.slice_mut(1..)?, 7)?;
/// assert_eq!(stream.download(left.slice(..1)?)?, [0x0101]);
/// assert_eq!(right.device_ptr_mut(&other)?, left.device_ptr_mut(&stream)?.wrapping_add(2));
/// assert_eq!(stream.download(&x)?, [0x0101, 0x0101, 0, 7]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "CudaViewMut")]
pub struct DeviceViewMut<'a, T>(
    pub(in crate::hip) DeviceView<'a, T>,
    PhantomData<&'a mut [T]>,
);

/// Checks `range` against `len` elements.
pub(super) fn within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    // Wider than `usize`, so that `..=usize::MAX` does not wrap.
    let start = match range.start_bound() {
        Bound::Included(&at) => at as u128,
        Bound::Excluded(&at) => at as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&at) => at as u128 + 1,
        Bound::Excluded(&at) => at as u128,
        Bound::Unbounded => len as u128,
    };
    if start > end || end > len as u128 {
        let message = format!("the range {start}..{end} is not within {len} elements");
        return Err(Error::invalid_argument(message));
    }
    Ok(start as usize..end as usize)
}

impl<'a, T: Pod> DeviceView<'a, T> {
    #[inline]
    pub(in crate::hip) fn new(region: Region<'a>, len: usize) -> Self {
        Self {
            region,
            len,
            element: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU that the memory was allocated on.
    pub fn device(&self) -> Device {
        self.region.allocation.device
    }

    /// The elements in `range`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the view.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let Range { start, end } = within(range, self.len)?;
        let len = end - start;
        let region = Region {
            offset: self.region.offset + start * size_of::<T>(),
            bytes: len * size_of::<T>(),
            ..self.region
        };
        Ok(Self::new(region, len))
    }

    /// The elements before `mid`, and those from it on.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `mid` is past the end.
    pub fn split_at(&self, mid: usize) -> Result<(Self, Self)> {
        Ok((self.slice(..mid)?, self.slice(mid..)?))
    }

    /// The same bytes as elements of another type.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the bytes are not a whole number of aligned `U`s.
    pub fn cast<U: Pod>(&self) -> Result<DeviceView<'a, U>> {
        let (bytes, size) = (self.region.bytes, size_of::<U>());
        if bytes.checked_rem(size) != Some(0) || !self.region.address().cast::<U>().is_aligned() {
            return Err(Error::invalid_argument(format!(
                "{bytes} bytes at offset {} are not whole, aligned elements of {size} bytes",
                self.region.offset
            )));
        }
        Ok(DeviceView::new(self.region, bytes / size))
    }

    /// The address, for a library call that reads the memory on `stream`.
    ///
    /// That call is ordered as a launch would be, if you enqueue it before you next write to the
    /// buffer or drop it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream's GPU cannot address the memory.
    pub fn device_ptr(&self, stream: &Stream) -> Result<*const T> {
        self.lend(stream, Access::Read).map(<*mut T>::cast_const)
    }

    fn lend(&self, stream: &Stream, access: Access) -> Result<*mut T> {
        let mut operation = stream.begin()?;
        if !self.region.is_reachable_from(stream.device()) {
            self.region.check_on(stream)?;
        }
        operation.uses(self.region, access)?;
        Ok(self.region.address().cast())
    }
}

impl<'a, T: Pod> DeviceViewMut<'a, T> {
    /// The caller holds the only borrow of the range for `'a`.
    #[inline]
    pub(in crate::hip) fn new(view: DeviceView<'a, T>) -> Self {
        Self(view, PhantomData)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The GPU that the memory was allocated on.
    pub fn device(&self) -> Device {
        self.0.device()
    }

    /// The same range, to read.
    #[inline]
    pub fn view(&self) -> DeviceView<'_, T> {
        self.0
    }

    /// The same range, for a shorter time. Call it first to keep a view that a method consumes.
    #[inline]
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T> {
        DeviceViewMut::new(self.0)
    }

    /// The elements in `range`, to read.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the view.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceView<'_, T>> {
        self.0.slice(range)
    }

    /// The elements in `range`, to write.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the view.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<DeviceViewMut<'_, T>> {
        self.0.slice(range).map(DeviceViewMut::new)
    }

    /// The elements before `mid`, and those from it on.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `mid` is past the end.
    pub fn split_at_mut(self, mid: usize) -> Result<(Self, Self)> {
        let (head, tail) = self.0.split_at(mid)?;
        Ok((Self::new(head), Self::new(tail)))
    }

    /// The same bytes as elements of another type.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the bytes are not a whole number of aligned `U`s.
    pub fn cast<U: Pod>(self) -> Result<DeviceViewMut<'a, U>> {
        self.0.cast().map(DeviceViewMut::new)
    }

    /// The address, for a library call that writes the memory on `stream`.
    ///
    /// That call is ordered as a launch would be, if you enqueue it before you next use the buffer
    /// or drop it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream's GPU cannot address the memory.
    pub fn device_ptr_mut(&mut self, stream: &Stream) -> Result<*mut T> {
        self.0.lend(stream, Access::Write)
    }
}

impl<T> Clone for DeviceView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DeviceView<'_, T> {}

impl<'a, T: Pod> From<&DeviceView<'a, T>> for DeviceView<'a, T> {
    #[inline]
    fn from(view: &Self) -> Self {
        *view
    }
}

impl<'a, T: Pod> From<&'a DeviceViewMut<'_, T>> for DeviceView<'a, T> {
    #[inline]
    fn from(view: &'a DeviceViewMut<'_, T>) -> Self {
        view.view()
    }
}

impl<'a, T: Pod> From<&'a mut DeviceViewMut<'_, T>> for DeviceViewMut<'a, T> {
    #[inline]
    fn from(view: &'a mut DeviceViewMut<'_, T>) -> Self {
        view.view_mut()
    }
}

impl<T> DeviceView<'_, T> {
    pub(in crate::hip) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("device", &self.region.allocation.device)
            .field("address", &self.region.address())
            .field("len", &self.len)
            .finish()
    }
}

impl<T> fmt::Debug for DeviceView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("DeviceView", f)
    }
}

impl<T> fmt::Debug for DeviceViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("DeviceViewMut", f)
    }
}
