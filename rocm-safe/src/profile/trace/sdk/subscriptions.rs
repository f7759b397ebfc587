//! An SDK context for each tracing kind that the set-up named, and their use by a session.

use std::sync::OnceLock;

use rocprofiler_sys::*;

use super::buffered;
use super::callback::{self, BACKLOG, COPIES, STARTS};
use crate::error::{NotSupported, Reason};
use crate::profile::sdk::{Runtime, Sdk, TracingKind, absence, guards, kernel_names};
use crate::profile::trace::domains::KERNELS;
use crate::profile::trace::{Backend, DomainList, Domains, Record, sink};
use crate::profile::waiting;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// `Err` says why the SDK cannot be used. It is no failure yet, since HIP's hook may do instead.
type IfUsable<T> = Result<T, String>;

const NOT_SET_UP: &str =
    "rocprofiler-sdk was not set up for this list. Pass it to `ProfilerSetup::trace`";

/// The contexts that the set-up created.
static PREPARED: OnceLock<Result<Vec<Subscription>>> = OnceLock::new();
/// Why the set-up could not use the SDK.
static OBSTACLE: Lock<Option<String>> = Lock::new(Rank::Trace, None);

/// One kind's context.
#[derive(Clone, Copy, Debug)]
struct Subscription {
    kind: &'static TracingKind,
    context: rocprofiler_context_id_t,
    buffer: Option<rocprofiler_buffer_id_t>,
}

impl Subscription {
    fn create(sdk: &'static Sdk, kind: &'static TracingKind) -> Result<Self> {
        let (context, mut buffer) = (sdk.create_context()?, None);
        match kind.buffered {
            true => buffer = Some(buffered::listen(sdk, context, kind)?),
            false => callback::listen(sdk, context, kind)?,
        }
        if kind.name == KERNELS {
            kernel_names::listen(sdk)?;
        }
        let subscription = Self {
            kind,
            context,
            buffer,
        };
        if subscription.is_always_on() {
            sdk.start(context)?;
        }
        Ok(subscription)
    }

    fn is_always_on(&self) -> bool {
        !self.kind.buffered && self.kind.name == STARTS
    }

    fn flush(&self, sdk: &Sdk) -> Result<()> {
        // SAFETY: the SDK checks the id.
        let flush = |id| unsafe { call!(sdk.rocprofiler_flush_buffer(id)) };
        self.buffer.map_or(Ok(()), flush)
    }
}

/// Notes why the set-up could not use the SDK.
pub(crate) fn without_sdk(why: &str) {
    *OBSTACLE.lock() = Some(why.to_owned());
}

fn reported(sdk: &Sdk) -> Result<Domains> {
    Ok(Domains {
        backend: Backend::Sdk,
        library: sdk.to_string(),
        kinds: sdk.tracing_kinds()?.iter().map(|it| &*it.name).collect(),
    })
}

/// Expands a list into this SDK's kinds, and fails if it cannot be set up for them.
///
/// # Safety
/// No other thread uses the environment.
pub(crate) unsafe fn select(sdk: &'static Sdk, list: &DomainList) -> Result<Vec<&'static str>> {
    let names = reported(sdk)?.select(list, None)?;
    let mut from_driver = names.clone();
    from_driver.retain(|name| name.starts_with("kfd_") || *name == "page_migration");
    if from_driver.is_empty() {
        return Ok(names);
    }
    // `Workaround::DriverEventsAbort`
    let what = format!("tracing {}", from_driver.join(" and "));
    // SAFETY: the caller's promise. Other tools must not run in the trial too.
    let trial = || unsafe {
        std::env::remove_var("ROCP_TOOL_LIBRARIES");
        let _ = sdk.configure(move || prepare(sdk, &from_driver));
    };
    // SAFETY: no other thread is in the SDK or in its set-up, which has not happened yet.
    if unsafe { guards::survives(trial) }? {
        return Ok(names);
    }
    let why = format!("the kernel driver does not give every GPU's events, on which {sdk} aborts");
    Err(Error::not_supported(what, Reason::Device, why))
}

/// Creates the contexts. Runs as the `prepare` closure of [`Sdk::configure`].
pub(crate) fn prepare(sdk: &'static Sdk, names: &[&str]) {
    let wanted = |kind: &&TracingKind| names.contains(&&*kind.name);
    let create = |kind: &'static TracingKind| {
        Subscription::create(sdk, kind).map_err(|error| {
            let what = format!("tracing {}", kind.name);
            let refused =
                NotSupported::new(what, Reason::LibraryVersion, format!("{sdk} refuses it"));
            match error.status() {
                Some(status) => Error::NotSupported(refused.with_status(status)),
                None => error,
            }
        })
    };
    PREPARED.get_or_init(|| {
        let kinds = sdk.tracing_kinds()?.iter();
        kinds.filter(wanted).map(create).collect()
    });
}

