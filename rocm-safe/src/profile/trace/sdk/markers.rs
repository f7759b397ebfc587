//! The ROCTx calls of other code, as the SDK reports them, joined into whole ranges.

use std::ffi::c_char;

use rocprofiler_sys::*;

use super::Subscription;
use super::callback::host_timing;
use crate::profile::sdk::{ENTER, Notice, text, whole_payload};
use crate::trace::ranges::{MARK, OpenRange, PROCESS_RANGE, PUSH, RangeKey, START, THREAD_RANGE};
use crate::trace::{Activity, roctx, sink};

impl Subscription {
    /// # Safety
    /// The notice is the SDK's, of one of the kinds for ROCTx's marks and ranges.
    pub(super) unsafe fn marker(
        &self,
        notice: &Notice,
        call: Option<&mut rocprofiler_user_data_t>,
    ) -> Option<()> {
        if roctx::is_own_call() {
            return Some(());
        }
        // SAFETY: the caller's promise.
        let data: rocprofiler_callback_tracing_marker_api_data_t =
            unsafe { whole_payload(notice) }?;
        // SAFETY: only asked for while a call that takes a message has not returned.
        let message = || unsafe { text(data.args[0] as *const c_char) }.into_owned();
        let (domain, timing) = (&*self.kind.name, host_timing(notice));
        let begin = |key, function| {
            let text = message();
            sink::with(|sink| {
                sink.begin_range(
                    key,
                    OpenRange {
                        domain,
                        function,
                        text,
                        timing,
                    },
                )
            });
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
