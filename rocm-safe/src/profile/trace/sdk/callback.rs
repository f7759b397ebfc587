//! Records from the SDK's callback service.

use std::ffi::c_char;

use rocprofiler_sys::*;

use crate::Result;
use crate::profile::sdk::notices::{ENTER, EXIT, Notice, Subscriber, whole_payload};
use crate::profile::sdk::{Sdk, SdkAgent, TracingKind, kernel_names, threads};
use crate::profile::trace::domains::{KERNELS, MARKER_CALLS, MARKER_RANGES};
use crate::profile::trace::ranges::{
    MARK, OpenRange, PROCESS_RANGE, PUSH, RangeKey, START, THREAD_RANGE,
};
use crate::profile::trace::sink::{self, Awaited, Sink};
use crate::profile::trace::timing::Timing;
use crate::profile::trace::{Activity, Dispatch, MemoryCopy, Record, tools};
use crate::runtime::{Lock, Rank};
use crate::types::text;

pub(super) const COPIES: &str = "memory_copy";
/// The runtimes start before any session can, so this kind is recorded from the set-up on.
pub(super) const STARTS: &str = "runtime_initialization";

/// The records of [`STARTS`], kept for the first session that traces that kind.
pub(super) static BACKLOG: Lock<Vec<Record>> = Lock::new(Rank::Trace, Vec::new());

/// Turns one kind's notices into records.
struct Listener {
    sdk: &'static Sdk,
    kind: &'static TracingKind,
    gpus: Vec<SdkAgent>,
}

/// Works only inside the `prepare` closure of [`Sdk::configure`].
pub(super) fn listen(
    sdk: &'static Sdk,
    context: rocprofiler_context_id_t,
    kind: &'static TracingKind,
) -> Result<()> {
    let gpus = sdk.gpus()?;
    // Never freed, because callbacks come even after `main` has returned.
    let listener = Box::leak(Box::new(Listener { sdk, kind, gpus }));
    sdk.listen(context, kind, listener)
}

impl Subscriber for Listener {
    unsafe fn receive(&self, notice: &Notice, call: Option<&mut rocprofiler_user_data_t>) {
        // SAFETY: the caller's promise, and each function gets its own kind.
        let decoded = unsafe {
            match &*self.kind.name {
                // The notice does not have the layout that was expected of this release.
                _ if notice.kind != self.kind.number => None,
                KERNELS => self.kernel(notice),
                COPIES => self.copy(notice),
                MARKER_CALLS | MARKER_RANGES => self.marker(notice, call),
                _ => return self.other(notice, call, Activity::Call),
            }
        };
        if decoded.is_none() {
            sink::with(|sink| sink.dropped += 1);
        }
    }
}

impl Listener {
    fn device(&self, sink: &Sink, agent: rocprofiler_agent_id_t) -> Option<usize> {
        sink.device(self.gpus.iter().find(|gpu| gpu.id == agent)?.node)
    }

    unsafe fn kernel(&self, notice: &Notice) -> Option<()> {
        // SAFETY: this is the payload of a dispatch.
        let data: rocprofiler_callback_tracing_kernel_dispatch_data_t =
            unsafe { whole_payload(notice) }?;
        let info = data.dispatch_info;
        let work = Awaited::Kernel(info.dispatch_id);
        if notice.operation == ROCPROFILER_KERNEL_DISPATCH_ENQUEUE && notice.phase == ENTER {
            sink::with(|sink| sink.expect(work));
        } else if notice.operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE {
            let name = kernel_names::of(info.kernel_id);
            let id = notice.correlation_id.internal;
            let timing = Timing::new(data.start_timestamp, data.end_timestamp, id, 0);
            sink::with(|sink| {
                let dispatch = Dispatch {
                    hsa_index: self.device(sink, info.agent_id),
                    queue: info.queue_id.handle,
                    grid_threads: Some(threads(info.grid_size)),
                    block_threads: Some(threads(info.workgroup_size)),
                };
                if sink.arrived(work) {
                    sink.push(KERNELS, &name, timing, Activity::Dispatch(dispatch));
                }
            });
        }
        Some(())
    }

