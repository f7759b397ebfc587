//! Records from the SDK's callback service.

use rocprofiler_sys::*;

use super::{COPIES, KERNELS, STARTS, Subscription};
use crate::profile::sdk::{ENTER, EXIT, Notice, Subscriber, kernel_names, whole_payload};
use crate::trace::domains::{MARKER_CALLS, MARKER_RANGES};
use crate::trace::sink::{self, Awaited, Sink, Timing};
use crate::trace::{Activity, Dispatch, MemoryCopy};

impl Subscriber for Subscription {
    unsafe fn receive(&self, notice: &Notice, call: Option<&mut rocprofiler_user_data_t>) {
        // A record that is not laid out as its release should have it is not read any further.
        let read = notice.kind == self.kind.number
            // SAFETY: the caller's promise, and each function gets its own kind.
            && unsafe {
                match &*self.kind.name {
                    KERNELS => self.kernel(notice),
                    COPIES => self.copy(notice),
                    MARKER_CALLS | MARKER_RANGES => self.marker(notice, call),
                    _ => {
                        self.other(notice, call, Activity::Call);
                        Some(())
                    }
                }
            }
            .is_some();
        if !read {
            sink::with(|sink| sink.dropped += 1);
        }
    }
}

impl Subscription {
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
            let timing = gpu_timing(notice, data.start_timestamp, data.end_timestamp);
            let (grid, block) = (info.grid_size, info.workgroup_size);
            sink::with(|sink| {
                let dispatch = Dispatch {
                    hsa_index: self.device(sink, info.agent_id),
                    queue: info.queue_id.handle,
                    grid_threads: Some([grid.x, grid.y, grid.z]),
                    block_threads: Some([block.x, block.y, block.z]),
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
        let timing = gpu_timing(notice, data.start_timestamp, data.end_timestamp);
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

    /// Any other kind, heard of or not: an instant, or a call, which is recorded as `what` at its
    /// exit.
    pub(super) fn other(
        &self,
        notice: &Notice,
        call: Option<&mut rocprofiler_user_data_t>,
        what: Activity,
    ) {
        let mut timing = host_timing(notice);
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
            self.backlog
                .lock()
                .push(timing.record(STARTS, name.into(), activity));
            return;
        }
        sink::with(|sink| {
            if sink.covers(timing.start_ns) {
                sink.push(&kind.name, &name, timing, activity);
            }
        });
    }
}

/// This instant, on the notice's thread.
pub(super) fn host_timing(notice: &Notice) -> Timing {
    let now = sink::now();
    Timing {
        start_ns: now,
        end_ns: now,
        correlation_id: notice.correlation_id.internal,
        thread_id: notice.thread_id,
    }
}

fn gpu_timing(notice: &Notice, start_ns: u64, end_ns: u64) -> Timing {
    Timing {
        start_ns,
        end_ns,
        correlation_id: notice.correlation_id.internal,
        thread_id: 0,
    }
}
