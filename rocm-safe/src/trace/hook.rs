//! The back end over `hipRegisterTracerCallback`, HIP's private hook for roctracer.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use hip_sys::Hip;

use super::domains::{HIP_CALLS, KERNELS};
use super::sink::{self, Span, Work};
use super::{Activity, Backend, Dispatch, Domains};
use crate::error::Reason;
use crate::profiler::{self, text};
use crate::{Error, Result, hip, startup};

/// Where a call's [`Tail`] is, in the data that HIP passes. It follows a union of every function's
/// arguments, so it can move in any release, and a wrong guess would overwrite HIP's stack.
const TAIL_OFFSETS: [((u32, u32), usize); 4] = [
    ((5, 7), 840),
    ((6, 3), 1520),
    ((6, 4), 1520),
    ((7, 2), 1520),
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

/// A HIP whose layouts are known.
#[derive(Debug)]
pub(super) struct Hook {
    hip: &'static Hip,
    version: (u32, u32),
    tail_offset: usize,
}

static HOOK: OnceLock<Hook> = OnceLock::new();
static CALLS_WANTED: AtomicBool = AtomicBool::new(false);
static KERNELS_WANTED: AtomicBool = AtomicBool::new(false);
static NEXT_ID: AtomicU64 = AtomicU64::new(1);
/// The correlation ids of the session's calls run from the first up to the second.
static SESSION_IDS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// A graph's launch does not say how many kernels it has.
static GRAPH_LAUNCHED: AtomicBool = AtomicBool::new(false);

/// The id of the latest launch of a graph, and of the latest that a change has waited for.
static GRAPH_IDS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

// None of these has a destructor, so they last as long as a thread can call HIP.
thread_local! {
    /// The launch that this thread is in, by correlation id, until its work is queued.
    static LAUNCH: Cell<Option<Work>> = const { Cell::new(None) };
    static RETURNED: Cell<bool> = const { Cell::new(false) };
}

/// Ask with the sink locked: a call on another thread may have begun before this session did.
fn in_session(id: u64) -> bool {
    id < SESSION_IDS[1].load(Acquire) && id >= SESSION_IDS[0].load(Relaxed)
}

fn tail_offset((major, minor): (u32, u32), obstacle: &str) -> Result<usize> {
    let known = TAIL_OFFSETS.iter().find(|row| row.0 == (major, minor));
    known.map(|row| row.1).ok_or_else(|| {
        let tested = TAIL_OFFSETS.map(|((major, minor), _)| format!("{major}.{minor}"));
        let why = format!(
            "the tracer hook is private, and is known for HIP {} but not for this HIP \
             {major}.{minor}. The SDK would serve, but {obstacle}",
            tested.join(", ")
        );
        Error::not_supported("tracing", Reason::LibraryVersion, why)
    })
}

impl Hook {
    /// Starts HIP. `obstacle` says why the SDK is not in use.
    pub(super) fn get(obstacle: &str) -> Result<&'static Self> {
        let version = hip::version()?;
        let version = (version.major(), version.minor());
        let hip = hip_sys::load().map_err(startup::load_error)?;
        let tail_offset = tail_offset(version, obstacle)?;
        Ok(HOOK.get_or_init(|| Self {
            hip,
            version,
            tail_offset,
        }))
    }

    pub(super) fn domains(&self) -> Domains {
        let library = format!("HIP {}.{}", self.version.0, self.version.1);
        Domains::new(Backend::HipHook, library, vec![HIP_CALLS, KERNELS])
    }

    pub(super) fn start(&self, kinds: &BTreeSet<&str>) -> Result<()> {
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
        GRAPH_LAUNCHED.store(false, Relaxed);
        SESSION_IDS[0].store(NEXT_ID.load(Relaxed), Relaxed);
        SESSION_IDS[1].store(u64::MAX, Release);
        CALLS_WANTED.store(kinds.contains(HIP_CALLS), Relaxed);
        KERNELS_WANTED.store(kinds.contains(KERNELS), Relaxed);
        Ok(())
    }

    /// Whether a call reaches our callback. Fails where this thread may not call HIP.
    fn answers(&self) -> Result<bool> {
        RETURNED.set(false);
        hip::version()?;
        Ok(RETURNED.get())
    }

    /// Waits for the kernels that were launched. The sink is closed.
    pub(super) fn finish(&self) -> Result<()> {
        SESSION_IDS[1].store(NEXT_ID.load(Relaxed), Relaxed);
        if !self.answers()? {
            return Err(Error::invalid_state(
                "another tracer took HIP's tracer hook during the session, so records are missing",
            ));
        }
        if KERNELS_WANTED.load(Relaxed) {
            profiler::hip::synchronize_for_trace()?;
            sink::settle(GRAPH_LAUNCHED.swap(false, Relaxed));
        }
        Ok(())
    }

    pub(super) fn stop(&self) {
        CALLS_WANTED.store(false, Relaxed);
        KERNELS_WANTED.store(false, Relaxed);
        SESSION_IDS[1].store(0, Relaxed);
        if self.borrows_names() && GRAPH_LAUNCHED.load(Relaxed) {
            // A report that has begun must end before its graph can be destroyed.
            std::thread::sleep(sink::LULL);
        }
        // Where HIP cannot be asked whose the hook is, it stays, and records nothing.
        if self.answers().is_ok_and(|ours| ours) {
            self.release();
        }
    }

    /// HIP 7.2 reads a graph's kernel names when it reports a launch, on its own thread and after
    /// a synchronization has returned. If the graph is gone by then, it reads freed memory.
    fn borrows_names(&self) -> bool {
        self.version >= (7, 0)
    }

    fn before_graph_change(&self) {
        let [latest, settled] = GRAPH_IDS.each_ref().map(|id| id.load(Relaxed));
        if self.borrows_names() && latest > settled {
            sink::settle_graphs();
            GRAPH_IDS[1].fetch_max(latest, Relaxed);
        }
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
            let id = NEXT_ID.fetch_add(1, Relaxed);
            if KERNELS_WANTED.load(Relaxed) {
                match &*hook.call_name(operation) {
                    "hipGraphLaunch" => {
                        GRAPH_LAUNCHED.store(true, Relaxed);
                        GRAPH_IDS[0].fetch_max(id, Relaxed);
                        LAUNCH.set(Some(Work::Graph(id)));
                    }
                    "hipGraphExecDestroy" | "hipGraphExecUpdate" => hook.before_graph_change(),
                    "hipLaunchHostFunc" => {}
                    name if name.contains("Launch") => LAUNCH.set(Some(Work::Kernel(id))),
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
        (OPERATIONS_DOMAIN, DISPATCH_OPERATION) if KERNELS_WANTED.load(Relaxed) => {
            if data.addr() > PROMISE {
                // SAFETY: in the known releases, any other data is an activity record.
                unsafe { completed(&*data.cast()) };
            } else if let Some(work @ (Work::Kernel(id) | Work::Graph(id))) = LAUNCH.take() {
                // HIP asks whether to time a kernel. Within a launch, that is the sign that the
                // launch was valid and is not being captured.
                sink::with(|sink| in_session(id).then(|| sink.expect(work)));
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
    if matches!(LAUNCH.get(), Some(Work::Kernel(id) | Work::Graph(id)) if id == correlation_id) {
        LAUNCH.set(None);
    }
    let Some(hook) = HOOK.get().filter(|_| CALLS_WANTED.load(Relaxed)) else {
        return;
    };
    let span = Span {
        // SAFETY: as above.
        start_ns: unsafe { (*data.byte_add(hook.tail_offset).cast::<Tail>()).entered_ns },
        end_ns,
        correlation_id,
        // SAFETY: takes no argument.
        thread_id: unsafe { libc::syscall(libc::SYS_gettid) } as u64,
    };
    let name = hook.call_name(operation);
    sink::with(|sink| {
        if sink.covers(span.start_ns) {
            sink.push(HIP_CALLS, &name, span, Activity::Call);
        }
    });
}

/// # Safety
/// The record's name is null or a C string.
unsafe fn completed(record: &KernelRecord) {
    let id = record.correlation_id;
    let span = Span {
        start_ns: record.start_ns,
        end_ns: record.end_ns,
        correlation_id: id,
        thread_id: 0,
    };
    sink::with(|sink| {
        if !in_session(id) {
            return;
        }
        // SAFETY: the caller's promise.
        let name = unsafe { text(record.name) };
        if !sink.arrived(Work::Kernel(id)) && !sink.arrived(Work::Graph(id)) {
            sink.wake();
        }
        let dispatch = Dispatch {
            hsa_index: sink.device(record.node),
            queue: record.queue,
            grid_threads: None,
            block_threads: None,
        };
        sink.push(KERNELS, &name, span, Activity::Dispatch(dispatch));
    });
}

#[cfg(test)]
mod tests {
    use super::tail_offset;

    #[test]
    fn an_untested_release_is_refused() {
        for version in [(5, 6), (6, 2), (7, 1), (7, 15), (8, 2)] {
            let error = tail_offset(version, "it is absent").unwrap_err();
            assert!(error.is_not_supported());
            let named = format!("HIP {}.{}.", version.0, version.1);
            assert!(error.to_string().contains(&named), "{error}");
        }
    }
}
