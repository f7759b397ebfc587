//! The machine as the HSA runtime sees it: CPUs and GPUs, their memory, and the links between them.
//!
//! ```no_run
//! use rocm_safe::hsa;
//!
//! for agent in hsa::agents()? {
//!     println!("{:?} {}: {} compute units", agent.kind(), agent.name(), agent.compute_units());
//!     for pool in agent.memory_pools()? {
//!         println!("  {:?}, {} bytes, {:?}", pool.segment(), pool.size_bytes(), pool.flags());
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! The runtime starts on first use and is never shut down, because HIP shares it. It obeys
//! `ROCR_VISIBLE_DEVICES`, as read at that moment, and not `HIP_VISIBLE_DEVICES`.

mod agent;
mod limits;
mod link;
mod pool;
pub(crate) mod runtime;

pub use agent::{Agent, AgentKind};
pub use limits::{Cache, Limits};
pub use link::{Link, LinkKind};
pub use pool::{Access, MemoryPool, PoolFlags, Segment};

use std::sync::OnceLock;

use crate::call::call;
use crate::error::{Library, Status};
use crate::{Result, startup};

/// Every CPU and visible GPU, CPUs first.
///
/// With no GPU visible the list has only CPUs; [`gpus`] says why.
///
/// # Errors
/// [`LibraryNotFound`](crate::Error::LibraryNotFound), [`NoDriver`](crate::Error::NoDriver),
/// [`PermissionDenied`](crate::Error::PermissionDenied) or [`NoGpu`](crate::Error::NoGpu) if the
/// runtime cannot start; a later call tries again. [`InvalidState`](crate::Error::InvalidState) in
/// a child that was forked after it started.
#[doc(alias = "hsa_init", alias = "hsa_iterate_agents")]
pub fn agents() -> Result<Vec<Agent>> {
    static AGENTS: OnceLock<Vec<Agent>> = OnceLock::new();
    let hsa = runtime::start()?;
    if let Some(agents) = AGENTS.get() {
        return Ok(agents.clone());
    }
    // SAFETY: `collect` gives a callback and the data that it expects.
    let handles =
        runtime::collect(|each, data| unsafe { call!(hsa.hsa_iterate_agents(each, data)) })?;
    let agents = handles
        .into_iter()
        .map(Agent::read)
        .collect::<Result<_>>()?;
    Ok(AGENTS.get_or_init(|| agents).clone())
}

/// The visible GPUs. The list is never empty.
///
/// # Errors
/// Those of [`agents`]. With no GPU, [`NoGpu`](crate::Error::NoGpu) names the visibility mask if
/// one is set, and [`PermissionDenied`](crate::Error::PermissionDenied) a GPU closed to this user.
pub fn gpus() -> Result<Vec<Agent>> {
    let mut gpus = agents()?;
    gpus.retain(Agent::is_gpu);
    if gpus.is_empty() {
        let status = Status::new(Library::Hsa, "hsa_iterate_agents", 0);
        return Err(startup::diagnose(status));
    }
    Ok(gpus)
}

/// The version of AMD's extensions that the runtime implements.
///
/// This is not the version of ROCm: 6.3 gives 1.6.
///
/// # Errors
/// Those of [`agents`], or [`NotSupported`](crate::Error::NotSupported) from a runtime that does not say.
#[doc(alias = "hsa_system_get_info")]
pub fn extension_version() -> Result<crate::Version> {
    use hsa_sys::hsa_system_info_t as Info;
    let hsa = runtime::start()?;
    let part = |attribute| {
        // SAFETY: both attributes are a `u16`.
        runtime::query(|value| unsafe { call!(hsa.hsa_system_get_info(attribute, value)) })
            .map_err(|error| runtime::unknown_attribute(error, "the extension version"))
    };
    let major: u16 = part(Info::HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR)?;
    let minor = part(Info::HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR)?;
    Ok(crate::Version::new(major.into(), minor.into(), 0))
}
