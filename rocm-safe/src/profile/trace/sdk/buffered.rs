//! Records from the SDK's buffer service, for the kinds that have no callback.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use rocprofiler_sys::*;

use crate::Result;
use crate::profile::sdk::{Sdk, TracingKind, array};
use crate::profile::trace::timing::Timing;
use crate::profile::trace::{Activity, sink};
use crate::runtime::call::call;

const BUFFER_BYTES: usize = 1 << 20;
/// The most of a record that is read, in words of 8 bytes.
const WORDS: usize = 8;

/// Turns one kind's buffered records into ours.
struct Decoder {
    sdk: &'static Sdk,
    kind: &'static TracingKind,
    /// How many records the buffer has discarded, as last reported.
    discarded: AtomicU64,
}

/// Returns the buffer to flush. Works only inside the `prepare` closure of [`Sdk::configure`].
pub(super) fn listen(
    sdk: &'static Sdk,
    context: rocprofiler_context_id_t,
    kind: &'static TracingKind,
) -> Result<rocprofiler_buffer_id_t> {
    let decoder = Decoder {
        sdk,
        kind,
        discarded: AtomicU64::new(0),
    };
    let data = Box::into_raw(Box::new(decoder)).cast();
    let policy = rocprofiler_buffer_policy_t::ROCPROFILER_BUFFER_POLICY_LOSSLESS;
    let (bytes, half, all) = (BUFFER_BYTES, BUFFER_BYTES / 2, ptr::null());
    let mut id = rocprofiler_buffer_id_t::default();
    // SAFETY: `deliver` expects this data, which is never freed. The SDK listed the kind.
    unsafe {
        call!(sdk.rocprofiler_create_buffer(context, bytes, half, policy, deliver, data, &mut id))?;
        call!(sdk.rocprofiler_configure_buffer_tracing_service(context, kind.number, all, 0, id))?;
    }
    Ok(id)
}

impl Decoder {
    /// `words` is the start of a record: its size, its kind and operation, then the kind's fields.
    fn decode(&self, words: &[u64]) {
        let kind = self.kind;
        let operation = words.get(1).map_or(-1, |word| (word >> 32) as i32);
        let name = kind.operation_name(self.sdk, operation);
        let is_api = kind.name.ends_with("_api") || kind.name.ends_with("_api_ext");
        let (timing, activity) = match (&*kind.name, words.get(2..).unwrap_or_default()) {
            // A short correlation id is two words, and a whole one three.
            (_, &[id, _, start, end, thread, ..]) if is_api && self.sdk.has_short_ids() => {
                (Timing::new(start, end, id, thread), Activity::Call)
            }
            (_, &[id, _, _, start, end, thread]) if is_api => {
                (Timing::new(start, end, id, thread), Activity::Call)
            }
            ("kfd_page_migrate" | "kfd_page_fault" | "kfd_queue", &[start, end, ..]) => {
                (Timing::new(start, end, 0, 0), Activity::Event)
            }
            (name, &[time, ..]) if name.starts_with("kfd_event_") || name == "page_migration" => {
                (Timing::new(time, time, 0, 0), Activity::Event)
            }
            // The record's own time cannot be found in an unknown layout.
            _ => (Timing::this_instant(0, 0), Activity::Event),
        };
        sink::with(|sink| match activity {
            Activity::Event => sink.push(&kind.name, &name, timing, activity),
            _ => sink.push_host(&kind.name, &name, timing, activity),
        });
    }
}

/// Flushing from here would hang, so this must never run the program's own code.
unsafe extern "C" fn deliver(
    _context: rocprofiler_context_id_t,
    _buffer: rocprofiler_buffer_id_t,
    headers: *mut *mut rocprofiler_record_header_t,
    count: usize,
    data: *mut c_void,
    discarded: u64,
) {
    // SAFETY: the data is a leaked decoder.
    let decoder = unsafe { &*data.cast::<Decoder>() };
    let before = decoder.discarded.swap(discarded, Ordering::Relaxed);
    sink::with(|sink| sink.dropped += discarded.saturating_sub(before));
    // SAFETY: the SDK passes `count` headers.
    for header in unsafe { array(headers, count) } {
        // SAFETY: a header is null or valid, and a tracing record begins with its size.
        unsafe {
            if let Some(header) = header.as_ref()
                && header.category == ROCPROFILER_BUFFER_CATEGORY_TRACING
                && !header.payload.is_null()
            {
                let word = |at| header.payload.cast::<u64>().add(at).read_unaligned();
                let length = WORDS.min((word(0) / 8) as usize);
                decoder.decode(&(0..length).map(word).collect::<Vec<_>>());
            }
        }
    }
}
