//! Buffers of trace records. Their callbacks run on another thread.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use crate::api::*;

use crate::contexts::status;
use crate::{Status, first_id, lock, registration, settings};

struct Buffer {
    context: rocprofiler_context_id_t,
    bytes: usize,
    policy: rocprofiler_buffer_policy_t,
    callback: rocprofiler_buffer_tracing_cb_t,
    data: usize,
    /// Each record's kind and words.
    records: Vec<(c_int, Vec<u64>)>,
    used: usize,
    dropped: u64,
}

static BUFFERS: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());

fn index(id: rocprofiler_buffer_id_t) -> usize {
    id.handle.wrapping_sub(first_id()) as usize
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_buffer(
    context: rocprofiler_context_id_t,
    bytes: usize,
    _watermark: usize,
    policy: rocprofiler_buffer_policy_t,
    callback: rocprofiler_buffer_tracing_cb_t,
    data: *mut c_void,
    id: &mut rocprofiler_buffer_id_t,
) -> Status {
    status(|| {
        registration::check_initializing()?;
        let mut buffers = lock(&BUFFERS);
        id.handle = first_id() + buffers.len() as u64;
        buffers.push(Buffer {
            context,
            bytes,
            policy,
            callback,
            data: data as usize,
            records: Vec::new(),
            used: 0,
            dropped: 0,
        });
        Ok(())
    })
}

pub fn append(id: rocprofiler_buffer_id_t, kind: c_int, words: &[u64]) {
    let mut buffers = lock(&BUFFERS);
    let buffer = &mut buffers[index(id)];
    let full = buffer.used + size_of_val(words) > buffer.bytes;
    let discards = buffer.policy == rocprofiler_buffer_policy_t::ROCPROFILER_BUFFER_POLICY_DISCARD;
    if full && discards || buffer.used > 0 && settings::fault("drop-buffered") {
        buffer.dropped += 1;
        return;
    }
    buffer.used += size_of_val(words);
    buffer.records.push((kind, words.to_vec()));
    drop(buffers);
    if full {
        rocprofiler_flush_buffer(id);
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_flush_buffer(id: rocprofiler_buffer_id_t) -> Status {
    thread_local!(static IN_CALLBACK: Cell<bool> = const { Cell::new(false) });
    // As in the real SDK, a flush waits for the callback, and so hangs if the callback calls it.
    while IN_CALLBACK.get() {
        std::thread::park();
    }
    status(|| {
        let mut buffers = lock(&BUFFERS);
        let not_found = Status::ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND;
        let buffer = buffers.get_mut(index(id)).ok_or(not_found)?;
        let mut records = std::mem::take(&mut buffer.records);
        buffer.used = 0;
        let (context, callback) = (buffer.context, buffer.callback);
        let (data, dropped) = (buffer.data, buffer.dropped);
        drop(buffers);
        if records.is_empty() {
            return Ok(());
        }
        let deliver = move || {
            IN_CALLBACK.set(true);
            let header = |(kind, words): &mut (c_int, Vec<u64>)| rocprofiler_record_header_t {
                category: ROCPROFILER_BUFFER_CATEGORY_TRACING,
                kind: *kind as u32,
                payload: words.as_mut_ptr().cast(),
            };
            let mut headers: Vec<_> = records.iter_mut().map(header).collect();
            let mut pointers: Vec<_> = headers.iter_mut().map(std::ptr::from_mut).collect();
            let (first, count) = (pointers.as_mut_ptr(), pointers.len());
            // SAFETY: the tool's callback, with its data.
            unsafe { callback(context, id, first, count, data as *mut c_void, dropped) };
        };
        std::thread::spawn(deliver).join().unwrap();
        Ok(())
    })
}
