//! A stand-in for rocprofiler-sdk. It behaves as SDK 1.0.0 was observed to, or as another
//! release's source says, including where the real SDK aborts, hangs or succeeds with no data.
//! Counter values come from the simulated driver. Traced calls and kernels come from the real HIP.
//!
//! | Variable | Values |
//! |---|---|
//! | `ROCM_SIM_SDK_VERSION` | `develop` (default; SDK 1.0.0), `rel-7.0`, `1.1`, or the start of a release's name in `data/tracing-kinds.tsv`, such as `0.6` |
//! | `ROCM_SIM_SDK_ATTACH` | The runtimes that the SDK can attach to: `hsa,hip` (default), `hsa`, `none` |
//! | `ROCM_SIM_SDK_KINDS` | Changes to the tracing kinds: `callback+NAME`, `buffer+NAME`, `-NAME` |
//! | `ROCM_SIM_SDK_FAULTS` | `no-service-callback`, `setter-fails`, `start-fails-once`, `no-records`, `no-counts`, `no-instance-count`, `busy-neighbour`, `no-driver-events`, `drop-buffered`, `lose-dispatch`, `refuse-KIND` |
//! | `ROCP_TOOL_LIBRARIES` | Any value simulates another tool that counts each kernel. Nothing is loaded |
//!
//! Lists are separated by commas. It also exports ROCTx, and these for tests:
//!
//! | Function | Does |
//! |---|---|
//! | `rocm_sim_sdk_exercise` | Makes one event of every kind |
//! | `rocm_sim_sdk_finalize` | Finalizes early |
//! | `rocm_sim_sdk_locked_nodes` | Returns a bit for each GPU (by KFD node) whose profiling lock was requested |
//! | `rocm_sim_sdk_leaked_bytes` | Returns the bytes that the real SDK would have leaked for started configurations |

// Every export has the contract of the SDK's function of the same name.
#![allow(clippy::missing_safety_doc)]

mod agents;
mod api;
mod attach;
mod buffers;
mod configs;
mod contexts;
mod counters;
mod counting;
mod dispatches;
mod hip;
mod kinds;
mod registration;
mod release;
mod roctx;
mod settings;
mod tracing;

use std::sync::{Mutex, MutexGuard};

use api::{rocprofiler_status_t, rocprofiler_status_t as Status};

const OK: Status = Status::ROCPROFILER_STATUS_SUCCESS;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// Ends the process, as an uncaught exception in the SDK does.
fn die(why: &str) -> ! {
    eprintln!("rocprofiler-sdk stand-in: {why}");
    no_core_dump();
    std::process::abort()
}

fn no_core_dump() {
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
}

fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The lowest id of an agent, a context or a buffer. As in the real SDK, it differs in each run.
fn first_id() -> u64 {
    u64::from(std::process::id()) + 256
}

/// Looks a function up in the first of `libraries` that is loaded, or globally if none is given.
///
/// # Safety
/// `F` is that function's pointer type.
unsafe fn function<F: Copy>(libraries: &[&std::ffi::CStr], name: &std::ffi::CStr) -> Option<F> {
    let files = libraries.iter().map(|file| file.as_ptr());
    let files = files.chain(libraries.is_empty().then(std::ptr::null));
    // SAFETY: the strings end in NUL, nothing new is loaded, and the caller vouches for `F`.
    unsafe {
        let mut handles = files.map(|file| libc::dlopen(file, libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        let address = libc::dlsym(handles.find(|handle| !handle.is_null())?, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
