//! Typed memory from a pool, and the host's slices of it.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::{Allocation, Loan, PAGE, Region};
use super::copy;
use super::view::{BufferView, BufferViewMut};
use crate::hsa::runtime::fault;
use crate::hsa::sync::usage::Use;
use crate::hsa::{Agent, DeviceAddress, MemoryPool, runtime};
use crate::runtime::call::call;
use crate::types::view::{Memory, host_vec, slice_methods};
use crate::{Error, Result};

/// Elements in a [`MemoryPool`], of a GPU or of the host.
///
/// Work on it follows the [order of your program](crate::hsa#order). Dropping it does not block: its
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
    /// A [`Buffer`] of `len` elements. On a GPU they hold whatever the memory last held. On the host
    /// they are zeros, since Rust may not read uninitialised memory.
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
        let bytes = len.saturating_mul(size_of::<T>());
        let allocation = Arc::new(Allocation::new(self, bytes)?);
        if allocation.is_on_host() {
            // SAFETY: the memory is new, is the host's, and holds that many bytes.
            unsafe {
                allocation.base().write_bytes(0, bytes);
                crate::runtime::keep_across_fork(allocation.base(), bytes);
            }
        }
        Ok(Buffer {
            allocation,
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
        let region = buffer.region();
        if !region.allocation.is_on_host() && region.bytes > 0 {
            let (hsa, words) = (runtime::start()?, region.bytes.div_ceil(4));
            fault::check(&hsa)?;
            // SAFETY: the buffer is new, and an allocation has whole words. The call blocks.
            unsafe { call!(hsa.hsa_amd_memory_fill(region.address(), 0, words))? };
        }
        Ok(buffer)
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

impl<T: Pod> Buffer<T> {
    /// All of the buffer, to read.
    #[inline]
    pub fn view(&self) -> BufferView<'_, T> {
        BufferView::new(&self.allocation, self.len)
    }

    /// The pool that it is from.
    pub fn pool(&self) -> &MemoryPool {
        &self.allocation.pool
    }

    /// Its device address, to store in a struct or a table of pointers. A kernel that reaches the
    /// buffer only through this address is not ordered with other work on it, and does not keep it
    /// alive.
    pub fn address(&self) -> DeviceAddress {
        DeviceAddress::new(self.region().address())
    }

    /// Lets a GPU's kernels and copies access the buffer from now on. The agent that owns the pool
    /// always has access.
    ///
    /// # Errors
    /// [`Error::NotSupported`] if that agent [cannot reach](MemoryPool::access) the pool, and for
    /// a CPU and a GPU's memory.
    #[doc(alias = "hsa_amd_agents_allow_access")]
    pub fn grant_access(&self, agent: &Agent) -> Result<()> {
        self.allocation.grant(agent)
    }

    /// Copies the elements to a `Vec`, after waiting for the work that writes them.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the host cannot hold them. The
    /// [error of a queue](crate::hsa::Queue#errors) that was to write them.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = host_vec::<T>(self.len)?;
        // SAFETY: the vector has room for them all, and any bytes are a `T`.
        unsafe {
            copy::read(self.region(), elements.as_mut_ptr().cast())?;
            elements.set_len(self.len);
        }
        Ok(elements)
    }

    /// Borrows the elements as a slice, after waiting for the work that writes them.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless its pool is the host's. The
    /// [error of a queue](crate::hsa::Queue#errors) that was to write them.
    pub fn host_slice(&self) -> Result<HostSlice<'_, T>> {
        self.lend(Use::Read)
    }

    /// Borrows the elements as a mutable slice, after waiting for all work on them.
    ///
    /// # Errors
    /// As for [`host_slice`](Self::host_slice).
    pub fn host_slice_mut(&mut self) -> Result<HostSliceMut<'_, T>> {
        Ok(HostSliceMut(self.lend(Use::Write)?, PhantomData))
    }

    fn lend(&self, how: Use) -> Result<HostSlice<'_, T>> {
        if !self.allocation.is_on_host() {
            let message = "a GPU's memory has no slice on the host: copy it, or use `host_pool`";
            return Err(Error::invalid_argument(message));
        }
        let start = NonNull::new(self.region().address().cast()).unwrap_or(NonNull::dangling());
        Ok(HostSlice {
            elements: NonNull::slice_from_raw_parts(start, self.len),
            _loan: self.allocation.lend(how)?,
        })
    }

    #[inline]
    pub(in crate::hsa) fn region(&self) -> Region<'_> {
        self.view().region
    }
}

slice_methods!(Buffer, BufferView, BufferViewMut);

/// The elements of a [`Buffer`] of host memory. Made by [`Buffer::host_slice`].
///
/// While it lives, a [`Batch`](crate::hsa::Batch) that writes the buffer cannot be submitted.
#[derive(Debug)]
pub struct HostSlice<'a, T> {
    /// Not a reference: that would have to stay valid until the whole struct is dropped, but a
    /// batch may write the memory as soon as `_loan` is.
    elements: NonNull<[T]>,
    _loan: Loan<'a>,
}

/// A [`HostSlice`] that can be written. Made by [`Buffer::host_slice_mut`].
///
/// While it lives, no [`Batch`](crate::hsa::Batch) that uses the buffer can be submitted.
#[derive(Debug)]
pub struct HostSliceMut<'a, T>(HostSlice<'a, T>, PhantomData<&'a mut [T]>);

// SAFETY: it stands for a `&[T]`, or a `&mut [T]` in a `HostSliceMut`.
unsafe impl<T: Send + Sync> Send for HostSlice<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for HostSlice<'_, T> {}

impl<T> Deref for HostSlice<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it is aligned host memory. The buffer's borrow and the loan keep writers away.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for HostSliceMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for HostSliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the loan is one to write, and lasts as long as this borrow.
        unsafe { self.0.elements.as_mut() }
    }
}

crate::kernel::arguments::memory_arguments!(Buffer);
