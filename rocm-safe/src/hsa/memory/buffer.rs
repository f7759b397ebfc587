//! Typed memory from a pool, and borrows of it.

use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, slice};

use bytemuck::Pod;

use crate::error::Detail;
use crate::hsa::memory::allocation::{Allocation, Loan, PAGE, Region};
use crate::hsa::memory::copy;
use crate::hsa::sync::fault;
use crate::hsa::sync::usage::Use;
use crate::hsa::{Agent, DeviceAddress, MemoryPool, runtime};
use crate::runtime::call::call;
use crate::{Error, Result};

/// Elements in a [`MemoryPool`], of a GPU or of the host.
///
/// Work on it follows the [order of your program](super#order). Dropping it does not block: its
/// memory is freed once that work has ended.
///
/// ```no_run
/// let gpu = &rocm_safe::hsa::gpus()?[0];
///
/// // The host uses its own memory in place, and a GPU does once it is granted access.
/// let mut shared = gpu.host_pool()?.alloc_zeroed::<u32>(2)?;
/// shared.grant_access(gpu)?;
/// shared.host_slice_mut()?[1] = 7;
/// assert_eq!(*shared.host_slice()?, [0, 7]);
///
/// let mut local = gpu.local_pool()?.alloc_zeroed::<u32>(3)?;
/// rocm_safe::hsa::copy(shared.slice(1..)?, local.slice_mut(..1)?)?;
/// assert_eq!(local.to_vec()?, [7, 0, 0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "hsa_amd_memory_pool_free")]
pub struct Buffer<T> {
    allocation: Arc<Allocation>,
    len: usize,
    elements: PhantomData<T>,
}

impl MemoryPool {
    /// A [`Buffer`] of `len` elements, whose values are whatever the memory held.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] when it does not fit. [`Error::NotSupported`] for a pool from which
    /// the host cannot allocate, or one of an NPU. [`Error::InvalidArgument`] for elements aligned
    /// to over 4,096 bytes.
    #[doc(alias = "hsa_amd_memory_pool_allocate")]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        if align_of::<T>() > PAGE {
            let message = "elements cannot be aligned to more than 4096 bytes";
            return Err(Error::invalid_argument(message));
        }
        Ok(Buffer {
            allocation: Arc::new(Allocation::new(self, len.saturating_mul(size_of::<T>()))?),
            len,
            elements: PhantomData,
        })
    }

    /// A [`Buffer`] of `len` elements whose bytes are 0.
    ///
    /// # Errors
    /// As for [`alloc`](Self::alloc).
    #[doc(alias = "hsa_amd_memory_fill")]
    pub fn alloc_zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        // SAFETY: the buffer is new.
        unsafe { zero(buffer.region()) }.map(|()| buffer)
    }

    /// A [`Buffer`] with a copy of `data`.
    ///
    /// # Errors
    /// As for [`alloc`](Self::alloc).
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(data.len())?;
        copy::copy_from_host(data, &mut buffer).map(|()| buffer)
    }
}

/// # Safety
/// The region is a whole allocation, which nothing uses.
unsafe fn zero(region: Region<'_>) -> Result<()> {
    if region.allocation.is_on_host() || region.bytes == 0 {
        // SAFETY: the caller's promise, and the host can write these bytes if there are any.
        unsafe { region.address().write_bytes(0, region.bytes) };
        return Ok(());
    }
    let (hsa, words) = (runtime::start()?, region.bytes.div_ceil(4));
    fault::check(&hsa)?;
    // SAFETY: the caller's promise, and an allocation has whole words. The call blocks.
    unsafe { call!(hsa.hsa_amd_memory_fill(region.address().cast(), 0, words)) }
}

