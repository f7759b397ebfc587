//! The device counting service.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::api::*;

use crate::agents::{self, Agent};
use crate::contexts::{self, Context, status};
use crate::counters::{self, Executed};
use crate::settings::fault;
use crate::{OK, Status, attach, die, lock, registration};

const HSA_NOT_LOADED: Status = Status::ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED;
const SQ_SLOTS: usize = 8;

#[derive(Clone)]
pub struct Service {
    agent: &'static Agent,
    callback: rocprofiler_device_counting_service_cb_t,
    data: usize,
    /// The profiling queue is made when HSA attaches.
    has_queue: bool,
    counters: Vec<u64>,
}

#[derive(Clone)]
struct Config {
    agent: rocprofiler_agent_id_t,
    counters: Vec<u64>,
}

/// A GPU has one set of counter registers, whichever context programmed it last.
struct Registers {
    counters: Vec<u64>,
    at_start: Executed,
    at_stop: Option<Executed>,
}

/// Each is at its id less one, until it is destroyed.
static CONFIGS: Mutex<Vec<Option<Config>>> = Mutex::new(Vec::new());
static REGISTERS: Mutex<BTreeMap<u64, Registers>> = Mutex::new(BTreeMap::new());

fn config(id: rocprofiler_counter_config_id_t) -> Result<Config, Status> {
    let index = (id.handle as usize).wrapping_sub(1);
    let found = lock(&CONFIGS).get(index).cloned().flatten();
    found.ok_or(Status::ROCPROFILER_STATUS_ERROR_PROFILE_NOT_FOUND)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_counter_config(
    agent: rocprofiler_agent_id_t,
    ids: *const u64,
    count: usize,
    id: &mut rocprofiler_counter_config_id_t,
) -> Status {
    status(|| {
        let gpu = agents::find(agent)?;
        let mut chosen = config(*id).map_or(Vec::new(), |old| old.counters);
        // SAFETY: the tool gave `count` ids.
        for id in (0..count).map(|index| unsafe { *ids.add(index) }) {
            if !counters::find(id)?.is_on(gpu) {
                return Err(Status::ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT);
            }
            chosen.extend((!chosen.contains(&id)).then_some(id));
        }
        let hardware = chosen.iter().flat_map(|&id| counters::find(id));
        let hardware = hardware.map(|counter| counter.hardware());
        let slots: BTreeSet<_> = hardware.filter(|name| name.starts_with("SQ_")).collect();
        if slots.len() > SQ_SLOTS {
            return Err(Status::ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT);
        }
        let mut configs = lock(&CONFIGS);
        configs.push(Some(Config {
            agent,
            counters: chosen,
        }));
        id.handle = configs.len() as u64;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_counter_config(id: rocprofiler_counter_config_id_t) -> Status {
    status(|| config(id).map(|_| lock(&CONFIGS)[id.handle as usize - 1] = None))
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
            context.counting.push(Service {
                agent: agents::find(agent)?,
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
        let config = config(id)?;
        contexts::with(context, |context| {
            let mut services = context.counting.iter_mut();
            let service = services.find(|s| s.agent.raw.id == config.agent);
            let service = service.filter(|_| !fault("setter-fails"));
            let mismatch = Status::ROCPROFILER_STATUS_ERROR_AGENT_MISMATCH;
            service.ok_or(mismatch)?.counters = config.counters;
            Ok(())
        })
    })
}

pub fn start(context: rocprofiler_context_id_t) -> Result<(), Status> {
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    let services = contexts::with(context, |c| Ok(c.counting.clone()))?;
    for (index, service) in services.iter().enumerate() {
        if !attach::attached() {
            return Err(HSA_NOT_LOADED);
        }
        if !attach::hsa_is_running() {
            die("counting started after the last hsa_shut_down");
        }
        if !service.agent.is_visible_gpu()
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
        let registers = Registers {
            counters: contexts::with(context, |c| Ok(c.counting[index].counters.clone()))?,
            at_start: counters::executed(service.agent),
            at_stop: None,
        };
        lock(&REGISTERS).insert(agent.handle, registers);
    }
    Ok(())
}

/// A start that failed for want of HSA takes effect when HSA attaches.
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
            registers.at_stop = Some(counters::executed(service.agent));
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

/// gfx11 and gfx12 gate the counters' clock at any other power level.
fn clock_runs(agent: &Agent) -> bool {
    let device = format!(
        "/sys/class/drm/renderD{}/device",
        agent.raw.drm_render_minor
    );
    agent.raw.gfx_target_version < 110_000
        || std::fs::read_to_string(format!("{device}/power_dpm_force_performance_level"))
            .is_ok_and(|level| level.trim() == "profile_standard")
}

fn read(service: &Service, records: &mut Vec<rocprofiler_counter_record_t>) {
    let agent = service.agent;
    let all = lock(&REGISTERS);
    let Some(registers) = all.get(&agent.raw.id.handle) else {
        return;
    };
    let now = registers.at_stop.clone();
    let now = now.unwrap_or_else(|| counters::executed(agent));
    for (slot, &id) in service.counters.iter().enumerate() {
        let programmed = registers.counters.get(slot).filter(|_| clock_runs(agent));
        let total = programmed.map_or(0, |&id| {
            let counter = &counters::all()[id as usize];
            counter.total(&now) - counter.total(&registers.at_start)
        });
        // Work is dealt to the instances in turn.
        let instances = counters::all()[id as usize].instances(agent) as u64;
        records.extend((0..instances).map(|at| rocprofiler_counter_record_t {
            id: id << 48 | at,
            counter_value: (total / instances + u64::from(at < total % instances)) as f64,
            agent_id: agent.raw.id,
            ..Default::default()
        }));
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
