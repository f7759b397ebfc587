//! The native counters of a GPU, as the SDK lists them.

use std::ffi::c_void;
use std::sync::OnceLock;

use rocprofiler_sys::*;

use crate::error::Reason;
use crate::profile::sdk::{SUCCESS, Sdk, SdkAgent, SdkStatus, absence, array, guards};
use crate::runtime::call::call;
use crate::types::text::borrow as text;
use crate::{Error, Result, ResultExt, hsa};

/// A counter that rocprofiler-sdk defines for a GPU's architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeCounter {
    pub(super) id: rocprofiler_counter_id_t,
    name: String,
    description: String,
    block: String,
    expression: String,
    instances: usize,
    /// Whether it is really a property of the GPU, such as `simd_count`. The SDK lists those too.
    pub(super) is_constant: bool,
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
/// The SDK's constants, such as `simd_count`, are left out.
///
/// ```no_run
/// use rocm_safe::{ProfilerSetup, ResultExt, counters};
///
/// // SAFETY: this is the start of `main`, and there is no other thread.
/// unsafe { ProfilerSetup::new().install() }?;
///
/// let natives = counters::native_counters(0).supported()?.unwrap_or_default();
/// for native in natives.iter().filter(|native| native.block() == Some("SQ")) {
///     println!("{} x{}: {}", native.name(), native.instances(), native.description());
/// }
/// # assert!(natives.iter().any(|native| native.name() == "SQ_WAVES"));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::NotSupported`] if the SDK is absent, is older than 0.6, lacks its definitions or does not
/// know the architecture. [`Error::InvalidState`] if it is not loaded, [`Error::InvalidArgument`] if
/// there is no such GPU, and those of [`hsa::gpus`].
#[doc(alias = "rocprofiler_iterate_agent_supported_counters")]
#[doc(alias = "rocprofiler_query_counter_info")]
pub fn native_counters(hsa_index: usize) -> Result<Vec<NativeCounter>> {
    let mut all = list(vetted()?, &gpu_at(hsa_index)?)?;
    all.retain(|native| !native.is_constant);
    Ok(all)
}

pub(super) fn gpu_at(hsa_index: usize) -> Result<hsa::Agent> {
    let gpus = hsa::gpus()?;
    let count = gpus.len();
    let gpu = gpus.into_iter().nth(hsa_index);
    gpu.ok_or_else(|| no_such_gpu(hsa_index, count))
}

pub(super) fn no_such_gpu(hsa_index: usize, count: usize) -> Error {
    let last = count.saturating_sub(1);
    Error::invalid_argument(format!(
        "there is no device={hsa_index}: the visible GPUs are 0 to {last}"
    ))
}

pub(super) fn cannot_count(reason: Reason, why: String) -> Error {
    Error::not_supported("counting", reason, why)
}

pub(super) fn cannot_count_on(gpu: &hsa::Agent, reason: Reason, why: String) -> Error {
    Error::not_supported(format!("counting on {}", gpu.name()), reason, why)
}

/// The result of [`vet`].
static VERDICT: OnceLock<Result<&'static Sdk>> = OnceLock::new();

/// Decides, once, whether the SDK's counting functions are safe to call.
pub(crate) fn vet(sdk: &'static Sdk) -> Result<&'static Sdk> {
    let decide = || {
        if sdk.is_before(0, 6) {
            let why = format!("it needs rocprofiler-sdk 0.6 (ROCm 6.4), and this is {sdk}");
            return Err(cannot_count(Reason::LibraryVersion, why));
        }
        let gpus = sdk.gpus()?;
        // `Workaround::BadDefinitionsAbort`. Expressions are parsed only to describe a counter.
        let read_definitions = || gpus.iter().for_each(|gpu| drop(described(sdk, gpu)));
        // SAFETY: no other thread is in the SDK's counter functions, as they wait for this verdict.
        if unsafe { guards::survives(read_definitions) }? {
            return Ok(sdk);
        }
        let place = match std::env::var_os("ROCPROFILER_METRICS_PATH") {
            Some(path) => format!("ROCPROFILER_METRICS_PATH={path:?}"),
            None => {
                let library = sdk.library().path();
                let share = library.with_file_name("../share/rocprofiler-sdk");
                share.display().to_string()
            }
        };
        let why = format!(
            "{sdk} aborts, as counter_defs.yaml is missing or malformed in {place}. \
             One misspelt name in an expression is enough"
        );
        Err(cannot_count(Reason::MissingLibrary, why))
    };
    VERDICT.get_or_init(decide).clone()
}

/// The result of [`vet`], or `None` if it has not run or the SDK is too old to list counters.
pub(super) fn verdict() -> Option<Result<&'static Sdk>> {
    Sdk::loaded().filter(|sdk| !sdk.is_before(0, 6))?;
    VERDICT.get().cloned()
}

