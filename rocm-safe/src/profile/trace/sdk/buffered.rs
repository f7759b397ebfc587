//! Records from the SDK's buffer subscription, for the kinds that have no callback.

use std::ffi::c_void;
use std::sync::atomic::Ordering;

use rocprofiler_sys::*;

use super::Subscription;
use crate::Result;
use crate::runtime::call::call;
use crate::trace::Activity;
use crate::trace::sink::{self, Timing};

const BUFFER_BYTES: usize = 1 << 20;
/// The most of a record that is read, in words of 8 bytes.
const WORDS: usize = 8;

impl Subscription {
    pub(super) fn listen_by_buffer(&'static self) -> Result<()> {
        let (sdk, context, kind) = (self.sdk, self.context, self.kind.number);
        let data = std::ptr::from_ref(self).cast_mut().cast();
        let policy = rocprofiler_buffer_policy_t::ROCPROFILER_BUFFER_POLICY_LOSSLESS;
        let (bytes, watermark) = (BUFFER_BYTES, BUFFER_BYTES / 2);
        let mut id = rocprofiler_buffer_id_t::default();
        // SAFETY: `deliver` expects this data. The kind is one that the SDK listed.
        unsafe {
            call!(sdk.rocprofiler_create_buffer(
                context, bytes, watermark, policy, deliver, data, &mut id
            ))?;
            self.buffer.get_or_init(|| id);
            call!(sdk.rocprofiler_configure_buffer_tracing_service(
                context,
                kind,
                std::ptr::null(),
                0,
                id
            ))
        }
    }

    /// From inside `deliver` this would hang, which is why no code of the caller's runs there.
    pub(super) fn flush(&self) -> Result<()> {
        let sdk = self.sdk;
        match self.buffer.get() {
            // SAFETY: the SDK checks the id.
            Some(&id) => unsafe { call!(sdk.rocprofiler_flush_buffer(id)) },
            None => Ok(()),
        }
    }

    /// `words` are the first of a record: its size, its kind and operation, and then its own.
    fn decode(&self, words: &[u64]) {
        let kind = self.kind;
        let operation = words.get(1).map_or(-1, |word| (word >> 32) as i32);
        let name = kind.operation_name(self.sdk, operation);
        let timing = |start_ns, end_ns, correlation_id, thread_id| Timing {
            start_ns,
            end_ns,
            correlation_id,
            thread_id,
        };
        let is_api = kind.name.ends_with("_api") || kind.name.ends_with("_api_ext");
        let (timing, activity) = match (&*kind.name, words.get(2..).unwrap_or_default()) {
            // A short correlation id is two words, and a whole one three.
            (_, &[id, _, start, end, thread, ..]) if is_api && self.sdk.has_short_ids() => {
                (timing(start, end, id, thread), Activity::Call)
            }
            (_, &[id, _, _, start, end, thread]) if is_api => {
                (timing(start, end, id, thread), Activity::Call)
            }
            ("kfd_page_migrate" | "kfd_page_fault" | "kfd_queue", &[start, end, ..]) => {
                (timing(start, end, 0, 0), Activity::Event)
            }
            (name, &[time, ..]) if name.starts_with("kfd_event_") || name == "page_migration" => {
                (timing(time, time, 0, 0), Activity::Event)
            }
            // A kind whose layout is not known is still an event, as of its delivery.
            _ => {
                let now = sink::now();
                (timing(now, now, 0, 0), Activity::Event)
            }
        };
        sink::with(|sink| {
            if activity == Activity::Event || sink.covers(timing.start_ns) {
                sink.push(&kind.name, &name, timing, activity);
            }
        });
    }
}

unsafe extern "C" fn deliver(
    _context: rocprofiler_context_id_t,
    _buffer: rocprofiler_buffer_id_t,
    headers: *mut *mut rocprofiler_record_header_t,
    count: usize,
    data: *mut c_void,
    discarded: u64,
) {
    // SAFETY: the data is a leaked subscription.
    let subscription = unsafe { &*data.cast::<Subscription>() };
    let before = subscription.discarded.swap(discarded, Ordering::Relaxed);
    sink::with(|sink| sink.dropped += discarded.saturating_sub(before));
    for index in 0..count {
        // SAFETY: the SDK passes `count` headers, and a tracing record begins with its size.
        unsafe {
            if let Some(header) = (*headers.add(index)).as_ref()
                && header.category == ROCPROFILER_BUFFER_CATEGORY_TRACING
                && !header.payload.is_null()
            {
                let word = |at| header.payload.cast::<u64>().add(at).read_unaligned();
                let length = WORDS.min((word(0) / 8) as usize);
                subscription.decode(&(0..length).map(word).collect::<Vec<_>>());
            }
        }
    }
}
