//! The back end over `hipRegisterTracerCallback`, HIP's private hook for roctracer.

mod fence;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use hip_sys::Hip;

use super::domains::{HIP_CALLS, KERNELS, MARKER_CALLS};
use super::sink::{self, Awaited, Timing};
use super::{Activity, Backend, Dispatch, Domains};
use crate::error::Reason;
use crate::profile::sdk::text;
use crate::runtime::startup;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result, Version, hip};
use fence::ReportFence;

/// Where a call's [`Tail`] is, in the data that HIP passes. It follows a union of every function's
/// arguments, so it can move in any release, and a wrong guess would overwrite HIP's stack.
const TAIL_OFFSETS: [(RangeInclusive<(u32, u32)>, usize); 3] = [
    ((5, 7)..=(5, 7), 840),
    ((6, 0)..=(6, 4), 1520),
    ((7, 0)..=(7, 2), 1520),
];

/// The end of `hip_api_trace_data_t`. That struct begins with the call's correlation id.
#[repr(C)]
struct Tail {
    entered_ns: u64,
    unused: u64,
    on_enter: Option<unsafe extern "C" fn(u32, *mut c_void)>,
    on_exit: Option<unsafe extern "C" fn(u32, *mut c_void)>,
}

/// `activity_record_t`, for a kernel.
#[repr(C)]
struct KernelRecord {
    domain_kind_and_operation: [u32; 3],
    correlation_id: u64,
    start_ns: u64,
    end_ns: u64,
    node: u32,
    queue: u64,
    name: *const c_char,
}

const _: () = assert!(size_of::<Tail>() == 32 && size_of::<KernelRecord>() == 64);

const OPERATIONS_DOMAIN: u32 = 2;
const CALLS_DOMAIN: u32 = 3;
const DISPATCH_OPERATION: u32 = 0;
/// In place of a record, HIP passes null to ask a question. 7.2 also passes this, to promise one.
const PROMISE: usize = 1;
const WANTED: c_int = 0;
const UNWANTED: c_int = -1;

/// A HIP whose layouts are known, and what its callbacks need to know of the session.
#[derive(Debug)]
pub(super) struct Hook {
    hip: &'static Hip,
    version: Version,
    tail_offset: usize,
    calls_wanted: AtomicBool,
    kernels_wanted: AtomicBool,
    next_id: AtomicU64,
    /// The correlation ids of the session's calls run from the first up to the end.
    first_id: AtomicU64,
    end_id: AtomicU64,
    /// The id of the latest launch of a graph, and of the latest whose reports were waited for.
    graph_launched: AtomicU64,
    graph_reported: AtomicU64,
    /// Counts the reports of launches up to an id, which later launches cannot keep going.
    awaited_up_to: AtomicU64,
    late_reports: AtomicU64,
    fence: ReportFence,
}

static HOOK: OnceLock<Hook> = OnceLock::new();

// None of these has a destructor, so they last as long as a thread can call HIP.
thread_local! {
    /// The launch that this thread is in, by correlation id, until its work is queued.
    static LAUNCH: Cell<Option<Awaited>> = const { Cell::new(None) };
    static RETURNED: Cell<bool> = const { Cell::new(false) };
}

