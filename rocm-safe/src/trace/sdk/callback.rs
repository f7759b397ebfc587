//! Records from the SDK's callback service.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::sync::{Arc, Mutex};

use rocprofiler_sys::*;

use super::{COPIES, KERNELS, STARTS, SYMBOLS, Service};
use crate::Result;
use crate::profiler::{call, lock, text};
use crate::trace::sink::{self, Sink, Span, Work};
use crate::trace::{Activity, Dispatch, MemoryCopy};

type Notice = rocprofiler_callback_tracing_record_t;
type Phase = rocprofiler_callback_phase_t;
type Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

const ENTER: Phase = Phase::ROCPROFILER_CALLBACK_PHASE_ENTER;
const EXIT: Phase = Phase::ROCPROFILER_CALLBACK_PHASE_EXIT;

/// By kernel id. Names stay after an unload, as a dispatch may be reported later than that.
static KERNEL_NAMES: Mutex<BTreeMap<u64, Arc<str>>> = Mutex::new(BTreeMap::new());

unsafe extern "C" fn notify(notice: Notice, call: *mut rocprofiler_user_data_t, data: *mut c_void) {
    // SAFETY: the data is a leaked service, and the rest is the SDK's, for this call.
    unsafe { (*data.cast::<Service>()).receive(&notice, call.as_mut()) }
}

unsafe extern "C" fn notify_with_short_id(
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
    unsafe { notify(notice, call, data) }
}

/// The notice's payload, if it has at least `bytes` bytes. Each begins with its own size.
///
/// # Safety
/// The notice is the SDK's.
unsafe fn payload<T>(notice: &Notice, bytes: usize) -> Option<*const T> {
    // SAFETY: the caller's promise.
    let size = *unsafe { notice.payload.cast::<u64>().as_ref() }?;
    (size >= bytes as u64).then_some(notice.payload.cast_const().cast())
}

/// A payload that the SDK has the whole of.
///
/// # Safety
/// The notice is the SDK's, and its kind's payload begins with a `T`.
unsafe fn whole<T: Copy>(notice: &Notice) -> Option<T> {
    // SAFETY: the caller's promise, and the size is checked.
    unsafe { payload::<T>(notice, size_of::<T>()).map(|all| *all) }
}

impl Service {
    pub(super) fn listen_by_callback(&'static self) -> Result<()> {
        let (context, kind, data) = (self.context, self.kind.number, self.as_data());
        let all = std::ptr::null();
        // SAFETY: the callback takes this release's record, and expects this data. The kind is one
        // that the SDK listed; any other would abort.
        unsafe {
            let callback: rocprofiler_callback_tracing_cb_t = match self.sdk.has_short_ids() {
                true => std::mem::transmute::<
                    rocprofiler_callback_tracing_cb_v0_t,
                    rocprofiler_callback_tracing_cb_t,
                >(notify_with_short_id),
                false => notify,
            };
            call!(
                self.sdk,
                rocprofiler_configure_callback_tracing_service(
                    context, kind, all, 0, callback, data
                )
            )
        }
    }

    /// # Safety
    /// The notice is the SDK's.
    unsafe fn receive(&self, notice: &Notice, call: Option<&mut rocprofiler_user_data_t>) {
        // A record that is not laid out as its release should have it is not read any further.
        let read = notice.kind == self.kind.number
            // SAFETY: the caller's promise, and each function gets its own kind.
            && unsafe {
                match &*self.kind.name {
                    SYMBOLS => name_kernel(notice),
                    KERNELS => self.kernel(notice),
                    COPIES => self.copy(notice),
                    _ => self.other(notice, call),
                }
            }
            .is_some();
        if !read {
            sink::with(|sink| sink.dropped += 1);
        }
    }

    fn device(&self, sink: &Sink, agent: rocprofiler_agent_id_t) -> Option<usize> {
        sink.device(self.gpus.iter().find(|gpu| gpu.id == agent)?.node)
    }

