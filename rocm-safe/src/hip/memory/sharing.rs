//! Device memory that several processes use.

use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use hip_sys::{hipError_t, hipIpcMemHandle_t};

use super::allocation::{Allocation, Origin, Region};
use super::buffer::DeviceBuffer;
use super::ipc;
use crate::error::Reason;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::shared_handle::{Kind, SharedHandle};
use crate::hip::runtime::status::{invalid_state_if, unsupported_if};
use crate::hip::stream::address_reuse;
use crate::hip::stream::capture::Ordered;
use crate::hip::stream::order::{Access, Order};
use crate::runtime::call::call;
use crate::{Error, Result};

impl<T: Pod> DeviceBuffer<T> {
    /// Waits for the work on the buffer, and gives a handle with which other processes can
    /// [open](Device::open_buffer) it. Keep the buffer until they have dropped theirs.
    ///
    /// Their work is not ordered with yours: use a [`Semaphore`](crate::hip::Semaphore). HIP cuts
    /// small buffers from blocks of 2 MiB and shares the whole block, so share only with
    /// processes that you trust.
    ///
    /// ```no_run
    /// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let weights = stream.upload(&[1.0f32, 2.0])?;
    /// let message = weights.share()?.to_bytes();
    /// assert_eq!(message.len(), rocm_safe::hip::SharedHandle::LEN);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the buffer is empty, or is growable, a pool's, a module's
    /// or not ours; [`Error::NotSupported`] when the driver cannot share memory.
    #[doc(alias = "hipIpcGetMemHandle")]
    pub fn share(&self) -> Result<SharedHandle> {
        share(self.view().region)
    }
}

fn share(region: Region<'_>) -> Result<SharedHandle> {
    let allocation = region.allocation;
    if !matches!(allocation.origin, Origin::Device) || region.bytes == 0 {
        let message = "only a buffer from `Stream::alloc`, `alloc_zeroed` or `upload` that is \
                       not empty can be shared";
        return Err(Error::invalid_argument(message));
    }
    ipc::check_support(allocation.device)?;
    allocation.wait(Access::Write)?;
    let hip = allocation.device.enter()?;
    let mut raw = hipIpcMemHandle_t { reserved: [0; 64] };
    // SAFETY: the memory is alive, and the pointer is to a local. The host never holds a reference
    // to it, so another process's writes break no promise.
    unsafe { call!(hip.hipIpcGetMemHandle(&mut raw, region.address())) }.map_err(|error| {
        unsupported_if(
            error,
            hipError_t::hipErrorInvalidValue,
            "sharing memory with other processes",
            Reason::Device,
            "the driver refused; with the one that comes with Linux, set \
             HSA_ENABLE_IPC_MODE_LEGACY=0 in each process",
        )
    })?;
    Ok(SharedHandle::new(
        Kind::Buffer,
        region.bytes as u64,
        raw.reserved,
    ))
}

impl Device {
    /// Opens a buffer that another process has [shared](DeviceBuffer::share), for work on this GPU.
    ///
    /// Work on it is ordered within this process, as on any buffer. Dropping it waits for that
    /// work, and frees nothing. Kernels of another GPU cannot take it: open it there too.
    /// The [manual](crate::manual::memory#between-processes) shows both processes.
    ///
    /// ```no_run
    /// # let device = rocm_safe::hip::Device::new(0)?;
    /// let own = device.create_stream()?.upload(&[1u8])?;
    /// // SAFETY: the handle is genuine, and its buffer is alive.
    /// let refusal = unsafe { device.open_buffer::<u8>(&own.share()?) }.unwrap_err();
    /// assert!(refusal.to_string().contains("this process"));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Safety
    /// The handle is one that `share` gave, as HIP trusts the sizes in it. The other process keeps
    /// its buffer until the result, and every graph that captured it, are gone and their work has
    /// ended: it may otherwise have put something else in that memory. If you open one buffer
    /// twice, the two are not ordered with each other.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the handle is not a buffer's, or its bytes are not a whole
    /// number of `T`s; [`Error::InvalidState`] when it is this process's own, or the driver cannot
    /// find the memory.
    #[doc(alias = "hipIpcOpenMemHandle", alias = "hipIpcCloseMemHandle")]
    pub unsafe fn open_buffer<T: Pod>(self, handle: &SharedHandle) -> Result<DeviceBuffer<T>> {
        // SAFETY: the caller's promise.
        let allocation = unsafe { self.open_memory(handle, size_of::<T>())? };
        let len = allocation.order().bytes() / size_of::<T>();
        Ok(DeviceBuffer::over(allocation, len))
    }

    /// # Safety
    /// As [`Device::open_buffer`].
    unsafe fn open_memory(self, handle: &SharedHandle, size: usize) -> Result<Arc<Allocation>> {
        let (bytes, reserved) = handle.parts(Kind::Buffer)?;
        let bytes = bytes as usize;
        if bytes.checked_rem(size) != Some(0) {
            let message = format!("the buffer's {bytes} bytes are not whole elements of {size}");
            return Err(Error::invalid_argument(message));
        }
        ipc::check_support(self)?;
        // The one flag that HIP takes changed its number at 6.0.
        let flags = u32::from(self.release() >= (6, 0));
        let (hip, mut base) = (self.enter()?, ptr::null_mut());
        let _apart = address_reuse::allocating(&hip);
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe { call!(hip.hipIpcOpenMemHandle(&mut base, hipIpcMemHandle_t { reserved }, flags)) }
            .map_err(|error| {
                let own = "this process shared the buffer itself, and cannot open it";
                let gone = format!(
                    "{self} cannot open the buffer: it has been freed, is on a GPU that this \
                     process cannot reach, or the two differ in HSA_ENABLE_IPC_MODE_LEGACY"
                );
                let error = invalid_state_if(error, hipError_t::hipErrorInvalidContext, own);
                invalid_state_if(error, hipError_t::hipErrorInvalidDevicePointer, &gone)
            })?;
        Ok(Allocation::new(
            self,
            base,
            Origin::Opened,
            Order::new(None, bytes),
        ))
    }
}
