//! Borrowed ranges of a buffer, for `hip` and `hsa` alike.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::error::{Detail, Error, Result};

/// How a kernel or a copy accesses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// A possible write through a `&` borrow, so other threads may be using the memory too.
    SharedWrite,
    Write,
}

/// An allocation of `hip` or of `hsa`.
pub trait Memory: fmt::Debug + Send + Sync + 'static {
    /// Tells the two implementations apart, more cheaply than `Any` does.
    const IS_HIP: bool;

    /// The address of its first byte.
    fn base(&self) -> *mut c_void;
}

/// Some bytes of an allocation, without their element type.
#[derive(Debug)]
pub struct Region<'a, M> {
    pub(crate) allocation: &'a Arc<M>,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
}

impl<'a, M: Memory> Region<'a, M> {
    /// The first `bytes` of `allocation`.
    #[inline]
    pub(crate) fn new(allocation: &'a Arc<M>, bytes: usize) -> Self {
        Self {
            allocation,
            offset: 0,
            bytes,
        }
    }

    #[inline]
    pub(crate) fn address(self) -> *mut c_void {
        self.allocation.base().wrapping_byte_add(self.offset)
    }

    /// Its bytes, counted from the start of the allocation.
    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.offset..self.offset + self.bytes
    }

    /// The caller has checked that the part is within this region.
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Self {
        Self {
            offset: self.offset + offset,
            bytes,
            ..self
        }
    }
}

/// A range of a buffer that may be read: the GPU's `&[T]`.
///
/// Name it as `hip::DeviceView` or `hsa::BufferView`, which fill in `M`. A call that takes
/// `impl Into<View>` also takes a `&` to a buffer or to a view.
pub struct View<'a, T, M> {
    pub(crate) region: Region<'a, M>,
    len: usize,
    element: PhantomData<&'a [T]>,
}

/// A range of a buffer that may be written: the GPU's `&mut [T]`.
///
/// Name it as `hip::DeviceViewMut` or `hsa::BufferViewMut`, which fill in `M`. A call that takes
/// `impl Into<ViewMut>` also takes a `&mut` to a buffer or to such a view.
pub struct ViewMut<'a, T, M>(pub(crate) View<'a, T, M>, PhantomData<&'a mut [T]>);

impl<'a, T: Pod, M: Memory> View<'a, T, M> {
    /// The first `len` elements of `allocation`, which holds that many.
    #[inline]
    pub(crate) fn new(allocation: &'a Arc<M>, len: usize) -> Self {
        Self::of(Region::new(allocation, len * size_of::<T>()), len)
    }

    #[inline]
    fn of(region: Region<'a, M>, len: usize) -> Self {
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

    /// The elements in `range`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the view.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let (range, size) = (within(range, self.len)?, size_of::<T>());
        let region = self.region.part(range.start * size, range.len() * size);
        Ok(Self::of(region, range.len()))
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
    pub fn cast<U: Pod>(&self) -> Result<View<'a, U, M>> {
        let (bytes, size) = (self.region.bytes, size_of::<U>());
        if bytes.checked_rem(size) != Some(0) || !self.region.address().cast::<U>().is_aligned() {
            return Err(Error::invalid_argument(format!(
                "{bytes} bytes at offset {} are not whole, aligned elements of {size} bytes",
                self.region.offset
            )));
        }
        Ok(View::of(self.region, bytes / size))
    }
}

impl<'a, T: Pod, M: Memory> ViewMut<'a, T, M> {
    /// The caller holds the only borrow of the range for `'a`.
    #[inline]
    pub(crate) fn new(view: View<'a, T, M>) -> Self {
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

    /// The same range, to read.
    #[inline]
    pub fn view(&self) -> View<'_, T, M> {
        self.0
    }

    /// A reborrow of the same range. Use it to keep a view that a call would consume.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T, M> {
        ViewMut::new(self.0)
    }

    /// The elements in `range`, to read.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the view.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T, M>> {
        self.0.slice(range)
    }

    /// The elements in `range`, to write.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within the view.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T, M>> {
        self.0.slice(range).map(ViewMut::new)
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
    pub fn cast<U: Pod>(self) -> Result<ViewMut<'a, U, M>> {
        self.0.cast().map(ViewMut::new)
    }
}

