//! Buffers that grow in place.

use bytemuck::Pod;

use super::allocation::{Allocation, Origin};
use super::buffer::DeviceBuffer;
use super::heap::byte_size;
use super::pool::cache::making_room;
use super::reservation::Reservation;
use crate::hip::stream::capture::Ordered;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::Order;
use crate::{Error, Result};

impl Stream {
    /// An empty buffer on this stream's GPU that can [grow](DeviceBuffer::grow_to) to `capacity`
    /// elements and keep its address, as a KV cache needs.
    ///
    /// It takes the GPU's memory only as it grows, so the capacity may be more than the GPU has.
    /// ROCm 6.3 also asks for that much host memory, and fails if there is less.
    ///
    /// Needs ROCm 6.3, or 6.4.2 or later.
    ///
    /// ```no_run
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// # if rocm_safe::hip::version()? < rocm_safe::Version::new(6, 3, 0) { return Ok(()); }
    /// let mut cache = stream.alloc_growable::<u32>(1 << 20)?;
    /// let address = cache.device_ptr(&stream)?;
    /// for token in 0..3 {
    ///     let old = cache.len();
    ///     cache.grow_to(old + 2)?;
    ///     stream.fill(cache.slice_mut(old..)?, token)?;
    /// }
    /// assert_eq!(stream.download(&cache)?, [0, 0, 1, 1, 2, 2]);
    /// assert_eq!((cache.device_ptr(&stream)?, cache.capacity()), (address, 1 << 20));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotSupported`] when HIP or the driver has no virtual memory,
    /// [`Error::OutOfMemory`] when there are too few addresses, [`Error::InvalidArgument`] when
    /// the size in bytes overflows or an element has no size.
    #[doc(alias("hipMemAddressReserve", "hipMemGetAllocationGranularity", "vmm"))]
    pub fn alloc_growable<T: Pod>(&self, capacity: usize) -> Result<DeviceBuffer<T>> {
        if size_of::<T>() == 0 {
            let message = "the elements of a growable buffer must have a size";
            return Err(Error::invalid_argument(message));
        }
        let (device, bytes) = (self.device(), byte_size::<T>(capacity)?);
        let reservation = Box::new(Reservation::new(device, bytes)?);
        let (base, order) = (reservation.base.get(), Order::new(None, bytes));
        let allocation = Allocation::new(device, base, Origin::Growable(reservation), order);
        Ok(DeviceBuffer::over(allocation, 0))
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// The length that it can grow to. Unless it is from [`Stream::alloc_growable`], that is its
    /// length.
    pub fn capacity(&self) -> usize {
        match self.allocation.reservation() {
            Some(_) => self.allocation.order().bytes() / size_of::<T>(),
            None => self.len(),
        }
    }

    /// Makes the buffer at least `len` elements long. The new ones hold whatever the memory last
    /// held.
    ///
    /// Nothing moves, so work in flight, graphs and addresses stay valid. It is not work on a
    /// stream, and happens at once in a capture too. Memory is added in steps of up to 2 MiB.
    ///
    /// A call that adds memory blocks until the GPU can use it, which is at least 2 ms on a Radeon.
    /// It also waits for the default stream and for every blocking stream.
    ///
    /// ```no_run
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// # if rocm_safe::hip::version()? < rocm_safe::Version::new(6, 3, 0) { return Ok(()); }
    /// let mut log = stream.alloc_growable::<u8>(100)?;
    /// log.grow_to(60)?;
    /// assert!(log.grow_to(101).is_err());
    /// assert_eq!(log.len(), 60);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `len` is over the [capacity](Self::capacity), or
    /// [`Error::OutOfMemory`]. The buffer is then as it was.
    #[doc(alias = "hipMemCreate", alias = "hipMemMap", alias = "hipMemSetAccess")]
    #[doc(alias = "hipMemUnmap", alias = "hipMemRelease")]
    pub fn grow_to(&mut self, len: usize) -> Result<()> {
        if len <= self.len {
            return Ok(());
        }
        let why = match self.allocation.reservation() {
            Some(reservation) if len <= self.capacity() => {
                making_room(self.device(), || reservation.map_to(len * size_of::<T>()))?;
                self.len = len;
                return Ok(());
            }
            Some(_) => format!("its capacity is {}", self.capacity()),
            None => "it is not from `alloc_growable`".into(),
        };
        let message = format!("the buffer cannot grow to {len} elements: {why}");
        Err(Error::invalid_argument(message))
    }
}
