//! The one call that sets rocprofiler-sdk up, for counters and tracing alike.

use super::counters::{self, Request};
use super::sdk::{Sdk, guards};
use super::trace::{self, DomainList};
use super::waiting;
use crate::runtime::{Client, Lock, Permit, Rank};
use crate::{Error, Result, hsa};

/// Sets up rocprofiler-sdk, for [`counters`] and for [`trace`].
///
/// The SDK can be set up once in a process, and only before HIP or HSA starts. So request here
/// everything that the program may use later. Counters need ROCm 6.4 or later, with rocprofiler-sdk
/// 0.6 or later. HIP's calls and kernels can also be traced with no SDK and no set-up.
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
    counters: Request,
    domains: Option<String>,
}

impl ProfilerSetup {
    /// An empty request. Installing it only loads the SDK, if there is one, so that the SDK's
    /// counters and domains can be listed. That starts no runtime, and works at any time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Prepares to count all that each visible GPU does, with [`CounterSet::start`](counters::CounterSet::start).
    ///
    /// The SDK holds each GPU's profiling lock until the process ends. On a shared machine,
    /// prefer [`counters_on`](Self::counters_on).
    ///
    /// ```no_run
    /// use rocm_safe::{Error, ProfilerSetup};
    ///
    /// // SAFETY: this is the start of `main`, and there is no other thread.
    /// match unsafe { ProfilerSetup::new().counters().install() } {
    ///     Ok(()) => println!("counters are on"),
    ///     Err(Error::NotSupported(lack)) => eprintln!("going on without counters: {}", lack.why()),
    ///     Err(other) => return Err(other),
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    #[doc(alias = "rocprofiler_configure_device_counting_service")]
    pub fn counters(mut self) -> Self {
        self.counters.every_gpu = true;
        self
    }

    /// As [`counters`](Self::counters), but only for these GPUs, by their index in [`hsa::gpus`].
    /// Calling this again adds to them.
    ///
    /// ```no_run
    /// use rocm_safe::counters::{CounterSet, Preset};
    /// use rocm_safe::{Error, ProfilerSetup};
    ///
    /// // SAFETY: this is the start of `main`, and there is no other thread.
    /// unsafe { ProfilerSetup::new().counters_on([1]).install() }?;
    ///
    /// CounterSet::new([Preset::WAVES.on(1)])?;
    /// // GPU 0 was left for others.
    /// assert!(matches!(CounterSet::new([Preset::WAVES.on(0)]), Err(Error::InvalidState(_))));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn counters_on(mut self, hsa_indices: impl IntoIterator<Item = usize>) -> Self {
        let gpus = self.counters.gpus.get_or_insert_default();
        gpus.extend(hsa_indices);
        self
    }

    /// Prepares to count each kernel by itself, on any visible GPU, with
    /// [`CounterSet::per_kernel`](counters::CounterSet::per_kernel).
    pub fn kernel_counters(mut self) -> Self {
        self.counters.per_kernel = true;
        self
    }

    /// Makes [`install`](Self::install) fail if the process lacks `CAP_PERFMON`. Without that, a
    /// GPU's counters leave out the work of other processes, and a monitor would read zeros.
    ///
    /// It implies [`counters`](Self::counters), unless [`counters_on`](Self::counters_on) names the
    /// GPUs.
    pub fn all_processes(mut self) -> Self {
        self.counters.all_processes = true;
        self
    }

    /// Prepares to trace the domains of a [`DomainList`]. A session may then use any of them.
    /// Calling this again adds to the list.
    ///
    /// Needs ROCm 6.2 or later, with rocprofiler-sdk, for a domain that HIP's own hook lacks.
    ///
    /// ```no_run
    /// use rocm_safe::trace::{Backend, Session};
    /// use rocm_safe::{ProfilerSetup, ResultExt};
    ///
    /// // Only rocprofiler-sdk traces the calls of HSA.
    /// // SAFETY: this is the start of `main`, and there is no other thread.
    /// let has_hsa = unsafe { ProfilerSetup::new().trace("hip_api, hsa_api").install() }.supported()?;
    /// let session = Session::start(if has_hsa.is_some() { "hip_api, hsa_api" } else { "hip_api" })?;
    /// assert_eq!(session.backend() == Backend::Sdk, has_hsa.is_some());
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn trace(mut self, domains: impl AsRef<str>) -> Self {
        let list = self.domains.get_or_insert_default();
        list.extend([domains.as_ref(), " "]);
        self
    }

    /// Loads and configures the SDK, starts the runtimes, and checks that it has attached to them.
    ///
    /// Tracing needs no SDK if HIP's own hook has the domains. The SDK aborts on malformed counter
    /// definitions, and on `kfd_*` domains that the driver lacks, so this call first tries those in
    /// a short-lived forked child.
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
    ///   is older than 0.6, lacks its definitions, or cannot attach to this build of ROCm.
    /// - [`Error::InvalidState`] if HIP or HSA has started, or, for counters, if another tool uses
    ///   the SDK.
    /// - [`Error::PermissionDenied`] for [`all_processes`](Self::all_processes).
    /// - [`Error::Parse`] for a malformed list, and [`Error::InvalidArgument`] for a GPU that is
    ///   not there, or a `ROCPROFILER_LOG_LEVEL` on which the SDK would abort.
    /// - Those of [`hsa::gpus`].
    #[doc(alias = "rocprofiler_force_configure")]
    pub unsafe fn install(self) -> Result<()> {
        static INSTALLING: Lock<()> = Lock::new(Rank::Install, ());
        let domains = self.domains.as_deref().map(str::trim_end);
        let domains: Option<DomainList> = domains.map(str::parse).transpose()?;
        let _permit = Permit::new(Client::Sdk)?;
        let _installing = INSTALLING.lock();
        let counting = Some(&self.counters).filter(|request| !request.is_empty());
        if counting.is_some() || domains.is_some() {
            guards::check_early()?;
        }
        // SAFETY: the caller's promise.
        match unsafe { Sdk::load() } {
            // SAFETY: the caller's promise.
            Ok(sdk) => unsafe { configure(sdk, counting, domains.as_ref()) }?,
            Err(Error::NotSupported(absent)) if counting.is_none() => {
                trace::without_sdk(absent.why())
            }
            Err(error) => return Err(error),
        }
        domains.as_ref().map_or(Ok(()), trace::check)
    }
}

/// # Safety
/// No other thread uses the environment.
unsafe fn configure(
    sdk: &'static Sdk,
    counting: Option<&Request>,
    domains: Option<&DomainList>,
) -> Result<()> {
    // The SDK can be configured only once, so validate first: after an error the caller can retry.
    // SAFETY: the caller's promise.
    let kinds = domains
        .map(|list| unsafe { trace::select(sdk, list) })
        .transpose()?;
    let validated = counting.map(|request| request.validate(sdk)).transpose()?;
    let count = validated.is_some();
    if !count && kinds.is_none() {
        // The result is kept, and `native_counters` and `presets` report it.
        let _ = counters::vet(sdk);
        return Ok(());
    }
    let tracing = kinds.is_some();
    let prepare = move || {
        if let Some(validated) = validated {
            validated.prepare(sdk);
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
        waiting::hip_devices()?;
    }
    hsa::gpus()?;
    if count {
        counters::check()?;
    }
    Ok(())
}