impl<M> Clone for Region<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Region<'_, M> {}

impl<T, M> Clone for View<'_, T, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, M> Copy for View<'_, T, M> {}

impl<T, M> From<&Self> for View<'_, T, M> {
    #[inline]
    fn from(view: &Self) -> Self {
        *view
    }
}

impl<'a, T, M> From<&'a ViewMut<'_, T, M>> for View<'a, T, M> {
    #[inline]
    fn from(view: &'a ViewMut<'_, T, M>) -> Self {
        view.0
    }
}

impl<'a, T, M> From<&'a mut ViewMut<'_, T, M>> for ViewMut<'a, T, M> {
    #[inline]
    fn from(view: &'a mut ViewMut<'_, T, M>) -> Self {
        Self(view.0, PhantomData)
    }
}

impl<T, M: Memory> fmt::Debug for View<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (len, Region { allocation, .. }) = (self.len, self.region);
        let address = self.region.address();
        write!(f, "[{len} elements at {address:p} on {allocation:?}]")
    }
}

impl<T, M: Memory> fmt::Debug for ViewMut<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Gives a buffer type the methods and conversions that follow from its `view`.
macro_rules! slice_methods {
    ($Buffer:ident, $View:ident, $ViewMut:ident) => {
        impl<T: bytemuck::Pod> $Buffer<T> {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.view().len()
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// All of the buffer, to write.
            #[inline]
            pub fn view_mut(&mut self) -> $ViewMut<'_, T> {
                $ViewMut::new(self.view())
            }

            /// The elements in `range`, to read.
            ///
            /// # Errors
            /// [`InvalidArgument`](crate::Error::InvalidArgument) when the range is not within
            /// the buffer.
            pub fn slice(
                &self,
                range: impl std::ops::RangeBounds<usize>,
            ) -> $crate::Result<$View<'_, T>> {
                self.view().slice(range)
            }

            /// The elements in `range`, to write.
            ///
            /// # Errors
            /// As [`slice`](Self::slice).
            pub fn slice_mut(
                &mut self,
                range: impl std::ops::RangeBounds<usize>,
            ) -> $crate::Result<$ViewMut<'_, T>> {
                self.slice(range).map($ViewMut::new)
            }

            /// The elements before `mid`, and those from it on, to read.
            ///
            /// # Errors
            /// [`InvalidArgument`](crate::Error::InvalidArgument) when `mid` is past the end.
            pub fn split_at(&self, mid: usize) -> $crate::Result<($View<'_, T>, $View<'_, T>)> {
                self.view().split_at(mid)
            }

            /// The elements before `mid`, and those from it on, to write.
            ///
            /// # Errors
            /// As [`split_at`](Self::split_at).
            pub fn split_at_mut(
                &mut self,
                mid: usize,
            ) -> $crate::Result<($ViewMut<'_, T>, $ViewMut<'_, T>)> {
                self.view_mut().split_at_mut(mid)
            }
        }

        impl<'a, T: bytemuck::Pod> From<&'a $Buffer<T>> for $View<'a, T> {
            #[inline]
            fn from(buffer: &'a $Buffer<T>) -> Self {
                buffer.view()
            }
        }

        impl<'a, T: bytemuck::Pod> From<&'a mut $Buffer<T>> for $ViewMut<'a, T> {
            #[inline]
            fn from(buffer: &'a mut $Buffer<T>) -> Self {
                buffer.view_mut()
            }
        }

        impl<T: bytemuck::Pod> std::fmt::Debug for $Buffer<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}{:?}", stringify!($Buffer), self.view())
            }
        }
    };
}
pub(crate) use slice_methods;

/// Checks `range` against `len` elements.
pub(crate) fn within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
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

/// Checks that the two sides of a copy have the same number of elements.
pub(crate) fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    Err(Error::invalid_argument(format!(
        "the source has {source} elements, but the destination has {destination}"
    )))
}

/// An empty vector with room for `len` elements. A GPU may have more memory than its host.
pub(crate) fn host_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut data = Vec::new();
    data.try_reserve_exact(len).map_err(|_| {
        let message = format!("out of memory: the host has no room for {len} elements");
        Error::OutOfMemory(Detail::new(message))
    })?;
    Ok(data)
}
