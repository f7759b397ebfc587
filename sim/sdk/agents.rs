//! The CPUs and GPUs of the driver's topology.

use std::ffi::{CString, c_void};
use std::sync::LazyLock;

use crate::api::*;

use crate::release::RELEASE;
use crate::{Status, first_id};

pub struct Agent {
    pub raw: rocprofiler_agent_v0_t,
    /// Empty for a CPU, and for a GPU whose render node does not open.
    pub architecture: String,
    pub shader_engines: usize,
    properties: String,
}

// SAFETY: the pointers are to strings that are never changed or freed.
unsafe impl Send for Agent {}
// SAFETY: as above.
unsafe impl Sync for Agent {}

impl Agent {
    pub fn is_gpu(&self) -> bool {
        self.raw.gpu_id != 0
    }

    pub fn property(&self, name: &str) -> u64 {
        property(&self.properties, name)
    }
}

fn property(properties: &str, name: &str) -> u64 {
    let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
    let value = pairs.find(|pair| pair.0 == name);
    value.and_then(|pair| pair.1.parse().ok()).unwrap_or(0)
}

/// The SDK's own reading of HSA's mask. Unlike HSA, it takes a UUID only whole, after `GPU-`.
fn seems_visible(index: u64, uuid: u64) -> bool {
    let mask = std::env::var("ROCR_VISIBLE_DEVICES").unwrap_or_default();
    let names_it = |entry: &str| match entry.strip_prefix("GPU-") {
        Some(digits) => u64::from_str_radix(digits, 16) == Ok(uuid),
        None => entry.parse() == Ok(index),
    };
    mask.is_empty() || mask.split([',', ' ']).any(names_it)
}

pub fn all() -> &'static [Agent] {
    static AGENTS: LazyLock<Vec<Agent>> = LazyLock::new(|| {
        let mut gpus = 0;
        (0..).map_while(|node| read(node, &mut gpus)).collect()
    });
    &AGENTS
}

pub fn find(id: rocprofiler_agent_id_t) -> Result<&'static Agent, Status> {
    let found = all().iter().find(|agent| agent.raw.id == id);
    found.ok_or(Status::ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND)
}

fn read(node: u32, gpus: &mut u64) -> Option<Agent> {
    let file = |name: &str| {
        std::fs::read_to_string(format!("/sys/class/kfd/kfd/topology/nodes/{node}/{name}")).ok()
    };
    let properties = file("properties")?;
    let uuid = property(&properties, "unique_id");
    let property = |name: &str| property(&properties, name) as u32;
    let mut raw = rocprofiler_agent_v0_t {
        size: RELEASE.agent_bytes() as u64,
        type_: rocprofiler_agent_type_t::ROCPROFILER_AGENT_TYPE_CPU,
        gpu_id: file("gpu_id")?.trim().parse().ok()?,
        wave_front_size: property("wave_front_size"),
        gfx_target_version: property("gfx_target_version"),
        num_xcc: property("num_xcc"),
        location_id: property("location_id"),
        domain: property("domain"),
        drm_render_minor: property("drm_render_minor"),
        node_id: node,
        logical_node_id: node as i32,
        runtime_visibility: 3,
        ..Default::default()
    };
    raw.id.handle = first_id() + u64::from(node);
    let mut architecture = String::new();
    if raw.gpu_id != 0 {
        raw.type_ = rocprofiler_agent_type_t::ROCPROFILER_AGENT_TYPE_GPU;
        if !seems_visible(*gpus, uuid) {
            raw.runtime_visibility = 0;
        }
        *gpus += 1;
        let v = raw.gfx_target_version;
        if std::fs::File::open(format!("/dev/dri/renderD{}", raw.drm_render_minor)).is_ok() {
            architecture = format!("gfx{}{}{:x}", v / 10_000, v / 100 % 100, v % 100);
        }
    }
    raw.name = CString::new(architecture.clone()).ok()?.into_raw();
    let engines = property("array_count") / property("simd_arrays_per_engine").max(1);
    Some(Agent {
        raw,
        architecture,
        shader_engines: engines as usize,
        properties,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_available_agents(
    version: rocprofiler_agent_version_t,
    callback: rocprofiler_query_available_agents_cb_t,
    agent_size: usize,
    data: *mut c_void,
) -> Status {
    if agent_size > RELEASE.agent_bytes() {
        return Status::ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI;
    }
    let mut copies: Vec<_> = all().iter().map(|agent| agent.raw).collect();
    if RELEASE.is_before(0, 6) {
        copies.iter_mut().for_each(|raw| raw.runtime_visibility = 0);
    }
    let mut agents: Vec<_> = copies.iter().map(std::ptr::from_ref).collect();
    // SAFETY: the tool's callback, with its data.
    unsafe { callback(version, agents.as_mut_ptr(), agents.len(), data) }
}
