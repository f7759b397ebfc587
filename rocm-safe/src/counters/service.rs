//! The SDK's device counting service: one context for each GPU, and one user of it at a time.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use rocprofiler_sys::*;

use super::native;
use crate::error::{Detail, Reason};
use crate::profiler::{self, Code, Gpu, Sdk, call, lock};
use crate::{Error, Result, hsa};

/// Counting on one GPU. It is never freed, as the SDK keeps a pointer to it.
#[derive(Debug)]
pub(super) struct Service {
    sdk: &'static Sdk,
    gpu: Gpu,
    context: rocprofiler_context_id_t,
    /// A second context or start on one GPU would succeed, and spoil the first one's counts.
    busy: AtomicBool,
    handover: Mutex<Handover>,
}

/// The SDK asks for the configuration during a start, and starts even if it gets none.
#[derive(Debug, Default)]
struct Handover {
    config: rocprofiler_counter_config_id_t,
    answer: Option<Code>,
}

static SERVICES: OnceLock<Result<Vec<&'static Service>>> = OnceLock::new();

/// Makes the contexts. Runs inside the SDK's initializer.
pub(crate) fn prepare(sdk: &'static Sdk) {
    let create = |gpu: Gpu| {
        let service: &Service = Box::leak(Box::new(Service {
            sdk,
            gpu,
            context: sdk.create_context()?,
            busy: AtomicBool::new(false),
            handover: Mutex::default(),
        }));
        let data = std::ptr::from_ref(service).cast_mut().cast();
        let (context, no_buffer) = (service.context, rocprofiler_buffer_id_t::default());
        // SAFETY: `hand_over` expects this data, which lasts for ever.
        unsafe {
            call!(
                sdk,
                rocprofiler_configure_device_counting_service(
                    context, no_buffer, gpu.id, hand_over, data
                )
            )
        }?;
        Ok(service)
    };
    SERVICES.get_or_init(|| {
        let visible = sdk.gpus()?.into_iter().filter(|gpu| gpu.visible);
        visible.map(create).collect()
    });
}

unsafe extern "C" fn hand_over(
    context: rocprofiler_context_id_t,
    _agent: rocprofiler_agent_id_t,
    set_config: rocprofiler_device_counting_agent_cb_t,
    data: *mut c_void,
) {
    // SAFETY: the data is a leaked service.
    let mut handover = lock(&unsafe { &*data.cast::<Service>() }.handover);
    // SAFETY: the SDK's own function, which checks both ids.
    handover.answer = Some(unsafe { set_config(context, handover.config) });
}

/// Whether counting is set up and can work.
pub(crate) fn check() -> Result<()> {
    services().map(drop)
}

fn services() -> Result<&'static [&'static Service]> {
    let sdk = native::vetted()?;
    let services = SERVICES.get().ok_or_else(native::not_set_up)?;
    if !sdk.is_attached(rocprofiler_intercept_table_t::ROCPROFILER_HSA_TABLE) {
        let why = format!("{sdk} cannot attach to HSA. {}", profiler::UNATTACHED);
        return Err(Error::not_supported(
            "counting",
            Reason::MissingLibrary,
            why,
        ));
    }
    services.as_deref().map_err(Error::clone)
}

impl Service {
    pub(super) fn of(agent: &hsa::Agent) -> Result<&'static Self> {
        let mut all = services()?.iter().copied();
        all.find(|service| service.gpu.node == agent.node_id())
            .ok_or_else(|| {
                let what = format!("counting on {}", agent.name());
                Error::not_supported(what, Reason::Device, "rocprofiler-sdk does not see the GPU")
            })
    }

    /// `None` if the hardware cannot count them all at once.
    pub(super) fn configure(&'static self, ids: &[u64]) -> Result<Option<Config>> {
        let to_id = |&handle| rocprofiler_counter_id_t { handle };
        let mut list: Vec<_> = ids.iter().map(to_id).collect();
        // Any other id would add that configuration's counters to this one.
        let mut id = rocprofiler_counter_config_id_t::default();
        let (agent, first, count) = (self.gpu.id, list.as_mut_ptr(), list.len());
        // SAFETY: the list has `count` ids, and the other pointer is valid.
        let created = unsafe {
            call!(
                self.sdk,
                rocprofiler_create_counter_config(agent, first, count, &mut id)
            )
        };
        match created {
            Err(error) if gave(&error, Code::ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT) => Ok(None),
            Err(error) => Err(error),
            Ok(()) => Ok(Some(Config {
                service: self,
                id,
                counters: ids.to_vec(),
            })),
        }
    }

    /// gfx11 and gfx12 stop the counters' clock at other levels, and then read zeros.
    pub(super) fn check_power_level(&self, agent: &hsa::Agent) -> Result<()> {
        if agent.target()?.major() < 11 {
            return Ok(());
        }
        let file = format!(
            "/sys/class/drm/renderD{}/device/power_dpm_force_performance_level",
            self.gpu.render_minor
        );
        let level = std::fs::read_to_string(&file).unwrap_or_else(|_| "unknown".to_owned());
        if level.trim() == "profile_standard" {
            return Ok(());
        }
        let why = format!(
            "its counters read zero unless the power level is stable_std, and it is {}. As root, \
             write profile_standard to {file}",
            level.trim()
        );
        let what = format!("counting on {}", agent.name());
        Err(Error::not_supported(what, Reason::Device, why))
    }
}