    unsafe fn kernel(&self, notice: &Notice) -> Option<()> {
        // SAFETY: this is the payload of a dispatch.
        let data: rocprofiler_callback_tracing_kernel_dispatch_data_t = unsafe { whole(notice) }?;
        let info = data.dispatch_info;
        let work = Work::Kernel(info.dispatch_id);
        if notice.operation == ROCPROFILER_KERNEL_DISPATCH_ENQUEUE && notice.phase == ENTER {
            sink::with(|sink| sink.expect(work));
        } else if notice.operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE {
            let name = lock(&KERNEL_NAMES).get(&info.kernel_id).cloned();
            let name = name.unwrap_or_else(|| format!("kernel {}", info.kernel_id).into());
            let span = gpu_span(notice, data.start_timestamp, data.end_timestamp);
            let (grid, block) = (info.grid_size, info.workgroup_size);
            sink::with(|sink| {
                let dispatch = Dispatch {
                    hsa_index: self.device(sink, info.agent_id),
                    queue: info.queue_id.handle,
                    grid_threads: Some([grid.x, grid.y, grid.z]),
                    block_threads: Some([block.x, block.y, block.z]),
                };
                if sink.arrived(work) {
                    sink.push(KERNELS, &name, span, Activity::Dispatch(dispatch));
                }
            });
        }
        Some(())
    }

    unsafe fn copy(&self, notice: &Notice) -> Option<()> {
        // SAFETY: this is the payload of a copy.
        let data: rocprofiler_callback_tracing_memory_copy_data_t = unsafe { whole(notice) }?;
        let work = Work::Copy(notice.correlation_id.internal);
        if notice.phase == ENTER {
            sink::with(|sink| sink.expect(work));
            return Some(());
        }
        let name = self.kind.operation_name(self.sdk, notice.operation);
        let span = gpu_span(notice, data.start_timestamp, data.end_timestamp);
        sink::with(|sink| {
            let copy = MemoryCopy {
                bytes: data.bytes,
                source_hsa_index: self.device(sink, data.src_agent_id),
                destination_hsa_index: self.device(sink, data.dst_agent_id),
            };
            if sink.arrived(work) {
                sink.push(COPIES, &name, span, Activity::MemoryCopy(copy));
            }
        });
        Some(())
    }

    /// Any other kind, heard of or not: a call with an entry and an exit, or an instant.
    unsafe fn other(
        &self,
        notice: &Notice,
        call: Option<&mut rocprofiler_user_data_t>,
    ) -> Option<()> {
        let (kind, end_ns) = (self.kind, sink::now());
        let mut span = Span {
            start_ns: end_ns,
            end_ns,
            correlation_id: notice.correlation_id.internal,
            thread_id: notice.thread_id,
        };
        let mut activity = Activity::Event;
        match (notice.phase, call) {
            (ENTER, Some(call)) => {
                call.value = end_ns;
                return Some(());
            }
            (EXIT, Some(call)) if call.value != 0 => {
                (span.start_ns, activity) = (call.value, Activity::Call);
            }
            _ => {}
        }
        let name = kind.operation_name(self.sdk, notice.operation);
        if kind.name == "marker_core_api"
            && ["roctxMarkA", "roctxRangePushA", "roctxRangeStartA"].contains(&&*name)
        {
            // SAFETY: after the size come the call's arguments. The first is its message.
            let message = unsafe { text(*payload::<*const c_char>(notice, 16)?.add(1)) };
            activity = Activity::Marker(message.into_owned());
        }
        if kind.name == STARTS {
            lock(&self.backlog).push(span.record(STARTS, name.into(), activity));
            return Some(());
        }
        sink::with(|sink| {
            if sink.covers(span.start_ns) {
                sink.push(&kind.name, &name, span, activity);
            }
        });
        Some(())
    }
}

fn gpu_span(notice: &Notice, start_ns: u64, end_ns: u64) -> Span {
    Span {
        start_ns,
        end_ns,
        correlation_id: notice.correlation_id.internal,
        thread_id: 0,
    }
}

unsafe fn name_kernel(notice: &Notice) -> Option<()> {
    if notice.operation == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER
        && notice.phase == ENTER
    {
        // SAFETY: this is the payload of a symbol, of which every release has these fields.
        let (id, name) = unsafe {
            let symbol = payload::<Symbol>(notice, offset_of!(Symbol, other_32))?;
            ((*symbol).kernel_id, text((*symbol).kernel_name))
        };
        // The symbol is that of the kernel's descriptor.
        let name = name.strip_suffix(".kd").unwrap_or(&name);
        lock(&KERNEL_NAMES).insert(id, name.into());
    }
    Some(())
}
