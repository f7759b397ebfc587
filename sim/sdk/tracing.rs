//! The tracing services, and the delivery of events to them.

use std::ffi::{CStr, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::api::*;

use crate::contexts::{self, status};
use crate::kinds::Service;
use crate::release::RELEASE;
use crate::{Status, agents, attach, buffers, die, lock, now, registration, roctx, settings};

type Phase = rocprofiler_callback_phase_t;
type Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

#[derive(Clone, Copy)]
pub struct Subscription {
    context: rocprofiler_context_id_t,
    name: &'static str,
    kind: c_int,
    receiver: Receiver,
}

#[derive(Clone, Copy)]
enum Receiver {
    Callback(rocprofiler_callback_tracing_cb_t, usize),
    Buffer(rocprofiler_buffer_id_t),
}

fn subscribe(context: rocprofiler_context_id_t, kind: c_int, receiver: Receiver) -> Status {
    let service = |receiver: Receiver| match receiver {
        Receiver::Callback(..) => Service::Callback,
        Receiver::Buffer(_) => Service::Buffer,
    };
    status(|| {
        registration::check_initializing()?;
        let name = service(receiver).name(kind);
        let name = name.unwrap_or_else(|| die("a tracing kind past the last was configured"));
        if kind == 0 {
            return Err(Status::ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND);
        }
        if settings::fault(&format!("refuse-{name}")) {
            return Err(Status::ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED);
        }
        let from_driver = name.starts_with("KFD_") || name == "PAGE_MIGRATION";
        if from_driver && settings::fault("no-driver-events") {
            die("the driver gave no descriptor for a GPU's events");
        }
        contexts::with(context, |owner| {
            let same =
                |s: &Subscription| s.kind == kind && service(s.receiver) == service(receiver);
            if owner.tracing.iter().any(same) {
                return Err(Status::ROCPROFILER_STATUS_ERROR_SERVICE_ALREADY_CONFIGURED);
            }
            owner.tracing.push(Subscription {
                context,
                name,
                kind,
                receiver,
            });
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_callback_tracing_service(
    context: rocprofiler_context_id_t,
    kind: c_int,
    _operations: *const i32,
    _count: usize,
    callback: rocprofiler_callback_tracing_cb_t,
    data: *mut c_void,
) -> Status {
    subscribe(context, kind, Receiver::Callback(callback, data as usize))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_buffer_tracing_service(
    context: rocprofiler_context_id_t,
    kind: c_int,
    _operations: *const i32,
    _count: usize,
    buffer: rocprofiler_buffer_id_t,
) -> Status {
    subscribe(context, kind, Receiver::Buffer(buffer))
}

pub fn next_correlation() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, SeqCst)
}

/// A traced call or dispatch. A context that saw it begin sees it end, even if stopped meanwhile.
pub struct Event {
    listeners: Vec<(Subscription, rocprofiler_user_data_t)>,
    pub operation: i32,
    pub correlation: u64,
    thread: u64,
    start: u64,
}

impl Event {
    pub fn new(name: &str, operation: i32, correlation: u64) -> Self {
        let subscriptions = contexts::active().into_iter().flat_map(|c| c.tracing);
        let listeners = subscriptions.filter(|s| s.name == name);
        Self {
            listeners: listeners.map(|s| (s, Default::default())).collect(),
            operation,
            correlation,
            // SAFETY: takes no argument.
            thread: unsafe { libc::gettid() } as u64,
            start: now(),
        }
    }

    pub fn enter<T>(&mut self, payload: &T) {
        self.call(Phase::ROCPROFILER_CALLBACK_PHASE_ENTER, payload);
    }

    pub fn exit<T>(&mut self, payload: &T) {
        self.call(Phase::ROCPROFILER_CALLBACK_PHASE_EXIT, payload);
    }

    pub fn instant<T>(&mut self, payload: &T) {
        self.call(Phase::ROCPROFILER_CALLBACK_PHASE_NONE, payload);
    }

    fn call<T>(&mut self, phase: Phase, payload: &T) {
        for (subscription, call_data) in &mut self.listeners {
            let Receiver::Callback(callback, data) = subscription.receiver else {
                continue;
            };
            macro_rules! record {
                ($layout:ident) => {{
                    let mut record = $layout {
                        context_id: subscription.context,
                        thread_id: self.thread,
                        correlation_id: Default::default(),
                        kind: subscription.kind,
                        operation: self.operation,
                        phase,
                        payload: std::ptr::from_ref(payload).cast_mut().cast(),
                    };
                    record.correlation_id.internal = self.correlation;
                    record
                }};
            }
            let data = data as *mut c_void;
            // SAFETY: the tool's callback, with its data and the record of this release.
            unsafe {
                if RELEASE.has_short_ids() {
                    let old: rocprofiler_callback_tracing_cb_v0_t = std::mem::transmute(callback);
                    let record = record!(rocprofiler_callback_tracing_record_v0_t);
                    old(record, call_data, data);
                } else {
                    let record = record!(rocprofiler_callback_tracing_record_t);
                    callback(record, call_data, data);
                }
            }
        }
    }

    /// Buffers a record of a size, a kind, an operation and then `rest`.
    fn buffer(&self, rest: &[u64]) {
        for (subscription, _) in &self.listeners {
            if let Receiver::Buffer(id) = subscription.receiver {
                let kind = subscription.kind;
                let size = 16 + size_of_val(rest) as u64;
                let head = [size, kind as u64 | (self.operation as u64) << 32];
                buffers::append(id, kind, &[&head, rest].concat());
            }
        }
    }

    /// Ends the call of an API's function.
    pub fn returned<T>(mut self, payload: &T) {
        self.exit(payload);
        let correlation = &[self.correlation, 0, 0][..if RELEASE.has_short_ids() { 2 } else { 3 }];
        self.buffer(&[correlation, &[self.start, now(), self.thread]].concat());
    }

    /// Begins a dispatch.
    pub fn enqueued(correlation: u64, info: rocprofiler_kernel_dispatch_info_t) -> Self {
        let enqueue = ROCPROFILER_KERNEL_DISPATCH_ENQUEUE;
        let mut event = Self::new("KERNEL_DISPATCH", enqueue, correlation);
        event.enter(&dispatch_payload(info, 0, 0));
        event.exit(&dispatch_payload(info, 0, 0));
        event
    }

    /// Ends a dispatch.
    pub fn completed(mut self, info: rocprofiler_kernel_dispatch_info_t, start: u64, end: u64) {
        self.operation = ROCPROFILER_KERNEL_DISPATCH_COMPLETE;
        self.instant(&dispatch_payload(info, start, end));
        // SAFETY: the struct is 128 bytes of numbers, with no padding.
        let info: [u64; 16] = unsafe { std::mem::transmute(info) };
        self.buffer(&[&[self.correlation, 0, self.thread, start, end], &info[..]].concat());
    }
}

fn dispatch_payload(
    dispatch_info: rocprofiler_kernel_dispatch_info_t,
    start_timestamp: u64,
    end_timestamp: u64,
) -> rocprofiler_callback_tracing_kernel_dispatch_data_t {
    rocprofiler_callback_tracing_kernel_dispatch_data_t {
        size: 152,
        start_timestamp,
        end_timestamp,
        dispatch_info,
    }
}

static SYMBOLS: Mutex<Vec<(Event, u64)>> = Mutex::new(Vec::new());

/// Reports a loaded kernel to the active contexts, and returns its id. Later contexts never see it.
pub fn load_symbol(name: &CStr) -> u64 {
    let name = [name.to_bytes(), b".kd\0"].concat();
    let symbol = Symbol {
        size: 88,
        kernel_id: next_correlation(),
        kernel_name: name.as_ptr().cast(),
        ..Default::default()
    };
    let register = ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER;
    let mut event = Event::new("CODE_OBJECT", register, 0);
    event.enter(&symbol);
    lock(&SYMBOLS).push((event, symbol.kernel_id));
    symbol.kernel_id
}

/// Reports that kernels are unloaded. It runs after `main` returns, even for stopped contexts.
pub fn unload_code_objects() {
    for (mut event, kernel_id) in std::mem::take(&mut *lock(&SYMBOLS)) {
        event.exit(&Symbol {
            size: 88,
            kernel_id,
            kernel_name: c"".as_ptr(),
            ..Default::default()
        });
    }
}

pub fn runtime_initialized() {
    Event::new("RUNTIME_INITIALIZATION", 1, 0).instant(&[24_u64, 10_100, 0]);
}

/// Emits one event of each kind that the simulator never causes, in that kind's layout.
#[unsafe(no_mangle)]
extern "C" fn rocm_sim_sdk_exercise() {
    if !attach::attached() {
        return;
    }
    let all = [Service::Callback, Service::Buffer].map(Service::kinds);
    let names = all.iter().flat_map(|kinds| kinds.iter());
    let names: std::collections::BTreeSet<&str> = names.flat_map(|name| name.to_str()).collect();
    for name in names {
        let mut event = Event::new(name, 1, next_correlation());
        match name {
            "HIP_RUNTIME_API" | "HIP_RUNTIME_API_EXT" | "KERNEL_DISPATCH" | "CODE_OBJECT" => {}
            "RUNTIME_INITIALIZATION" => {}
            "MEMORY_COPY" => {
                let id = |gpu: bool| agents::all().iter().find(|a| a.is_gpu() == gpu).unwrap();
                let (to, from) = (id(true).raw.id.handle, id(false).raw.id.handle);
                event.enter(&[48, 0, 0, to, from, 4096]);
                event.exit(&[48, event.start, event.start + 500, to, from, 4096]);
            }
            _ if name.contains("_API") => {
                if name.starts_with("MARKER_CORE") {
                    event.operation = roctx::MARK;
                }
                let payload = [32, c"a \"mark\"".as_ptr() as u64, 0, 0];
                event.enter(&payload);
                event.returned(&payload);
            }
            _ if Service::Callback.number(name).is_some() => event.instant(&8_u64),
            _ if name.starts_with("KFD_EVENT") => event.buffer(&[event.start, 1]),
            _ if name.starts_with("KFD_") || name == "PAGE_MIGRATION" => {
                event.buffer(&[event.start, event.start + 500, 1]);
            }
            _ => event.buffer(&[]),
        }
    }
}
