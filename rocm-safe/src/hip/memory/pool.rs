//! Allocation in a stream's order.

use std::sync::Arc;
use std::{mem, ptr};

use bytemuck::Pod;
use hip_sys::{hipMemAllocationType, hipMemLocationType, hipMemPool_t, hipMemPoolAttr};
use hip_sys::{hipMemPoolProps, ihipMemPoolHandle_t};

use crate::error::Reason;
use crate::hip::memory::allocation::{Allocation, Origin, byte_size, explain_shortage};
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::idle::dispose_when_idle;
use crate::hip::stream::queue::Entered;
use crate::hip::{Attribute, Device, DeviceBuffer, Stream};
use crate::runtime::call::call;
use crate::{Error, Result};

/// Device memory that is allocated and freed in a stream's order: dropping one of its buffers
/// blocks nobody, and the memory is soon used again.
///
/// Nothing else in this crate uses pools, which have been reported to hang on some versions of
/// ROCm. A clone is the same pool, and its buffers keep it alive.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// use rocm_safe::ResultExt;
///
/// let Some(pool) = stream.device().create_pool().supported()? else {
///     println!("this HIP has pools turned off");
///     return Ok(());
/// };
/// pool.set_release_threshold(64 << 20)?;
/// for step in 0..3 {
///     let mut scratch = pool.alloc::<u32>(&stream, 256)?;
///     stream.fill(&mut scratch, step)?;
/// }
/// let zeros = pool.alloc_zeroed::<u32>(&stream, 256)?;
/// assert_eq!(stream.download(&zeros)?, [0; 256]);
/// pool.trim_to(0)?;
/// assert!(pool.reserved_bytes()? >= pool.used_bytes()?);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(
    alias = "hipMemPool_t",
    alias = "hipMallocAsync",
    alias = "hipFreeAsync",
    alias = "hipMemPoolDestroy"
)]
pub struct MemoryPool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    device: Device,
    raw: Handle<ihipMemPoolHandle_t>,
}

impl Device {
    /// A new, empty pool on this GPU.
    ///
    /// ```no_run
    /// use rocm_safe::{ResultExt, hip::Device};
    ///
    /// if let Some(pool) = Device::new(0)?.create_pool().supported()? {
    ///     assert_eq!(pool.used_bytes()?, 0);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotSupported`] when HIP has no pools for this GPU.
    #[doc(alias = "hipMemPoolCreate")]
    pub fn create_pool(self) -> Result<MemoryPool> {
        if self.attribute(Attribute::MemoryPoolsSupported)? == 0 {
            return Err(Error::not_supported(
                format!("a memory pool on {self}"),
                Reason::LibraryVersion,
                "this HIP has pools turned off; allocate on a stream instead",
            ));
        }
        let hip = self.enter()?;
        // SAFETY: the struct holds only integers and a pointer, for which zero is valid.
        let mut properties: hipMemPoolProps = unsafe { mem::zeroed() };
        properties.allocType = hipMemAllocationType::hipMemAllocationTypePinned;
        properties.location.type_ = hipMemLocationType::hipMemLocationTypeDevice;
        properties.location.id = self.raw();
        let mut raw = ptr::null_mut();
        // SAFETY: the pointers are to locals.
        unsafe { call!(hip.hipMemPoolCreate(&mut raw, &properties))? };
        let raw = Handle::new(raw);
        let pool = MemoryPool(Arc::new(Shared { device: self, raw }));
        // `Workaround::PoolReusesEarly`.
        let attribute = hipMemPoolAttr::hipMemPoolReuseFollowEventDependencies;
        let mut off = 0i32;
        // SAFETY: the pool is alive, and the attribute is an `int`.
        unsafe { call!(hip.hipMemPoolSetAttribute(raw.get(), attribute, (&raw mut off).cast()))? };
        Ok(pool)
    }
}

impl MemoryPool {
    /// The GPU that the memory is on.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The handle, for other libraries. It lives as long as this pool.
    pub fn as_raw(&self) -> hipMemPool_t {
        self.0.raw.get()
    }

    /// Allocates `len` zeros, as work on `stream`.
    ///
    /// # Errors
    /// Those of [`MemoryPool::alloc`].
    pub fn alloc_zeroed<T: Pod>(&self, stream: &Stream, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(stream, len)?;
        stream.fill_zero(buffer.view_mut())?;
        Ok(buffer)
    }

