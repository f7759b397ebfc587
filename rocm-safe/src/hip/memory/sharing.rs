//! Device memory that several processes use.

use std::ptr;

use bytemuck::Pod;
use hip_sys::{hipError_t, hipIpcMemHandle_t};

use super::allocation::{Allocation, Origin};
use super::buffer::DeviceBuffer;
use crate::error::Reason;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::shared_handle::{Kind, SharedHandle};
use crate::hip::runtime::status::{invalid_state_if, unsupported_if};
use crate::hip::stream::address_reuse;
use crate::hip::stream::order::{Access, Order};
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

/// Refuses the releases and modes in which sharing leaks.
fn check_support(device: Device) -> Result<()> {
    let is_legacy = std::env::var_os("HSA_ENABLE_IPC_MODE_LEGACY").is_some_and(|it| it == "1");
    let why = if device.has(Workaround::OpeningLeaks) {
        "this ROCm leaks the memory or a file descriptor each time a buffer is opened; use ROCm 6.3 \
         or later"
    } else if device.has(Workaround::SharingLeaks) && !is_legacy {
        "this ROCm never frees a buffer that was shared; set HSA_ENABLE_IPC_MODE_LEGACY=1 in each \
         process, which needs AMD's own kernel driver"
    } else {
        return Ok(());
    };
    let what = "sharing a buffer between processes";
    Err(Error::not_supported(what, Reason::LibraryVersion, why))
}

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
    /// use rocm_safe::ResultExt;
    ///
    /// let weights = stream.upload(&[1.0f32, 2.0])?;
    /// if let Some(handle) = weights.share().supported()? {
    ///     assert_eq!(handle.to_bytes().len(), rocm_safe::hip::SharedHandle::LEN);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the buffer is empty, or is growable, a pool's, a module's
    /// or not ours; [`Error::NotSupported`] when the driver cannot share memory, or this ROCm would
    /// [leak it](crate::manual::memory#between-processes).
    #[doc(alias = "hipIpcGetMemHandle")]
    pub fn share(&self) -> Result<SharedHandle> {
        let (region, allocation) = (self.view().region, &self.allocation);
        if !matches!(allocation.origin, Origin::Device) || region.bytes == 0 {
            let message = "only a buffer from `Stream::alloc`, `alloc_zeroed` or `upload` that is \
                       not empty can be shared";
            return Err(Error::invalid_argument(message));
        }
        check_support(allocation.device)?;
        allocation.wait(Access::Write)?;
        let hip = allocation.device.enter()?;
        let mut raw = hipIpcMemHandle_t { reserved: [0; 64] };
        // SAFETY: the memory is alive, and the pointer is to a local. The host never holds a reference
        // to it, so another process may write it.
        unsafe { call!(hip.hipIpcGetMemHandle(&mut raw, region.address())) }.map_err(|error| {
            unsupported_if(
                error,
                hipError_t::hipErrorInvalidValue,
                "sharing memory with other processes",
                Reason::Device,
                "the driver refused; with the one that comes with Linux and a ROCm before 7, set \
             HSA_ENABLE_IPC_MODE_LEGACY=0 in each process",
            )
        })?;
        let bytes = region.bytes as u64;
        Ok(SharedHandle::new(Kind::Buffer, bytes, raw.reserved))
    }
}

impl Device {
    /// Opens a buffer that another process has [shared](DeviceBuffer::share), for work on this GPU.
    ///
    /// Work on it is ordered within this process, as on any buffer. Dropping it waits for that
    /// work, and frees nothing. Kernels of another GPU cannot take it: open it there too.
    /// The [manual](crate::manual::memory#between-processes) shows both processes.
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
    /// find the memory; [`Error::NotSupported`] as for [`share`](DeviceBuffer::share).
    #[doc(alias = "hipIpcOpenMemHandle", alias = "hipIpcCloseMemHandle")]
    pub unsafe fn open_buffer<T: Pod>(self, handle: &SharedHandle) -> Result<DeviceBuffer<T>> {
        check_support(self)?;
        let size = size_of::<T>();
        let (bytes, reserved) = handle.parts(Kind::Buffer)?;
        let bytes = bytes as usize;
        if bytes.checked_rem(size) != Some(0) {
            let message = format!("the buffer's {bytes} bytes are not whole elements of {size}");
            return Err(Error::invalid_argument(message));
        }
        let flags = hip_sys::hipIpcMemLazyEnablePeerAccess;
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
        let allocation = Allocation::new(self, base, Origin::Opened, Order::new(None, bytes));
        Ok(DeviceBuffer::over(allocation, bytes / size))
    }
}