fn usable() -> IfUsable<&'static Sdk> {
    let is_prepared = PREPARED.get().is_some();
    if !is_prepared && let Some(why) = OBSTACLE.lock().clone() {
        return Err(why);
    }
    let sdk = Sdk::loaded().ok_or_else(|| absence().unwrap_or(NOT_SET_UP.to_owned()))?;
    if is_prepared {
        sdk.check_attached(Runtime::Hsa)?;
    }
    Ok(sdk)
}

pub(crate) fn domains() -> IfUsable<Result<Domains>> {
    usable().map(reported)
}

/// The contexts that one session uses.
#[derive(Debug)]
pub(crate) struct Subscriptions {
    sdk: &'static Sdk,
    all: Vec<Subscription>,
}

impl Subscriptions {
    pub(crate) fn of(list: &DomainList) -> Result<IfUsable<Self>> {
        let sdk = match usable() {
            Ok(sdk) => sdk,
            Err(why) => return Ok(Err(why)),
        };
        let names = reported(sdk)?.select(list, None)?;
        let mut all = PREPARED.get().cloned().transpose()?.unwrap_or_default();
        all.retain(|it| names.contains(&&*it.kind.name));
        if all.len() < names.len() {
            return Ok(Err(NOT_SET_UP.to_owned()));
        }
        let reports = names.iter().try_for_each(|&name| match name {
            "rccl_api" => guards::check_rccl_reports(),
            _ if name.starts_with("hip_") => sdk.check_attached(Runtime::Hip),
            _ => Ok(()),
        });
        Ok(reports.map(|()| Self { sdk, all }))
    }

    pub(crate) fn has(&self, kind: &str) -> bool {
        self.all.iter().any(|it| it.kind.name == kind)
    }

    /// The contexts that a session starts and stops.
    fn switched(&self) -> impl Iterator<Item = rocprofiler_context_id_t> {
        let all = self.all.iter().filter(|it| !it.is_always_on());
        all.map(|it| it.context)
    }

    pub(crate) fn start(&self) -> Result<()> {
        let _permit = self.sdk.permit()?;
        self.switched().try_for_each(|id| self.sdk.start(id))
    }

    /// Empties the buffers into the sink, and returns the records from before the session.
    pub(crate) fn flush(&self) -> Result<Vec<Record>> {
        let _permit = self.sdk.permit()?;
        self.all.iter().try_for_each(|it| it.flush(self.sdk))?;
        let early = || std::mem::take(&mut *BACKLOG.lock());
        Ok(self.has(STARTS).then(early).unwrap_or_default())
    }

    /// Waits for the records of the kernels and copies that were queued. Close the sink first.
    pub(crate) fn finish(&self) -> Result<()> {
        drop(self.sdk.permit()?);
        if self.has(KERNELS) || self.has(COPIES) {
            waiting::synchronize_for_trace()?;
            sink::settle(|_| true);
        }
        Ok(())
    }

    pub(crate) fn stop(&self) {
        if let Ok(_permit) = self.sdk.permit() {
            self.switched().for_each(|id| drop(self.sdk.stop(id)));
            // What is left in a buffer must not reach the next session.
            self.all.iter().for_each(|it| drop(it.flush(self.sdk)));
        }
    }
}