    /// Allocates `len` elements, as work on `stream`. They hold whatever the memory last held.
    ///
    /// In a capture the buffer is a temporary of the graph, which keeps its memory. Once it is
    /// dropped, a later allocation in that capture may get the same memory: only captured work can
    /// give it contents that the graph will see.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`]; [`Error::InvalidArgument`] when the size in bytes overflows or the
    /// stream is on another GPU.
    #[doc(alias = "hipMallocFromPoolAsync")]
    pub fn alloc<T: Pod>(&self, stream: &Stream, len: usize) -> Result<DeviceBuffer<T>> {
        let bytes = byte_size::<T>(len)?;
        stream.check_device("the pool", self.device())?;
        let mut operation = stream.begin()?;
        let Some(recording) = operation.recording() else {
            return Ok(DeviceBuffer::over(
                self.take(&operation, stream, bytes)?,
                len,
            ));
        };
        // HIP's own allocation nodes differ from release to release, so the memory is taken now.
        let pool = Arc::as_ptr(&self.0).addr();
        if let Some(spare) = recording.spare(pool, bytes) {
            return Ok(DeviceBuffer::over(Allocation::reuse(spare), len));
        }
        let live = recording.allocator(stream)?;
        let allocation = self.take(&live.enter()?, &live, bytes)?;
        recording.add_temporary(pool, allocation.track());
        Ok(DeviceBuffer::over(allocation, len))
    }

    /// `hip` is `stream`, entered and live.
    fn take(&self, hip: &Entered<'_>, stream: &Stream, bytes: usize) -> Result<Allocation> {
        let device = self.device();
        let (mut base, pool) = (ptr::null_mut(), self.as_raw());
        if bytes > 0 {
            let _apart = address_reuse::allocating(hip.current());
            // SAFETY: the pool and the stream are alive, and the pointer is to a local.
            unsafe { call!(hip.hipMallocFromPoolAsync(&mut base, bytes, pool, stream.as_raw())) }
                .map_err(|error| explain_shortage(error, bytes, "pool memory", device))?;
            // `Workaround::PoolGivesNull`.
            if base.is_null() {
                let message = format!("out of memory: {device} cannot get {bytes} bytes");
                return Err(Error::OutOfMemory(crate::error::Detail::new(message)));
            }
        }
        let (_pool, home) = (self.0.clone(), stream);
        let stream = stream.clone();
        Ok(Allocation::new(
            home,
            base,
            bytes,
            Origin::Pool { _pool, stream },
        ))
    }

    /// The bytes that live buffers take.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipMemPoolGetAttribute")]
    pub fn used_bytes(&self) -> Result<usize> {
        self.read(hipMemPoolAttr::hipMemPoolAttrUsedMemCurrent)
    }

    /// The bytes that the pool holds, used or not.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    pub fn reserved_bytes(&self) -> Result<usize> {
        self.read(hipMemPoolAttr::hipMemPoolAttrReservedMemCurrent)
    }

    fn read(&self, attribute: hipMemPoolAttr) -> Result<usize> {
        let hip = self.device().enter()?;
        let mut bytes = 0u64;
        let value = (&raw mut bytes).cast();
        // SAFETY: the pool is alive, and both of our attributes are 64 bits wide.
        unsafe { call!(hip.hipMemPoolGetAttribute(self.as_raw(), attribute, value))? };
        Ok(bytes as usize)
    }

    /// Sets how many bytes the pool keeps for reuse when a stream is waited for. At first, none.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipMemPoolSetAttribute")]
    pub fn set_release_threshold(&self, bytes: usize) -> Result<()> {
        let hip = self.device().enter()?;
        let attribute = hipMemPoolAttr::hipMemPoolAttrReleaseThreshold;
        let mut bytes = bytes as u64;
        let value = (&raw mut bytes).cast();
        // SAFETY: the pool is alive, and the attribute is 64 bits wide.
        unsafe { call!(hip.hipMemPoolSetAttribute(self.as_raw(), attribute, value)) }
    }

    /// Gives unused memory back, until the pool holds no more than `bytes` or nothing is unused.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipMemPoolTrimTo")]
    pub fn trim_to(&self, bytes: usize) -> Result<()> {
        let hip = self.device().enter()?;
        // SAFETY: the pool is alive.
        unsafe { call!(hip.hipMemPoolTrimTo(self.as_raw(), bytes)) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (device, raw) = (self.device, self.raw);
        // The frees of its buffers may still be queued.
        dispose_when_idle(device, move || {
            let hip = device.enter()?;
            // SAFETY: no buffer of the pool is left, and no work on one.
            unsafe { call!(hip.hipMemPoolDestroy(raw.get())) }
        });
    }
}
