//! The SDK's callback tracing service. Its record, a [`Notice`] here, has one form for every release.

use std::ffi::c_void;

use rocprofiler_sys::*;

use super::{Sdk, TracingKind};
use crate::Result;
use crate::runtime::call::call;

pub(crate) type Notice = rocprofiler_callback_tracing_record_t;
type Phase = rocprofiler_callback_phase_t;

pub(crate) const ENTER: Phase = Phase::ROCPROFILER_CALLBACK_PHASE_ENTER;
pub(crate) const EXIT: Phase = Phase::ROCPROFILER_CALLBACK_PHASE_EXIT;

/// Receives the notices of one tracing kind, on any thread, even after `main` has returned.
pub(crate) trait Subscriber: Sync {
    /// `call` is a word of storage that the SDK keeps from a call's entry to its exit.
    ///
    /// # Safety
    /// The notice is the SDK's.
    unsafe fn receive(&self, notice: &Notice, call: Option<&mut rocprofiler_user_data_t>);
}

impl Sdk {
    /// Works only inside the `prepare` closure of [`Sdk::configure`].
    pub(crate) fn listen<L: Subscriber>(
        &self,
        context: rocprofiler_context_id_t,
        kind: &TracingKind,
        listener: &'static L,
    ) -> Result<()> {
        let (number, all) = (kind.number, std::ptr::null());
        let data = std::ptr::from_ref(listener).cast_mut().cast();
        // SAFETY: the callback takes this release's record, and expects this data. The kind is one
        // that the SDK listed; any other would abort.
        unsafe {
            let callback: rocprofiler_callback_tracing_cb_t = match self.has_short_ids() {
                true => std::mem::transmute::<
                    rocprofiler_callback_tracing_cb_v0_t,
                    rocprofiler_callback_tracing_cb_t,
                >(notify_with_short_id::<L>),
                false => notify::<L>,
            };
            call!(self.rocprofiler_configure_callback_tracing_service(
                context, number, all, 0, callback, data
            ))
        }
    }
}

unsafe extern "C" fn notify<L: Subscriber>(
    notice: Notice,
    call: *mut rocprofiler_user_data_t,
    data: *mut c_void,
) {
    // SAFETY: the data is a listener that lasts for ever, and the rest is the SDK's, for this call.
    unsafe { (*data.cast::<L>()).receive(&notice, call.as_mut()) }
}

unsafe extern "C" fn notify_with_short_id<L: Subscriber>(
    old: rocprofiler_callback_tracing_record_v0_t,
    call: *mut rocprofiler_user_data_t,
    data: *mut c_void,
) {
    let mut notice = Notice {
        thread_id: old.thread_id,
        kind: old.kind,
        operation: old.operation,
        phase: old.phase,
        payload: old.payload,
        ..Notice::default()
    };
    notice.correlation_id.internal = old.correlation_id.internal;
    // SAFETY: passed on as given.
    unsafe { notify::<L>(notice, call, data) }
}

/// The notice's payload, if it has at least `bytes` bytes. Each begins with its own size.
///
/// # Safety
/// The notice is the SDK's.
pub(super) unsafe fn payload<T>(notice: &Notice, bytes: usize) -> Option<*const T> {
    // SAFETY: the caller's promise.
    let size = *unsafe { notice.payload.cast::<u64>().as_ref() }?;
    (size >= bytes as u64).then_some(notice.payload.cast_const().cast())
}

/// The notice's payload, unless this release's is shorter than a `T`.
///
/// # Safety
/// The notice is the SDK's, and its kind's payload begins with a `T`.
pub(crate) unsafe fn whole_payload<T: Copy>(notice: &Notice) -> Option<T> {
    // SAFETY: the caller's promise, and the size is checked.
    unsafe { payload::<T>(notice, size_of::<T>()).map(|all| *all) }
}
