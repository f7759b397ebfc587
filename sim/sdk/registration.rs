//! Loading, the one configuration of a process, and finalization.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use crate::api::*;

use crate::release::RELEASE;
use crate::{OK, Status, attach, contexts, die, lock};

const LOCKED: Status = Status::ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;

// As the SDK reports them: 0 for not begun, -1 for under way, 1 for done.
static INITIALIZED: AtomicI32 = AtomicI32::new(0);
static FINALIZED: AtomicI32 = AtomicI32::new(0);

static FINALIZER: OnceLock<(rocprofiler_tool_finalize_t, usize)> = OnceLock::new();
static TABLE_CALLBACKS: Mutex<Vec<(rocprofiler_intercept_library_cb_t, c_int, usize)>> =
    Mutex::new(Vec::new());

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let level = std::env::var("ROCPROFILER_LOG_LEVEL").unwrap_or_default();
    let known = ["", "trace", "info", "warning", "error", "fatal"];
    if !known.contains(&&*level.to_lowercase()) && level.parse::<i64>().is_err() {
        die("invalid specifier for ROCPROFILER_LOG_LEVEL");
    }
    for name in [
        "minloglevel",
        "logtostderr",
        "alsologtostderr",
        "stderrthreshold",
        "v",
    ] {
        // SAFETY: the SDK does the same, and leaves the risk to whoever loads it.
        unsafe { std::env::set_var(format!("GLOG_{name}"), "1") };
    }
}

/// Contexts, buffers and tracing services can be made only inside the tool's initializer.
pub fn check_initializing() -> Result<(), Status> {
    (INITIALIZED.load(SeqCst) == -1).then_some(()).ok_or(LOCKED)
}

pub fn finalized() -> bool {
    FINALIZED.load(SeqCst) != 0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_force_configure(
    configure: rocprofiler_configure_func_t,
) -> Status {
    if INITIALIZED.compare_exchange(0, -1, SeqCst, SeqCst).is_err() {
        return LOCKED;
    }
    extern "C" fn early(_: rocprofiler_client_id_t) {
        rocm_sim_sdk_finalize();
    }
    let [major, minor, patch] = RELEASE.version;
    let version = major * 10_000 + minor * 100 + patch;
    // The client id: a size (only in newer releases), a name and a handle.
    const HANDLE: usize = 7;
    let (mut client, handle_at) = match RELEASE.has_short_ids() {
        true => ([0, HANDLE, 0], 1),
        false => ([24, 0, HANDLE], 2),
    };
    // SAFETY: the SDK sets this variable here. The rest are the tool's callbacks, with its data.
    unsafe {
        std::env::set_var("ROCPROFILER_REGISTER_FORCE_LOAD", "1");
        libc::atexit(rocm_sim_sdk_finalize);
        let tool = configure(version, c"stand-in".as_ptr(), 0, client.as_mut_ptr().cast());
        if let Some(tool) = tool.as_ref() {
            // The SDK finds the tool to finalize by its handle.
            if let Some(finalize) = tool.finalize.filter(|_| client[handle_at] == HANDLE) {
                FINALIZER.get_or_init(|| (finalize, tool.tool_data as usize));
            }
            if let Some(initialize) = tool.initialize {
                initialize(Some(early), tool.tool_data);
            }
        }
    }
    INITIALIZED.store(1, SeqCst);
    attach::await_runtimes();
    OK
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_sdk_finalize() {
    if FINALIZED.compare_exchange(0, -1, SeqCst, SeqCst).is_ok() {
        contexts::stop_all();
        if let Some(&(finalize, data)) = FINALIZER.get() {
            // SAFETY: the tool's callback, with its data.
            unsafe { finalize(data as *mut c_void) };
        }
        FINALIZED.store(1, SeqCst);
        crate::tracing::unload_code_objects();
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_intercept_table_registration(
    callback: rocprofiler_intercept_library_cb_t,
    tables: c_int,
    data: *mut c_void,
) -> Status {
    if INITIALIZED.load(SeqCst) > 0 {
        return LOCKED;
    }
    lock(&TABLE_CALLBACKS).push((callback, tables, data as usize));
    OK
}

pub fn announce(table: rocprofiler_intercept_table_t) {
    for (callback, tables, data) in lock(&TABLE_CALLBACKS).clone() {
        if tables & table.0 != 0 {
            // SAFETY: the tool's callback, with its data. It is told of no table to read.
            unsafe { callback(table, 1, 0, std::ptr::null_mut(), 0, data as *mut c_void) };
        }
    }
}

/// rocprofiler-register looks for this name among the global symbols.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_set_api_table() {}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_initialized(state: &mut c_int) -> Status {
    *state = INITIALIZED.load(SeqCst);
    OK
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_finalized(state: &mut c_int) -> Status {
    *state = FINALIZED.load(SeqCst);
    OK
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(nanoseconds: &mut u64) -> Status {
    *nanoseconds = crate::now();
    OK
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_string(status: Status) -> *const c_char {
    match status.0 {
        0 => c"success".as_ptr(),
        1 => c"unspecified error".as_ptr(),
        17 => c"not implemented".as_ptr(),
        _ => std::ptr::null(),
    }
}
