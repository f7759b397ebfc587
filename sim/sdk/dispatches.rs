//! The service that counts each kernel by itself.
//!
//! The real SDK serializes the kernels. Here they run as usual, and the simulated driver reports
//! what each one executed. That report is matched to HIP's record by GPU, wave count and time.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

use crate::api::*;
use crate::contexts::{self, status};
use crate::counters::{self, Counts};
use crate::{Status, agents, configs, die, function, hip, lock, now, settings};

type Data = rocprofiler_dispatch_counting_service_data_t;

#[derive(Clone, Copy)]
pub struct Service {
    pick: (rocprofiler_dispatch_counting_service_cb_t, usize),
    record: (rocprofiler_dispatch_counting_record_cb_t, usize),
}

/// A kernel that the tool chose to count.
pub struct Picked {
    service: Service,
    data: Data,
    counters: Vec<u64>,
    call_data: rocprofiler_user_data_t,
}

struct Ended {
    gpu_id: u64,
    time: u64,
    counts: Counts,
}

/// The driver's reports, kept for as long as a counted kernel awaits its own.
struct Log {
    ended: Vec<Ended>,
    awaited: usize,
}

static LOG: Mutex<Log> = Mutex::new(Log {
    ended: Vec::new(),
    awaited: 0,
});

fn active() -> Option<Service> {
    contexts::active().iter().find_map(|c| c.dispatches)
}

pub fn is_active() -> bool {
    active().is_some()
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_callback_dispatch_counting_service(
    context: rocprofiler_context_id_t,
    pick: rocprofiler_dispatch_counting_service_cb_t,
    pick_data: *mut c_void,
    record: rocprofiler_dispatch_counting_record_cb_t,
    record_data: *mut c_void,
) -> Status {
    // Aborts without the counters' definitions.
    counters::all();
    status(|| {
        contexts::with(context, |context| {
            if !context.counting.is_empty() {
                return Err(Status::ROCPROFILER_STATUS_ERROR_AGENT_DISPATCH_CONFLICT);
            }
            context.dispatches = Some(Service {
                pick: (pick, pick_data as usize),
                record: (record, record_data as usize),
            });
            Ok(())
        })
    })
}

pub fn start() -> Result<(), Status> {
    type Observer = unsafe extern "C" fn(u32, *const *const c_char, *const u64, usize);
    if is_active() || !settings::list("ROCP_TOOL_LIBRARIES", "").is_empty() {
        return Err(Status::ROCPROFILER_STATUS_ERROR_CONTEXT_CONFLICT);
    }
    // SAFETY: this is the signature that the simulated driver exports.
    unsafe {
        function::<unsafe extern "C" fn(Observer)>(&[], c"rocm_sim_observe")
            .unwrap_or_else(|| die("counting needs the simulated driver"))(observe);
    }
    // A trace may have taken HIP's hook from us. The real SDK does not depend on that hook.
    hip::attach();
    Ok(())
}

unsafe extern "C" fn observe(
    gpu_id: u32,
    names: *const *const c_char,
    values: *const u64,
    len: usize,
) {
    let time = now();
    let mut counts = Counts::new();
    for index in 0..len {
        // SAFETY: the driver passes `len` C strings and as many values.
        let (name, value) = unsafe { (CStr::from_ptr(*names.add(index)), *values.add(index)) };
        counts.insert(name.to_string_lossy().into(), value);
    }
    let mut log = lock(&LOG);
    if log.awaited > 0 {
        log.ended.push(Ended {
            gpu_id: gpu_id.into(),
            time,
            counts,
        });
    }
}

/// Asks the tool whether to count a kernel that is being queued.
pub fn pick(correlation: u64, info: rocprofiler_kernel_dispatch_info_t) -> Option<Picked> {
    let service = active()?;
    let mut data = Data {
        size: 168,
        dispatch_info: info,
        ..Default::default()
    };
    data.correlation_id.internal = correlation;
    let (mut config, mut call_data) = Default::default();
    let (callback, argument) = service.pick;
    // SAFETY: the tool's callback, with its data.
    unsafe { callback(data, &mut config, &mut call_data, argument as *mut c_void) };
    if config == rocprofiler_counter_config_id_t::default() {
        return None;
    }
    let config = configs::find(config)
        .ok()
        .filter(|c| c.agent == info.agent_id);
    let config =
        config.unwrap_or_else(|| die("a kernel got a configuration that is not its GPU's"));
    lock(&LOG).awaited += 1;
    Some(Picked {
        service,
        data,
        counters: config.counters,
        call_data,
    })
}

impl Picked {
    /// Gives the tool the counts of a kernel that ran between these times.
    pub fn completed(mut self, start: u64, end: u64) {
        let info = self.data.dispatch_info;
        let agent = agents::find(info.agent_id).unwrap();
        let volume = |size: rocprofiler_dim3_t| {
            [size.x, size.y, size.z]
                .map(u64::from)
                .iter()
                .product::<u64>()
        };
        let (threads, block) = (volume(info.grid_size), volume(info.workgroup_size));
        let has_its_waves = |ended: &Ended| {
            let waves = |width: u64| threads / block * block.div_ceil(width);
            [waves(32), waves(64)].contains(&counters::total("SQ_WAVES", &ended.counts))
        };
        let mut log = lock(&LOG);
        let candidates = log.ended.iter().enumerate();
        let nearest = candidates
            .filter(|(_, ended)| ended.gpu_id == agent.raw.gpu_id && has_its_waves(ended))
            .min_by_key(|(_, Ended { time, .. })| {
                let outside = start.saturating_sub(*time) + time.saturating_sub(end);
                (outside, time.abs_diff(end))
            });
        let (index, _) = nearest.unwrap_or_else(|| die("the driver did not tell of a kernel"));
        let counts = log.ended.swap_remove(index).counts;
        log.awaited -= 1;
        if log.awaited == 0 {
            log.ended.clear();
        }
        drop(log);

        let mut records = Vec::new();
        for &id in &self.counters {
            let total = counters::total(counters::all()[id as usize].hardware(), &counts);
            let total = if counters::clock_runs(agent) {
                total
            } else {
                0
            };
            records.extend(counters::records(id, agent, total));
        }
        records
            .iter_mut()
            .for_each(|record| record.dispatch_id = info.dispatch_id);
        (self.data.start_timestamp, self.data.end_timestamp) = (start, end);
        let (callback, argument) = self.service.record;
        let (first, count) = (records.as_mut_ptr(), records.len());
        // SAFETY: the tool's callback, with its data.
        unsafe {
            callback(
                self.data,
                first,
                count,
                self.call_data,
                argument as *mut c_void,
            )
        };
    }
}
