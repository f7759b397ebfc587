//! The loaded SDK: its statuses, its state, and starting and stopping its contexts.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use rocprofiler_sys::*;

use super::guards;
use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::runtime::call::{Callable, call};
use crate::runtime::{Client, Lock, Permit, Rank, startup};
use crate::types::text;
use crate::{Error, Result, Version};

pub(crate) type SdkStatus = rocprofiler_status_t;
pub(crate) const SUCCESS: SdkStatus = SdkStatus::ROCPROFILER_STATUS_SUCCESS;

/// A runtime that the SDK attaches to. The values are those of `rocprofiler_intercept_table_t`.
#[derive(Clone, Copy)]
pub(crate) enum Runtime {
    Hsa = rocprofiler_intercept_table_t::ROCPROFILER_HSA_TABLE.0 as isize,
    Hip = rocprofiler_intercept_table_t::ROCPROFILER_HIP_RUNTIME_TABLE.0 as isize,
}

/// The loaded SDK. It displays as its name and version.
#[derive(Debug)]
pub(crate) struct Sdk {
    api: &'static Rocprofiler,
    pub(crate) version: Version,
    /// A bit for each [`Runtime`] that has given the SDK its function table.
    pub(super) attached: AtomicI32,
    pub(super) short_ids: AtomicBool,
    pub(super) finalized: AtomicBool,
    /// Held to start or stop a context (`Workaround::StartsCollide`).
    switching: Lock<()>,
}

static SDK: OnceLock<Sdk> = OnceLock::new();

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
    pub(crate) unsafe fn load() -> Result<&'static Self> {
        let absent = |why| Error::not_supported("counting", Reason::MissingLibrary, why);
        if let Some(why) = absence() {
            return Err(absent(why));
        }
        guards::check_log_level()?;
        // SAFETY: the caller's promise, and the log level is one that the SDK knows.
        let api = unsafe { rocprofiler_sys::load() }.map_err(|error| absent(error.to_string()))?;
        let mut sdk = Self {
            api,
            version: Version::new(0, 0, 0),
            attached: AtomicI32::new(0),
            short_ids: AtomicBool::new(false),
            finalized: AtomicBool::new(false),
            switching: Lock::new(Rank::SdkContexts, ()),
        };
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        // SAFETY: the three pointers are valid.
        unsafe { call!(sdk.rocprofiler_get_version(&mut major, &mut minor, &mut patch)) }?;
        sdk.version = Version::new(major, minor, patch);
        Ok(SDK.get_or_init(|| sdk))
    }

    pub(crate) fn is_before(&self, major: u32, minor: u32) -> bool {
        self.version < Version::new(major, minor, 0)
    }

    /// Whether correlation ids lack the field `ancestor`. It was added during 0.7, so the version
    /// does not tell. The answer is known once [`Sdk::configure`] has begun.
    pub(crate) fn has_short_ids(&self) -> bool {
        self.is_before(1, 0) && self.short_ids.load(Ordering::Acquire)
    }

    /// Says why, if the SDK has not attached to a runtime. Its calls then succeed but see nothing.
    pub(crate) fn check_attached(&self, runtime: Runtime) -> Result<(), String> {
        let name = match runtime {
            _ if self.attached.load(Ordering::Acquire) & runtime as i32 != 0 => return Ok(()),
            Runtime::Hsa => "HSA",
            Runtime::Hip => "HIP",
        };
        Err(format!(
            "{self} cannot attach to {name}. That needs a ROCm built with rocprofiler-register \
             (AMD's is; Debian's and conda-forge's are not), ROCPROFILER_REGISTER_ENABLED not set \
             to 0, and no call of the runtime before `ProfilerSetup::install`"
        ))
    }

    fn error(&self, function: &'static str, code: SdkStatus) -> Error {
        let status = Status::new(Library::Rocprofiler, function, code.0);
        // SAFETY: for any status, the call gives null or a string literal.
        let said = unsafe {
            self.rocprofiler_get_status_string(code)
                .map(|s| text::borrow(s))
        };
        let said = said.ok().filter(|said| !said.is_empty());
        let message = format!("{self}: {}", said.unwrap_or("the call failed".into()));
        let unsupported = |reason| {
            let absent = NotSupported::new(function, reason, &message);
            Error::NotSupported(absent.with_status(status))
        };
        let detail = Detail::new(&message).with_status(status);
        match renumbered(code, self.version) {
            SdkStatus::ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED
            | SdkStatus::ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI => {
                unsupported(Reason::LibraryVersion)
            }
            SdkStatus::ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED => {
                unsupported(Reason::Architecture)
            }
            SdkStatus::ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED => {
                Error::PermissionDenied(detail)
            }
            SdkStatus::ROCPROFILER_STATUS_ERROR_FINALIZED
            | SdkStatus::ROCPROFILER_STATUS_ERROR_CONTEXT_CONFLICT
            | SdkStatus::ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED => {
                Error::InvalidState(detail)
            }
            _ => Error::Call(detail),
        }
    }

    /// Hold this while calling the SDK. Fails in a forked child or during exit, where a call would
    /// hang or crash.
    pub(crate) fn permit(&self) -> Result<Permit> {
        let permit = Permit::new(self.client())?;
        if self.finalized.load(Ordering::Acquire) {
            let message = format!("{self} has shut down, as it does when the process exits");
            return Err(Error::invalid_state(message));
        }
        Ok(permit)
    }

    /// Works only inside the `prepare` closure of [`Sdk::configure`].
    pub(crate) fn create_context(&self) -> Result<rocprofiler_context_id_t> {
        let mut context = rocprofiler_context_id_t::default();
        // SAFETY: the pointer is valid.
        unsafe { call!(self.rocprofiler_create_context(&mut context)) }?;
        Ok(context)
    }

    pub(crate) fn start(&self, context: rocprofiler_context_id_t) -> Result<()> {
        let switching = self.switching.lock();
        // SAFETY: the SDK checks the id, and the HSA runtime is never shut down under it.
        let started = unsafe { call!(self.rocprofiler_start_context(context)) };
        drop(switching);
        if started.is_err() {
            // `Workaround::FailedStartStaysActive`
            let _ = self.stop(context);
        }
        started
    }

    pub(crate) fn stop(&self, context: rocprofiler_context_id_t) -> Result<()> {
        let _switching = self.switching.lock();
        // SAFETY: as in `start`.
        unsafe { call!(self.rocprofiler_stop_context(context)) }
    }
}

