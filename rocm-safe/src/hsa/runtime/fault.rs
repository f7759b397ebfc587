//! Why GPU work will never finish: a queue's own error, a memory fault or a reset.
//!
//! A memory fault or a reset stops a GPU's queues without calling their error callbacks. The
//! runtime then aborts, unless an event handler reports that it has handled the event, as HIP 7's
//! does. Only the first fault in a process is reported, so no GPU can be relied on afterwards.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hsa_sys::{Hsa, hsa_amd_event_t, hsa_amd_event_type_t as Kind, hsa_status_t};

use super::status::describe;
use crate::error::{Detail, Library, Reason, Status};
use crate::runtime::call::call;
use crate::{Error, Result};

const MEMORY_FAULT: u32 = hsa_sys::HSA_STATUS_ERROR_MEMORY_FAULT.0;

static FAULT: OnceLock<Failure> = OnceLock::new();
static ANY_FAILED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(in crate::hsa) enum Failure {
    /// The runtime has stopped this queue.
    Own(hsa_status_t),
    /// The runtime has stopped a queue that this one waits for.
    Awaited(hsa_status_t),
    /// The queue's counter has a value that its packets cannot have produced.
    Miscounted,
    /// Some kernel of the process has touched memory that it may not.
    MemoryFault,
    /// The driver has reset some GPU.
    Reset,
}

impl Failure {
    pub(in crate::hsa) fn error(self, hsa: &Hsa) -> Error {
        let failed = |who, code| {
            let message = format!("{who} has failed: {}", describe(hsa, code));
            (message, "hsa_queue_create", code.0)
        };
        let stopped = |what, code| {
            let message = format!("{what}, so this process can use no GPU any more");
            (message, "hsa_amd_register_system_event_handler", code)
        };
        let (message, function, code) = match self {
            Self::Own(code) => failed("the queue", code),
            Self::Awaited(code) => failed("a queue that this one waits for", code),
            Self::MemoryFault => stopped("a GPU has had a memory fault", MEMORY_FAULT),
            Self::Reset => stopped("a GPU was reset", hsa_status_t::HSA_STATUS_ERROR.0),
            Self::Miscounted => {
                let why = "this GPU does not count packets by decrementing a signal";
                return Error::not_supported("direct dispatch", Reason::Device, why);
            }
        };
        let status = Status::new(Library::Hsa, function, code);
        Error::Call(Detail::new(message).with_status(status))
    }
}

/// Makes waits check for failures from now on.
pub(in crate::hsa) fn note_failure() {
    ANY_FAILED.store(true, Ordering::Release);
}

#[inline]
pub(in crate::hsa) fn has_any_failed() -> bool {
    ANY_FAILED.load(Ordering::Acquire)
}

/// Registers our handler for faults and resets (`Workaround::FaultSkipsQueues`). The caller holds a
/// `Permit`.
pub(in crate::hsa) fn watch(hsa: &Hsa) {
    // Failure is harmless: a runtime that accepts no handler aborts on every fault.
    // SAFETY: the handler uses no data.
    let _ = unsafe {
        call!(hsa.hsa_amd_register_system_event_handler(Some(on_event), ptr::null_mut()))
    };
}

/// # Safety
/// `event` points at one of the runtime's events.
unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
    // Returning success would mark the event as handled, and keep the runtime from aborting.
    let unclaimed = hsa_status_t::HSA_STATUS_ERROR;
    // SAFETY: the caller's promise.
    let failure = match unsafe { (*event).event_type } {
        Kind::HSA_AMD_GPU_MEMORY_FAULT_EVENT => Failure::MemoryFault,
        Kind::HSA_AMD_GPU_HW_EXCEPTION_EVENT => Failure::Reset,
        _ => return unclaimed,
    };
    let _ = FAULT.set(failure);
    note_failure();
    unclaimed
}

pub(in crate::hsa) fn seen() -> Option<Failure> {
    FAULT.get().copied()
}

/// Fails after a fault or a reset. Call it before any runtime function that needs a GPU, since that
/// might never return once the GPU has stopped.
pub(in crate::hsa) fn check(hsa: &Hsa) -> Result<()> {
    seen().map_or(Ok(()), |fault| Err(fault.error(hsa)))
}
