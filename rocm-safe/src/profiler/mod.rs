//! The process's one session with rocprofiler-sdk, which `counters` and `trace` share.

mod agents;
mod guards;
pub(crate) mod hip;

use std::ffi::{c_char, c_int, c_void};
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rocprofiler_sys::*;

use crate::error::{Detail, Library, NotSupported, Reason, Status};
pub(crate) use crate::text::borrow as text;
use crate::{Error, Result, process, startup};
pub(crate) use agents::Gpu;
pub(crate) use guards::{check_early, survives};

pub(crate) type Code = rocprofiler_status_t;
pub(crate) type Outcome = Result<Code, MissingSymbol>;
pub(crate) const SUCCESS: Code = Code::ROCPROFILER_STATUS_SUCCESS;

/// Calls an SDK function, and gives its failure as an [`Error`]. Needs an `unsafe` block.
macro_rules! call {
    ($sdk:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $sdk.check(stringify!($function), $sdk.api.$function($($argument),*))
    };
}
pub(crate) use call;

/// Locks data that no panic can leave half-changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The loaded SDK. It displays as its name and version.
#[derive(Debug)]
pub(crate) struct Sdk {
    pub(crate) api: &'static Rocprofiler,
    version: [u32; 3],
}

static SDK: OnceLock<Sdk> = OnceLock::new();
static ATTACHED: AtomicI32 = AtomicI32::new(0);
static FINALIZED: AtomicBool = AtomicBool::new(false);
static SHORT_IDS: AtomicBool = AtomicBool::new(false);

/// Why the SDK cannot see into a runtime.
pub(crate) const UNATTACHED: &str = "Only a ROCm built with rocprofiler-register lets it, as \
    AMD's is and Debian's and conda-forge's are not, and only if ROCPROFILER_REGISTER_ENABLED is \
    not 0 and the runtime was not called before `ProfilerSetup::install`";

/// Why the SDK is not installed, if it is not.
pub(crate) fn absence() -> Option<String> {
    let error = rocm_loader::locate(rocm_loader::Library::Rocprofiler).err()?;
    Some(error.to_string())
}

impl Sdk {
    /// The SDK, if [`Sdk::load`] has loaded it.
    pub(crate) fn loaded() -> Option<&'static Self> {
        SDK.get()
    }

    /// `NotSupported` if the SDK is absent or does not load.
    ///
    /// # Safety
    /// No other thread uses the environment.
    pub(crate) unsafe fn load(what: &str) -> Result<&'static Self> {
        let absent = |why| Error::not_supported(what, Reason::MissingLibrary, why);
        if let Some(why) = absence() {
            return Err(absent(why));
        }
        guards::check_log_level()?;
        // SAFETY: the caller's promise, and the log level is one that the SDK knows.
        let api = unsafe { rocprofiler_sys::load() }.map_err(|error| absent(error.to_string()))?;
        let mut version = [0; 3];
        let [major, minor, patch] = &mut version;
        let sdk = Self {
            api,
            version: [0; 3],
        };
        // SAFETY: the three pointers are valid.
        unsafe { call!(sdk, rocprofiler_get_version(major, minor, patch)) }?;
        Ok(SDK.get_or_init(|| Self { version, ..sdk }))
    }

    /// Before 1.0, counting has other signatures, and agents are shorter.
    pub(crate) fn is_before_1_0(&self) -> bool {
        self.version[0] == 0
    }

    /// Whether correlation ids lack `ancestor`. They and the client id grew in the course of 0.7,
    /// so the version does not tell, and this is known only once [`Sdk::configure`] has begun.
    pub(crate) fn has_short_ids(&self) -> bool {
        self.is_before_1_0() && SHORT_IDS.load(Ordering::Acquire)
    }

    pub(crate) fn check(&self, function: &'static str, outcome: Outcome) -> Result<()> {
        match outcome.map_err(startup::missing)? {
            SUCCESS => Ok(()),
            code => Err(self.error(function, code)),
        }
    }

    #[cold]
    fn error(&self, function: &'static str, code: Code) -> Error {
        let status = Status::new(Library::Rocprofiler, function, code.0);
        // SAFETY: for any status, the call gives null or a string literal.
        let said = unsafe {
            self.api
                .rocprofiler_get_status_string(code)
                .map(|s| text(s))
        };
        let said = said.ok().filter(|said| !said.is_empty());
        let message = format!("{self}: {}", said.unwrap_or("the call failed".into()));
        let unsupported = |reason| {
            let absent = NotSupported::new(function, reason, &message);
            Error::NotSupported(absent.with_status(status))
        };
        let detail = Detail::new(&message).with_status(status);
        match renumbered(code, self.version) {
            Code::ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED
            | Code::ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI => {
                unsupported(Reason::LibraryVersion)
            }
            Code::ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED => {
                unsupported(Reason::Architecture)
            }
            Code::ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED => Error::PermissionDenied(detail),
            Code::ROCPROFILER_STATUS_ERROR_FINALIZED
            | Code::ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED => Error::InvalidState(detail),
            _ => Error::Call(detail),
        }
    }

    /// Fails where a call into the SDK or HIP would hang or crash.
    pub(crate) fn check_alive(&self) -> Result<()> {
        process::check_not_forked()?;
        if FINALIZED.load(Ordering::Acquire) {
            let message = format!("{self} has shut down, as it does when the process exits");
            return Err(Error::invalid_state(message));
        }
        Ok(())
    }

    /// Whether a runtime has handed its functions over. If not, the SDK succeeds and sees nothing.
    pub(crate) fn is_attached(&self, table: rocprofiler_intercept_table_t) -> bool {
        ATTACHED.load(Ordering::Acquire) & table.0 != 0
    }

    /// Only inside the `prepare` of [`Sdk::configure`].
    pub(crate) fn create_context(&self) -> Result<rocprofiler_context_id_t> {
        let mut context = rocprofiler_context_id_t::default();
        // SAFETY: the pointer is valid.
        unsafe { call!(self, rocprofiler_create_context(&mut context)) }?;
        Ok(context)
    }

    pub(crate) fn start(&self, context: rocprofiler_context_id_t) -> Result<()> {
        // SAFETY: the SDK checks the id, and the HSA runtime is never shut down under it.
        let started = unsafe { call!(self, rocprofiler_start_context(context)) };
        if started.is_err() {
            // A failed start leaves the context active, and a second would then succeed idly.
            let _ = self.stop(context);
        }
        started
    }

    pub(crate) fn stop(&self, context: rocprofiler_context_id_t) -> Result<()> {
        // SAFETY: as in `start`.
        unsafe { call!(self, rocprofiler_stop_context(context)) }
    }

    /// Registers with the SDK, which runs `prepare`: the one time that contexts can be made.
    ///
    /// # Safety
    /// No other thread uses the environment.
    pub(crate) unsafe fn configure(&self, prepare: impl FnOnce() + Send + 'static) -> Result<()> {
        *lock(&PREPARE) = Some(Box::new(prepare));
        // SAFETY: the callback keeps the SDK's contract, and the caller answers for its `setenv`.
        let configured = unsafe { call!(self, rocprofiler_force_configure(configure)) };
        if lock(&PREPARE).take().is_some() {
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
            unsafe { std::env::set_var(LIBRARY, self.api.library().path()) };
        }
        configured
    }
}

