//! The back end over `hipRegisterTracerCallback`, HIP's private hook for roctracer.

mod fence;
mod layout;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use hip_sys::Hip;

use super::domains::{HIP_CALLS, KERNELS, MARKER_CALLS};
use super::sink::{self, Awaited};
use super::timing::{Timing, now, thread_id};
use super::{Activity, Backend, Dispatch, Domains};
use crate::error::Reason;
use crate::profile::waiting;
use crate::runtime::startup;
use crate::runtime::workaround::Workaround;
use crate::types::text::borrow as text;
use crate::{Error, Result, Version, hip};
use fence::ReportFence;
use layout::{KernelRecord, Tail, tail_offset};

const OPERATIONS_DOMAIN: u32 = 2;
const CALLS_DOMAIN: u32 = 3;
const DISPATCH_OPERATION: u32 = 0;
/// In place of a record, HIP passes null to ask whether kernels are traced. 7.2 also passes this
/// value, to announce that a record will follow.
const PROMISE: usize = 1;
const WANTED: c_int = 0;
const UNWANTED: c_int = -1;

/// The hook of a HIP whose layouts are known, with the session state that the callbacks read.
#[derive(Debug)]
pub(super) struct Hook {
    hip: &'static Hip,
    version: Version,
    tail_offset: usize,
    calls_wanted: AtomicBool,
    kernels_wanted: AtomicBool,
    next_id: AtomicU64,
    /// The session's calls have the correlation ids `first_id..end_id`.
    first_id: AtomicU64,
    end_id: AtomicU64,
    /// The id of the latest launch of a graph, and of the latest whose reports were waited for.
    graph_launched: AtomicU64,
    graph_reported: AtomicU64,
    /// `late_reports` counts the reports of launches with an id up to `awaited_up_to`. Later launches
    /// are left out, or a busy program would keep `await_graphs` waiting for ever.
    awaited_up_to: AtomicU64,
    late_reports: AtomicU64,
    fence: ReportFence,
}

static HOOK: OnceLock<Hook> = OnceLock::new();

// None of these has a destructor, so they last as long as a thread can call HIP.
thread_local! {
    /// The launch that this thread is in, by correlation id, until its work is queued.
    static LAUNCH: Cell<Option<Awaited>> = const { Cell::new(None) };
    /// Set by our exit callback, so that `answers` can tell that HIP calls it.
    static RETURNED: Cell<bool> = const { Cell::new(false) };
}

