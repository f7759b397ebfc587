//! Registering with the SDK as a tool, and the callbacks by which it reports its state.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::Ordering;

use rocprofiler_sys::*;

use super::{Runtime, Sdk};
use crate::error::Detail;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// What `initialize` is to run. It is a static because the SDK passes `configure` no user data.
static PREPARE: Lock<Option<Box<dyn FnOnce() + Send>>> = Lock::new(Rank::SdkHandover, None);

impl Sdk {
    /// Registers as a tool, which works once in a process. The SDK calls back into `prepare`, and
    /// contexts can be created only there.
    ///
    /// # Safety
    /// No other thread uses the environment.
    pub(crate) unsafe fn configure(&self, prepare: impl FnOnce() + Send + 'static) -> Result<()> {
        *PREPARE.lock() = Some(Box::new(prepare));
        // SAFETY: the callback keeps the SDK's contract, and the caller answers for its `setenv`.
        let configured = unsafe { call!(self.rocprofiler_force_configure(configure)) };
        if PREPARE.lock().take().is_some() {
            let message = format!("{self} is already set up, by this program or by another tool");
            let mut detail = Detail::new(message);
            if let Some(status) = configured.err().and_then(|error| error.status()) {
                detail = detail.with_status(status);
            }
            return Err(Error::InvalidState(detail));
        }
        // The SDK has set ROCPROFILER_REGISTER_FORCE_LOAD, which libraries loaded later need. A
        // child process that inherits it aborts unless it finds an SDK, so say where this one is.
        const LIBRARY: &str = "ROCPROFILER_REGISTER_LIBRARY";
        if std::env::var_os(LIBRARY).is_none() {
            // SAFETY: the caller's promise.
            unsafe { std::env::set_var(LIBRARY, self.library().path()) };
        }
        configured
    }
}

unsafe extern "C" fn configure(
    _version: u32,
    _version_text: *const c_char,
    _priority: u32,
    client: *mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t {
    // SAFETY: the SDK passes its record of this client, for us to name. A new SDK's record begins
    // with its size. An old one's begins with a null name, and has its handle at today's `name`, so
    // it is left alone.
    unsafe {
        let first_word = client.cast::<usize>().as_ref();
        if first_word.is_some_and(|&size| size > 0) {
            (*client).name = c"rocm-safe".as_ptr();
        } else if let Some(sdk) = Sdk::loaded() {
            sdk.short_ids.store(true, Ordering::Release);
        }
    }
    // The SDK may keep the pointer.
    Box::leak(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: Some(initialize),
        finalize: Some(finalize),
        tool_data: std::ptr::null_mut(),
    }))
}

extern "C" fn initialize(_: Option<rocprofiler_client_finalize_t>, _: *mut c_void) -> c_int {
    let Some(sdk) = Sdk::loaded() else { return 0 };
    let prepare = PREPARE.lock().take();
    if let Some(prepare) = prepare {
        let tables = Runtime::Hsa as c_int | Runtime::Hip as c_int;
        let data = std::ptr::null_mut();
        // SAFETY: the callback reads no pointer. Should this fail, nothing counts as attached.
        let _ =
            unsafe { call!(sdk.rocprofiler_at_intercept_table_registration(attach, tables, data)) };
        prepare();
    }
    0
}

extern "C" fn attach(
    table: rocprofiler_intercept_table_t,
    _version: u64,
    _instance: u64,
    _tables: *mut *mut c_void,
    _count: u64,
    _data: *mut c_void,
) {
    if let Some(sdk) = Sdk::loaded() {
        sdk.attached.fetch_or(table.0, Ordering::Release);
    }
}

extern "C" fn finalize(_: *mut c_void) {
    if let Some(sdk) = Sdk::loaded() {
        sdk.finalized.store(true, Ordering::Release);
    }
}
