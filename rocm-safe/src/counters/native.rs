//! The native counters of a GPU, as the SDK lists them.

use std::ffi::c_void;
use std::sync::OnceLock;

use rocprofiler_sys::*;

use crate::error::Reason;
use crate::profiler::{self, Code, Gpu, SUCCESS, Sdk, call, text};
use crate::{Error, Result, hsa};

/// A counter that rocprofiler-sdk defines for a GPU's architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "rocprofiler_counter_info_v1_t")]
pub struct NativeCounter {
    pub(super) id: rocprofiler_counter_id_t,
    name: String,
    description: String,
    block: String,
    expression: String,
    instances: usize,
}

impl NativeCounter {
    /// Its name, such as `SQ_WAVES`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// AMD's description.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The hardware block that counts it, such as `SQ`. A derived counter may have none.
    pub fn block(&self) -> Option<&str> {
        Some(&*self.block).filter(|block| !block.is_empty())
    }

    /// The formula by which the SDK derives it from other counters, if it does.
    pub fn expression(&self) -> Option<&str> {
        Some(&*self.expression).filter(|expression| !expression.is_empty())
    }

    /// How many instances the GPU has of it.
    pub fn instances(&self) -> usize {
        self.instances
    }
}

/// The native counters of a GPU, by its index in [`hsa::gpus`].
///
/// [`ProfilerSetup`](crate::ProfilerSetup) must have loaded the SDK; it need not ask for counters.
///
/// # Errors
/// [`Error::NotSupported`] if the SDK is absent, is older than 1.0, lacks its definitions or does not
/// know the architecture. [`Error::InvalidState`] if it is not loaded, [`Error::InvalidArgument`] if
/// there is no such GPU, and those of [`hsa::gpus`].
#[doc(alias = "rocprofiler_iterate_agent_supported_counters")]
pub fn native_counters(hsa_index: usize) -> Result<Vec<NativeCounter>> {
    list(vetted()?, &gpu_at(hsa_index)?)
}

pub(super) fn gpu_at(hsa_index: usize) -> Result<hsa::Agent> {
    let gpus = hsa::gpus()?;
    let last = gpus.len() - 1;
    gpus.into_iter().nth(hsa_index).ok_or_else(|| {
        Error::invalid_argument(format!(
            "there is no device={hsa_index}: the visible GPUs are 0 to {last}"
        ))
    })
}

static VERDICT: OnceLock<Result<&'static Sdk>> = OnceLock::new();

/// Decides, once, whether the SDK's counting functions are safe to call.
pub(crate) fn vet(sdk: &'static Sdk) -> Result<&'static Sdk> {
    let decide = || {
        if sdk.is_before_1_0() {
            let why = format!("it needs rocprofiler-sdk 1.0 (ROCm 7.0), and this is {sdk}");
            return Err(Error::not_supported(
                "counting",
                Reason::LibraryVersion,
                why,
            ));
        }
        let gpus = sdk.gpus()?;
        let read_definitions = || gpus.iter().for_each(|gpu| drop(ids(sdk, gpu)));
        // SAFETY: no other thread is in the SDK's counter functions, as they wait for this verdict.
        if unsafe { profiler::survives(read_definitions) }? {
            return Ok(sdk);
        }
        let place = match std::env::var_os("ROCPROFILER_METRICS_PATH") {
            Some(path) => format!("ROCPROFILER_METRICS_PATH={path:?}"),
            None => {
                let library = sdk.api.library().path();
                let share = library.with_file_name("../share/rocprofiler-sdk");
                share.display().to_string()
            }
        };
        let why = format!("{sdk} aborts, as counter_defs.yaml is missing or malformed in {place}");
        Err(Error::not_supported(
            "counting",
            Reason::MissingLibrary,
            why,
        ))
    };
    VERDICT.get_or_init(decide).clone()
}

/// The SDK's answer to whether it can list counters, if it was asked and has those functions.
pub(super) fn verdict() -> Option<Result<&'static Sdk>> {
    Sdk::loaded().filter(|sdk| !sdk.is_before_1_0())?;
    VERDICT.get().cloned()
}

pub(super) fn vetted() -> Result<&'static Sdk> {
    let sdk = VERDICT.get().cloned().ok_or_else(not_set_up)??;
    sdk.check_alive().map(|()| sdk)
}

#[cold]
pub(super) fn not_set_up() -> Error {
    match profiler::absence() {
        Some(why) => Error::not_supported("counting", Reason::MissingLibrary, why),
        None => Error::invalid_state(
            "counters are not set up. Call `ProfilerSetup::new().counters().install()` first \
             thing in `main`",
        ),
    }
}

pub(super) fn list(sdk: &Sdk, agent: &hsa::Agent) -> Result<Vec<NativeCounter>> {
    sdk.check_alive()?;
    let unknown = || {
        let why = format!(
            "{sdk} has no counters for it. It may not know the architecture, or may be unable to \
             open the GPU's render node"
        );
        let what = format!("counting on {}", agent.name());
        Error::not_supported(what, Reason::Architecture, why)
    };
    let mut gpus = sdk.gpus()?.into_iter();
    let gpu = gpus.find(|gpu| gpu.node == agent.node_id());
    match ids(sdk, &gpu.ok_or_else(unknown)?) {
        Err(Error::NotSupported(absent)) if absent.reason() == Reason::Architecture => {
            Err(unknown())
        }
        ids => ids?.into_iter().map(|id| describe(sdk, id)).collect(),
    }
}

fn ids(sdk: &Sdk, gpu: &Gpu) -> Result<Vec<rocprofiler_counter_id_t>> {
    unsafe extern "C" fn gather(
        _agent: rocprofiler_agent_id_t,
        ids: *mut rocprofiler_counter_id_t,
        count: usize,
        data: *mut c_void,
    ) -> Code {
        // SAFETY: the data is the vector below, and the SDK passes `count` ids.
        unsafe {
            let all = &mut *data.cast::<Vec<rocprofiler_counter_id_t>>();
            all.extend((0..count).map(|index| *ids.add(index)));
        }
        SUCCESS
    }
    let mut all: Vec<rocprofiler_counter_id_t> = Vec::new();
    let data = (&raw mut all).cast();
    // SAFETY: `gather` expects this data.
    unsafe {
        call!(
            sdk,
            rocprofiler_iterate_agent_supported_counters(gpu.id, gather, data)
        )
    }?;
    Ok(all)
}

fn describe(sdk: &Sdk, id: rocprofiler_counter_id_t) -> Result<NativeCounter> {
    // The call takes no length, so a release with a longer struct gets room to write it.
    let mut room = [rocprofiler_counter_info_v1_t::default(); 4];
    let version = rocprofiler_counter_info_version_id_t::ROCPROFILER_COUNTER_INFO_VERSION_1;
    let out = room.as_mut_ptr().cast();
    // SAFETY: there is room for that version's struct.
    unsafe { call!(sdk, rocprofiler_query_counter_info(id, version, out)) }?;
    let [info, ..] = room;
    // Early builds of 1.0 have no `size`, which moves every field.
    if info.id != id {
        let why = format!("{sdk} describes its counters in a layout that is not ROCm 7.0's");
        return Err(Error::not_supported(
            "counting",
            Reason::LibraryVersion,
            why,
        ));
    }
    // SAFETY: the strings are null or the SDK's own.
    unsafe {
        Ok(NativeCounter {
            id,
            name: text(info.name).into_owned(),
            description: text(info.description).trim().to_owned(),
            block: text(info.block).into_owned(),
            expression: text(info.expression).into_owned(),
            instances: info.dimensions_instances_count as usize,
        })
    }
}