impl Hook {
    /// Starts HIP. `obstacle` says why the SDK is not in use.
    pub(super) fn get(obstacle: &str) -> Result<&'static Self> {
        let version = hip::version()?;
        let hip = hip_sys::load().map_err(startup::load_error)?;
        let tail_offset = tail_offset(version, obstacle)?;
        Ok(HOOK.get_or_init(|| Self {
            hip,
            version,
            tail_offset,
            calls_wanted: AtomicBool::new(false),
            kernels_wanted: AtomicBool::new(false),
            next_id: AtomicU64::new(1),
            first_id: AtomicU64::new(0),
            end_id: AtomicU64::new(0),
            graph_launched: AtomicU64::new(0),
            graph_reported: AtomicU64::new(0),
            awaited_up_to: AtomicU64::new(0),
            late_reports: AtomicU64::new(0),
            fence: ReportFence::default(),
        }))
    }

    pub(super) fn domains(&self) -> Domains {
        Domains {
            backend: Backend::HipHook,
            library: format!("HIP {}.{}", self.version.major(), self.version.minor()),
            kinds: vec![HIP_CALLS, KERNELS, MARKER_CALLS],
        }
    }

    pub(super) fn start(&'static self, kinds: &[&str]) -> Result<()> {
        hip::devices()?;
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        // SAFETY: the name is a C string, and nothing is loaded.
        if !unsafe { libc::dlopen(c"libroctracer64.so.4".as_ptr(), flags) }.is_null() {
            return Err(Error::invalid_state(
                "roctracer is loaded, and HIP's tracer hook has room for only one tracer",
            ));
        }
        // SAFETY: the callback follows this release's layouts, and lasts for ever.
        unsafe { self.hip.hipRegisterTracerCallback(Some(report)) }.map_err(startup::missing)?;
        if !self.answers()? {
            self.release();
            let why = "this build of HIP does not call its tracer hook";
            return Err(Error::not_supported("tracing", Reason::LibraryVersion, why));
        }
        if kinds.contains(&KERNELS) || self.borrows_names() {
            self.fence.prepare()?;
        }
        self.first_id.store(self.next_id.load(Relaxed), Relaxed);
        self.end_id.store(u64::MAX, Release);
        self.calls_wanted.store(kinds.contains(&HIP_CALLS), Relaxed);
        self.kernels_wanted.store(kinds.contains(&KERNELS), Relaxed);
        Ok(())
    }

    /// Whether a call reaches our callback. Fails where this thread may not call HIP.
    fn answers(&self) -> Result<bool> {
        RETURNED.set(false);
        hip::version()?;
        Ok(RETURNED.get())
    }

    /// Waits for the records of the kernels that were launched. Close the sink first.
    pub(super) fn finish(&'static self) -> Result<()> {
        self.end_id.store(self.next_id.load(Relaxed), Relaxed);
        if !self.answers()? {
            return Err(Error::invalid_state(
                "another tracer took HIP's tracer hook during the session, so records are missing",
            ));
        }
        if self.kernels_wanted.load(Relaxed) {
            waiting::synchronize_for_trace()?;
            sink::settle(|_| true);
            self.await_graphs();
        }
        Ok(())
    }

    pub(super) fn stop(&'static self) {
        self.calls_wanted.store(false, Relaxed);
        self.kernels_wanted.store(false, Relaxed);
        self.end_id.store(0, Relaxed);
        // Do not remove another tracer's callback. If HIP cannot be called to find out, leave the
        // hook as it is: ours now records nothing.
        if self.answers().is_ok_and(|ours| ours) {
            self.release();
        }
        let launched = self.graph_launched.load(Relaxed);
        if self.graph_reported.fetch_max(launched, Relaxed) < launched && self.borrows_names() {
            // A report that has begun must end before its graph can be destroyed.
            self.fence.pass();
        }
    }

    /// Call this with the sink locked, so that the session cannot change before the record is stored.
    fn in_session(&self, id: u64) -> bool {
        id < self.end_id.load(Acquire) && id >= self.first_id.load(Relaxed)
    }

    /// Whether a graph's reports point to kernel names that are freed with the graph.
    fn borrows_names(&self) -> bool {
        Workaround::ReportOutlivesGraph.applies(self.version)
    }

    /// Waits until the graphs that have run are reported. A launch does not say how many kernels it
    /// has, so this waits for the first of each, and then for HIP's thread to run out of reports.
    fn await_graphs(&'static self) {
        let launched = self.graph_launched.load(Relaxed);
        if launched <= self.graph_reported.load(Relaxed) {
            return;
        }
        self.awaited_up_to.fetch_max(launched, Relaxed);
        sink::settle(Awaited::is_graph);
        let mut seen = None;
        let latest = || self.late_reports.load(Relaxed);
        while seen != Some(latest()) {
            seen = Some(latest());
            self.fence.pass();
        }
        self.graph_reported.fetch_max(launched, Relaxed);
    }

    fn release(&self) {
        // SAFETY: HIP checks for null before each use.
        let _ = unsafe { self.hip.hipRegisterTracerCallback(None) };
    }

    fn call_name(&self, operation: u32) -> std::borrow::Cow<'static, str> {
        // SAFETY: for any number, HIP gives a string literal.
        unsafe { text(self.hip.hipApiName(operation).unwrap_or(std::ptr::null())) }
    }
}

