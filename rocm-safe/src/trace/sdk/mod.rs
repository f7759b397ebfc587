//! The back end over rocprofiler-sdk: a context for each kind that was named in the set-up.

mod buffered;
mod callback;
mod kinds;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use rocprofiler_sys::*;

use super::domains::KERNELS;
use super::{Backend, DomainList, Domains, Record, sink};
use crate::error::{NotSupported, Reason};
use crate::profiler::{self, Gpu, Sdk, hip, lock};
use crate::{Error, Result};
use kinds::Kind;

type Table = rocprofiler_intercept_table_t;

const COPIES: &str = "memory_copy";
/// Kernels' names come only as their code is loaded, so this kind is always listened to.
const SYMBOLS: &str = "code_object";
/// The runtimes start before any session can, so this one is too.
const STARTS: &str = "runtime_initialization";

/// One kind's context. It is never freed: callbacks come even after `main` has returned.
#[derive(Debug)]
pub(super) struct Service {
    sdk: &'static Sdk,
    kind: &'static Kind,
    context: rocprofiler_context_id_t,
    buffer: OnceLock<rocprofiler_buffer_id_t>,
    /// How many records the buffer has discarded, as last reported.
    discarded: AtomicU64,
    gpus: Vec<Gpu>,
    /// The records of [`STARTS`], kept for the first session that asks.
    backlog: Mutex<Vec<Record>>,
}

static SERVICES: OnceLock<Result<Vec<&'static Service>>> = OnceLock::new();
static OBSTACLE: Mutex<Option<String>> = Mutex::new(None);

/// Notes why the set-up could not use the SDK.
pub(crate) fn without_sdk(why: &str) {
    *lock(&OBSTACLE) = Some(why.to_owned());
}

fn reported(sdk: &Sdk) -> Result<Domains> {
    let names = kinds::all(sdk)?.iter().map(|kind| &*kind.name).collect();
    Ok(Domains::new(Backend::Sdk, sdk.to_string(), names))
}

/// The kinds that a list means to this SDK.
pub(crate) fn select(sdk: &Sdk, list: &DomainList) -> Result<BTreeSet<&'static str>> {
    reported(sdk)?.select(list, None)
}

/// Makes the contexts. Runs inside the SDK's initializer.
pub(crate) fn prepare(sdk: &'static Sdk, names: &BTreeSet<&str>) {
    let wanted = |kind: &&Kind| {
        names.contains(&*kind.name) || kind.name == SYMBOLS && names.contains(KERNELS)
    };
    let create = |kind: &'static Kind| {
        Service::create(sdk, kind).map_err(|error| {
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
    SERVICES.get_or_init(|| kinds::all(sdk)?.iter().filter(wanted).map(create).collect());
}

/// The SDK's answer, or why it cannot give one.
pub(super) enum Answer<T> {
    Given(T),
    Obstacle(String),
}

fn usable() -> Answer<&'static Sdk> {
    let noted = lock(&OBSTACLE).clone().filter(|_| SERVICES.get().is_none());
    match (noted, Sdk::loaded()) {
        (Some(why), _) => Answer::Obstacle(why),
        (None, None) => Answer::Obstacle(profiler::absence().unwrap_or_else(not_set_up)),
        (None, Some(sdk))
            if SERVICES.get().is_some() && !sdk.is_attached(Table::ROCPROFILER_HSA_TABLE) =>
        {
            Answer::Obstacle(format!(
                "{sdk} cannot attach to HSA. {}",
                profiler::UNATTACHED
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
pub(super) struct Services {
    sdk: &'static Sdk,
    all: Vec<&'static Service>,
}

impl Services {
    pub(super) fn of(list: &DomainList) -> Result<Answer<Self>> {
        let sdk = match usable() {
            Answer::Given(sdk) => sdk,
            Answer::Obstacle(why) => return Ok(Answer::Obstacle(why)),
        };
        let names = select(sdk, list)?;
        let prepared = SERVICES.get().cloned().transpose()?;
        let mut all = prepared.unwrap_or_default();
        all.retain(|service| names.contains(&*service.kind.name));
        if all.len() < names.len() {
            return Ok(Answer::Obstacle(not_set_up()));
        }
        let needs_hip = names.iter().any(|name| name.starts_with("hip_"));
        if needs_hip && !sdk.is_attached(Table::ROCPROFILER_HIP_RUNTIME_TABLE) {
            let why = format!("{sdk} cannot attach to HIP. {}", profiler::UNATTACHED);
            return Ok(Answer::Obstacle(why));
        }
        Ok(Answer::Given(Self { sdk, all }))
    }

    fn switched(&self) -> impl Iterator<Item = rocprofiler_context_id_t> {
        let all = self.all.iter().filter(|service| !service.is_always_on());
        all.map(|service| service.context)
    }

    pub(super) fn start(&self) -> Result<()> {
        self.sdk.check_alive()?;
        self.switched().try_for_each(|id| self.sdk.start(id))
    }

    /// Empties the buffers into the sink, and gives the records that came before the session.
    pub(super) fn flush(&self) -> Result<Vec<Record>> {
        self.sdk.check_alive()?;
        let mut early = Vec::new();
        for service in &self.all {
            service.flush()?;
            early.append(&mut lock(&service.backlog));
        }
        Ok(early)
    }

    /// Waits for the kernels and copies that have begun. The sink is closed.
    pub(super) fn finish(&self) -> Result<()> {
        self.sdk.check_alive()?;
        let on_gpu = |service: &&Service| [KERNELS, COPIES].contains(&&*service.kind.name);
        if self.all.iter().any(on_gpu) {
            hip::synchronize_for_trace()?;
            sink::settle(false);
        }
        Ok(())
    }

    pub(super) fn stop(&self) {
        if self.sdk.check_alive().is_ok() {
            self.switched().for_each(|id| drop(self.sdk.stop(id)));
            // What is left in a buffer must not reach the next session.
            self.all.iter().for_each(|service| drop(service.flush()));
        }
    }
}

impl Service {
    fn create(sdk: &'static Sdk, kind: &'static Kind) -> Result<&'static Self> {
        let service: &Self = Box::leak(Box::new(Self {
            sdk,
            kind,
            context: sdk.create_context()?,
            buffer: OnceLock::new(),
            discarded: AtomicU64::new(0),
            gpus: sdk.gpus()?,
            backlog: Mutex::default(),
        }));
        match kind.buffered {
            true => service.listen_by_buffer()?,
            false => service.listen_by_callback()?,
        }
        if service.is_always_on() {
            sdk.start(service.context)?;
        }
        Ok(service)
    }

    fn is_always_on(&self) -> bool {
        !self.kind.buffered && [SYMBOLS, STARTS].contains(&&*self.kind.name)
    }

    fn as_data(&'static self) -> *mut std::ffi::c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}