impl<T: Pod> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The pool that it is from.
    pub fn pool(&self) -> &MemoryPool {
        &self.allocation.pool
    }

    /// Its address, for a struct or a table that a kernel follows. Work that reaches it only that
    /// way is neither ordered nor keeps it alive.
    pub fn address(&self) -> DeviceAddress {
        DeviceAddress::new(self.region().address())
    }

    /// Lets a GPU's kernels and copies use it, from now on. Its pool's owner always may.
    ///
    /// # Errors
    /// [`Error::NotSupported`] if that agent [cannot reach](MemoryPool::access) the pool, and for
    /// a CPU and a GPU's memory.
    #[doc(alias = "hsa_amd_agents_allow_access")]
    pub fn grant_access(&self, agent: &Agent) -> Result<()> {
        self.allocation.grant(agent)
    }

    /// Some of its elements, to read.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within it.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<BufferView<'_, T>> {
        let (start, len) = within(range.start_bound(), range.end_bound(), self.len)?;
        let size = size_of::<T>();
        Ok(BufferView {
            region: self.region().part(start * size, len * size),
            len,
            elements: PhantomData,
        })
    }

    /// Some of its elements, to write. Their work is ordered as if it wrote the whole buffer.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the range is not within it.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<BufferViewMut<'_, T>> {
        self.slice(range).map(BufferViewMut)
    }

    /// A copy of its elements, once the work that writes them has ended.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the host cannot hold them. The
    /// [error of a queue](crate::hsa::Queue#errors) that was to write them.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = Vec::<T>::new();
        elements.try_reserve_exact(self.len).map_err(|_| {
            let message = format!("the host has no room for {} elements", self.len);
            Error::OutOfMemory(Detail::new(message))
        })?;
        // SAFETY: the vector has room for them all, and any bytes are a `T`.
        unsafe {
            copy::read(self.region(), elements.as_mut_ptr().cast())?;
            elements.set_len(self.len);
        }
        Ok(elements)
    }

    /// Its elements in place, once the work that writes them has ended.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless its pool is the host's. The
    /// [error of a queue](crate::hsa::Queue#errors) that was to write them.
    pub fn host_slice(&self) -> Result<HostSlice<'_, T>> {
        let _loan = self.lend(Use::Read)?;
        // SAFETY: it is aligned host memory. The borrow and the loan keep writers away.
        let elements = unsafe { slice::from_raw_parts(self.region().address().cast(), self.len) };
        let elements = elements.into();
        Ok(HostSlice { elements, _loan })
    }

    /// Its elements in place, once all work on them has ended.
    ///
    /// # Errors
    /// As for [`host_slice`](Self::host_slice).
    pub fn host_slice_mut(&mut self) -> Result<HostSliceMut<'_, T>> {
        let _loan = self.lend(Use::Write)?;
        let start = self.region().address().cast();
        // SAFETY: it is aligned host memory. The borrow and the loan keep all others away.
        let elements = unsafe { slice::from_raw_parts_mut(start, self.len) }.into();
        Ok(HostSliceMut(HostSlice { elements, _loan }, PhantomData))
    }

    fn lend(&self, how: Use) -> Result<Loan<'_>> {
        if !self.allocation.is_on_host() {
            let message = "a GPU's memory has no slice on the host: copy it, or use `host_pool`";
            return Err(Error::invalid_argument(message));
        }
        self.allocation.lend(how)
    }

    #[inline]
    pub(in crate::hsa) fn region(&self) -> Region<'_> {
        Region {
            allocation: &self.allocation,
            offset: 0,
            bytes: self.len * size_of::<T>(),
        }
    }
}

/// The start and the length of a range among `len` elements.
fn within(start: Bound<&usize>, end: Bound<&usize>, len: usize) -> Result<(usize, usize)> {
    // A slice of nothing has the bounds of any length.
    let all = &[(); usize::MAX][..len];
    let (start, end) = (start.cloned(), end.cloned());
    let found = all
        .get((start, end))
        .zip(all.get((start, Bound::Unbounded)));
    let found = found.map(|(part, rest)| (len - rest.len(), part.len()));
    found.ok_or_else(|| {
        Error::invalid_argument(format!(
            "the range from {start:?} to {end:?} is not within {len} elements"
        ))
    })
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} elements at {:?})", self.len, self.allocation)
    }
}

/// Elements of a [`Buffer`], borrowed to read. Made by [`Buffer::slice`].
#[derive(Clone, Copy, Debug)]
pub struct BufferView<'a, T> {
    region: Region<'a>,
    len: usize,
    elements: PhantomData<T>,
}

/// Elements of a [`Buffer`], borrowed to write. Made by [`Buffer::slice_mut`].
#[derive(Debug)]
pub struct BufferViewMut<'a, T>(BufferView<'a, T>);

impl<'a, T> BufferView<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(in crate::hsa) fn region(&self) -> Region<'a> {
        self.region
    }
}

impl<'a, T> BufferViewMut<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    #[inline]
    pub(in crate::hsa) fn region(&self) -> Region<'a> {
        self.0.region
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for BufferView<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self {
            region: buffer.region(),
            len: buffer.len,
            elements: PhantomData,
        }
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for BufferViewMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self((&*buffer).into())
    }
}

/// The elements of a [`Buffer`] of host memory. Made by [`Buffer::host_slice`].
///
/// While it lives, a [`Batch`](crate::hsa::Batch) that writes the buffer cannot be submitted.
///
/// # Panics
/// When it is dereferenced in a forked child, which does not inherit the memory.
#[derive(Debug)]
pub struct HostSlice<'a, T> {
    /// Not a reference, which would have to stay true for a moment after the loan has ended.
    elements: NonNull<[T]>,
    _loan: Loan<'a>,
}

/// As [`HostSlice`], to write, and no batch may use the buffer. Made by [`Buffer::host_slice_mut`].
#[derive(Debug)]
pub struct HostSliceMut<'a, T>(HostSlice<'a, T>, PhantomData<&'a mut [T]>);

// SAFETY: it stands for a `&[T]`, or a `&mut [T]` in a `HostSliceMut`.
unsafe impl<T: Send + Sync> Send for HostSlice<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for HostSlice<'_, T> {}

/// The child may since have mapped something else at the address.
#[inline]
#[track_caller]
fn assert_mapped() {
    assert!(
        !crate::runtime::is_forked(),
        "a forked child does not inherit a buffer's memory"
    );
}

impl<T> Deref for HostSlice<'_, T> {
    type Target = [T];

    #[track_caller]
    fn deref(&self) -> &[T] {
        assert_mapped();
        // SAFETY: the loan lasts as long as this borrow.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for HostSliceMut<'_, T> {
    type Target = [T];

    #[track_caller]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for HostSliceMut<'_, T> {
    #[track_caller]
    fn deref_mut(&mut self) -> &mut [T] {
        assert_mapped();
        // SAFETY: the loan is one to write, and lasts as long as this borrow.
        unsafe { self.0.elements.as_mut() }
    }
}