/// HIP calls this as each API call begins, as it queues a kernel, and with each kernel's record.
unsafe extern "C" fn report(domain: u32, operation: u32, data: *mut c_void) -> c_int {
    let Some(hook) = HOOK.get() else {
        return UNWANTED;
    };
    match (domain, operation) {
        // Needed even if only kernels are traced, since they get their correlation ids here.
        (CALLS_DOMAIN, _) if !data.is_null() => {
            let id = hook.next_id.fetch_add(1, Relaxed);
            match (
                &*hook.call_name(operation),
                hook.kernels_wanted.load(Relaxed),
            ) {
                ("hipGraphLaunch", kernels_wanted) => {
                    hook.graph_launched.fetch_max(id, Relaxed);
                    LAUNCH.set(kernels_wanted.then_some(Awaited::Graph(id)));
                }
                // HIP reads the names for a report even if we do not want it.
                (
                    "hipGraphExecDestroy"
                    | "hipGraphExecUpdate"
                    | "hipGraphExecKernelNodeSetParams",
                    _,
                ) if hook.borrows_names() => hook.await_graphs(),
                ("hipLaunchHostFunc", _) => {}
                (name, true) if name.contains("Launch") => LAUNCH.set(Some(Awaited::Kernel(id))),
                _ => {}
            }
            let tail = Tail {
                entered_ns: now(),
                unused: 0,
                on_enter: None,
                on_exit: Some(returned),
            };
            // SAFETY: the data is this release's `hip_api_trace_data_t`, for us to fill.
            unsafe {
                data.cast::<u64>().write(id);
                data.byte_add(hook.tail_offset).cast::<Tail>().write(tail);
            }
            WANTED
        }
        (OPERATIONS_DOMAIN, DISPATCH_OPERATION) if hook.kernels_wanted.load(Relaxed) => {
            if data.addr() > PROMISE {
                // SAFETY: in the known releases, any other data is an activity record.
                unsafe { completed(hook, &*data.cast()) };
            } else if let Some(work @ (Awaited::Kernel(id) | Awaited::Graph(id))) = LAUNCH.take() {
                // HIP asks whether to time a kernel. During a launch, that shows that the launch
                // is valid and is not being captured, so a record will come.
                sink::with(|sink| hook.in_session(id).then(|| sink.expect(work)));
            }
            WANTED
        }
        _ => UNWANTED,
    }
}

unsafe extern "C" fn returned(operation: u32, data: *mut c_void) {
    let end_ns = now();
    RETURNED.set(true);
    // SAFETY: this is the data that `report` filled.
    let correlation_id = unsafe { data.cast::<u64>().read() };
    if matches!(LAUNCH.get(), Some(Awaited::Kernel(id) | Awaited::Graph(id)) if id == correlation_id)
    {
        LAUNCH.set(None);
    }
    let Some(hook) = HOOK.get().filter(|hook| hook.calls_wanted.load(Relaxed)) else {
        return;
    };
    // SAFETY: as above.
    let start_ns = unsafe { (*data.byte_add(hook.tail_offset).cast::<Tail>()).entered_ns };
    let timing = Timing::new(start_ns, end_ns, correlation_id, thread_id());
    let name = hook.call_name(operation);
    sink::with(|sink| sink.push_host(HIP_CALLS, &name, timing, Activity::Call));
}

/// # Safety
/// The record's name is null or a C string.
unsafe fn completed(hook: &Hook, record: &KernelRecord) {
    let id = record.correlation_id;
    if id <= hook.awaited_up_to.load(Relaxed) {
        hook.late_reports.fetch_add(1, Relaxed);
    }
    let timing = Timing::new(record.start_ns, record.end_ns, id, 0);
    sink::with(|sink| {
        if !hook.in_session(id) {
            return;
        }
        // SAFETY: the caller's promise.
        let name = unsafe { text(record.name) };
        if !sink.arrived(Awaited::Kernel(id)) && !sink.arrived(Awaited::Graph(id)) {
            sink.wake();
        }
        let dispatch = Dispatch {
            hsa_index: sink.device(record.node),
            queue: record.queue,
            grid_threads: None,
            block_threads: None,
        };
        sink.push(KERNELS, &name, timing, Activity::Dispatch(dispatch));
    });
}
