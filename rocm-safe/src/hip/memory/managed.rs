//! Memory that the host and every GPU address alike.

use std::ptr::{self, NonNull};
use std::slice;

use bytemuck::Pod;

use super::allocation::Origin;
use super::buffer::DeviceBuffer;
use super::heap::{byte_size, check_alignment, explain_shortage};
use super::view::{DeviceView, DeviceViewMut};
use crate::Result;
use crate::hip::stream::handle::Stream;
use crate::runtime::call::call;
use crate::types::view::{Access, slice_methods};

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
/// stream.fill(table.slice_mut(1..)?, 8)?;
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
        let bytes = byte_size::<T>(len)?;
        let hip = self.enter_live("allocating managed memory")?;
        let mut base = ptr::null_mut();
        if bytes > 0 {
            // SAFETY: the pointer is to a local, and what HIP gives holds `bytes` bytes.
            unsafe {
                call!(hip.hipMallocManaged(&mut base, bytes, hip_sys::hipMemAttachGlobal))
                    .map_err(|error| {
                        explain_shortage(error, bytes, "managed memory", self.device())
                    })?;
                crate::runtime::keep_across_fork(base, bytes);
            }
        }
        let mut buffer = DeviceBuffer::adopt(self, base, len, Origin::Managed);
        drop(hip);
        check_alignment::<T>(base)?;
        self.fill_zero(buffer.view_mut())?;
        Ok(ManagedBuffer(buffer))
    }
}

impl<T: Pod> ManagedBuffer<T> {
    /// All of the buffer, for a GPU to read.
    pub fn view(&self) -> DeviceView<'_, T> {
        self.0.view()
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

slice_methods!(ManagedBuffer, DeviceView, DeviceViewMut);

crate::kernel::arguments::memory_arguments!(ManagedBuffer);