fn gave(error: &Error, code: Code) -> bool {
    error.status().is_some_and(|status| status.code() == code.0)
}

/// Counters that one GPU can count at once.
#[derive(Debug)]
pub(super) struct Config {
    service: &'static Service,
    id: rocprofiler_counter_config_id_t,
    pub(super) counters: Vec<u64>,
}

impl Config {
    /// `device` is for the messages.
    pub(super) fn start(&self, device: usize) -> Result<Running> {
        let Service { sdk, context, .. } = *self.service;
        sdk.check_alive()?;
        if self.service.busy.swap(true, Ordering::Acquire) {
            return Err(Error::invalid_state(format!(
                "device={device} is already counting. Stop that first, or put all its events in \
                 one set"
            )));
        }
        // From here on, an early return stops the context and frees the GPU.
        let running = Running {
            service: self.service,
            counters: self.counters.clone(),
            room: Vec::new(),
        };
        *lock(&self.service.handover) = Handover {
            config: self.id,
            answer: None,
        };
        sdk.start(context)?;
        let answer = lock(&self.service.handover).answer;
        let answer = answer.ok_or_else(|| {
            let message = format!("{sdk} started on device={device} without asking what to count");
            Error::Call(Detail::new(message))
        })?;
        sdk.check("rocprofiler_device_counting_agent_cb_t", Ok(answer))?;
        Ok(running)
    }
}

impl Drop for Config {
    fn drop(&mut self) {
        let sdk = self.service.sdk;
        if sdk.check_alive().is_ok() {
            // SAFETY: the SDK checks the id.
            let _ = unsafe { sdk.api.rocprofiler_destroy_counter_config(self.id) };
        }
    }
}

/// A GPU that is counting.
#[derive(Debug)]
pub(super) struct Running {
    service: &'static Service,
    counters: Vec<u64>,
    room: Vec<rocprofiler_counter_record_t>,
}

/// The value of each instance, by counter id.
pub(super) type Sample = HashMap<u64, Vec<f64>>;

impl Running {
    /// Has every counter of the configuration. The SDK fails one of two samples taken at once,
    /// which `&mut` rules out.
    pub(super) fn sample(&mut self) -> Result<Sample> {
        let sdk = self.service.sdk;
        sdk.check_alive()?;
        // With no room at all, the SDK would not say how much it needs.
        let mut count = self.room.len().max(1);
        while let Err(error) = self.fill(&mut count) {
            let too_small = gave(&error, Code::ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES);
            if !too_small || count <= self.room.len() {
                return Err(error);
            }
        }
        let mut sample = Sample::new();
        for record in self.room.iter().take(count) {
            let mut id = rocprofiler_counter_id_t::default();
            // SAFETY: the pointer is valid.
            unsafe { call!(sdk, rocprofiler_query_record_counter_id(record.id, &mut id)) }?;
            let instances = sample.entry(id.handle).or_default();
            instances.push(record.counter_value);
        }
        if !self.counters.iter().all(|id| sample.contains_key(id)) {
            let message = format!("{sdk} reported success, but gave no value for a counter");
            return Err(Error::Call(Detail::new(message)));
        }
        Ok(sample)
    }

    fn fill(&mut self, count: &mut usize) -> Result<()> {
        self.room.resize(*count, Default::default());
        let Service { sdk, context, .. } = *self.service;
        let (data, room) = (Default::default(), self.room.as_mut_ptr());
        // SAFETY: there is room for `count` records.
        unsafe {
            call!(
                sdk,
                rocprofiler_sample_device_counting_service(context, data, 0, room, count)
            )
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Service { sdk, context, .. } = *self.service;
        if sdk.check_alive().is_ok() {
            let _ = sdk.stop(context);
        }
        self.service.busy.store(false, Ordering::Release);
    }
}
