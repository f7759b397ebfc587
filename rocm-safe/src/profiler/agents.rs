//! The GPUs as the SDK lists them.

use std::ffi::c_void;
use std::mem::offset_of;

use rocprofiler_sys::*;

use super::{Code, SUCCESS, Sdk, call};
use crate::Result;

/// A GPU, hidden by a mask or not.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gpu {
    pub(crate) id: rocprofiler_agent_id_t,
    /// As `hsa::Agent::node_id`.
    pub(crate) node: u32,
    pub(crate) render_minor: u32,
    /// Whether HSA will see it. Never true before SDK 1.0, which does not say.
    pub(crate) visible: bool,
}

struct Listing {
    has_visibility: bool,
    gpus: Vec<Gpu>,
}

impl Sdk {
    /// Needs neither the set-up nor HSA.
    pub(crate) fn gpus(&self) -> Result<Vec<Gpu>> {
        let mut listing = Listing {
            has_visibility: !self.is_before_1_0(),
            gpus: Vec::new(),
        };
        // The SDK refuses a size larger than its own.
        let size = match listing.has_visibility {
            true => size_of::<rocprofiler_agent_v0_t>(),
            false => offset_of!(rocprofiler_agent_v0_t, logical_node_type_id),
        };
        let version = rocprofiler_agent_version_t::ROCPROFILER_AGENT_INFO_VERSION_0;
        let data = (&raw mut listing).cast();
        // SAFETY: `list` expects this data, and reads only the first `size` bytes of an agent.
        unsafe {
            call!(
                self,
                rocprofiler_query_available_agents(version, list, size, data)
            )
        }?;
        Ok(listing.gpus)
    }
}

unsafe extern "C" fn list(
    _version: rocprofiler_agent_version_t,
    agents: *mut *const rocprofiler_agent_v0_t,
    count: usize,
    data: *mut c_void,
) -> Code {
    // SAFETY: the data is the listing above, and the SDK passes `count` agents. An old SDK's agent
    // is shorter than the struct, so fields are read one by one and no reference to it is made.
    unsafe {
        let listing = &mut *data.cast::<Listing>();
        for agent in (0..count).map(|index| *agents.add(index)) {
            if (*agent).type_ == rocprofiler_agent_type_t::ROCPROFILER_AGENT_TYPE_GPU {
                listing.gpus.push(Gpu {
                    id: (*agent).id,
                    node: (*agent).logical_node_id as u32,
                    render_minor: (*agent).drm_render_minor,
                    visible: listing.has_visibility && (*agent).runtime_visibility & 1 != 0,
                });
            }
        }
    }
    SUCCESS
}
