//! The counting that `ProfilerSetup` requests, and the SDK contexts that are created for it.

use std::sync::OnceLock;

use rocprofiler_sys::rocprofiler_context_id_t;

use super::device::DeviceContext;
use super::meter::Meter;
use super::{dispatch, native};
use crate::error::{Detail, Reason};
use crate::profile::sdk::{Runtime, Sdk, SdkAgent, guards};
use crate::{Error, Result};

/// What `ProfilerSetup` was asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) every_gpu: bool,
    pub(crate) gpus: Option<Vec<usize>>,
    pub(crate) per_kernel: bool,
    pub(crate) all_processes: bool,
}

/// A request that the SDK can serve.
pub(crate) struct Validated {
    /// The nodes of the GPUs that are to be counted as a whole.
    whole: Vec<u32>,
    per_kernel: bool,
}

pub(super) struct Contexts {
    pub(super) sdk: &'static Sdk,
    /// Each GPU, with its context if it was set up to be counted as a whole.
    pub(super) gpus: Vec<(Meter, Option<&'static DeviceContext>)>,
    pub(super) per_kernel: Option<rocprofiler_context_id_t>,
}

static CONTEXTS: OnceLock<Result<Contexts>> = OnceLock::new();

impl Request {
    pub(crate) fn is_empty(&self) -> bool {
        !(self.every_gpu || self.gpus.is_some() || self.per_kernel || self.all_processes)
    }

    /// Refuses a request on which the SDK would abort or give wrong values. Configures nothing.
    pub(crate) fn validate(&self, sdk: &'static Sdk) -> Result<Validated> {
        native::vet(sdk)?;
        // `Workaround::ToolsShareCounters`. The SDK does not say what another tool will do.
        if let Some(tool) = guards::other_tool() {
            return Err(Error::invalid_state(format!(
                "another tool uses {sdk}: {tool}. If it counted too, both would get wrong values. \
                 Run the program without it"
            )));
        }
        if self.all_processes && !may_see_other_processes() {
            return Err(Error::PermissionDenied(Detail::new(
                "without CAP_PERFMON, a GPU's counters see only this process. Run as root, or give \
                 the program the capability; in a container, pass --cap-add PERFMON",
            )));
        }
        let visible = sdk.visible_gpus()?;
        let mut indices = self.gpus.clone().unwrap_or_default();
        if self.gpus.is_some() && indices.is_empty() {
            let message = "the list of GPUs to count on is empty";
            return Err(Error::invalid_argument(message));
        }
        // If no GPU is visible, starting HSA gives an error that says why.
        if let Some(&last) = indices.iter().max()
            && last >= visible.len()
            && !visible.is_empty()
        {
            return Err(native::no_such_gpu(last, visible.len()));
        }
        if self.every_gpu || self.all_processes && self.gpus.is_none() {
            indices.extend(0..visible.len());
        }
        let chosen = indices.into_iter().filter_map(|index| visible.get(index));
        Ok(Validated {
            whole: chosen.map(|gpu| gpu.node).collect(),
            per_kernel: self.per_kernel,
        })
    }
}

/// The driver's rule: `CAP_PERFMON` or `CAP_SYS_ADMIN`, in the machine's own user namespace.
fn may_see_other_processes() -> bool {
    const EITHER: u64 = 1 << 38 | 1 << 21;
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let held = held.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok());
    let users = std::fs::read_to_string("/proc/self/uid_map");
    let is_nested = users.is_ok_and(|map| map.split_whitespace().ne(["0", "0", "4294967295"]));
    held.is_some_and(|bits| bits & EITHER != 0) && !is_nested
}

impl Validated {
    /// Creates the contexts. Runs as the `prepare` closure of [`Sdk::configure`].
    pub(crate) fn prepare(self, sdk: &'static Sdk) {
        // The SDK takes a GPU's lock as its context is made (`Workaround::KeepsGpuLock`).
        let meter = |gpu: SdkAgent| {
            let whole = self.whole.contains(&gpu.node);
            let whole = whole.then(|| DeviceContext::create(sdk, &gpu));
            Ok((Meter::new(sdk, gpu), whole.transpose()?))
        };
        CONTEXTS.get_or_init(|| {
            let gpus = sdk.gpus()?.into_iter().map(meter).collect::<Result<_>>()?;
            let per_kernel = self.per_kernel.then(|| dispatch::create_context(sdk));
            Ok(Contexts {
                sdk,
                gpus,
                per_kernel: per_kernel.transpose()?,
            })
        });
    }
}

/// Whether counting is set up and can work.
pub(crate) fn check() -> Result<()> {
    contexts().map(drop)
}

pub(super) fn contexts() -> Result<&'static Contexts> {
    let sdk = native::vetted()?;
    let contexts = CONTEXTS.get().ok_or_else(native::not_set_up)?;
    let attached = sdk.check_attached(Runtime::Hsa);
    attached.map_err(|why| native::cannot_count(Reason::MissingLibrary, why))?;
    contexts.as_ref().map_err(Error::clone)
}
