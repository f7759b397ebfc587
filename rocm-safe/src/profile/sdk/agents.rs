//! The GPUs as the SDK lists them.

use std::ffi::c_void;
use std::fs::File;
use std::mem::offset_of;

use rocprofiler_sys::*;

use super::{SUCCESS, Sdk, SdkStatus, array};
use crate::Result;
use crate::runtime::call::call;
use crate::runtime::mask::unmasked;
use crate::runtime::topology;

/// A GPU. The SDK also lists those that a visibility mask hides.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SdkAgent {
    pub(crate) id: rocprofiler_agent_id_t,
    /// As `hsa::Agent::node_id`.
    pub(crate) node: u32,
    /// The KFD node. Unlike `node`, its numbering includes the GPUs that a container hides.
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
    /// Works before the SDK is configured and before HSA starts.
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

    /// Predicts what `hsa::gpus` will return. Counting must be set up before HSA starts, and the
    /// SDK's own visibility bits differ from HSA's view (`Workaround::MisreadsMask`).
    pub(crate) fn visible_gpus(&self) -> Result<Vec<SdkAgent>> {
        let mut gpus = self.gpus()?;
        gpus.retain(|gpu| {
            let render_node = format!("/dev/dri/renderD{}", gpu.render_minor);
            let opened = File::options().read(true).write(true).open(render_node);
            opened.is_ok()
        });
        let Some(mask) = std::env::var_os("ROCR_VISIBLE_DEVICES") else {
            return Ok(gpus);
        };
        let uuids: Vec<_> = gpus.iter().map(|gpu| gpu.property("unique_id")).collect();
        let left = unmasked(&mask.to_string_lossy(), &uuids);
        Ok(left.into_iter().map(|index| gpus[index]).collect())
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
        for &agent in array(agents, count) {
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
