//! What a program asks of counting before the runtimes start, and the contexts that serve it.

use std::sync::OnceLock;

use rocprofiler_sys::*;

use super::device::DeviceContext;
use super::meter::Meter;
use super::{dispatch, native};
use crate::error::{Detail, Reason};
use crate::profile::sdk::{Sdk, SdkAgent};
use crate::{Error, Result, hsa};

/// What `ProfilerSetup` was asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wishes {
    pub(crate) every_gpu: bool,
    pub(crate) gpus: Option<Vec<usize>>,
    pub(crate) per_kernel: bool,
    pub(crate) all_processes: bool,
}

/// Wishes that the SDK can serve.
pub(crate) struct Granted {
    /// The nodes of the GPUs that are to be counted as a whole.
    whole: Vec<u32>,
    per_kernel: bool,
}

pub(super) struct Contexts {
    pub(super) sdk: &'static Sdk,
    meters: Vec<Meter>,
    pub(super) per_kernel: Option<rocprofiler_context_id_t>,
}

static CONTEXTS: OnceLock<Result<Contexts>> = OnceLock::new();

impl Wishes {
    pub(crate) fn has_any(&self) -> bool {
        self.every_gpu || self.gpus.is_some() || self.per_kernel || self.all_processes
    }

    /// Refuses what would abort or mislead. It changes nothing in the SDK.
    pub(crate) fn grant(&self, sdk: &'static Sdk) -> Result<Granted> {
        native::vet(sdk)?;
        // `Workaround::ToolsShareCounters`. The SDK does not say what another tool will do.
        if let Some(tool) = crate::profile::sdk::other_tool() {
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
        match self.gpus.as_ref().map(|gpus| gpus.iter().max()) {
            Some(None) => {
                return Err(Error::invalid_argument(
                    "the list of GPUs to count on is empty",
                ));
            }
            // With none visible, HSA will tell why.
            Some(Some(&last)) if last >= visible.len() && !visible.is_empty() => {
                return Err(native::no_such_gpu(last, visible.len()));
            }
            Some(Some(_)) | None => {}
        }
        if self.every_gpu || self.all_processes && self.gpus.is_none() {
            indices.extend(0..visible.len());
        }
        let chosen = indices.into_iter().filter_map(|index| visible.get(index));
        Ok(Granted {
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

impl Granted {
    /// Makes the contexts. Runs inside the SDK's initializer.
    pub(crate) fn prepare(self, sdk: &'static Sdk) {
        // The SDK takes a GPU's lock as its context is made (`Workaround::KeepsGpuLock`).
        let meter = |gpu: SdkAgent| {
            let whole = self.whole.contains(&gpu.node);
            let whole = whole.then(|| DeviceContext::create(sdk, &gpu));
            Ok(Meter::new(sdk, gpu, whole.transpose()?))
        };
        CONTEXTS.get_or_init(|| {
            Ok(Contexts {
                sdk,
                meters: sdk.gpus()?.into_iter().map(meter).collect::<Result<_>>()?,
                per_kernel: self
                    .per_kernel
                    .then(|| dispatch::create_context(sdk))
                    .transpose()?,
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
    if !sdk.is_attached(rocprofiler_intercept_table_t::ROCPROFILER_HSA_TABLE) {
        let why = format!(
            "{sdk} cannot attach to HSA. {}",
            crate::profile::sdk::UNATTACHED
        );
        return Err(Error::not_supported(
            "counting",
            Reason::MissingLibrary,
            why,
        ));
    }
    contexts.as_ref().map_err(Error::clone)
}

impl Contexts {
    pub(super) fn meter(&self, agent: &hsa::Agent) -> Result<&Meter> {
        let mut all = self.meters.iter();
        all.find(|meter| meter.gpu.node == agent.node_id())
            .ok_or_else(|| {
                let what = format!("counting on {}", agent.name());
                Error::not_supported(what, Reason::Device, "rocprofiler-sdk does not see the GPU")
            })
    }
}
