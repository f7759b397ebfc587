//! The back end over rocprofiler-sdk: a context for each kind that was named in the set-up.

mod buffered;
mod callback;
mod markers;

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use rocprofiler_sys::*;

use super::domains::KERNELS;
use super::{Backend, DomainList, Domains, Record, sink};
use crate::error::{NotSupported, Reason};
use crate::profile::sdk::{Sdk, SdkAgent, TracingKind, hip, kernel_names};
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

type Runtimes = rocprofiler_intercept_table_t;

const COPIES: &str = "memory_copy";
/// The runtimes start before any session can, so this kind is always listened to.
const STARTS: &str = "runtime_initialization";

/// One kind's context. It is never freed: callbacks come even after `main` has returned.
#[derive(Debug)]
pub(super) struct Subscription {
    sdk: &'static Sdk,
    kind: &'static TracingKind,
    context: rocprofiler_context_id_t,
    buffer: OnceLock<rocprofiler_buffer_id_t>,
    /// How many records the buffer has discarded, as last reported.
    discarded: AtomicU64,
    gpus: Vec<SdkAgent>,
    /// The records of [`STARTS`], kept for the first session that asks.
    backlog: Lock<Vec<Record>>,
}

/// What the set-up came to.
struct Prepared {
    subscriptions: OnceLock<Result<Vec<&'static Subscription>>>,
    obstacle: Lock<Option<String>>,
}

static PREPARED: Prepared = Prepared {
    subscriptions: OnceLock::new(),
    obstacle: Lock::new(Rank::Trace, None),
};

/// Notes why the set-up could not use the SDK.
pub(crate) fn without_sdk(why: &str) {
    *PREPARED.obstacle.lock() = Some(why.to_owned());
}

fn reported(sdk: &'static Sdk) -> Result<Domains> {
    let names = sdk
        .tracing_kinds()?
        .iter()
        .map(|kind| &*kind.name)
        .collect();
    Ok(Domains::new(Backend::Sdk, sdk.to_string(), names))
}

/// The kinds that a list means to this SDK, if it can be set up for them.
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
    if unsafe { crate::profile::sdk::survives(trial) }? {
        return Ok(names);
    }
    let why = format!("the kernel driver does not give every GPU's events, on which {sdk} aborts");
    Err(Error::not_supported(what, Reason::Device, why))
}

/// Makes the contexts. Runs inside the SDK's initializer.
pub(crate) fn prepare(sdk: &'static Sdk, names: &[&str]) {
    let wanted = |kind: &&TracingKind| names.contains(&&*kind.name);
    let create = |kind: &'static TracingKind| {
        Subscription::create(sdk, kind).map_err(|error| {
            let (what, why) = (
                format!("tracing {}", kind.name),
                format!("{sdk} refuses it"),
            );
            let refused = NotSupported::new(what, Reason::LibraryVersion, why);
            match error.status() {
                Some(status) => Error::NotSupported(refused.with_status(status)),
                None => error,
            }
        })
    };
    PREPARED.subscriptions.get_or_init(|| {
        sdk.tracing_kinds()?
            .iter()
            .filter(wanted)
            .map(create)
            .collect()
    });
}

/// The SDK's answer, or why it cannot give one.
pub(super) enum Answer<T> {
    Given(T),
    Obstacle(String),
}

fn usable() -> Answer<&'static Sdk> {
    let noted = PREPARED
        .obstacle
        .lock()
        .clone()
        .filter(|_| PREPARED.subscriptions.get().is_none());
    match (noted, Sdk::loaded()) {
        (Some(why), _) => Answer::Obstacle(why),
        (None, None) => Answer::Obstacle(crate::profile::sdk::absence().unwrap_or_else(not_set_up)),
        (None, Some(sdk))
            if PREPARED.subscriptions.get().is_some()
                && !sdk.is_attached(Runtimes::ROCPROFILER_HSA_TABLE) =>
        {
            Answer::Obstacle(format!(
                "{sdk} cannot attach to HSA. {}",
                crate::profile::sdk::UNATTACHED
            ))
        }
        (None, Some(sdk)) => Answer::Given(sdk),
    }
}

