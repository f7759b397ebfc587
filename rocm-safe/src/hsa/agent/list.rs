//! The agents of the machine.

use std::sync::OnceLock;

use super::handle::Agent;
use crate::Result;
use crate::error::{Library, Status};
use crate::hsa::runtime;
use crate::runtime::call::call;
use crate::runtime::startup;

/// Every CPU and visible GPU, CPUs first.
///
/// With no GPU visible the list has only CPUs; [`gpus`] says why.
///
/// ```no_run
/// use rocm_safe::hsa::{self, AgentKind};
///
/// let agents = hsa::agents()?;
/// assert_eq!(agents[0].kind(), AgentKind::Cpu);
/// assert!(agents.ends_with(&hsa::gpus()?));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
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