/// A status as today's releases number it. SDK 0.5 put a new one in the middle.
fn renumbered(code: Code, version: [u32; 3]) -> Code {
    let inserted = Code::ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO;
    let moved = version < [0, 5, 0] && code.0 >= inserted.0;
    rocprofiler_status_t(code.0.saturating_add(moved.into()))
}

impl fmt::Display for Sdk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.version;
        write!(f, "rocprofiler-sdk {major}.{minor}.{patch}")
    }
}

static PREPARE: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

unsafe extern "C" fn configure(
    _version: u32,
    _version_text: *const c_char,
    _priority: u32,
    client: *mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t {
    // SAFETY: the SDK passes its record of this client, for us to name. It begins with its size,
    // or else with a null name; then its handle lies where `name` does now, and must be kept.
    unsafe {
        match client.cast::<usize>().as_ref() {
            Some(1..) => (*client).name = c"rocm-safe".as_ptr(),
            _ => SHORT_IDS.store(true, Ordering::Release),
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
    use rocprofiler_intercept_table_t as Table;
    extern "C" fn attach(
        table: Table,
        _: u64,
        _: u64,
        _: *mut *mut c_void,
        _: u64,
        _: *mut c_void,
    ) {
        ATTACHED.fetch_or(table.0, Ordering::Release);
    }
    let prepare = lock(&PREPARE).take();
    if let (Some(sdk), Some(prepare)) = (SDK.get(), prepare) {
        let tables = Table::ROCPROFILER_HSA_TABLE.0 | Table::ROCPROFILER_HIP_RUNTIME_TABLE.0;
        let data = std::ptr::null_mut();
        // SAFETY: the callback reads no pointer. Should this fail, nothing counts as attached.
        let _ = unsafe {
            sdk.api
                .rocprofiler_at_intercept_table_registration(attach, tables, data)
        };
        prepare();
    }
    0
}

extern "C" fn finalize(_: *mut c_void) {
    FINALIZED.store(true, Ordering::Release);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_of_sdk_0_4_keep_their_meaning() {
        // In its header, KIND_NOT_FOUND is 4, CONFIGURATION_LOCKED 15 and FINALIZED 20.
        for (old, new) in [(4, 4), (15, 16), (20, 21), (u32::MAX, u32::MAX)] {
            assert_eq!(renumbered(rocprofiler_status_t(old), [0, 4, 0]).0, new);
            assert_eq!(renumbered(rocprofiler_status_t(new), [0, 5, 0]).0, new);
        }
    }
}
