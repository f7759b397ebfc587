//! The counters of each architecture, and their values, which the simulated driver counts.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{LazyLock, Once};

use crate::api::*;

use crate::agents::{self, Agent};
use crate::contexts::status;
use crate::release::RELEASE;
use crate::{OK, Status, die, function, settings};

const TABLE: &str = include_str!("data/native-counters.tsv");

pub struct Counter {
    pub name: CString,
    pub block: CString,
    /// Empty for a counter that every architecture has.
    architecture: String,
    /// For a derived counter, the counter whose instances it adds.
    sum_of: Option<CString>,
}

/// Properties of the GPU, which the SDK lists as counters.
const CONSTANTS: [&str; 3] = ["simd_count", "wave_front_size", "num_xcc"];

/// The counters, indexed by id. A `counter_defs.yaml` in `ROCPROFILER_METRICS_PATH`
/// replaces them with those on its `- name:` lines, each with an optional `reduce(NAME,sum)`.
pub fn all() -> &'static [Counter] {
    static COUNTERS: LazyLock<Vec<Counter>> = LazyLock::new(|| {
        if RELEASE.is_before(0, 6) {
            die("a counting function was called with the signature of a later release");
        }
        let text = |text: &str| CString::new(text).unwrap();
        let counter = |name: &str, architecture: &str, sum_of: Option<&str>| Counter {
            name: text(name),
            block: text(name.split('_').next().unwrap()),
            architecture: architecture.to_owned(),
            sum_of: sum_of.map(text),
        };
        let constants = CONSTANTS.map(|name| Counter {
            block: text(""),
            ..counter(name, "", None)
        });
        if let Ok(directory) = std::env::var("ROCPROFILER_METRICS_PATH") {
            let file = std::fs::read_to_string(format!("{directory}/counter_defs.yaml"));
            let file = file.unwrap_or_else(|_| die("counter_defs.yaml is missing"));
            let body = file.strip_prefix("rocprofiler-sdk:");
            let body = body.unwrap_or_else(|| die("counter_defs.yaml is malformed"));
            let define = |entry: &str| {
                let input = entry.split_once("reduce(");
                let input = input.and_then(|(_, rest)| rest.split(',').next());
                counter(entry.lines().next().unwrap_or_default(), "", input)
            };
            let defined = body.split("- name: ").skip(1).map(define);
            return defined.chain(constants).collect();
        }
        let basic = settings::rows(TABLE).map(|row| counter(row[0], row[1], None));
        let sums = settings::rows(TABLE)
            .filter(|row| row[2] == "TCC" || row[0] == "SQ_WAVES")
            .map(|row| counter(&format!("{}_sum", row[0]), row[1], Some(row[0])));
        basic.chain(sums).chain(constants).collect()
    });
    &COUNTERS
}

/// The SDK parses all expressions when it first needs one. Listing the counters needs none.
pub fn parse_expressions() {
    static PARSED: Once = Once::new();
    PARSED.call_once(|| {
        for input in all().iter().filter_map(|counter| counter.sum_of.as_ref()) {
            if all().iter().all(|counter| counter.name != *input) {
                die(&format!("an expression has the unknown counter {input:?}"));
            }
        }
    });
}

/// An id without the node that SDK 1.1 puts in it.
pub fn base_id(id: u64) -> u64 {
    if RELEASE.has_node_in_ids() {
        id & 0xffff
    } else {
        id
    }
}

fn with_node(id: u64, node: u32) -> u64 {
    if RELEASE.has_node_in_ids() {
        id | u64::from(node + 1) << 32
    } else {
        id
    }
}

pub fn find(id: u64) -> Result<&'static Counter, Status> {
    let found = all().get(base_id(id) as usize);
    found.ok_or(Status::ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND)
}

impl Counter {
    pub fn is_on(&self, agent: &Agent) -> bool {
        self.architecture.is_empty() || self.architecture == agent.architecture
    }

    fn is_constant(&self) -> bool {
        self.block.is_empty()
    }

    /// The hardware counter that takes a slot of the block.
    pub fn hardware(&self) -> &str {
        self.sum_of.as_ref().unwrap_or(&self.name).to_str().unwrap()
    }

    fn instances(&self, agent: &Agent) -> usize {
        match self.block.as_bytes() {
            _ if self.sum_of.is_some() => 1,
            b"SQ" => agent.shader_engines,
            b"TCC" => 32,
            b"GRBM" => agent.raw.num_xcc.max(1) as usize,
            _ => 1,
        }
    }
}

/// A hardware counter's value, summed over its instances.
pub fn total(counter: &str, counts: &Counts) -> u64 {
    counts.get(counter).copied().unwrap_or(0)
}

