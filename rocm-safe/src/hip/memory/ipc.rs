//! Closing another process's memory, and the releases on which sharing it leaks.

use std::ffi::c_void;
use std::mem;
use std::ptr::NonNull;

use super::heap;
use crate::error::Reason;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

/// Refuses to share or open memory that would never be freed.
pub(super) fn check_support(device: Device) -> Result<()> {
    let is_legacy = std::env::var_os("HSA_ENABLE_IPC_MODE_LEGACY").is_some_and(|it| it == "1");
    if is_legacy || !device.has(Workaround::SharingLeaks) {
        return Ok(());
    }
    Err(Error::not_supported(
        "sharing memory between processes",
        Reason::LibraryVersion,
        "this ROCm never frees a buffer that was shared; set HSA_ENABLE_IPC_MODE_LEGACY=1 in each \
         process, which needs AMD's own kernel driver",
    ))
}

/// # Safety
/// `base` is from `hipIpcOpenMemHandle`, and every use of it has ended.
pub(super) unsafe fn close(device: Device, base: Handle<c_void>) -> Result<()> {
    let hip = device.enter()?;
    if !device.has(Workaround::CloseLeavesRecord) {
        device.wait_before_free();
        // SAFETY: the caller's promise.
        return unsafe { call!(hip.hipIpcCloseMemHandle(base.get())) };
    }
    // SAFETY: the caller's promise. A free closes such memory too, and removes HIP's record first.
    unsafe { heap::free(device, base, &[])? };
    if device.has(Workaround::CloseKeepsMapping) {
        type Detach = unsafe extern "C" fn(*mut c_void) -> u32;
        let hsa = rocm_loader::open(rocm_loader::Library::Hsa).ok();
        let detach = hsa.and_then(|hsa| hsa.symbol("hsa_amd_ipc_memory_detach"));
        // SAFETY: that is its type. HIP attached this address through HSA, and has forgotten it.
        let status =
            detach.map(|it| unsafe { mem::transmute::<NonNull<_>, Detach>(it)(base.get()) });
        if status != Some(0) {
            return Err(Error::invalid_state(
                "HSA cannot unmap another process's buffer",
            ));
        }
    }
    Ok(())
}