impl Deref for Sdk {
    type Target = Rocprofiler;

    fn deref(&self) -> &Rocprofiler {
        self.api
    }
}

impl Callable for Sdk {
    type Status = SdkStatus;
    type Outcome = Result<()>;

    fn client(&self) -> Client {
        Client::Sdk
    }

    fn judge(
        &self,
        function: &'static str,
        returned: Result<SdkStatus, MissingSymbol>,
    ) -> Result<()> {
        match returned.map_err(startup::missing)? {
            SUCCESS => Ok(()),
            code => Err(self.error(function, code)),
        }
    }
}

/// An array that the SDK passes to a callback. An empty one may be null.
///
/// # Safety
/// `first` points to `count` elements that last for `'a`.
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if first.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(first, count) }
}

pub(crate) fn threads(size: rocprofiler_dim3_t) -> [u32; 3] {
    [size.x, size.y, size.z]
}

/// Whether the error is the SDK's status `code`.
pub(crate) fn gave(error: &Error, code: SdkStatus) -> bool {
    error.status().is_some_and(|status| status.code() == code.0)
}

/// Converts a status to today's numbering. SDK 0.5 inserted a status, which moved the later ones.
fn renumbered(code: SdkStatus, version: Version) -> SdkStatus {
    let inserted = SdkStatus::ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO;
    let moved = version < Version::new(0, 5, 0) && code.0 >= inserted.0;
    rocprofiler_status_t(code.0.saturating_add(moved.into()))
}

impl fmt::Display for Sdk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rocprofiler-sdk {}", self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_of_sdk_0_4_keep_their_meaning() {
        // In its header, KIND_NOT_FOUND is 4, CONFIGURATION_LOCKED 15 and FINALIZED 20.
        for (old, new) in [(4, 4), (15, 16), (20, 21), (u32::MAX, u32::MAX)] {
            let today =
                |code, minor| renumbered(rocprofiler_status_t(code), Version::new(0, minor, 0));
            assert_eq!((today(old, 4).0, today(new, 5).0), (new, new));
        }
    }
}
