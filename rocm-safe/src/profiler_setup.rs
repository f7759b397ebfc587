//! The one call that sets rocprofiler-sdk up, for counters and tracing alike.

use std::sync::Mutex;

use crate::profiler::{self, Sdk};
use crate::trace::{self, DomainList};
use crate::{Error, Result, counters, hsa};

/// Sets up rocprofiler-sdk, for [`counters`] and for [`trace`].
///
/// The SDK can be set up once in a process, and only before HIP or HSA starts. So say here all that
/// the program may want later. Tracing HIP's calls and kernels works without this, through HIP.
///
/// ```no_run
/// use rocm_safe::{ProfilerSetup, trace::Session};
///
/// // SAFETY: this is the start of `main`, and there is no other thread.
/// unsafe { ProfilerSetup::new().trace("hip_api, kernel_dispatch").install() }?;
/// println!("tracing through {}", Session::start("kernel_dispatch")?.backend());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is set up until `install` is called"]
pub struct ProfilerSetup {
    counters: bool,
    domains: Option<String>,
}

impl ProfilerSetup {
    /// Asks for nothing yet. Installing this only loads the SDK, if there is one, so that the lists
    /// of counters and of domains are its own. That starts no runtime, and may be done at any time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Prepares to count on every visible GPU.
    pub fn counters(mut self) -> Self {
        self.counters = true;
        self
    }

    /// Prepares to trace the domains of a [`DomainList`]. A session may then use any of them.
    /// Calling this again adds to the list.
    pub fn trace(mut self, domains: impl AsRef<str>) -> Self {
        let list = self.domains.get_or_insert_default();
        list.extend([domains.as_ref(), " "]);
        self
    }

    /// Loads and configures the SDK, starts the runtimes, and checks that it can see into them.
    ///
    /// Tracing needs no SDK if HIP's own hook has the domains. Unless only tracing is asked for, the
    /// SDK's counter definitions are tried in a short-lived forked child, because it aborts on bad
    /// ones.
    ///
    /// # Safety
    /// No other thread may read or write the environment during the call, as for
    /// [`std::env::set_var`]; many C functions read it. Call this first thing in `main`.
    ///
    /// The SDK sets `GLOG_*`, `ROCPROFILER_REGISTER_FORCE_LOAD` and
    /// `HSA_TOOLS_ROCPROFILER_V1_TOOLS`. This call sets `ROCPROFILER_REGISTER_LIBRARY`, without
    /// which a child process that uses HIP could abort.
    ///
    /// # Errors
    /// - [`Error::NotSupported`] for a domain that is not there; for counters, if the SDK is absent,
    ///   is older than 1.0, lacks its definitions, or cannot attach to this build of ROCm.
    /// - [`Error::InvalidState`] if HIP or HSA has started, or, for counters, if another tool has
    ///   the SDK.
    /// - [`Error::Parse`] for a malformed list, and [`Error::InvalidArgument`] for a
    ///   `ROCPROFILER_LOG_LEVEL` on which the SDK would abort.
    /// - Those of [`hsa::gpus`].
    #[doc(alias = "rocprofiler_force_configure")]
    pub unsafe fn install(self) -> Result<()> {
        static INSTALLING: Mutex<()> = Mutex::new(());
        let domains = self.domains.as_deref().map(str::trim_end);
        let domains: Option<DomainList> = domains.map(str::parse).transpose()?;
        crate::process::check_not_forked()?;
        let _installing = profiler::lock(&INSTALLING);
        if self.counters || domains.is_some() {
            profiler::check_early()?;
        }
        // SAFETY: the caller's promise.
        match unsafe { Sdk::load("counting") } {
            // SAFETY: the caller's promise.
            Ok(sdk) => unsafe { configure(sdk, self.counters, domains.as_ref()) }?,
            Err(Error::NotSupported(absent)) if !self.counters => trace::without_sdk(absent.why()),
            Err(error) => return Err(error),
        }
        domains.as_ref().map_or(Ok(()), trace::check)
    }
}

/// # Safety
/// No other thread uses the environment.
unsafe fn configure(sdk: &'static Sdk, count: bool, domains: Option<&DomainList>) -> Result<()> {
    // What can be refused is refused before the process's one configuration is spent.
    let kinds = domains.map(|list| trace::select(sdk, list)).transpose()?;
    if count {
        counters::vet(sdk)?;
    } else if kinds.is_none() {
        // The listings give the verdict.
        let _ = counters::vet(sdk);
        return Ok(());
    }
    let tracing = kinds.is_some();
    let prepare = move || {
        if count {
            counters::prepare(sdk);
        }
        if let Some(kinds) = kinds {
            trace::prepare(sdk, &kinds);
        }
    };
    // SAFETY: the caller's promise.
    match unsafe { sdk.configure(prepare) } {
        Err(taken) if !count => {
            trace::without_sdk(&taken.to_string());
            return Ok(());
        }
        configured => configured?,
    }
    // The SDK changes the environment again as HSA attaches, so that must happen in this call.
    if tracing {
        profiler::hip::devices()?;
    }
    hsa::gpus()?;
    if count {
        counters::check()?;
    }
    Ok(())
}
