//! The GPUs as the SDK lists them.

use std::ffi::c_void;
use std::mem::offset_of;

use rocprofiler_sys::*;

use super::{SUCCESS, Sdk, SdkStatus};
use crate::Result;
use crate::runtime::call::call;
use crate::runtime::topology;

/// A GPU, hidden by a mask or not.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SdkAgent {
    pub(crate) id: rocprofiler_agent_id_t,
    /// As `hsa::Agent::node_id`.
    pub(crate) node: u32,
    /// The driver's number, which also counts the nodes that a container hides.
    driver_node: u32,
    pub(crate) render_minor: u32,
}

impl SdkAgent {
    /// One of the driver's properties of the GPU.
    pub(crate) fn property(&self, name: &str) -> Option<u64> {
        topology::Entry::node(self.driver_node.into()).get(name)
    }
}

impl Sdk {
    /// Needs neither the set-up nor HSA.
    pub(crate) fn gpus(&self) -> Result<Vec<SdkAgent>> {
        // The SDK refuses a size larger than its own, and every release has this much.
        let size = offset_of!(rocprofiler_agent_v0_t, logical_node_type_id);
        let version = rocprofiler_agent_version_t::ROCPROFILER_AGENT_INFO_VERSION_0;
        let mut gpus: Vec<SdkAgent> = Vec::new();
        let data = (&raw mut gpus).cast();
        // SAFETY: `list` expects this data, and reads only the first `size` bytes of an agent.
        unsafe { call!(self.rocprofiler_query_available_agents(version, list, size, data)) }?;
        Ok(gpus)
    }
}

unsafe extern "C" fn list(
    _version: rocprofiler_agent_version_t,
    agents: *mut *const rocprofiler_agent_v0_t,
    count: usize,
    data: *mut c_void,
) -> SdkStatus {
    // SAFETY: the data is the vector above, and the SDK passes `count` agents. An old SDK's agent
    // is shorter than the struct, so fields are read one by one and no reference to it is made.
    unsafe {
        let gpus = &mut *data.cast::<Vec<SdkAgent>>();
        for agent in (0..count).map(|index| *agents.add(index)) {
            if (*agent).type_ == rocprofiler_agent_type_t::ROCPROFILER_AGENT_TYPE_GPU {
                gpus.push(SdkAgent {
                    id: (*agent).id,
                    node: (*agent).logical_node_id as u32,
                    driver_node: (*agent).node_id,
                    render_minor: (*agent).drm_render_minor,
                });
            }
        }
    }
    SUCCESS
}