/// The SDK, if its counting functions may be called now.
pub(super) fn vetted() -> Result<&'static Sdk> {
    let sdk = VERDICT.get().cloned().ok_or_else(not_set_up)??;
    sdk.permit().map(|_| sdk)
}

pub(super) fn not_set_up() -> Error {
    match absence() {
        Some(why) => cannot_count(Reason::MissingLibrary, why),
        None => Error::invalid_state(
            "counters are not set up. Call `ProfilerSetup::new().counters().install()` first \
             thing in `main`",
        ),
    }
}

pub(super) fn list(sdk: &Sdk, agent: &hsa::Agent) -> Result<Vec<NativeCounter>> {
    let _permit = sdk.permit()?;
    let unknown = || {
        let why = format!(
            "{sdk} has no counters for it. It may not know the architecture, or may be unable to \
             open the GPU's render node"
        );
        cannot_count_on(agent, Reason::Architecture, why)
    };
    let mut gpus = sdk.gpus()?.into_iter();
    let gpu = gpus.find(|gpu| gpu.node == agent.node_id());
    match described(sdk, &gpu.ok_or_else(unknown)?) {
        Err(Error::NotSupported(absent)) if absent.reason() == Reason::Architecture => {
            Err(unknown())
        }
        natives => natives,
    }
}

fn described(sdk: &Sdk, gpu: &SdkAgent) -> Result<Vec<NativeCounter>> {
    unsafe extern "C" fn gather(
        _agent: rocprofiler_agent_id_t,
        ids: *mut rocprofiler_counter_id_t,
        count: usize,
        data: *mut c_void,
    ) -> SdkStatus {
        // SAFETY: the data is the vector below, and the SDK passes `count` ids.
        unsafe {
            let all = &mut *data.cast::<Vec<rocprofiler_counter_id_t>>();
            all.extend(array(ids, count));
        }
        SUCCESS
    }
    let mut all: Vec<rocprofiler_counter_id_t> = Vec::new();
    let data = (&raw mut all).cast();
    // SAFETY: `gather` expects this data.
    unsafe { call!(sdk.rocprofiler_iterate_agent_supported_counters(gpu.id, gather, data)) }?;
    all.into_iter().map(|id| describe(sdk, gpu, id)).collect()
}

/// Uses version 0 of a counter's info, because version 1 has different layouts in different releases.
fn describe(sdk: &Sdk, gpu: &SdkAgent, id: rocprofiler_counter_id_t) -> Result<NativeCounter> {
    type Info = rocprofiler_counter_info_v0_t;
    let version = rocprofiler_counter_info_version_id_t::ROCPROFILER_COUNTER_INFO_VERSION_0;
    // SAFETY: the struct is that version's.
    let info = unsafe { query(sdk, id, version, |info: &Info| info.id) }?;
    // SAFETY: the strings are null or the SDK's own.
    unsafe {
        Ok(NativeCounter {
            id,
            name: text(info.name).into_owned(),
            description: text(info.description).trim().to_owned(),
            block: text(info.block).into_owned(),
            expression: text(info.expression).into_owned(),
            instances: instances(sdk, gpu, id)?,
            is_constant: info.flags & 1 != 0,
        })
    }
}

fn instances(sdk: &Sdk, gpu: &SdkAgent, id: rocprofiler_counter_id_t) -> Result<usize> {
    let mut count = 0;
    // SAFETY: the pointer is valid.
    let asked =
        unsafe { call!(sdk.rocprofiler_query_counter_instance_count(gpu.id, id, &mut count)) };
    if asked.supported()?.is_some() {
        return Ok(count);
    }
    // AMD plans to remove that function, in favour of a field in version 1 of the info.
    type Info = rocprofiler_counter_info_v1_t;
    let version = rocprofiler_counter_info_version_id_t::ROCPROFILER_COUNTER_INFO_VERSION_1;
    // SAFETY: the struct is that version's.
    let info = unsafe { query(sdk, id, version, |info: &Info| info.id) }?;
    Ok(info.dimensions_instances_count as usize)
}

/// # Safety
/// `T` is the struct of that version.
unsafe fn query<T: Copy + Default>(
    sdk: &Sdk,
    id: rocprofiler_counter_id_t,
    version: rocprofiler_counter_info_version_id_t,
    id_in: fn(&T) -> rocprofiler_counter_id_t,
) -> Result<T> {
    // The call takes no length, so leave spare room in case a later release has a longer struct.
    let mut room = [T::default(); 4];
    // SAFETY: there is room for the struct.
    unsafe { call!(sdk.rocprofiler_query_counter_info(id, version, room.as_mut_ptr().cast())) }?;
    if id_in(&room[0]) != id {
        let why = format!("{sdk} describes its counters in an unknown layout");
        return Err(cannot_count(Reason::LibraryVersion, why));
    }
    Ok(room[0])
}
