//! Imitates rocprofiler-register, which Debian's and conda-forge's builds of ROCm lack.
//!
//! HSA loads the libraries of `HSA_TOOLS_LIB` inside `hsa_init`, which is when AMD's build gives
//! the SDK its function table. So, as with the real SDK, an HSA that has started never attaches.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::api::rocprofiler_intercept_table_t as Table;

use crate::{counting, die, function, hip, registration, settings, tracing};

const HSA: &[&CStr] = &[c"libhsa-runtime64.so.1"];

static ATTACHED: AtomicBool = AtomicBool::new(false);

pub fn attached() -> bool {
    ATTACHED.load(SeqCst)
}

pub fn hsa_is_running() -> bool {
    type GetInfo = unsafe extern "C" fn(u32, &mut u16) -> u32;
    // SAFETY: attribute 0 is the major version, a `u16`. The call fails while HSA is not running.
    unsafe {
        function::<GetInfo>(HSA, c"hsa_system_get_info")
            .is_some_and(|get_info| get_info(0, &mut 0) == 0)
    }
}

/// Whether the running HSA has an agent for this node of the driver.
pub fn hsa_sees(node: u32) -> bool {
    type Each = unsafe extern "C" fn(u64, &u32) -> u32;
    const FOUND: u32 = 1;
    const DRIVER_NODE_ID: u32 = 0xa004;
    unsafe extern "C" fn each(agent: u64, wanted: &u32) -> u32 {
        type GetInfo = unsafe extern "C" fn(u64, u32, &mut u32) -> u32;
        let mut node = u32::MAX;
        // SAFETY: HSA's signature, and the attribute is a `u32`.
        unsafe {
            let get_info = function::<GetInfo>(HSA, c"hsa_agent_get_info").unwrap();
            get_info(agent, DRIVER_NODE_ID, &mut node);
        }
        if node == *wanted { FOUND } else { 0 }
    }
    // SAFETY: HSA's signature. It gives what the first callback that stops it gave.
    unsafe {
        function::<unsafe extern "C" fn(Each, &u32) -> u32>(HSA, c"hsa_iterate_agents")
            .is_some_and(|iterate| iterate(each, &node) == FOUND)
    }
}

pub fn await_runtimes() {
    if hsa_is_running() || !settings::hands_over("hsa") {
        return;
    }
    // SAFETY: `dladdr` fills the struct for an address of this library. The SDK, too, changes the
    // environment during its configuration.
    unsafe {
        let mut this: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(await_runtimes as *const c_void, &mut this);
        let path = OsStr::from_bytes(CStr::from_ptr(this.dli_fname).to_bytes());
        // HSA splits the variable at spaces, unless they are quoted.
        std::env::set_var("HSA_TOOLS_LIB", format!("\"{}\"", path.display()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn OnLoad(_table: *mut c_void, _version: u64, _failed: u64, _: *const c_void) -> bool {
    // SAFETY: the function is not called.
    if unsafe { function::<extern "C" fn()>(&[], c"rocprofiler_set_api_table") }.is_none() {
        die("rocprofiler-register finds no SDK, because it was not opened with RTLD_GLOBAL");
    }
    // SAFETY: the SDK, too, changes the environment when HSA attaches.
    unsafe {
        std::env::remove_var("HSA_TOOLS_LIB");
        std::env::set_var("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0");
    }
    ATTACHED.store(true, SeqCst);
    registration::announce(Table::ROCPROFILER_HSA_TABLE);
    counting::begin_early_starts();
    tracing::runtime_initialized();
    hip::attach();
    true
}
