//! The public `MemoryPool` type.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fmt, ptr};

use bytemuck::Pod;

use super::blocks::ALIGNMENT;
use super::cache::Cache;
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::memory::allocation::{Allocation, Origin};
use crate::hip::memory::buffer::DeviceBuffer;
use crate::hip::memory::heap::byte_size;
use crate::hip::runtime::device::Device;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::Order;

/// A caching allocator for one GPU, like PyTorch's. Use it for temporaries: dropping one of its
/// buffers does not block, and allocating usually makes no HIP call.
///
/// The stream that a buffer was allocated on can reuse its memory as soon as it is dropped. Other
/// streams get that memory once the first has finished its work. The pool keeps what it has until
/// you [trim](Self::trim_to) or drop it, or an allocation on its GPU would otherwise fail.
///
/// A clone is the same pool, and its buffers keep it alive. The
/// [manual](crate::manual::memory#pools) has more.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let pool = stream.device().create_pool()?;
/// for step in 0..3 {
///     let mut scratch = pool.alloc::<u32>(&stream, 256)?;
///     stream.fill(&mut scratch, step)?;
/// }
/// assert_eq!((pool.used_bytes()?, pool.peak_used_bytes()?), (0, 1024));
/// pool.trim_to(0)?;
/// assert_eq!(pool.reserved_bytes()?, 0);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias("hipMemPool_t", "hipMallocAsync", "hipFreeAsync"))]
pub struct MemoryPool(Arc<Cache>);

impl Device {
    /// A new, empty [`MemoryPool`] on this GPU.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    #[doc(alias = "hipMemPoolCreate")]
    pub fn create_pool(self) -> Result<MemoryPool> {
        Cache::new(self).map(MemoryPool)
    }
}

impl MemoryPool {
    /// The GPU that the memory is on.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Allocates `len` zeros. The zeroing is work on `stream`.
    ///
    /// # Errors
    /// Those of [`MemoryPool::alloc`].
    pub fn alloc_zeroed<T: Pod>(&self, stream: &Stream, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(stream, len)?;
        stream.fill_zero(buffer.view_mut())?;
        Ok(buffer)
    }

    /// Allocates `len` elements for work on `stream`. They hold whatever the memory last held.
    /// Other streams can use the buffer too.
    ///
    /// In a capture, the graph keeps the buffer's memory for as long as the graph lives. If only
    /// captured work used the buffer, later allocations in that capture can reuse it after its drop.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`]; [`Error::InvalidArgument`] when the size in bytes overflows or the
    /// stream is on another GPU.
    #[doc(alias = "hipMallocFromPoolAsync")]
    #[inline]
    pub fn alloc<T: Pod>(&self, stream: &Stream, len: usize) -> Result<DeviceBuffer<T>> {
        let (bytes, alignment) = (byte_size::<T>(len)?, align_of::<T>());
        stream.check_device("the pool", self.device())?;
        // Only memory of the usual alignment is reused within a capture.
        let allocation = match stream.is_capturing() && alignment <= ALIGNMENT {
            true => self.take_in_capture(stream, bytes)?,
            false => self.take(stream, bytes, alignment)?,
        };
        Ok(DeviceBuffer::over(allocation, len))
    }

    fn take(&self, stream: &Stream, bytes: usize, alignment: usize) -> Result<Arc<Allocation>> {
        let device = self.device();
        if bytes == 0 {
            let (base, order) = (ptr::null_mut(), Order::new(None, 0));
            return Ok(Allocation::new(device, base, Origin::Foreign, order));
        }
        let padding = alignment.saturating_sub(ALIGNMENT);
        let lease = self.0.lend(stream, bytes + padding)?;
        let base = (lease.address()).map_addr(|start| start.next_multiple_of(alignment));
        let order = Order::new(Some(lease.stream.listed()), bytes);
        Ok(Allocation::new(device, base, Origin::Pool(lease), order))
    }

    fn take_in_capture(&self, stream: &Stream, bytes: usize) -> Result<Arc<Allocation>> {
        let pool = Arc::as_ptr(&self.0).addr();
        let mut operation = stream.begin()?;
        if let Some(spare) = operation.recording().and_then(|it| it.spare(pool, bytes)) {
            return Ok(spare);
        }
        // Taking a block may call HIP on any stream, this one included.
        drop(operation);
        let allocation = self.take(stream, bytes, ALIGNMENT)?;
        if let Some(recording) = stream.begin()?.recording() {
            recording.add_temporary(pool, &allocation);
        }
        Ok(allocation)
    }

    /// The bytes that live buffers and graphs have, each buffer rounded up to 256.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    #[doc(alias = "hipMemPoolGetAttribute", alias = "memory_allocated")]
    pub fn used_bytes(&self) -> Result<usize> {
        Ok(self.0.blocks()?.used)
    }

    /// The most that [`used_bytes`](Self::used_bytes) has ever been.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    #[doc(alias = "max_memory_allocated")]
    pub fn peak_used_bytes(&self) -> Result<usize> {
        Ok(self.0.blocks()?.peak_used)
    }

    /// The bytes that the pool holds, used or not.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    #[doc(alias = "memory_reserved")]
    pub fn reserved_bytes(&self) -> Result<usize> {
        Ok(self.0.blocks()?.reserved)
    }

    /// Limits what the pool keeps: while it holds more than `bytes`, a drop that leaves one of its
    /// `hipMalloc` allocations unused frees that, in the background. At first there is no limit.
    ///
    /// # Errors
    /// [`Error::InvalidState`] in a forked child.
    #[doc(alias = "hipMemPoolSetAttribute")]
    pub fn set_release_threshold(&self, bytes: usize) -> Result<()> {
        crate::runtime::check_not_forked()?;
        self.0.release_threshold.store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Frees unused memory until the pool holds at most `bytes`, or all that is left is partly in
    /// use. If it frees anything it waits for the GPU, as `hipFree` does.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipMemPoolTrimTo", alias = "empty_cache")]
    pub fn trim_to(&self, bytes: usize) -> Result<()> {
        self.0.trim_to(bytes)
    }
}

impl fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryPool").field(&self.device()).finish()
    }
}