    unsafe fn copy(&self, notice: &Notice) -> Option<()> {
        // SAFETY: this is the payload of a copy.
        let data: rocprofiler_callback_tracing_memory_copy_data_t =
            unsafe { whole_payload(notice) }?;
        let work = Awaited::Copy(notice.correlation_id.internal);
        if notice.phase == ENTER {
            sink::with(|sink| sink.expect(work));
            return Some(());
        }
        let name = self.kind.operation_name(self.sdk, notice.operation);
        let id = notice.correlation_id.internal;
        let timing = Timing::new(data.start_timestamp, data.end_timestamp, id, 0);
        sink::with(|sink| {
            let copy = MemoryCopy {
                bytes: data.bytes,
                source_hsa_index: self.device(sink, data.src_agent_id),
                destination_hsa_index: self.device(sink, data.dst_agent_id),
            };
            if sink.arrived(work) {
                sink.push(COPIES, &name, timing, Activity::MemoryCopy(copy));
            }
        });
        Some(())
    }

    /// Handles every other kind, including those of future releases. A call is recorded at its exit,
    /// as `what`. A notice that is neither an entry nor an exit is recorded as an instant.
    fn other(&self, notice: &Notice, call: Option<&mut rocprofiler_user_data_t>, what: Activity) {
        let mut timing = Timing::this_instant(notice.correlation_id.internal, notice.thread_id);
        let activity = match call {
            Some(call) if notice.phase == ENTER => {
                call.value = timing.start_ns;
                return;
            }
            Some(call) if notice.phase == EXIT && call.value != 0 => {
                timing.start_ns = call.value;
                what
            }
            Some(_) | None => Activity::Event,
        };
        let kind = self.kind;
        let name = kind.operation_name(self.sdk, notice.operation);
        if kind.name == STARTS {
            let record = timing.record(STARTS, name.into(), activity);
            return BACKLOG.lock().push(record);
        }
        sink::with(|sink| sink.push_host(&kind.name, &name, timing, activity));
    }

    /// Joins other code's ROCTx calls into whole ranges.
    ///
    /// # Safety
    /// The notice is the SDK's, of one of the kinds for ROCTx's marks and ranges.
    unsafe fn marker(
        &self,
        notice: &Notice,
        call: Option<&mut rocprofiler_user_data_t>,
    ) -> Option<()> {
        if tools::is_own_call() {
            return Some(());
        }
        // SAFETY: the caller's promise.
        let data: rocprofiler_callback_tracing_marker_api_data_t =
            unsafe { whole_payload(notice) }?;
        // SAFETY: only asked for while a call that takes a message has not returned.
        let message = || unsafe { text::borrow(data.args[0] as *const c_char) }.into_owned();
        let domain = &*self.kind.name;
        let timing = Timing::this_instant(notice.correlation_id.internal, notice.thread_id);
        let begin = |key, function| {
            let range = OpenRange {
                domain,
                function,
                text: message(),
                timing,
            };
            sink::with(|sink| sink.begin_range(key, range));
        };
        let end = |key| _ = sink::with(|sink| sink.end_range(key, timing.end_ns));
        let whole = RangeKey::Call(timing.correlation_id);
        let name = self.kind.operation_name(self.sdk, notice.operation);
        match (&*name, notice.phase == ENTER) {
            (PUSH, true) => begin(RangeKey::Thread(notice.thread_id), PUSH),
            ("roctxRangePop", false) => end(RangeKey::Thread(notice.thread_id)),
            (START, false) => begin(RangeKey::Started(data.retval), START),
            ("roctxRangeStop", false) => end(RangeKey::Started(data.args[0])),
            (PUSH, false) | ("roctxRangePop" | START | "roctxRangeStop", true) => {}
            // By the time that these end, their message may have been freed.
            (THREAD_RANGE, true) => begin(whole, THREAD_RANGE),
            (PROCESS_RANGE, true) => begin(whole, PROCESS_RANGE),
            (THREAD_RANGE | PROCESS_RANGE, false) => end(whole),
            (MARK, _) => self.other(notice, call, Activity::Marker(message())),
            _ => self.other(notice, call, Activity::Call),
        }
        Some(())
    }
}