fn not_set_up() -> String {
    "rocprofiler-sdk was not set up for this list. Pass it to `ProfilerSetup::trace`".to_owned()
}

pub(super) fn domains() -> Result<Answer<Domains>> {
    Ok(match usable() {
        Answer::Given(sdk) => Answer::Given(reported(sdk)?),
        Answer::Obstacle(why) => Answer::Obstacle(why),
    })
}

/// The services that trace a list.
#[derive(Debug)]
pub(super) struct Subscriptions {
    sdk: &'static Sdk,
    all: Vec<&'static Subscription>,
}

impl Subscriptions {
    pub(super) fn of(list: &DomainList) -> Result<Answer<Self>> {
        let sdk = match usable() {
            Answer::Given(sdk) => sdk,
            Answer::Obstacle(why) => return Ok(Answer::Obstacle(why)),
        };
        let names = reported(sdk)?.select(list, None)?;
        let prepared = PREPARED.subscriptions.get().cloned().transpose()?;
        let mut all = prepared.unwrap_or_default();
        all.retain(|subscription| names.contains(&&*subscription.kind.name));
        if all.len() < names.len() {
            return Ok(Answer::Obstacle(not_set_up()));
        }
        let needs_hip = names.iter().any(|name| name.starts_with("hip_"));
        if needs_hip && !sdk.is_attached(Runtimes::ROCPROFILER_HIP_RUNTIME_TABLE) {
            let why = format!(
                "{sdk} cannot attach to HIP. {}",
                crate::profile::sdk::UNATTACHED
            );
            return Ok(Answer::Obstacle(why));
        }
        Ok(Answer::Given(Self { sdk, all }))
    }

    pub(super) fn has(&self, kind: &str) -> bool {
        self.all
            .iter()
            .any(|subscription| subscription.kind.name == kind)
    }

    fn switched(&self) -> impl Iterator<Item = rocprofiler_context_id_t> {
        let all = self
            .all
            .iter()
            .filter(|subscription| !subscription.is_always_on());
        all.map(|subscription| subscription.context)
    }

    pub(super) fn start(&self) -> Result<()> {
        let _permit = self.sdk.permit()?;
        self.switched().try_for_each(|id| self.sdk.start(id))
    }

    /// Empties the buffers into the sink, and gives the records that came before the session.
    pub(super) fn flush(&self) -> Result<Vec<Record>> {
        let _permit = self.sdk.permit()?;
        let mut early = Vec::new();
        for subscription in &self.all {
            subscription.flush()?;
            early.append(&mut subscription.backlog.lock());
        }
        Ok(early)
    }

    /// Waits for the kernels and copies that have begun. The sink is closed.
    pub(super) fn finish(&self) -> Result<()> {
        drop(self.sdk.permit()?);
        if self.has(KERNELS) || self.has(COPIES) {
            hip::synchronize_for_trace()?;
            sink::settle(|_| true);
        }
        Ok(())
    }

    pub(super) fn stop(&self) {
        if let Ok(_permit) = self.sdk.permit() {
            self.switched().for_each(|id| drop(self.sdk.stop(id)));
            // What is left in a buffer must not reach the next session.
            self.all
                .iter()
                .for_each(|subscription| drop(subscription.flush()));
        }
    }
}

impl Subscription {
    fn create(sdk: &'static Sdk, kind: &'static TracingKind) -> Result<&'static Self> {
        let subscription: &Self = Box::leak(Box::new(Self {
            sdk,
            kind,
            context: sdk.create_context()?,
            buffer: OnceLock::new(),
            discarded: AtomicU64::new(0),
            gpus: sdk.gpus()?,
            backlog: Lock::new(Rank::Trace, Vec::new()),
        }));
        match kind.buffered {
            true => subscription.listen_by_buffer()?,
            false => sdk.listen(subscription.context, kind, subscription)?,
        }
        if kind.name == KERNELS {
            kernel_names::listen(sdk)?;
        }
        if subscription.is_always_on() {
            sdk.start(subscription.context)?;
        }
        Ok(subscription)
    }

    fn is_always_on(&self) -> bool {
        !self.kind.buffered && self.kind.name == STARTS
    }
}