fn tail_offset(version: Version, obstacle: &str) -> Result<usize> {
    let (major, minor) = (version.major(), version.minor());
    let known = TAIL_OFFSETS
        .into_iter()
        .find(|row| row.0.contains(&(major, minor)));
    known.map(|row| row.1).ok_or_else(|| {
        let why = format!(
            "the tracer hook is private, and is known for HIP 5.7 to 7.2 but not for this HIP \
             {major}.{minor}. The SDK would serve, but {obstacle}"
        );
        Error::not_supported("tracing", Reason::LibraryVersion, why)
    })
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
        let library = format!("HIP {}.{}", self.version.major(), self.version.minor());
        Domains::new(
            Backend::HipHook,
            library,
            vec![HIP_CALLS, KERNELS, MARKER_CALLS],
        )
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
        if kinds.contains(&KERNELS) {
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

    /// Waits for the kernels that were launched. The sink is closed.
    pub(super) fn finish(&'static self) -> Result<()> {
        self.end_id.store(self.next_id.load(Relaxed), Relaxed);
        if !self.answers()? {
            return Err(Error::invalid_state(
                "another tracer took HIP's tracer hook during the session, so records are missing",
            ));
        }
        if self.kernels_wanted.load(Relaxed) {
            crate::profile::sdk::hip::synchronize_for_trace()?;
            sink::settle(|_| true);
            self.await_graphs();
        }
        Ok(())
    }

    pub(super) fn stop(&'static self) {
        self.calls_wanted.store(false, Relaxed);
        self.kernels_wanted.store(false, Relaxed);
        self.end_id.store(0, Relaxed);
        // Where HIP cannot be asked whose the hook is, it stays, and records nothing.
        if self.answers().is_ok_and(|ours| ours) {
            self.release();
        }
        let launched = self.graph_launched.load(Relaxed);
        if self.graph_reported.fetch_max(launched, Relaxed) < launched && self.borrows_names() {
            // A report that has begun must end before its graph can be destroyed.
            self.fence.pass();
        }
    }

    /// Ask with the sink locked: a call on another thread may have begun before this session did.
    fn in_session(&self, id: u64) -> bool {
        id < self.end_id.load(Acquire) && id >= self.first_id.load(Relaxed)
    }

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

unsafe extern "C" fn report(domain: u32, operation: u32, data: *mut c_void) -> c_int {
    let Some(hook) = HOOK.get() else {
        return UNWANTED;
    };
    match (domain, operation) {
        // Kernels need this too, for their correlation ids.
        (CALLS_DOMAIN, _) if !data.is_null() => {
            let id = hook.next_id.fetch_add(1, Relaxed);
            if hook.kernels_wanted.load(Relaxed) {
                match &*hook.call_name(operation) {
                    "hipGraphLaunch" => {
                        hook.graph_launched.fetch_max(id, Relaxed);
                        LAUNCH.set(Some(Awaited::Graph(id)));
                    }
                    "hipGraphExecDestroy"
                    | "hipGraphExecUpdate"
                    | "hipGraphExecKernelNodeSetParams"
                        if hook.borrows_names() =>
                    {
                        hook.await_graphs()
                    }
                    "hipLaunchHostFunc" => {}
                    name if name.contains("Launch") => LAUNCH.set(Some(Awaited::Kernel(id))),
                    _ => {}
                }
            }
            let tail = Tail {
                entered_ns: sink::now(),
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
                // HIP asks whether to time a kernel. Within a launch, that is the sign that the
                // launch was valid and is not being captured.
                sink::with(|sink| hook.in_session(id).then(|| sink.expect(work)));
            }
            WANTED
        }
        _ => UNWANTED,
    }
}

unsafe extern "C" fn returned(operation: u32, data: *mut c_void) {
    let end_ns = sink::now();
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
    let timing = Timing {
        // SAFETY: as above.
        start_ns: unsafe { (*data.byte_add(hook.tail_offset).cast::<Tail>()).entered_ns },
        end_ns,
        correlation_id,
        thread_id: sink::thread_id(),
    };
    let name = hook.call_name(operation);
    sink::with(|sink| {
        if sink.covers(timing.start_ns) {
            sink.push(HIP_CALLS, &name, timing, Activity::Call);
        }
    });
}

/// # Safety
/// The record's name is null or a C string.
unsafe fn completed(hook: &Hook, record: &KernelRecord) {
    let id = record.correlation_id;
    if id <= hook.awaited_up_to.load(Relaxed) {
        hook.late_reports.fetch_add(1, Relaxed);
    }
    let timing = Timing {
        start_ns: record.start_ns,
        end_ns: record.end_ns,
        correlation_id: id,
        thread_id: 0,
    };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_of_a_known_layout_are_taken() {
        let offset = |major, minor| tail_offset(Version::new(major, minor, 0), "it is absent");
        for (major, minor) in [(5, 6), (6, 5), (7, 3), (7, 15), (8, 2)] {
            let error = offset(major, minor).unwrap_err();
            assert!(error.is_not_supported());
            let named = format!("HIP {major}.{minor}.");
            assert!(error.to_string().contains(&named), "{error}");
        }
        for (major, minor) in [(6, 0), (6, 1), (6, 2), (7, 0), (7, 1)] {
            assert_eq!(offset(major, minor).unwrap(), 1520);
        }
    }
}
