//! The tracing domains that a library reports, and the names for groups of them.

use std::fmt;

use super::DomainList;
use crate::error::Reason;
use crate::{Error, Result};

/// Where records come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Backend {
    /// rocprofiler-sdk.
    ///
    /// Needs ROCm 6.2 or later.
    Sdk,
    /// HIP's own tracer hook.
    #[doc(alias = "hipRegisterTracerCallback")]
    HipHook,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sdk => "rocprofiler-sdk",
            Self::HipHook => "HIP's tracer hook",
        })
    }
}

pub(super) const HIP_CALLS: &str = "hip_runtime_api";
pub(super) const KERNELS: &str = "kernel_dispatch";
/// ROCTx, with a record for each call.
pub(super) const MARKER_CALLS: &str = "marker_core_api";
/// ROCTx, with one record for each whole range.
pub(super) const MARKER_RANGES: &str = "marker_core_range_api";

const MARKERS: &[&str] = &[MARKER_CALLS, "marker_control_api", "marker_name_api"];
const HSA_CALLS: &[&str] = &[
    "hsa_core_api",
    "hsa_amd_ext_api",
    "hsa_image_ext_api",
    "hsa_finalize_ext_api",
];
const GROUPS: [(&str, &[&str]); 3] = [
    ("hip_api", &[HIP_CALLS, "hip_compiler_api"]),
    ("hsa_api", HSA_CALLS),
    ("marker_api", MARKERS),
];

/// Kinds for the SDK's own bookkeeping. As in rocprofiler-systems, a list cannot name these, and can
/// name the marker kinds only as the group `marker_api`.
const INTERNAL: [&str; 3] = ["none", "code_object", "correlation_id_retirement"];

/// The domains that one library can trace. [`domains`](fn@super::domains) gives it.
#[derive(Clone, Debug)]
pub struct Domains {
    pub(super) backend: Backend,
    pub(super) library: String,
    /// What the library reports, in lower case.
    pub(super) kinds: Vec<&'static str>,
}

impl Domains {
    /// Which back end has them.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The library's name and version, such as `rocprofiler-sdk 1.0.0` or `HIP 6.3`.
    #[doc(alias = "rocprofiler_get_version")]
    pub fn library(&self) -> &str {
        &self.library
    }

    /// Every valid name for a [`DomainList`], groups included, in lower case and sorted.
    pub fn names(&self) -> Vec<&str> {
        let groups = GROUPS.iter().map(|group| group.0);
        let names = groups.chain(self.kinds.iter().copied());
        sorted_once(names.filter(|name| self.contains(name)).collect())
    }

    /// Whether this domain or group can be traced. Letter case is ignored.
    ///
    /// ```no_run
    /// let domains = rocm_safe::trace::domains()?;
    /// let mut wanted = vec!["HIP_API", "memory_copy", "rccl_api"];
    /// wanted.retain(|name| domains.contains(name));
    /// let session = rocm_safe::trace::Session::start(wanted.join(","))?;
    /// # assert_eq!(wanted, ["HIP_API"]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn contains(&self, name: &str) -> bool {
        !self.expand(&name.trim().to_ascii_lowercase()).is_empty()
    }

    fn expand(&self, name: &str) -> Vec<&'static str> {
        let group = GROUPS.iter().find(|group| group.0 == name);
        let offered = !INTERNAL.contains(&name) && !MARKERS.contains(&name);
        let meant =
            |kind: &&str| offered && *kind == name || group.is_some_and(|g| g.1.contains(kind));
        self.kinds.iter().copied().filter(meant).collect()
    }

    /// Expands a list into the library's kinds. For HIP's hook, `obstacle` says why the SDK is not used.
    pub(super) fn select(
        &self,
        list: &DomainList,
        obstacle: Option<&str>,
    ) -> Result<Vec<&'static str>> {
        let unknown: Vec<&str> = list.names().filter(|name| !self.contains(name)).collect();
        if unknown.is_empty() {
            let kinds = list.names().flat_map(|name| self.expand(name));
            return Ok(sorted_once(kinds.collect()));
        }
        let (library, choices) = (&self.library, self.names().join(", "));
        let (reason, why) = match obstacle {
            None => (
                Reason::LibraryVersion,
                format!("{library} has no such domain. The valid choices are {choices}"),
            ),
            Some(obstacle) => (
                Reason::MissingLibrary,
                format!(
                    "the tracer hook of {library} has no such domain. The valid choices are \
                     {choices}. The SDK may have more, but {obstacle}"
                ),
            ),
        };
        let what = format!("tracing {}", unknown.join(" and "));
        Err(Error::not_supported(what, reason, why))
    }
}

fn sorted_once(mut names: Vec<&str>) -> Vec<&str> {
    names.sort();
    names.dedup();
    names
}
