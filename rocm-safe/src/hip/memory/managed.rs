//! Memory that the host and every GPU address alike.

use std::ptr::{self, NonNull};
use std::{fmt, slice};

use bytemuck::Pod;

use crate::Result;
use crate::hip::memory::allocation::{Origin, byte_size, check_alignment, explain_shortage};
use crate::hip::stream::order::Access;
use crate::hip::{DeviceBuffer, DeviceView, DeviceViewMut, Stream};
use crate::runtime::call::call;

/// Managed memory. Kernels of any GPU take it as they take a [`DeviceBuffer`], and the host gets
/// a slice once their work has ended.
///
/// ```no_run
/// use rocm_safe::ResultExt;
/// use rocm_safe::hip::{Advice, Location};
///
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut table = stream.alloc_managed::<u32>(3)?;
/// table.host_slice_mut()?.fill(7);
/// // These only make it faster, so a machine that cannot follow them is no failure.
/// table.advise(.., Advice::CoarseGrain).supported()?;
/// table.prefetch(&stream, .., Location::Device(stream.device())).supported()?;
/// stream.fill(table.view_mut().slice_mut(1..)?, 8)?;
/// assert_eq!(table.host_slice()?, [7, 8, 8]);
/// table.withdraw_advice(.., Advice::CoarseGrain).supported()?;
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "UnifiedSlice")]
pub struct ManagedBuffer<T>(DeviceBuffer<T>);

impl Stream {
    /// Allocates `len` zeros of managed memory.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory), or
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) when the size in bytes overflows.
    #[doc(alias = "hipMallocManaged")]
    pub fn alloc_managed<T: Pod>(&self, len: usize) -> Result<ManagedBuffer<T>> {
        const ATTACH_GLOBAL: u32 = 1;
        let bytes = byte_size::<T>(len)?;
        let hip = self.enter_live("allocating managed memory")?;
        let mut base = ptr::null_mut();
        if bytes > 0 {
            // SAFETY: the pointer is to a local.
            unsafe { call!(hip.hipMallocManaged(&mut base, bytes, ATTACH_GLOBAL)) }
                .map_err(|error| explain_shortage(error, bytes, "managed memory", self.device()))?;
        }
        let mut buffer = DeviceBuffer::adopt(self, base, len, Origin::Managed);
        drop(hip);
        check_alignment::<T>(base)?;
        self.fill_zero(buffer.view_mut())?;
        Ok(ManagedBuffer(buffer))
    }
}

impl<T: Pod> ManagedBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All of the buffer, for a GPU to read.
    #[inline]
    pub fn view(&self) -> DeviceView<'_, T> {
        self.0.view()
    }

    /// All of the buffer, for a GPU to write.
    #[inline]
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T> {
        self.0.view_mut()
    }

    /// Waits for the streams that wrote the buffer, and lets the host read it.
    ///
    /// # Errors
    /// [`Error::Call`](crate::Error::Call) when their work failed.
    pub fn host_slice(&self) -> Result<&[T]> {
        let start = self.wait(Access::Read)?;
        // SAFETY: the memory is aligned and zeroed, no write is in flight, and a new one would
        // need `&mut self`.
        Ok(unsafe { slice::from_raw_parts(start.as_ptr(), self.len()) })
    }

    /// Waits for every stream that used the buffer, and lets the host write it.
    ///
    /// # Errors
    /// [`Error::Call`](crate::Error::Call) when their work failed.
    pub fn host_slice_mut(&mut self) -> Result<&mut [T]> {
        let start = self.wait(Access::Write)?;
        // SAFETY: the memory is aligned and zeroed, no work is in flight, and the borrow keeps
        // new work away.
        Ok(unsafe { slice::from_raw_parts_mut(start.as_ptr(), self.len()) })
    }

    fn wait(&self, access: Access) -> Result<NonNull<T>> {
        let region = self.view().region;
        region.allocation.wait(access)?;
        Ok(NonNull::new(region.address().cast()).unwrap_or(NonNull::dangling()))
    }
}

impl<'a, T: Pod> From<&'a ManagedBuffer<T>> for DeviceView<'a, T> {
    #[inline]
    fn from(buffer: &'a ManagedBuffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T: Pod> From<&'a mut ManagedBuffer<T>> for DeviceViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut ManagedBuffer<T>) -> Self {
        buffer.view_mut()
    }
}

impl<T: Pod> fmt::Debug for ManagedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().describe("ManagedBuffer", f)
    }
}