/// A record for each instance of a counter whose slot has counted `total`.
pub fn records(
    id: u64,
    agent: &Agent,
    total: u64,
) -> impl Iterator<Item = rocprofiler_counter_record_t> {
    let counter = &all()[id as usize];
    let instances = counter.instances(agent) as u64;
    let value = move |at: u64| match counter.hardware() {
        // The SDK lists every property of the driver's, and has values for only some.
        "num_xcc" => 0,
        name if counter.is_constant() => agent.property(name),
        // Each die's clock runs for the whole time. Other counts are spread over the instances.
        _ if counter.block.as_bytes() == b"GRBM" => total,
        _ => total / instances + u64::from(at < total % instances),
    };
    (0..instances).map(move |at| rocprofiler_counter_record_t {
        id: id << 48 | at,
        counter_value: value(at) as f64,
        agent_id: agent.raw.id,
        ..Default::default()
    })
}

/// If not, every counter reads 0. gfx11 and gfx12 count only at the level `profile_standard`.
pub fn clock_runs(agent: &Agent) -> bool {
    if settings::fault("no-counts") {
        return false;
    }
    let device = format!(
        "/sys/class/drm/renderD{}/device",
        agent.raw.drm_render_minor
    );
    agent.raw.gfx_target_version < 110_000
        || std::fs::read_to_string(format!("{device}/power_dpm_force_performance_level"))
            .is_ok_and(|level| level.trim() == "profile_standard")
}

/// The driver's values, by the name of the hardware counter.
pub type Counts = BTreeMap<String, u64>;

/// What a GPU has counted since the process began.
pub fn so_far(agent: &Agent) -> Counts {
    type Each = unsafe extern "C" fn(*const c_char, u64, &mut Counts);
    unsafe extern "C" fn each(name: *const c_char, count: u64, all: &mut Counts) {
        // SAFETY: the driver passes a C string.
        let name = unsafe { CStr::from_ptr(name) };
        all.insert(name.to_string_lossy().into_owned(), count);
    }
    let mut all = Counts::new();
    // SAFETY: this is the signature that the simulated driver exports.
    unsafe {
        function::<unsafe extern "C" fn(u32, Each, &mut Counts)>(&[], c"rocm_sim_counters")
            .unwrap_or_else(|| die("counting needs the simulated driver"))(
            agent.raw.gpu_id as u32,
            each,
            &mut all,
        );
    }
    all
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_agent_supported_counters(
    id: rocprofiler_agent_id_t,
    callback: rocprofiler_available_counters_cb_t,
    data: *mut c_void,
) -> Status {
    status(|| {
        let agent = agents::find(id)?;
        let counters = (0..).zip(all()).filter(|(_, counter)| counter.is_on(agent));
        let mut ids: Vec<_> = counters
            .map(|(id, _)| with_node(id, agent.raw.node_id))
            .map(|handle| rocprofiler_counter_id_t { handle })
            .collect();
        if agent.architecture.is_empty() || ids.len() == CONSTANTS.len() {
            return Err(Status::ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED);
        }
        // SAFETY: the tool's callback, with its data.
        Err(unsafe { callback(id, ids.as_mut_ptr(), ids.len(), data) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_counter_info(
    id: rocprofiler_counter_id_t,
    version: rocprofiler_counter_info_version_id_t,
    info: *mut c_void,
) -> Status {
    status(|| {
        let counter = find(id.handle)?;
        let mut gpus = agents::all().iter().filter(|agent| agent.is_gpu());
        let gpu = gpus.find(|agent| counter.is_on(agent));
        let v1 = rocprofiler_counter_info_v1_t {
            size: 88,
            id,
            name: counter.name.as_ptr(),
            description: c"A counter of the stand-in".as_ptr(),
            block: counter.block.as_ptr(),
            expression: counter.sum_of.as_deref().unwrap_or(c"").as_ptr(),
            flags: u8::from(counter.sum_of.is_some()) << 1 | u8::from(counter.is_constant()),
            dimensions_instances_count: gpu.map_or(0, |gpu| counter.instances(gpu) as u64),
            ..Default::default()
        };
        // Version 0 is the 48 bytes that follow version 1's size.
        let (skip, bytes) = match version.0 {
            1 => (8, 48),
            2 if RELEASE.is_7_0_branch => (8, 80),
            2 if !RELEASE.is_before(1, 0) => (0, 88),
            _ => return Err(Status::ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI),
        };
        if version.0 == 2 {
            parse_expressions();
        }
        // SAFETY: the tool gave room for the version that it named.
        unsafe { info.copy_from((&raw const v1).byte_add(skip).cast(), bytes) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_record_counter_id(
    record: u64,
    counter: &mut rocprofiler_counter_id_t,
) -> Status {
    // The records of SDK 1.1 may lack their node, which then reads as node 0.
    counter.handle = with_node(record >> 48, 0);
    OK
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_counter_instance_count(
    agent: rocprofiler_agent_id_t,
    id: rocprofiler_counter_id_t,
    count: &mut usize,
) -> Status {
    status(|| {
        // AMD means to remove this function.
        if settings::fault("no-instance-count") {
            return Err(Status::ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED);
        }
        parse_expressions();
        *count = find(id.handle)?.instances(agents::find(agent)?);
        Ok(())
    })
}
