//! The process's one session with rocprofiler-sdk, which `counters` and `trace` share.

mod agents;
mod guards;
pub(crate) mod hip;
pub(crate) mod kernel_names;
mod kinds;
mod mask;
mod notices;
mod registration;
mod visibility;

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;
use std::time::Duration;

use rocprofiler_sys::*;

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::runtime::call::{Callable, call};
use crate::runtime::startup;
use crate::runtime::{Client, Lock, Permit, Rank};
pub(crate) use crate::types::text::borrow as text;
use crate::{Error, Result, Version};
pub(crate) use agents::SdkAgent;
pub(crate) use guards::{check_early, other_tool, survives};
pub(crate) use kinds::TracingKind;
pub(crate) use notices::{ENTER, EXIT, Notice, Subscriber, whole_payload};
use registration::Registration;

pub(crate) type SdkStatus = rocprofiler_status_t;
pub(crate) const SUCCESS: SdkStatus = SdkStatus::ROCPROFILER_STATUS_SUCCESS;

/// How long to wait for a record that is due, once the GPU is done and no other comes.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

/// The loaded SDK. It displays as its name and version.
#[derive(Debug)]
pub(crate) struct Sdk {
    api: &'static Rocprofiler,
    pub(crate) version: Version,
    registration: Registration,
    kinds: OnceLock<Result<Vec<TracingKind>>>,
    /// Held to start or stop a context (`Workaround::StartsCollide`).
    switching: Lock<()>,
}

static SDK: OnceLock<Sdk> = OnceLock::new();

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
        let mut sdk = Self {
            api,
            version: Version::new(0, 0, 0),
            registration: Registration::new(),
            kinds: OnceLock::new(),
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

    #[cold]
    fn error(&self, function: &'static str, code: SdkStatus) -> Error {
        let status = Status::new(Library::Rocprofiler, function, code.0);
        // SAFETY: for any status, the call gives null or a string literal.
        let said = unsafe { self.rocprofiler_get_status_string(code).map(|s| text(s)) };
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

    /// Leave to call the SDK. Fails where a call would hang or crash.
    pub(crate) fn permit(&self) -> Result<Permit> {
        let permit = Permit::new(self.client())?;
        if self.has_shut_down() {
            let message = format!("{self} has shut down, as it does when the process exits");
            return Err(Error::invalid_state(message));
        }
        Ok(permit)
    }

    /// Only inside the `prepare` of [`Sdk::configure`].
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

/// Whether the SDK answered `code`.
pub(crate) fn gave(error: &Error, code: SdkStatus) -> bool {
    error.status().is_some_and(|status| status.code() == code.0)
}

/// A status as today's releases number it. SDK 0.5 put a new one in the middle.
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
            assert_eq!(
                renumbered(rocprofiler_status_t(old), Version::new(0, 4, 0)).0,
                new
            );
            assert_eq!(
                renumbered(rocprofiler_status_t(new), Version::new(0, 5, 0)).0,
                new
            );
        }
    }
}
