//! Registering with the SDK as a tool, and what it tells us of its own life.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use rocprofiler_sys::*;

use super::Sdk;
use crate::error::Detail;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Registration {
    /// What the initializer is to run. The SDK gives the first callback no data of ours.
    prepare: Lock<Option<Box<dyn FnOnce() + Send>>>,
    /// The tables that the runtimes have handed over.
    attached: AtomicI32,
    short_ids: AtomicBool,
    finalized: AtomicBool,
}

impl Registration {
    pub(super) fn new() -> Self {
        Self {
            prepare: Lock::new(Rank::SdkHandover, None),
            attached: AtomicI32::new(0),
            short_ids: AtomicBool::new(false),
            finalized: AtomicBool::new(false),
        }
    }
}

impl Sdk {
    /// Whether correlation ids lack `ancestor`. They and the client id grew in the course of 0.7,
    /// so the version does not tell, and this is known only once [`Sdk::configure`] has begun.
    pub(crate) fn has_short_ids(&self) -> bool {
        self.is_before(1, 0) && self.registration.short_ids.load(Ordering::Acquire)
    }

    /// Whether a runtime has handed its functions over. If not, the SDK succeeds and sees nothing.
    pub(crate) fn is_attached(&self, table: rocprofiler_intercept_table_t) -> bool {
        self.registration.attached.load(Ordering::Acquire) & table.0 != 0
    }

    pub(super) fn has_shut_down(&self) -> bool {
        self.registration.finalized.load(Ordering::Acquire)
    }

    /// Registers with the SDK, which runs `prepare`: the one time that contexts can be made.
    ///
    /// # Safety
    /// No other thread uses the environment.
    pub(crate) unsafe fn configure(&self, prepare: impl FnOnce() + Send + 'static) -> Result<()> {
        *self.registration.prepare.lock() = Some(Box::new(prepare));
        // SAFETY: the callback keeps the SDK's contract, and the caller answers for its `setenv`.
        let configured = unsafe { call!(self.rocprofiler_force_configure(configure)) };
        if self.registration.prepare.lock().take().is_some() {
            let message = format!("{self} is already set up, by this program or by another tool");
            let detail = Detail::new(message);
            return Err(Error::InvalidState(
                match configured.err().and_then(|error| error.status()) {
                    Some(status) => detail.with_status(status),
                    None => detail,
                },
            ));
        }
        // The SDK has set ROCPROFILER_REGISTER_FORCE_LOAD, with which a child process aborts unless
        // it finds an SDK. That must stay set, for libraries that are loaded later.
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
    // SAFETY: the SDK passes its record of this client, for us to name. It begins with its size,
    // or else with a null name; then its handle lies where `name` does now, and must be kept.
    unsafe {
        if client
            .cast::<usize>()
            .as_ref()
            .is_some_and(|&size| size > 0)
        {
            (*client).name = c"rocm-safe".as_ptr();
        } else if let Some(sdk) = Sdk::loaded() {
            sdk.registration.short_ids.store(true, Ordering::Release);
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
    let prepare = sdk.registration.prepare.lock().take();
    if let Some(prepare) = prepare {
        let tables = rocprofiler_intercept_table_t::ROCPROFILER_HSA_TABLE.0
            | rocprofiler_intercept_table_t::ROCPROFILER_HIP_RUNTIME_TABLE.0;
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
        sdk.registration
            .attached
            .fetch_or(table.0, Ordering::Release);
    }
}

extern "C" fn finalize(_: *mut c_void) {
    if let Some(sdk) = Sdk::loaded() {
        sdk.registration.finalized.store(true, Ordering::Release);
    }
}
