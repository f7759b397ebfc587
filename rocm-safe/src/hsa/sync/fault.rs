//! A memory fault or a reset, which stops a GPU's queues without a word to any of them.
//!
//! The runtime then aborts, unless a handler of its events objects, as that of HIP 7 does. It
//! reports only the first fault of the process, so no GPU can be relied on after it.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use hsa_sys::{Hsa, hsa_amd_event_t, hsa_amd_event_type_t as Kind, hsa_status_t};

use crate::Result;
use crate::hsa::runtime::Started;
use crate::hsa::sync::timeline::{self, Failure};
use crate::runtime::call::call;

static FAULT: OnceLock<Failure> = OnceLock::new();

/// `Workaround::FaultSkipsQueues`. The caller holds a permit.
pub(in crate::hsa) fn watch(hsa: &Hsa) {
    // A runtime that takes no handler always aborts.
    // SAFETY: the handler uses no data.
    let _ = unsafe {
        call!(hsa.hsa_amd_register_system_event_handler(Some(on_event), ptr::null_mut()))
    };
}

/// # Safety
/// `event` points at one of the runtime's events.
unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
    // Success would claim the event, and keep the runtime from aborting.
    let unclaimed = hsa_status_t::HSA_STATUS_ERROR;
    // SAFETY: the caller's promise.
    let failure = match unsafe { (*event).event_type } {
        Kind::HSA_AMD_GPU_MEMORY_FAULT_EVENT => Failure::MemoryFault,
        Kind::HSA_AMD_GPU_HW_EXCEPTION_EVENT => Failure::Reset,
        _ => return unclaimed,
    };
    let _ = FAULT.set(failure);
    timeline::note_failure();
    unclaimed
}

pub(in crate::hsa) fn seen() -> Option<Failure> {
    FAULT.get().copied()
}

/// Comes before a call that needs a GPU, and might never return from one that has stopped.
pub(in crate::hsa) fn check(hsa: &Started) -> Result<()> {
    seen().map_or(Ok(()), |fault| Err(fault.error(hsa)))
}
