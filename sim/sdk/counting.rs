//! The device counting service.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::api::*;

use crate::agents::{self, Agent};
use crate::contexts::{self, Context, status};
use crate::counters::{self, Counts};
use crate::release::RELEASE;
use crate::settings::{self, fault};
use crate::{OK, Status, attach, configs, die, dispatches, lock, registration};

const HSA_NOT_LOADED: Status = Status::ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED;

#[derive(Clone)]
pub struct Service {
    agent: &'static Agent,
    callback: rocprofiler_device_counting_service_cb_t,
    data: usize,
    /// The profiling queue is made when HSA attaches.
    has_queue: bool,
    counters: Vec<u64>,
    /// The configuration that it was last given, even if it has stopped since.
    config: u64,
}

/// A GPU has one set of counter registers, whichever context programmed it last.
struct Registers {
    counters: Vec<u64>,
    at_start: Counts,
    at_stop: Option<Counts>,
}

static REGISTERS: Mutex<BTreeMap<u64, Registers>> = Mutex::new(BTreeMap::new());
static LOCKED_NODES: AtomicU64 = AtomicU64::new(0);
/// The configurations that were ever started. The real SDK leaks the GPU packets of each.
static STARTED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_sdk_locked_nodes() -> u64 {
    LOCKED_NODES.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn rocm_sim_sdk_leaked_bytes() -> u64 {
    8192 * lock(&STARTED).len() as u64
}

/// From 1.0, the SDK asserts that only one thread of the process does this at a time.
fn make_packets(config: u64) {
    static BUSY: AtomicBool = AtomicBool::new(false);
    if RELEASE.is_before(1, 0) {
        return;
    }
    if BUSY.swap(true, SeqCst) {
        die("two threads changed a GPU's configuration at once");
    }
    lock(&STARTED).insert(config);
    std::thread::sleep(Duration::from_millis(1));
    BUSY.store(false, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_device_counting_service(
    context: rocprofiler_context_id_t,
    _buffer: rocprofiler_buffer_id_t,
    agent: rocprofiler_agent_id_t,
    callback: rocprofiler_device_counting_service_cb_t,
    data: *mut c_void,
) -> Status {
    // Aborts without the counters' definitions.
    counters::all();
    status(|| {
        contexts::with(context, |context| {
            if context.counting.iter().any(|s| s.agent.raw.id == agent) {
                return Err(Status::ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT);
            }
            if context.dispatches.is_some() {
                return Err(Status::ROCPROFILER_STATUS_ERROR_AGENT_DISPATCH_CONFLICT);
            }
            let agent = agents::find(agent)?;
            LOCKED_NODES.fetch_or(1 << (agent.raw.node_id % 64), SeqCst);
            context.counting.push(Service {
                agent,
                config: 0,
                callback,
                data: data as usize,
                has_queue: !attach::attached(),
                counters: Vec::new(),
            });
            Ok(())
        })
    })
}

extern "C" fn set_config(
    context: rocprofiler_context_id_t,
    id: rocprofiler_counter_config_id_t,
) -> Status {
    status(|| {
        let config = configs::find(id)?;
        contexts::with(context, |context| {
            let mut services = context.counting.iter_mut();
            let service = services.find(|s| s.agent.raw.id == config.agent);
            let service = service.filter(|_| !fault("setter-fails"));
            let mismatch = Status::ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH;
            let service = service.ok_or(mismatch)?;
            (service.counters, service.config) = (config.counters, id.handle);
            Ok(())
        })
    })
}

pub fn start(context: rocprofiler_context_id_t) -> Result<(), Status> {
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    let services = contexts::with(context, |c| Ok(c.counting.clone()))?;
    for (index, service) in services.iter().enumerate() {
        if !attach::attached() {
            return RELEASE.is_before(1, 0).then_some(()).ok_or(HSA_NOT_LOADED);
        }
        if !attach::hsa_is_running() {
            die("counting started after the last hsa_shut_down");
        }
        if !service.agent.is_gpu()
            || !attach::hsa_sees(service.agent.raw.node_id)
            || fault("start-fails-once") && !FAILED_ONCE.swap(true, SeqCst)
        {
            return Err(Status::ROCPROFILER_STATUS_ERROR);
        }
        if !service.has_queue {
            return Err(Status::ROCPROFILER_STATUS_ERROR_NO_PROFILE_QUEUE);
        }
        let (agent, data) = (service.agent.raw.id, service.data as *mut c_void);
        if !fault("no-service-callback") {
            // SAFETY: the tool's callback, with its data.
            unsafe { (service.callback)(context, agent, set_config, data) };
        }
        let given = contexts::with(context, |c| Ok(c.counting[index].clone()))?;
        if given.config != service.config {
            make_packets(given.config);
        }
        let registers = Registers {
            counters: given.counters,
            at_start: counters::so_far(service.agent),
            at_stop: None,
        };
        lock(&REGISTERS).insert(agent.handle, registers);
    }
    Ok(())
}

/// A start that failed because HSA was not running takes effect when HSA attaches.
pub fn begin_early_starts() {
    for context in contexts::active() {
        let _ = start(context.id);
    }
}

pub fn stop(context: &mut Context) {
    for service in &mut context.counting {
        service.counters.clear();
        if let Some(registers) = lock(&REGISTERS).get_mut(&service.agent.raw.id.handle) {
            crash_without_hsa();
            registers.at_stop = Some(counters::so_far(service.agent));
        }
    }
}

fn crash_without_hsa() {
    if !attach::hsa_is_running() {
        crate::no_core_dump();
        // SAFETY: ends the process, as the SDK's use of a freed queue does.
        unsafe {
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            libc::raise(libc::SIGSEGV);
        }
    }
}

/// Without `CAP_PERFMON` or `CAP_SYS_ADMIN`, the driver counts only this process's queues.
fn sees_other_processes() -> bool {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let held = held.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok());
    held.is_some_and(|bits| bits & (1 << 38 | 1 << 21) != 0)
}

fn read(service: &Service, records: &mut Vec<rocprofiler_counter_record_t>) {
    let agent = service.agent;
    // A tool that counts each kernel uses the same registers. Here it sets the first to SQ_WAVES.
    let has_rival =
        dispatches::is_active() || !settings::list("ROCP_TOOL_LIBRARIES", "").is_empty();
    let all = lock(&REGISTERS);
    let Some(registers) = all.get(&agent.raw.id.handle) else {
        return;
    };
    let now = registers.at_stop.clone();
    let mut now = now.unwrap_or_else(|| counters::so_far(agent));
    if fault("busy-neighbour") && sees_other_processes() {
        *now.entry("SQ_WAVES".to_owned()).or_default() += 1000;
    }
    for (slot, &id) in service.counters.iter().enumerate() {
        let programmed = registers
            .counters
            .get(slot)
            .filter(|_| counters::clock_runs(agent));
        let total = programmed.map_or(0, |&id| {
            let counter = match slot {
                0 if has_rival => "SQ_WAVES",
                _ => counters::all()[id as usize].hardware(),
            };
            counters::total(counter, &now) - counters::total(counter, &registers.at_start)
        });
        records.extend(counters::records(id, agent, total));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_sample_device_counting_service(
    context: rocprofiler_context_id_t,
    _user_data: rocprofiler_user_data_t,
    _flags: c_int,
    out: *mut rocprofiler_counter_record_t,
    count: &mut usize,
) -> Status {
    const TOO_SMALL: Status = Status::ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES;
    let context = match contexts::with(context, |context| Ok(context.clone())) {
        _ if registration::finalized() => return Status::ROCPROFILER_STATUS_ERROR_FINALIZED,
        Err(status) => return status,
        Ok(_) if !attach::attached() => return HSA_NOT_LOADED,
        Ok(c) if !c.active => return Status::ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_STARTED,
        Ok(_) if out.is_null() => return OK,
        Ok(_) if *count == 0 => return TOO_SMALL,
        Ok(context) => context,
    };
    crash_without_hsa();
    let mut records = Vec::new();
    if !fault("no-records") {
        context.counting.iter().for_each(|s| read(s, &mut records));
    }
    if std::mem::replace(count, records.len()) < records.len() {
        return TOO_SMALL;
    }
    // SAFETY: the tool's array has room, as just checked.
    unsafe { out.copy_from(records.as_ptr(), records.len()) };
    OK
}
